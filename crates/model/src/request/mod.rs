//! A question put to the lab, with everything that its answer depends on.
//!
//! It names the lab's machine and build settings and fixes their digests, but holds no command:
//! a worker takes those from its own files. The text of a `--run` command is kept only to be shown.

mod answer;
mod check;
mod comparison;
mod culprit;
mod decision;
mod facts;
mod failure;
mod kernel;
mod known;
mod profile;
mod task;

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;
use slowhound_stats::bisect::Graph;
use slowhound_stats::{Better, CommitId, Digest};

pub use answer::{Answer, BisectOutcome};
pub use check::{Branch, Check, CheckKind, CheckResult, CodeChange, Inspection, Reversal};
pub use comparison::{Comparison, Gap, Level, MetricResult, Target};
pub use culprit::{Breakage, CONFIRMING_PAIRS, Culprit, Loss, OVERSHOOT, Suspect, caveat};
pub use decision::{Conclusion, Decision, Experiment, Goal, Obstacle, Ruling};
pub use facts::{Facts, UNCONFIRMED_KERNEL};
pub use failure::{Failure, FailureKind, KernelFailure};
pub use kernel::{Ends, Kernel};
pub use known::Known;
pub use profile::{Function, Profile, Profiling};
pub use task::{Boot, Built, Odds, Purpose, Run, Task, TaskEnd, Work};

use crate::arch::Arch;
use crate::costs::Hints;
use crate::costs::INSTRUCTIONS_FLOOR;
use crate::id::SubmissionId;
use crate::job::Case;
use crate::suite::Program;
use crate::text::prose::{COUNTED_CLOCK, COUNTED_SHARING};
use crate::text::units::Parsed;
use crate::{digest, suite};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub question: Question,
    pub cases: Vec<Case>,
    /// By the case's name.
    pub case_facts: BTreeMap<String, CaseFacts>,
    /// The job's cases that the machine cannot run.
    pub left_out: Vec<Gap>,
    /// What a [`Kernel::Varied`] runs instead.
    pub variant: Option<Variant>,
    pub profiling: Profiling,
    /// Judge only this metric, instead of each suite's headline ones.
    pub metric: Option<String>,
    pub machine: MachineFacts,
    /// Further machines like it, which share the work.
    pub alike: Vec<MachineFacts>,
    /// How many kernels may be built at once.
    pub builders: usize,
    /// Whether a build may run beside a boot without disturbing it.
    pub builds_ahead: bool,
    /// None if no kernel is built.
    pub build: Option<BuildFacts>,
    /// What is measured in place of a job.
    pub command: Option<CommandFacts>,
    pub limits: Limits,
    pub known: Vec<Known>,
    /// None if it came from the command line.
    pub origin: Option<Origin>,
    /// The submission that it tests.
    pub submission: Option<SubmissionId>,
    /// The machine for which it only looks for leads. It then makes no finding.
    pub scouts_for: Option<String>,
    /// What a counted machine blames. The search starts there, and checks it like any suspect.
    pub leads: Vec<Known>,
    /// What that machine's counts say of the commits.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hints: Vec<Hints>,
    /// Commits with samples of all its cases. To measure the image of one again takes no boot.
    pub measured: Vec<CommitId>,
    /// None unless the branch has gone on beyond the bad end.
    pub tip: Option<Tip>,
    /// Its ends may lie among broken commits, so that it is no fault of the lab if both fail.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_be_broken: bool,
    /// It has a tree's build settings, and is none of that tree's readers' business.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_private: bool,
}

/// Where a culprit's effect must still be there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tip {
    pub commit: CommitId,
    /// Between the bad end and it.
    pub known: Vec<Known>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CaseFacts {
    /// The job that it came from, and the `--set` options that changed that.
    pub job: String,
    pub overrides: Vec<String>,
    /// Its suite's sentence, and the metrics that are judged unasked.
    pub about: String,
    pub headlines: Vec<String>,
    /// Only to be shown.
    pub commands: Vec<String>,
    /// One run, on hardware.
    pub seconds: f64,
    /// Of the commands, the programs and the set-up.
    pub digest: Digest,
    #[serde(default)]
    pub states: States,
    /// What `--program` gave in place of a job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub program: Option<Program>,
}

/// How a case is measured over the state that its cost has steps in, such as its number of mappings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum States {
    /// Our agent does not start it.
    #[default]
    Fixed,
    /// By the benchmark itself.
    WithinBoot,
    /// A pair may have a state of its own. Boots that are not paired all have the usual one.
    ByPair,
}

