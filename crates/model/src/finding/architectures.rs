//! What a culprit does on each architecture.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use slowhound_stats::Verdict;

use super::{Event, Finding, StoredFinding};
use crate::arch::Arch;
use crate::id::RequestId;
use crate::request::{MachineFacts, MetricResult};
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
    pub is_emulated: bool,
}

impl Size {
    pub fn of(request: RequestId, result: &MetricResult, machine: &MachineFacts) -> Self {
        let MetricResult { case, metric, judgement, .. } = result.clone();
        Self {
            request,
            case,
            metric,
            change_pct: judgement.change_pct,
            verdict: judgement.verdict,
            is_emulated: machine.is_emulated(),
        }
    }
}

impl ArchResult {
    fn of(seen: &Finding) -> Option<Self> {
        let size = Ok(Size::of(seen.request, seen.shown.result()?, &seen.machine));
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
    /// One for each architecture that the tree has tried this version of the patch on,
    /// with that of `seen` first.
    /// Where a search has found the culprit too, that counts.
    pub fn by_architecture(&self, seen: &Finding, tree: &str) -> Vec<ArchResult> {
        let version = (tree, &seen.fingerprint.patch);
        let is_like = |it: &&Finding| {
            it.origin.as_ref().is_some_and(|own| (&*own.tree, &it.fingerprint.patch) == version)
        };
        let found = self.sightings().rev().filter(is_like);
        let compared = self.history.iter().rev().filter_map(|it| match &it.1 {
            Event::OnArchitecture { result, tree, patch } if (&**tree, patch) == version => {
                Some(result.clone())
            }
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
