//! A release or a candidate: every case in pairs against the release before it.

use std::ops::ControlFlow::{Break, Continue};

use slowhound_model::error::{Code, Error};
use slowhound_model::finding::{Kind, State, StoredFinding};
use slowhound_model::refs::{Named, Version};
use slowhound_model::request::{Failure, Known, MetricResult, Question, Request, Target};
use slowhound_model::ticket::{Class, Stage, Ticket, TicketOutcome, Trigger};
use slowhound_stats::CommitId;

use super::balance::{Balance, cases_of};
use super::breakage::{Range, failing_cases, total_failure};
use super::subject::{Audit, Difference, Source};
use super::{Flow, Next, Reply, TicketPlanner, TicketStep, ends_of, first_line, names_of};
use crate::triage::facts::Length;
use crate::triage::known::in_force;
use crate::triage::{Action, tree_of};

/// They reach back over a cycle's candidates.
const MAX_OLDER_TAGS: usize = 10;

impl TicketPlanner<'_> {
    /// A task is never interrupted, so its `boots` must not hold the machine for longer than a screening.
    pub(super) fn batches(
        &self,
        template: &Request,
        cases: &[String],
        boots: f64,
    ) -> Vec<Vec<String>> {
        let max = self.lab.settings.screening_seconds();
        let (mut batches, mut spent) = (Vec::<Vec<String>>::new(), 0.0);
        for (case, facts) in cases.iter().filter_map(|case| template.case_facts.get_key_value(case))
        {
            spent += boots * facts.seconds;
            match batches.last_mut().filter(|_| spent <= max) {
                Some(batch) => batch.push(case.clone()),
                None => {
                    batches.push(vec![case.clone()]);
                    spent = boots * facts.seconds;
                }
            }
        }
        batches
    }

    fn releases_before(&self, tag: &str) -> Flow<Vec<Named>> {
        let (mut tags, own) = (self.tags()?, Version::of(tag));
        tags.retain(|other| {
            Version::of(&other.name).is_some_and(|it| !it.is_candidate() && Some(it) < own)
        });
        Continue(tags)
    }

    pub(super) fn measure_release(
        &mut self,
        tag: &str,
        head: &CommitId,
        bisects: bool,
    ) -> Flow<()> {
        if self.ticket.notes.base.is_none() {
            let base = self.lab.facts.base(head, self.releases_before(tag)?)?;
            self.set_base(base.clone());
        }
        let Some((_, base)) = self.ticket.notes.base.clone() else {
            self.actions.push(Action::Log(format!("{tag} has no release before it")));
            return Continue(());
        };
        let template = self.template(tag, Length::Full)?;
        let (cases, range) =
            (names_of(&template), Range { template: &template, base: &base, head });
        self.ticket.notes.cases.clone_from(&cases);
        self.ticket.notes.left_out.clone_from(&template.left_out);
        let (mut results, mut failing, mut broken) = (Vec::new(), Vec::new(), None);
        let (mut unmeasured, mut baseless) = (Vec::<(String, String)>::new(), Vec::new());
        for batch in self.batches(&template, &cases, 2.0) {
            // An older release may take the base's place.
            let about = &format!("{} since {base}", batch[0]);
            let step = TicketStep { stage: Stage::Compare, template: &template, about };
            let asked = match self.reply(&step)? {
                Reply::Answered(asked) => asked,
                Reply::Unasked => {
                    let request =
                        template.narrowed(Question::Compare { ends: ends_of(&base, head) }, &batch);
                    return self.ask(&step, request, self.ticket.class);
                }
                // Cases that never run must not keep the others from being measured.
                Reply::Hopeless(_, error) if error.code == Code::LabFault => {
                    unmeasured.extend(batch.into_iter().map(|case| (case, first_line(error))));
                    continue;
                }
                Reply::Hopeless(_, error) => return Break(Next::Fail(error.clone())),
            };
            results.extend(&asked.answer.comparison.results);
            let [of_base, of_head] = [&base, head].map(|it| failing_cases(asked, it));
            let beyond = |own: &[Failure], other: &[Failure]| {
                Vec::from_iter(
                    own.iter().filter(|own| other.iter().all(|it| it.case != own.case)).cloned(),
                )
            };
            failing.extend(beyond(&of_head, &of_base));
            baseless.extend(beyond(&of_base, &of_head));
            broken = broken.or(total_failure(asked, head)).or(total_failure(asked, &base));
            if broken.is_some_and(|it| it.case.is_none()) {
                break;
            }
        }
        let broken = broken.filter(|_| results.is_empty());
        match broken {
            Some(failure) if !bisects => {
                let is_head = failure.kernel.commit() == Some(head);
                let which = if is_head { "it" } else { "the release before it" };
                return Break(Next::Fail(Error::lab(format!("{which} {}", failure.told()))));
            }
            Some(failure) if failure.kernel.commit() != Some(head) => {
                let next = self.fall_back(self.releases_before(tag)?, failure)?;
                if let Next::Fail(error) = &next {
                    let branch = self.branch_with(tag, head)?;
                    let audit =
                        Audit { label: tag, ..Audit::new(Source::Release, &branch, &base, head) };
                    let untried = self.lab.facts.base(&base, self.releases_before(tag)?)?.as_ref();
                    for case in &cases {
                        let owed = (case, first_line(error));
                        self.book_from_older_base(&audit, &template, owed, untried)?;
                    }
                }
                return Break(next);
            }
            _ if !bisects => return Continue(()),
            _ => {}
        }

        let (branch, effects) =
            (self.branch_with(tag, head)?, self.effects_in(&base, head, &template)?);
        let differences: Vec<Difference> =
            results.iter().map(|result| difference_of(result, &in_force(&effects))).collect();
        let audit = Audit::new(Source::Release, &branch, &base, head);
        let audit = Audit { label: tag, cases: cases_of(&differences), differences, ..audit };
        // First, since each look at git starts the planner over.
        let rechecks = self.rechecks(&template, &branch, head)?;
        self.audit(&audit)?;
        // What could not be measured may hide a loss, which the next base would have too.
        let told = |failure: &Failure| format!("{tag} {}", failure.told());
        if let Some(failure) = broken {
            unmeasured.extend(cases.iter().map(|it| (it.clone(), told(failure))));
            self.explain_total_failure(range, &cases, failure, Vec::new())?;
        }
        for failure in failing.iter().filter(|_| broken.is_none()) {
            unmeasured.extend(failure.case.clone().map(|case| (case, told(failure))));
            self.explain_failing_case(range, failure, Some(Vec::new()))?;
        }
        for (case, reason) in unmeasured {
            self.book_unmeasured(&audit, &case, reason, false)?;
        }
        for failure in &baseless {
            let reason = format!("the release before {tag} {}", failure.told());
            if let Some(case) = &failure.case {
                self.book_from_older_base(&audit, &template, (case, reason), None)?;
            }
        }
        if broken.is_some() {
            return Break(Next::Close(TicketOutcome::Broken));
        }
        self.actions.extend(rechecks);
        Continue(())
    }

    fn book_unmeasured(
        &mut self,
        it: &Audit,
        case: &str,
        reason: String,
        is_due: bool,
    ) -> Flow<()> {
        if self.entry_at(it, case)?.is_none() {
            let mut entry = self.entry_of(it, &Balance::unpaired(case, Vec::new()), &[], reason)?;
            if is_due {
                (entry.searches, entry.retry_at) = (0, self.lab.now);
            }
            self.actions.push(Action::book(entry));
        }
        Continue(())
    }

    /// The base fails a case that the release runs. It is held against the last tag that ran it,
    /// or for want of one against `untried`.
    fn book_from_older_base(
        &mut self,
        it: &Audit,
        template: &Request,
        (case, reason): (&String, String),
        untried: Option<&Named>,
    ) -> Flow<()> {
        let (mut base, mut found) = (it.base, untried);
        for _ in 0..MAX_OLDER_TAGS {
            let Some(older) = self.lab.facts.base(base, self.tags()?)? else { break };
            base = &older.commit;
            let records = self.records(template, std::slice::from_ref(case), [base, it.head])?;
            if records.iter().any(|record| !record.values_of(base).is_empty()) {
                found = Some(older);
                break;
            }
        }
        let Some(Named { commit: base, .. }) = found else { return Continue(()) };
        let audit = Audit { base, cases: Vec::new(), differences: Vec::new(), ..*it };
        self.book_unmeasured(&audit, case, reason, true)
    }

    /// The watched branch that the release is on, or for want of one its tag.
    fn branch_with(&self, tag: &str, commit: &CommitId) -> Flow<String> {
        let tree = self.tree()?;
        let own = self.lab.facts.holders(commit)?.iter().filter(|it| it.tree == tree.name);
        let main = own.min_by_key(|it| !matches!(&*it.branch, "master" | "main"));
        Continue(main.map_or(tag, |it| &it.branch).to_owned())
    }

    /// Each open loss that the release has, unless it was just shown there.
    fn rechecks(&self, template: &Request, branch: &str, head: &CommitId) -> Flow<Vec<Action>> {
        let (lab, tree, mut actions) = (self.lab, self.tree()?.name, Vec::new());
        let is_open = |it: &&StoredFinding| {
            let finding = &it.finding;
            it.lifecycle.state == State::Open
                && (finding.kind(), finding.origin.is_some()) == (Kind::Regression, true)
                && finding.culprit().is_some_and(|it| !it.is_incidental())
                && !it.is_outdated()
        };
        let is_backfill = self.ticket.class == Class::Background;
        for stored in lab.facts.findings()?.iter().filter(|it| !is_backfill && is_open(it)) {
            let (mut is_shown, tested) = (false, stored.finding.tested_tip());
            let shown_at =
                stored.finding.culprit().filter(|it| it.is_shown_at(tested)).map(|_| tested);
            for tip in
                stored.lifecycle.tip_checks.last().map(|it| &it.commit).into_iter().chain(shown_at)
            {
                is_shown |= lab.has(tip, head)?;
            }
            let machine = lab.machine_for(stored)?;
            let is_ours = lab.settings.are_alike(&machine, &template.machine.name);
            if is_ours && !is_shown && lab.first_in(&stored.lifecycle.culprits(), head)?.is_some() {
                let trigger = Trigger::Tip {
                    finding: stored.id,
                    branch: (tree.to_owned(), branch.to_owned()),
                    commit: head.to_owned(),
                };
                let is_private = |it: &&str| lab.settings.tree(it).is_some_and(|it| !it.is_public);
                let tree = tree_of(&stored.finding).filter(is_private).or(Some(tree));
                let ticket = Ticket::new(tree, &machine, trigger, Class::Release, lab.now);
                actions.push(Action::file(ticket));
            }
        }
        Continue(actions)
    }
}

/// Where nothing is known, the verdict has already weighed the noise.
fn difference_of(result: &MetricResult, known: &[Known]) -> Difference {
    let mut difference = Difference::of(result, known);
    if known.iter().all(|it| it.target != Target::of(result)) {
        let (left, is_change) = (&mut difference.left, result.judgement.verdict.is_change());
        left.error = if is_change {
            left.error.min(left.step.abs() / 4.0)
        } else {
            left.error.max(left.step.abs())
        };
    }
    difference
}
