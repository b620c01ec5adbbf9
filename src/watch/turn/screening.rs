//! A new head: one short boot, a second look at what stands out, and pairs only for the suspects.

use std::collections::BTreeSet;

use tracing::{info, warn};

use super::suspects::{Shifts, cases_of};
use super::{Length, Next, Settled, Step, Stop, Turn, names_of};
use crate::bisect::Graph;
use crate::error::{Error, Result};
use crate::mail;
use crate::plan::{Failure, Gap, Kernel, Known, Question, Request};
use crate::report::Letter;
use crate::screen::{self, BASE_BOOTS, Candidate, HEAD_BOOTS, Record, Shift, Values};
use crate::store::Topic;
use crate::suite::Status;
use crate::ticket::{Class, Notes, Outcome, Stage, Ticket};
use crate::watch::health;

/// So many releases in a row may fail before a head is given up.
const MOST_BASES: usize = 3;

/// So many earlier heads are looked at for one with the same image.
const MOST_TWINS: usize = 8;

/// An earlier head serves as the good end if the step since is this many of its errors.
const PLAINLY_GOOD: f64 = 4.0;

pub(super) struct Screening<'a> {
    pub template: Request,
    pub branch: &'a str,
    pub base: String,
    pub head: &'a str,
    pub graph: Graph,
    pub records: Vec<Record>,
    /// The commits whose samples would do for the head, if it had the same image.
    measured: Vec<String>,
}

impl Screening<'_> {
    /// The most that any of the case's metrics has.
    fn boots_of(&self, commit: &str, case: &str) -> usize {
        let own = self.records.iter().filter(|record| record.target.case == case);
        own.map(|record| record.values_of(commit).len()).max().unwrap_or(0)
    }

    /// Of the base and the latest commits since, those that have samples of all these cases.
    fn with_samples_of(&self, cases: &[String]) -> Vec<String> {
        let booted = self.records.iter().flat_map(|record| &record.samples);
        let booted = BTreeSet::from_iter(booted.filter_map(|sample| self.graph.find(&sample.0)));
        let since = booted.into_iter().rev().filter(|it| !self.graph.forks().contains(it));
        let has_all = |commit: &&str| cases.iter().all(|case| self.boots_of(commit, case) > 0);
        let latest = since.map(|it| self.graph.hash(it)).filter(has_all).take(MOST_TWINS);
        [&*self.base].into_iter().filter(has_all).chain(latest).map(str::to_owned).collect()
    }

    fn step<'a>(&'a self, stage: Stage) -> Step<'a> {
        let is_of_base = matches!(stage, Stage::Base | Stage::BaseInDoubt | Stage::BaseAgain);
        Step {
            stage,
            template: &self.template,
            about: if is_of_base { &self.base } else { self.head },
        }
    }

    fn shifts_at(&self, commit: &str, known: &[Known]) -> Shifts {
        let shift = |record: &Record| {
            let shift = record.shift(&self.base, commit, self.template.varies_layouts())?;
            Some((record.target.clone(), shift.beyond(Known::sum(known, &record.target))))
        };
        self.records.iter().filter_map(shift).collect()
    }
}

