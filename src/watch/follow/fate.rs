//! From the branches that have a culprit and its fixes to the finding's state.

use std::collections::BTreeMap;

use super::record;
use crate::error::Result;
use crate::git::{Head, Version};
use crate::life::{self, Event, FixClaim, Patch, State};
use crate::report::{Kind, Letter, StoredFinding};
use crate::store::Topic;
use crate::ticket::{Class, Duty, Ticket};
use crate::work::Site;
use crate::{clock, mail};

/// Longer than a cycle of the kernel.
const SUBMITTED_FOR: i64 = 90 * clock::DAY;

/// Each of a finding's patches, with the watched branches that have it.
struct Spread(Vec<(Patch, Vec<Head>)>);

impl Spread {
    fn in_head(&self, head: &Head) -> impl Iterator<Item = &Patch> {
        self.0.iter().filter(move |it| it.1.contains(head)).map(|it| &it.0)
    }

    fn holders(&self) -> Vec<&Head> {
        self.0.iter().filter(|it| !it.0.is_fix).flat_map(|it| &it.1).collect()
    }

    /// The share of the culprit's effect that a branch still has.
    fn left_in(&self, head: &Head) -> f64 {
        Patch::share_left(self.in_head(head))
    }
}

pub async fn settle(site: &Site, stored: &mut StoredFinding) -> Result<()> {
    let mut spread = Spread(Vec::new());
    for patch in &stored.life.patches {
        let mut heads = site.mirror.heads_with(&patch.commits).await?;
        heads.retain(|head| site.lab.tree(&head.tree).is_ok());
        spread.0.push((patch.clone(), heads));
    }
    // A fix counts where the culprit does most harm: upstream, or else where it was found.
    let origin = stored.finding.origin.clone();
    let is_origin = |head: &Head| {
        origin.as_ref().is_some_and(|it| (&it.tree, &it.branch) == (&head.tree, &head.branch))
    };
    // A backport may be slow where its original is not.
    let found = &stored.finding.shown.suspect().head;
    let is_of_stable = stored.life.patches.iter().any(|patch| patch.backports.contains(found));
    let rank = |head: &Head| {
        (!(is_of_stable && is_origin(head)), !site.lab.is_upstream(&head.tree), !is_origin(head))
    };
    let mut holders = spread.holders();
    holders.sort_by_key(|head| rank(head));
    let homes = holders.iter().take_while(|head| rank(head) == rank(holders[0]));
    let home = homes.min_by(|a, b| spread.left_in(a).total_cmp(&spread.left_in(b)));

    if let Some(head) = holders.iter().find(|head| site.lab.is_upstream(&head.tree)) {
        note_merge(site, stored, head).await?;
    }
    file_measurements(site, stored, &spread, &holders).await?;
    match stored.awaits_recheck() {
        true => file_recheck(site, stored).await?,
        false => report_backports(site, stored, &spread).await?,
    }
    match home {
        Some(head) => judge(site, stored, head, spread.left_in(head)).await,
        None => note_drop(site, stored).await,
    }
}

/// A fix that did not say so was first found as an improvement.
pub async fn merge_gains_into_fixes(site: &Site, findings: &mut [StoredFinding]) -> Result<()> {
    let losses = findings.iter().filter(|it| it.finding.kind() == Kind::Regression);
    let fixes = losses.flat_map(|it| {
        it.life.patches.iter().filter(|patch| patch.is_fix).map(|patch| (patch.id.clone(), it.id))
    });
    let fixes: BTreeMap<String, i64> = fixes.collect();
    for stored in findings.iter_mut().filter(|it| it.finding.kind() == Kind::Improvement) {
        if let Some(id) = fixes.get(&stored.finding.fingerprint.patch) {
            move_to(site, stored, State::Duplicate, format!("it is a fix for finding {id}"), None)
                .await?;
        }
    }
    Ok(())
}

async fn move_to(
    site: &Site,
    stored: &mut StoredFinding,
    state: State,
    reason: String,
    tree: Option<&str>,
) -> Result<()> {
    if stored.life.is_owners_word || stored.life.state == state {
        return Ok(());
    }
    record(site, stored, Event::move_to(state, reason, tree)).await
}

