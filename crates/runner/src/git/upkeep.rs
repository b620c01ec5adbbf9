//! Pins, and the care that a mirror needs over months.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use git2::Repository;
use slowhound_model::digest;
use slowhound_model::error::Result;
use slowhound_os::process::Lock;
use slowhound_stats::CommitId;

use super::mirror::{Mirror, PINS, oid, pin_of};
use super::{command, run};

impl Mirror {
    /// Keeps a commit whatever becomes of its branch. It does not wait for a fetch to end.
    pub async fn pin(&self, commit: &CommitId) -> Result<()> {
        let (name, id) = (pin_of(commit), oid(commit)?);
        let left_behind = self.path.join(format!("{name}.lock"));
        self.read(move |repository: &Repository| {
            // Else one thread would take the lock of another for that of a killed process.
            static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
            let _guard = ONE_AT_A_TIME.lock();
            let pin = || repository.reference(&name, id, true, "").map(drop);
            match repository.find_reference(&name).map(drop).or_else(|_| pin()) {
                // A killed process has left its lock, or `lock_for_refs` has just swept ours away.
                Err(_) => {
                    let _ = fs::remove_file(&left_behind);
                    pin()
                }
                pinned => pinned,
            }
        })
        .await
    }

    pub async fn pinned(&self) -> Result<Vec<CommitId>> {
        let pins = self.refs_under(PINS.to_owned(), true).await?;
        Ok(pins.into_iter().map(|pin| pin.commit).collect())
    }

    /// Git keeps what no ref reaches for two more weeks, so a request that has only just been
    /// made loses nothing.
    pub async fn unpin_all_but(&self, kept: &BTreeSet<CommitId>) -> Result<()> {
        let pins = self.refs_under(PINS.to_owned(), false).await?;
        let idle = pins.iter().filter(|pin| !kept.contains(&pin.commit));
        self.delete_refs(idle.map(|pin| pin_of(&pin.name)).collect()).await
    }

    /// Forgets the refs of every tree but these.
    pub async fn keep_trees(&self, trees: &[&str]) -> Result<()> {
        let refs = self.refs_under("refs/trees/".to_owned(), false).await?;
        let is_kept = |name: &str| name.split_once('/').is_some_and(|it| trees.contains(&it.0));
        let others = refs.iter().filter(|it| !is_kept(&it.name));
        self.delete_refs(others.map(|it| format!("refs/trees/{}", it.name)).collect()).await
    }

    /// With a commit graph in one file, which is all that libgit2 reads.
    pub async fn tidy(&self) -> Result<()> {
        let _lock = self.lock_for_refs().await?;
        for step in [
            &["worktree", "prune"][..],
            // Thousands of tags in files of their own slow down every listing of the branches.
            &["pack-refs", "--all"],
            &["gc", "--auto", "--quiet"],
            &["commit-graph", "write", "--reachable"],
        ] {
            run(command(&self.path).args(step), "cannot tidy the lab's repository").await?;
        }
        Ok(())
    }

    /// Objects are linked where the file system allows it.
    pub async fn copy_to(&self, target: &Path) -> Result<()> {
        let _lock = self.lock().await?;
        let mut git = command(&self.path);
        git.args(["clone", "--quiet", "--mirror", "--", "."]).arg(target);
        run(&mut git, "cannot copy the lab's repository").await.map(drop)
    }

    /// Whoever holds it is the only writer but for downloads, so git's other locks are those of a
    /// killed process.
    pub(super) async fn lock_for_refs(&self) -> Result<Lock> {
        let lock = self.lock().await?;
        let is_downloading = |prefix: &Path| {
            let lock = self.lock_path_below(prefix);
            lock.exists() && Lock::try_exclusive(&lock).is_ok_and(|it| it.is_none())
        };
        for path in self.locks_in(&["*.lock", "refs/**/*.lock", "objects/info/*.lock"]) {
            if !path.strip_prefix(&self.path).is_ok_and(|it| it.ancestors().any(is_downloading)) {
                let _ = fs::remove_file(path);
            }
        }
        Ok(lock)
    }

    /// For a download, which may hang, and so holds only the refs below this prefix.
    pub(super) async fn lock_below(&self, prefix: &str) -> Result<Lock> {
        let lock =
            Lock::exclusive(&self.lock_path_below(Path::new(prefix.trim_end_matches('/')))).await?;
        let pattern = format!("{}**/*.lock", glob::Pattern::escape(prefix));
        self.locks_in(&[&pattern]).into_iter().for_each(|path| drop(fs::remove_file(path)));
        Ok(lock)
    }

    fn lock_path_below(&self, prefix: &Path) -> PathBuf {
        let name = format!("git-{}", digest::of_value(&prefix.to_string_lossy()));
        self.path.with_file_name("locks").join(name)
    }

    fn locks_in(&self, patterns: &[&str]) -> Vec<PathBuf> {
        let root = glob::Pattern::escape(&self.path.to_string_lossy());
        let listings = patterns.iter().flat_map(|it| glob::glob(&format!("{root}/{it}")));
        listings.flatten().flatten().collect()
    }
}
