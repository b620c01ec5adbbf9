//! Reads a lab's files again while it runs.

use std::sync::{Arc, Mutex};

use slowhound_model::error::Result;
use slowhound_os::sync::{is_first, locked};
use tracing::warn;

use super::Lab;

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

    /// The files as they are now, provided that they pass `check`. The object store stays.
    pub fn reload(&self, check: impl FnOnce(&Lab) -> Result<()>) -> Result<Arc<Lab>> {
        let old = self.last_good();
        let mut lab = Lab::read(old.root.clone())?;
        if lab.settings.objects != old.settings.objects && is_first("objects") {
            warn!("`objects` changes only when slowhound is started again");
        }
        lab.settings.objects.clone_from(&old.settings.objects);
        check(&lab)?;
        let lab = Arc::new(lab);
        *locked(&self.0) = Arc::clone(&lab);
        Ok(lab)
    }

    pub fn reload_or_last_good(&self, check: impl FnOnce(&Lab) -> Result<()>) -> Arc<Lab> {
        self.reload(check).unwrap_or_else(|error| {
            let warning = format!("keeping the old settings: {error}");
            if is_first(&warning) {
                warn!("{warning}");
            }
            self.last_good()
        })
    }
}
