//! Workers. Each holds one post, and carries out the tasks on its queue.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use slowhound_model::error::{Code, Error, Result};
use slowhound_model::request::{Kernel, Request, Task, TaskEnd, Work};
use slowhound_runner::build::Recipe;
use slowhound_store::{Lease, RequestState, TaskResult};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tracing::{Instrument, info_span, warn};

use super::queue::{Delivery, MOST_DELIVERIES};
use super::{Site, locked};
use crate::lab::Lab;

const STORING_ATTEMPTS: u64 = 8;

/// A post has one holder among all hosts. Other processes stand by until it is free.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Post {
    Builder(usize),
    Machine(String),
}

impl Post {
    pub fn queue(&self) -> String {
        match self {
            Self::Builder(0) => "build".to_owned(),
            Self::Builder(number) => format!("build-{number}"),
            Self::Machine(name) => format!("machine-{name}"),
        }
    }

    pub fn needed_by(request: &Request) -> Vec<Self> {
        let builders = (0..request.builders).filter(|_| request.build.is_some()).map(Self::Builder);
        let machines = request.machines().map(|machine| Self::Machine(machine.name.clone()));
        builders.chain(machines).filter(|_| request.command.is_none()).collect()
    }

    pub(super) fn for_task(request: &Request, task: &Task) -> Self {
        match task.machine().and_then(|machine| request.machines().nth(machine)) {
            Some(machine) => Self::Machine(machine.name.clone()),
            None => Self::Builder(task.builder().unwrap_or_default()),
        }
    }
}

/// This process's workers. Dropping it stops them, and whatever they are running.
#[derive(Default)]
pub struct Crew {
    posts: BTreeSet<Post>,
    workers: JoinSet<()>,
}

impl Crew {
    pub fn staff(&mut self, site: &Site, posts: impl IntoIterator<Item = Post>) {
        for post in posts.into_iter().filter(|post| self.posts.insert(post.clone())) {
            self.workers.spawn(hold(site.clone(), post));
        }
    }
}

async fn hold(site: Site, post: Post) {
    let queue = post.queue();
    loop {
        let lease = match site.take_post(&post).await {
            Ok(lease) => Arc::new(lease),
            Err(error) => {
                warn!("{error}");
                sleep(Duration::from_secs(5)).await;
                continue;
            }
        };
        let (worker, own, held) = (site.clone(), post.clone(), Arc::clone(&lease));
        let handler = move |delivery| {
            // A task that is dropped ends its processes first, and only then frees the post.
            let (worker, post, lease) = (worker.clone(), own.clone(), Arc::clone(&held));
            async move { worker.carry_out(delivery, &post, &lease).await }
        };
        tokio::select! {
            never = site.queue.consume(&queue, handler) => match never {},
            never = site.keep_declaring(&post) => match never {},
            () = lease.lost() => warn!("another host has taken {queue} over; standing by"),
        }
    }
}

impl Site {
    async fn take_post(&self, post: &Post) -> Result<Lease> {
        self.require_objects().await?;
        let lease = self.leases.take(&post.queue()).await?;
        if self.leases.span_hosts() {
            self.queue.take_over(&post.queue()).await?;
        }
        Ok(lease)
    }

    /// Beside the first tasks, since a builder has a recipe to tell of for every machine.
    async fn keep_declaring(&self, post: &Post) -> Infallible {
        while let Err(error) = self.declare(post).await {
            warn!("{error}");
            sleep(Duration::from_secs(5)).await;
        }
        std::future::pending().await
    }

    async fn carry_out(self, delivery: Delivery, post: &Post, lease: &Lease) -> Result<()> {
        let (Delivery { task, number }, queue) = (delivery, &post.queue());
        lease.sure().await;
        let _shift = self.shift.read().await;
        let Some((id, work)) = self.store.open_task(task).await? else {
            return Ok(());
        };
        let outcome = if number > MOST_DELIVERIES {
            Err(Error::lab(format!("a task was started {MOST_DELIVERIES} times, and never ended")))
        } else {
            tokio::select! {
                biased;
                // Two builders do each other no harm, but two drivers of one machine would.
                () = lease.in_doubt(), if matches!(post, Post::Machine(_)) => {
                    warn!("task {task} is stopped: without the database, {queue} may pass to another host");
                    return Ok(());
                }
                outcome = self.perform(id, task, &work).instrument(info_span!("task", request = id, task)) => outcome,
                () = self.cancellation(task) => return Ok(()),
            }
        };
        let mut result = match outcome {
            Ok(result) => result,
            Err(error) if error.code == Code::BadInput => TaskEnd::Refused { error }.into(),
            Err(error) => {
                warn!("lab fault at {queue}: {}", error.message.lines().next().unwrap_or_default());
                TaskEnd::LabFault { error: self.with_advice(error).await }.into()
            }
        };
        self.share_logs(&logs_of(id, task), &mut result).await;
        if !self.keep(lease, task, &result).await {
            warn!("the result of task {task} is discarded: another host has taken {queue} over");
            return Ok(());
        }
        self.lookout.announce(task);
        self.await_successor(id, task, queue).await
    }

