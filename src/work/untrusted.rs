//! Keeps a submission's kernels, and so its samples, apart from all others.

use super::Site;
use crate::build::{Sandbox, Workshop};
use crate::digest;
use crate::error::Result;
use crate::plan::{BuildFacts, Request};
use crate::submission::{Sandboxing, Submission};

/// A recipe of its own, so that nothing that it builds is ever found in the cache by another.
fn isolate(build: &mut BuildFacts, submission: i64) {
    build.digest = digest::of_value(&(&build.digest, "submission", submission));
}

impl Site {
    pub fn on_behalf_of(submission: &Submission, mut request: Request) -> Request {
        if let (Some(build), Some(_)) = (&mut request.build, &submission.sandbox) {
            isolate(build, submission.id);
        }
        Request { submission: Some(submission.id), ..request }
    }

    pub(super) async fn sandboxing_of(&self, request: &Request) -> Result<Option<Sandboxing>> {
        match request.submission {
            Some(id) => Ok(self.store.submission(id).await?.sandbox),
            None => Ok(None),
        }
    }

    /// Changes the lab's recipe into that of the submission, if there is a sandbox.
    pub(super) async fn sandbox_for(
        &self,
        request: &Request,
        build: &mut BuildFacts,
        builder: usize,
    ) -> Result<Option<Sandbox>> {
        let (Some(id), Some(Sandboxing { seed })) =
            (request.submission, self.sandboxing_of(request).await?)
        else {
            return Ok(None);
        };
        let trusted = Workshop::new(&self.lab.state(), &build.digest, builder);
        isolate(build, id);
        let (lab, shown) =
            (self.lab.root.clone(), self.lab.settings.submissions.sandbox_paths.clone());
        Ok(Some(Sandbox { trusted, seed, lab, shown }))
    }

    /// Each is a copy of a whole kernel tree, which nobody else may use.
    pub async fn clear_sandboxes(&self, request: &Request) -> Result<()> {
        if self.sandboxing_of(request).await?.is_some() {
            let _host = self.share_host().await?;
            for workshop in
                (0..request.builders).filter_map(|builder| self.workshop(request, builder))
            {
                workshop.clear_bench().await?;
            }
        }
        Ok(())
    }
}
