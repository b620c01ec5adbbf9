//! Where kernels are kept, and which of them are at hand.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use slowhound_model::error::{Error, Result};
use slowhound_model::id::RequestId;
use slowhound_model::request::{BuildFacts, Built, Kernel, Question, Request};
use slowhound_runner::build::Workspace;
use slowhound_stats::{CommitId, Digest};
use slowhound_store::KvValue;

use super::Artifacts;

pub type Kernels = BTreeMap<CommitId, BTreeMap<u32, Built>>;

/// By recipe and commit, for the lab's own command: the request that last had it built, and the
/// newest that there was then. 0 if that is not known.
#[derive(Default, Serialize, Deserialize)]
pub struct BuiltFor {
    pub request: RequestId,
    pub newest: RequestId,
}

impl KvValue for BuiltFor {
    const KIND: &str = "built";
}

/// The one that it measures, or its base and its head.
pub fn kernels_of(question: &Question) -> Vec<&Kernel> {
    match question {
        Question::Measure { kernel, .. } => vec![kernel],
        Question::Compare { ends }
        | Question::Bisect { ends, .. }
        | Question::Breakage { ends, .. } => vec![&ends.base, &ends.head],
    }
}

impl Artifacts<'_> {
    pub fn workspace(&self, request: &Request, builder: usize) -> Option<Workspace> {
        let is_public = request.origin.as_ref().is_some_and(|it| self.lab.is_open(&it.tree));
        Some(Workspace::new(&self.lab.state(), &request.build.as_ref()?.digest, builder, is_public))
    }

    pub async fn kernels_at_hand(&self, request: &Request, recipe: &Digest) -> Result<Kernels> {
        let (mut built, shared) =
            (self.store.kernels(recipe).await?, self.shared_kernels(recipe).await?);
        let is_at_hand = |kernel: &Kernel| match &shared {
            Some(artifacts) => {
                self.artifact_of(request, kernel).is_some_and(|it| artifacts.contains(&it))
            }
            None => self.image_path(request, kernel).is_some_and(|it| it.exists()),
        };
        built.retain(|commit, layouts| {
            layouts.retain(|&layout, _| is_at_hand(&Kernel::of(commit, layout)));
            !layouts.is_empty()
        });
        Ok(built)
    }

    pub(crate) fn image_path(&self, request: &Request, kernel: &Kernel) -> Option<PathBuf> {
        match kernel {
            Kernel::Commit(commit) | Kernel::Relinked { commit, .. } => self
                .workspace(request, 0)
                .map(|workspace| workspace.image_of(commit, kernel.layout())),
            Kernel::Image(digest) | Kernel::Prebuilt { digest, .. } => {
                Some(self.lab.image_path(digest))
            }
            Kernel::Varied(kernel) => self.image_path(request, kernel),
            Kernel::Running => None,
        }
    }

    pub(crate) fn image_of(&self, request: &Request, kernel: &Kernel) -> Result<Option<PathBuf>> {
        let Some(path) = self.image_path(request, kernel) else { return Ok(None) };
        if !path.exists() {
            return Err(Error::lab(format!("{} is gone", path.display())));
        }
        // `gc` drops the kernels that have gone unused longest.
        let _ = fs::File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        Ok(Some(path))
    }

    pub(crate) async fn has_ends_built_apart(
        &self,
        id: RequestId,
        request: &Request,
        build: &BuildFacts,
    ) -> Result<bool> {
        let ends = request.ends().and_then(|it| it.base.commit().zip(it.head.commit()));
        let Some((base, head)) = ends.filter(|it| it.0 != it.1 && build.compiler.is_none()) else {
            return Ok(false);
        };
        let of = async |commit: &CommitId| {
            self.store.kv_get::<BuiltFor>(&format!("{} {commit}", build.digest)).await
        };
        let (base, head) = (of(base).await?, of(head).await?);
        // What was built in the request's own time is as fresh as it could build it.
        Ok((base.request == RequestId::default() || base.request != head.request)
            && base.newest.min(head.newest) < id)
    }

    /// What `--build` makes belongs to one request, since we cannot tell what it depends on.
    pub(crate) fn command_recipe(id: RequestId) -> Digest {
        format!("command-{id}").into()
    }

    pub(crate) fn checkouts(&self, id: RequestId) -> PathBuf {
        self.lab.state().join("checkouts").join(id.to_string())
    }

    pub(crate) async fn discard_checkouts(&self, id: RequestId) -> Result<()> {
        self.mirror.discard(&self.checkouts(id)).await
    }
}
