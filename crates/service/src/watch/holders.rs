//! Which watched branches have which of the findings' commits. It is kept from one following to the
//! next, so that a push costs one walk over its own commits, however many findings there are.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use slowhound_model::error::Result;
use slowhound_model::refs::{Head, Named};
use slowhound_stats::CommitId;
use slowhound_store::KvValue;

use crate::app::App;
use crate::lab::Tree;

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Holders {
    commits: Vec<CommitId>,
    /// By tree and branch: its head, and the places of the commits that it has.
    branches: BTreeMap<String, (CommitId, Vec<usize>)>,
}

impl KvValue for Holders {
    const KIND: &str = "holders";
}

fn name_of(head: &Head) -> String {
    format!("{}:{}", head.tree, head.branch)
}

pub async fn holders_of(
    app: &App,
    heads: &[Head],
    commits: BTreeSet<CommitId>,
) -> Result<BTreeMap<CommitId, Vec<Head>>> {
    let (mirror, then) = (&app.mirror, app.store.kv_get::<Holders>("").await?);
    let mut holders: BTreeMap<CommitId, Vec<Head>> =
        commits.iter().map(|it| (it.clone(), Vec::new())).collect();
    let earlier: HashSet<&CommitId> = then.commits.iter().collect();
    let (old, new): (Vec<CommitId>, Vec<CommitId>) =
        commits.iter().cloned().partition(|it| earlier.contains(it));
    // Whichever takes fewer calls of git.
    let is_by_commit = new.len() <= heads.len();
    for commit in new.iter().filter(|_| is_by_commit) {
        let found = mirror.heads_with(std::slice::from_ref(commit)).await?;
        let found: HashSet<CommitId> = found.into_iter().map(|it| it.commit).collect();
        let own = heads.iter().filter(|it| found.contains(&it.commit));
        holders.insert(commit.clone(), own.cloned().collect());
    }
    for head in heads.iter().filter(|_| !commits.is_empty()) {
        let mut held: HashSet<CommitId> = match then.branches.get(&name_of(head)) {
            Some((tip, places))
                if *tip == head.commit || !mirror.existing(vec![tip.clone()]).await?.is_empty() =>
            {
                let (lost, gained) = mirror.parted(tip, &head.commit).await?;
                let had = places.iter().filter_map(|&place| then.commits.get(place));
                let kept = had.filter(|it| !lost.contains(*it));
                kept.chain(old.iter().filter(|it| gained.contains(*it))).cloned().collect()
            }
            _ => mirror.all_in(old.clone(), &head.commit).await?,
        };
        if !is_by_commit {
            held.extend(mirror.all_in(new.clone(), &head.commit).await?);
        }
        for commit in &held {
            holders.get_mut(commit).into_iter().for_each(|it| it.push(head.clone()));
        }
    }
    let mut now = Holders { commits: holders.keys().cloned().collect(), ..Holders::default() };
    now.branches = heads.iter().map(|it| (name_of(it), (it.commit.clone(), Vec::new()))).collect();
    for (place, own) in holders.values().enumerate() {
        own.iter().for_each(|head| now.branches.entry(name_of(head)).or_default().1.push(place));
    }
    // A branch that has moved during the look is asked about anew.
    if now != then && (new.is_empty() || heads_of(app).await? == heads) {
        app.store.kv_update("", |it: &mut Holders| *it = now).await?;
    }
    Ok(holders)
}

pub(super) async fn heads_of(app: &App) -> Result<Vec<Head>> {
    let mut heads = Vec::new();
    for tree in &app.lab.settings.trees {
        heads.extend(heads_in(app, tree).await?);
    }
    Ok(heads)
}

pub async fn heads_in(app: &App, tree: &Tree) -> Result<Vec<Head>> {
    let head = |it: Named| Head { tree: tree.name.clone(), branch: it.name, commit: it.commit };
    Ok(app.mirror.branches_of(&tree.name).await?.into_iter().map(head).collect())
}
