//! Workers. Each holds one post, and carries out the tasks on its queue.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tracing::{info, warn};

use super::Site;
use super::queue::{Delivery, MOST_DELIVERIES};
use crate::build::{Recipe, Workshop, missing_options_error};
use crate::error::{Code, Error, Result};
use crate::plan::{Purpose, Request, TaskEnd, Work};
use crate::process::Lock;
use crate::store::TaskResult;
use crate::text::{format, short_hash};

/// A post has one holder on a host. Other processes stand by until it is free.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Post {
    Builder,
    Machine(String),
}

impl Post {
    pub fn queue(&self) -> String {
        match self {
            Self::Builder => "build".to_owned(),
            Self::Machine(name) => format!("machine-{name}"),
        }
    }

    pub fn needed_by(request: &Request) -> Vec<Self> {
        let builder = request.build.as_ref().map(|_| Self::Builder);
        builder.into_iter().chain([Self::Machine(request.machine.name.clone())]).collect()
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
            self.workers.spawn(hold(site.clone(), post.queue()));
        }
    }
}

async fn hold(site: Site, queue: String) {
    let post = loop {
        match Lock::exclusive(&site.lab.lock_path(&queue)).await {
            Ok(lock) => break Arc::new(lock),
            Err(error) => warn!("{error}"),
        }
        tokio::time::sleep(Duration::from_secs(5)).await;
    };
    let worker = site.clone();
    let handler = move |delivery| {
        let (worker, post) = (worker.clone(), Arc::clone(&post));
        async move {
            // A task that is dropped ends its processes first, and only then frees the post.
            let _post = post;
            worker.carry_out(delivery).await
        }
    };
    match site.queue.consume(&queue, handler).await {}
}

impl Site {
    async fn carry_out(self, Delivery { task, number }: Delivery) -> Result<()> {
        let Some((id, work)) = self.store.open_task(task).await? else {
            return Ok(());
        };
        let outcome = if number > MOST_DELIVERIES {
            Err(Error::lab(format!("a task was started {MOST_DELIVERIES} times, and never ended")))
        } else {
            self.perform(id, task, &work).await
        };
        let result = outcome.unwrap_or_else(|error| match error.code {
            Code::BadInput => TaskEnd::Refused { error }.into(),
            Code::LabFault | Code::Interrupted => {
                warn!("lab fault: {}", error.message.lines().next().unwrap_or_default());
                TaskEnd::LabFault { error }.into()
            }
        });
        self.store.end_task(task, &result).await?;
        self.task_ended.send_replace(());
        Ok(())
    }

    /// Commands come from the lab's files as they are now, never from the queue.
    async fn perform(&self, id: i64, task: i64, work: &Work) -> Result<TaskResult> {
        let request = self.store.request(id).await?;
        // A file that is being edited must not cost a request its progress.
        let as_fault = |error: Error| Error::lab(error.message);
        let site = self.reloaded().map_err(as_fault)?;
        let machine = site.lab.machine(&request.machine.name).map_err(as_fault)?;
        match work {
            Work::Build { commit, purpose } => {
                let tree = request.origin.as_ref().map(|origin| origin.tree.as_str());
                let recipe = Recipe::of(site.lab.build_settings(tree, &machine)?).await?;
                if request.build.as_ref().is_none_or(|build| build.digest != recipe.facts.digest) {
                    return Ok(outdated("the build settings or the compiler"));
                }
                site.build(&recipe, commit, *purpose).await
            }
            Work::Boot { kernels, cases, seed, .. } => {
                if machine.facts().await?.digest != request.machine.digest {
                    return Ok(outdated(&format!("the machine {}", machine.name)));
                }
                let directory = format!("boots/{id}/{task}");
                site.boot(&request, &machine, kernels, cases, *seed, &directory).await
            }
        }
    }

    async fn build(&self, recipe: &Recipe, commit: &str, purpose: Purpose) -> Result<TaskResult> {
        let is_end = purpose == Purpose::End;
        let digest = &recipe.facts.digest;
        let workshop = Workshop::new(&self.lab.state(), digest);
        // Another request may have had it built while this task waited.
        let cached = self.store.kernels(digest).await?.remove(commit);
        match cached.filter(|_| purpose != Purpose::Fresh && workshop.image_of(commit).exists()) {
            Some(built) if is_end && !built.missing_options.is_empty() => {
                return Err(missing_options_error(commit, &built.missing_options));
            }
            Some(_) => return Ok(TaskEnd::Cached.into()),
            None => {}
        }
        let _host = self.share_host().await?;
        match workshop.build(recipe, &self.mirror, commit, is_end).await? {
            Ok(built) => {
                let took = format::duration(Duration::from_secs_f64(built.seconds));
                info!("built {} in {took}", short_hash(commit));
                let kernel = Some((digest.clone(), commit.to_owned(), built));
                Ok(TaskResult { kernel, ..TaskEnd::Built.into() })
            }
            Err(failure) => {
                info!("{} does not build: {}", short_hash(commit), failure.summary);
                Ok(TaskEnd::DidNotBuild { failure }.into())
            }
        }
    }
}

/// Samples from before and after such a change are not comparable.
pub(super) fn outdated(what: &str) -> TaskResult {
    let error = Error::lab(format!("{what} changed while the request was under way"));
    TaskEnd::Refused { error: error.hint("ask again to start afresh") }.into()
}