/// The same kernel with one key changed. Its cases have the names of the request's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variant {
    /// The key, and its value for the base and for the variant.
    pub key: String,
    pub values: [String; 2],
    pub cases: Vec<Case>,
    pub case_facts: BTreeMap<String, CaseFacts>,
    pub machine: MachineFacts,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Question {
    Measure {
        kernel: Kernel,
        boots: usize,
    },
    Compare {
        ends: Ends,
    },
    Bisect {
        ends: Ends,
        graph: Graph,
        scope: Scope,
        alert: Option<Alert>,
    },
    /// Which commit makes the head fail like this?
    Breakage {
        ends: Ends,
        graph: Graph,
        failure: Failure,
    },
}

/// A change that was seen elsewhere. It spares the ends a comparison, and proves nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    pub change_pct: f64,
    /// Values from earlier boots, oldest first, by kernel. They show the noise, and those of the
    /// good end hint at its level.
    pub earlier: Vec<(Kernel, Vec<f64>)>,
}

/// Which of the changes between the ends are bisected.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    /// The regressions, or the improvements if there is no regression.
    Worst,
    Regressions,
    Every,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MachineFacts {
    pub name: String,
    pub digest: Digest,
    pub description: String,
    #[serde(default, skip_serializing_if = "Arch::is_implied")]
    pub arch: &'static Arch,
    /// `kvm` or `tcg` under QEMU.
    pub accelerator: Option<String>,
    pub counted: bool,
    /// Whether it is counted, and its QEMU can load the plugin.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_plugin: bool,
    pub nr_cpu: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BuildFacts {
    pub digest: Digest,
    pub config: String,
    pub compiler: Option<String>,
    /// Whether the build can vary a kernel's layout.
    pub layouts: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommandFacts {
    pub run: String,
    pub build: Option<String>,
    pub better: Better,
    /// In runs. None: as measured.
    pub build_cost: Option<f64>,
    pub checkout: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub min_effect_pct: f64,
    /// For one comparison, both sides counted.
    pub max_boots: usize,
}

/// The watched branch whose head is under test.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub tree: String,
    pub branch: String,
    pub base_release: String,
}

impl Request {
    /// The share of an operation by which a function must grow to be looked into.
    pub fn min_growth(&self) -> f64 {
        let floor = if self.machine.counts_sharing() { INSTRUCTIONS_FLOOR.pct } else { 0.0 };
        self.limits.min_effect_pct.max(floor) / 100.0
    }

    /// Equal for requests that ask the same thing in the same circumstances. It is stored, so it
    /// is made of plain values and does not follow the shape of these types.
    pub fn key(&self) -> String {
        let question = match &self.question {
            Question::Measure { kernel, boots } => json!(["measure", kernel, boots]),
            Question::Compare { ends } => json!(["compare", ends.base, ends.head]),
            Question::Breakage { ends, failure, .. } => {
                json!(["breakage", ends.base, ends.head, failure.kind])
            }
            Question::Bisect { ends, graph, scope, alert } => {
                let expected = alert.as_ref().map(|alert| alert.change_pct);
                let layouts = self.varies_layouts();
                json!(["bisect", ends.base, ends.head, graph.size(), scope, expected, layouts])
            }
        };
        let series_on = |machine| self.cases.iter().map(move |case| self.series_of(case, machine));
        let mut series: Vec<String> = self.machines().flat_map(series_on).collect();
        if let Some(Variant { case_facts, machine, .. }) = &self.variant {
            series.extend(
                case_facts.values().map(|facts| format!("{} {}", machine.digest, facts.digest)),
            );
        }
        let limits = (self.limits.min_effect_pct, self.limits.max_boots);
        let key = digest::of_value(&(question, series, &self.metric, limits));
        self.scouts_for
            .as_ref()
            .map_or(key.to_string(), |machine| digest::of_value(&(key, machine)).to_string())
    }

    /// Another question in the same circumstances, about some of the cases in this order.
    pub fn narrowed(&self, question: Question, cases: &[String]) -> Self {
        let mut case_facts = self.case_facts.clone();
        case_facts.retain(|name, _| cases.contains(name));
        let cases = cases.iter().filter_map(|name| self.case(name).cloned()).collect();
        Self { question, cases, case_facts, left_out: Vec::new(), ..self.clone() }
    }

    pub fn as_seen_by(&self, kernel: &Kernel) -> Cow<'_, Self> {
        match (kernel, self.variant.clone()) {
            (Kernel::Varied(_), Some(Variant { cases, case_facts, machine, .. })) => {
                Cow::Owned(Self { cases, case_facts, machine, ..self.clone() })
            }
            _ => Cow::Borrowed(self),
        }
    }

    pub fn ends(&self) -> Option<&Ends> {
        match &self.question {
            Question::Measure { .. } => None,
            Question::Compare { ends }
            | Question::Bisect { ends, .. }
            | Question::Breakage { ends, .. } => Some(ends),
        }
    }

    /// The base and the head, if all that it asks is to compare two commits in a job's cases.
    pub fn compared_commits(&self) -> Option<[&CommitId; 2]> {
        match (&self.question, &self.variant, &self.command) {
            (Question::Compare { ends }, None, None) => {
                Some([ends.base.commit()?, ends.head.commit()?])
            }
            _ => None,
        }
    }

    /// The branch's, or else the bad end.
    pub fn tip(&self) -> Option<&CommitId> {
        self.tip.as_ref().map(|tip| &tip.commit).or_else(|| self.ends()?.head.commit())
    }

    /// Whether its answer may name a commit.
    pub fn may_blame(&self) -> bool {
        matches!(self.question, Question::Bisect { .. } | Question::Breakage { .. })
    }

    pub fn alert(&self) -> Option<&Alert> {
        match &self.question {
            Question::Bisect { alert, .. } => alert.as_ref(),
            _ => None,
        }
    }

    /// Tasks name a machine by its place in this list.
    pub fn machines(&self) -> impl Iterator<Item = &MachineFacts> {
        [&self.machine].into_iter().chain(&self.alike)
    }

    pub fn machine_names(&self) -> Vec<String> {
        self.machines().map(|machine| machine.name.clone()).collect()
    }

    /// Branches are spread over the builders, and each keeps to one, whose checkout is then near.
    pub fn first_builder(&self) -> usize {
        let branch = self.origin.as_ref().map(|it| digest::of_value(&(&it.tree, &it.branch)));
        let number = branch.and_then(|it| usize::from_str_radix(it.get(..6)?, 16).ok());
        number.and_then(|it| it.checked_rem(self.builders)).unwrap_or(0)
    }

    /// A counted clock does not feel a layout, and the counts of sharing are made not to.
    pub fn varies_layouts(&self) -> bool {
        !self.machine.counted && self.build.as_ref().is_some_and(|build| build.layouts)
    }

    pub fn known_of(&self, target: &Target) -> impl Iterator<Item = &Known> + Clone {
        self.known.iter().filter(move |known| known.target == *target)
    }

    pub fn states_of(&self, case: &str) -> States {
        self.case_facts.get(case).map_or(States::Fixed, |facts| facts.states)
    }

    /// The names of its machine and of its config.
    pub fn platform(&self) -> [String; 2] {
        [
            self.machine.name.clone(),
            self.build.as_ref().map(BuildFacts::config_name).unwrap_or_default(),
        ]
    }

    pub fn case(&self, name: &str) -> Option<&Case> {
        self.cases.iter().find(|case| case.name == name)
    }

    /// Samples are comparable only within one series.
    pub fn series_of(&self, case: &Case, machine: &MachineFacts) -> String {
        let build = self.build.as_ref().map(|build| &build.digest);
        let own = self.case_facts.get(&case.name).map(|facts| &facts.digest);
        digest::of_value(&(&machine.digest, build, own)).to_string()
    }

    pub fn judges(&self, case: &Case, metric: &str) -> bool {
        let facts = self.case_facts.get(&case.name);
        match &self.metric {
            Some(wanted) => metric == wanted || metric == format!("{}.{wanted}", case.suite),
            None => facts.is_some_and(|it| suite::is_headline(&it.headlines, metric)),
        }
    }
}

