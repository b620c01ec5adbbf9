//! What the pairs of one phase add up to.

use std::collections::BTreeSet;
use std::f64::consts::SQRT_2;

use slowhound_model::costs::floor_of;
use slowhound_model::error::Error;
use slowhound_model::job::Case;
use slowhound_model::request::{
    Boot, CheckKind, Comparison, Conclusion, Decision, Ends, Experiment, Failure, Gap,
    MetricResult, States, Target, Task, TaskEnd, Work,
};
use slowhound_model::suite::{Metric, Status};
use slowhound_model::text;
use slowhound_stats::{EVIDENCE, Forecast, Pairs, Standard, Verdict, log_of, median, thresholds};

use super::change;
use super::crashes::{CRASHES_IN_PAIRS, Crashes};
use super::dispatch::{ATTEMPTS, Dispatch};

#[derive(Default)]
pub struct Tally<'a> {
    pub scores: Vec<Score<'a>>,
    /// The cases that have not given a sample yet, but still may.
    pub unmeasured: Vec<&'a str>,
    /// Those that gave a sample.
    pub pairs: usize,
    pub failures: Vec<Failure>,
    /// Whether more pairs are of no use, whatever the scores.
    pub is_stuck: bool,
    gaps: Vec<Gap>,
    /// Cases that failed on both kernels, which points at the lab.
    broken_cases: usize,
    /// What shows that the lab has broken down during the phase.
    lab_fault: Option<Error>,
}

/// One metric.
pub struct Score<'a> {
    pub case: &'a str,
    metric: &'a Metric,
    has_own_states: bool,
    pub pairs: Pairs,
    pub standard: Standard,
    pub verdict: Verdict,
}

/// A metric, from the pairs in which both sides gave it.
struct Series<'a> {
    metric: &'a Metric,
    values: Vec<(f64, f64)>,
    levels: Vec<Level>,
}

/// What sets a pair's level: its machine, and its state.
type Level = (usize, Option<u32>);

struct Pair<'a> {
    base: &'a Boot,
    head: &'a Boot,
    machine: usize,
    state: Option<u32>,
    /// Whether it came after the last halt.
    is_recent: bool,
}

impl<'a> Tally<'a> {
    pub fn of(dispatch: Dispatch<'a>, phase: Phase) -> Self {
        let pairs = whole_pairs(dispatch, phase);
        let samples_some = |pair: &&Pair| pair.base.runs.iter().any(|run| pair.has(&run.case));
        let mut tally =
            Self { pairs: pairs.iter().filter(samples_some).count(), ..Self::default() };
        let is_tried = |case: &&Case| phase.tries(dispatch, &case.name, None);
        let cases: Vec<&Case> = dispatch.request.cases.iter().filter(is_tried).collect();
        for case in &cases {
            tally.add_scores(dispatch, phase, case, &pairs);
        }
        tally.set_verdicts(phase, dispatch.request.limits.min_effect_pct);
        let is_stuck = tally.add_crashes(dispatch, phase, &cases);
        for case in cases {
            if !tally.has_given_up(&case.name) {
                tally.add_gap(phase, &case.name, &pairs);
            }
        }
        tally.is_stuck = is_stuck || tally.lab_fault.is_some();
        tally
    }

