//! A new head: one short boot, a second look at what stands out, and pairs only for the suspects.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow::{Break, Continue};

use slowhound_model::costs::has_grown;
use slowhound_model::health::{self, Values};
use slowhound_model::notice::Notice;
use slowhound_model::request::{Failure, FailureKind, Kernel, Known, Profiling, Question, Request};
use slowhound_model::ticket::{Class, Notes, Stage, Ticket, TicketOutcome};
use slowhound_stats::bisect::Graph;
use slowhound_stats::{CommitId, Shift};

use super::balance::cases_of;
use super::breakage::{Range, failing_cases, total_failure};
use super::subject::{Audit, Difference, Source};
use super::{Flow, Next, Reply, TicketPlanner, TicketStep, names_of};
use crate::screen::{self, BASE_BOOTS, Candidate, HEAD_BOOTS, Record, values_of};
use crate::triage::Action;
use crate::triage::facts::{AnsweredRequest, Length};
use crate::triage::known::in_force;

/// So many earlier heads are looked at for one with the same image.
const MAX_TWINS: usize = 8;

pub(super) struct Screening<'a> {
    pub template: Request,
    pub branch: &'a str,
    pub base: CommitId,
    pub head: &'a CommitId,
    pub graph: &'a Graph,
    pub records: Vec<Record>,
    /// The commits whose samples would do for the head, if it had the same image.
    measured: Vec<CommitId>,
}

impl Screening<'_> {
    fn boots_of(&self, commit: &CommitId, case: &str) -> usize {
        screen::boots_of(&self.records, commit, case)
    }

    /// Of the base and the latest commits since, those that have samples of all these cases.
    fn with_samples_of(&self, cases: &[String]) -> Vec<CommitId> {
        let booted = self.records.iter().flat_map(|record| &record.samples);
        let booted = BTreeSet::from_iter(booted.filter_map(|sample| self.graph.find(&sample.0)));
        let since = booted.into_iter().rev().filter(|it| !self.graph.forks().contains(it));
        let has_all = |commit: &&CommitId| cases.iter().all(|case| self.boots_of(commit, case) > 0);
        let latest = since.map(|it| self.graph.hash(it)).filter(has_all).take(MAX_TWINS);
        [&self.base].into_iter().filter(has_all).chain(latest).map(CommitId::clone).collect()
    }

    fn step(&self, stage: Stage) -> TicketStep<'_> {
        let is_of_base = matches!(stage, Stage::Base | Stage::BaseInDoubt | Stage::BaseAgain);
        TicketStep {
            stage,
            template: &self.template,
            about: if is_of_base { &self.base } else { self.head },
        }
    }

    fn differences(&self, known: &[Known]) -> Vec<Difference> {
        let difference = |record: &Record| {
            let shift =
                record.levels(self.template.varies_layouts()).shift(&self.base, self.head)?;
            let left = shift.beyond(Known::sum(known, &record.target));
            Some(Difference { target: record.target.clone(), better: record.better, left })
        };
        self.records.iter().filter_map(difference).collect()
    }

    fn range(&self) -> Range<'_> {
        Range { template: &self.template, base: &self.base, head: self.head }
    }
}

