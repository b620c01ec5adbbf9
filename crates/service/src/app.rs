//! Opens a lab, and hands each part of the service what that needs of it.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex};

use slowhound_model::error::Result;
use slowhound_model::id::TaskId;
use slowhound_runner::git::Mirror;
use slowhound_store::objects::Objects;
use slowhound_store::{Leases, Store};
use tokio::sync::{OnceCell, RwLock, RwLockReadGuard};

use crate::admin::Admin;
use crate::artifacts::Artifacts;
use crate::inventory::Inventory;
use crate::lab::{Lab, Reloader};
use crate::mail::Mailer;
use crate::notify::Notifier;
use crate::queries::Queries;
use crate::queue::{Queue, TaskWatcher};
use crate::scheduling::{Drafter, FindingsCache, Scheduler, Triager};
use crate::workers::Worker;

/// A lab that this process has open for work. Clones share everything.
#[derive(Clone)]
pub struct App {
    pub lab: Arc<Lab>,
    pub store: Store,
    pub mirror: Mirror,
    pub leases: Leases,
    reloader: Reloader,
    objects: Arc<OnceCell<Objects>>,
    queue: Queue,
    task_watcher: Arc<TaskWatcher>,
    /// The tasks that this process's planners are waiting for.
    awaited: Arc<Mutex<BTreeSet<TaskId>>>,
    /// Each running task holds it shared, and so does a mail that is being sent.
    running: Arc<RwLock<()>>,
    findings: Arc<Mutex<FindingsCache>>,
}

impl App {
    pub async fn open(root: &Path) -> Result<Self> {
        let lab = Arc::new(Lab::open(root)?);
        let store = Store::open(&lab.settings.database).await?;
        let (host, term) = (lab.host()?, lab.settings.lease);
        Ok(Self {
            mirror: Mirror::open(lab.state().join("git")).await?,
            queue: Queue::open(&store, host.id.clone(), term).await?,
            leases: store.leases(host, lab.locks(), term)?,
            reloader: Reloader::new(Arc::clone(&lab)),
            lab,
            store,
            objects: Arc::default(),
            task_watcher: Arc::default(),
            awaited: Arc::default(),
            running: Arc::default(),
            findings: Arc::default(),
        })
    }

    /// With the lab's files as they are now, provided that its settings can be read.
    pub fn reloaded(&self) -> Result<Self> {
        Ok(Self { lab: self.reloader.reload()?, ..self.clone() })
    }

    /// Waits for the tasks that this process is running and the mail that it is sending, and has it
    /// start no other.
    pub async fn drain(&self) {
        std::mem::forget(self.running.write().await);
    }

    pub(crate) async fn delay_drain(&self) -> RwLockReadGuard<'_, ()> {
        self.running.read().await
    }

    pub fn artifacts(&self) -> Artifacts<'_> {
        let Self { lab, store, mirror, leases, objects, .. } = self;
        Artifacts { lab, store, mirror, leases, objects }
    }

    pub fn inventory(&self) -> Inventory<'_> {
        Inventory { lab: &self.lab, store: &self.store, leases: &self.leases }
    }

    pub fn mailer(&self) -> Mailer<'_> {
        self.notifier()
    }

    pub fn notifier(&self) -> Notifier<'_> {
        Notifier { lab: &self.lab, store: &self.store, mirror: &self.mirror, leases: &self.leases }
    }

    pub fn drafter(&self) -> Drafter<'_> {
        let Self { lab, store, .. } = self;
        Drafter { lab, store, artifacts: self.artifacts(), inventory: self.inventory() }
    }

    pub fn triager(&self) -> Triager<'_> {
        let Self { lab, store, mirror, findings, .. } = self;
        let (artifacts, inventory) = (self.artifacts(), self.inventory());
        let (drafter, notifier) = (self.drafter(), self.notifier());
        Triager { lab, store, mirror, findings, artifacts, inventory, drafter, notifier }
    }

    pub fn scheduler(&self) -> Scheduler<'_> {
        let Self { store, leases, queue, task_watcher, awaited, .. } = self;
        let (artifacts, inventory, triager) = (self.artifacts(), self.inventory(), self.triager());
        Scheduler { store, leases, queue, task_watcher, awaited, artifacts, inventory, triager }
    }

    pub fn worker(&self) -> Worker {
        let Self {
            lab,
            reloader,
            store,
            mirror,
            leases,
            objects,
            queue,
            task_watcher,
            running,
            ..
        } = self.clone();
        Worker { lab, reloader, store, mirror, leases, objects, queue, task_watcher, running }
    }

    pub fn admin(&self) -> Admin<'_> {
        let Self { lab, store, mirror, leases, .. } = self;
        Admin { lab, store, mirror, leases, artifacts: self.artifacts() }
    }

    pub fn queries(&self) -> Queries<'_> {
        let Self { lab, store, mirror, leases, .. } = self;
        let (artifacts, inventory) = (self.artifacts(), self.inventory());
        Queries { lab, store, mirror, leases, artifacts, inventory }
    }
}