    async fn cancellation(&self, task: i64) {
        let mut watch = self.lookout.watch([task]);
        while !matches!(watch.next(&self.store, Duration::from_secs(1)).await, Ok(Some(_))) {}
    }

    /// A result may have taken hours, so it waits out a database that is locked, full or down.
    /// Returns whether the post was still this worker's.
    async fn keep(&self, lease: &Lease, task: i64, result: &TaskResult) -> bool {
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
    async fn await_successor(&self, id: i64, task: i64, queue: &str) -> Result<()> {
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

    /// A file that is being edited must not cost a request its progress.
    fn as_good_as_can_be(&self, request: &Request) -> Self {
        let check = |lab: &Lab| {
            request.machines().try_for_each(|machine| lab.machine(&machine.name).map(drop))?;
            lab.catalog().map(drop)
        };
        self.reloaded(check).unwrap_or_else(|error| {
            let warning = format!("keeping the old settings: {error}");
            if self.is_news(&warning) {
                warn!("{warning}");
            }
            Self { lab: Arc::clone(&locked(&self.last_good)), ..self.clone() }
        })
    }

    /// Commands come from the lab's files as they are now, never from the queue.
    async fn perform(&self, id: i64, task: i64, work: &Work) -> Result<TaskResult> {
        let request = self.store.request(id).await?;
        let (site, directory) = (self.as_good_as_can_be(&request), logs_of(id, task));
        if let Some(machine) = work.machine()
            && let Some(error) = site.absent(&request).await?.remove(&machine)
        {
            return Err(error);
        }
        site.receive_for(&request, work).await?;
        if let Work::Boot { kernels, .. } | Work::Profile { kernels, .. } = work {
            site.require_intact(&request, kernels).await?;
        }
        let mut result = site.work_on(id, &request, work, &directory).await?;
        site.share_result(&request, &directory, &mut result).await?;
        Ok(result)
    }

    async fn work_on(
        &self,
        id: i64,
        request: &Request,
        work: &Work,
        directory: &str,
    ) -> Result<TaskResult> {
        let as_fault = |error: Error| Error::lab(error.message);
        match work {
            _ if request.command.is_some() => Err(Error::input("a worker runs no `--run` command")),
            Work::Survey => Ok(self.survey(request).await?.into()),
            Work::Inspect { suspect } => Ok(self.inspect(request, suspect).await?.into()),
            Work::Build { commit, layout, purpose, builder } => {
                let machine = self.lab.machine(&request.machine.name).map_err(as_fault)?;
                let tree = request.origin.as_ref().map(|origin| origin.tree.as_str());
                let mut recipe = Recipe::of(self.lab.build_settings(tree, &machine)?).await?;
                let untrusted = self.untrusted_for(request, &mut recipe.facts, *builder).await?;
                if request.build.as_ref().is_none_or(|build| build.digest != recipe.facts.digest) {
                    self.declare_recipes(request).await?;
                    return Ok(outdated("the build settings or the compiler"));
                }
                let kernel = Kernel::of(commit, *layout);
                self.build((id, request), &recipe, kernel, *purpose, *builder, untrusted).await
            }
            Work::Boot { kernels, cases, seed, machine, .. } => {
                let catalog = self.lab.catalog().map_err(as_fault)?;
                match self.rigs(request, &catalog, kernels, *machine, cases).await? {
                    Ok(rigs) => {
                        self.boot(request, &catalog, &rigs, kernels, *seed, directory).await
                    }
                    Err(what) => {
                        let own = request.machines().nth(*machine).unwrap_or(&request.machine);
                        self.declare_machine(&own.name).await?;
                        Ok(outdated(&what))
                    }
                }
            }
            // All is decided by now, so no trouble here may end the request.
            Work::Profile { kernels, cases, state } => {
                let catalog = self.lab.catalog().map_err(as_fault)?;
                let rigs =
                    self.rigs(request, &catalog, kernels, 0, cases).await.map_err(as_fault)?;
                let rigs = rigs.map_err(|what| Error::lab(format!("{what} has changed")))?;
                let end = self.profile(request, rigs, kernels, state.unwrap_or(0), directory).await;
                Ok(end.map_err(as_fault)?.into())
            }
        }
    }
}

/// How the names of a task's directories start, under the lab's state.
fn logs_of(request: i64, task: i64) -> String {
    format!("boots/{request}/{task}")
}

/// Samples from before and after such a change are not comparable.
fn outdated(what: &str) -> TaskResult {
    let error = Error::lab(format!("{what} changed while the request was under way"));
    TaskEnd::Refused { error: error.hint("ask again to start afresh") }.into()
}
