//! A phase of fresh pairs, which runs until every metric has a verdict or the budget is spent.

use rand::{Rng, RngExt};

use super::facts::ATTEMPTS;
use super::{
    Boot, Comparison, Decision, Ends, Facts, Failure, FailureKind, Gap, Kernel, MetricResult,
    Planned, Purpose, Request, Target, Task, TaskEnd, Work, start,
};
use crate::error::Error;
use crate::job::Case;
use crate::stats::{Standard, Verdict, judge};
use crate::suite::{Metric, Status};
use crate::text;

/// One crash could be chance; two show that the kernel cannot be measured.
pub const CRASHES: usize = 2;

pub fn compare(
    request: &Request,
    facts: &Facts,
    phase: usize,
    ends: &Ends,
    target: Option<&Target>,
    rng: &mut impl Rng,
) -> Planned<Decision> {
    let purpose = if target.is_none() { Purpose::End } else { Purpose::Probe };
    let unbuilt = [facts.obtain(&ends.base, purpose)?, facts.obtain(&ends.head, purpose)?];
    if let [Some(base), Some(_)] = &unbuilt {
        return Ok(facts.halt(both_fail("builds", base)));
    }
    let mut standing = Standing::of(request, facts, phase, ends, target);
    if unbuilt.iter().any(Option::is_some) {
        standing.comparison.failures.extend(unbuilt.into_iter().flatten());
        return Ok(Decision::Judge { comparison: standing.comparison });
    }
    if standing.open_cases.is_empty() {
        return Ok(standing.close(request, facts));
    }
    facts.halt_if_lab_keeps_failing(|task| task.is_in(phase))?;
    let mut kernels = vec![ends.base.clone(), ends.head.clone()];
    if rng.random() {
        kernels.reverse();
    }
    let cases = standing.open_cases;
    start(Work::Boot { phase, kernels, cases, seed: rng.random() })
}

fn both_fail(verb: &str, base: &Failure) -> Error {
    let Failure { kernel, summary, excerpt, log, .. } = base;
    Error::lab(format!(
        "neither kernel {verb}, so the fault is probably the lab's; {kernel}: {summary}\n{}",
        text::indent(excerpt)
    ))
    .hint(format_args!("the whole log is {log}"))
}

/// Where a phase stands after the pairs so far.
pub struct Standing {
    pub comparison: Comparison,
    /// The cases that the next pair should run. Empty when the phase is over.
    pub open_cases: Vec<String>,
    pub pairs: usize,
    pub standard: Standard,
    /// Cases that failed on both kernels, which points at the lab.
    broken_cases: usize,
    /// What shows that the lab has broken down during the phase.
    lab_fault: Option<Error>,
}

struct Pair<'a> {
    base: &'a Boot,
    head: &'a Boot,
    /// Whether it came after the last halt.
    is_recent: bool,
}

impl Standing {
    pub fn of(
        request: &Request,
        facts: &Facts,
        phase: usize,
        ends: &Ends,
        target: Option<&Target>,
    ) -> Self {
        let pairs = whole_pairs(facts, phase, ends);
        // A suspect is tried on every metric that moved between the ends, so that one commit
        // that moves several is one finding.
        let moved: Option<Vec<&MetricResult>> = target.and(facts.ends_compared()).map(|ends| {
            ends.results.iter().filter(|result| result.judgement.verdict.is_change()).collect()
        });
        let is_tried = |case: &Case, metric: Option<&str>| {
            let is_it =
                |r: &&MetricResult| r.case == case.name && metric.is_none_or(|m| m == r.metric);
            moved.as_ref().is_none_or(|moved| moved.iter().any(is_it))
        };
        let cases: Vec<&Case> = request.cases.iter().filter(|case| is_tried(case, None)).collect();
        let judged = |case: &&Case| {
            metrics_of(case, &pairs, |name| {
                request.judges(case, name) && is_tried(case, Some(name))
            })
        };
        let metrics: Vec<Vec<&Metric>> = cases.iter().map(judged).collect();
        // Metrics that the ends have already nominated are not a search among many.
        let family = if target.is_some() { 1 } else { metrics.iter().map(Vec::len).sum() };
        let standard = Standard { min_effect_pct: request.limits.min_effect_pct, family };
        let mut standing = Self {
            comparison: Comparison::default(),
            open_cases: Vec::new(),
            pairs: pairs.len(),
            standard,
            broken_cases: 0,
            lab_fault: None,
        };
        for (case, metrics) in cases.iter().zip(metrics) {
            standing.add_case(case, &metrics, &pairs);
        }
        let keeps_crashing = standing.add_crashes(facts, phase, ends);

        let samples_some = |pair: &&Pair| pair.base.runs.iter().any(|run| pair.has(&run.case));
        let spent = request.limits.is_spent_by(2 * pairs.iter().filter(samples_some).count());
        let target_settled = target.is_some_and(|target| {
            let verdict = target.among(&standing.comparison.results).map(|r| r.judgement.verdict);
            verdict.is_some_and(|verdict| verdict != Verdict::Inconclusive)
                || !standing.open_cases.contains(&target.case)
        });
        if spent || target_settled || keeps_crashing || standing.lab_fault.is_some() {
            standing.open_cases.clear();
        }
        standing
    }