impl Turn<'_> {
    pub(super) async fn screen(&mut self, branch: &str, head: &str, afresh: bool) -> Settled<Next> {
        let Some(mut it) = self.prepare(branch, head).await? else {
            return Ok(Next::Close(Outcome::Done));
        };
        let mut cases = self.ticket.notes.cases.clone();
        let mut unseen = cases.clone();
        unseen.retain(|case| afresh || it.boots_of(head, case) == 0);
        if !afresh {
            it.measured = it.with_samples_of(&unseen);
        }
        if let Some(failure) = self.boot(&it, Stage::Head, &unseen, 1).await? {
            let problem = format!(
                "{} fails to {}: {}",
                self.ticket.title,
                failure.kind.word(),
                failure.summary
            );
            if self.explain_breakage(&it.template, &it.base, head, &cases, failure).await? {
                return Ok(Next::Close(Outcome::Broken));
            }
            if self.boot(&it, Stage::HeadRetried, &unseen, 1).await?.is_some() {
                warn!("{problem}; no commit was shown to be behind that");
                return Ok(Next::Close(Outcome::Broken));
            }
        }
        self.report_failing_cases(&it).await?;
        self.note_mended(&it.template, head).await?;

        // The samples of a commit with the same image are the head's, and so is what they show.
        let twin = self.answer(&it.step(Stage::Head)).await?.and_then(|answer| answer.1.twin);
        let it = match &twin {
            Some(twin) => self.prepare(branch, twin).await?,
            None => Some(it),
        };
        let Some(it) = it else {
            return Ok(Next::Close(Outcome::Done));
        };
        cases.retain(|case| it.boots_of(it.head, case) > 0);
        if let Some(failure) = self.fill(&it, Stage::Base, &cases, BASE_BOOTS).await? {
            return self.fall_back(&it, failure).await;
        }
        self.adopt_reference(&it).await?;

        let known = match afresh {
            true => Vec::new(),
            false => self.site.known_in(&it.graph, &it.base, &it.template).await?,
        };
        let shifts = it.shifts_at(it.head, &known);
        let earlier =
            if afresh { Vec::new() } else { self.earlier_leftovers(it.head, &shifts).await? };
        let suspects = self.standing_out(&shifts, &earlier, Shift::is_suspect);
        let odd = cases_of(&self.standing_out(&shifts, &earlier, Shift::is_odd));
        self.look_closer(&it, &odd, &cases_of(&suspects)).await?;
        if !suspects.is_empty() && !self.has_bisected(&it.template).await? {
            let good = self.last_good(&it, &suspects, &known).await?;
            return Err(self
                .bisect(&it.template, (&good, head), &cases_of(&suspects), afresh)
                .await?);
        }
        self.note_leftovers(&shifts, &earlier);
        self.file_change_points(&it).await?;
        Ok(self.hand_over(&it.template))
    }

    /// None if the head has nothing to be compared with.
    async fn prepare<'a>(
        &mut self,
        branch: &'a str,
        head: &'a str,
    ) -> Result<Option<Screening<'a>>> {
        let Some(base) = self.base_of(branch, head).await? else {
            info!("{} has no release below it to be compared with", self.ticket.title);
            return Ok(None);
        };
        let graph = self.site.mirror.graph(&base, head).await?;
        if graph.candidates().is_empty() {
            info!("{} has nothing that its base lacks", self.ticket.title);
            return Ok(None);
        }
        let template = self.template(branch, Length::Short).await?;
        self.ticket.notes.cases.retain(|name| template.case(name).is_some());
        if self.ticket.notes.cases.is_empty() {
            self.ticket.notes.cases = self.choose(&template, &base, head).await?;
        }
        let records = self.records(&template, &self.ticket.notes.cases, [&base, head]).await?;
        Ok(Some(Screening { template, branch, base, head, graph, records, measured: Vec::new() }))
    }

    async fn choose(&self, template: &Request, base: &str, head: &str) -> Result<Vec<String>> {
        let earlier = self.done_before().await?;
        let candidate = |name: String| Candidate {
            seconds: template.case_facts.get(&name).map_or(0.0, |facts| facts.seconds),
            last_turn: earlier
                .iter()
                .find(|it| it.notes.cases.contains(&name))
                .map_or(0, |it| it.id),
            name,
        };
        let uncovered =
            names_of(template).into_iter().filter(|it| !self.ticket.notes.covered.contains(it));
        let last_heads = earlier.iter().filter_map(|it| it.duty.commit()).filter(|it| *it != head);
        let last_head =
            self.site.mirror.existing(last_heads.take(1).map(str::to_owned).collect()).await?;
        let paths =
            self.site.mirror.changed_paths(last_head.first().map_or(base, |it| it), head).await?;
        let seconds = self.site.lab.settings.serving.screening_time.as_secs_f64();
        Ok(screen::choose(&uncovered.map(candidate).collect::<Vec<_>>(), &paths, seconds))
    }

    /// Has the stage's boots made, unless there is no case for it. Returns its kernel's failure.
    async fn boot(
        &self,
        it: &Screening<'_>,
        stage: Stage,
        cases: &[String],
        boots: usize,
    ) -> Settled<Option<Failure>> {
        let step = it.step(stage);
        match self.answer(&step).await? {
            Some((_, answer)) => Ok(answer.comparison.failures.into_iter().next()),
            None if cases.is_empty() => Ok(None),
            None => {
                let question = Question::Measure { kernel: Kernel::of(step.about, 0), boots };
                let mut request = it.template.narrowed(question, cases);
                if stage == Stage::Head {
                    request.measured.clone_from(&it.measured);
                }
                Err(self.ask(&step, request, self.ticket.class))
            }
        }
    }

    /// Has the stage's kernel booted until it has this many samples of each case.
    async fn fill(
        &self,
        it: &Screening<'_>,
        stage: Stage,
        cases: &[String],
        wanted: usize,
    ) -> Settled<Option<Failure>> {
        let had = |case: &String| it.boots_of(it.step(stage).about, case);
        let lacking: Vec<String> =
            cases.iter().filter(|case| had(case) < wanted).cloned().collect();
        self.boot(it, stage, &lacking, wanted - lacking.iter().map(had).min().unwrap_or(0)).await
    }

    /// Single boots are cheaper than pairs, and the base's serve other heads too.
    async fn look_closer(
        &mut self,
        it: &Screening<'_>,
        odd: &[String],
        suspects: &[String],
    ) -> Settled<()> {
        self.fill(it, Stage::HeadAgain, odd, HEAD_BOOTS.0).await?;
        let in_doubt: Vec<String> =
            odd.iter().filter(|case| !suspects.contains(case)).cloned().collect();
        self.fill(it, Stage::BaseInDoubt, &in_doubt, HEAD_BOOTS.1).await?;
        self.fill(it, Stage::HeadInDoubt, &in_doubt, HEAD_BOOTS.1).await?;
        // A real clock drifts.
        if !it.template.machine.counted && self.rows_of(&it.step(Stage::Base)).is_empty() {
            self.check_drift(it).await?;
            self.boot(it, Stage::BaseAgain, suspects, BASE_BOOTS - 1).await?;
        }
        Ok(())
    }

    /// Those that fail on the head, and have run on other kernels.
    async fn report_failing_cases(&self, it: &Screening<'_>) -> Settled<()> {
        let (site, Ticket { title, machine, tree, slot, .. }) = (self.site, &*self.ticket);
        let gaps = self.answer(&it.step(Stage::Head)).await?.map(|it| it.1.comparison.gaps);
        for Gap { case, reason } in gaps.unwrap_or_default() {
            let has_run = it.records.iter().any(|record| record.target.case == case);
            if has_run
                && it.boots_of(it.head, &case) == 0
                && reason.starts_with(Status::Failed.word())
            {
                let topic = Topic {
                    key: format!("failing {slot} {case} {}", it.base),
                    finding: None,
                    tree: tree.clone(),
                };
                let letter = Letter::of_failing_case(title, machine, &case, &reason);
                mail::tell_owner(site.desk(), &topic, letter).await?;
            }
        }
        Ok(())
    }

    /// The head works and its base does not, so the release before that takes its place.
    async fn fall_back(&mut self, it: &Screening<'_>, failure: Failure) -> Settled<Next> {
        let name = self.ticket.notes.base.clone().unwrap_or_default().0;
        let problem =
            format!("its base, {name}, fails to {}: {}", failure.kind.word(), failure.summary);
        let earlier = self.site.mirror.base_of(&it.base, &self.tags().await?).await?;
        if earlier.is_none() || self.tree()?.base.is_some() || self.rows.len() > MOST_BASES {
            return Ok(Next::Fail(Error::lab(problem)));
        }
        warn!("{}: {problem}", self.ticket.title);
        self.set_base(earlier).await?;
        Ok(Next::Again)
    }

    /// If the base itself has moved, the machine has.
    async fn check_drift(&mut self, it: &Screening<'_>) -> Settled<()> {
        if self.ticket.notes.has_doubted_machine
            || self.answer(&it.step(Stage::BaseAgain)).await?.is_none()
        {
            return Ok(());
        }
        let split = |record: &Record| {
            let mut usual = Values::of(record, &it.base);
            let values = usual.values.split_off(usual.values.len().checked_sub(BASE_BOOTS - 1)?);
            (usual.values.len() >= BASE_BOOTS).then(|| (usual.clone(), Values { values, ..usual }))
        };
        let (usual, fresh): (Vec<Values>, Vec<Values>) =
            it.records.iter().filter_map(split).unzip();
        let tolerance = self.site.lab.settings.serving.health_tolerance_pct;
        if screen::fault_in(&usual, &fresh, tolerance).is_some() {
            health::file_check(self.site, &self.machine).await?;
            self.ticket.notes.has_doubted_machine = true;
            return Err(Stop::With(Next::Again));
        }
        Ok(())
    }

    /// The latest earlier head of the branch that was plainly without the change, or else the base.
    async fn last_good(
        &self,
        it: &Screening<'_>,
        suspects: &Shifts,
        known: &[Known],
    ) -> Result<String> {
        let earlier = self.done_before().await?;
        let heads = earlier.iter().filter_map(|ticket| it.graph.find(ticket.duty.commit()?));
        let base = it.graph.find(&it.base);
        let mut heads = heads.filter(|&own| base.is_some_and(|base| it.graph.contains(own, base)));
        let is_good = |&own: &usize| {
            let has = |known: &&Known| {
                it.graph.find(&known.commit).is_some_and(|at| it.graph.contains(own, at))
            };
            let shifts = it.shifts_at(
                it.graph.hash(own),
                &known.iter().filter(has).cloned().collect::<Vec<_>>(),
            );
            suspects.iter().all(|(target, at_head)| {
                let size = at_head.step.abs();
                shifts.iter().any(|(own, shift)| {
                    own == target
                        && shift.step.abs() < size / 3.0
                        && PLAINLY_GOOD * shift.error < size
                })
            })
        };
        Ok(heads.find(is_good).map_or(&*it.base, |own| it.graph.hash(own)).to_owned())
    }

    /// The cases that there was no time for get theirs when the machine has nothing better to do.
    fn hand_over(&self, template: &Request) -> Next {
        let Notes { base, cases, covered, .. } = self.ticket.notes.clone();
        let covered: BTreeSet<String> = covered.into_iter().chain(cases).collect();
        if template.cases.iter().all(|case| covered.contains(&case.name)) {
            return Next::Close(Outcome::Done);
        }
        let notes = Notes { base, covered: covered.into_iter().collect(), ..Notes::default() };
        let since = crate::clock::now();
        Next::HandOver(Box::new(Ticket {
            class: Class::Background,
            since,
            notes,
            ..self.ticket.clone()
        }))
    }
}
