//! The OpenAPI types of the answers that are put together as JSON values. A test holds real answers against them.
#![expect(dead_code, reason = "only their schemas are used")]

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;
use slowhound_model::account::Owed;
use slowhound_model::finding::{Kind, ProfileChange, State};
use slowhound_model::id::{FindingId, RequestId, SubmissionId};
use slowhound_model::request::MetricResult;
use slowhound_model::results::Results;
use slowhound_model::submission::{PatchVerdict, SubmissionOutcome};
use slowhound_stats::{Better, CommitId, Verdict};
use utoipa::ToSchema;

macro_rules! shapes {
    ($($item:item)*) => { $(#[derive(ToSchema)] $item)* };
}

shapes! {
    /// The keys after `text` come with its outcome.
    pub struct Submission {
        submission: SubmissionId,
        request: Option<RequestId>,
        requests: Vec<RequestId>,
        /// `unfinished` or `finished`.
        state: String,
        outcome: Option<SubmissionOutcome>,
        title: String,
        base: CommitId,
        base_guessed: bool,
        head: CommitId,
        patches: Vec<SubmittedPatch>,
        sandboxed: bool,
        queue: Vec<QueuePlace>,
        text: String,
        reason: Option<String>,
        results: Option<Vec<SubmissionResult>>,
        culprits: Option<Vec<SubmissionResult>>,
        by_patch: Option<Vec<PatchVerdict>>,
        each: Option<Vec<PatchComparison>>,
        not_covered: Option<Vec<Uncovered>>,
        failures: Option<Vec<SubmissionFailure>>,
        explanations: Option<Vec<CaseProfile>>,
        coverage: Option<Vec<ChangedFunction>>,
        caveats: Option<Vec<String>>,
        resolution_pct: Option<f64>,
        kernel_confirmed: Option<bool>,
        /// These four are for the test of a fix.
        recovered_pct: Option<f64>,
        good: Option<f64>,
        bad: Option<f64>,
        fixed: Option<f64>,
    }
    struct SubmittedPatch { commit: CommitId, subject: String }
    struct QueuePlace { machine: String, position: usize, ends_in_seconds: Option<f64> }
    struct PatchComparison { machine: String, patch: String, commit: CommitId, results: Vec<MetricResult> }
    struct Uncovered { machine: Option<String>, case: Option<String>, patch: Option<String>, commit: Option<CommitId>, reason: String }
    struct SubmissionFailure {
        machine: String,
        side: String,
        kind: String,
        summary: String,
        excerpt: String,
        patch: Option<String>,
        commit: Option<CommitId>,
        candidates: Option<Vec<CommitId>>,
    }
    struct CaseProfile { machine: String, case: String, profile: ProfileChange }
    struct ChangedFunction { machine: String, function: String, file: String, cases: Vec<String> }

    /// Scores have the base at 1.
    pub struct Analysis {
        paired: bool,
        systems: Vec<AnalysedSystem>,
        results: Vec<AnalysedResult>,
        /// These three are by system.
        geomean: BTreeMap<String, f64>,
        harmonic_mean: BTreeMap<String, f64>,
        phoronix_geomean: BTreeMap<String, f64>,
        suites: Vec<AnalysedSuite>,
        rates: Vec<MeanRate>,
        warnings: Vec<String>,
        notes: Vec<String>,
        /// These two are only in a summary.
        base: Option<String>,
        head: Option<String>,
    }
    struct AnalysedSystem {
        name: String,
        machine: Option<String>,
        base: String,
        commit: Option<String>,
        differences: BTreeMap<String, Option<String>>,
        cost: Option<f64>,
        per_cost: Option<f64>,
        geomean: Option<f64>,
        geomean_interval: Option<Vec<Option<f64>>>,
        harmonic_mean: Option<f64>,
        measurements: usize,
        wins: usize,
        losses: usize,
    }
    struct AnalysedSuite {
        suite: String,
        system: String,
        geomean: Option<f64>,
        geomean_interval: Option<Vec<Option<f64>>>,
        harmonic_mean: Option<f64>,
        measurements: usize,
        wins: usize,
        losses: usize,
    }
    struct AnalysedResult {
        benchmark: String,
        unit: String,
        better: Option<Better>,
        suite: String,
        system: String,
        base: String,
        /// `measured`, `missing`, `failed` or `check`.
        status: String,
        remark: Option<String>,
        mean: Option<f64>,
        se: Option<f64>,
        n: Option<u64>,
        outliers: usize,
        change_pct: Option<f64>,
        interval_pct: Option<Vec<Option<f64>>>,
        normalised: Option<f64>,
        per_cost: Option<f64>,
        p: Option<f64>,
        adjusted_p: Option<f64>,
        verdict: Option<Verdict>,
        paired: bool,
    }
    struct MeanRate { unit: String, system: String, results: usize, harmonic_mean: Option<f64> }

    /// `tree` and `commit` are null if it rests on imports alone.
    pub struct Summary {
        release: String,
        tree: Option<String>,
        base: String,
        commit: Option<CommitId>,
        tagged: bool,
        tags: Vec<String>,
        at: i64,
        open: Vec<SummaryFinding>,
        without_culprit: Vec<SummaryFinding>,
        merged: Vec<SummaryFinding>,
        fixed: Vec<SummaryFinding>,
        shift_left: Vec<SummaryFinding>,
        owed: Vec<Owed>,
        since: Option<News>,
        /// Of `regressions`, `not_merged`, `dropped`, `fixed` and `pending`.
        caught: Option<BTreeMap<String, usize>>,
        comparison: Vec<ReleaseResult>,
        scores: Vec<SuiteScore>,
        trend: Vec<SuiteTrend>,
        imported: Vec<Analysis>,
        coverage: ReleaseCoverage,
        parameters: Vec<CaseParameter>,
        machines: Vec<ReleaseMachine>,
    }
    /// It has the other keys of a `FindingView` too, of which the private ones may be null.
    struct SummaryFinding {
        id: FindingId,
        kind: Kind,
        state: State,
        commit: Option<CommitId>,
        subject: Option<String>,
        machine: String,
        case: Option<String>,
        metric: Option<String>,
        change_pct: Option<f64>,
        status: String,
        found_at: i64,
        found_in: String,
        base: Option<String>,
        link: Option<String>,
        /// From here on, only for those that need a decision.
        age_days: Option<usize>,
        response: Option<String>,
        left_pct: Option<f64>,
        release_change_pct: Option<f64>,
        waiting_fixes: Option<Vec<WaitingFix>>,
    }
    struct WaitingFix { commit: Option<CommitId>, subject: Option<String>, place: String, recovered_pct: Option<f64> }
    struct News { tag: String, news: Vec<String>, changes: Vec<ReleaseResult> }
    struct ReleaseResult {
        machine: String,
        suite: String,
        case: String,
        metric: String,
        unit: String,
        better: Better,
        base: Option<f64>,
        head: Option<f64>,
        boots: Option<usize>,
        change_pct: f64,
        interval_pct: Option<Vec<Option<f64>>>,
        verdict: Verdict,
        paired: bool,
        requests: Vec<RequestId>,
        release: Option<String>,
        findings: Option<Vec<FindingId>>,
        explained: Option<bool>,
        unexplained_pct: Option<f64>,
    }
    struct SuiteScore { machine: String, release: String, suite: Option<String>, score: f64, interval: Option<Vec<Option<f64>>>, cases: usize }
    struct SuiteTrend { machine: String, suite: String, points: Vec<TrendPoint> }
    struct TrendPoint { release: String, score: f64, interval: Option<Vec<Option<f64>>> }
    struct ReleaseCoverage { suites: Vec<CoveredSuite>, heads: BTreeMap<String, i64>, gaps: Vec<Uncovered>, unused_suites: Vec<String> }
    struct CoveredSuite { suite: String, cases: usize, about: String, imported: Option<bool> }
    struct CaseParameter { suite: Option<String>, name: String, values: Vec<String>, meaning: Option<String> }
    struct ReleaseMachine { name: String, description: String, cpus: u64, counted: bool, config: Option<String>, compiler: Option<String> }

    /// Its own schema is KernelCI's.
    pub struct Kcidb { version: BTreeMap<String, u32>, checkouts: Vec<BTreeMap<String, Value>>, builds: Vec<BTreeMap<String, Value>>, tests: Vec<BTreeMap<String, Value>> }
}

#[derive(Serialize, ToSchema)]
struct SubmissionResult {
    #[serde(flatten)]
    result: MetricResult,
    machine: Option<String>,
    /// These three are only for a culprit.
    patch: Option<String>,
    commit: Option<CommitId>,
    candidates: Option<Vec<CommitId>>,
}

#[derive(Serialize, ToSchema)]
pub struct OwnExport {
    format: String,
    version: u32,
    #[serde(flatten)]
    results: Results,
}

#[derive(ToSchema)]
#[serde(untagged)]
#[schema(as = ExportedResults)]
pub enum Export {
    Json(OwnExport),
    Kcidb(Kcidb),
}
