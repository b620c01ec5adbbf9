//! What a request has come to.

use serde::Serialize;
use slowhound_stats::{CommitId, Verdict};

use super::comparison::{Comparison, Level, MetricResult, Target};
use super::culprit::{Breakage, Culprit};
use super::known::Known;
use crate::costs::{Attribution, CostChange};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum BisectOutcome {
    Culprit,
    Range,
    NotReproduced,
    Inconclusive,
}

#[derive(Debug, Default)]
pub struct Answer {
    /// Of the request's ends. A measurement has only its gaps and failures.
    pub comparison: Comparison,
    pub levels: Vec<Level>,
    /// Of the ends, where the plugin has counted.
    pub attribution: Attribution,
    /// Single commits and ranges, each confirmed by fresh pairs.
    pub culprits: Vec<Culprit>,
    pub breakage: Option<Breakage>,
    /// The commits that remain under suspicion, where none could be singled out.
    pub candidates: Vec<CommitId>,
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
    pub twin: Option<CommitId>,
    /// In some boot, the machine could not show which kernel came up.
    pub has_unconfirmed_kernel: bool,
    /// In some boot, the processor was one that QEMU makes up, whatever the machine's file says.
    pub has_emulated_cpu: bool,
    /// By search, whether it found that there is no culprit.
    pub dismissals: Vec<bool>,
}

impl Answer {
    /// What each culprit does to each metric that it moves.
    pub fn leads(&self) -> impl Iterator<Item = Known> {
        self.culprits.iter().flat_map(|culprit| {
            let lead = |result: &MetricResult| {
                let commit = culprit.suspect.commit()?.clone();
                let (step, variance) = result.judgement.step();
                Some(Known { commit, target: Target::of(result), step, variance })
            };
            culprit.results().filter(|it| it.judgement.verdict.is_change()).filter_map(lead)
        })
    }

    /// Of the ends, in the cases that seem to have changed or in which a function has grown.
    pub fn cost_changes(&self, min_effect_pct: f64) -> Vec<&CostChange> {
        let has_changed = |it: &&CostChange| {
            let mut results = self.comparison.results.iter().filter(|own| own.case == it.case);
            it.has_growth(min_effect_pct)
                || it.profile.lines.iter().any(|line| line.layout_dependent)
                || results.any(|own| own.judgement.is_large(min_effect_pct))
        };
        self.attribution.changes.iter().filter(has_changed).collect()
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
    pub fn outcome(&self) -> BisectOutcome {
        let changed = self.has(Verdict::Regression) || self.has(Verdict::Improvement);
        let Comparison { results, gaps, failures } = &self.comparison;
        let measured = !results.is_empty() && gaps.is_empty() && failures.is_empty();
        let mut bounds = results.iter().flat_map(|result| result.judgement.interval_pct);
        let has_looked = match &self.dismissals[..] {
            [] => bounds.all(|bound| bound.is_some()),
            searches => searches.iter().all(|&is_dismissal| is_dismissal),
        };
        if self.culprits.iter().any(|culprit| culprit.suspect.commit().is_some()) {
            BisectOutcome::Culprit
        } else if !self.culprits.is_empty() {
            BisectOutcome::Range
        } else if self.twin.is_some() || (measured && has_looked && !changed) {
            BisectOutcome::NotReproduced
        } else {
            BisectOutcome::Inconclusive
        }
    }
}
