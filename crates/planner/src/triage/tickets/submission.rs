//! A submission on one machine: its head against its base, and then whatever names the patch.

use std::ops::ControlFlow::{Break, Continue};

use slowhound_model::costs::may_act_from_afar;
use slowhound_model::error::{Code, Result};
use slowhound_model::id::{FindingId, SubmissionId};
use slowhound_model::request::{
    Answer, CONFIRMING_PAIRS, Failure, Kernel, Profiling, Question, Request, Scope,
};
use slowhound_model::submission::{Aim, Submission, Submitted};
use slowhound_model::ticket::Stage;
use slowhound_stats::{CommitId, Verdict};

use super::breakage::{failing_cases, total_failure};
use super::{Flow, Next, TicketPlanner, TicketStep, ends_of, names_of};
use crate::triage::facts::{AnsweredRequest, DraftSpec};

fn or_fail<T: Clone>(outcome: &Result<T>) -> Flow<T> {
    match outcome {
        Ok(value) => Continue(value.clone()),
        Err(error) if error.code == Code::BadInput => Break(Next::Fail(error.clone())),
        Err(error) => Break(Next::Stall(error.clone())),
    }
}

impl<'a> TicketPlanner<'a> {
    pub(super) fn test_submission(&mut self, id: SubmissionId) -> Flow<()> {
        let submission = self.lab.facts.submission(id)?;
        self.ticket.notes.base = Some(("its base".to_owned(), submission.base.commit.clone()));
        match &submission.aim {
            Aim::Review { each, by_coverage, .. } => self.review(submission, *each, *by_coverage),
            Aim::Fix { finding, good, bad } => self.test_fix(submission, *finding, [bad, good]),
            Aim::Rerun { finding, .. } => self.rerun(submission, *finding),
        }
    }

