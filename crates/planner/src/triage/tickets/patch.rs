//! Measures a fix, or a culprit that its author has changed, in the finding's own case.

use std::ops::ControlFlow::Continue;

use slowhound_model::finding::{Backout, Event, StoredFinding, share_of};
use slowhound_model::id::FindingId;
use slowhound_stats::CommitId;

use super::pairs::{Paired, Tried};
use super::{Flow, TicketPlanner};

impl<'a> TicketPlanner<'a> {
    pub(super) fn measure_patch(
        &mut self,
        finding: FindingId,
        patch: &str,
        commit: &CommitId,
        tip: &CommitId,
    ) -> Flow<()> {
        let stored = self.lab.facts.finding(finding)?;
        let is_known = stored.lifecycle.patch_of(commit).is_some_and(|it| it.is_range);
        let event = match !is_known && self.is_in_a_fix(stored, commit)? {
            true => Err("it is part of a range that has been measured".to_owned()),
            false => self.measurement_of(stored, patch, commit, tip)?,
        };
        let unmeasured = |reason| Event::Unmeasured { commit: commit.to_owned(), reason };
        self.conclude(stored, event.unwrap_or_else(unmeasured))
    }

    pub(super) fn measurement_of(
        &self,
        stored: &StoredFinding,
        patch: &str,
        commit: &CommitId,
        tip: &CommitId,
    ) -> Flow<Tried<Event>> {
        let measured = |Paired { request, result }: Paired| {
            let original = stored.finding.shown.result();
            let share = original.and_then(|it| share_of(&result.judgement, &it.judgement));
            Ok(Event::Measured {
                request,
                commit: commit.into(),
                patch: patch.into(),
                change_pct: result.judgement.change_pct,
                has_floor: result.judgement.floor.is_absolute(),
                share: share.ok_or(format!("request {request} was inconclusive"))?,
                tree: self.ticket.tree.clone(),
            })
        };
        Continue(self.pairs_across(stored, commit, tip)?.and_then(measured))
    }

    pub(super) fn conclude(&mut self, stored: &StoredFinding, event: Event) -> Flow<()> {
        if stored.history.last().is_none_or(|last| last.1 != event) {
            self.record(stored.id, [event]);
        }
        Continue(())
    }

    /// A fix may have been written on a base that lacks the culprit, or among commits that do not
    /// run. It is then taken out of a head that has both, or applied on the culprit.
    fn pairs_across(
        &self,
        stored: &StoredFinding,
        commit: &CommitId,
        tip: &CommitId,
    ) -> Flow<Tried<Paired<'a>>> {
        let Some(parent) = self.lab.parent_of(commit)? else {
            return Continue(Err("it has no parent".to_owned()));
        };
        let culprits = stored.lifecycle.culprits();
        let mut pairs = match self.lab.first_in(&culprits, commit)? {
            Some(_) => self.pairs_if_sound(stored, (&parent, commit))?,
            None => Err("it cannot be reverted".to_owned()),
        };
        if pairs.is_err()
            && let Backout::Made { commit, .. } = self.lab.facts.backout(tip, &parent, commit)?
        {
            pairs = self.pairs(stored, commit, tip)?;
        }
        if pairs.is_err()
            && !culprits.contains(commit)
            && let Some(culprit) = self.lab.first_in(&culprits, tip)?
            && let Ok(picked) = self.lab.facts.pick(culprit, &parent, commit)?
        {
            pairs = self.pairs(stored, culprit, picked)?;
        }
        Continue(pairs)
    }
}
