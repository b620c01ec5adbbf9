//! The `Site`, and the one loop on it: requests are planned into tasks, and workers carry those out.

mod acting;
mod ask;
mod availability;
mod backup;
mod blueprint;
mod boot_task;
mod build_task;
mod cancelling;
mod command;
mod cycle;
mod disclosure;
mod draft;
mod explain;
mod gc;
mod history;
mod host;
mod inspection;
mod integrity;
mod keeping_out;
mod logs;
mod looking;
mod lookout;
mod moving;
mod narration;
mod planner;
mod profile_task;
mod publish;
mod queue;
mod results;
mod rig;
mod ruling;
mod sharing;
mod summarising;
mod untrusted;
mod worker;
mod workload;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use slowhound_model::error::Result;
use slowhound_model::request::{Built, Facts, Kernel, Request};
use slowhound_runner::build::Workshop;
use slowhound_runner::git::Mirror;
use slowhound_store::objects::Objects;
use slowhound_store::{Leases, Store};
use tokio::sync::{OnceCell, RwLock};
use tracing::warn;

pub use backup::Restored;
pub use cancelling::Cancelled;
pub use disclosure::Audience;
pub use draft::{Asking, Draft};
pub use gc::GC_EVERY;
pub use history::Timeline;
pub use narration::{of_check, request_log};
pub use planner::Progress;
pub use results::Stored;
pub use ruling::{NO_REASON, accept_remainder, name_fix, rule, rule_duplicate};
pub use worker::{Crew, Post};
pub use workload::{Entry, MachineLoad, Standing, Workload, right_to_poll};

use crate::lab::Lab;
use crate::mail::Desk;
use lookout::Lookout;
use queue::Queue;

/// A lab that this process has open for work. Clones share everything.
#[derive(Clone)]
pub struct Site {
    pub lab: Arc<Lab>,
    pub store: Store,
    pub mirror: Mirror,
    pub leases: Leases,
    objects: Arc<OnceCell<Objects>>,
    queue: Queue,
    lookout: Arc<Lookout>,
    /// The tasks that this process's planners are waiting for.
    awaited: Arc<Mutex<BTreeSet<i64>>>,
    /// The lab's files when they last were in order.
    last_good: Arc<Mutex<Arc<Lab>>>,
    /// Each running task holds it shared.
    shift: Arc<RwLock<()>>,
    warnings: Arc<Mutex<BTreeSet<String>>>,
    findings: Arc<Mutex<looking::FindingsCache>>,
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Site {
    pub async fn open(root: &Path) -> Result<Self> {
        let lab = Arc::new(Lab::open(root)?);
        let store = Store::open(&lab.settings.database).await?;
        let (host, term) = (lab.host()?, lab.settings.lease);
        Ok(Self {
            mirror: Mirror::open(lab.state().join("git")).await?,
            queue: Queue::open(&store, host.id.clone(), term).await?,
            leases: store.leases(host, lab.locks(), term)?,
            last_good: Arc::new(Mutex::new(Arc::clone(&lab))),
            objects: Arc::default(),
            shift: Arc::default(),
            warnings: Arc::default(),
            findings: Arc::default(),
            lab,
            store,
            lookout: Arc::default(),
            awaited: Arc::default(),
        })
    }

    /// The same site with the lab's files as they are now, provided that they pass `check`. The
    /// database and the object store stay.
    pub fn reloaded(&self, check: impl FnOnce(&Lab) -> Result<()>) -> Result<Self> {
        let mut lab = Lab::read(self.lab.root.clone())?;
        if lab.settings.objects != self.lab.settings.objects && self.is_news("objects") {
            warn!("`objects` changes only when slowhound is started again");
        }
        lab.settings.objects.clone_from(&self.lab.settings.objects);
        let lab = Arc::new(lab);
        check(&lab)?;
        *locked(&self.last_good) = Arc::clone(&lab);
        Ok(Self { lab, ..self.clone() })
    }

    pub fn desk(&self) -> Desk<'_> {
        Desk { lab: &self.lab, store: &self.store, mirror: &self.mirror, leases: &self.leases }
    }

    /// For a warning that `serve` would otherwise repeat for months.
    pub fn is_news(&self, warning: &str) -> bool {
        locked(&self.warnings).insert(warning.to_owned())
    }

    /// Waits for the tasks that this process is running, and has it start no other.
    pub async fn drain(&self) {
        std::mem::forget(self.shift.write().await);
    }

    /// For a process that is interrupted: its tasks wait until their request is taken up again.
    pub async fn withdraw_tasks(&self) -> Result<()> {
        for task in self.with_awaited(std::mem::take) {
            self.queue.withdraw(task).await?;
        }
        Ok(())
    }

    fn with_awaited<T>(&self, change: impl FnOnce(&mut BTreeSet<i64>) -> T) -> T {
        change(&mut locked(&self.awaited))
    }

    fn workshop(&self, request: &Request, builder: usize) -> Option<Workshop> {
        let is_public = request.origin.as_ref().is_some_and(|it| self.lab.is_open(&it.tree));
        Some(Workshop::new(&self.lab.state(), &request.build.as_ref()?.digest, builder, is_public))
    }

    /// The stored facts, and the kernels that the disk or the object store holds. A deleted one is not
    /// built.
    pub async fn facts(&self, id: i64, request: &Request) -> Result<Facts> {
        let mut facts = self.store.facts(id).await?;
        if let Some(command) = &request.command {
            let is_on_disk = command.checkout && command.build.is_some();
            facts.built = self.store.kernels(&Self::command_recipe(id)).await?;
            facts.built.retain(|commit, _| !is_on_disk || self.checkouts(id).join(commit).exists());
        } else if let Some(build) = &request.build {
            facts.built = self.kernels_at_hand(request, &build.digest).await?;
            facts.has_ends_built_apart = self.has_ends_built_apart(id, request, build).await?;
        }
        facts.absent = self.absent(request).await?;
        Ok(facts)
    }

    async fn kernels_at_hand(
        &self,
        request: &Request,
        recipe: &str,
    ) -> Result<BTreeMap<String, BTreeMap<u32, Built>>> {
        let (mut built, shared) =
            (self.store.kernels(recipe).await?, self.shared_kernels(recipe).await?);
        let is_at_hand = |kernel: &Kernel| match &shared {
            Some(parcels) => {
                self.parcel_of(request, kernel).is_some_and(|it| parcels.contains(&it))
            }
            None => self.image_path(request, kernel).is_some_and(|it| it.exists()),
        };
        built.retain(|commit, layouts| {
            layouts.retain(|&layout, _| is_at_hand(&Kernel::of(commit, layout)));
            !layouts.is_empty()
        });
        Ok(built)
    }
}
