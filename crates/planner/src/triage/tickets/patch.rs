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
        let measured = |Paired { request, result }: Paired| {
            let original = stored.finding.shown.result();
            let share = original.and_then(|it| share_of(&result.judgement, &it.judgement));
            Ok(Event::Measured {
                request,
                commit: commit.into(),
                patch: patch.into(),
                change_pct: result.judgement.change_pct,
                share: share.ok_or(format!("request {request} was inconclusive"))?,
                tree: self.ticket.tree.clone(),
            })
        };
        let unmeasured = |reason| Event::Unmeasured { commit: commit.to_owned(), reason };
        let event = self.pairs_across(stored, commit, tip)?.and_then(measured);
        self.conclude(stored, event.unwrap_or_else(unmeasured))
    }

    pub(super) fn conclude(&mut self, stored: &StoredFinding, event: Event) -> Flow<()> {
        if stored.history.last().is_none_or(|last| last.1 != event) {
            self.record(stored.id, [event]);
        }
        Continue(())
    }

    /// A fix may have been written on a base that lacks the culprit. It is then taken out of a head
    /// that has both.
    fn pairs_across(
        &self,
        stored: &StoredFinding,
        commit: &CommitId,
        tip: &CommitId,
    ) -> Flow<Tried<Paired<'a>>> {
        match self.lab.parent_of(commit)? {
            None => Continue(Err("it has no parent".to_owned())),
            Some(parent) if self.lab.first_in(&stored.lifecycle.culprits(), commit)?.is_some() => {
                self.pairs(stored, &parent, commit)
            }
            Some(parent) => match self.lab.facts.backout(tip, parent, commit)? {
                Backout::Made { commit, .. } => self.pairs(stored, commit, tip),
                _ => Continue(Err("it cannot be reverted".to_owned())),
            },
        }
    }
}
