//! Commits reach other hosts as a chain of artifacts, each with what those before it lack. So a builder
//! needs no way to any remote, and has reverts and submitted patches like any other commit.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use slowhound_model::digest;
use slowhound_model::error::{Context, Result};
use slowhound_model::text::format;
use slowhound_os::process::Lock;
use slowhound_runner::git::Tips;
use slowhound_stats::{CommitId, Digest};
use slowhound_store::KvValue;
use tracing::info;

use super::Artifacts;

pub(super) const PREFIX: &str = "commits";

/// Above this, the wait is explained.
const LARGE_BYTES: i64 = 100 << 20;

/// By tree: its branches and tags after the latest fetch on any host.
#[derive(Default, Serialize, Deserialize)]
struct TreeTips(Option<Tips>);

impl KvValue for TreeTips {
    const KIND: &str = "tips";
}

/// What this host's mirror has taken in. It lies in the mirror, and goes with it.
#[derive(Default, Serialize, Deserialize)]
struct Received {
    /// The name of the chain's first artifact, and the number of the last one that was read.
    chain: Option<String>,
    last: i64,
    /// By tree, the digest of its tips.
    trees: BTreeMap<String, Digest>,
}

/// With the lock that lets it be changed.
struct Ledger {
    received: Received,
    path: PathBuf,
    _lock: Lock,
}

impl Ledger {
    fn save(&self) -> Result<()> {
        let (fresh, json) = (self.path.with_extension("new"), serde_json::to_vec(&self.received));
        fs::write(&fresh, json.unwrap_or_default())
            .and_then(|()| fs::rename(&fresh, &self.path))
            .or_lab_at("write", &self.path)
    }
}

impl Artifacts<'_> {
    /// Takes in the commits that other hosts have passed on.
    pub async fn receive_commits(&self) -> Result<()> {
        if self.lab.shares() {
            self.read_chain(self.ledger().await?).await?;
        }
        Ok(())
    }

    async fn ledger(&self) -> Result<Ledger> {
        let _lock = Lock::exclusive(&self.lab.lock_path("received")).await?;
        let path = self.mirror.path().join("received.json");
        let received = fs::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok());
        Ok(Ledger { received: received.unwrap_or_default(), path, _lock })
    }

    async fn read_chain(&self, mut ledger: Ledger) -> Result<Ledger> {
        let chain = self.store.artifact_after(PREFIX, 0).await?.map(|first| first.1.name);
        if chain != ledger.received.chain {
            self.mirror.forget_shared().await?;
            (ledger.received.chain, ledger.received.last) = (chain, 0);
            ledger.save()?;
        }
        while let Some((number, artifact)) =
            self.store.artifact_after(PREFIX, ledger.received.last).await?
        {
            if artifact.bytes > LARGE_BYTES {
                info!("fetching {} of commits", format::bytes(artifact.bytes as u64));
            }
            let scratch = self.scratch()?;
            let file = scratch.path().join("commits");
            if let Some(error) = self.download(&artifact, &file).await? {
                // The later ones are of no use without it, so the chain starts anew.
                self.store.forget_artifacts(Some(PREFIX)).await?;
                return Err(error);
            }
            self.mirror.read_shared(&file).await?;
            ledger.received.last = number;
            ledger.save()?;
        }
        Ok(ledger)
    }

    /// With their history.
    pub async fn share_commits(&self, commits: Vec<CommitId>) -> Result<()> {
        if !self.lab.shares() || commits.is_empty() {
            return Ok(());
        }
        self.read_chain(self.ledger().await?).await?;
        if self.mirror.unshared(commits.clone()).await?.is_empty() {
            return Ok(());
        }
        let _one_at_a_time = self.leases.take("sending-commits").await?;
        let mut ledger = self.read_chain(self.ledger().await?).await?;
        let (commits, scratch) = (self.mirror.unshared(commits).await?, self.scratch()?);
        let file = scratch.path().join("commits");
        if self.mirror.write_unshared(&commits, &file).await? {
            let name = format!("{PREFIX}/{:016x}", rand::random::<u64>());
            self.store.add_artifact(&self.objects().await?.put(&name, &file).await?).await?;
            let next = self.store.artifact_after(PREFIX, ledger.received.last).await?;
            if let Some((number, _)) = next.filter(|next| next.1.name == name) {
                ledger.received.chain.get_or_insert(name);
                ledger.received.last = number;
                ledger.save()?;
            }
        }
        self.mirror.note_shared(&commits).await
    }

    /// After a fetch, so that a `serve` which takes over sees the tree as this one did.
    pub async fn share_tree(&self, tree: &str) -> Result<()> {
        if !self.lab.shares() {
            return Ok(());
        }
        let tips = self.mirror.tips_of(tree).await?;
        self.share_commits(tips.values().cloned().collect()).await?;
        let mut ledger = self.ledger().await?;
        ledger.received.trees.insert(tree.to_owned(), digest::of_value(&tips));
        self.store.kv_update(tree, |it: &mut TreeTips| it.0 = Some(tips)).await?;
        ledger.save()
    }

    /// Brings this host's mirror to where the latest fetches, on whichever host, have left the trees.
    pub async fn receive_trees(&self) -> Result<()> {
        if !self.lab.shares() {
            return Ok(());
        }
        // Under the lock, so that they are no older than this host's own; and before the chain is
        // read, so that it has their commits.
        let (ledger, trees) = (self.ledger().await?, self.store.kv_all::<TreeTips>().await?);
        let mut ledger = self.read_chain(ledger).await?;
        for (tree, tips) in trees.into_iter().filter_map(|(tree, tips)| Some((tree, tips.0?))) {
            let digest = digest::of_value(&tips);
            let is_new = ledger.received.trees.get(&tree) != Some(&digest);
            if !is_new || self.lab.tree(&tree).is_err() {
                continue;
            }
            // A chain that has started anew lacks them until the tree's next poll.
            let commits: Vec<CommitId> = tips.values().cloned().collect();
            if self.mirror.existing(commits.clone()).await?.len() == commits.len() {
                self.mirror.set_tips(&tree, tips).await?;
                ledger.received.trees.insert(tree, digest);
                ledger.save()?;
            }
        }
        Ok(())
    }
}