fn is_recovered(site: &Site, stored: &StoredFinding, left: f64) -> bool {
    let min_effect_pct = site.lab.settings.limits.min_effect_pct;
    stored
        .finding
        .shown
        .result()
        .is_some_and(|it| life::is_recovered(left, &it.judgement, min_effect_pct))
}

async fn judge(site: &Site, stored: &mut StoredFinding, home: &Head, left: f64) -> Result<()> {
    let place = format!("{}:{}", home.tree, home.branch);
    let percent = (100.0 * (1.0 - left)).round().clamp(0.0, 100.0) as u32;
    if percent != stored.life.recovered_pct {
        record(site, stored, Event::Recovered { percent, tree: Some(home.tree.clone()) }).await?;
    }
    let (state, reason) = match stored.finding.kind() {
        // Only a head that works shows that a breakage is fixed.
        Kind::Build | Kind::Boot if stored.life.state == State::Fixed => return Ok(()),
        _ if !is_recovered(site, stored, left) => (State::Open, format!("{place} has it")),
        Kind::Improvement => (State::Dropped, format!("{place} has lost the gain again")),
        _ => (State::Fixed, format!("the loss was measured to be gone from {place}")),
    };
    move_to(site, stored, state, reason, Some(&home.tree)).await
}

/// A branch that the lab has merely stopped watching has dropped nothing.
async fn note_drop(site: &Site, stored: &mut StoredFinding) -> Result<()> {
    let is_watched = |it: &crate::plan::Origin| {
        site.lab.tree(&it.tree).is_ok_and(|tree| tree.watches(&it.branch))
    };
    let is_stale = stored.history.last().is_some_and(|last| last.0 + SUBMITTED_FOR < clock::now());
    if stored.is_only_submitted() && is_stale && stored.life.state == State::Open {
        let reason = "it was submitted, and no watched branch has taken it".to_owned();
        return move_to(site, stored, State::Dropped, reason, None).await;
    }
    let Some(origin) = stored.finding.origin.clone().filter(is_watched) else {
        return Ok(());
    };
    // A loss without a culprit has no patch that a rebase could be searched for.
    let branches = site.mirror.branches_of(&origin.tree).await?;
    let may_remain =
        stored.finding.is_without_culprit() && branches.iter().any(|it| it.name == origin.branch);
    if stored.life.state != State::Open || stored.life.is_merged || may_remain {
        return Ok(());
    }
    let reason = format!("neither {}:{} nor any other branch has it", origin.tree, origin.branch);
    move_to(site, stored, State::Dropped, reason, Some(&origin.tree)).await
}

async fn note_merge(site: &Site, stored: &mut StoredFinding, upstream: &Head) -> Result<()> {
    let mut tags = site.mirror.tags_of(&upstream.tree).await?;
    let is_still_right = |name: &String| tags.iter().find(|tag| tag.name == *name).cloned();
    let mut culprits = stored.life.culprits();
    culprits
        .retain(|commit| stored.life.patches.iter().all(|patch| !patch.backports.contains(commit)));
    culprits.reverse();
    // A tag may have been moved or deleted.
    if let Some(tag) = stored.life.merged_in.as_ref().and_then(is_still_right)
        && site.mirror.first_in(&culprits, &tag.commit).await?.is_some()
    {
        return Ok(());
    }
    tags.retain(|tag| Version::of(&tag.name).is_some());
    tags.sort_by_key(|tag| std::cmp::Reverse(Version::of(&tag.name)));
    let mut first = None;
    for tag in tags {
        let Some(commit) = site.mirror.first_in(&culprits, &tag.commit).await? else { break };
        (first, culprits) = (Some(tag.name), vec![commit]);
    }
    if !stored.life.is_merged || first != stored.life.merged_in {
        record(site, stored, Event::Merged { tree: upstream.tree.clone(), tag: first }).await?;
    }
    Ok(())
}

