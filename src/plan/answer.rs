//! A request's decisions, gathered into its answer.

use serde::Serialize;

use super::claim::unexplained;
use super::{Breakage, Known, MetricResult, Request, brief};
use super::{Comparison, Culprit, Decision, Facts, Level, Obstacle, Profile, Target, TaskEnd};
use crate::stats::Verdict;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Culprit,
    Range,
    NotReproduced,
    Inconclusive,
}

#[derive(Debug)]
pub struct Answer {
    /// Of the request's ends. A measurement has only its gaps and failures.
    pub comparison: Comparison,
    pub levels: Vec<Level>,
    /// Single commits and ranges, each confirmed by fresh pairs.
    pub culprits: Vec<Culprit>,
    pub breakage: Option<Breakage>,
    /// The commits that remain under suspicion, where none could be singled out.
    pub candidates: Vec<String>,
    /// Why the last search that failed did so.
    pub obstacle: Option<String>,
    /// What the culprits leave of the changes between the ends, beyond noise, in percent.
    pub unexplained: Vec<(Target, f64)>,
    pub builds: usize,
    pub boots: usize,
    /// For a request with an alert: the ends differed, but not as that said.
    pub has_dropped_alert: bool,
    /// The ends differed so plainly that they got too few pairs for a verdict.
    pub is_brief: bool,
    /// The commit that has the same image, for which it took no boot.
    pub twin: Option<String>,
    /// In some boot, the machine could not show which kernel came up.
    pub has_unconfirmed_kernel: bool,
    /// In some boot, the processor was one that QEMU makes up, whatever the machine's file says.
    pub has_emulated_cpu: bool,
    /// By search, whether it found that there is no culprit.
    dismissals: Vec<bool>,
}

fn kernels_in(profiles: &[Profile]) -> usize {
    profiles.chunk_by(|one, other| one.kernel == other.kernel).count()
}

impl Answer {
    pub fn of(request: &Request, facts: &Facts) -> Self {
        let is_build = |end: &&TaskEnd| matches!(end, TaskEnd::Built | TaskEnd::DidNotBuild { .. });
        let mut answer = Self {
            comparison: facts.ends_compared().cloned().unwrap_or_default(),
            levels: Vec::new(),
            culprits: facts.standing_culprits(),
            breakage: facts.breakage().cloned(),
            candidates: Vec::new(),
            obstacle: None,
            unexplained: Vec::new(),
            builds: facts.tasks.iter().flat_map(|task| &task.end).filter(is_build).count(),
            boots: facts.boots().count() + facts.profiles().map(kernels_in).sum::<usize>(),
            has_dropped_alert: facts.has_compared_twice(),
            is_brief: brief::comparison(request, facts).is_some(),
            twin: None,
            has_unconfirmed_kernel: facts.has_unconfirmed_kernel,
            has_emulated_cpu: facts.has_emulated_cpu,
            dismissals: Vec::new(),
        };
        let mut suspected: &[String] = &[];
        for decision in &facts.decisions {
            match decision {
                Decision::Measure { levels, gaps, failures } => {
                    answer.levels.clone_from(levels);
                    answer.comparison.gaps.clone_from(gaps);
                    answer.comparison.failures.clone_from(failures);
                }
                Decision::Spare { twin } => answer.twin = Some(twin.clone()),
                Decision::Compare { trial: None, .. } => {
                    answer.dismissals.clear();
                    (suspected, answer.obstacle) = (&[], None);
                }
                Decision::GiveUp { candidates, obstacle, .. } => {
                    let is_dismissal = *obstacle == Obstacle::NoCulprit;
                    answer.dismissals.push(is_dismissal);
                    // That there is no further culprit is no obstacle.
                    if !is_dismissal || answer.dismissals.iter().all(|&all| all) {
                        suspected = candidates;
                        answer.obstacle = Some(obstacle.reason().to_owned());
                    }
                }
                Decision::Undo { .. } | Decision::Excuse { .. } => {
                    answer.dismissals.push(false);
                    let why = "a commit was found, but its effect does not last until the tip";
                    answer.obstacle = Some(why.to_owned());
                }
                Decision::Blame { culprit } if !culprit.offsets() => {
                    answer.dismissals.push(false);
                    (suspected, answer.obstacle) = (&[], None);
                }
                _ => {}
            }
        }
        answer.comparison.gaps.extend(request.left_out.iter().cloned());
        let changed =
            answer.comparison.results.iter().filter(|it| it.judgement.verdict.is_change());
        let unexplained =
            changed.filter_map(|it| Some((Target::of(it), unexplained(request, facts, it)?)));
        answer.unexplained = unexplained.collect();
        let ranges = answer.culprits.iter().filter(|culprit| culprit.suspect.commit().is_none());
        answer.candidates = ranges.flat_map(|range| range.suspect.candidates.clone()).collect();
        if answer.candidates.is_empty() {
            answer.candidates = suspected.to_vec();
        }
        answer
    }

    /// What each culprit does to each metric that it moves.
    pub fn leads(&self) -> impl Iterator<Item = Known> {
        self.culprits.iter().flat_map(|culprit| {
            let lead = |result: &MetricResult| {
                let (commit, (step, variance)) =
                    (culprit.suspect.commit()?, result.judgement.step());
                Some(Known {
                    commit: commit.to_owned(),
                    target: Target::of(result),
                    step,
                    variance,
                })
            };
            culprit.results().filter(|it| it.judgement.verdict.is_change()).filter_map(lead)
        })
    }

    pub fn has(&self, verdict: Verdict) -> bool {
        self.comparison.results.iter().any(|result| result.judgement.verdict == verdict)
    }

    /// With an alert, only a culprit's pairs can show one.
    pub fn shows_regression(&self) -> bool {
        let of_culprits = self.culprits.iter().map(|culprit| &culprit.result);
        let mut results = self.comparison.results.iter().chain(of_culprits);
        results.any(|result| result.judgement.verdict == Verdict::Regression)
    }

    /// Whether every case was measured, and every metric has a verdict.
    pub fn is_complete(&self) -> bool {
        let Comparison { results, gaps, failures } = &self.comparison;
        let measured = !results.is_empty() || !self.levels.is_empty() || self.twin.is_some();
        measured && gaps.is_empty() && failures.is_empty() && !self.has(Verdict::Inconclusive)
    }

    /// For a bisection.
    pub fn outcome(&self) -> Outcome {
        let changed = self.has(Verdict::Regression) || self.has(Verdict::Improvement);
        let Comparison { results, gaps, failures } = &self.comparison;
        let measured = !results.is_empty() && gaps.is_empty() && failures.is_empty();
        let mut bounds = results.iter().flat_map(|result| result.judgement.interval_pct);
        let has_looked = match &self.dismissals[..] {
            [] => bounds.all(|bound| bound.is_some()),
            searches => searches.iter().all(|&is_dismissal| is_dismissal),
        };
        if self.culprits.iter().any(|culprit| culprit.suspect.commit().is_some()) {
            Outcome::Culprit
        } else if !self.culprits.is_empty() {
            Outcome::Range
        } else if self.twin.is_some() || (measured && has_looked && !changed) {
            Outcome::NotReproduced
        } else {
            Outcome::Inconclusive
        }
    }
}
