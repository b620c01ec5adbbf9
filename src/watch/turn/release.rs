//! A release or a candidate: every case in pairs against the release before it.

use tracing::info;

use super::suspects::{Shifts, cases_of};
use super::{Length, Next, Settled, Step, Turn, ends_of, names_of};
use crate::error::Error;
use crate::git::Version;
use crate::plan::{Known, MetricResult, Question, Request, Target};
use crate::screen::Shift;
use crate::ticket::{Outcome, Stage};

impl Turn<'_> {
    pub(super) async fn measure_release(
        &mut self,
        tag: &str,
        head: &str,
        bisects: bool,
    ) -> Settled<Next> {
        if self.ticket.notes.base.is_none() {
            let mut tags = self.tags().await?;
            let is_earlier =
                |version: Version| !version.is_candidate() && Some(version) < Version::of(tag);
            tags.retain(|other| Version::of(&other.name).is_some_and(is_earlier));
            self.set_base(self.site.mirror.base_of(head, &tags).await?).await?;
        }
        let Some((name, base)) = self.ticket.notes.base.clone() else {
            info!("{tag} has no release before it");
            return Ok(Next::Close(Outcome::Done));
        };
        let template = self.template(tag, Length::Full).await?;
        let (step, ends) =
            (Step { stage: Stage::Compare, template: &template, about: "" }, ends_of(&base, head));
        self.ticket.notes.cases = names_of(&template);
        let Some((_, answer)) = self.answer(&step).await? else {
            let request = Request { question: Question::Compare { ends }, ..template.clone() };
            return Err(self.ask(&step, request, self.ticket.class));
        };
        let (results, failures) = (answer.comparison.results, answer.comparison.failures);
        match failures.into_iter().find(|_| results.is_empty()) {
            Some(failure) if failure.kernel == ends.head && bisects => {
                return self
                    .bisect_breakage(&template, &base, head, &names_of(&template), failure)
                    .await;
            }
            Some(failure) => {
                let which = if failure.kernel == ends.head { tag } else { &name };
                let problem =
                    format!("{which} fails to {}: {}", failure.kind.word(), failure.summary);
                return Ok(Next::Fail(Error::lab(problem)));
            }
            None if !bisects => return Ok(Next::Close(Outcome::Done)),
            None => {}
        }

        let graph = self.site.mirror.graph(&base, head).await?;
        let known = self.site.known_in(&graph, &base, &template).await?;
        let shift = |result: &MetricResult| {
            let (target, (step, variance)) = (Target::of(result), result.judgement.step());
            // Where nothing is known, the verdict has already weighed the noise.
            let shift = match known.iter().any(|it| it.target == target) {
                true => Shift { step, error: variance.sqrt() }.beyond(Known::sum(&known, &target)),
                false if result.judgement.verdict.is_change() => {
                    Shift { step, error: variance.sqrt().min(step.abs() / 4.0) }
                }
                false => return None,
            };
            Some((target, shift))
        };
        let shifts: Shifts = results.iter().filter_map(shift).collect();
        let earlier = self.earlier_leftovers(head, &shifts).await?;
        let suspects = self.standing_out(&shifts, &earlier, Shift::is_suspect);
        if !suspects.is_empty() && !self.has_bisected(&template).await? {
            return Err(self.bisect(&template, (&base, head), &cases_of(&suspects), false).await?);
        }
        self.note_leftovers(&shifts, &earlier);
        Ok(Next::Close(Outcome::Done))
    }
}
