//! The one loop: requests are planned into tasks, and workers carry those out.

mod ask;
mod boot_task;
mod host;
mod narration;
mod planner;
mod publish;
mod queue;
mod worker;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::watch;

pub use ask::{Asking, Draft};
pub use narration::log_of;
pub use planner::Progress;
pub use worker::{Crew, Post};

use crate::build::Workshop;
use crate::digest;
use crate::error::Result;
use crate::git::Mirror;
use crate::lab::Lab;
use crate::plan::{Decision, Facts, Question, Request};
use crate::store::Store;
use queue::Queue;

/// A lab that this process has open for work. Clones share everything.
#[derive(Clone)]
pub struct Site {
    pub lab: Arc<Lab>,
    pub store: Store,
    pub mirror: Mirror,
    queue: Queue,
    /// Wakes this process's planners.
    task_ended: watch::Sender<()>,
    /// The tasks that this process's planners are waiting for.
    awaited: Arc<Mutex<BTreeSet<i64>>>,
}

impl Site {
    pub async fn open(root: &Path) -> Result<Self> {
        let lab = Lab::open(root)?;
        let store = Store::open(&lab.settings.database).await?;
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        Ok(Self {
            mirror: Mirror::open(lab.state().join("git")).await?,
            queue: Queue::open(&store, digest::of_value(&(host, &lab.root))).await?,
            lab: Arc::new(lab),
            store,
            task_ended: watch::Sender::new(()),
            awaited: Arc::default(),
        })
    }

    /// The same site with the lab's files as they are now. The database stays.
    pub fn reloaded(&self) -> Result<Self> {
        Ok(Self { lab: Arc::new(Lab::open(&self.lab.root)?), ..self.clone() })
    }

    /// For a process that is interrupted: its tasks wait until their request is taken up again.
    pub async fn withdraw_tasks(&self) -> Result<()> {
        for task in self.with_awaited(std::mem::take) {
            self.queue.withdraw(task).await?;
        }
        Ok(())
    }

    fn with_awaited<T>(&self, change: impl FnOnce(&mut BTreeSet<i64>) -> T) -> T {
        change(&mut self.awaited.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn workshop(&self, request: &Request) -> Option<Workshop> {
        Some(Workshop::new(&self.lab.state(), &request.build.as_ref()?.digest))
    }

    /// The stored facts, and those that the disk and git hold. A deleted kernel is not built.
    pub async fn facts(&self, id: i64, request: &Request) -> Result<Facts> {
        let mut facts = self.store.facts(id).await?;
        if let (Some(build), Some(workshop)) = (&request.build, self.workshop(request)) {
            facts.built = self.store.kernels(&build.digest).await?;
            facts.built.retain(|commit, _| workshop.image_of(commit).exists());
        }
        if let (Some((_, Decision::Blame { culprit })), Question::Bisect { graph, .. }) =
            (facts.latest_decision(), &request.question)
            && let (Some(commit), Some(parent)) =
                (culprit.suspect.commit(), culprit.suspect.bases.first())
        {
            let later = graph
                .find(commit)
                .into_iter()
                .flat_map(|index| graph.descendants_of(index).skip(1));
            let later = later.map(|index| graph.hash(index).to_owned()).collect();
            facts.revert = self.mirror.revert_of(parent, commit, later).await?;
        }
        Ok(facts)
    }
}
