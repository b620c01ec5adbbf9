//! Reads a lab's files again while it runs.

use std::sync::{Arc, Mutex};

use slowhound_model::error::{Error, Result};
use slowhound_model::suite::Catalog;
use slowhound_os::sync::{is_first, locked};
use tracing::warn;

use super::memo::Memo;
use super::{Lab, MACHINES};

/// Clones share the lab's files as they were when they last were in order.
#[derive(Clone)]
pub struct Reloader(Arc<Mutex<Arc<Lab>>>);

impl Reloader {
    pub fn new(lab: Arc<Lab>) -> Self {
        Self(Arc::new(Mutex::new(lab)))
    }

    fn last_good(&self) -> Arc<Lab> {
        Arc::clone(&locked(&self.0))
    }

    /// The files as they are now, provided that the settings can be read. The object store stays.
    pub fn reload(&self) -> Result<Arc<Lab>> {
        let old = self.last_good();
        let mut lab = Lab::read(old.root.clone())?;
        if lab.settings.objects != old.settings.objects && is_first("objects") {
            warn!("`objects` changes only when slowhound is started again");
        }
        lab.settings.objects.clone_from(&old.settings.objects);
        lab.inherit_from(&old)?;
        let lab = Arc::new(lab);
        *locked(&self.0) = Arc::clone(&lab);
        Ok(lab)
    }

    pub fn reload_or_last_good(&self) -> Arc<Lab> {
        self.reload().unwrap_or_else(|error| {
            warn_once(&format!("keeping the old settings: {error}"));
            self.last_good()
        })
    }
}

impl Lab {
    /// A file that an edit has spoilt stays as it was, and holds up no other.
    fn inherit_from(&mut self, old: &Self) -> Result<()> {
        let keep = |error: &Error| warn_once(&format!("keeping the file as it was: {error}"));
        let (new, was) = (self.catalog()?, old.catalog.all().remove(""));
        let spoilt =
            |was: &Catalog| new.broken().iter().find(|it| was.find(it.0).is_ok()).map(|it| it.1);
        if let Some(was) = was.filter(|it| spoilt(it).inspect(|error| keep(error)).is_some()) {
            self.catalog = Memo::default();
            self.catalog.get("", || Ok(was))?;
        }
        let catalog = self.catalog()?;
        let is_used = |job: &String| self.users().iter().any(|it| it.1.contains(job));
        for (name, was) in old.jobs.all().into_iter().filter(|it| is_used(&it.0)) {
            if self.job(&name, &catalog, &[]).inspect_err(keep).is_err() {
                self.jobs.get(&name, || Ok(was))?;
            }
        }
        let names = MACHINES.names(&self.root);
        for (name, was) in old.machines.all().into_iter().filter(|it| names.contains(&it.0)) {
            if self.machine(&name).inspect_err(keep).is_err() {
                self.machines.get(&name, || Ok(was))?;
            }
        }
        Ok(())
    }
}

fn warn_once(warning: &str) {
    if is_first(warning) {
        warn!("{warning}");
    }
}
