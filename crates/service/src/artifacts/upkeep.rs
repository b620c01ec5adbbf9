//! The object store as a whole: filling it from one host's state, and keeping it under its limit.

use std::collections::BTreeSet;
use std::path::Path;

use slowhound_model::error::Result;
use slowhound_os::clock::{self, DAY};
use slowhound_store::Artifact;

use super::commits::PREFIX;
use super::retention::{Needs, commit_of, directories_in, kernels_in, name_of};
use super::{Artifacts, IMAGE};

const PREFIXES: [&str; 5] = ["boots", "images", "kernels", "programs", PREFIX];

/// An upload may wait this long for its result to be stored.
const GRACE: i64 = 7 * DAY;

fn is_spare(artifact: &Artifact, needs: &Needs) -> bool {
    match artifact.name.split('/').next() {
        Some("boots") => !needs.requests.contains(&name_of(Path::new(artifact.prefix()))),
        Some("kernels" | "images") => {
            !needs.kernels.contains(&commit_of(Path::new(&artifact.name)))
        }
        _ => false,
    }
}

impl Artifacts<'_> {
    /// For a lab that has worked on this host alone so far. Returns how many artifacts it then has.
    pub async fn share_state(&self) -> Result<usize> {
        if !self.lab.shares() {
            return Ok(0);
        }
        let state = self.lab.state();
        let logs =
            directories_in(&state.join("boots")).into_iter().flat_map(|it| directories_in(&it));
        let mut all = kernels_in(&state);
        all.extend(directories_in(&state.join("images")));
        all.retain(|it| it.join(IMAGE).exists());
        all.extend(logs);
        for name in all.iter().filter_map(|it| it.strip_prefix(&state).ok()?.to_str()) {
            self.share_once(name).await?;
        }
        self.share_programs(&[]).await?;
        for tree in &self.lab.settings.trees {
            self.share_tree(&tree.name).await?;
        }
        self.share_commits(self.mirror.pinned().await?).await?;
        Ok(self.store.artifacts().await?.len())
    }

    /// Returns those that went, or would, and the bytes that are left.
    pub(crate) async fn collect_artifacts(
        &self,
        needs: &Needs,
        limit_bytes: u64,
        is_dry_run: bool,
    ) -> Result<(Vec<Artifact>, u64)> {
        let (artifacts, mut dropped) = (self.store.artifacts().await?, Vec::new());
        let mut used: u64 = artifacts.iter().map(|it| it.bytes as u64).sum();
        for artifact in artifacts.into_iter().filter(|it| is_spare(it, needs)) {
            if used <= limit_bytes {
                break;
            }
            if !is_dry_run {
                let objects = self.objects().await?;
                self.store.forget_artifact(&artifact).await?;
                objects.delete(&artifact).await?;
            }
            used -= artifact.bytes as u64;
            dropped.push(artifact);
        }
        Ok((dropped, used))
    }

    /// Objects without a row: those that were replaced, and those of results that were not stored.
    pub(crate) async fn delete_strays(&self) -> Result<()> {
        if !self.lab.shares() {
            return Ok(());
        }
        let (objects, mut listed) = (self.objects().await?, Vec::new());
        for prefix in PREFIXES {
            listed.extend(objects.list(prefix).await?);
        }
        let known: BTreeSet<(String, String)> =
            self.store.artifacts().await?.into_iter().map(|it| (it.name, it.sha256)).collect();
        for it in listed.iter().filter(|it| it.written_at + GRACE < clock::now()) {
            if !known.contains(&(it.artifact.name.clone(), it.artifact.sha256.clone())) {
                objects.delete(&it.artifact).await?;
            }
        }
        Ok(())
    }
}