async fn file_measurements(
    site: &Site,
    stored: &StoredFinding,
    spread: &Spread,
    holders: &[&Head],
) -> Result<()> {
    let finding = &stored.finding;
    for (patch, heads) in
        spread.0.iter().filter(|it| it.0.share.is_none() && finding.shown.result().is_some())
    {
        let is_public = |tree: &str| site.lab.tree(tree).is_ok_and(|it| it.is_public);
        let Some(head) = holders.iter().find(|head| heads.contains(head)) else { continue };
        let Some(commit) = site.mirror.first_in(&patch.commits, &head.commit).await? else {
            continue;
        };
        let asked = stored.history.iter().filter(|it| {
            matches!(&it.1, Event::FixSeen { by: FixClaim::Owner, patch: own, .. } if *own == patch.id)
        });
        // What a private tree has must not show among a public one's requests.
        let tree = finding.origin.as_ref().map(|origin| &*origin.tree);
        let tree =
            tree.map(|own| if is_public(own) && !is_public(&head.tree) { &head.tree } else { own });
        let duty = Duty::Patch {
            finding: stored.id,
            patch: patch.id.clone(),
            commit,
            tip: head.commit.clone(),
        };
        let ticket =
            Ticket::new(tree, &finding.machine.name, duty, Class::Confirming, clock::now());
        site.mirror.pin(&head.commit).await?;
        site.store.file(ticket.with_key(&asked.count()), false).await?;
    }
    Ok(())
}

/// One from the command line has told nobody, and one that was dropped has nothing more to tell.
async fn file_recheck(site: &Site, stored: &StoredFinding) -> Result<()> {
    let finding = &stored.finding;
    let told = stored.sightings().find(|it| it.origin.is_some() || it.submission.is_some());
    let Some(told) = told.filter(|_| stored.life.state != State::Dropped) else {
        return Ok(());
    };
    let duty = Duty::Finding { finding: stored.id, commit: finding.shown.suspect().head.clone() };
    let tree = told.origin.as_ref().map(|origin| &*origin.tree);
    let ticket = Ticket::new(tree, &finding.machine.name, duty, Class::Confirming, clock::now());
    site.store.file(ticket, false).await
}

async fn report_backports(site: &Site, stored: &mut StoredFinding, spread: &Spread) -> Result<()> {
    if stored.life.is_owners_word || stored.finding.kind() == Kind::Improvement {
        return Ok(());
    }
    let is_measured = stored.finding.shown.result().is_some();
    // Whether there is a fix is known once its measurement has ended.
    let is_pending =
        |it: &Ticket| matches!(it.duty, Duty::Patch { finding, .. } if finding == stored.id);
    let backports: Vec<String> =
        stored.life.patches.iter().flat_map(|it| it.backports.clone()).collect();
    if backports.is_empty() || site.store.open_tickets().await?.iter().any(is_pending) {
        return Ok(());
    }
    for head in site.mirror.heads_with(&backports).await? {
        let Ok(tree) = site.lab.tree(&head.tree) else { continue };
        let helps = |patch: &Patch| patch.is_fix && (!is_measured || patch.presumed_share() < 0.0);
        let lacked = spread.0.iter().find(|(patch, heads)| helps(patch) && !heads.contains(&head));
        let fix = lacked.and_then(|it| it.0.commits.first().cloned());
        let has_had_report = stored
            .finding
            .origin
            .as_ref()
            .is_some_and(|it| (&it.tree, &it.branch) == (&head.tree, &head.branch));
        let has_no_news = fix.is_none() && (has_had_report || spread.in_head(&head).any(helps));
        let event = Event::Backported {
            tree: head.tree.clone(),
            branch: head.branch.clone(),
            fix: fix.clone(),
        };
        if has_no_news || is_recovered(site, stored, spread.left_in(&head)) || stored.has(&event) {
            continue;
        }
        let subject = stored.history.iter().find_map(|entry| match &entry.1 {
            Event::FixSeen { commit, subject, .. } if Some(commit) == fix.as_ref() => {
                Some(&**subject)
            }
            _ => None,
        });
        let backport = site.mirror.first_in(&backports, &head.commit).await?.unwrap_or_default();
        let place = format!("{}:{}", head.tree, head.branch);
        let letter = Letter::of_backport(
            stored.id,
            &stored.finding,
            &place,
            &backport,
            fix.as_deref().zip(subject),
        );
        let key = format!("backport {} {place} {}", stored.id, fix.unwrap_or_default());
        let topic = Topic { key, finding: Some(stored.id), tree: Some(head.tree.clone()) };
        mail::tell_tree(site.desk(), tree, &topic, letter).await?;
        record(site, stored, event).await?;
    }
    Ok(())
}
