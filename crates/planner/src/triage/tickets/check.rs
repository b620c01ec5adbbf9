//! Runs a machine's reference kernel, and quarantines the machine if that fails twice.

use std::ops::ControlFlow::{Break, Continue};

use slowhound_model::error::Error;
use slowhound_model::health::{self, HealthChange, Reference, Values};
use slowhound_model::id::BootId;
use slowhound_model::notice::Notice;
use slowhound_model::request::{FailureKind, Kernel, Level, Question, Target, Task};
use slowhound_model::ticket::{Class, Stage, TicketOutcome};

use super::screening::Screening;
use super::{Flow, Next, TicketPlanner, TicketStep, first_line, names_of};
use crate::screen::{BASE_BOOTS, values_of};
use crate::triage::Action;
use crate::triage::facts::{AnsweredRequest, Length};

const REFERENCE_CASES: usize = 3;

impl TicketPlanner<'_> {
    fn change_health(&mut self, change: HealthChange) {
        self.actions.push(Action::Change(self.machine.to_owned(), change));
    }

    /// The first base that a machine boots becomes its reference, and those boots what is usual.
    pub(super) fn adopt_reference(&mut self, it: &Screening) -> Flow<()> {
        let reference = &self.lab.facts.health(self.machine)?.reference;
        if reference.as_ref().is_some_and(|it| self.lab.settings.tree(&it.tree).is_some()) {
            return Continue(());
        }
        let mut usual: Vec<Values> =
            it.records.iter().map(|record| values_of(record, &it.base)).collect();
        usual.retain(|values| values.values.len() >= BASE_BOOTS);
        let mut cases: Vec<String> =
            usual.iter().map(|values| values.target.case.clone()).collect();
        cases.dedup();
        cases.truncate(REFERENCE_CASES);
        usual.retain(|values| cases.contains(&values.target.case));
        let (tree, (release, commit)) =
            (self.tree()?.name.to_owned(), self.ticket.notes.base.clone().unwrap_or_default());
        if !cases.is_empty() {
            let reference = Reference { tree, release, commit, cases };
            self.change_health(HealthChange::Adopt(reference, usual));
        }
        Continue(())
    }

    pub(super) fn check_machine(&mut self) -> Flow<()> {
        let (health, machine) = (self.lab.facts.health(self.machine)?, self.machine);
        let Some(reference) = &health.reference else {
            return Break(Next::Close(TicketOutcome::Gone));
        };
        // Whatever keeps the check from running must not keep the machine from all other work.
        let template =
            self.template(&reference.release, Length::Short).map_break(|next| match next {
                Next::Stall(error) => Next::Fail(error),
                next => next,
            })?;
        let mut cases = names_of(&template);
        cases.retain(|case| reference.cases.contains(case));
        if cases.is_empty() {
            self.change_health(HealthChange::ForgetReference);
            return Break(Next::Close(TicketOutcome::Gone));
        }

        let mut fault = String::new();
        let tries = if health.quarantine.is_some() { 1 } else { 2 };
        for stage in [Stage::Check, Stage::CheckAgain].into_iter().take(tries) {
            let step = TicketStep { stage, template: &template, about: "" };
            let Some(asked) = self.requests_of(&step)?.pop() else {
                let kernel = Kernel::of(&reference.commit, 0);
                let question = Question::Measure { kernel, boots: BASE_BOOTS };
                return self.ask(&step, template.narrowed(question, &cases), Class::Confirming);
            };
            let tolerance = self.lab.settings.health_tolerance_pct();
            let values = self.values_in(asked)?;
            match values
                .and_then(|it| health::fault_in(&health.usual, &it, tolerance).map_or(Ok(it), Err))
            {
                Ok(values) => {
                    // Samples from a sick machine would make every later head look ordinary.
                    let was_sick = health.quarantine.is_some() || stage == Stage::CheckAgain;
                    let first_boot =
                        if was_sick { *self.lab.facts.next_boot()? } else { BootId(0) };
                    self.change_health(HealthChange::Pass { values, first_boot });
                    if health.quarantine.as_ref().is_some_and(|it| !it.by_owner) {
                        self.actions.push(Action::Log(format!(
                            "{machine} has passed its check, and is back at work"
                        )));
                    }
                    return Continue(());
                }
                Err(reason) => fault = reason,
            }
        }
        if health.quarantine.is_none() {
            self.actions.push(Action::Warn(format!("{machine} is quarantined: {fault}")));
            let notice = Notice::Quarantine { machine: machine.to_owned(), reason: fault.clone() };
            self.tell_owner(format!("quarantine {}", self.ticket.id), notice);
        }
        self.change_health(HealthChange::Quarantine(fault));
        Continue(())
    }

    /// The error is the machine's fault.
    fn values_in(
        &mut self,
        AnsweredRequest { request, facts, answer, .. }: &AnsweredRequest,
    ) -> Flow<Result<Vec<Values>, String>> {
        if let Some(error) = facts.error() {
            return match facts.tasks.last().and_then(Task::machine) {
                Some(_) if !facts.is_outdated() => Continue(Err(first_line(error))),
                _ => Break(Next::Fail(error.clone())),
            };
        }
        match (answer.comparison.failures.first(), answer.comparison.gaps.first()) {
            // As after a new compiler. The next base that the machine screens takes its place.
            (Some(failure), _) if failure.kind == FailureKind::Build => {
                self.change_health(HealthChange::ForgetReference);
                let problem = format!("it no longer builds: {}", failure.summary);
                return Break(Next::Fail(Error::lab(problem)));
            }
            (Some(failure), _) => return Continue(Err(failure.summary.clone())),
            (_, Some(gap)) => return Continue(Err(format!("{} {}", gap.case, gap.reason))),
            _ => {}
        }
        let values = |Level { case, metric, .. }: &Level| {
            let own = request.case(case).filter(|own| request.judges(own, metric))?;
            Some(Values {
                series: request.series_of(own, &request.machine),
                values: facts.boots().filter_map(|boot| boot.value(case, metric)).collect(),
                target: Target { case: case.clone(), metric: metric.clone() },
            })
        };
        Continue(Ok(answer.levels.iter().filter_map(values).collect()))
    }
}
