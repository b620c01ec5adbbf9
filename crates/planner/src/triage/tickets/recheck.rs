//! Measures a finding again that rests on an outdated benchmark, and withdraws it if that shows nothing.

use std::ops::ControlFlow::Continue;

use slowhound_model::finding::{Event, Recheck, State};
use slowhound_model::id::FindingId;
use slowhound_model::text::format::change;
use slowhound_stats::Verdict;

use super::pairs::Paired;
use super::{Flow, TicketPlanner};

impl TicketPlanner<'_> {
    pub(super) fn measure_again(&mut self, id: FindingId) -> Flow<()> {
        let stored = self.lab.facts.finding(id)?;
        let finding = &stored.finding;
        let paired = match finding.submission {
            Some(_) => Err("submitted code is built only when it is submitted".to_owned()),
            None => self.culprits_own_pairs(stored, finding)?,
        };
        let judged = |Paired { request, result }: Paired| {
            let outcome = match result.judgement.verdict {
                Verdict::Inconclusive => Recheck::Undecided,
                verdict
                    if finding.shown.result().is_some_and(|it| it.judgement.verdict == verdict) =>
                {
                    Recheck::Confirmed
                }
                _ => Recheck::Refuted,
            };
            (outcome, format!("{} in request {request}", change(result.judgement.change_pct)))
        };
        let (outcome, detail) = paired.map_or_else(|reason| (Recheck::Undecided, reason), judged);
        let event = Event::MeasuredAgain { outcome, detail };
        let withdrawal = (outcome == Recheck::Refuted)
            .then(|| Event::move_to(State::Invalid, event.to_string(), None));
        self.record(id, Some(event).filter(|it| !stored.has(it)).into_iter().chain(withdrawal));
        Continue(())
    }
}
