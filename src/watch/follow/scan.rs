//! Looks through new commits for copies of a culprit, and for what claims to fix it.

use std::collections::BTreeSet;

use super::record;
use crate::clock::DAY;
use crate::error::Result;
use crate::git::Glance;
use crate::life::{Event, FixClaim, Life, Likeness, Mentions, State};
use crate::report::{MOST_DESCRIBED, StoredFinding};
use crate::work::Site;

/// No copy or fix was committed before the culprit was written, but people's clocks are wrong.
const CLOCK_SLACK: i64 = 30 * DAY;

/// `range` is the tips to look from, and those to stop at.
pub async fn scan(
    site: &Site,
    findings: &mut [StoredFinding],
    range: (Vec<String>, Vec<String>),
) -> Result<()> {
    let prints = || findings.iter().map(|stored| &stored.finding.fingerprint);
    // A patch with the same id changes the same files, so one of them is enough to watch.
    let paths = prints().filter_map(|print| print.paths.first().cloned()).collect();
    let subjects: BTreeSet<String> = prints().map(|print| print.subject.clone()).collect();
    let named: Vec<Life> = findings
        .iter()
        .map(|it| &it.life)
        .filter(|it| !it.named_fixes.is_empty())
        .cloned()
        .collect();
    let is_wanted = move |it: &Glance| {
        !it.changes.is_empty()
            || subjects.contains(&it.subject)
            || it.mentions != Mentions::default()
            || named.iter().any(|life| life.has_named_as_fix(&it.hash, &it.subject))
    };
    let since = prints().map(|print| print.written_at).min().unwrap_or(0) - CLOCK_SLACK;
    let commits = site.mirror.glance(range, since, paths, is_wanted).await?;
    for stored in findings {
        note_origin(site, stored).await?;
        let addresses = addresses_of(site, stored).await?;
        // Twice, since a fix in one tree may name the copy in another.
        for commit in commits.iter().chain(&commits) {
            if let Some(event) = event_for(site, stored, commit, &addresses).await? {
                record(site, stored, event).await?;
            }
        }
    }
    Ok(())
}

/// A culprit that was found in stable names its original.
async fn note_origin(site: &Site, stored: &mut StoredFinding) -> Result<()> {
    let Some(commit) = stored.finding.commit().map(|commit| commit.hash.clone()) else {
        return Ok(());
    };
    for own in site.mirror.existing(vec![commit]).await? {
        let origin = site.mirror.fingerprint(&own).await?.1.upstream;
        let Some(origin) = origin.filter(|origin| stored.life.patch_of(origin).is_none()) else {
            continue;
        };
        for (commit, by) in [(own, Likeness::Backport), (origin, Likeness::Origin)] {
            let patch = stored.finding.fingerprint.patch.clone();
            record(site, stored, Event::Recognised { commit, patch, by }).await?;
        }
    }
    Ok(())
}

/// How the address in a `Closes:` line may end.
async fn addresses_of(site: &Site, stored: &StoredFinding) -> Result<Vec<String>> {
    let mails = site.store.mails_about(stored.id).await?;
    let ids = mails.iter().map(|it| it.mail.heading.message_id.trim_matches(['<', '>']).to_owned());
    Ok(ids.chain(site.lab.settings.page_of(stored.id)).collect())
}

