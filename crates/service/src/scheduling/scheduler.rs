//! Drives one request: asks the planner for a step, stores it, and waits for the workers.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use slowhound_model::error::{Code, Error, Result};
use slowhound_model::id::{RequestId, TaskId};
use slowhound_model::request::{Answer, CommandFacts, Decision, Facts, Request, Task, TaskEnd};
use slowhound_model::text::format;
use slowhound_model::ticket::Class;
use slowhound_os::process;
use slowhound_os::sync::locked;
use slowhound_planner::plan::{Outlook, Planner, Step, answer_of};
use slowhound_store::{Leases, RequestState, Store};
use tokio::time::sleep;
use tracing::info;

use super::facts::facts_of;
use super::narration;
use super::triager::Triager;
use crate::artifacts::Artifacts;
use crate::inventory::{Inventory, no_worker_on};
use crate::queue::{Executor, Queue, TaskWatcher};
use crate::workers::CommandRunner;

/// How soon the end of a task in another process is seen.
const LOOK_EVERY: Duration = Duration::from_millis(200);
const REQUEUE_EVERY: Duration = Duration::from_secs(5);

pub struct Progress {
    pub activity: String,
    /// None while there is nothing to judge it by.
    pub time_left: Option<Duration>,
}

pub fn right_to_plan(request: RequestId) -> String {
    format!("request-{request}")
}

#[derive(Clone, Copy)]
pub struct Scheduler<'a> {
    pub(crate) store: &'a Store,
    pub(crate) leases: &'a Leases,
    pub(crate) queue: &'a Queue,
    pub(crate) task_watcher: &'a TaskWatcher,
    pub(crate) awaited: &'a Mutex<BTreeSet<TaskId>>,
    pub(crate) artifacts: Artifacts<'a>,
    pub(crate) inventory: Inventory<'a>,
    pub(crate) triager: Triager<'a>,
}

impl Scheduler<'_> {
    /// Plans the request to its end. Some worker must be running, here or elsewhere.
    /// A `--run` request needs no worker, but its `command` as this process was given it.
    pub fn answer<'a>(
        &'a self,
        id: RequestId,
        class: Class,
        command: Option<&'a CommandFacts>,
        show: &'a (dyn Fn(Progress) + Sync),
    ) -> BoxFuture<'a, Result<Answer>> {
        Box::pin(async move {
            let request = self.store.request(id).await?;
            if request.command.is_some() != command.is_some() {
                return Err(Error::lab(format!(
                    "request {id} belongs to the command that made it"
                )));
            }
            let right = right_to_plan(id);
            let _planner = match self.leases.try_take(&right).await? {
                Some(lease) => lease,
                None => {
                    info!("another process is working on request {id}; waiting for its answer");
                    self.leases.take(&right).await?
                }
            };
            self.artifacts.share_request(&request).await?;
            let mut planner = Planner::new(&request);
            loop {
                let facts = facts_of(self.artifacts, self.inventory, id, &request).await?;
                match facts.decisions.last() {
                    Some(Decision::Finish) => return Ok(answer_of(&request, &facts)),
                    Some(Decision::Abandon { error }) => return Err(error.clone()),
                    _ => {}
                }
                if let Some(error) = facts.absent.get(&0)
                    && facts.absent.len() == request.machines().count()
                {
                    return Err(error.clone());
                }
                if self.store.request_row(id).await?.state == RequestState::Cancelled {
                    self.triager.publish(id, &request, &facts, false).await?;
                    self.artifacts.discard_checkouts(id).await?;
                    return Err(Error::new(
                        Code::Interrupted,
                        format!("request {id} was cancelled"),
                    ));
                }
                let step = process::blocking(|| planner.next_step(&facts, &mut rand::rng()));
                match step {
                    Step::Decide(decision) => self.decide(id, &request, &facts, decision).await?,
                    Step::Start(work) => {
                        // Gives a fault that will pass the time to do so.
                        sleep(Duration::from_millis(500) * facts.faults_in_a_row().min(4) as u32)
                            .await;
                        self.store.add_task(id, facts.tasks.len(), &work).await?;
                    }
                    Step::Wait => {
                        let outlook = process::blocking(|| planner.outlook(&facts));
                        let progress =
                            |spent| show(self.progress(&request, &facts, &outlook, spent));
                        match (command, facts.open_tasks().next()) {
                            (_, None) => {
                                return Err(Error::lab(format!("request {id} waits for nothing")));
                            }
                            (None, _) => {
                                self.wait_for_any(&request, class, &facts, progress).await?
                            }
                            (Some(command), Some(task)) => {
                                progress(Duration::ZERO);
                                let (artifacts, request) = (self.artifacts, &request);
                                let runner = CommandRunner { artifacts, id, request, command };
                                self.store.end_task(task.id, &runner.perform(task).await?).await?;
                            }
                        }
                    }
                }
            }
        })
    }

    pub(crate) async fn decide(
        &self,
        id: RequestId,
        request: &Request,
        facts: &Facts,
        decision: Decision,
    ) -> Result<()> {
        // Before the decision, so that a crash in between repeats this rather than skips it.
        let may_have_news = match decision {
            Decision::Finish | Decision::Halt { .. } | Decision::Abandon { .. } => true,
            Decision::Search { .. } | Decision::Compare { .. } => facts.has_just_blamed(),
            _ => false,
        };
        if may_have_news {
            self.triager.publish(id, request, facts, matches!(decision, Decision::Finish)).await?;
        }
        if matches!(decision, Decision::Finish | Decision::Abandon { .. }) {
            self.artifacts.discard_checkouts(id).await?;
        }
        self.store.add_decision(id, facts.decisions.len(), &decision).await?;
        if let Some(line) = narration::of_decision(request, &decision) {
            info!("{line}");
        }
        match decision {
            Decision::Halt { error, .. } => Err(error),
            _ => Ok(()),
        }
    }

    async fn wait_for_any(
        &self,
        request: &Request,
        class: Class,
        facts: &Facts,
        show: impl Fn(Duration),
    ) -> Result<()> {
        let started = Instant::now();
        let open: Vec<TaskId> = facts.open_tasks().map(|task| task.id).collect();
        let (mut watch, mut queued_at) = (self.task_watcher.watch(open.clone()), None::<Instant>);
        locked(self.awaited).extend(&open);
        let mut ended = self.store.closed_among(&open).await?.pop();
        while ended.is_none() {
            if queued_at.is_none_or(|time| time.elapsed() > REQUEUE_EVERY) {
                for task in facts.open_tasks() {
                    let queue = Executor::for_task(request, task).queue();
                    self.queue.ensure(&queue, task.id, class).await?;
                }
                // Not at once, when this process's own workers may still be taking their executors.
                if queued_at.replace(Instant::now()).is_some() {
                    self.recall_stranded(request, facts).await?;
                }
            }
            show(started.elapsed());
            ended = watch.next(self.store, LOOK_EVERY).await?;
        }
        let is_open = |id: &TaskId| Some(*id) != ended && open.contains(id);
        let is_ours = |id: &TaskId| facts.tasks.iter().any(|task| task.id == *id);
        locked(self.awaited).retain(|id| is_open(id) || !is_ours(id));
        Ok(())
    }

    fn progress(
        &self,
        request: &Request,
        facts: &Facts,
        outlook: &Outlook,
        spent: Duration,
    ) -> Progress {
        let seconds = |seconds: f64| Duration::try_from_secs_f64(seconds).unwrap_or_default();
        let (mut activity, rest) = (outlook.activity.clone(), seconds(outlook.seconds_left));
        let builder = facts.open_tasks().find_map(Task::builder);
        let workspace = builder.and_then(|builder| self.artifacts.workspace(request, builder));
        let costs = facts.costs(request);
        // A step that outlasts its estimate has shown that to be wrong.
        let unless_overdue = |step: f64, left: Duration| {
            (outlook.is_measured && spent < seconds(2.0 * step + 1.0))
                .then(|| left.saturating_sub(spent))
        };
        let time_left = match workspace.map(|workspace| workspace.progress()) {
            None => unless_overdue(2.0 * costs.boot, rest),
            Some(Some((share, left))) => {
                activity += &format!(": {:.0}%", 100.0 * share);
                activity.extend(
                    left.map(|it| format!(", about {} more for this build", format::rough(it))),
                );
                left.filter(|_| outlook.is_measured).map(|it| it + rest)
            }
            Some(None) => unless_overdue(costs.build, rest + seconds(costs.build)),
        };
        Progress { activity, time_left }
    }
}

