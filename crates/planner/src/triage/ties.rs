//! Which gains may be the fix of which losses, though they do not say so.

use std::ops::ControlFlow::{self, Continue};

use slowhound_model::finding::{
    Event, Finding, Kind, Lifecycle, MAX_LEFT, Patch, State, StoredFinding,
};
use slowhound_model::request::{MetricResult, Target};
use slowhound_stats::{CommitId, Verdict};

use super::facts::Lookup;
use super::{Lab, tree_of};

/// What the gain does to the loss's own metric, if that is to take some of it back.
pub fn result_against<'a>(gain: &'a Finding, loss: &Finding) -> Option<&'a MetricResult> {
    let result = Target::of(&loss.culprit()?.result).among(gain.culprit()?.results())?;
    (result.judgement.verdict == Verdict::Improvement).then_some(result)
}

/// For the history of a gain that was not shown to be its fix.
pub fn untied(loss: &StoredFinding, is_in_doubt: bool, reason: &str) -> Event {
    Event::Untied {
        finding: loss.id,
        was_fixed: loss.lifecycle.state == State::Fixed,
        is_in_doubt,
        reason: reason.to_owned(),
        tree: tree_of(&loss.finding).map(str::to_owned),
    }
}

fn is_of_a_branch(finding: &Finding, kind: Kind) -> bool {
    finding.kind() == kind
        && finding.origin.is_some()
        && !finding.is_incidental()
        && !finding.is_outdated()
}

impl<'a> Lab<'a> {
    /// Whether they are of one series, and the gain came while the loss was there.
    pub(super) fn may_tie<B: From<Lookup>>(
        self,
        (loss, lifecycle): (&Finding, &Lifecycle),
        gain: &Finding,
    ) -> ControlFlow<B, bool> {
        let commit = &gain.shown.suspect().head;
        let gone = lifecycle.tip_checks.last().filter(|it| it.is_unexplained(lifecycle));
        let is_known_fix = |it: &CommitId| lifecycle.patch_of(it).is_some_and(Patch::helps);
        let is_alike = is_of_a_branch(loss, Kind::Regression)
            && is_of_a_branch(gain, Kind::Improvement)
            && (lifecycle.state == State::Open
                || (lifecycle.state == State::Fixed && gone.is_some()))
            && result_against(gain, loss).is_some()
            && gain.build == loss.build
            && self.stands_for(&gain.machine, loss)
            && lifecycle.patch_of(commit).is_none()
            && !gain.shown.suspect().candidates.iter().any(is_known_fix);
        if !is_alike {
            return Continue(false);
        }
        let mut before: Vec<&Patch> = Vec::new();
        for patch in &lifecycle.patches {
            before.extend(self.first_in(&patch.commits, commit)?.and(Some(patch)));
        }
        let has_come_late = match gone {
            Some(check) => self.has(commit, &check.commit)? && *commit != check.commit,
            None => false,
        };
        let left = Patch::share_left(before.into_iter());
        // Until the tip has told, a rest may be larger than it seems, and a range may hide more.
        let is_sure =
            lifecycle.state == State::Fixed || (left <= MAX_LEFT && loss.commit().is_some());
        let is_mended = is_sure && loss.is_recovered(left, self.settings.min_effect_pct());
        Continue(!has_come_late && !is_mended)
    }

    /// The sighting of the gain for which that is so, if it has yet to be measured. That is only worth
    /// it while the report of either waits, and once more if the loss has gone since.
    pub(super) fn awaits_tie<B: From<Lookup>>(
        self,
        loss: &StoredFinding,
        gain: &'a StoredFinding,
    ) -> ControlFlow<B, Option<&'a Finding>> {
        let matters = [loss, gain].iter().any(|it| !it.lifecycle.withheld.is_empty())
            || loss.lifecycle.state == State::Fixed;
        let is_open = matters
            && gain.lifecycle.state == State::Open
            && !gain.lifecycle.untied.contains(&(loss.id, loss.lifecycle.state == State::Fixed));
        // A later search may have met it in another case, or on another branch.
        for seen in gain.sightings().filter(|_| is_open) {
            if self.may_tie((&loss.finding, &loss.lifecycle), seen)? {
                return Continue(Some(seen));
            }
        }
        Continue(None)
    }

    /// Each loss and gain that await it, of which one is this finding, with that sighting.
    pub(super) fn open_ties<B: From<Lookup>>(
        self,
        own: &'a StoredFinding,
    ) -> ControlFlow<B, Vec<([&'a StoredFinding; 2], &'a Finding)>> {
        let mut ties = Vec::new();
        for other in self.facts.findings()?.iter().filter(|it| it.id != own.id) {
            let [loss, gain] =
                if own.finding.kind() == Kind::Improvement { [other, own] } else { [own, other] };
            ties.extend(self.awaits_tie(loss, gain)?.map(|seen| ([loss, gain], seen)));
        }
        Continue(ties)
    }
}
