//! Sees tasks end, with one query for all who wait in this process.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures::future::select_all;
use slowhound_model::error::Result;
use slowhound_model::id::TaskId;
use slowhound_os::sync::locked;
use slowhound_store::Store;
use tokio::sync::watch;
use tokio::time::timeout;

#[derive(Default)]
pub struct TaskWatcher {
    /// By task: whether it is over.
    watched: Mutex<BTreeMap<TaskId, watch::Sender<bool>>>,
    looked_at: tokio::sync::Mutex<Option<Instant>>,
}

pub struct Watch<'a> {
    task_watcher: &'a TaskWatcher,
    tasks: Vec<(TaskId, watch::Receiver<bool>)>,
}

impl TaskWatcher {
    pub fn watch(&self, tasks: impl IntoIterator<Item = TaskId>) -> Watch<'_> {
        let mut watched = locked(&self.watched);
        watched.retain(|_, is_over| !is_over.is_closed());
        let subscribe = |task| (task, watched.entry(task).or_default().subscribe());
        Watch { task_watcher: self, tasks: tasks.into_iter().map(subscribe).collect() }
    }

    /// For a task that has ended, or whose request is cancelled.
    pub fn announce(&self, task: TaskId) {
        if let Some(is_over) = locked(&self.watched).get(&task) {
            is_over.send_replace(true);
        }
    }

    async fn look(&self, store: &Store, every: Duration) -> Result<()> {
        let Ok(mut looked_at) = self.looked_at.try_lock() else { return Ok(()) };
        if looked_at.is_none_or(|time| time.elapsed() >= every) {
            *looked_at = Some(Instant::now());
            let tasks: Vec<TaskId> = locked(&self.watched).keys().copied().collect();
            store.closed_among(&tasks).await?.into_iter().for_each(|task| self.announce(task));
        }
        Ok(())
    }
}

impl Watch<'_> {
    /// One that is over, or None after `patience`.
    pub async fn next(&mut self, store: &Store, patience: Duration) -> Result<Option<TaskId>> {
        let ends = self.tasks.iter_mut().map(|(task, is_over)| {
            Box::pin(async move { is_over.wait_for(|it| *it).await.ok().map(|_| *task) })
        });
        let ends: Vec<_> = ends.collect();
        if ends.is_empty() {
            return Ok(None);
        }
        match timeout(patience, select_all(ends)).await {
            Ok((task, ..)) => Ok(task),
            Err(_) => self.task_watcher.look(store, patience).await.map(|()| None),
        }
    }
}
