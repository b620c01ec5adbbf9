//! Takes the credit from a commit that only chance has made look like a fix.

use std::ops::ControlFlow::Continue;

use slowhound_model::account::Entry;
use slowhound_model::finding::{Event, Patch, StoredFinding};
use slowhound_model::id::FindingId;

use super::follow_ups::Subject;
use super::pairs::MAX_ROUNDS;
use super::{Flow, TicketPlanner};
use crate::triage::Action;
use crate::triage::share::Share;

impl TicketPlanner<'_> {
    /// A fix without a tag rests on pairs alone. It is refuted if the culprit costs the tip about as
    /// much as it would without that fix. The tip was measured to have `left` of the loss.
    pub(super) fn refute_a_fix(&self, it: &Subject, left: f64) -> Flow<Option<Event>> {
        // A fix with a tag may make up for the culprit elsewhere, which no back-out shows.
        let patches = it.patches.iter().map(|own| own.0);
        let whole = Patch::share_left(patches.clone().filter(|own| !own.is_fix));
        let expected = Patch::share_left(patches.filter(|own| own.is_silent || own.does_harm()));
        let misfit = |fix: &Patch| (expected - fix.presumed_share() - left).abs();
        let silent = it.fixes().filter(|own| own.0.is_silent);
        let Some((fix, commit)) = silent.min_by(|a, b| misfit(a.0).total_cmp(&misfit(b.0))) else {
            return Continue(None);
        };
        let halfway = expected.max(0.0) - fix.presumed_share().max(-1.0) / 2.0;
        if left <= halfway {
            return Continue(None);
        }
        let (ends, least) = ((&it.parent, it.culprit), halfway - whole);
        for rounds in 1..=2 * MAX_ROUNDS {
            let Ok(Some(now)) = self.cost_at(it.stored, it.tip, ends, rounds)? else {
                break;
            };
            // The pairs that found the culprit may have misjudged its size.
            let Ok(then) = self.pooled(it.stored, ends, rounds)? else { break };
            let shift = now.shift.beyond((then.shift.step, then.shift.error.powi(2)));
            let change = Share::of(shift, it.original);
            if change.is_above(least) {
                return Continue(Some(Event::Measured {
                    request: now.request,
                    commit: commit.clone(),
                    patch: fix.id.clone(),
                    change_pct: shift.percent(),
                    has_floor: shift.floor.is_absolute(),
                    share: 0.0,
                    tree: self.ticket.tree.clone(),
                }));
            } else if change.is_below(least) || (rounds > 2 && change.value < least) {
                break;
            }
        }
        Continue(None)
    }

    /// What seemed to be left unexplained may be this loss.
    pub(super) fn review_remainders_of(&mut self, stored: &StoredFinding) -> Flow<()> {
        let entries = self.lab.facts.accounts()?.entries.iter();
        for entry in entries.filter(|it| it.is_owed() && it.place.case == stored.finding.case.name)
        {
            let due = Entry { newest_finding: FindingId::default(), ..entry.clone() };
            self.actions.push(Action::amend(entry, due));
        }
        Continue(())
    }
}
