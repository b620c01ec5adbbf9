//! Submodules, for a `--run` command. Their commits lie in the mirror like any others.

use std::fs;
use std::path::{Path, PathBuf};

use git2::{ObjectType, Repository, TreeWalkMode, TreeWalkResult};
use tracing::warn;

use super::mirror::oid;
use super::{DEADLINE, Mirror, UserRepository, command, run};
use crate::error::{Context, Result};
use crate::process::{capture, remove_whole};
use crate::text::{one_line, short_hash};

/// For one command line.
const MOST_TIPS: usize = 2000;

impl Mirror {
    /// All that the checkout has of those that are initialised, since any commit may pin any of it.
    pub async fn copy_submodules(&self, checkout: &Path) -> Result<()> {
        let mut git = command(checkout);
        git.args(["submodule", "--quiet", "foreach", "--recursive", "pwd"]);
        // It fails in a bare repository, which has none.
        for directory in capture(&mut git, DEADLINE).await?.stdout.lines() {
            let source = UserRepository::open(Path::new(directory)).await?;
            let mut git = command(source.git_dir());
            git.args(["rev-list", "--no-walk", "--all", "--reflog", "--"]);
            let tips = run(&mut git, "cannot list a submodule's commits").await?;
            for tips in Vec::from_iter(tips.lines()).chunks(MOST_TIPS) {
                self.copy_from(&source, tips).await?;
            }
        }
        Ok(())
    }

    /// One that the user has not got stays empty, as it is in their own checkout.
    pub async fn check_out_with_submodules(&self, worktree: &Path, commit: &str) -> Result<()> {
        self.check_out(worktree, commit).await?;
        if !worktree.join(".gitmodules").exists() {
            return Ok(());
        }
        for (path, pinned) in self.submodules_of(commit).await? {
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
    async fn submodules_of(&self, commit: &str) -> Result<Vec<(PathBuf, String)>> {
        let id = oid(commit)?;
        self.read(move |repository: &Repository| {
            let mut found = Vec::new();
            repository.find_commit(id)?.tree()?.walk(
                TreeWalkMode::PreOrder,
                |directory, entry| {
                    if let (Some(ObjectType::Commit), Ok(name)) = (entry.kind(), entry.name()) {
                        found.push((Path::new(directory).join(name), entry.id().to_string()));
                    }
                    TreeWalkResult::Ok
                },
            )?;
            Ok(found)
        })
        .await
    }
}
