//! Measures a finding again that rests on an outdated benchmark, and withdraws it if that shows nothing.

use super::{Next, Settled, Step, Stop, Turn, ends_of};
use crate::error::{Code, Error};
use crate::life::{Event, Recheck, State};
use crate::plan::{Question, Target};
use crate::report::StoredFinding;
use crate::stats::Verdict;
use crate::text::format::change;
use crate::ticket::{Outcome, Stage};

impl Turn<'_> {
    pub(super) async fn measure_again(&mut self, finding: i64) -> Settled<Next> {
        let stored = self.site.store.finding(finding).await?;
        let (outcome, detail) = match self.recheck(&stored).await {
            Ok(told) => told,
            Err(Stop::Error(error)) if error.code == Code::LabFault => return Err(error.into()),
            Err(Stop::Error(error) | Stop::With(Next::Fail(error))) => {
                (Recheck::Undecided, error.message.lines().next().unwrap_or_default().to_owned())
            }
            Err(next) => return Err(next),
        };
        let event = Event::MeasuredAgain { outcome, detail };
        if !stored.has(&event) {
            self.site.store.add_event(finding, &event).await?;
        }
        if outcome == Recheck::Refuted && stored.life.state != State::Invalid {
            let withdrawal = Event::move_to(State::Invalid, event.to_string(), None);
            self.site.store.add_event(finding, &withdrawal).await?;
        }
        Ok(Next::Close(Outcome::Done))
    }

    async fn recheck(&self, stored: &StoredFinding) -> Settled<(Recheck, String)> {
        let (finding, suspect) = (&stored.finding, stored.finding.shown.suspect());
        if finding.submission.is_some() {
            return Err(Error::input("submitted code is built only when it is submitted").into());
        }
        let (Some(then), Some(base)) = (finding.shown.result(), suspect.bases.first()) else {
            return Err(Error::input("it has no metric").into());
        };
        let question = Question::Compare { ends: ends_of(base, &suspect.head) };
        let origin = stored.sightings().find_map(|seen| seen.origin.clone());
        let request = self.request_for(stored, question, origin).await?;
        let step = Step { stage: Stage::Compare, template: &request, about: "" };
        let Some((id, answer)) = self.answer(&step).await? else {
            return Err(self.ask(&step, request.clone(), self.ticket.class));
        };
        let Some(now) = Target::of(then).among(&answer.comparison.results) else {
            return Ok((Recheck::Undecided, format!("request {id} gave no result")));
        };
        let outcome = match now.judgement.verdict {
            Verdict::Inconclusive => Recheck::Undecided,
            verdict if verdict == then.judgement.verdict => Recheck::Confirmed,
            _ => Recheck::Refuted,
        };
        Ok((outcome, format!("{} in request {id}", change(now.judgement.change_pct))))
    }
}
