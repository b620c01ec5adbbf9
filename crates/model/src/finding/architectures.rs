//! What a culprit does on each architecture.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use slowhound_stats::Verdict;

use super::{Event, Finding, StoredFinding};
use crate::arch::Arch;
use crate::id::RequestId;
use crate::request::MetricResult;
use crate::text::format;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ArchResult {
    pub arch: &'static Arch,
    pub machine: String,
    /// Or why it was not measured.
    pub size: Result<Size, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Size {
    pub request: RequestId,
    pub case: String,
    pub metric: String,
    pub change_pct: f64,
    pub verdict: Verdict,
}

impl Size {
    pub fn of(request: RequestId, result: &MetricResult) -> Self {
        let MetricResult { case, metric, judgement, .. } = result.clone();
        Self { request, case, metric, change_pct: judgement.change_pct, verdict: judgement.verdict }
    }
}

impl ArchResult {
    fn of(seen: &Finding) -> Option<Self> {
        let size = Ok(Size::of(seen.request, seen.shown.result()?));
        Some(Self { arch: seen.machine.arch, machine: seen.machine.name.clone(), size })
    }
}

impl Display for ArchResult {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.size {
            Ok(size) => {
                let (change, verdict) = (format::change(size.change_pct), size.verdict.word());
                write!(out, "{change} ({verdict}) on {}", self.machine)
            }
            Err(reason) => write!(out, "not measured on {}: {reason}", self.machine),
        }
    }
}

impl StoredFinding {
    /// One for each architecture that the tree has tried, with that of `seen` first.
    /// Where a search has found the culprit too, that counts.
    pub fn by_architecture(&self, seen: &Finding, tree: &str) -> Vec<ArchResult> {
        let found = self
            .sightings()
            .rev()
            .filter(|it| it.origin.as_ref().is_some_and(|it| it.tree == tree));
        let compared = self.history.iter().rev().filter_map(|it| match &it.1 {
            Event::OnArchitecture { result, tree: own } if own == tree => Some(result.clone()),
            _ => None,
        });
        let mut results = Vec::<ArchResult>::new();
        for result in [seen].into_iter().chain(found).filter_map(ArchResult::of).chain(compared) {
            if results.iter().all(|it| it.arch != result.arch) {
                results.push(result);
            }
        }
        results
    }
}
