//! One piece of work, and what came of it.

use serde::{Deserialize, Serialize};
use slowhound_agent::wire;
use slowhound_stats::{CommitId, Digest};

use super::check::{Branch, Inspection};
use super::comparison::Target;
use super::culprit::Suspect;
use super::failure::{Failure, FailureKind, KernelFailure};
use super::kernel::Kernel;
use super::profile::Profile;
use super::{Request, States};
use crate::costs::Attribution;
use crate::error::Error;
use crate::id::TaskId;
use crate::suite::Reading;

#[derive(Clone, Debug)]
pub struct Task {
    pub id: TaskId,
    pub work: Work,
    pub end: Option<TaskEnd>,
    pub boots: Vec<Boot>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Work {
    Build {
        commit: CommitId,
        layout: u32,
        purpose: Purpose,
        builder: usize,
    },
    /// Find the commits in the range that touch nothing compiled.
    Survey,
    /// Compare the suspect's code with that of its bases, and prepare its revert.
    Inspect {
        suspect: Suspect,
        /// Then the code to compare is that of these two.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pick: Option<Branch>,
    },
    /// Revert a lead on the bad end, and cherry-pick it onto the good end.
    Pick {
        lead: Branch,
    },
    /// Back to back, in this order and with one seed. Two kernels make a pair.
    Boot {
        phase: usize,
        kernels: Vec<Kernel>,
        cases: Vec<String>,
        seed: u32,
        machine: usize,
        /// Why a search chose this boot.
        odds: Option<Odds>,
        /// Whether the plugin counts by function.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        counts: bool,
    },
    /// Reads what the plugin has counted in the pairs of the base and the head.
    Attribute {
        kernels: [Kernel; 2],
        cases: Vec<String>,
    },
    /// On the first machine. Its boots give no samples.
    Profile {
        kernels: Vec<Kernel>,
        cases: Vec<String>,
        /// None for the usual one.
        state: Option<u32>,
    },
}

/// What a search believed before a boot.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Odds {
    /// That the kernel contains the culprit.
    pub has_culprit: f64,
    pub no_culprit: f64,
    /// As many equally likely commits would leave as much to do.
    pub commits_left: f64,
    /// The first and the last of the likeliest commits, by their index in the request's graph.
    pub span: Option<[usize; 2]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    /// An end of the request. Every option that the lab asked for must be in its config.
    End,
    Probe,
    /// To be built now, even if it is in the cache.
    Fresh,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum TaskEnd {
    Built,
    /// The kernel was there already.
    Cached,
    DidNotBuild {
        failure: KernelFailure,
    },
    /// Commits by their index in the request's graph.
    Surveyed {
        idle: Vec<usize>,
        /// Of a sample of the kernel's objects, a bit for each that the commit changes.
        #[serde(default)]
        objects: Vec<(usize, u64)>,
    },
    Inspected {
        inspection: Inspection,
    },
    /// Each is None if it conflicts.
    Picked {
        revert: Option<CommitId>,
        pick: Option<Branch>,
    },
    Booted,
    Profiled {
        profiles: Vec<Profile>,
    },
    Attributed {
        attribution: Attribution,
    },
    /// Worth another try.
    LabFault {
        error: Error,
    },
    /// The machine did not come back. Another may try, and this one's pairs in the phase are void.
    MachineLost {
        error: Error,
    },
    /// No retry can help: bad input, or settings that have changed under the request.
    Refused {
        error: Error,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Built {
    /// The image's digest.
    pub image: Digest,
    pub seconds: f64,
    /// Options that a config fragment asked for in vain.
    pub missing_options: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Boot {
    pub kernel: Kernel,
    pub seconds: f64,
    pub failure: Option<KernelFailure>,
    pub runs: Vec<Run>,
}

/// One case in one boot.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub case: String,
    pub reading: Reading,
}

impl Boot {
    pub fn reading(&self, case: &str) -> Option<&Reading> {
        self.runs.iter().find(|run| run.case == case).map(|run| &run.reading)
    }

    pub fn crash(&self) -> Option<Failure> {
        Some(self.failure.as_ref()?.of(&self.kernel, FailureKind::Boot))
    }

    /// Why the case gave no sample.
    pub fn trouble(&self, case: &str) -> Option<&str> {
        let crash = self.failure.as_ref().map(|failure| &*failure.summary);
        crash.or_else(|| self.reading(case)?.reason.as_deref())
    }

    pub fn value(&self, case: &str, metric: &str) -> Option<f64> {
        let mut metrics = self.reading(case)?.metrics.iter();
        metrics.find(|known| known.name == metric).map(|known| known.value)
    }

    pub fn log_level(&self, case: &str, metric: &str) -> Option<f64> {
        self.value(case, metric).map(|it| crate::costs::log_level(metric, it))
    }
}

impl Work {
    /// For the cases whose states vary by pair. None for the usual one.
    pub fn state(&self) -> Option<u32> {
        match self {
            Self::Boot { seed, .. } => wire::other_state(*seed),
            _ => None,
        }
    }

    pub fn machine(&self) -> Option<usize> {
        match self {
            Self::Boot { machine, .. } => Some(*machine),
            Self::Profile { .. } => Some(0),
            // A request for images has no builder.
            Self::Attribute { kernels, .. } if kernels.iter().any(|it| it.commit().is_none()) => {
                Some(0)
            }
            _ => None,
        }
    }
}

impl Task {
    pub fn lab_fault(&self) -> Option<&Error> {
        match &self.end {
            Some(TaskEnd::LabFault { error } | TaskEnd::MachineLost { error }) => Some(error),
            _ => None,
        }
    }

    pub fn has_lost_machine(&self) -> bool {
        matches!(self.end, Some(TaskEnd::MachineLost { .. }))
    }

    pub fn is_in(&self, wanted: usize) -> bool {
        matches!(self.work, Work::Boot { phase, .. } if phase == wanted)
    }

    pub fn kernels(&self) -> &[Kernel] {
        match &self.work {
            Work::Boot { kernels, .. } => kernels,
            _ => &[],
        }
    }

    pub fn machine(&self) -> Option<usize> {
        self.work.machine()
    }

    pub fn builder(&self) -> Option<usize> {
        match self.work {
            Work::Build { builder, .. } => Some(builder),
            Work::Survey | Work::Inspect { .. } | Work::Pick { .. } => Some(0),
            Work::Attribute { .. } => self.machine().is_none().then_some(0),
            Work::Boot { .. } | Work::Profile { .. } => None,
        }
    }

    pub fn builds(&self, kernel: &Kernel) -> bool {
        matches!(&self.work, Work::Build { commit, layout, .. }
            if *layout == kernel.layout() && kernel.commit() == Some(commit))
    }

    /// Whether the case's values can be held against those of other tasks in this state.
    pub fn is_in_state(&self, request: &Request, case: &str, state: Option<u32>) -> bool {
        request.states_of(case) != States::ByPair || self.work.state() == state
    }

    pub fn gave_sample(&self, target: &Target) -> bool {
        self.boots.iter().any(|boot| boot.value(&target.case, &target.metric).is_some())
    }
}
