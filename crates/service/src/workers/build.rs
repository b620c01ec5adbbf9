//! One build task: the kernel from the cache, from a commit that compiles the same, or from a build.

use std::time::Duration;

use slowhound_model::error::{Error, Result};
use slowhound_model::id::RequestId;
use slowhound_model::request::{Built, Kernel, Purpose, Question, Request, TaskEnd};
use slowhound_model::text::{format, short_hash};
use slowhound_runner::build::{Recipe, Untrusted, missing_options_error};
use slowhound_stats::CommitId;
use slowhound_store::{KernelRecord, TaskResult};
use tracing::info;

use super::runner::TaskRunner;
use crate::artifacts::{Artifacts, BuiltFor, Kernels};

/// So many first parents are looked through for one that is built.
const MAX_ANCESTORS: usize = 500;

impl TaskRunner<'_> {
    pub(crate) async fn build(
        &self,
        (id, request): (RequestId, &Request),
        recipe: &Recipe,
        kernel: Kernel,
        purpose: Purpose,
        builder: usize,
        untrusted: Option<Untrusted>,
    ) -> Result<TaskResult> {
        let (commit, layout) = (kernel.commit().unwrap_or_default(), kernel.layout());
        let (is_end, digest) = (purpose == Purpose::End, &recipe.facts.digest);
        let workspace = self.artifacts.workspace(request, builder);
        let workspace = workspace.ok_or_else(|| Error::lab("the request builds nothing"))?;
        let ended = |end: TaskEnd, built: Built| {
            if is_end && !built.missing_options.is_empty() {
                return Err(missing_options_error(commit, &built.missing_options));
            }
            let record = KernelRecord { recipe: digest.clone(), kernel: kernel.clone(), built };
            Ok(TaskResult { kernel: Some(record), ..end.into() })
        };
        let at_hand = match purpose {
            Purpose::Fresh => Kernels::new(),
            _ => self.artifacts.kernels_at_hand(request, digest).await?,
        };
        // Another request may have had it built while this task waited.
        if let Some(built) = at_hand.get(commit).and_then(|layouts| layouts.get(&layout)) {
            return ended(TaskEnd::Cached, built.clone()).map(|_| TaskEnd::Cached.into());
        }
        let _host = self.lab.share_host().await?;
        let image = workspace.image_of(commit, layout);
        Artifacts::disown(&image);
        if layout == 0 && recipe.facts.compiler.is_some() {
            for twin in self.neighbours(request, commit, &at_hand).await? {
                let is_taken = workspace.take_from(twin, commit, self.mirror).await;
                Artifacts::disown(&image);
                if is_taken? {
                    info!("{kernel} needs no build: it compiles as {}", short_hash(twin.0));
                    return ended(TaskEnd::Cached, twin.1.clone());
                }
            }
        }
        let sandbox = (&self.artifacts.sandbox(), untrusted.as_ref());
        match workspace.build(recipe, self.mirror, &kernel, is_end, sandbox).await? {
            Ok(built) => {
                if recipe.facts.compiler.is_none() && layout == 0 {
                    let newest = self.store.newest_request().await?;
                    let note = |it: &mut BuiltFor| *it = BuiltFor { request: id, newest };
                    self.store.kv_update(&format!("{digest} {commit}"), note).await?;
                }
                let took = format::duration(Duration::from_secs_f64(built.seconds));
                info!("built {kernel} in {took}");
                ended(TaskEnd::Built, built)
            }
            Err(failure) => {
                info!("{kernel} does not build: {}", failure.summary);
                Ok(TaskEnd::DidNotBuild { failure }.into())
            }
        }
    }

    /// The built commits that are nearest: among its first parents, and on either side in a search.
    async fn neighbours<'a>(
        &self,
        request: &Request,
        commit: &CommitId,
        at_hand: &'a Kernels,
    ) -> Result<Vec<(&'a CommitId, &'a Built)>> {
        let built = |hash: &CommitId| {
            let (hash, layouts) = at_hand.get_key_value(hash)?;
            Some((hash, layouts.get(&0)?))
        };
        let line = self.mirror.line_to(commit, MAX_ANCESTORS).await?;
        let mut nearest = Vec::from_iter(line.iter().find_map(&built));
        if let Question::Bisect { graph, .. } | Question::Breakage { graph, .. } = &request.question
            && let Some(place) = graph.find(commit)
        {
            nearest.extend((0..place).rev().find_map(|it| built(graph.hash(it))));
            nearest.extend((place..graph.size()).find_map(|it| built(graph.hash(it))));
        }
        nearest.dedup();
        Ok(nearest)
    }
}
