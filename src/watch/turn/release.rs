//! A release or a candidate: every case in pairs against the release before it.

use tracing::info;

use super::suspects::{Shifts, cases_of};
use super::{Length, Next, Settled, Step, Stop, Turn, ends_of, names_of};
use crate::error::{Code, Error};
use crate::git::Version;
use crate::plan::{Failure, Known, MetricResult, Question, Request, Target};
use crate::screen::Shift;
use crate::ticket::{Outcome, Stage};

impl Turn<'_> {
    /// A task is never interrupted, so a pair must not hold the machine for longer than a screening.
    fn batches(&self, template: &Request) -> Vec<Vec<String>> {
        let most = self.site.lab.settings.serving.screening_time.as_secs_f64();
        let (mut batches, mut spent) = (Vec::<Vec<String>>::new(), 0.0);
        for case in names_of(template) {
            let pair = 2.0 * template.case_facts.get(&case).map_or(0.0, |facts| facts.seconds);
            spent += pair;
            match batches.last_mut().filter(|_| spent <= most) {
                Some(batch) => batch.push(case),
                None => {
                    batches.push(vec![case]);
                    spent = pair;
                }
            }
        }
        batches
    }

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
        let Some((_, base)) = self.ticket.notes.base.clone() else {
            info!("{tag} has no release before it");
            return Ok(Next::Close(Outcome::Done));
        };
        let template = self.template(tag, Length::Full).await?;
        self.ticket.notes.cases = names_of(&template);
        self.ticket.notes.left_out.clone_from(&template.left_out);
        let (ends, mut results) = (ends_of(&base, head), Vec::new());
        for cases in self.batches(&template) {
            let step = Step { stage: Stage::Compare, template: &template, about: &cases[0] };
            let comparison = match self.answer(&step).await {
                Ok(Some((_, answer))) => answer.comparison,
                Ok(None) => {
                    let request = template.narrowed(Question::Compare { ends }, &cases);
                    return Err(self.ask(&step, request, self.ticket.class));
                }
                // Cases that never run must not keep the others from being measured.
                Err(Stop::With(Next::Fail(error))) if error.code == Code::LabFault => continue,
                Err(stop) => return Err(stop),
            };
            match comparison.failures.into_iter().find(|_| comparison.results.is_empty()) {
                Some(failure) if failure.kernel == ends.head && bisects => {
                    self.explain_breakage(&template, &base, head, &cases, failure).await?;
                    return Ok(Next::Close(Outcome::Broken));
                }
                Some(Failure { kernel, kind, summary, .. }) => {
                    let which = if kernel == ends.head { "it" } else { "the release before it" };
                    return Ok(Next::Fail(Error::lab(format!(
                        "{which} fails to {}: {summary}",
                        kind.word()
                    ))));
                }
                None => results.extend(comparison.results),
            }
        }
        if !bisects {
            return Ok(Next::Close(Outcome::Done));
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
