//! How a new finding relates to those that the lab has.

use std::collections::BTreeSet;

use super::Site;
use crate::error::Result;
use crate::life::{Event, MUCH_WORSE, State, share_of};
use crate::plan::{MetricResult, Target};
use crate::report::{Finding, Kind, Shown, StoredFinding};
use crate::stats::Verdict;

impl Site {
    /// The finding that this one is, at other hashes.
    pub(super) async fn same_among<'a>(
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
pub fn is_reworked_for_the_worse(stored: &StoredFinding, new: &Finding) -> bool {
    let losses = new.culprit().into_iter().flat_map(|it| it.results());
    let mut losses = losses.filter(|it| it.judgement.verdict == Verdict::Regression);
    let is_earlier = |seen: &&Finding| {
        seen.shares_machine_with(new) && seen.fingerprint.patch != new.fingerprint.patch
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
pub fn measurement_of_fix(request: i64, stored: &StoredFinding, gain: &Finding) -> Option<Event> {
    let (commit, original) = (gain.shown.suspect().head.clone(), stored.finding.shown.result()?);
    let is_alike = gain.shares_machine_with(&stored.finding);
    let patch =
        stored.life.patch_of(&commit).filter(|patch| patch.share.is_none() && is_alike)?.id.clone();
    let judgement = &Target::of(original).among(gain.culprit()?.results())?.judgement;
    let share = share_of(judgement, &original.judgement)?;
    let tree = gain.origin.as_ref().map(|origin| origin.tree.clone());
    Some(Event::Measured { request, commit, patch, change_pct: judgement.change_pct, share, tree })
}

pub fn is_fix_of(stored: &StoredFinding, new: &Finding) -> bool {
    let patch = stored.life.patch_of(&new.shown.suspect().head);
    new.kind() == Kind::Improvement
        && stored.finding.kind() == Kind::Regression
        && patch.is_some_and(|patch| patch.is_fix)
}
