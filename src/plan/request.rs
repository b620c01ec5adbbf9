//! A question put to the lab, with everything that its answer depends on.
//!
//! It names the lab's machine and build settings and fixes their digests, but holds no command:
//! a worker takes those from its own files.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::bisect::Graph;
use crate::job::Case;
use crate::suite;
use crate::text::units::Parsed;
use crate::{digest, text};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub question: Question,
    pub cases: Vec<Case>,
    /// The job that each case came from, by the case's name.
    pub jobs: BTreeMap<String, String>,
    /// Judge only this metric, instead of each suite's headline ones.
    pub metric: Option<String>,
    pub machine: MachineFacts,
    /// None if no kernel is built.
    pub build: Option<BuildFacts>,
    /// The digest of each benchmark program, by name.
    pub programs: BTreeMap<String, String>,
    pub limits: Limits,
    /// None if it came from the command line.
    pub origin: Option<Origin>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Question {
    Measure { kernel: Kernel, boots: usize },
    Compare { ends: Ends },
    Bisect { ends: Ends, graph: Graph, scope: Scope },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ends {
    pub base: Kernel,
    pub head: Kernel,
}

/// Which of the changes between the ends are bisected.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    /// The regressions, or the improvements if there is no regression.
    Worst,
    Every,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kernel {
    Commit(String),
    /// A file that the user gave, by its digest.
    Image(String),
    /// Whatever a `local` machine is running.
    Running,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MachineFacts {
    pub name: String,
    pub digest: String,
    pub description: String,
    /// `kvm` or `tcg` under QEMU.
    pub accelerator: Option<String>,
    pub counted: bool,
    pub nr_cpu: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BuildFacts {
    pub digest: String,
    pub config: String,
    pub compiler: Option<String>,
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
    /// Equal for requests that ask the same thing in the same circumstances. It is stored, so it
    /// is made of plain values and does not follow the shape of these types.
    pub fn key(&self) -> String {
        let question = match &self.question {
            Question::Measure { kernel, boots } => json!(["measure", kernel, boots]),
            Question::Compare { ends } => json!(["compare", ends.base, ends.head]),
            Question::Bisect { ends, graph, scope } => {
                json!(["bisect", ends.base, ends.head, graph.size(), scope])
            }
        };
        let series: Vec<String> = self.cases.iter().map(|case| self.series_of(case)).collect();
        let limits = (self.limits.min_effect_pct, self.limits.max_boots);
        let branch = self.origin.as_ref().map(|origin| (&origin.tree, &origin.branch));
        digest::of_value(&(question, series, &self.metric, limits, branch))
    }

    pub fn ends(&self) -> Option<&Ends> {
        match &self.question {
            Question::Measure { .. } => None,
            Question::Compare { ends } | Question::Bisect { ends, .. } => Some(ends),
        }
    }

    pub fn case(&self, name: &str) -> Option<&Case> {
        self.cases.iter().find(|case| case.name == name)
    }

    /// Samples are comparable only within one series.
    pub fn series_of(&self, case: &Case) -> String {
        let invocations = case.invocations(self.machine.nr_cpu).unwrap_or_default();
        let programs = invocations.iter().map(|call| self.programs.get(&call.program));
        let build = self.build.as_ref().map(|build| &build.digest);
        digest::of_value(&(
            &self.machine.digest,
            build,
            programs.collect::<Vec<_>>(),
            &case.suite,
            &case.params,
        ))
    }

    pub(super) fn judges(&self, case: &Case, metric: &str) -> bool {
        match &self.metric {
            Some(wanted) => metric == wanted || metric == format!("{}.{wanted}", case.suite),
            None => suite::find(&case.suite).is_ok_and(|suite| (suite.is_headline)(metric)),
        }
    }
}

impl Limits {
    /// Whether a comparison with this many boots has no room for another pair.
    pub fn is_spent_by(self, boots: usize) -> bool {
        boots + 2 > self.max_boots
    }

    pub fn parse_max_boots(text: &str) -> Parsed<usize> {
        let boots = text.trim().parse().ok().filter(|boots| (2..=2000).contains(boots));
        boots.ok_or("a number of boots from 2 to 2000")
    }
}

impl Kernel {
    pub fn commit(&self) -> Option<&str> {
        match self {
            Self::Commit(hash) => Some(hash),
            Self::Image(_) | Self::Running => None,
        }
    }
}

impl Display for Kernel {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Commit(hash) => write!(out, "{}", text::short_hash(hash)),
            Self::Image(digest) => write!(out, "image {}", text::short_hash(digest)),
            Self::Running => write!(out, "the running kernel"),
        }
    }
}
