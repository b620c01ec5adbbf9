//! What a search learns from git and from the builds, without a boot.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::Site;
use crate::build::{Sources, Workshop};
use crate::error::{Context, Error, Result};
use crate::plan::{
    Branch, CodeChange, Inspection, Kernel, Question, Request, Reversal, Suspect, TaskEnd,
};
use crate::text;

async fn sources_of(workshop: Workshop, commit: &str) -> Result<Sources> {
    let commit = commit.to_owned();
    let reading = tokio::task::spawn_blocking(move || workshop.sources(&commit));
    reading.await.or_lab("cannot read the build's dependencies")
}

impl Site {
    /// Of each commit between the ends, the paths that neither end's build has read. A commit has
    /// `true` if those are all that it changes.
    pub async fn uncompiled(
        &self,
        request: &Request,
    ) -> Result<BTreeMap<String, (bool, Vec<String>)>> {
        let ends = request.ends().and_then(|ends| ends.base.commit().zip(ends.head.commit()));
        let (Some((base, head)), Some(workshop)) = (ends, self.workshop(request, 0)) else {
            return Ok(BTreeMap::new());
        };
        self.receive_builds(request, &[base, head]).await?;
        let sources =
            [sources_of(workshop.clone(), base).await?, sources_of(workshop, head).await?];
        let judge = |(hash, paths): (String, Vec<PathBuf>)| {
            let idle = paths.iter().filter(|path| !sources.iter().any(|it| it.may_matter(path)));
            let idle: Vec<String> =
                idle.map(|path| text::one_line(&path.to_string_lossy())).collect();
            (hash, (idle.len() == paths.len(), idle))
        };
        Ok(self.mirror.paths_by_commit(base, head).await?.into_iter().map(judge).collect())
    }

    /// A `--run` command may read any file, so for it no commit is idle.
    pub(super) async fn survey(&self, request: &Request) -> Result<TaskEnd> {
        let (Question::Bisect { graph, ends, .. }, Some(workshop), None) =
            (&request.question, self.workshop(request, 0), &request.command)
        else {
            return Ok(TaskEnd::Surveyed { idle: Vec::new(), objects: Vec::new() });
        };
        let (good, bad) = ends.base.commit().zip(ends.head.commit()).unwrap_or_default();
        let touched = self.mirror.paths_by_commit(good, bad).await?;
        self.receive_builds(request, &[bad]).await?;
        let dependents = workshop.dependents(bad);
        let objects = touched
            .iter()
            .filter_map(|(hash, paths)| Some((graph.find(hash)?, dependents.of(paths))));
        let objects = objects.filter(|it| it.1 != 0).collect();
        let sources = sources_of(workshop, bad).await?;
        let idle =
            touched.iter().filter(|(_, paths)| !paths.iter().any(|it| sources.may_matter(it)));
        let idle = idle.filter_map(|(hash, _)| graph.find(hash)).collect();
        Ok(TaskEnd::Surveyed { idle, objects })
    }

    pub(super) async fn inspect(&self, request: &Request, suspect: &Suspect) -> Result<TaskEnd> {
        let mut code = Vec::new();
        for base in &suspect.bases {
            code.push(self.code_change(request, base, &suspect.head).await?);
        }
        let mut branches = Vec::new();
        for head in suspect.bases.iter().skip(1) {
            let fork = self.mirror.merge_base(&suspect.bases[0], head).await?;
            let fork = fork.filter(|fork| fork != head);
            branches.extend(fork.map(|fork| Branch { fork, head: head.clone() }));
        }
        let reversal = self.reversal(request, suspect).await?;
        Ok(TaskEnd::Inspected { inspection: Inspection { code, branches, reversal } })
    }

    pub async fn code_change(
        &self,
        request: &Request,
        base: &str,
        head: &str,
    ) -> Result<CodeChange> {
        let (Some(workshop), Some(build), None) =
            (self.workshop(request, 0), &request.build, &request.command)
        else {
            return Ok(CodeChange::Unknown);
        };
        self.receive_builds(request, &[base, head]).await?;
        if let (Some(base), Some(head)) = (workshop.code_of(base), workshop.code_of(head)) {
            return Ok(head.change_from(&base));
        }
        let kernels = self.store.kernels(&build.digest).await?;
        let image_of = |commit: &str| {
            let built = kernels.get(commit).and_then(|layouts| layouts.get(&0));
            let missing = || Error::lab(format!("{} is not built", Kernel::of(commit, 0)));
            built.map(|built| &built.image).ok_or_else(missing)
        };
        Ok(if image_of(base)? == image_of(head)? { CodeChange::Same } else { CodeChange::Image })
    }

    async fn receive_builds(&self, request: &Request, commits: &[&str]) -> Result<()> {
        for commit in commits {
            self.receive_kernel(request, &Kernel::of(commit, 0)).await?;
        }
        Ok(())
    }

    async fn reversal(&self, request: &Request, suspect: &Suspect) -> Result<Reversal> {
        let impossible = |reason: &str| Ok(Reversal::Impossible { reason: reason.to_owned() });
        let (Question::Bisect { graph, .. }, Some(commit), Some(parent), Some(tip)) = (
            &request.question,
            suspect.commit(),
            suspect.bases.first(),
            request.ends().and_then(|ends| ends.head.commit()),
        ) else {
            return impossible("a range is not reverted");
        };
        let later = graph.find(commit).into_iter().flat_map(|it| graph.descendants_of(it).skip(1));
        let later = graph.hashes(&later.collect::<Vec<usize>>());
        if let Some(commit) = self.mirror.revert_of(parent, commit, later).await? {
            return Ok(Reversal::Later { commit });
        }
        if request.command.as_ref().is_some_and(|command| !command.checkout) {
            return impossible("without a checkout, the command cannot be given a revert");
        }
        match self.mirror.revert_onto(tip, commit).await? {
            Ok(commit) => Ok(Reversal::AtTip { commit }),
            Err(reason) => impossible(reason),
        }
    }
}
