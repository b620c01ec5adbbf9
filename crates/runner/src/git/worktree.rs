//! Lasting checkouts. Files that a commit leaves alone keep their times, so make stays incremental.

use std::fs;
use std::path::{Path, PathBuf};

use slowhound_model::error::Result;
use slowhound_model::text::short_hash;
use slowhound_os::process::remove_whole;
use slowhound_stats::CommitId;

use super::mirror::Mirror;
use super::{command, run};

impl Mirror {
    /// The caller must be the only user of `worktree`.
    pub async fn check_out(&self, worktree: &Path, commit: &CommitId) -> Result<()> {
        let doing = format!("cannot check out {}", short_hash(commit));
        match self.records_of(worktree) {
            Some(records) => {
                // Left by a checkout that was killed.
                let _ = fs::remove_file(records.join("index.lock"));
            }
            None => {
                let _lock = self.lock().await?;
                remove_whole(worktree)?;
                let mut git = command(&self.path);
                git.args(["worktree", "add", "--force", "--force", "--detach", "--no-checkout"]);
                run(git.arg(worktree).arg(commit), &doing).await?;
            }
        }
        let mut git = command(worktree);
        git.args(["-c", "checkout.workers=0", "-c", "checkout.thresholdForParallelism=1000"]);
        git.args(["-c", "index.skipHash=true"]);
        git.args(["checkout", "--quiet", "--force", "--detach", commit, "--"]);
        run(&mut git, &doing).await.map(drop)
    }

    /// Else the next checkout would write every file again whose time was set.
    pub async fn accept_times(&self, worktree: &Path) -> Result<()> {
        let mut git = command(worktree);
        git.args(["-c", "index.skipHash=true", "update-index", "-q", "--refresh"]);
        run(&mut git, "cannot refresh a checkout").await.map(drop)
    }

    /// Removes a directory of checkouts.
    pub async fn discard(&self, worktrees: &Path) -> Result<()> {
        if !worktrees.exists() {
            return Ok(());
        }
        let _lock = self.lock().await?;
        remove_whole(worktrees)?;
        run(command(&self.path).args(["worktree", "prune"]), "cannot forget a checkout").await?;
        Ok(())
    }

    /// None also after the lab was moved or copied, when the link leads somewhere else.
    fn records_of(&self, worktree: &Path) -> Option<PathBuf> {
        let link = fs::read_to_string(worktree.join(".git")).ok()?;
        let records =
            worktree.join(link.strip_prefix("gitdir: ")?.trim_end()).canonicalize().ok()?;
        let is_ours = records.starts_with(self.path.canonicalize().ok()?);
        (is_ours && records.join("HEAD").exists()).then_some(records)
    }
}
