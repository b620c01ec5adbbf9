//! Has the findings followed through what is new in the watched trees, and in their own histories.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use slowhound_agent::wire::micro::MICRO_VERSION;
use slowhound_model::account::Accounts;
use slowhound_model::digest;
use slowhound_model::error::{Error, Result};
use slowhound_model::finding::StoredFinding;
use slowhound_model::id::FindingId;
use slowhound_model::refs::Head;
use slowhound_os::clock;
use slowhound_planner::triage::follow::{
    News, Watchlist, is_followed, review_accounts, scan, settle,
};
use slowhound_planner::triage::{Fact, Facts, Lookup};
use slowhound_stats::CommitId;
use slowhound_store::{KvValue, Poll};

use super::holders::{heads_of, holders_of};
use super::poll::fetch_if_stale;
use crate::app::App;
use crate::lab::Tree;

/// What has been looked through, so that each commit is read once.
#[derive(Default, Serialize, Deserialize)]
struct Scanned {
    tips: Vec<CommitId>,
    /// Each with the number of its named fixes: a new one may be an old commit.
    findings: Vec<(FindingId, usize)>,
    stamp: String,
    /// Of the upstream trees' tags.
    #[serde(default)]
    tags: String,
    /// By finding, the number of its events.
    #[serde(default)]
    events: BTreeMap<FindingId, usize>,
}

impl KvValue for Scanned {
    const KIND: &str = "scanned";
}

/// Differs whenever there may be something new to follow. It is cheap, and reads no git.
pub async fn stamp(app: &App) -> Result<String> {
    let (store, polls) = (&app.store, app.store.kv_all::<Poll>().await?);
    let polled = |tree: &str| polls.get(tree).map(|poll| (&poll.digest, poll.error.is_some()));
    let trees = app.lab.settings.trees.iter();
    let trees: Vec<_> = trees.map(|it| (&it.name, it.upstream, polled(&it.name))).collect();
    let entries = store.kv_get::<Accounts>("").await?.entries;
    let due = entries.iter().filter(|it| it.is_due(clock::now()));
    let due: Vec<_> = due.map(|it| (it.id, it.searches)).collect();
    let findings = app.triager().followed_findings().await?;
    let is_deferred =
        findings.iter().any(|it| is_followed(it) && !it.lifecycle.deferred.is_empty());
    // A remainder that is due and a deferred report wait for a ticket, and the report only for so long.
    let tickets =
        if due.is_empty() && !is_deferred { 0 } else { store.count_open_tickets().await? };
    let time = is_deferred.then(|| clock::now() / (5 * clock::MINUTE));
    Ok(digest::of_value(&(trees, store.count_events().await?, due, tickets, time, MICRO_VERSION))
        .to_string())
}

/// Returns what went wrong: one finding's trouble does not stop the others.
pub fn follow(app: &App) -> BoxFuture<'_, Result<Vec<Error>>> {
    Box::pin(async move {
        let _one_at_a_time = app.leases.take("follow").await?;
        let (stamp, then) = (stamp(app).await?, app.store.kv_get::<Scanned>("").await?);
        if then.stamp == stamp {
            return Ok(Vec::new());
        }
        app.artifacts().receive_trees().await?;
        let _host = app.lab.share_host().await?;
        let heads = heads_of(app).await?;
        let mut now = scan_new_commits(app, &heads, &then).await?;

        let (findings, mut facts, mut errors) =
            (app.triager().followed_findings().await?, Facts::default(), Vec::new());
        facts.learn(Lookup::Findings(), Fact::Findings(findings.clone()));
        let followed = || findings.iter().filter(|it| is_followed(it));
        let commits = followed().flat_map(|it| {
            let checked = it.lifecycle.tip_checks.iter().map(|check| &check.commit);
            it.lifecycle.patches.iter().flat_map(|patch| &patch.commits).chain(checked)
        });
        for (commit, holders) in holders_of(app, &heads, commits.cloned().collect()).await? {
            facts.learn(Lookup::Holders(commit), Fact::Holders(holders));
        }
        let (mut tags, has_any) = (Vec::new(), followed().next().is_some());
        for tree in app.lab.settings.trees.iter().filter(|it| it.upstream && has_any) {
            let own = app.mirror.tags_of(&tree.name).await?;
            tags.extend(own.into_iter().map(|it| (it.name, it.commit)));
        }
        now.tags = digest::of_value(&tags).to_string();
        for stored in followed() {
            let news = News {
                has_events: then.events.get(&stored.id) != Some(&stored.history.len()),
                has_tags: now.tags != then.tags,
            };
            match app.triager().follow(&mut facts, |lab| settle(lab, stored, news)).await {
                Ok(()) => _ = now.events.insert(stored.id, stored.history.len()),
                Err(error) => {
                    errors.push(Error::lab(format!("cannot follow finding {}: {error}", stored.id)))
                }
            }
        }
        app.triager().follow(&mut Facts::default(), review_accounts).await?;
        now.stamp = if errors.is_empty() { stamp } else { String::new() };
        app.store.kv_update("", |it: &mut Scanned| *it = now).await?;
        Ok(errors)
    })
}

async fn scan_new_commits(app: &App, heads: &[Head], then: &Scanned) -> Result<Scanned> {
    let mut tips: BTreeSet<CommitId> = heads.iter().map(|it| it.commit.clone()).collect();
    // A head that waits for its bisection may have been rebased away since.
    let mut tickets = app.store.open_tickets().await?;
    tickets.retain(|ticket| ticket.trigger.submission().is_none());
    tips.extend(tickets.iter().filter_map(|ticket| ticket.trigger.commit()).cloned());
    let (tips, findings) = (Vec::from_iter(tips), app.triager().followed_findings().await?);
    let as_scanned = |stored: &StoredFinding| (stored.id, stored.lifecycle.named_fixes.len());
    let (followed, scanned) =
        (findings.iter().filter(|it| is_followed(it)), BTreeSet::from_iter(&then.findings));
    let (old, new): (Vec<&StoredFinding>, Vec<_>) =
        followed.clone().partition(|it| scanned.contains(&as_scanned(it)));
    if tips.iter().any(|it| !then.tips.contains(it)) && !old.is_empty() {
        scan_range(app, &old, (tips.clone(), then.tips.clone()), false).await?;
    }
    for stored in new {
        let before = stored.finding.shown.suspect().bases.clone();
        // Without a commit to stop at, the walk would take all of history.
        if app.mirror.existing(before.clone()).await?.len() == before.len() {
            scan_range(app, &[stored], (tips.clone(), before), true).await?;
        }
    }
    Ok(Scanned { tips, findings: followed.map(as_scanned).collect(), ..Scanned::default() })
}

/// `range` is the tips to look from, and those to stop at.
async fn scan_range(
    app: &App,
    findings: &[&StoredFinding],
    range: (Vec<CommitId>, Vec<CommitId>),
    are_new: bool,
) -> Result<()> {
    let (watchlist, mut facts) = (Watchlist::of(findings), Facts::default());
    let (since, paths) = (watchlist.committed_since, watchlist.paths.clone());
    let commits = app.mirror.glance(range, since, paths, move |it| watchlist.wants(it)).await?;
    for stored in findings {
        app.triager().follow(&mut facts, |lab| scan(lab, stored, &commits, are_new)).await?;
    }
    Ok(())
}

/// Brings the findings up to date with the tree as it is now.
pub async fn catch_up(app: &App, tree: &Tree) -> Result<()> {
    fetch_if_stale(app, tree).await?;
    follow(app).await.map(drop)
}