impl<'a> TicketPlanner<'a> {
    pub(super) fn screen(&mut self, branch: &str, head: &CommitId, afresh: bool) -> Flow<()> {
        let Some(mut own) = self.prepare(branch, head)? else {
            return Continue(());
        };
        let mut cases = self.ticket.notes.cases.clone();
        let mut unseen = cases.clone();
        unseen.retain(|case| afresh || own.boots_of(head, case) == 0);
        if !afresh {
            own.measured = own.with_samples_of(&unseen);
        }
        if let Reply::Hopeless(asked, error) = self.reply(&own.step(Stage::Head))? {
            // Every case fails, on a machine that passes its checks.
            let is_explained = self.explain_failing_cases(&own, failing_cases(asked, head))?;
            return Break(match is_explained {
                true => Next::Close(TicketOutcome::Broken),
                false => Next::Fail(error.clone()),
            });
        }
        let mut first = self.boot(&own, Stage::Head, &unseen, 1)?;
        if let Some(failure) = first.and_then(|it| total_failure(it, head)).filter(|it| {
            it.case.is_none() || afresh || cases.iter().all(|case| own.boots_of(head, case) == 0)
        }) {
            let worked = self.heads_that_worked(&own, failure)?;
            if self.explain_total_failure(own.range(), &cases, failure, worked)? {
                return Break(Next::Close(TicketOutcome::Broken));
            }
            first = self.boot(&own, Stage::HeadRetried, &unseen, 1)?;
            if first.and_then(|it| total_failure(it, head)).is_some() {
                let (title, told) = (&self.ticket.title, failure.told());
                let problem = format!("{title} {told}; no commit was shown to be behind that");
                self.actions.push(Action::Warn(problem));
                return Break(Next::Close(TicketOutcome::Broken));
            }
        }
        let failing = first.map(|it| failing_cases(it, head)).unwrap_or_default();
        self.note_mended(&own.template, head, &failing)?;

        // The samples of a commit with the same image are the head's, and so is what they show.
        let twin = match first.and_then(|it| it.answer.twin.as_ref()) {
            Some(twin) if *twin == own.base => return Break(self.hand_over(&own.template)),
            Some(twin) => self.prepare(branch, twin)?,
            None => None,
        };
        let it = twin.as_ref().unwrap_or(&own);
        cases.retain(|case| it.boots_of(it.head, case) > 0);
        let base = self.fill(it, Stage::Base, &cases, BASE_BOOTS)?;
        let is_needed = |_: &&Failure| cases.iter().all(|case| it.boots_of(&it.base, case) == 0);
        if let Some(failure) =
            base.and_then(|asked| total_failure(asked, &it.base)).filter(is_needed)
        {
            let tags = if self.tree()?.base.is_some() { Vec::new() } else { self.tags()? };
            return Break(self.fall_back(tags, failure)?);
        }
        self.adopt_reference(it)?;
        self.weigh(it)?;
        self.file_change_points(it)?;
        self.explain_failing_cases(&own, failing)?;
        Break(self.hand_over(&it.template))
    }

    /// Holds the head against its base, and looks into what the findings do not explain.
    fn weigh(&mut self, it: &Screening) -> Flow<()> {
        let effects = self.effects_in(&it.base, it.head, &it.template)?;
        let differences = it.differences(&in_force(&effects));
        let audit = Audit::new(Source::Screening, it.branch, &it.base, it.head);
        let audit = Audit { cases: cases_of(&differences), differences, ..audit };
        let [odd, suspects, plain] = [Shift::is_odd, Shift::is_suspect, Shift::is_plain]
            .map(|test| self.standing_out(&audit, &effects, test));
        let (mut odd, suspects, plain) = (odd?, suspects?, plain?);
        if !odd.is_empty() {
            self.await_following()?;
        }
        // Exact costs come with the pairs, and a counted boot is hardly ever wild.
        odd.retain(|case| !(it.template.machine.has_plugin && plain.contains(case)));
        self.look_closer(it, &odd, &suspects)?;
        self.audit(&audit)?;
        self.search_for_growth(it, &audit)
    }

    /// Costs by function do not cancel, so one that has grown is looked into where the total is level.
    fn search_for_growth(&self, it: &Screening, audit: &Audit) -> Flow<()> {
        let (template, facts) = (&it.template, self.lab.facts);
        if template.profiling != Profiling::Exact {
            return Continue(());
        }
        let cases = Vec::from_iter(audit.cases.iter().filter_map(|name| template.case(name)));
        let series =
            Vec::from_iter(cases.iter().map(|case| template.series_of(case, &template.machine)));
        let costs_of = |commit: &CommitId| facts.costs::<Next>(series.clone(), commit);
        let (base, now) = (costs_of(&it.base)?, costs_of(it.head)?);
        let mut grown = BTreeMap::<&CommitId, Vec<String>>::new();
        for (place, case) in cases.iter().enumerate() {
            // What had grown by the last head that had the case was looked into then.
            let is_like = |own: &&Ticket| {
                own.notes.base == self.ticket.notes.base && own.notes.cases.contains(&case.name)
            };
            let mut heads =
                self.done_before()?.filter(is_like).filter_map(|own| own.trigger.commit());
            let last = heads
                .find(|own| *own != it.head && it.boots_of(own, &case.name) > 0)
                .unwrap_or(&it.base);
            let boots =
                [base, costs_of(last)?, now].map(|all| all.get(place).map_or(&[][..], |it| it));
            if has_grown(boots, template.min_growth()) {
                let good = if it.graph.has(it.head, last) { last } else { &it.base };
                grown.entry(good).or_default().push(case.name.clone());
            }
        }
        for (good, mut cases) in grown {
            self.await_following()?;
            let full = self.template(it.branch, Length::Full)?;
            let searches = self.searches(&full)?;
            cases.retain(|case| searches.of(case).next().is_none());
            self.search(audit, &searches, (good, it.head), &cases)?;
        }
        Continue(())
    }

