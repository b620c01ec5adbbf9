//! What has happened to a request so far. Facts are only ever added.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Comparison, Culprit, Decision, Failure, Kernel, Planned, Step, start};
use crate::bisect::Costs;
use crate::error::Error;
use crate::stats::median;
use crate::suite::Reading;

/// How often the lab may fail at one thing before we stop trying.
pub const ATTEMPTS: usize = 3;

#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub decisions: Vec<Decision>,
    pub tasks: Vec<Task>,
    /// Every kernel that the lab has for this request's build settings, by commit.
    pub built: BTreeMap<String, Built>,
    /// Right after a blame: the later commit that takes the culprit's patch out again, if any.
    pub revert: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Task {
    pub id: i64,
    pub work: Work,
    pub end: Option<TaskEnd>,
    pub boots: Vec<Boot>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Work {
    Build {
        commit: String,
        purpose: Purpose,
    },
    /// Back to back, in this order and with one seed. Two kernels make a pair.
    Boot {
        phase: usize,
        kernels: Vec<Kernel>,
        cases: Vec<String>,
        seed: u32,
    },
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
    Booted,
    /// Worth another try.
    LabFault {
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
    pub image: String,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KernelFailure {
    pub summary: String,
    /// The lines that matter, from the build log or the console.
    pub excerpt: String,
    /// Where the whole of it is kept.
    pub log: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FailureKind {
    Build,
    Boot,
}

impl KernelFailure {
    pub(super) fn of(&self, kernel: &Kernel, kind: FailureKind) -> Failure {
        let Self { summary, excerpt, log } = self.clone();
        let kernel = kernel.clone();
        Failure { kernel, kind, summary, excerpt, log }
    }
}

impl Boot {
    pub fn reading(&self, case: &str) -> Option<&Reading> {
        self.runs.iter().find(|run| run.case == case).map(|run| &run.reading)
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
}

impl Task {
    pub fn lab_fault(&self) -> Option<&Error> {
        match &self.end {
            Some(TaskEnd::LabFault { error }) => Some(error),
            _ => None,
        }
    }

    pub fn is_in(&self, wanted: usize) -> bool {
        matches!(self.work, Work::Boot { phase, .. } if phase == wanted)
    }

    pub fn kernels(&self) -> &[Kernel] {
        match &self.work {
            Work::Boot { kernels, .. } => kernels,
            Work::Build { .. } => &[],
        }
    }

    pub fn builds(&self, wanted: &str) -> bool {
        matches!(&self.work, Work::Build { commit, .. } if commit == wanted)
    }
}

impl Facts {
    pub fn open_task(&self) -> Option<&Task> {
        self.tasks.iter().find(|task| task.end.is_none())
    }

    /// With its place in the log, which names the phase that it opened.
    pub fn latest_decision(&self) -> Option<(usize, &Decision)> {
        let mut decisions = self.decisions.iter().enumerate();
        decisions.rfind(|(_, decision)| !matches!(decision, Decision::Halt { .. }))
    }

    /// The tasks since the last halt. Earlier failures may have been the lab's.
    pub fn recent_tasks(&self) -> &[Task] {
        let forgiven = self.decisions.iter().rev().find_map(|decision| match decision {
            Decision::Halt { tasks, .. } => Some(*tasks),
            _ => None,
        });
        self.tasks.get(forgiven.unwrap_or(0)..).unwrap_or_default()
    }

    pub fn faults_in_a_row(&self) -> usize {
        let latest_first = self.recent_tasks().iter().rev();
        latest_first.map_while(Task::lab_fault).count()
    }

    pub fn boots(&self) -> impl Iterator<Item = &Boot> {
        self.tasks.iter().flat_map(|task| &task.boots)
    }

    /// The comparison of the request's own ends, which is always the first.
    pub fn ends_compared(&self) -> Option<&Comparison> {
        self.decisions.iter().find_map(|decision| match decision {
            Decision::Judge { comparison } => Some(comparison),
            _ => None,
        })
    }

    pub fn culprits(&self) -> impl Iterator<Item = &Culprit> {
        self.decisions.iter().filter_map(|decision| match decision {
            Decision::Blame { culprit } => Some(&**culprit),
            _ => None,
        })
    }

    /// Latest first.
    pub(super) fn build_failures(&self, commit: &str) -> Vec<&KernelFailure> {
        let attempts = self.recent_tasks().iter().rev().filter(|task| task.builds(commit));
        let failures = attempts.map_while(|task| match &task.end {
            Some(TaskEnd::DidNotBuild { failure }) => Some(Some(failure)),
            Some(TaskEnd::LabFault { .. }) => Some(None),
            _ => None,
        });
        failures.flatten().collect()
    }

    /// Has the kernel built first. The result is its failure, if it does not build.
    pub(super) fn obtain(&self, kernel: &Kernel, purpose: Purpose) -> Planned<Option<Failure>> {
        let Some(commit) = kernel.commit() else {
            return Ok(None);
        };
        let built_here = |task: &Task| task.builds(commit) && task.end == Some(TaskEnd::Built);
        let will_do = |built: &Built| match purpose {
            Purpose::End => built.missing_options.is_empty(),
            Purpose::Probe => true,
            Purpose::Fresh => self.tasks.iter().any(built_here),
        };
        if self.built.get(commit).is_some_and(will_do) {
            return Ok(None);
        }
        // A failure at an end closes the whole request, so it has to happen twice.
        let failures = self.build_failures(commit);
        if failures.len() > usize::from(purpose == Purpose::End) {
            return Ok(Some(failures[0].of(kernel, FailureKind::Build)));
        }
        self.halt_if_lab_keeps_failing(|task| task.builds(commit))?;
        start(Work::Build { commit: commit.to_owned(), purpose })
    }

    /// Those to be reported, each once: not the ones that were undone, nor what undid them.
    pub fn standing_culprits(&self) -> impl Iterator<Item = &Culprit> {
        let mut seen = std::collections::BTreeSet::new();
        self.culprits().filter(move |culprit| {
            let head = &culprit.suspect.head;
            !culprit.offsets()
                && !self.is_undone(head)
                && seen.insert((head, culprit.result.judgement.verdict.word()))
        })
    }

    pub(super) fn is_undone(&self, culprit: &str) -> bool {
        self.decisions
            .iter()
            .any(|decision| matches!(decision, Decision::Undo { commit, .. } if commit == culprit))
    }

    pub(super) fn halt_if_lab_keeps_failing(&self, at: impl Fn(&Task) -> bool) -> Planned<()> {
        let latest_first = self.recent_tasks().iter().rev().take_while(|task| at(task));
        let faults: Vec<&Error> = latest_first.map_while(Task::lab_fault).collect();
        if faults.len() < ATTEMPTS {
            return Ok(());
        }
        Err(Box::new(Step::Decide(self.halt(faults[0].clone()))))
    }

    pub(super) fn halt(&self, error: Error) -> Decision {
        let tasks = self.tasks.len();
        Decision::Halt { error, tasks }
    }

    /// What the latest boots and builds took, or a guess before there are any.
    pub fn costs(&self) -> Costs {
        let latest_boots = self.tasks.iter().rev().flat_map(|task| &task.boots).take(4);
        let boot = median(latest_boots.map(|boot| boot.seconds));
        let boot = if boot.is_nan() { 3.0 } else { boot.max(0.001) };
        // The slowest build is the first, from nothing, and says little of the next.
        let mut builds: Vec<f64> = self.built.values().map(|built| built.seconds).collect();
        builds.sort_by(f64::total_cmp);
        let first = builds.pop().unwrap_or(60.0 * boot);
        let build = if builds.is_empty() { first / 10.0 } else { median(builds) };
        Costs { build, boot }
    }
}
