//! Runs a machine's reference kernel, and quarantines the machine if that fails twice.

use tracing::{info, warn};

use super::screening::Screening;
use super::{Length, Next, Settled, Step, Stop, Turn, is_outdated, names_of};
use crate::error::{Error, Result};
use crate::plan::{Answer, Decision, FailureKind, Kernel, Question, Request, Target, Task};
use crate::report::Letter;
use crate::screen::{self, BASE_BOOTS, Health, Quarantine, Reference, Values};
use crate::store::Topic;
use crate::ticket::{Class, Outcome, Stage};
use crate::{clock, mail};

const REFERENCE_CASES: usize = 3;

impl Turn<'_> {
    /// The first base that a machine boots becomes its reference, and those boots what is usual.
    pub(super) async fn adopt_reference(&self, it: &Screening<'_>) -> Result<()> {
        let (store, machine) = (&self.site.store, &self.machine);
        let is_usable = |reference: Reference| self.site.lab.tree(&reference.tree).is_ok();
        let mut usual: Vec<Values> =
            it.records.iter().map(|record| Values::of(record, &it.base)).collect();
        usual.retain(|values| values.values.len() >= BASE_BOOTS);
        let mut cases: Vec<String> =
            usual.iter().map(|values| values.target.case.clone()).collect();
        cases.dedup();
        cases.truncate(REFERENCE_CASES);
        if cases.is_empty() || store.mark::<Health>(machine).await?.reference.is_some_and(is_usable)
        {
            return Ok(());
        }
        usual.retain(|values| cases.contains(&values.target.case));
        let (release, commit) = self.ticket.notes.base.clone().unwrap_or_default();
        let reference = Some(Reference { tree: self.tree()?.name.clone(), release, commit, cases });
        let adopt = |health: &mut Health| {
            (health.reference, health.usual) = (reference, Vec::new());
            health.pass(usual, clock::now());
        };
        store.change_mark(machine, adopt).await
    }

    pub(super) async fn check_machine(&mut self) -> Settled<Next> {
        let (store, machine) = (&self.site.store, self.machine.clone());
        let health: Health = store.mark(&machine).await?;
        let Some(reference) = health.reference.as_ref().filter(|_| self.tree().is_ok()) else {
            return Ok(Next::Close(Outcome::Gone));
        };
        // Whatever keeps the check from running must not keep the machine from all other work.
        let template = self.template(&reference.release, Length::Short).await;
        let template = template.map_err(|error| Stop::With(Next::Fail(error)))?;
        let mut cases = names_of(&template);
        cases.retain(|case| reference.cases.contains(case));
        if cases.is_empty() {
            self.forget_reference().await?;
            return Ok(Next::Close(Outcome::Gone));
        }
        let question =
            Question::Measure { kernel: Kernel::of(&reference.commit, 0), boots: BASE_BOOTS };
        let request = template.narrowed(question, &cases);

        let mut fault = String::new();
        let tries = if health.quarantine.is_some() { 1 } else { 2 };
        for stage in [Stage::Check, Stage::CheckAgain].into_iter().take(tries) {
            let step = Step { stage, template: &template, about: "" };
            let Some(row) = self.rows_of(&step).first().copied() else {
                return Err(self.ask(&step, request, Class::Confirming));
            };
            let tolerance = self.site.lab.settings.serving.health_tolerance_pct;
            let values = self.values_in(row.id, &request).await?;
            match values
                .and_then(|it| screen::fault_in(&health.usual, &it, tolerance).map_or(Ok(it), Err))
            {
                Ok(values) => {
                    let was_sick = health.quarantine.is_some() || stage == Stage::CheckAgain;
                    return Ok(self.pass(values, was_sick).await?);
                }
                Err(reason) => fault = reason,
            }
        }
        if health.quarantine.is_none() {
            warn!("{machine} is quarantined: {fault}");
            let topic =
                Topic { key: format!("quarantine {}", self.ticket.id), finding: None, tree: None };
            mail::tell_owner(self.site.desk(), &topic, Letter::of_quarantine(&machine, &fault))
                .await?;
        }
        let quarantine = Quarantine { since: clock::now(), reason: fault, by_owner: false };
        store
            .change_mark(&machine, |it: &mut Health| _ = it.quarantine.get_or_insert(quarantine))
            .await?;
        Ok(Next::Close(Outcome::Done))
    }

    /// The next base that the machine screens takes its place.
    async fn forget_reference(&self) -> Result<()> {
        self.site.store.change_mark(&self.machine, |it: &mut Health| it.reference = None).await
    }

    /// Samples from a sick machine would make every later head look ordinary.
    async fn pass(&self, values: Vec<Values>, was_sick: bool) -> Result<Next> {
        let first_boot = if was_sick { self.site.store.next_boot().await? } else { 0 };
        let pass = |health: &mut Health| {
            health.pass(values, clock::now());
            health.first_boot = health.first_boot.max(first_boot);
            health.quarantine.take_if(|quarantine| !quarantine.by_owner)
        };
        if self.site.store.change_mark(&self.machine, pass).await?.is_some() {
            info!("{} has passed its check, and is back at work", self.machine);
        }
        Ok(Next::Close(Outcome::Done))
    }

    /// The inner error is the machine's fault.
    async fn values_in(
        &self,
        id: i64,
        request: &Request,
    ) -> Settled<std::result::Result<Vec<Values>, String>> {
        let facts = self.site.store.facts(id).await?;
        let not_the_machines = |error: Error| Err(Stop::With(Next::Fail(error)));
        if let Some(Decision::Halt { error, .. } | Decision::Abandon { error }) =
            facts.decisions.last()
        {
            return match facts.tasks.last().and_then(Task::machine) {
                Some(_) if !is_outdated(&facts) => {
                    Ok(Err(error.message.lines().next().unwrap_or_default().to_owned()))
                }
                _ => not_the_machines(error.clone()),
            };
        }
        let Answer { levels, comparison, .. } = Answer::of(request, &facts);
        match (comparison.failures.first(), comparison.gaps.first()) {
            (Some(failure), _) if failure.kind == FailureKind::Build => {
                // As after a new compiler.
                self.forget_reference().await?;
                return not_the_machines(Error::lab(format!(
                    "it no longer builds: {}",
                    failure.summary
                )));
            }
            (Some(failure), _) => return Ok(Err(failure.summary.clone())),
            (_, Some(gap)) => return Ok(Err(format!("{} {}", gap.case, gap.reason))),
            _ => {}
        }
        let values = levels.into_iter().filter_map(|level| {
            let case =
                request.case(&level.case).filter(|case| request.judges(case, &level.metric))?;
            Some(Values {
                series: request.series_of(case, &request.machine),
                values: facts
                    .boots()
                    .filter_map(|boot| boot.value(&level.case, &level.metric))
                    .collect(),
                target: Target { case: level.case, metric: level.metric },
            })
        });
        Ok(Ok(values.collect()))
    }
}