    pub fn score(&self, target: &Target) -> Option<&Score<'a>> {
        self.scores.iter().find(|score| score.is_of(target))
    }

    pub fn results(&self) -> Vec<MetricResult> {
        self.scores.iter().map(Score::result).collect()
    }

    pub fn has_given_up(&self, case: &str) -> bool {
        self.gaps.iter().any(|gap| gap.case == case)
    }

    fn add_scores(&mut self, dispatch: Dispatch, phase: Phase, case: &'a Case, pairs: &[Pair<'a>]) {
        let mut series: Vec<Series> = Vec::new();
        let is_by_pair = dispatch.request.states_of(&case.name) == States::ByPair;
        for pair in pairs {
            let Some((base, head)) =
                pair.base.reading(&case.name).zip(pair.head.reading(&case.name))
            else {
                continue;
            };
            for metric in &base.metrics {
                let Some(twin) = head.metrics.iter().find(|twin| twin.name == metric.name) else {
                    continue;
                };
                let place = series.iter().position(|known| known.metric.name == metric.name);
                let place = place.unwrap_or_else(|| {
                    series.push(Series { metric, values: Vec::new(), levels: Vec::new() });
                    series.len() - 1
                });
                series[place].values.push((metric.value, twin.value));
                series[place].levels.push((pair.machine, pair.state.filter(|_| is_by_pair)));
            }
        }
        for Series { metric, mut values, levels } in series {
            let name = Some(&*metric.name);
            if dispatch.request.judges(case, &metric.name)
                && phase.tries(dispatch, &case.name, name)
            {
                level(&mut values, &levels);
                let forecast = forecast_of(dispatch, phase, &case.name, &metric.name);
                self.scores.push(Score {
                    case: &case.name,
                    metric,
                    has_own_states: levels.iter().any(|level| level.1 != levels[0].1),
                    pairs: Pairs::with_floor(
                        values,
                        metric.better,
                        forecast,
                        floor_of(&metric.name),
                    ),
                    standard: Standard { min_effect_pct: 0.0, threshold: EVIDENCE },
                    verdict: Verdict::Inconclusive,
                });
            }
        }
    }

    /// An experiment's target was fixed beforehand, so it is not one among many.
    fn set_verdicts(&mut self, phase: Phase, min_effect_pct: f64) {
        let own =
            |score: &Score| Some(phase.experiment.filter(|t| score.is_of(&t.target))?.threshold);
        let family = self.scores.iter().filter(|score| own(score).is_none());
        let family: Vec<&Pairs> = family.map(|score| &score.pairs).collect();
        let mut shared = thresholds(&family, min_effect_pct).into_iter();
        for score in &mut self.scores {
            // What is left of an effect counts, however small.
            let is_share =
                phase.experiment.is_some_and(|experiment| experiment.check != CheckKind::Pairs);
            let min_effect_pct = if is_share { 0.0 } else { score.pairs.least_pct(min_effect_pct) };
            let threshold = own(score).or_else(|| shared.next()).unwrap_or(EVIDENCE);
            score.standard = Standard { min_effect_pct, threshold };
            score.verdict = score.pairs.verdict(score.standard);
        }
    }

    fn add_gap(&mut self, phase: Phase, case: &'a str, pairs: &[Pair]) {
        let is_open = |score: &Score| score.case == case && score.verdict == Verdict::Inconclusive;
        let is_target = phase.experiment.is_some_and(|experiment| experiment.target.case == case);
        let undecided = is_target || self.scores.iter().any(is_open);
        let has_run = pairs.iter().any(|pair| pair.has(case));
        match gap_of(case, pairs) {
            Some((reason, true)) if undecided && has_run => {
                self.lab_fault = Some(Error::lab(format!("{case} ran before, but now {reason}")));
            }
            Some((reason, on_both)) if undecided || !has_run => {
                self.broken_cases += usize::from(on_both);
                self.gaps.push(Gap { case: case.to_owned(), reason });
            }
            _ if !has_run => self.unmeasured.push(case),
            _ => {}
        }
    }

    /// A case in which a kernel keeps crashing is given up. Returns whether that leaves no case.
    fn add_crashes(&mut self, dispatch: Dispatch, phase: Phase, cases: &[&Case]) -> bool {
        let tasks = || dispatch.facts.recent_tasks().iter().filter(|task| task.is_in(phase.number));
        let [base, head] = [&phase.ends.base, &phase.ends.head]
            .map(|it| Crashes::of(it, tasks(), CRASHES_IN_PAIRS));
        let is_twin = phase.ends.head == phase.ends.base;
        self.failures.extend(base.to_list());
        self.failures.extend(head.to_list().into_iter().filter(|_| !is_twin));
        let on_both = |case: Option<&str>| {
            base.lasting_in(case).filter(|_| !is_twin && head.lasting_in(case).is_some())
        };
        for Case { name, .. } in cases {
            let (side, failure) = match [&base, &head].map(|it| it.lasting_in(Some(name))) {
                [Some(failure), Some(_)] => ("", failure),
                [Some(failure), None] => (" on the base", failure),
                [None, Some(failure)] => (" on the head", failure),
                [None, None] => continue,
            };
            let reason = format!("crashed{side}: {}", failure.summary);
            self.gaps.push(Gap { case: name.clone(), reason });
        }
        let in_all: Option<Vec<&Failure>> =
            cases.iter().map(|it| on_both(Some(&it.name))).collect();
        if let Some(failure) = on_both(None).or(in_all.and_then(|it| it.first().copied()))
            && !dispatch.request.may_be_broken
        {
            self.lab_fault = Some(both_fail("survives a boot", failure));
        }
        [&base, &head].iter().any(|it| it.lasting_in(None).is_some())
            || self.gaps.len() == cases.len()
    }

    /// `conclusion` is that of an experiment.
    pub fn close(
        self,
        Dispatch { request, facts }: Dispatch,
        conclusion: Option<Conclusion>,
    ) -> Decision {
        if let Some(error) = self.lab_fault {
            return facts.halt(error);
        }
        let results = self.results();
        let comparison = Comparison { results, gaps: self.gaps, failures: self.failures };
        let Comparison { results, gaps, failures } = &comparison;
        if !results.is_empty()
            || !failures.is_empty()
            || (conclusion.is_some() && self.broken_cases == 0)
        {
            return Decision::Judge { comparison, conclusion };
        }
        let runs = facts.boots().flat_map(|boot| &boot.runs);
        let seen: BTreeSet<&String> =
            runs.flat_map(|run| &run.reading.metrics).map(|metric| &metric.name).collect();
        match (&request.metric, gaps.first()) {
            (_, Some(Gap { case, reason })) if self.broken_cases == gaps.len() => {
                facts.halt(Error::lab(format!("nothing could be measured; {case}: {reason}")))
            }
            (Some(wanted), None) => {
                let advice = text::suggest(wanted, seen);
                let error = Error::input(format!("no case gives the metric `{wanted}`; {advice}"));
                Decision::Abandon { error }
            }
            _ => Decision::Judge { comparison, conclusion },
        }
    }
}

