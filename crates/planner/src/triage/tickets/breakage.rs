//! A head that does not build or boot, or that fails a case, and one that works again.

use std::ops::ControlFlow::Continue;

use slowhound_model::finding::{Event, Finding, Kind, Lifecycle, Shown, State, StoredFinding};
use slowhound_model::request::{Boot, Failure, Question, Request, Task};
use slowhound_model::suite::Status;
use slowhound_model::ticket::Stage;
use slowhound_stats::CommitId;

use super::{Flow, Reply, TicketPlanner, TicketStep, ends_of, names_of};
use crate::triage::Action;
use crate::triage::facts::AnsweredRequest;

#[derive(Clone, Copy)]
pub(super) struct Range<'a> {
    pub template: &'a Request,
    pub base: &'a CommitId,
    pub head: &'a CommitId,
}

/// The kernel's, if that left the request without a sample.
pub(super) fn total_failure<'a>(
    asked: &'a AnsweredRequest,
    commit: &CommitId,
) -> Option<&'a Failure> {
    let comparison = &asked.answer.comparison;
    let is_empty = comparison.results.is_empty() && asked.answer.levels.is_empty();
    comparison.failures.iter().find(|it| is_empty && it.kernel.commit() == Some(commit))
}

/// The cases that gave no sample on the commit, since it crashed in them or they failed on it.
pub(super) fn failing_cases(asked: &AnsweredRequest, commit: &CommitId) -> Vec<Failure> {
    // A crash voids all the runs of its task.
    let is_sound = |task: &&Task| task.boots.iter().all(|boot| boot.failure.is_none());
    let boots = asked.facts.tasks.iter().filter(is_sound).flat_map(|task| &task.boots);
    let own: Vec<&Boot> = boots.filter(|boot| boot.kernel.commit() == Some(commit)).collect();
    let failure = |case: &String| {
        let readings = || own.iter().filter_map(|boot| Some((&boot.kernel, boot.reading(case)?)));
        readings().all(|it| it.1.status == Status::Failed).then_some(())?;
        let mut crashes = asked.answer.comparison.failures.iter();
        let crash =
            crashes.find(|it| it.case.as_ref() == Some(case) && it.kernel.commit() == Some(commit));
        let failed = readings().next().map(|(kernel, it)| {
            Failure::of_case(kernel, case, it.reason.as_deref().unwrap_or_default())
        });
        failed.or(crash.cloned())
    };
    asked.request.cases.iter().filter_map(|case| failure(&case.name)).collect()
}

fn failure_in(finding: &Finding) -> Option<&Failure> {
    if let Shown::Breakage(it) = &finding.shown { Some(&it.failure) } else { None }
}

impl<'a> TicketPlanner<'a> {
    /// Returns whether a finding explains it, be that a new one.
    pub(super) fn explain_total_failure(
        &mut self,
        range: Range,
        cases: &[String],
        failure: &Failure,
        worked: Vec<CommitId>,
    ) -> Flow<bool> {
        // If the good end fails too, it is the lab that is broken.
        let cases = failure.case.as_ref().map_or(cases, std::slice::from_ref);
        self.explain(range, cases, Failure { case: None, ..failure.clone() }, Some(worked))
    }

    /// Likewise. Without the commits on which the case has worked, it is not bisected.
    pub(super) fn explain_failing_case(
        &mut self,
        range: Range,
        failure: &Failure,
        worked: Option<Vec<CommitId>>,
    ) -> Flow<bool> {
        self.explain(range, failure.case.as_slice(), failure.clone(), worked)
    }