    /// None if the head has nothing to be compared with.
    fn prepare<'s>(&mut self, branch: &'s str, head: &'s CommitId) -> Flow<Option<Screening<'s>>>
    where
        'a: 's,
    {
        let title = self.ticket.title.clone();
        let Some(base) = self.base_of(branch, head)? else {
            self.actions
                .push(Action::Log(format!("{title} has no release below it to be compared with")));
            return Continue(None);
        };
        let graph = self.graph(&base, head)?;
        if graph.candidates().is_empty() {
            self.actions.push(Action::Log(format!("{title} has nothing that its base lacks")));
            return Continue(None);
        }
        let template = self.template(branch, Length::Short)?;
        self.ticket.notes.cases.retain(|name| template.case(name).is_some());
        if self.ticket.notes.cases.is_empty() {
            self.ticket.notes.cases = self.choose(&template, &base, head)?;
        }
        let records = self.records(&template, &self.ticket.notes.cases, [&base, head])?;
        let measured = Vec::new();
        Continue(Some(Screening { template, branch, base, head, graph, records, measured }))
    }

    fn choose(&self, template: &Request, base: &CommitId, head: &CommitId) -> Flow<Vec<String>> {
        let (earlier, facts) = (self.done_before()?, self.lab.facts);
        let mut paths = &None;
        if let Some(last) =
            earlier.clone().filter_map(|it| it.trigger.commit()).find(|it| *it != head)
        {
            paths = facts.paths(last, head)?;
        }
        if paths.is_none() {
            paths = facts.paths(base, head)?;
        }
        let (paths, coverage) = (paths.as_deref().unwrap_or_default(), facts.coverage()?);
        let candidate = |name: String| Candidate {
            share: coverage.get(&name).and_then(|it| it.share_of(paths, &template.platform())),
            seconds: template.case_facts.get(&name).map_or(0.0, |facts| facts.seconds),
            last_screened: earlier
                .clone()
                .find(|it| it.notes.cases.contains(&name))
                .map_or(0, |it| it.id.0),
            name,
        };
        let uncovered =
            names_of(template).into_iter().filter(|it| !self.ticket.notes.covered.contains(it));
        let candidates: Vec<Candidate> = uncovered.map(candidate).collect();
        let seconds = self.lab.settings.screening_seconds();
        Continue(screen::choose(&candidates, paths, seconds))
    }