impl MachineFacts {
    /// What a reader of its results must know, if it is counted.
    pub fn caveat(&self) -> Option<&'static str> {
        self.counted.then_some(if self.counts_sharing() { COUNTED_SHARING } else { COUNTED_CLOCK })
    }

    /// Then every boot is counted, and the counts are its metrics.
    pub fn counts_sharing(&self) -> bool {
        self.has_plugin && self.nr_cpu > 1
    }

    /// Under emulation, even a clock that does not count shows no caches and no contention.
    pub fn is_emulated(&self) -> bool {
        self.counted || self.accelerator.as_deref() == Some("tcg")
    }
}

impl BuildFacts {
    /// Without the directories of the lab's files.
    pub fn config_name(&self) -> String {
        let parts = self.config.split(" + ").map(|part| part.rsplit('/').next().unwrap_or(part));
        parts.collect::<Vec<&str>>().join(" + ")
    }
}

impl Limits {
    pub fn max_pairs(self) -> usize {
        self.max_boots / 2
    }

    pub fn parse_max_boots(text: &str) -> Parsed<usize> {
        let boots = text.trim().parse().ok().filter(|boots| (2..=2000).contains(boots));
        boots.ok_or("a number of boots from 2 to 2000")
    }
}

pub const COMMAND_CASE: &str = "command";
