//! Partial clones. One cannot serve the files that it has left out, and to ask it for them would
//! write to the user's repository. So they come from the remote that has promised them.

use std::collections::BTreeSet;

use slowhound_model::error::Result;
use slowhound_stats::CommitId;
use tracing::info;

use super::mirror::{Mirror, PINS, pin_of};
use super::{DEADLINE, UserRepository, ask, command, rev_list, run};

impl Mirror {
    /// After this, the source has all that the mirror lacks of these commits.
    pub(super) async fn fetch_promised(
        &self,
        source: &UserRepository,
        tips: &[&CommitId],
    ) -> Result<()> {
        let Some(remote) = source.promisor().await? else {
            return Ok(());
        };
        let mut wanted = source.promised_below(tips).await?;
        for present in self.existing(Vec::from_iter(wanted.iter().cloned())).await? {
            wanted.remove(&present);
        }
        if wanted.is_empty() {
            return Ok(());
        }
        let from = source.git_dir().display();
        info!("{from} is a partial clone; fetching what it has left out from its remote {remote}");
        let doing =
            format!("{from} is a partial clone, and its remote {remote} does not give the rest");
        let url = run(command(source.git_dir()).args(["remote", "get-url", "--", &remote]), &doing)
            .await?;
        let refspecs: Vec<String> =
            wanted.iter().map(|it| format!("{it}:{}", pin_of(it))).collect();
        // A relative path starts at the top of the user's work tree.
        let nearby = source.git_dir().with_file_name(url.trim_end());
        let url = if nearby.exists() { nearby } else { url.trim_end().into() };
        self.fetch(&url, (PINS, &refspecs), &doing, DEADLINE).await
    }
}

impl UserRepository {
    /// The remote's name. None for a whole clone.
    async fn promisor(&self) -> Result<Option<String>> {
        let keys = r"^remote\..*\.promisor$|^extensions\.partialclone$";
        let settings = ask(self.git_dir(), &["config", "--get-regexp", keys]).await?.stdout;
        let name = settings.lines().find_map(|line| {
            let by_remote =
                line.strip_prefix("remote.").and_then(|it| it.strip_suffix(".promisor true"));
            by_remote.or(line.strip_prefix("extensions.partialclone "))
        });
        Ok(name.map(str::to_owned))
    }

    /// The newest commits of these histories that came from the remote.
    async fn promised_below(&self, tips: &[&CommitId]) -> Result<BTreeSet<CommitId>> {
        let mut arguments = vec!["--no-walk"];
        arguments.extend(tips.iter().map(|tip| &***tip));
        let tips = rev_list(self.git_dir(), &arguments, "the history").await?;
        let mut arguments = vec!["--parents", "--exclude-promisor-objects"];
        arguments.extend(tips.lines());
        let local = rev_list(self.git_dir(), &arguments, "the history").await?;
        let own: BTreeSet<&str> = local.lines().filter_map(|line| line.split(' ').next()).collect();
        let named = tips.lines().chain(local.split_whitespace());
        Ok(named.filter(|it| !own.contains(it)).map(CommitId::from).collect())
    }
}
