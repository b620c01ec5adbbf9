//! The patches that a series says it needs between its base and itself.

use std::collections::BTreeMap;

use slowhound_model::error::Result;
use slowhound_model::message::{Message, Patch, PatchSet};
use slowhound_model::submission::Base;
use slowhound_model::text::{format, short_hash};
use slowhound_stats::CommitId;

use super::archive::Archive;
use super::base::Ground;
use crate::app::App;

/// Each may take a search in every archive.
const MAX_PREREQUISITES: usize = 200;

struct Prerequisite {
    patch: Patch,
    /// The lab's commit of it, if it has one.
    commit: Option<CommitId>,
}

/// The candidates with the prerequisites on top. The inner error says why there is none.
pub async fn laid_on(
    app: &App,
    ground: &Ground,
    set: &PatchSet,
    candidates: Vec<Base>,
) -> Result<std::result::Result<Vec<Base>, String>> {
    let ids = set.prerequisites();
    if ids.is_empty() {
        return Ok(Ok(candidates));
    } else if ids.len() > MAX_PREREQUISITES {
        return Ok(Err(format!("it has over {MAX_PREREQUISITES} prerequisite patches")));
    }
    let found = find(app, ground, set, &ids).await?;
    let missing: Vec<&String> = ids.iter().filter(|id| !found.contains_key(*id)).collect();
    if let Some(first) = missing.first() {
        return Ok(Err(format!(
            "neither the lab's commits nor its archives have {} of the {} that it names as prerequisites, the first with the patch id {}",
            missing.len(),
            ids.len(),
            short_hash(first)
        )));
    }
    let (mut bases, mut obstacle) = (Vec::new(), None);
    for base in candidates {
        let mut needed = Vec::new();
        for Prerequisite { patch, commit } in ids.iter().map(|id| &found[id]) {
            if app.mirror.first_in(commit.as_slice(), &base.commit).await?.is_none() {
                needed.push(patch.clone());
            }
        }
        match app.mirror.apply(&base.commit, &needed).await?.map(|mut commits| commits.pop()) {
            Ok(None) => bases.push(base),
            Ok(Some(commit)) => {
                let count = format::count(needed.len(), "prerequisite");
                let reason = format!("{count} on {}, {}", short_hash(&base.commit), base.reason);
                bases.push(Base { commit, reason, ..base });
            }
            Err(misfit) => {
                let (title, base) = (&needed[misfit.place].title, short_hash(&base.commit));
                obstacle.get_or_insert(format!(
                    "its prerequisite \"{title}\" does not apply to {base}"
                ));
            }
        }
    }
    Ok(obstacle.filter(|_| bases.is_empty()).map_or(Ok(bases), Err))
}

/// By patch id: from its own mbox, the lab's commits, and the archives.
async fn find(
    app: &App,
    ground: &Ground,
    set: &PatchSet,
    ids: &[String],
) -> Result<BTreeMap<String, Prerequisite>> {
    let (mirror, base) = (&app.mirror, ground.written_base(app, set).await?.map(|it| it.commit));
    let posted = |(id, patch): (String, Patch)| (id, Prerequisite { patch, commit: None });
    let mut found: BTreeMap<_, _> =
        mirror.identified(set.others.clone()).await?.into_iter().map(posted).collect();
    for (id, commit) in mirror.commits_with_ids(ids, &ground.tips(), base.as_ref()).await? {
        let patch = mirror.patch_of(&commit).await?;
        found.insert(id, Prerequisite { patch, commit: Some(commit) });
    }
    for archive in Archive::all_of(app) {
        for id in ids {
            if found.contains_key(id) {
                continue;
            }
            let patches =
                archive.threads_with_patch(id).await?.iter().flat_map(Message::patches).collect();
            for (id, it) in mirror.identified(patches).await?.into_iter().map(posted) {
                found.entry(id).or_insert(it);
            }
        }
    }
    Ok(found)
}
