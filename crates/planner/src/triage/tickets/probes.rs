//! Single boots between two ends, which show the losses that gains hide.

use std::ops::ControlFlow::Continue;

use slowhound_model::request::{Kernel, Question, Request};
use slowhound_model::ticket::Stage;
use slowhound_stats::CommitId;

use super::subject::Audit;
use super::{Flow, TicketPlanner, TicketStep, names_of};
use crate::screen::{BASE_BOOTS, Record, booted, boots_of};
use crate::triage::facts::Length;
use crate::triage::stretches::{ODD, PLAIN, Range, Stretch};

/// A release gets this many probes, each in the middle of its longest stretch. None is spent on a
/// stretch of this few commits.
const PROBES_OF_A_RELEASE: usize = 16;
const SHORTEST_STRETCH: usize = 3;

/// Of a release's stretches that may have a loss, so many get more boots of their ends.
const MAX_SECOND_LOOKS: usize = 16;

/// For each loss that its search has not explained.
const MAX_PROBES: usize = 12;

/// What the stored samples say of the range.
pub(super) struct Survey<'a> {
    pub range: Option<Range<'a>>,
    pub full: Vec<Record>,
    pub short: Vec<Record>,
    pub feels_layout: bool,
}

impl Survey<'_> {
    /// Losses first, and the largest first.
    pub fn stretches(&self, errors: f64) -> Vec<Stretch> {
        let (Some(range), mut all) = (&self.range, Vec::new()) else { return Vec::new() };
        let full: Vec<_> = self.full.iter().map(|it| it.levels(self.feels_layout)).collect();
        all.extend(full.iter().flat_map(|levels| range.stretches(levels, None, errors)));
        for record in
            self.short.iter().filter(|own| self.full.iter().all(|it| it.series != own.series))
        {
            let better = full.iter().find(|it| *it.target == record.target);
            all.extend(range.stretches(&record.levels(self.feels_layout), better, errors));
        }
        all.sort_by(|a, b| {
            b.is_loss().cmp(&a.is_loss()).then(b.left.step.abs().total_cmp(&a.left.step.abs()))
        });
        all
    }

    /// Those that are large, but not plain.
    pub fn losses_in_doubt(&self, min_effect_pct: f64) -> Vec<Stretch> {
        let (plain, mut odd) = (self.stretches(PLAIN), self.stretches(ODD));
        odd.retain(|own| {
            own.is_loss()
                && own.left.is_large(min_effect_pct)
                && !plain.iter().any(|it| (&it.bad, &it.target) == (&own.bad, &own.target))
        });
        odd
    }
}

fn in_cases(template: &Request, cases: &[String]) -> Request {
    template.narrowed(template.question.clone(), cases)
}

impl TicketPlanner<'_> {
    /// A gain and a loss of one size look like nothing until a probe falls between them.
    pub(super) fn probe_loss(&self, full: &Request, case: &String, survey: &Survey) -> Flow<()> {
        let Some(range) = &survey.range else { return Continue(()) };
        let measured = booted(&survey.full, case);
        let is_measured = |commit: &CommitId| measured.contains(commit);
        self.probe(&in_cases(full, std::slice::from_ref(case)), range, is_measured, (1, MAX_PROBES))
    }

    /// Heads that were screened are probes already, and an earlier candidate has had its own.
    pub(super) fn probe_release(&self, it: &Audit, short: &Request, survey: &Survey) -> Flow<()> {
        let Some(range) = &survey.range else { return Continue(()) };

        let mut last = None;
        if let Some(tag) = self.lab.facts.base(it.head, self.tags()?)? {
            let full = self.template(it.label, Length::Full)?;
            let records = self.records(&full, &it.cases, [&tag.commit, it.head])?;
            let was_measured =
                records.iter().any(|record| !record.values_of(&tag.commit).is_empty());
            last = was_measured.then_some(&tag.commit);
        }
        let is_old = |commit: &CommitId| last.is_some_and(|last| range.graph.has(last, commit));
        for cases in self.batches(short, &it.cases, 1.0) {
            let fewest = |commit: &CommitId| {
                cases.iter().map(|case| boots_of(&survey.short, commit, case)).min().unwrap_or(0)
            };
            let measured = Vec::from_iter(cases.iter().map(|case| booted(&survey.short, case)));
            let is_done =
                |commit: &CommitId| measured.iter().all(|it| it.contains(commit)) || is_old(commit);
            if range.next_probe(is_done, SHORTEST_STRETCH).is_some() {
                let own = in_cases(short, &cases);
                // The base's boots show the noise.
                for (end, boots) in [(it.base, BASE_BOOTS), (it.head, 1)] {
                    self.boot_once(Stage::Probe, &own, end, boots.saturating_sub(fewest(end)))?;
                }
                self.probe(&own, range, is_done, (SHORTEST_STRETCH, PROBES_OF_A_RELEASE))?;
            }
        }
        self.look_again(short, survey)
    }

    /// Single boots leave a small loss in the noise. More of them take no build.
    fn look_again(&self, short: &Request, survey: &Survey) -> Flow<()> {
        let mut looks = 0;
        for (id, stage) in self.requests {
            let request = &self.lab.facts.request(*id)?.request;
            if let Question::Measure { kernel: Kernel::Commit(about), boots: 2.. } =
                &request.question
            {
                let template = &in_cases(short, &names_of(request));
                let step = TicketStep { stage: Stage::ProbeAgain, template, about };
                looks += usize::from(*stage == self.key_of(&step));
            }
        }
        let in_doubt = survey.losses_in_doubt(self.min_effect_pct());
        for own in in_doubt.iter().filter(|_| looks < 2 * MAX_SECOND_LOOKS) {
            let template = in_cases(short, std::slice::from_ref(&own.target.case));
            for end in [&own.good, &own.bad] {
                let boots =
                    BASE_BOOTS.saturating_sub(boots_of(&survey.short, end, &own.target.case));
                self.boot_once(Stage::ProbeAgain, &template, end, boots)?;
            }
        }
        Continue(())
    }

    /// Halves the longest stretch. A probe that gives nothing counts all the same.
    fn probe(
        &self,
        template: &Request,
        range: &Range,
        is_measured: impl Fn(&CommitId) -> bool,
        (longest, max): (usize, usize),
    ) -> Flow<()> {
        let mut tried = Vec::new();
        for (id, stage) in self.requests {
            if let Question::Measure { kernel: Kernel::Commit(about), .. } =
                &self.lab.facts.request(*id)?.request.question
                && *stage == self.key_of(&TicketStep { stage: Stage::Probe, template, about })
            {
                tried.push(about);
            }
        }
        let next =
            range.next_probe(|commit| tried.contains(&commit) || is_measured(commit), longest);
        match next.filter(|_| tried.len() < max) {
            Some(commit) => self.boot_once(Stage::Probe, template, range.graph.hash(commit), 1),
            None => Continue(()),
        }
    }

    fn boot_once(
        &self,
        stage: Stage,
        template: &Request,
        commit: &CommitId,
        boots: usize,
    ) -> Flow<()> {
        let step = &TicketStep { stage, template, about: commit };
        if boots == 0 || !self.requests_of(step)?.is_empty() {
            return Continue(());
        }
        let question = Question::Measure { kernel: Kernel::of(commit, 0), boots };
        self.ask(step, Request { question, ..template.clone() }, self.ticket.class)
    }
}
