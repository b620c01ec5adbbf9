//! A finding as commands and the API give it.

use serde::{Deserialize, Serialize};
use serde_json::json;
use slowhound_model::finding::{
    CounterChange, Event, Finding, Kind, Patch, ProfileChange, Shown, State, StoredFinding,
};
use slowhound_model::id::{FindingId, RequestId};
use slowhound_model::request::Check;
use slowhound_stats::CommitId;
use utoipa::ToSchema;

use super::report::subsystem_of;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct FindingView {
    pub id: FindingId,
    pub kind: Kind,
    pub state: State,
    pub reason: Option<String>,
    /// Whether it is open, and its fixes take back some of it.
    pub partial: bool,
    pub recovered_pct: u32,
    /// Null for a range.
    pub commit: Option<CommitId>,
    pub subject: Option<String>,
    pub author: Option<String>,
    pub subsystem: Option<String>,
    /// The culprit under all its hashes.
    pub hashes: Vec<CommitId>,
    pub candidates: Vec<CommitId>,
    /// Whether the search found no commit and no range.
    pub without_culprit: bool,
    pub suite: Option<String>,
    pub case: Option<String>,
    pub machine: String,
    pub metric: Option<String>,
    pub change_pct: Option<f64>,
    #[schema(value_type = Option<Vec<Option<f64>>>)]
    pub interval_pct: Option<[Option<f64>; 2]>,
    pub layout_dependent: bool,
    pub state_dependent: bool,
    pub checks: Vec<Check>,
    pub failure: Option<FailureView>,
    pub profile: Option<ProfileChange>,
    pub counters: Vec<CounterChange>,
    pub author_responded: bool,
    pub muted: bool,
    pub submitted: bool,
    pub merged: bool,
    pub merged_in: Option<String>,
    pub fixes: Vec<FixView>,
    pub tree: Option<String>,
    pub branch: Option<String>,
    pub request: RequestId,
    pub seen_again: Vec<SightingView>,
    pub history: Vec<EventView>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct FailureView {
    pub summary: String,
    pub excerpt: String,
    pub log: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct FixView {
    pub commit: Option<CommitId>,
    pub recovered_pct: Option<f64>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct SightingView {
    pub machine: String,
    pub metric: Option<String>,
    pub change_pct: Option<f64>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct EventView {
    pub at: i64,
    pub event: String,
    pub text: String,
}

impl FindingView {
    pub fn state_in_words(&self) -> String {
        match self.partial {
            true => format!("open, partial ({}% recovered)", self.recovered_pct),
            false => self.state.word().to_owned(),
        }
    }

    /// What stands in place of the subject where no single commit is blamed.
    pub fn suspects(&self) -> String {
        match self.without_culprit {
            true => "no single culprit".to_owned(),
            false => format!("one of {}", self.candidates.len()),
        }
    }
}

pub fn view_of(stored: &StoredFinding) -> FindingView {
    let StoredFinding { id, request, finding, seen_again, history, lifecycle } = stored;
    let sighting = |again: &Finding| SightingView {
        machine: again.machine.name.clone(),
        metric: again.shown.result().map(|it| it.metric.clone()),
        change_pct: again.shown.result().map(|it| it.judgement.change_pct),
    };
    let entry = |(at, event): &(i64, Event)| EventView {
        at: *at,
        event: json!(event)["event"].as_str().unwrap_or_default().to_owned(),
        text: event.to_string(),
    };
    let fix = |patch: &Patch| FixView {
        commit: patch.commits.last().cloned(),
        recovered_pct: patch.share.map(|share| finding.recovered_pct(share)),
    };
    let failure = match &finding.shown {
        Shown::Breakage(it) => Some(it.failure.clone()),
        _ => None,
    };
    let (result, origin, commit) =
        (finding.shown.result(), finding.origin.as_ref(), finding.commit());
    FindingView {
        id: *id,
        kind: finding.kind(),
        state: lifecycle.state,
        reason: lifecycle.reason.clone(),
        partial: lifecycle.is_partly_fixed(),
        recovered_pct: lifecycle.recovered_pct,
        commit: commit.map(|it| it.hash.clone()),
        subject: commit.map(|it| it.subject.clone()),
        author: commit.map(|it| it.author_name.clone()),
        subsystem: commit.map(|_| subsystem_of(finding)),
        hashes: commit.map_or_else(Vec::new, |_| lifecycle.culprits()),
        candidates: commit
            .map_or_else(|| finding.shown.suspect().candidates.clone(), |_| Vec::new()),
        without_culprit: finding.is_without_culprit(),
        suite: result.map(|_| finding.case.suite.clone()),
        case: result.map(|it| it.case.clone()),
        machine: finding.machine.name.clone(),
        metric: result.map(|it| it.metric.clone()),
        change_pct: result.map(|it| it.judgement.change_pct),
        interval_pct: result.map(|it| it.judgement.interval_pct),
        layout_dependent: finding.is_layout_dependent(),
        state_dependent: finding.is_state_dependent(),
        checks: finding.culprit().map_or_else(Vec::new, |it| it.checks.clone()),
        failure: failure.map(|it| FailureView {
            summary: it.summary,
            excerpt: it.excerpt,
            log: it.log,
        }),
        profile: finding.explanation.profile.clone(),
        counters: finding.explanation.counters.clone(),
        author_responded: lifecycle.has_response,
        muted: lifecycle.is_muted,
        submitted: stored.sightings().any(|it| it.submission.is_some()),
        merged: lifecycle.is_merged,
        merged_in: lifecycle.merged_in.clone(),
        fixes: lifecycle.patches.iter().filter(|it| it.is_fix).map(fix).collect(),
        tree: origin.map(|it| it.tree.clone()),
        branch: origin.map(|it| it.branch.clone()),
        request: *request,
        seen_again: seen_again.iter().map(sighting).collect(),
        history: history.iter().map(entry).collect(),
    }
}
