//! From what a request has shown to findings and their mail. Safe to repeat.

use std::collections::BTreeSet;

use tracing::info;

use super::Site;
use crate::error::Result;
use crate::life::{Event, MUCH_WORSE, State, share_of};
use crate::mail;
use crate::plan::{
    CheckKind, CheckResult, Facts, MetricResult, Request, Target, losses_without_culprit,
};
use crate::report::{Finding, Kind, MOST_DESCRIBED, Shown};
use crate::stats::Verdict;
use crate::store::{StoredFinding, Topic};

impl Site {
    /// Until the request `has_ended`, a blame whose revert was not tried can still be undone.
    pub(super) async fn publish(
        &self,
        id: i64,
        request: &Request,
        facts: &Facts,
        has_ended: bool,
    ) -> Result<()> {
        let mut culprits = facts.standing_culprits();
        culprits.retain(|it| has_ended || it.has_check(CheckKind::Revert, CheckResult::Passed));
        // Whoever bisects by hand sees a loss that has no culprit, and needs no finding for it.
        let mut losses = losses_without_culprit(request, facts);
        losses.retain(|_| has_ended && request.origin.is_some());
        let breakage = facts.breakage().cloned().map(Shown::Breakage);
        let culprits = culprits.into_iter().map(Shown::Culprit);
        for shown in
            culprits.chain(losses.into_iter().map(Shown::Loss)).chain(breakage).collect::<Vec<_>>()
        {
            let finding = self.finding_of(id, request, shown).await?;
            let known = self.store.followed_findings().await?;
            if let Some(mended) = known.iter().find(|stored| is_fix_of(stored, &finding)) {
                info!("the gain is that of a fix for finding {}", mended.id);
                if let Some(event) = measurement_of_fix(id, mended, &finding) {
                    self.store.add_event(mended.id, &event).await?;
                }
                continue;
            }
            let same = self.same_among(&known, &finding).await?;
            self.mirror.pin(&finding.shown.suspect().head).await?;
            let finding_id = self.store.add_finding(id, &finding, same.map(|it| it.id)).await?;
            if same.is_some_and(|it| it.life.state == State::Fixed)
                && finding.shown.result().is_none()
            {
                let reason = format!("request {id} found it again");
                self.store
                    .add_event(
                        finding_id,
                        &Event::Moved { state: State::Open, reason, by_owner: false },
                    )
                    .await?;
            }
            // A tree that is no longer in the settings has nobody to tell.
            let tree = request.origin.as_ref().and_then(|origin| self.lab.tree(&origin.tree).ok());
            let is_worse = same.is_some_and(|stored| is_reworked_for_the_worse(stored, &finding));
            if let Some(tree) =
                tree.filter(|_| is_worse || same.is_none_or(|it| !it.life.is_owners_word))
            {
                let version = if is_worse { &finding.fingerprint.patch } else { "" };
                let key = format!("finding {finding_id} {} {version}", tree.name);
                let topic = Topic { key, finding: Some(finding_id), tree: Some(tree.name.clone()) };
                mail::write(&self.lab, &self.store, tree, &topic, &finding).await?;
            }
        }
        Ok(())
    }

    async fn finding_of(&self, id: i64, request: &Request, shown: Shown) -> Result<Finding> {
        let mut commits = Vec::new();
        for hash in shown.suspect().candidates.iter().take(MOST_DESCRIBED) {
            commits.push(self.mirror.describe(hash).await?);
        }
        let mut finding = Finding::new(request, shown, commits)?;
        finding.fingerprint = self.mirror.fingerprint(&finding.shown.suspect().head).await?.0;
        if let Some(culprit) = finding.culprit() {
            finding.explanation = self.explain_culprit(id, culprit).await?;
        }
        Ok(finding)
    }

