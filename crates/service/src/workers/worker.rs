//! Workers. Each holds one executor, and carries out the tasks on its queue.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use slowhound_model::error::{Code, Error, Result};
use slowhound_model::id::{RequestId, TaskId};
use slowhound_model::request::{TaskEnd, Work};
use slowhound_runner::git::Mirror;
use slowhound_store::objects::Objects;
use slowhound_store::{Lease, Leases, RequestState, Store, TaskResult};
use tokio::sync::{OnceCell, RwLock};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tracing::{Instrument, info_span, warn};

use super::runner::TaskRunner;
use crate::artifacts::Artifacts;
use crate::inventory::Inventory;
use crate::lab::{Lab, Reloader};
use crate::notify::Notifier;
use crate::queue::{Delivery, Executor, MAX_DELIVERIES, Queue, TaskWatcher};

const STORING_ATTEMPTS: u64 = 8;

/// All that a worker takes with it into a task of the runtime. Clones share everything.
#[derive(Clone)]
pub struct Worker {
    pub(crate) lab: Arc<Lab>,
    pub(crate) reloader: Reloader,
    pub(crate) store: Store,
    pub(crate) mirror: Mirror,
    pub(crate) leases: Leases,
    pub(crate) objects: Arc<OnceCell<Objects>>,
    pub(crate) queue: Queue,
    pub(crate) task_watcher: Arc<TaskWatcher>,
    /// Each running task holds it shared.
    pub(crate) running: Arc<RwLock<()>>,
}

/// This process's workers. Dropping it stops them, and whatever they are running.
#[derive(Default)]
pub struct WorkerPool {
    executors: BTreeSet<Executor>,
    workers: JoinSet<()>,
}

impl WorkerPool {
    pub fn start(&mut self, worker: &Worker, executors: impl IntoIterator<Item = Executor>) {
        for executor in executors.into_iter().filter(|it| self.executors.insert(it.clone())) {
            self.workers.spawn(hold(worker.clone(), executor));
        }
    }
}

async fn hold(worker: Worker, executor: Executor) {
    let queue = executor.queue();
    loop {
        let lease = match worker.take_executor(&executor).await {
            Ok(lease) => Arc::new(lease),
            Err(error) => {
                warn!("{error}");
                sleep(Duration::from_secs(5)).await;
                continue;
            }
        };
        let (busy, own, held) = (worker.clone(), executor.clone(), Arc::clone(&lease));
        let handler = move |delivery| {
            // A task that is dropped ends its processes first, and only then frees the executor.
            let (worker, executor, lease) = (busy.clone(), own.clone(), Arc::clone(&held));
            async move { worker.carry_out(delivery, &executor, &lease).await }
        };
        tokio::select! {
            never = worker.queue.consume(&queue, handler) => match never {},
            never = worker.keep_declaring(&executor) => match never {},
            () = lease.lost() => warn!("another host has taken {queue} over; standing by"),
        }
    }
}

impl Worker {
    async fn take_executor(&self, executor: &Executor) -> Result<Lease> {
        self.runner(&self.lab).artifacts.require_objects().await?;
        let lease = self.leases.take(&executor.queue()).await?;
        if self.leases.span_hosts() {
            self.queue.take_over(&executor.queue()).await?;
        }
        Ok(lease)
    }

    /// Beside the first tasks, since a builder has a recipe to tell of for every machine.
    async fn keep_declaring(&self, executor: &Executor) -> Infallible {
        while let Err(error) = self.runner(&self.lab).inventory.declare(executor).await {
            warn!("{error}");
            sleep(Duration::from_secs(5)).await;
        }
        std::future::pending().await
    }

