//! Single boots between two ends, which show the losses that gains hide.

use std::ops::ControlFlow::Continue;

use slowhound_model::request::{Kernel, Question, Request};
use slowhound_model::ticket::Stage;
use slowhound_stats::{CommitId, log_of};

use super::subject::Audit;
use super::{Flow, TicketPlanner, TicketStep, names_of};
use crate::screen::{BASE_BOOTS, Record};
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
}

fn boots_of(records: &[Record], commit: &CommitId, case: &str) -> usize {
    let own = records.iter().filter(|record| record.target.case == case);
    own.map(|record| record.values_of(commit).len()).max().unwrap_or(0)
}

impl TicketPlanner<'_> {
    /// A gain and a loss of one size look like nothing until a probe falls between them.
    pub(super) fn probe_loss(&self, full: &Request, case: &String, survey: &Survey) -> Flow<()> {
        let is_measured = |commit: &CommitId| boots_of(&survey.full, commit, case) > 0;
        self.probe(
            full,
            std::slice::from_ref(case),
            survey.range.as_ref(),
            is_measured,
            (1, MAX_PROBES),
        )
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
            last = range.graph.find(&tag.commit).filter(|_| was_measured);
        }
        let is_old = |commit: &CommitId| {
            last.zip(range.graph.find(commit))
                .is_some_and(|(last, it)| range.graph.contains(last, it))
        };
        for cases in self.batches(short, &it.cases, 1.0) {
            let fewest = |commit: &CommitId| {
                cases.iter().map(|case| boots_of(&survey.short, commit, case)).min().unwrap_or(0)
            };
            let is_done = |commit: &CommitId| is_old(commit) || fewest(commit) > 0;
            if range.next_probe(is_done, SHORTEST_STRETCH).is_some() {
                // The base's boots show the noise.
                for (end, boots) in [(it.base, BASE_BOOTS), (it.head, 1)] {
                    self.boot_probe(short, &cases, end, boots.saturating_sub(fewest(end)))?;
                }
                self.probe(
                    short,
                    &cases,
                    Some(range),
                    is_done,
                    (SHORTEST_STRETCH, PROBES_OF_A_RELEASE),
                )?;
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
                let template = &short.narrowed(short.question.clone(), &names_of(request));
                looks += usize::from(
                    *stage
                        == self.key_of(&TicketStep { stage: Stage::ProbeAgain, template, about }),
                );
            }
        }
        let (plain, least) = (survey.stretches(PLAIN), 2.0 * log_of(self.min_effect_pct()));
        let is_in_doubt = |own: &&Stretch| {
            own.is_loss()
                && own.left.step.abs() >= least
                && !plain.iter().any(|it| (&it.bad, &it.target) == (&own.bad, &own.target))
        };
        for own in survey
            .stretches(ODD)
            .iter()
            .filter(is_in_doubt)
            .filter(|_| looks < 2 * MAX_SECOND_LOOKS)
        {
            let template =
                short.narrowed(short.question.clone(), std::slice::from_ref(&own.target.case));
            for end in [&own.good, &own.bad] {
                let step = TicketStep { stage: Stage::ProbeAgain, template: &template, about: end };
                self.boot_once(
                    &step,
                    BASE_BOOTS.saturating_sub(boots_of(&survey.short, end, &own.target.case)),
                )?;
            }
        }
        Continue(())
    }

    /// Halves the longest stretch. A probe that gives nothing counts all the same.
    fn probe(
        &self,
        template: &Request,
        cases: &[String],
        range: Option<&Range>,
        is_measured: impl Fn(&CommitId) -> bool,
        (longest, max): (usize, usize),
    ) -> Flow<()> {
        let (Some(range), mut tried) = (range, Vec::new()) else { return Continue(()) };
        let own = template.narrowed(template.question.clone(), cases);
        for (id, stage) in self.requests {
            if let Question::Measure { kernel: Kernel::Commit(commit), .. } =
                &self.lab.facts.request(*id)?.request.question
                && *stage
                    == self.key_of(&TicketStep {
                        stage: Stage::Probe,
                        template: &own,
                        about: commit,
                    })
            {
                tried.push(commit);
            }
        }
        let next =
            range.next_probe(|commit| tried.contains(&commit) || is_measured(commit), longest);
        match next.filter(|_| tried.len() < max) {
            Some(commit) => self.boot_probe(template, cases, range.graph.hash(commit), 1),
            None => Continue(()),
        }
    }

    fn boot_probe(
        &self,
        template: &Request,
        cases: &[String],
        commit: &CommitId,
        boots: usize,
    ) -> Flow<()> {
        let own = template.narrowed(template.question.clone(), cases);
        self.boot_once(&TicketStep { stage: Stage::Probe, template: &own, about: commit }, boots)
    }

    fn boot_once(&self, step: &TicketStep, boots: usize) -> Flow<()> {
        if boots == 0 || !self.requests_of(step)?.is_empty() {
            return Continue(());
        }
        let question = Question::Measure { kernel: Kernel::of(&step.about.into(), 0), boots };
        self.ask(step, Request { question, ..step.template.clone() }, self.ticket.class)
    }
}