    /// The finding that this one is, at other hashes.
    async fn same_among<'a>(
        &self,
        known: &'a [StoredFinding],
        new: &Finding,
    ) -> Result<Option<&'a StoredFinding>> {
        let head = &new.shown.suspect().head;
        let mentions = self.mirror.fingerprint(head).await?.1;
        for stored in known.iter().filter(|stored| stored.finding.sort() == new.sort()) {
            let (old, culprits) = (&stored.finding, stored.life.culprits());
            let is_same = if culprits.contains(head) {
                true
            } else if new.is_without_culprit() {
                let good_end = new.shown.suspect().bases.first().unwrap_or(head);
                stored.life.state == State::Open
                    && is_same_loss(old, new)
                    && self.mirror.first_in(&culprits, good_end).await?.is_none()
            } else {
                // A patch that is applied again on top of itself has a life of its own.
                old.commit().is_some() == new.commit().is_some()
                    && old.fingerprint.likeness(&new.fingerprint, &mentions).is_some()
                    && self.mirror.first_in(&culprits, head).await?.is_none()
            };
            if is_same {
                return Ok(Some(stored));
            }
        }
        Ok(None)
    }
}

/// With no commit to go by, it is one of about the same size that has a place in common.
fn is_same_loss(old: &Finding, new: &Finding) -> bool {
    let (Shown::Loss(one), Shown::Loss(other), Some(here), Some(there)) =
        (&old.shown, &new.shown, &old.origin, &new.origin)
    else {
        return false;
    };
    let candidates = BTreeSet::from_iter(&one.suspect.candidates);
    let is_near = (&here.tree, &here.branch) == (&there.tree, &there.branch)
        || here.base_release == there.base_release
        || other.suspect.candidates.iter().any(|it| candidates.contains(it));
    is_near && (2.0 / 3.0..1.5).contains(&(one.left_pct / other.left_pct))
}

/// Whether a new version of the patch has a loss that the earlier ones on this machine lacked.
fn is_reworked_for_the_worse(stored: &StoredFinding, new: &Finding) -> bool {
    let losses = new.culprit().into_iter().flat_map(|it| it.results());
    let mut losses = losses.filter(|it| it.judgement.verdict == Verdict::Regression);
    let is_earlier = |seen: &&Finding| {
        seen.machine.name == new.machine.name && seen.fingerprint.patch != new.fingerprint.patch
    };
    let earlier: Vec<_> =
        stored.sightings().filter(is_earlier).filter_map(Finding::culprit).collect();
    let is_news = |result: &MetricResult| {
        let mut sizes = earlier.iter().filter_map(|it| Target::of(result).among(it.results()));
        sizes.all(|it| {
            result.judgement.change_pct.abs() > MUCH_WORSE * it.judgement.change_pct.abs()
        })
    };
    let version = stored.life.patch_of(&new.shown.suspect().head).map(|patch| &patch.id);
    !earlier.is_empty() && version != Some(&stored.finding.fingerprint.patch) && losses.any(is_news)
}

/// The pairs of a bisection serve where the fix's own did not.
fn measurement_of_fix(request: i64, stored: &StoredFinding, gain: &Finding) -> Option<Event> {
    let (commit, original) = (gain.shown.suspect().head.clone(), stored.finding.shown.result()?);
    let is_alike = gain.machine.name == stored.finding.machine.name;
    let patch =
        stored.life.patch_of(&commit).filter(|patch| patch.share.is_none() && is_alike)?.id.clone();
    let judgement = &Target::of(original).among(gain.culprit()?.results())?.judgement;
    let share = share_of(judgement, &original.judgement)?;
    Some(Event::Measured { request, commit, patch, change_pct: judgement.change_pct, share })
}

fn is_fix_of(stored: &StoredFinding, new: &Finding) -> bool {
    let patch = stored.life.patch_of(&new.shown.suspect().head);
    new.kind() == Kind::Improvement
        && stored.finding.kind() == Kind::Regression
        && patch.is_some_and(|patch| patch.is_fix)
}
