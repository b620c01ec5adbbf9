//! What the planner decides. A decision is stored once and never recomputed.

use serde::{Deserialize, Serialize};

use super::{Ends, FailureKind, Kernel};
use crate::error::Error;
use crate::stats::Judgement;
use crate::suite::Better;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Decision {
    /// Opens a phase of fresh pairs. With a target, it ends when that metric is decided.
    Compare {
        ends: Ends,
        target: Option<Target>,
    },
    /// Closes the phase that `Compare` opened.
    Judge {
        comparison: Comparison,
    },
    /// Opens a phase of single boots, which can only nominate.
    Search {
        target: Target,
    },
    /// With `undoes`, the suspect looks like the revert of that culprit.
    Nominate {
        target: Target,
        suspect: Suspect,
        undoes: Option<String>,
    },
    /// The search could not narrow the change down.
    GiveUp {
        target: Target,
        candidates: Vec<String>,
        reason: String,
    },
    Blame {
        culprit: Box<Culprit>,
    },
    /// The blame on this commit is withdrawn, since a later one took its effect away.
    Undo {
        commit: String,
        by: String,
    },
    /// The suspect is not blamed. `acquitted` if it was shown innocent, not just left unproven.
    Clear {
        target: Target,
        suspect: Suspect,
        acquitted: bool,
        reason: String,
    },
    Measure {
        levels: Vec<Level>,
        gaps: Vec<Gap>,
        failures: Vec<Failure>,
    },
    /// The lab keeps failing. The request may be taken up again, and then forgets the failures
    /// among its first `tasks` tasks.
    Halt {
        error: Error,
        tasks: usize,
    },
    /// The request can never be answered.
    Abandon {
        error: Error,
    },
    Finish,
}

/// The metric that a search follows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub case: String,
    pub metric: String,
}

/// One commit, or a range that could not be split.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suspect {
    pub head: String,
    /// The head must differ from every one of these: for a single commit, its parents.
    pub bases: Vec<String>,
    pub candidates: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Culprit {
    pub suspect: Suspect,
    /// The target's result from fresh pairs against the first base.
    pub result: MetricResult,
    /// The other metrics of those same pairs.
    pub others: Vec<MetricResult>,
    /// The target's change between the request's ends, which other commits may have a share in.
    pub ends_change_pct: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub results: Vec<MetricResult>,
    pub gaps: Vec<Gap>,
    pub failures: Vec<Failure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MetricResult {
    pub case: String,
    pub metric: String,
    pub unit: String,
    pub better: Better,
    #[serde(flatten)]
    pub judgement: Judgement,
}

/// A metric's median over unpaired boots.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Level {
    pub case: String,
    pub metric: String,
    pub unit: String,
    pub better: Better,
    pub value: f64,
    pub boots: usize,
}

/// A case that gave no result, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    pub case: String,
    pub reason: String,
}

/// A kernel that did not build, or did not survive a boot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub kernel: Kernel,
    pub kind: FailureKind,
    pub summary: String,
    pub excerpt: String,
    pub log: String,
}

impl Target {
    pub fn of(result: &MetricResult) -> Self {
        Self { case: result.case.clone(), metric: result.metric.clone() }
    }

    pub fn among<'a>(
        &self,
        results: impl IntoIterator<Item = &'a MetricResult>,
    ) -> Option<&'a MetricResult> {
        let mut results = results.into_iter();
        results.find(|result| result.case == self.case && result.metric == self.metric)
    }
}

impl Suspect {
    /// None for a range.
    pub fn commit(&self) -> Option<&str> {
        (self.candidates.len() == 1).then_some(&self.head)
    }
}

impl Culprit {
    /// Whether it works against the change between the ends.
    pub(super) fn offsets(&self) -> bool {
        self.result.judgement.change_pct * self.ends_change_pct < 0.0
    }

    pub fn results(&self) -> impl Iterator<Item = &MetricResult> {
        [&self.result].into_iter().chain(&self.others)
    }
}
