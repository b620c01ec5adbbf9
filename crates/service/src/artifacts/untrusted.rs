//! Keeps a submission's kernels, and so its samples, apart from all others.

use slowhound_model::digest;
use slowhound_model::error::Result;
use slowhound_model::id::SubmissionId;
use slowhound_model::request::{BuildFacts, Request};
use slowhound_model::submission::{Aim, Sandboxing, Submission};
use slowhound_model::variation::Variation;
use slowhound_runner::build::{Recipe, Sandbox, Untrusted, Workspace};
use slowhound_stats::CommitId;

use super::Artifacts;

/// A recipe of its own, so that nothing that it builds is ever found in the cache by another.
fn isolate(build: &mut BuildFacts, submission: SubmissionId) {
    build.digest = digest::of_value(&(&build.digest, "submission", submission));
}

impl Artifacts<'_> {
    pub fn on_behalf_of(submission: &Submission, mut request: Request) -> Request {
        if let (Some(build), Some(_)) = (&mut request.build, &submission.sandbox) {
            isolate(build, submission.id);
        }
        Request { submission: Some(submission.id), ..request }
    }

    pub(crate) async fn sandboxing_of(&self, request: &Request) -> Result<Option<Sandboxing>> {
        let Some(id) = request.submission else { return Ok(None) };
        Ok(self.store.submission(id).await?.sandbox)
    }

    /// Changes the lab's recipe into that of the submission, if there is a sandbox.
    pub(crate) async fn untrusted_for(
        &self,
        request: &Request,
        recipe: &mut Recipe,
        builder: usize,
    ) -> Result<Option<Untrusted>> {
        let Some(id) = request.submission else { return Ok(None) };
        let submission = self.store.submission(id).await?;
        let options = submission.variation().map(Variation::fragment).filter(|it| !it.is_empty());
        let Submission { sandbox, aim, channel, .. } = submission;
        let Some(Sandboxing { seed }) = sandbox else { return Ok(None) };
        // It gets to read the build directory that it is copied from, and a stranger builds on what is public.
        let is_strangers = matches!(aim, Aim::Review { .. }) && channel.is_from_outside();
        let is_public = is_strangers || self.is_open_commit(seed.as_ref()).await?;
        let trusted = Workspace::new(&self.lab.state(), &recipe.facts.digest, builder, is_public);
        isolate(&mut recipe.facts, id);
        options.iter().try_for_each(|lines| recipe.add_options(lines))?;
        // The seed is built in the trusted directory, which must never get those options.
        let seed = seed.filter(|_| options.is_none());
        Ok(Some(Untrusted { trusted, seed }))
    }

    async fn is_open_commit(&self, commit: Option<&CommitId>) -> Result<bool> {
        let heads = self.mirror.heads_with(commit.cloned().as_slice()).await?;
        Ok(heads.iter().any(|head| self.lab.is_open(&head.tree)))
    }

    pub(crate) fn sandbox(&self) -> Sandbox {
        Sandbox {
            lab: self.lab.root.clone(),
            shown: self.lab.settings.submissions.sandbox_paths.clone(),
            has_trees: !self.lab.settings.trees.is_empty(),
        }
    }

    /// Each is a copy of a whole kernel tree, which nobody else may use.
    pub async fn clear_sandboxes(&self, request: &Request) -> Result<()> {
        if self.sandboxing_of(request).await?.is_some() {
            let _host = self.lab.share_host().await?;
            for workspace in (0..request.builders).filter_map(|it| self.workspace(request, it)) {
                workspace.clear().await?;
            }
        }
        Ok(())
    }
}
