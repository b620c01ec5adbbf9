//! A request's decisions, gathered into its answer.

use serde::Serialize;

use super::{Comparison, Culprit, Decision, Facts, Level, TaskEnd};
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
    /// The commits that remain under suspicion, where none could be singled out.
    pub candidates: Vec<String>,
    /// Why the last search that failed did so.
    pub obstacle: Option<String>,
    pub builds: usize,
    pub boots: usize,
}

impl Answer {
    pub fn of(facts: &Facts) -> Self {
        let is_build = |end: &&TaskEnd| matches!(end, TaskEnd::Built | TaskEnd::DidNotBuild { .. });
        let mut answer = Self {
            comparison: facts.ends_compared().cloned().unwrap_or_default(),
            levels: Vec::new(),
            culprits: facts.standing_culprits().cloned().collect(),
            candidates: Vec::new(),
            obstacle: None,
            builds: facts.tasks.iter().flat_map(|task| &task.end).filter(is_build).count(),
            boots: facts.boots().count(),
        };
        let (mut suspected, mut is_trying_revert): (&[String], bool) = (&[], false);
        for decision in &facts.decisions {
            match decision {
                Decision::Measure { levels, gaps, failures } => {
                    answer.levels.clone_from(levels);
                    answer.comparison.gaps.clone_from(gaps);
                    answer.comparison.failures.clone_from(failures);
                }
                Decision::GiveUp { candidates, reason, .. } => {
                    suspected = candidates;
                    answer.obstacle = Some(reason.clone());
                }
                Decision::Nominate { undoes, .. } => is_trying_revert = undoes.is_some(),
                Decision::Clear { suspect, acquitted, .. } if !is_trying_revert => {
                    suspected = if *acquitted { &[] } else { &suspect.candidates };
                    answer.obstacle = Some("fresh pairs confirmed none of the suspects".to_owned());
                }
                Decision::Undo { .. } => {
                    answer.obstacle = Some("a commit that was found is undone later".to_owned())
                }
                Decision::Blame { .. } => (suspected, answer.obstacle) = (&[], None),
                _ => {}
            }
        }
        let ranges = answer.culprits.iter().filter(|culprit| culprit.suspect.commit().is_none());
        answer.candidates = ranges.flat_map(|range| range.suspect.candidates.clone()).collect();
        if answer.candidates.is_empty() {
            answer.candidates = suspected.to_vec();
        }
        answer
    }

    pub fn has(&self, verdict: Verdict) -> bool {
        self.comparison.results.iter().any(|result| result.judgement.verdict == verdict)
    }

    /// Whether every case was measured, and every metric has a verdict.
    pub fn is_complete(&self) -> bool {
        let Comparison { results, gaps, failures } = &self.comparison;
        let measured = !results.is_empty() || !self.levels.is_empty();
        measured && gaps.is_empty() && failures.is_empty() && !self.has(Verdict::Inconclusive)
    }

    /// For a bisection.
    pub fn outcome(&self) -> Outcome {
        let changed = self.has(Verdict::Regression) || self.has(Verdict::Improvement);
        if self.culprits.iter().any(|culprit| culprit.suspect.commit().is_some()) {
            Outcome::Culprit
        } else if !self.culprits.is_empty() {
            Outcome::Range
        } else if self.is_complete() && !changed {
            Outcome::NotReproduced
        } else {
            Outcome::Inconclusive
        }
    }
}