    fn answered(&self, stage: Stage, request: Request) -> Flow<&'a AnsweredRequest> {
        let step = TicketStep { stage, template: &request, about: "" };
        self.answer(&step)?
            .map_or_else(|| self.ask(&step, request.clone(), self.ticket.class), Continue)
    }

    /// Where the jobs take longer than a screen may, a case is left out if it was counted here and
    /// runs no file that the series changes. A header or a Makefile may act on any case.
    fn cases_for(&mut self, submission: &Submission, all: &Request) -> Flow<Vec<String>> {
        let (facts, mut cases) = (self.lab.facts, names_of(all));
        let seconds: f64 = all.case_facts.values().map(|it| it.seconds).sum();
        if self.ticket.notes.cases.is_empty()
            && seconds > self.lab.settings.screening_seconds()
            && let Some(paths) = facts.paths(&submission.base.commit, &submission.head)?
            && !paths.iter().any(|it| may_act_from_afar(it))
        {
            let coverage = facts.coverage()?;
            let may_run = |case: &&String| {
                coverage.get(*case).and_then(|it| it.share_of(paths, &all.platform())) != Some(0.0)
            };
            self.ticket.notes.cases = cases.iter().filter(may_run).cloned().collect();
        }
        // The choice is kept, since later boots change the coverage.
        if cases.iter().any(|it| self.ticket.notes.cases.contains(it)) {
            cases.retain(|it| self.ticket.notes.cases.contains(it));
        }
        self.ticket.notes.cases.clone_from(&cases);
        Continue(cases)
    }

    fn review(&mut self, submission: &Submission, each: bool, by_coverage: bool) -> Flow<()> {
        let (base, head, facts) = (&submission.base.commit, &submission.head, self.lab.facts);
        let (ends, graph) = (ends_of(base, head), or_fail(facts.graph(base, head)?)?);
        let question = Question::Bisect {
            ends: ends.clone(),
            graph: graph.clone(),
            scope: Scope::Regressions,
            alert: None,
        };
        let spec =
            DraftSpec::Submission { submission: submission.id, machine: self.machine.to_owned() };
        let mut whole = Request { question, ..or_fail(facts.draft(spec)?)? };
        if by_coverage {
            let (cases, left_out) = (self.cases_for(submission, &whole)?, whole.left_out.clone());
            whole = Request { left_out, ..whole.narrowed(whole.question.clone(), &cases) };
        }
        let asked = self.answered(Stage::Bisect, whole.clone())?;

        let another = |question, cases: &[String]| Request {
            profiling: Profiling::Off,
            ..whole.narrowed(question, cases)
        };
        let (all, of_base) = (names_of(&whole), failing_cases(asked, base));
        let is_new = |own: &Failure| of_base.iter().all(|it| it.case != own.case);
        let total = total_failure(asked, head).filter(|it| it.case.is_none()).cloned();
        if total_failure(asked, base).is_some() {
            return Continue(());
        }
        let mut failures = match total {
            Some(failure) => vec![failure],
            None => Vec::from_iter(failing_cases(asked, head).into_iter().filter(is_new)),
        };
        // A head that runs no case at all has one cause, as a rule.
        failures.truncate(if total_failure(asked, head).is_some() { 1 } else { usize::MAX });
        for failure in &failures {
            let cases = failure.case.clone().map_or(all.clone(), |case| vec![case]);
            let (ends, graph, failure) = (ends.clone(), graph.clone(), failure.clone());
            let request = another(Question::Breakage { ends, graph, failure }, &cases);
            self.answered(Stage::Breakage, request)?;
        }
        if !failures.is_empty() {
            return Continue(());
        }
        if each && submission.commits.len() > 1 {
            let uncompiled = facts.uncompiled(asked.id)?;
            for commit in submission.commits.iter().filter(|it| !uncompiled.contains(&it.hash)) {
                let ends = ends_of(&commit.parent, &commit.hash);
                let own =
                    self.answered(Stage::Compare, another(Question::Compare { ends }, &all))?;
                self.check_patch(commit, &own.answer, &asked.answer, &whole)?;
            }
        }
        Continue(())
    }

    /// A loss that the series as a whole does not show still gets the checks before blame.
    fn check_patch(
        &self,
        commit: &Submitted,
        own: &Answer,
        series: &Answer,
        whole: &Request,
    ) -> Flow<()> {
        let is_blamed = series.culprits.iter().any(|it| it.suspect.commit() == Some(&commit.hash));
        let losses =
            own.comparison.results.iter().filter(|it| it.judgement.verdict == Verdict::Regression);
        let mut cases = Vec::from_iter(losses.map(|it| it.case.clone()));
        cases.dedup();
        if !is_blamed && !cases.is_empty() {
            let graph = or_fail(self.lab.facts.graph(&commit.parent, &commit.hash)?)?;
            let ends = ends_of(&commit.parent, &commit.hash);
            let question = Question::Bisect { ends, graph, scope: Scope::Regressions, alert: None };
            self.answered(Stage::Bisect, whole.narrowed(question, &cases))?;
        }
        Continue(())
    }

    fn rerun(&self, submission: &Submission, finding: FindingId) -> Flow<()> {
        let question =
            Question::Compare { ends: ends_of(&submission.base.commit, &submission.head) };
        let request =
            self.request_for(self.lab.facts.finding(finding)?, question, Some(submission.id))?;
        self.answered(Stage::Compare, or_fail(&request)?)?;
        Continue(())
    }

    /// Both `others` are booted anew, so that the three stand side by side.
    fn test_fix(
        &self,
        submission: &Submission,
        finding: FindingId,
        others: [&CommitId; 2],
    ) -> Flow<()> {
        let (stored, fixed) = (self.lab.facts.finding(finding)?, &submission.head);
        let questions = match stored.finding.shown.result() {
            Some(_) => {
                others.map(|other| Question::Compare { ends: ends_of(other, fixed) }).to_vec()
            }
            None => {
                vec![Question::Measure { kernel: Kernel::of(fixed, 0), boots: CONFIRMING_PAIRS }]
            }
        };
        for question in questions {
            let request = or_fail(&self.request_for(stored, question, Some(submission.id))?)?;
            if self.answered(Stage::Compare, request)?.answer.comparison.results.is_empty() {
                break;
            }
        }
        Continue(())
    }
}