async fn event_for(
    site: &Site,
    stored: &StoredFinding,
    it: &Glance,
    addresses: &[String],
) -> Result<Option<Event>> {
    let (life, own, commit) = (&stored.life, &stored.finding.fingerprint, it.hash.clone());
    let fix = |patch, by| {
        Some(Event::FixSeen { commit: it.hash.clone(), patch, subject: it.subject.clone(), by })
    };
    match it.mentions.upstream.as_ref().and_then(|origin| life.patch_of(origin)) {
        _ if life.patch_of(&commit).is_some() => return Ok(None),
        Some(patch) if patch.is_fix => return Ok(fix(patch.id.clone(), FixClaim::Copy)),
        Some(patch) => {
            return Ok(Some(Event::Recognised {
                commit,
                patch: patch.id.clone(),
                by: Likeness::Backport,
            }));
        }
        None => {}
    }
    let is_named = it.subject != own.subject && life.has_named_as_fix(&commit, &it.subject);
    let claim = claim_in(stored, &it.mentions, addresses).or(is_named.then_some(FixClaim::Named));
    let is_near = it.subject == own.subject
        || own.paths.first().is_some_and(|path| it.changes.contains(path));
    if claim.is_none() && (!is_near || stored.finding.is_without_culprit()) {
        return Ok(None);
    }
    let print = site.mirror.fingerprint(&commit).await?.0;
    let reverts_merge = claim.is_none() && reverts_its_merge(site, stored, &it.mentions).await?;
    if let Some(claim) = claim.or(reverts_merge.then_some(FixClaim::Revert)) {
        return Ok(fix(id_of_fix(site, stored, print.patch, &commit).await?, claim));
    }
    let likeness = own.likeness(&print, &it.mentions);
    if likeness.is_none() && print.patch != own.revert {
        return Ok(None);
    }
    let follows_culprit = site.mirror.first_in(&life.culprits(), &commit).await?.is_some();
    Ok(match likeness {
        // A patch that is applied again on top of itself has a life of its own.
        Some(_) if follows_culprit => None,
        Some(by) => {
            let suspect = stored.finding.shown.suspect();
            let is_plain = stored.finding.culprit().is_some()
                && suspect.commit().is_some()
                && suspect.bases.len() == 1;
            // Only a plain commit that its author has changed is worth measuring again.
            let patch = if is_plain && by == Likeness::AuthorAndSubject {
                print.patch
            } else {
                own.patch.clone()
            };
            Some(Event::Recognised { commit, patch, by })
        }
        None if follows_culprit => {
            fix(id_of_fix(site, stored, print.patch, &commit).await?, FixClaim::Revert)
        }
        None => None,
    })
}

async fn reverts_its_merge(
    site: &Site,
    stored: &StoredFinding,
    mentions: &Mentions,
) -> Result<bool> {
    let (mirror, culprits) = (&site.mirror, stored.life.culprits());
    for reverted in mirror.existing(mentions.reverts.clone()).await? {
        if let [_, (before, _)] = &mirror.first_parents(&reverted, 2).await?[..]
            && mirror.first_in(&culprits, &reverted).await?.is_some()
            && mirror.first_in(&culprits, before).await?.is_none()
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A revert of a revert has the culprit's patch id, and the next revert that of the first.
async fn id_of_fix(
    site: &Site,
    stored: &StoredFinding,
    mut id: String,
    commit: &str,
) -> Result<String> {
    while let Some(patch) = stored.life.patches.iter().find(|patch| patch.id == id)
        && (!patch.is_fix || site.mirror.first_in(&patch.commits, commit).await?.is_some())
    {
        id += " again";
    }
    Ok(id)
}

fn claim_in(stored: &StoredFinding, mentions: &Mentions, addresses: &[String]) -> Option<FixClaim> {
    let (life, finding) = (&stored.life, &stored.finding);
    // Among many candidates, some are always being fixed for other reasons.
    let candidates =
        Some(&finding.shown.suspect().candidates).filter(|it| it.len() <= MOST_DESCRIBED);
    let is_culprit = |hash: &String| {
        (!finding.is_without_culprit() && life.patch_of(hash).is_some_and(|patch| !patch.is_fix))
            || candidates.is_some_and(|all| all.iter().any(|it| it.starts_with(hash)))
    };
    // A hash goes stale with a rebase. Once it is fixed, the subject may mean a later attempt.
    let is_titled = |subject: &Option<String>| {
        life.state != State::Fixed
            && finding.commit().is_some()
            && subject.as_ref() == Some(&finding.fingerprint.subject)
    };
    let is_fix = |hash: &String| life.patch_of(hash).is_some_and(|patch| patch.is_fix);
    if mentions.reverts.iter().any(is_culprit) {
        Some(FixClaim::Revert)
    } else if mentions.reverts.iter().any(is_fix) {
        Some(FixClaim::RevertOfFix)
    } else if mentions
        .fixes
        .iter()
        .any(|(hash, subject)| is_culprit(hash) || is_fix(hash) || is_titled(subject))
    {
        Some(FixClaim::Fixes)
    } else {
        let closes = |url: &String| addresses.iter().any(|own| url.ends_with(own));
        mentions.closes.iter().any(closes).then_some(FixClaim::Closes)
    }
}
