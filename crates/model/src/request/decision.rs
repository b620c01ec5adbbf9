//! What the planner decides. A decision is stored once and never recomputed.

use serde::{Deserialize, Serialize};
use slowhound_stats::{CommitId, Forecast};

use super::check::{Branch, Check, CheckKind};
use super::comparison::{Comparison, Gap, Level, Target};
use super::culprit::{Breakage, Culprit, Suspect};
use super::failure::Failure;
use super::kernel::Ends;
use crate::error::Error;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Decision {
    /// Opens a phase of fresh pairs. Without an experiment, they are of the request's own ends.
    Compare {
        ends: Ends,
        #[serde(rename = "trial")]
        experiment: Option<Experiment>,
    },
    /// Closes the phase that `Compare` opened. An experiment, and only an experiment, has a conclusion.
    Judge {
        comparison: Comparison,
        conclusion: Option<Conclusion>,
    },
    /// Opens a phase of single boots, which can only nominate.
    Search {
        #[serde(rename = "inquiry")]
        goal: Goal,
    },
    Nominate {
        suspect: Suspect,
        chance: f64,
        forecast: Forecast,
        /// As for its `Culprit`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pick: Option<Branch>,
    },
    /// The search could not narrow the change down.
    GiveUp {
        target: Target,
        obstacle: Obstacle,
        candidates: Vec<CommitId>,
    },
    Blame {
        culprit: Box<Culprit>,
    },
    /// The commit has its effect, but that is not shown to last until the tip.
    Excuse {
        culprit: Box<Culprit>,
        /// The later commit that reverts it.
        undone_by: Option<CommitId>,
    },
    /// The blame on this commit is withdrawn, since a later one took its effect away.
    Undo {
        commit: CommitId,
        by: CommitId,
    },
    /// The suspect is not blamed. The last check is the one that it failed.
    Clear {
        target: Target,
        suspect: Suspect,
        ruling: Ruling,
        checks: Vec<Check>,
    },
    /// Opens a phase of fresh tries of the commit that seems to break the build or the boot.
    Accuse {
        breakage: Breakage,
    },
    Convict {
        breakage: Breakage,
    },
    Measure {
        levels: Vec<Level>,
        gaps: Vec<Gap>,
        failures: Vec<Failure>,
    },
    /// No boot could tell the kernel from that of this commit, since their images are the same.
    Spare {
        twin: CommitId,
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

/// What a search looks for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Goal {
    pub target: Target,
    /// The expected change and the deviation of one boot, as log ratios.
    pub step: f64,
    pub noise: f64,
    /// The chance that no commit is behind it: before the search, and to end it.
    pub no_culprit: f64,
    pub dismiss_at: f64,
    /// The most boots, as a multiple of one comparison's.
    pub budget: usize,
    /// Whether each boot has a layout of its own.
    pub layouts: bool,
    /// The state of all its boots. None for the usual one.
    pub state: Option<u32>,
    /// None for the whole range.
    pub within: Option<Branch>,
    /// The change between the ends, which known causes may have a share in.
    pub ends_change_pct: f64,
    /// Whether `within` is one commit, to which the exact counts point.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_lead: bool,
}

/// The pairs for one check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Experiment {
    pub check: CheckKind,
    pub target: Target,
    pub forecast: Forecast,
    pub threshold: f64,
    pub layouts: bool,
    /// What known causes change between its kernels, as a log ratio.
    #[serde(default)]
    pub offset: f64,
    /// Whether each pair has a state of its own, as it has in the check of that name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub states: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Obstacle {
    NoCulprit,
    /// There is no culprit on the way to the bad end, but the good end is not on that way.
    Diverged,
    Spent,
    Untestable,
    Unconfirmed,
    /// Only that commit is given up, and the ordinary search goes on.
    Lead,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Conclusion {
    Passed,
    Failed,
    /// The budget ran out first.
    Spent,
    /// One of the kernels cannot be tested.
    CutShort,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ruling {
    Innocent,
    /// A merge whose branch has this step, a log ratio, by itself.
    Carrier {
        branch: Branch,
        step: f64,
    },
    /// The pairs were broken off, since they pointed elsewhere.
    Doubted,
    /// The pairs ran out.
    Unproven,
}

impl Decision {
    pub fn ends_goal(&self) -> bool {
        matches!(
            self,
            Self::Blame { .. }
                | Self::Excuse { .. }
                | Self::GiveUp { .. }
                | Self::Clear { ruling: Ruling::Carrier { .. }, .. }
        )
    }
}

impl Obstacle {
    pub fn reason(self) -> &'static str {
        match self {
            Self::NoCulprit => "the search's boots show no such step at any commit",
            Self::Diverged => {
                "the ends have diverged, and nothing on the bad end's side explains the change; \
                 swap them to search the other side"
            }
            Self::Lead => "the commit that the counts pointed to was not confirmed",
            Self::Spent => "the search used up its boots",
            Self::Untestable => "no commit that could narrow it down can be tested",
            Self::Unconfirmed => {
                "the checks confirmed none of the suspects; if the change is spread over many \
                 commits, a lower --min-effect may show them"
            }
        }
    }
}