impl Score<'_> {
    pub fn name(&self) -> &str {
        &self.metric.name
    }

    pub fn is_of(&self, target: &Target) -> bool {
        self.case == target.case && self.metric.name == target.metric
    }

    fn result(&self) -> MetricResult {
        let mut judgement = self.pairs.judge(self.standard);
        // A pair that was scaled by itself has lost half of its variance with its level.
        judgement.noise_pct *= if self.has_own_states { SQRT_2 } else { 1.0 };
        MetricResult {
            case: self.case.to_owned(),
            metric: self.metric.name.clone(),
            unit: self.metric.unit.clone(),
            better: self.metric.better,
            judgement,
        }
    }
}

impl Pair<'_> {
    fn has(&self, case: &str) -> bool {
        let works = |boot: &Boot| boot.reading(case).is_some_and(|r| r.status == Status::Ok);
        works(self.base) && works(self.head)
    }
}

pub fn both_fail(verb: &str, base: &Failure) -> Error {
    let Failure { kernel, summary, excerpt, log, .. } = base;
    Error::lab(format!(
        "neither kernel {verb}, so the fault is probably the lab's; {kernel}: {summary}\n{}",
        text::indent(excerpt)
    ))
    .hint(format_args!("the whole log is {log}"))
}

/// In the order in which they began, up to the first that is still running: how soon a pair ends
/// may depend on what it shows.
fn whole_pairs<'a>(
    Dispatch { facts, .. }: Dispatch<'a>,
    Phase { number, ends, .. }: Phase,
) -> Vec<Pair<'a>> {
    let first_recent = facts.tasks.len() - facts.recent_tasks().len();
    let pair = |(index, task): (usize, &'a Task)| match (&task.boots[..], &task.work) {
        ([first, second], &Work::Boot { seed, machine, .. })
            if first.failure.is_none() && second.failure.is_none() =>
        {
            // With one kernel on both sides, the seed stands in for the coin.
            let swapped = match ends.base == ends.head {
                true => seed % 2 == 1,
                false => !first.kernel.has_code_of(&ends.base),
            };
            let (base, head) = if swapped { (second, first) } else { (first, second) };
            let (state, is_recent) = (task.work.state(), index >= first_recent);
            Some(Pair { base, head, machine, state, is_recent })
        }
        _ => None,
    };
    let tasks = facts.tasks.iter().enumerate().filter(|(_, task)| task.is_in(number));
    let mut sound = Vec::new();
    for (index, task) in tasks.take_while(|(_, task)| task.end.is_some()) {
        if task.end == Some(TaskEnd::Booted) {
            sound.extend(pair((index, task)));
        } else if task.has_lost_machine() {
            // It may have been failing for a while.
            sound.retain(|pair| Some(pair.machine) != task.machine());
        }
    }
    sound
}