    fn explain(
        &mut self,
        range: Range,
        cases: &[String],
        failure: Failure,
        worked: Option<Vec<CommitId>>,
    ) -> Flow<bool> {
        let Range { template, base, head } = range;
        let about = failure.case.clone().unwrap_or_default();
        let step = TicketStep { stage: Stage::Breakage, template, about: &about };
        let asked = match self.reply(&step)? {
            Reply::Hopeless(asked, _) if failure.case.is_some() => Some(asked),
            _ => self.answer(&step)?,
        };
        if let Some(asked) = asked {
            return Continue(asked.answer.breakage.is_some());
        }
        self.await_following()?;
        let mut goods = worked.clone().unwrap_or_default();
        for stored in self.breakages_in(template, head)? {
            let Lifecycle { patches, mended_by, state, .. } = &stored.lifecycle;
            let fixes = patches.iter().filter(|it| it.is_fix).flat_map(|it| &it.commits);
            let fixes: Vec<CommitId> = fixes.chain(mended_by).cloned().collect();
            let is_like = stored.sightings().filter_map(failure_in).any(|it| it.is_like(&failure));
            match self.lab.first_in(&fixes, head)?.filter(|_| *state == State::Fixed) {
                // The search must not find its way back into a stretch that was mended.
                Some(fix) => goods.push(fix.clone()),
                None if *state == State::Fixed && self.is_home_of(stored, template) => {}
                None if is_like => {
                    let (title, told, id) = (&self.ticket.title, failure.told(), stored.id);
                    self.actions
                        .push(Action::Log(format!("{title} {told}, which is finding {id}")));
                    return Continue(true);
                }
                None => {}
            }
        }
        if worked.is_none() {
            return Continue(false);
        }
        let whole = self.graph(base, head)?;
        goods.retain(|good| good != head && whole.has(good, base));
        let good = goods.into_iter().max_by_key(|good| whole.find(good));
        let good = good.as_ref().unwrap_or(base);
        let question = Question::Breakage {
            ends: ends_of(good, head),
            graph: self.graph(good, head)?.clone(),
            failure,
        };
        self.ask(&step, template.narrowed(question, cases), self.confirming())
    }

    fn breakages_in(&self, template: &Request, head: &CommitId) -> Flow<Vec<&'a StoredFinding>> {
        // A broken build is the same on every machine that shares the build settings.
        let bears = |seen: &Finding| {
            failure_in(seen).is_some()
                && seen.build == template.build
                && (seen.kind() == Kind::Build || self.lab.stands_for(&template.machine, seen))
        };
        let mut own = Vec::new();
        for stored in self.lab.facts.findings()?.iter().filter(|it| it.sightings().any(bears)) {
            own.extend(self.lab.first_in(&stored.lifecycle.culprits(), head)?.and(Some(stored)));
        }
        Continue(own)
    }

    fn is_home_of(&self, stored: &StoredFinding, template: &Request) -> bool {
        template.origin.as_ref().is_some_and(|it| self.lab.is_home_of(stored, it))
    }

    /// The head has built and booted, and has run the ticket's cases but for the `failing` ones.
    pub(super) fn note_mended(
        &mut self,
        template: &Request,
        head: &CommitId,
        failing: &[Failure],
    ) -> Flow<()> {
        let notes = &mut self.ticket.notes;
        notes.failing.retain(|case| !notes.cases.contains(case));
        notes.failing.extend(failing.iter().filter_map(|it| it.case.clone()));
        let is_open = |it: &StoredFinding| {
            it.lifecycle.state == State::Open
                && !it.lifecycle.is_owners_word
                && failure_in(&it.finding).is_some()
        };
        if !self.lab.facts.findings()?.iter().any(is_open) {
            return Continue(());
        }
        for stored in self.breakages_in(template, head)?.into_iter().filter(|it| is_open(it)) {
            if self.works_in_spite_of(stored, template)? && self.is_home_of(stored, template) {
                let verb = match stored.finding.kind() {
                    Kind::Test => "passes the case",
                    _ => "builds and boots",
                };
                let reason = format!("{} {verb}", self.ticket.title);
                let fixed = Event::move_to(State::Fixed, reason, self.ticket.tree.as_deref());
                self.record(stored.id, [Event::Mended { commit: head.to_owned() }, fixed]);
            }
        }
        Continue(())
    }

    /// Whether the head has passed every case that the breakage was seen in.
    fn works_in_spite_of(&self, stored: &StoredFinding, template: &Request) -> Flow<bool> {
        if stored.finding.kind() == Kind::Build {
            return Continue(true);
        }
        let mut cases = Vec::new();
        for seen in stored.sightings().filter(|it| self.lab.stands_for(&template.machine, it)) {
            match failure_in(seen).and_then(|it| it.case.clone()) {
                _ if seen.kind() == Kind::Build => {}
                Some(case) => cases.push(case),
                // The crash may need any of the cases that ran then.
                None => cases.extend(names_of(&self.lab.facts.request(seen.request)?.request)),
            }
        }
        let notes = &self.ticket.notes;
        let has_passed = |case: &String| {
            (notes.cases.contains(case) || notes.covered.contains(case))
                && !notes.failing.contains(case)
        };
        // A case that no job has any more cannot be tried, and is no evidence by itself.
        let is_named = failure_in(&stored.finding).is_some_and(|it| it.case.is_some());
        let has_evidence = !is_named || cases.iter().any(has_passed);
        Continue(
            has_evidence && cases.iter().all(|it| has_passed(it) || template.case(it).is_none()),
        )
    }
}
