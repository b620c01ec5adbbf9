//! Submodules, for a `--run` command. Their commits lie in the mirror like any others.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use git2::{ObjectType, Repository, TreeWalkMode, TreeWalkResult};
use slowhound_model::error::{Context, Result};
use slowhound_model::text::{one_line, short_hash};
use slowhound_os::process::remove_whole;
use slowhound_stats::CommitId;
use tracing::warn;

use super::mirror::{Mirror, oid};
use super::{UserRepository, ask, command, run};
use crate::entries_in;

/// For one command line.
const MAX_TIPS: usize = 2000;

impl Mirror {
    /// All that the repository has of them, since any commit may pin any of it.
    pub async fn copy_submodules(&self, checkout: &Path) -> Result<()> {
        for directory in submodules_in(checkout).await? {
            // Git refuses one whose work tree is gone, unless it is told of another.
            let mut git = command(&directory);
            git.args(["--work-tree=.", "rev-list", "--no-walk", "--all", "--reflog", "--"]);
            let tips = run(&mut git, "cannot list a submodule's commits").await?;
            let source = UserRepository { git_dir: directory };
            let tips = Vec::from_iter(tips.lines().map(CommitId::from));
            for tips in Vec::from_iter(&tips).chunks(MAX_TIPS) {
                self.copy_from(&source, tips).await?;
            }
        }
        Ok(())
    }

    /// One that the user has not got stays empty, as it is in their own checkout.
    pub async fn check_out_with_submodules(
        &self,
        worktree: &Path,
        commit: &CommitId,
    ) -> Result<()> {
        let wanted = self.submodules_of(commit).await?;
        // Git leaves the files of a submodule that a commit lacks.
        if worktree.join(".git").exists()
            && let Ok(earlier) = run(command(worktree).args(["rev-parse", "HEAD"]), "").await
        {
            let mut gone = self.submodules_of(&CommitId::from(earlier.trim())).await?;
            gone.retain(|old| wanted.iter().all(|new| new.0 != old.0));
            gone.iter().try_for_each(|(path, _)| remove_whole(&worktree.join(path)))?;
        }
        self.check_out(worktree, commit).await?;
        for (path, pinned) in wanted {
            let directory = worktree.join(&path);
            if self.existing(vec![pinned.clone()]).await?.is_empty() {
                let (path, pinned) = (one_line(&path.to_string_lossy()), short_hash(&pinned));
                warn!(
                    "the submodule {path} is empty, since your checkout lacks its commit {pinned}; `git submodule update --init` gets it"
                );
                remove_whole(&directory)?;
                fs::create_dir_all(&directory).or_lab_at("create", &directory)?;
            } else {
                Box::pin(self.check_out_with_submodules(&directory, &pinned)).await?;
            }
        }
        Ok(())
    }

    /// Each with the commit that is pinned.
    async fn submodules_of(&self, commit: &CommitId) -> Result<Vec<(PathBuf, CommitId)>> {
        let id = oid(commit)?;
        self.read(move |repository: &Repository| {
            let (tree, mut found) = (repository.find_commit(id)?.tree()?, Vec::new());
            if tree.get_name(".gitmodules").is_none() {
                return Ok(found);
            }
            tree.walk(TreeWalkMode::PreOrder, |directory, entry| {
                if let (Some(ObjectType::Commit), Ok(name)) = (entry.kind(), entry.name()) {
                    found.push((Path::new(directory).join(name), entry.id().to_string().into()));
                }
                TreeWalkResult::Ok
            })?;
            Ok(found)
        })
        .await
    }
}

/// Their git directories: those that git keeps for the repository, and any that lie in the work tree.
async fn submodules_in(checkout: &Path) -> Result<BTreeSet<PathBuf>> {
    let each =
        ["submodule", "--quiet", "foreach", "--recursive", "git rev-parse --absolute-git-dir"];
    // It fails where there is no work tree.
    let mut found =
        BTreeSet::from_iter(ask(checkout, &each).await?.stdout.lines().map(PathBuf::from));
    let mut git = command(checkout);
    git.args(["rev-parse", "--git-common-dir"]);
    let common = run(&mut git, "cannot read the repository").await?;
    let mut pending = vec![checkout.join(common.trim_end()).join("modules")];
    while let Some(directory) = pending.pop() {
        if directory.join("HEAD").is_file() {
            pending.push(directory.join("modules"));
            found.extend(directory.canonicalize());
        } else {
            pending.extend(entries_in(&directory).map(|it| it.path()));
        }
    }
    Ok(found)
}
