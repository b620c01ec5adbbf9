//! What a search learns from git and from the builds, without a boot.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use slowhound_model::costs::{Attribution, CountedPatch, are_unrun};
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::request::{
    Branch, CodeChange, Inspection, Kernel, Question, Request, Reversal, Suspect, TaskEnd,
};
use slowhound_model::text;
use slowhound_runner::build::{Sources, Workspace};
use slowhound_runner::git::Aftermath;
use slowhound_stats::CommitId;

use super::Artifacts;

async fn sources_of(workspace: Workspace, commit: &CommitId) -> Result<Sources> {
    let commit = commit.to_owned();
    let reading = tokio::task::spawn_blocking(move || workspace.sources(&commit));
    reading.await.or_lab("cannot read the build's dependencies")
}

impl Artifacts<'_> {
    /// Of each commit between the ends, the paths that neither end's build has read. A commit has
    /// `true` if those are all that it changes.
    pub async fn uncompiled(
        &self,
        request: &Request,
    ) -> Result<BTreeMap<CommitId, (bool, Vec<String>)>> {
        let ends = request.ends().and_then(|ends| ends.base.commit().zip(ends.head.commit()));
        let (Some((base, head)), Some(workspace)) = (ends, self.workspace(request, 0)) else {
            return Ok(BTreeMap::new());
        };
        self.receive_builds(request, &[base, head]).await?;
        let sources =
            [sources_of(workspace.clone(), base).await?, sources_of(workspace, head).await?];
        let judge = |(hash, paths): (CommitId, Vec<PathBuf>)| {
            let idle = paths.iter().filter(|path| !sources.iter().any(|it| it.may_matter(path)));
            let idle: Vec<String> =
                idle.map(|path| text::one_line(&path.to_string_lossy())).collect();
            (hash, (idle.len() == paths.len(), idle))
        };
        Ok(self.mirror.paths_by_commit(base, head).await?.into_iter().map(judge).collect())
    }

    /// The commits between the ends whose code no case has run, by the ends' counts.
    pub async fn unrun(
        &self,
        request: &Request,
        counted: &Attribution,
    ) -> Result<BTreeSet<CommitId>> {
        let (Question::Bisect { graph, ends, .. }, Some(functions), []) =
            (&request.question, &counted.coverage, &counted.uncounted[..])
        else {
            return Ok(BTreeSet::new());
        };
        let (base, head) = ends.base.commit().zip(ends.head.commit()).unwrap_or_default();
        let on_path = counted.hints.iter().flat_map(|it| &it.on_path).map(|&it| graph.hash(it));
        let on_path = BTreeSet::from_iter(on_path);
        let all = self.mirror.paths_by_commit(base, head).await?;
        let series =
            all.iter().map(|it| CountedPatch { paths: &it.1, is_on_path: on_path.contains(&it.0) });
        let unrun = are_unrun(&Vec::from_iter(series), functions);
        Ok(all.into_iter().zip(unrun).filter(|it| it.1).map(|it| it.0.0).collect())
    }

    /// A `--run` command may read any file, so for it no commit is idle.
    pub(crate) async fn survey(&self, request: &Request) -> Result<TaskEnd> {
        let (Question::Bisect { graph, ends, .. }, Some(workspace), None) =
            (&request.question, self.workspace(request, 0), &request.command)
        else {
            return Ok(TaskEnd::Surveyed { idle: Vec::new(), objects: Vec::new() });
        };
        let (good, bad) = ends.base.commit().zip(ends.head.commit()).unwrap_or_default();
        let touched = self.mirror.paths_by_commit(good, bad).await?;
        self.receive_builds(request, &[bad]).await?;
        let dependents = workspace.dependents(bad);
        let objects = touched
            .iter()
            .filter_map(|(hash, paths)| Some((graph.find(hash)?, dependents.of(paths))));
        let objects = objects.filter(|it| it.1 != 0).collect();
        let sources = sources_of(workspace, bad).await?;
        let idle =
            touched.iter().filter(|(_, paths)| !paths.iter().any(|it| sources.may_matter(it)));
        let idle = idle.filter_map(|(hash, _)| graph.find(hash)).collect();
        Ok(TaskEnd::Surveyed { idle, objects })
    }

    pub(crate) async fn pick(&self, request: &Request, lead: &Branch) -> Result<TaskEnd> {
        let ends = request.ends().and_then(|ends| ends.base.commit().zip(ends.head.commit()));
        let Some((good, bad)) = ends else {
            return Ok(TaskEnd::Picked { revert: None, pick: None });
        };
        let revert = self.mirror.revert_onto(bad, &lead.head).await?.ok();
        let pick = self.mirror.pick_onto(good, &lead.fork, &lead.head).await?.ok();
        Ok(TaskEnd::Picked { revert, pick: pick.map(|head| Branch { fork: good.clone(), head }) })
    }

    pub(crate) async fn inspect(
        &self,
        request: &Request,
        suspect: &Suspect,
        pick: Option<&Branch>,
    ) -> Result<TaskEnd> {
        let mut code = Vec::new();
        // A commit that breaks the build has no code to look at.
        let has_code = !matches!(request.question, Question::Breakage { .. });
        for base in suspect.bases.iter().filter(|_| has_code) {
            let (base, head) = pick.map_or((base, &suspect.head), |it| (&it.fork, &it.head));
            code.push(self.code_change(request, base, head).await?);
        }
        let mut branches = Vec::new();
        for head in suspect.bases.iter().skip(1) {
            let fork = self.mirror.merge_base(&suspect.bases[0], head).await?;
            let fork = fork.filter(|fork| fork != head);
            branches.extend(fork.map(|fork| Branch { fork, head: head.clone() }));
        }
        // The user's command need not know a merge that we have made.
        let merged_bases = match suspect.is_range_with_merge() && request.command.is_none() {
            true => self.mirror.merge(&suspect.bases).await?,
            false => None,
        };
        let (reversal, reworks) = self.reversal(request, suspect).await?;
        let inspection = Inspection { code, branches, merged_bases, reversal, reworks };
        Ok(TaskEnd::Inspected { inspection })
    }

    pub async fn code_change(
        &self,
        request: &Request,
        base: &CommitId,
        head: &CommitId,
    ) -> Result<CodeChange> {
        let (Some(workspace), Some(build), None) =
            (self.workspace(request, 0), &request.build, &request.command)
        else {
            return Ok(CodeChange::Unknown);
        };
        self.receive_builds(request, &[base, head]).await?;
        if let (Some(base), Some(head)) = (workspace.code_of(base), workspace.code_of(head)) {
            return Ok(head.change_from(&base));
        }
        let kernels = self.store.kernels(&build.digest).await?;
        let image_of = |commit: &CommitId| {
            let built = kernels.get(commit).and_then(|layouts| layouts.get(&0));
            let missing = || Error::lab(format!("{} is not built", Kernel::of(commit, 0)));
            built.map(|built| &built.image).ok_or_else(missing)
        };
        Ok(if image_of(base)? == image_of(head)? { CodeChange::Same } else { CodeChange::Image })
    }

    async fn receive_builds(&self, request: &Request, commits: &[&CommitId]) -> Result<()> {
        for commit in commits {
            self.receive_kernel(request, &Kernel::of(commit, 0)).await?;
        }
        Ok(())
    }

    /// With the commits that have reworked the suspect.
    async fn reversal(
        &self,
        request: &Request,
        suspect: &Suspect,
    ) -> Result<(Reversal, Vec<Branch>)> {
        let impossible = |reason: &str| Reversal::Impossible { reason: reason.to_owned() };
        let (Some(commit), Some(parent), Some(tip)) =
            (suspect.commit(), suspect.bases.first(), request.tip())
        else {
            return Ok((impossible("a range is not reverted"), Vec::new()));
        };
        let graph = self.mirror.graph(parent, tip).await?;
        let own = graph.find(commit);
        let later: Vec<usize> =
            own.into_iter().flat_map(|it| graph.descendants_of(it).skip(1)).collect();
        let Aftermath { undone_by, reworked_by } =
            self.mirror.aftermath(parent, commit, graph.hashes(&later)).await?;
        let from_parent = |head: &CommitId| {
            let fork = graph.parent_with(graph.find(head)?, own?)?;
            Some(Branch { fork: graph.hash(fork).to_owned(), head: head.clone() })
        };
        let reworks = undone_by.iter().chain(&reworked_by).filter_map(from_parent).collect();
        let reversal = match undone_by {
            Some(commit) => Reversal::Later { commit },
            None if request.command.as_ref().is_some_and(|command| !command.checkout) => {
                impossible("without a checkout, the command cannot be given a revert")
            }
            None => {
                let revert = self.mirror.revert_onto(tip, commit).await?;
                revert.map_or_else(impossible, |commit| Reversal::AtTip { commit })
            }
        };
        Ok((reversal, reworks))
    }
}