    /// Has the stage's boots made. None if there is no case for it.
    fn boot(
        &self,
        it: &Screening,
        stage: Stage,
        cases: &[String],
        boots: usize,
    ) -> Flow<Option<&'a AnsweredRequest>> {
        let step = it.step(stage);
        match self.reply(&step)? {
            Reply::Answered(asked) => Continue(Some(asked)),
            // Cases that cannot be measured must not keep the others from their verdicts.
            Reply::Hopeless(asked, _) if asked.facts.boots().next().is_some() => {
                Continue(Some(asked))
            }
            Reply::Hopeless(_, error) => Break(Next::Fail(error.clone())),
            Reply::Unasked if cases.is_empty() => Continue(None),
            Reply::Unasked => {
                let question =
                    Question::Measure { kernel: Kernel::of(&step.about.into(), 0), boots };
                let mut request = it.template.narrowed(question, cases);
                if stage == Stage::Head {
                    request.measured.clone_from(&it.measured);
                }
                self.ask(&step, request, self.ticket.class)
            }
        }
    }

    /// Has the stage's kernel booted until it has this many samples of each case.
    fn fill(
        &self,
        it: &Screening,
        stage: Stage,
        cases: &[String],
        wanted: usize,
    ) -> Flow<Option<&'a AnsweredRequest>> {
        let had = |case: &String| it.boots_of(&it.step(stage).about.into(), case);
        let lacking: Vec<String> =
            cases.iter().filter(|case| had(case) < wanted).cloned().collect();
        self.boot(it, stage, &lacking, wanted - lacking.iter().map(had).min().unwrap_or(0))
    }

    /// Single boots are cheaper than pairs, and the base's serve other heads too.
    fn look_closer(&mut self, it: &Screening, odd: &[String], suspects: &[String]) -> Flow<()> {
        // Once the search has begun, its pairs decide.
        if self.has_searched(it.branch)? {
            return Continue(());
        }
        // The pairs that follow are hardly dearer than a third boot, since they run side by side.
        let boots = if it.template.machine.has_plugin { 2 } else { HEAD_BOOTS.0 };
        self.fill(it, Stage::HeadAgain, odd, boots)?;
        let in_doubt: Vec<String> =
            odd.iter().filter(|case| !suspects.contains(case)).cloned().collect();
        self.fill(it, Stage::BaseInDoubt, &in_doubt, HEAD_BOOTS.1)?;
        self.fill(it, Stage::HeadInDoubt, &in_doubt, HEAD_BOOTS.1)?;
        // A real clock drifts.
        if !it.template.machine.counted && self.requests_of(&it.step(Stage::Base))?.is_empty() {
            self.check_drift(it)?;
            self.boot(it, Stage::BaseAgain, suspects, BASE_BOOTS - 1)?;
        }
        Continue(())
    }

    /// Earlier commits that did not fail so.
    fn heads_that_worked(&self, it: &Screening, failure: &Failure) -> Flow<Vec<CommitId>> {
        let mut heads: Vec<CommitId> =
            self.done_before()?.filter_map(|it| it.trigger.commit()).cloned().collect();
        heads.retain(|head| failure.case.as_ref().is_none_or(|case| it.boots_of(head, case) > 0));
        Continue(heads)
    }

    /// Bisects those that may run on the base, and tells the owner of the rest. Returns whether
    /// findings explain them all.
    fn explain_failing_cases(&mut self, it: &Screening, mut failing: Vec<Failure>) -> Flow<bool> {
        let case_of = |failure: &Failure| failure.case.clone().unwrap_or_default();
        let has_run = |case: &str| it.records.iter().any(|record| record.target.case == case);
        // One that has never run may be the lab's fault, so the base is asked only once.
        let base = self.ticket.notes.base.clone();
        let earlier = self.done_before()?.filter(|own| own.notes.base == base);
        let is_new = |case: &String| earlier.clone().all(|own| !own.notes.failing.contains(case));
        let is_kernels = |own: &Failure| own.kind == FailureKind::Boot || has_run(&case_of(own));
        failing.retain(|own| is_kernels(own) || is_new(&case_of(own)));
        let mut is_explained = !failing.is_empty();
        for failure in &failing {
            let (case, worked) = (case_of(failure), self.heads_that_worked(it, failure)?);
            let may_bisect = failure.kind == FailureKind::Boot
                || it.boots_of(&it.base, &case) > 0
                || is_new(&case);
            if self.explain_failing_case(it.range(), failure, may_bisect.then_some(worked))? {
                self.ticket.notes.has_news = true;
                continue;
            }
            is_explained = false;
            // The search has booted the head again, and one failure may have been chance.
            if it.boots_of(it.head, &case) == 0 && is_kernels(failure) {
                let Ticket { title, machine, slot, .. } = &self.ticket;
                let notice = Notice::FailingCase {
                    head: title.clone(),
                    machine: machine.clone(),
                    case: case.clone(),
                    reason: failure.told(),
                };
                self.tell_owner(format!("failing {slot} {case} {}", it.base), notice);
                self.ticket.notes.has_news = true;
            }
        }
        Continue(is_explained)
    }

    /// If the base itself has moved, the machine has.
    fn check_drift(&mut self, it: &Screening) -> Flow<()> {
        if self.ticket.notes.has_doubted_machine
            || !matches!(self.reply(&it.step(Stage::BaseAgain))?, Reply::Answered(_))
        {
            return Continue(());
        }
        let split = |record: &Record| {
            let mut usual = values_of(record, &it.base);
            let values = usual.values.split_off(usual.values.len().checked_sub(BASE_BOOTS - 1)?);
            (usual.values.len() >= BASE_BOOTS).then(|| (usual.clone(), Values { values, ..usual }))
        };
        let (usual, fresh): (Vec<Values>, Vec<Values>) =
            it.records.iter().filter_map(split).unzip();
        if health::fault_in(&usual, &fresh, self.lab.settings.health_tolerance_pct()).is_some() {
            self.actions.push(Action::Check(self.machine.to_owned()));
            self.ticket.notes.has_doubted_machine = true;
            return Break(Next::Again);
        }
        Continue(())
    }

    /// The cases that there was no time for get theirs when the machine has nothing better to do.
    fn hand_over(&self, template: &Request) -> Next {
        let Notes { base, cases, covered, failing, has_news, .. } = self.ticket.notes.clone();
        let covered: BTreeSet<String> = covered.into_iter().chain(cases).collect();
        if template.cases.iter().all(|case| covered.contains(&case.name)) {
            return Next::Close(TicketOutcome::Done);
        }
        let covered = covered.into_iter().collect();
        let notes = Notes { base, covered, failing, has_news, ..Notes::default() };
        let (class, since) = (Class::Background, self.lab.now);
        Next::HandOver(Box::new(Ticket { class, since, notes, ..self.ticket.clone() }))
    }
}