    fn add_case(&mut self, case: &Case, metrics: &[&Metric], pairs: &[Pair]) {
        let name = &case.name;
        let result = |metric: &&Metric| {
            let values: Vec<(f64, f64)> =
                pairs.iter().filter_map(|p| p.values(name, metric)).collect();
            MetricResult {
                case: name.clone(),
                metric: metric.name.clone(),
                unit: metric.unit.clone(),
                better: metric.better,
                judgement: judge(&values, metric.better, self.standard),
            }
        };
        let results: Vec<MetricResult> = metrics.iter().map(result).collect();
        let undecided = results.iter().any(|r| r.judgement.verdict == Verdict::Inconclusive);
        let has_run = pairs.iter().any(|pair| pair.has(name));
        match gap_of(name, pairs) {
            Some((reason, true)) if undecided && has_run => {
                self.lab_fault = Some(Error::lab(format!("{name} ran before, but now {reason}")));
            }
            Some((reason, on_both)) if undecided || !has_run => {
                self.broken_cases += usize::from(on_both);
                self.comparison.gaps.push(Gap { case: name.clone(), reason });
            }
            _ if undecided || !has_run => self.open_cases.push(name.clone()),
            _ => {}
        }
        self.comparison.results.extend(results);
    }

    /// Returns whether a kernel has crashed too often to go on.
    fn add_crashes(&mut self, facts: &Facts, phase: usize, ends: &Ends) -> bool {
        let tasks = facts.recent_tasks().iter().filter(|task| task.is_in(phase));
        let boots: Vec<&Boot> = tasks.flat_map(|task| &task.boots).collect();
        let crashes_of = |kernel: &Kernel| -> Vec<Failure> {
            let own = boots.iter().filter(|boot| boot.kernel == *kernel);
            own.filter_map(|boot| Some(boot.failure.as_ref()?.of(kernel, FailureKind::Boot)))
                .collect()
        };
        let base = crashes_of(&ends.base);
        let head = if ends.head == ends.base { Vec::new() } else { crashes_of(&ends.head) };
        // A kernel that mostly boots can be measured, and its crashes are listed all the same.
        let mostly_crashes =
            |crashes: &[Failure]| crashes.len() >= CRASHES && 4 * crashes.len() > boots.len();
        if mostly_crashes(&base) && mostly_crashes(&head) {
            self.lab_fault = Some(both_fail("survives a boot", &base[0]));
        }
        self.comparison.failures.extend(base.first().into_iter().chain(head.first()).cloned());
        mostly_crashes(&base) || mostly_crashes(&head)
    }

    fn close(self, request: &Request, facts: &Facts) -> Decision {
        if let Some(error) = self.lab_fault {
            return facts.halt(error);
        }
        let Comparison { results, gaps, failures } = &self.comparison;
        if !results.is_empty() || !failures.is_empty() {
            return Decision::Judge { comparison: self.comparison };
        }
        let runs = facts.boots().flat_map(|boot| &boot.runs);
        let seen: std::collections::BTreeSet<&String> =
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
            _ => Decision::Judge { comparison: self.comparison },
        }
    }
}

impl Pair<'_> {
    fn has(&self, case: &str) -> bool {
        let works = |boot: &Boot| boot.reading(case).is_some_and(|r| r.status == Status::Ok);
        works(self.base) && works(self.head)
    }

    fn values(&self, case: &str, metric: &Metric) -> Option<(f64, f64)> {
        self.base.value(case, &metric.name).zip(self.head.value(case, &metric.name))
    }
}

fn whole_pairs<'a>(facts: &'a Facts, phase: usize, ends: &Ends) -> Vec<Pair<'a>> {
    let first_recent = facts.tasks.len() - facts.recent_tasks().len();
    let pair = |(index, task): (usize, &'a Task)| match &task.boots[..] {
        [first, second] if first.failure.is_none() && second.failure.is_none() => {
            // With one kernel on both sides, the seed stands in for the coin.
            let swapped = match task.work {
                Work::Boot { seed, .. } if ends.base == ends.head => seed % 2 == 1,
                _ => first.kernel != ends.base,
            };
            let (base, head) = if swapped { (second, first) } else { (first, second) };
            Some(Pair { base, head, is_recent: index >= first_recent })
        }
        _ => None,
    };
    let tasks = facts.tasks.iter().enumerate();
    let booted = tasks.filter(|(_, task)| task.is_in(phase) && task.end == Some(TaskEnd::Booted));
    booted.filter_map(pair).collect()
}

/// Those that both sides of some pair have given.
fn metrics_of<'a>(
    case: &Case,
    pairs: &[Pair<'a>],
    is_wanted: impl Fn(&str) -> bool,
) -> Vec<&'a Metric> {
    let mut metrics: Vec<&Metric> = Vec::new();
    for pair in pairs {
        for metric in pair.base.reading(&case.name).into_iter().flat_map(|r| &r.metrics) {
            if metrics.iter().all(|known| known.name != metric.name)
                && is_wanted(&metric.name)
                && pair.values(&case.name, metric).is_some()
            {
                metrics.push(metric);
            }
        }
    }
    metrics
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
