//! Commits on their way from one host's mirror to another's, in files that `git bundle` writes.
//!
//! Each file holds only what the earlier ones lack. A ref under `refs/shared/` says that a commit and
//! its history are in them, and keeps git from dropping what a later file builds on.

use std::collections::BTreeMap;
use std::path::Path;

use slowhound_model::error::{Error, Result};
use slowhound_stats::CommitId;

use super::mirror::{Mirror, oid};
use super::{DEADLINE, command, run};

const SHARED: &str = "refs/shared/";
const OUTGOING: &str = "refs/outgoing/";

/// Commits, by names such as `heads/master` and `tags/v6.12`.
pub type Tips = BTreeMap<String, CommitId>;

impl Mirror {
    pub async fn unshared(&self, mut commits: Vec<CommitId>) -> Result<Vec<CommitId>> {
        self.read(move |repository| {
            commits.retain(|it| repository.find_reference(&format!("{SHARED}{it}")).is_err());
            Ok(commits)
        })
        .await
    }

    /// Returns false, and writes no file, if the shared commits have all of these among their ancestors.
    pub async fn write_unshared(&self, commits: &[CommitId], file: &Path) -> Result<bool> {
        if self.path.join("shallow").exists() {
            return Err(Error::input(
                "a shallow history cannot be passed on to the lab's other hosts",
            )
            .hint("run `git fetch --unshallow` in the repository that it came from"));
        }
        self.set_refs(OUTGOING, by_hash(commits), true).await?;
        let range = [format!("--glob={OUTGOING}*"), "--not".into(), format!("--glob={SHARED}*")];
        let doing = "cannot pack commits for the other hosts";
        let first = run(command(&self.path).args(["rev-list", "-1"]).args(&range), doing).await?;
        if !first.is_empty() {
            let mut git = command(&self.path);
            run(git.args(["bundle", "create", "--quiet"]).arg(file).args(&range), doing).await?;
        }
        self.set_refs(OUTGOING, Tips::new(), true).await?;
        Ok(!first.is_empty())
    }

    pub async fn note_shared(&self, commits: &[CommitId]) -> Result<()> {
        self.set_refs(SHARED, by_hash(commits), false).await
    }

    pub async fn forget_shared(&self) -> Result<()> {
        self.set_refs(SHARED, Tips::new(), true).await
    }

    pub async fn read_shared(&self, file: &Path) -> Result<()> {
        let refspec = format!("+{OUTGOING}*:{SHARED}*");
        self.fetch(file, (SHARED, &[refspec]), "cannot take in another host's commits", DEADLINE)
            .await
    }

    /// A tag stands for its commit.
    pub async fn tips_of(&self, tree: &str) -> Result<Tips> {
        let tips = self.refs_under(format!("refs/trees/{tree}/"), true).await?;
        Ok(tips.into_iter().map(|tip| (tip.name, tip.commit)).collect())
    }

    /// As a fetch from the tree's remote would have left them.
    pub async fn set_tips(&self, tree: &str, tips: Tips) -> Result<()> {
        self.set_refs(&format!("refs/trees/{tree}/"), tips, true).await
    }

    async fn set_refs(&self, prefix: &str, mut wanted: Tips, drops_others: bool) -> Result<()> {
        if drops_others {
            let mut present = self.refs_under(prefix.to_owned(), true).await?;
            present.retain(|it| match wanted.get(&it.name) == Some(&it.commit) {
                true => wanted.remove(&it.name).is_none(),
                false => !wanted.contains_key(&it.name),
            });
            self.delete_refs(present.iter().map(|it| format!("{prefix}{}", it.name)).collect())
                .await?;
        }
        let named =
            |(name, commit): (String, CommitId)| Ok((format!("{prefix}{name}"), oid(&commit)?));
        let wanted: Vec<_> = wanted.into_iter().map(named).collect::<Result<_>>()?;
        let _lock = self.lock_for_refs().await?;
        self.read(move |repository| {
            for (name, id) in wanted {
                repository.reference(&name, id, true, "")?;
            }
            Ok(())
        })
        .await
    }
}

fn by_hash(commits: &[CommitId]) -> Tips {
    commits.iter().map(|commit| (commit.to_string(), commit.clone())).collect()
}