    async fn carry_out(self, delivery: Delivery, executor: &Executor, lease: &Lease) -> Result<()> {
        let (Delivery { task, number }, queue) = (delivery, &executor.queue());
        lease.sure().await;
        let _running = self.running.read().await;
        let Some((id, work)) = self.store.open_task(task).await? else {
            return Ok(());
        };
        let outcome = if number > MAX_DELIVERIES {
            Err(Error::lab(format!("a task was started {MAX_DELIVERIES} times, and never ended")))
        } else {
            tokio::select! {
                biased;
                // Two builders do each other no harm, but two drivers of one machine would.
                () = lease.in_doubt(), if matches!(executor, Executor::Machine(_)) => {
                    warn!("task {task} is stopped: without the database, {queue} may pass to another host");
                    return Ok(());
                }
                outcome = self.perform(id, task, &work).instrument(info_span!("task", request = id.0, task = task.0)) => outcome,
                () = self.cancellation(task) => return Ok(()),
            }
        };
        let artifacts = self.runner(&self.lab).artifacts;
        let mut result = match outcome {
            Ok(result) => result,
            Err(error) if error.code == Code::BadInput => TaskEnd::Refused { error }.into(),
            Err(error) => {
                warn!("lab fault at {queue}: {}", error.message.lines().next().unwrap_or_default());
                TaskEnd::LabFault { error: artifacts.with_advice(error).await }.into()
            }
        };
        artifacts.share_logs(&logs_of(id, task), &mut result).await;
        if !self.keep(lease, task, &result).await {
            warn!("the result of task {task} is discarded: another host has taken {queue} over");
            return Ok(());
        }
        self.task_watcher.announce(task);
        self.await_successor(id, task, queue).await
    }

    async fn cancellation(&self, task: TaskId) {
        let mut watch = self.task_watcher.watch([task]);
        while !matches!(watch.next(&self.store, Duration::from_secs(1)).await, Ok(Some(_))) {}
    }

    /// A result may have taken hours, so it waits out a database that is locked, full or down.
    /// Returns whether the executor was still this worker's.
    async fn keep(&self, lease: &Lease, task: TaskId, result: &TaskResult) -> bool {
        let mut attempt = 0;
        loop {
            attempt += 1;
            let error = match self.store.end_task_under(Some(lease), task, result).await {
                Ok(is_kept) => return is_kept,
                Err(error) => error,
            };
            // The database may refuse this very result.
            if attempt >= STORING_ATTEMPTS {
                let fault = TaskEnd::LabFault { error: error.clone() }.into();
                if let Ok(is_kept) = self.store.end_task_under(Some(lease), task, &fault).await {
                    return is_kept;
                }
            }
            warn!("the result of task {task} is not stored yet: {error}");
            sleep(Duration::from_secs(attempt.min(30))).await;
        }
    }

    /// A request has its next task only once its planner has seen this result. Without a moment for
    /// that, the most urgent request would get every other turn at best.
    async fn await_successor(&self, id: RequestId, task: TaskId, queue: &str) -> Result<()> {
        for _ in 0..100 {
            let is_planned = match self.store.latest_task(id).await? {
                _ if !self.queue.has_waiting(queue).await? => true,
                Some(next) if next != task && self.queue.holds(next).await? => true,
                _ => self.store.request_row(id).await?.state != RequestState::Unfinished,
            };
            if is_planned {
                break;
            }
            sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }

    fn runner<'a>(&'a self, lab: &'a Lab) -> TaskRunner<'a> {
        let Self { store, mirror, leases, objects, .. } = self;
        TaskRunner {
            lab,
            store,
            mirror,
            artifacts: Artifacts { lab, store, mirror, leases, objects },
            inventory: Inventory { lab, store, leases },
            notifier: Notifier { lab, store, mirror, leases },
        }
    }

    /// A file that is being edited must not cost a request its progress.
    async fn perform(&self, id: RequestId, task: TaskId, work: &Work) -> Result<TaskResult> {
        let request = self.store.request(id).await?;
        let lab = self.reloader.reload_or_last_good();
        self.runner(&lab).perform(id, &request, work, &logs_of(id, task)).await
    }
}

/// How the names of a task's directories start, under the lab's state.
fn logs_of(request: RequestId, task: TaskId) -> String {
    format!("boots/{request}/{task}")
}
