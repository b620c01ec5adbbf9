//! Drives one request: asks the planner for a step, stores it, and waits for the workers.

use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};
use tracing::info;

use super::{Post, Site, narration};
use crate::error::Result;
use crate::plan::{self, Answer, Decision, Facts, Outlook, Request, Step, Task, Work};
use crate::process::Lock;

/// How soon the end of a task in another process is seen.
const LOOK_EVERY: Duration = Duration::from_millis(200);
const REQUEUE_EVERY: Duration = Duration::from_secs(5);

pub struct Progress {
    pub activity: String,
    /// None while there is nothing to judge it by.
    pub time_left: Option<Duration>,
}

impl Site {
    /// Plans the request to its end. Some worker must be running, here or elsewhere.
    pub async fn answer(&self, id: i64, show: &impl Fn(Progress)) -> Result<Answer> {
        let request = self.store.request(id).await?;
        let lock_path = self.lab.lock_path(&format!("request-{id}"));
        let _planner = match Lock::try_exclusive(&lock_path)? {
            Some(lock) => lock,
            None => {
                info!("another process is working on request {id}; waiting for its answer");
                Lock::exclusive(&lock_path).await?
            }
        };
        loop {
            let facts = self.facts(id, &request).await?;
            match facts.decisions.last() {
                Some(Decision::Finish) => return Ok(Answer::of(&facts)),
                Some(Decision::Abandon { error }) => return Err(error.clone()),
                _ => {}
            }
            let step = plan::next_step(&request, &facts, &mut rand::rng());
            match step {
                Step::Decide(decision) => self.decide(id, &request, &facts, decision).await?,
                Step::Start(work) => {
                    // Gives a fault that will pass the time to do so.
                    sleep(Duration::from_millis(500) * facts.faults_in_a_row().min(4) as u32).await;
                    self.store.add_task(id, facts.tasks.len(), &work).await?;
                }
                Step::Wait => {
                    if let Some(task) = facts.open_task() {
                        self.wait_for(task, &request, &facts, show).await?;
                    }
                }
            }
        }
    }

    async fn decide(
        &self,
        id: i64,
        request: &Request,
        facts: &Facts,
        decision: Decision,
    ) -> Result<()> {
        // Before the decision, so that a crash in between repeats this rather than skips it.
        // And no sooner, since a blame can still be undone.
        if decision == Decision::Finish {
            self.publish(id, request, facts).await?;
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

    async fn wait_for(
        &self,
        task: &Task,
        request: &Request,
        facts: &Facts,
        show: &impl Fn(Progress),
    ) -> Result<()> {
        let queue = match task.work {
            Work::Build { .. } => Post::Builder.queue(),
            Work::Boot { .. } => Post::Machine(request.machine.name.clone()).queue(),
        };
        let (outlook, started) = (plan::outlook(request, facts), Instant::now());
        let (mut ended, mut queued_at) = (self.task_ended.subscribe(), None::<Instant>);
        self.with_awaited(|awaited| awaited.insert(task.id));
        while self.store.open_task(task.id).await?.is_some() {
            if queued_at.is_none_or(|time| time.elapsed() > REQUEUE_EVERY) {
                self.queue.ensure(&queue, task.id).await?;
                queued_at = Some(Instant::now());
            }
            show(self.progress(task, request, facts, &outlook, started.elapsed()));
            let _ = timeout(LOOK_EVERY, ended.changed()).await;
        }
        self.with_awaited(|awaited| awaited.remove(&task.id));
        Ok(())
    }

    fn progress(
        &self,
        task: &Task,
        request: &Request,
        facts: &Facts,
        outlook: &Outlook,
        spent: Duration,
    ) -> Progress {
        let seconds = |seconds: f64| Duration::try_from_secs_f64(seconds).unwrap_or_default();
        let (mut activity, rest) = (outlook.activity.clone(), seconds(outlook.seconds_left));
        let time_left = match task.work {
            Work::Boot { .. } => facts.boots().next().map(|_| rest.saturating_sub(spent)),
            Work::Build { .. } => {
                match self.workshop(request).and_then(|w| w.first_build_progress()) {
                    Some((share, left)) => {
                        activity += &format!(" from scratch: {:.0}%", 100.0 * share);
                        Some(rest + left)
                    }
                    None if facts.built.is_empty() => None,
                    None => Some(rest + seconds(facts.costs().build).saturating_sub(spent)),
                }
            }
        };
        Progress { activity, time_left }
    }
}
