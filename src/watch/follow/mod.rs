//! Follows each finding through the watched trees: to its new hashes, its fixes, and its end.

mod fate;
mod scan;

use serde::{Deserialize, Serialize};
use tracing::info;

use super::fetch_if_stale;
use crate::digest;
use crate::error::{Error, Result};
use crate::lab::Tree;
use crate::life::Event;
use crate::report::StoredFinding;
use crate::store::{Mark, Poll};
use crate::wire::MICRO_VERSION;
use crate::work::Site;

/// What has been looked through, so that each commit is read once.
#[derive(Default, Serialize, Deserialize)]
struct Scanned {
    tips: Vec<String>,
    /// Each with the number of its named fixes: a new one may be an old commit.
    findings: Vec<(i64, usize)>,
    stamp: String,
}

impl Mark for Scanned {
    const KIND: &str = "scanned";
}

/// Differs whenever there may be something new to follow. It is cheap, and reads no git.
pub async fn stamp(site: &Site) -> Result<String> {
    let polls = site.store.marks::<Poll>().await?;
    let trees = site.lab.settings.trees.iter();
    let trees: Vec<_> = trees
        .map(|it| (&it.name, it.upstream, polls.get(&it.name).map(|poll| &poll.digest)))
        .collect();
    Ok(digest::of_value(&(trees, site.store.count_events().await?, MICRO_VERSION)))
}

/// Returns what went wrong: one finding's trouble does not stop the others.
pub async fn follow(site: &Site) -> Result<Vec<Error>> {
    let _one_at_a_time = site.leases.take("follow").await?;
    let (stamp, scanned) = (stamp(site).await?, site.store.mark::<Scanned>("").await?);
    if scanned.stamp == stamp {
        return Ok(Vec::new());
    }
    site.receive_trees().await?;
    let mut tips = Vec::new();
    for tree in &site.lab.settings.trees {
        tips.extend(site.mirror.branches_of(&tree.name).await?.into_iter().map(|head| head.commit));
    }
    // A head that waits for its bisection may have been rebased away since.
    let mut tickets = site.store.open_tickets().await?;
    tickets.retain(|ticket| ticket.duty.submission().is_none());
    tips.extend(tickets.iter().filter_map(|ticket| ticket.duty.commit()).map(str::to_owned));
    tips.sort();
    tips.dedup();
    let mut findings = site.store.followed_findings().await?;
    findings.retain(|stored| stored.finding.command.is_none() && stored.life.state.is_believed());
    findings.sort_by_key(|stored| !scanned.findings.contains(&as_scanned(stored)));
    let count =
        findings.iter().filter(|stored| scanned.findings.contains(&as_scanned(stored))).count();
    let (old, new) = findings.split_at_mut(count);
    if tips != scanned.tips && !old.is_empty() {
        scan::scan(site, old, (tips.clone(), scanned.tips)).await?;
    }
    for stored in new {
        let before = stored.finding.shown.suspect().bases.clone();
        // Without a commit to stop at, the walk would take all of history.
        if site.mirror.existing(before.clone()).await?.len() == before.len() {
            scan::scan(site, std::slice::from_mut(stored), (tips.clone(), before)).await?;
        }
    }
    fate::merge_gains_into_fixes(site, &mut findings).await?;
    let mut errors = Vec::new();
    for stored in findings.iter_mut().filter(|it| it.life.state.is_believed()) {
        let trouble = fate::settle(site, stored).await.err();
        errors.extend(
            trouble
                .map(|error| Error::lab(format!("cannot follow finding {}: {error}", stored.id))),
        );
    }
    let stamp = if errors.is_empty() { stamp } else { String::new() };
    let findings = findings.iter().map(as_scanned).collect();
    site.store.change_mark("", |it: &mut Scanned| *it = Scanned { tips, findings, stamp }).await?;
    Ok(errors)
}

/// Brings the findings up to date with the tree as it is now.
pub async fn catch_up(site: &Site, tree: &Tree) -> Result<()> {
    fetch_if_stale(site, tree).await?;
    let _host = site.share_host().await?;
    follow(site).await.map(drop)
}

fn as_scanned(stored: &StoredFinding) -> (i64, usize) {
    (stored.id, stored.life.named_fixes.len())
}

async fn record(site: &Site, stored: &mut StoredFinding, event: Event) -> Result<()> {
    site.store.add_event(stored.id, &event).await?;
    info!(finding = stored.id, "{event}");
    stored.life.take(&event);
    stored.history.push((crate::clock::now(), event));
    Ok(())
}
