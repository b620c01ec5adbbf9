//! The object store as a whole: filling it from one host's state, and keeping it under its limit.

use std::collections::BTreeSet;
use std::path::Path;

use slowhound_model::error::Result;
use slowhound_os::clock::{self, DAY};
use slowhound_store::Parcel;

use crate::work::Site;
use crate::work::gc::{Needs, commit_of, directories_in, kernels_in, name_of};

const SHELVES: [&str; 5] = ["boots", "images", "kernels", "programs", super::commits::SHELF];

/// An upload may wait this long for its result to be stored.
const GRACE: i64 = 7 * DAY;

fn is_spare(parcel: &Parcel, needs: &Needs) -> bool {
    match parcel.name.split('/').next() {
        Some("boots") => !needs.requests.contains(&name_of(Path::new(parcel.shelf()))),
        Some("kernels" | "images") => !needs.kernels.contains(&commit_of(Path::new(&parcel.name))),
        _ => false,
    }
}

impl Site {
    /// For a lab that has worked on this host alone so far. Returns how many parcels it then has.
    pub async fn share_state(&self) -> Result<usize> {
        if !self.shares() {
            return Ok(0);
        }
        let state = self.lab.state();
        let logs =
            directories_in(&state.join("boots")).into_iter().flat_map(|it| directories_in(&it));
        let mut all = kernels_in(&state);
        all.extend(directories_in(&state.join("images")));
        all.retain(|it| it.join(super::IMAGE).exists());
        all.extend(logs);
        for name in all.iter().filter_map(|it| it.strip_prefix(&state).ok()?.to_str()) {
            self.share_once(name).await?;
        }
        self.share_programs(&[]).await?;
        for tree in &self.lab.settings.trees {
            self.share_tree(&tree.name).await?;
        }
        self.share_commits(self.mirror.pinned().await?).await?;
        Ok(self.store.parcels().await?.len())
    }

    /// Returns those that went, or would, and the bytes that are left.
    pub(in crate::work) async fn collect_parcels(
        &self,
        needs: &Needs,
        limit_bytes: u64,
        is_dry_run: bool,
    ) -> Result<(Vec<Parcel>, u64)> {
        let (parcels, mut dropped) = (self.store.parcels().await?, Vec::new());
        let mut used: u64 = parcels.iter().map(|it| it.bytes as u64).sum();
        for parcel in parcels.into_iter().filter(|it| is_spare(it, needs)) {
            if used <= limit_bytes {
                break;
            }
            if !is_dry_run {
                let objects = self.objects().await?;
                self.store.forget_parcel(&parcel).await?;
                objects.delete(&parcel).await?;
            }
            used -= parcel.bytes as u64;
            dropped.push(parcel);
        }
        Ok((dropped, used))
    }

    /// Objects without a row: those that were replaced, and those of results that were not stored.
    pub(in crate::work) async fn delete_strays(&self) -> Result<()> {
        if !self.shares() {
            return Ok(());
        }
        let (objects, mut listed) = (self.objects().await?, Vec::new());
        for shelf in SHELVES {
            listed.extend(objects.list(shelf).await?);
        }
        let known: BTreeSet<(String, String)> =
            self.store.parcels().await?.into_iter().map(|it| (it.name, it.sha256)).collect();
        for it in listed.iter().filter(|it| it.written_at + GRACE < clock::now()) {
            if !known.contains(&(it.parcel.name.clone(), it.parcel.sha256.clone())) {
                objects.delete(&it.parcel).await?;
            }
        }
        Ok(())
    }
}
