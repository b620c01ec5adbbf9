//! From one tag to another: by the pairs that compared them, or by a chain of such comparisons.

use std::collections::{BTreeMap, HashSet, VecDeque};

use slowhound_model::id::RequestId;
use slowhound_model::job::Case;
use slowhound_model::request::{BuildFacts, Comparison, MachineFacts, MetricResult, Target};
use slowhound_stats::{CommitId, Score, Term, Verdict, log_of, percent_of};

/// A finished comparison of two tags.
pub struct Measured {
    pub request: RequestId,
    /// Commits.
    pub base: CommitId,
    pub head: CommitId,
    pub machine: MachineFacts,
    pub build: Option<BuildFacts>,
    pub cases: Vec<Case>,
    pub comparison: Comparison,
}

/// One metric's change between two tags.
pub struct Change<'a> {
    pub case: &'a Case,
    /// Of the last comparison on the way.
    pub result: &'a MetricResult,
    pub requests: Vec<RequestId>,
    /// Whether the two tags were booted back to back.
    pub is_paired: bool,
    pub pct: f64,
    pub interval_pct: [Option<f64>; 2],
    pub verdict: Verdict,
    /// Of the log ratio, with its degrees of freedom.
    pub error: Option<(f64, f64)>,
}

#[derive(Clone, Copy)]
struct Link<'a> {
    measured: &'a Measured,
    case: &'a Case,
    result: &'a MetricResult,
}

/// Each link, with 1 if it is followed from its base to its head and else -1.
type Way<'a> = Vec<(Link<'a>, f64)>;

pub struct Steps<'a> {
    /// By machine, the latest first.
    links: BTreeMap<&'a str, BTreeMap<Target, Vec<Link<'a>>>>,
    min_effect_pct: f64,
}

impl<'a> Steps<'a> {
    pub fn of(all: &'a [Measured], min_effect_pct: f64) -> Self {
        let mut links: BTreeMap<&str, BTreeMap<Target, Vec<Link>>> = BTreeMap::new();
        for measured in all.iter().rev() {
            let own = links.entry(&measured.machine.name).or_default();
            for result in &measured.comparison.results {
                let Some(case) = measured.cases.iter().find(|it| it.name == result.case) else {
                    continue;
                };
                own.entry(Target::of(result)).or_default().push(Link { measured, case, result });
            }
        }
        Self { links, min_effect_pct }
    }

    pub fn machines(&self) -> impl Iterator<Item = &'a str> {
        self.links.keys().copied()
    }

    /// By suite, case and metric.
    pub fn between(&self, machine: &str, from: &CommitId, to: &CommitId) -> Vec<Change<'a>> {
        let all = self.links.get(machine).into_iter().flat_map(BTreeMap::values);
        let mut changes: Vec<Change> =
            all.filter_map(|links| self.change_along(&shortest_way(links, from, to)?)).collect();
        changes.sort_by_key(|change| &change.case.suite);
        changes
    }

    fn change_along(&self, way: &Way<'a>) -> Option<Change<'a>> {
        let Link { case, result, .. } = way.last()?.0;
        let own = &result.judgement;
        let last = Change {
            case,
            result,
            requests: way.iter().map(|it| it.0.measured.request).collect(),
            is_paired: true,
            pct: own.change_pct,
            interval_pct: own.interval_pct,
            verdict: own.verdict,
            error: own.error(),
        };
        if matches!(way[..], [(_, 1.0)]) {
            return Some(last);
        }
        let judgements = || way.iter().map(|(link, sign)| (&link.result.judgement, *sign));
        let pct = percent_of(judgements().map(|(it, sign)| sign * log_of(it.change_pct)).sum());
        // Adding the bounds takes the worst case of every link.
        let interval_pct = [0, 1].map(|side: usize| {
            let bounds = judgements().map(|(it, sign)| {
                Some(sign * log_of(it.interval_pct[if sign > 0.0 { side } else { 1 - side }]?))
            });
            bounds.sum::<Option<f64>>().map(percent_of).filter(|bound| bound.is_finite())
        });
        let errors: Option<Vec<(f64, f64)>> = judgements().map(|it| it.0.error()).collect();
        let error =
            errors.and_then(|all| all.into_iter().reduce(|a, b| (a.0.hypot(b.0), a.1.min(b.1))));
        let (first, sign) = judgements().next()?;
        let first = if sign > 0.0 { first.clone() } else { first.reversed() };
        let least = first.least_pct(self.min_effect_pct);
        let (low, high) =
            (interval_pct[0].unwrap_or(f64::MIN), interval_pct[1].unwrap_or(f64::MAX));
        let verdict = match pct.abs() >= least && (low > 0.0 || high < 0.0) {
            true if pct * result.better.sign() < 0.0 => Verdict::Regression,
            true => Verdict::Improvement,
            false if -least < low && high < least => Verdict::Unchanged,
            false => Verdict::Inconclusive,
        };
        Some(Change { is_paired: false, pct, interval_pct, verdict, error, ..last })
    }
}

fn shortest_way<'a>(links: &[Link<'a>], from: &CommitId, to: &CommitId) -> Option<Way<'a>> {
    let (mut waiting, mut seen) = (VecDeque::from([(from, Way::new())]), HashSet::from([from]));
    while let Some((commit, way)) = waiting.pop_front() {
        for link in links {
            let Measured { base, head, .. } = link.measured;
            let ends = [(base, head, 1.0), (head, base, -1.0)];
            let Some((_, next, sign)) = ends.into_iter().find(|it| it.0 == commit) else {
                continue;
            };
            if seen.insert(next) {
                let way = [&way[..], &[(*link, sign)]].concat();
                if next == to {
                    return Some(way);
                }
                waiting.push_back((next, way));
            }
        }
    }
    None
}

/// The metrics of one case weigh as one measurement.
pub fn score_of<'a>(changes: impl IntoIterator<Item = &'a Change<'a>>) -> Option<Score> {
    let mut cases: BTreeMap<&str, usize> = BTreeMap::new();
    Score::of(changes.into_iter().map(|change| {
        let next = cases.len();
        Term {
            measurement: *cases.entry(&change.case.name).or_insert(next),
            log: change.result.better.sign() * log_of(change.pct),
            error: change.error,
        }
    }))
}