impl Scheduler<'_> {
    /// A task would wait for ever for a worker that has gone, while a like machine could do it, or
    /// while the hardware that it scouts for could search by itself.
    pub(crate) async fn recall_stranded(&self, request: &Request, facts: &Facts) -> Result<()> {
        let is_scouting = request.scouts_for.is_some();
        if request.alike.is_empty() && !is_scouting {
            return Ok(());
        }
        let absent = self.inventory.absent(request).await?;
        for (place, machine) in request.machines().enumerate() {
            if let Some(task) = facts.open_tasks().find(|task| task.machine() == Some(place))
                && (is_scouting || absent.contains_key(&place))
                && !self.inventory.has_worker(&machine.name).await?
            {
                info!("task {} is taken back: {} has no worker", task.id, machine.name);
                self.recall(task.id, &no_worker_on(&machine.name)).await?;
            }
        }
        Ok(())
    }

    async fn recall(&self, task: TaskId, error: &Error) -> Result<()> {
        self.store.end_task(task, &TaskEnd::LabFault { error: error.clone() }.into()).await?;
        self.queue.withdraw(task).await
    }

    /// For a request that is to be asked again on another machine. It must have no planner.
    pub async fn abandon(&self, id: RequestId, request: &Request, error: Error) -> Result<()> {
        let _planner = self.leases.take(&right_to_plan(id)).await?;
        let facts = facts_of(self.artifacts, self.inventory, id, request).await?;
        for task in facts.open_tasks() {
            self.recall(task.id, &error).await?;
        }
        self.decide(id, request, &facts, Decision::Abandon { error }).await
    }

    /// For a process that is interrupted: its tasks wait until their request is taken up again.
    pub async fn withdraw_tasks(&self) -> Result<()> {
        let awaited = std::mem::take(&mut *locked(self.awaited));
        for task in awaited {
            self.queue.withdraw(task).await?;
        }
        Ok(())
    }
}