/// Scales the pairs of each level to the common one, so that the medians do not mix levels. The
/// ratio within a pair stays as it is.
fn level(values: &mut [(f64, f64)], levels: &[Level]) {
    if levels.iter().all(|&level| level == levels[0]) {
        return;
    }
    let middles: Vec<f64> = values.iter().map(|(base, head)| base.sqrt() * head.sqrt()).collect();
    let common = median(middles.iter().copied());
    for level in BTreeSet::from_iter(levels) {
        let own = || (0..levels.len()).filter(|&pair| levels[pair] == *level);
        let scale = common / median(own().map(|pair| middles[pair]));
        own().for_each(|pair| values[pair] = (values[pair].0 * scale, values[pair].1 * scale));
    }
}

/// A suspect's other metrics are expected to move as they did between the ends.
fn forecast_of(dispatch: Dispatch, phase: Phase, case: &str, metric: &str) -> Option<Forecast> {
    let experiment = phase.experiment?;
    if experiment.target.case == case && experiment.target.metric == metric {
        return Some(experiment.forecast);
    }
    let mut at_ends = dispatch.facts.ends_compared()?.results.iter();
    let judgement = &at_ends.find(|r| r.case == case && r.metric == metric)?.judgement;
    Some(Forecast { step: judgement.step().0, noise: log_of(judgement.spread_pct()), wild: 0.0 })
}

/// Why a case is given up, if it is, and whether it failed on both kernels.
fn gap_of(case: &str, pairs: &[Pair]) -> Option<(String, bool)> {
    let tried = pairs.iter().filter(|pair| pair.is_recent && pair.base.reading(case).is_some());
    let misses: Vec<&Pair> = tried.rev().take_while(|pair| !pair.has(case)).collect();
    let latest = misses.first()?;
    // A case that has worked is more likely flaky than broken.
    let attempts = if pairs.iter().any(|pair| pair.has(case)) { 2 * ATTEMPTS } else { ATTEMPTS };
    let (base, head) = (latest.base.reading(case)?, latest.head.reading(case)?);
    let (side, reading) = match (base.status, head.status) {
        (Status::Ok, _) => (" on the head", head),
        (_, Status::Ok) => (" on the base", base),
        _ => ("", head),
    };
    let why = reading.reason.as_deref().unwrap_or_default();
    match reading.status {
        Status::Skipped => Some((format!("skipped{side}: {why}"), false)),
        _ => (misses.len() >= attempts).then(|| (format!("failed{side}: {why}"), side.is_empty())),
    }
}

#[derive(Clone, Copy)]
pub struct Phase<'a> {
    pub number: usize,
    pub ends: &'a Ends,
    pub experiment: Option<&'a Experiment>,
}

impl Phase<'_> {
    /// Whether the phase looks at the case, or at this metric of it. A suspect is tried on all
    /// that moved between the ends, so that one commit that moves several is one finding.
    pub fn tries(self, dispatch: Dispatch, case: &str, metric: Option<&str>) -> bool {
        let (Some(experiment), Some(ends)) = (self.experiment, dispatch.facts.ends_compared())
        else {
            return true;
        };
        let is_it = |name: &str, its: &str| name == case && metric.is_none_or(|own| own == its);
        let has_moved = |result: &MetricResult| {
            is_it(&result.case, &result.metric) && change::seems_changed(dispatch, result, ends)
        };
        is_it(&experiment.target.case, &experiment.target.metric)
            || (matches!(experiment.check, CheckKind::Pairs | CheckKind::States)
                && ends.results.iter().any(has_moved))
    }
}
