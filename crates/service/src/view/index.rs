//! What a server keeps of the findings and the series, so that lists need not read them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use slowhound_model::error::Result;
use slowhound_model::finding::{Kind, Patch, State, StoredFinding};
use slowhound_model::id::{FindingId, RequestId, RunId};
use slowhound_model::refs::Named;
use slowhound_model::request::{MachineFacts, States};
use slowhound_report::letter::view_of;
use slowhound_stats::CommitId;
use utoipa::ToSchema;

pub struct FindingRow {
    pub id: FindingId,
    /// Equal in every copy of the lab, and in no other lab's finding with this id.
    pub key: String,
    pub kind: Kind,
    pub state: State,
    pub commit: Option<CommitId>,
    /// Of the commit, or else how many it may be.
    pub subject: String,
    pub author: String,
    pub subsystem: String,
    pub suite: String,
    pub case: String,
    pub metric: String,
    pub change_pct: Option<f64>,
    pub machine: String,
    /// Of its sightings.
    pub trees: Vec<String>,
    pub requests: Vec<RequestId>,
    /// The commits that have the culprit as their own change, and then the heads that showed it.
    pub carriers: Vec<CommitId>,
    /// A release, or `upstream` while none has it.
    pub merged_in: Option<String>,
    pub has_response: bool,
    pub found_at: i64,
    pub changed_at: i64,
    /// All that a search looks through, in lower case.
    pub words: String,
    /// The first few that it changes.
    pub paths: Vec<String>,
    /// Each metric that its pairs showed to change, as first measured.
    pub effects: Vec<Effect>,
    /// Those that were measured to do something.
    pub fixes: Vec<Patch>,
}

pub struct Effect {
    pub machine: String,
    pub config: Option<String>,
    pub compiler: Option<String>,
    pub case: String,
    pub metric: String,
    pub change_pct: f64,
}

#[derive(Default)]
pub(super) struct FindingIndex {
    /// The public's, when the rows were made.
    pub scope: String,
    pub events: i64,
    pub by_id: BTreeMap<FindingId, Indexed>,
}

pub(super) struct Indexed {
    pub events: i64,
    pub whole: Arc<FindingRow>,
    pub public: Option<Arc<FindingRow>>,
}

impl FindingRow {
    pub fn of(stored: &StoredFinding) -> Arc<Self> {
        let (it, mut trees) = (view_of(stored), Vec::new());
        let address = stored.finding.commit().map_or("", |commit| &commit.author_email);
        let mut words = vec![it.hashes.join(" "), address.to_owned()];
        for seen in stored.sightings() {
            words.extend([seen.case.name.clone(), seen.machine.name.clone()]);
            words.extend(seen.shown.result().map(|result| result.metric.clone()));
            for own in &seen.commits {
                words.push(format!("{} {} {}", own.hash, own.subject, own.author_name));
            }
            words.extend(seen.origin.iter().map(|own| format!("{}:{}", own.tree, own.branch)));
            trees.extend(seen.origin.iter().map(|own| own.tree.clone()));
        }
        let paths = stored.finding.fingerprint.paths.clone();
        words.extend(it.merged_in.iter().chain(&paths).cloned());
        let mut effects = Vec::new();
        for seen in stored.sightings() {
            let others = seen.culprit().into_iter().flat_map(|it| &it.others);
            let results = seen.shown.result().into_iter().chain(others);
            effects.extend(results.filter(|it| it.judgement.verdict.is_change()).map(|it| {
                Effect {
                    machine: seen.machine.name.clone(),
                    config: seen.build.as_ref().map(|it| it.config_name()),
                    compiler: seen.build.as_ref().and_then(|it| it.compiler.clone()),
                    case: it.case.clone(),
                    metric: it.metric.clone(),
                    change_pct: it.judgement.change_pct,
                }
            }));
        }
        let fixes =
            stored.lifecycle.patches.iter().filter(|it| it.is_fix && it.presumed_share() != 0.0);
        let heads = stored.sightings().filter_map(|seen| seen.head.clone());
        let time = |entry: Option<&(i64, _)>| entry.map_or(0, |entry| entry.0);
        Arc::new(Self {
            id: it.id,
            key: stored.finding.key(),
            kind: it.kind,
            state: it.state,
            subject: it.subject.clone().unwrap_or_else(|| it.suspects()),
            commit: it.commit,
            author: it.author.map_or_else(String::new, |name| format!("{name} <{address}>")),
            subsystem: it.subsystem.unwrap_or_default(),
            suite: it.suite.unwrap_or_default(),
            case: it.case.unwrap_or_default(),
            metric: it.metric.unwrap_or_default(),
            change_pct: it.change_pct,
            machine: it.machine,
            trees,
            requests: stored.sightings().map(|seen| seen.request).collect(),
            carriers: it.hashes.into_iter().chain(heads).collect(),
            merged_in: it.merged_in.or_else(|| it.merged.then(|| "upstream".to_owned())),
            has_response: it.author_responded,
            found_at: time(stored.history.first()),
            changed_at: time(stored.history.last()),
            words: words.join("\n").to_lowercase(),
            paths,
            effects,
            fixes: fixes.cloned().collect(),
        })
    }

    pub fn needs_attention(&self) -> bool {
        self.state == State::Open && self.kind != Kind::Improvement
    }
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct SeriesView {
    pub key: String,
    pub machine: String,
    pub case: String,
    pub about: String,
    /// Patterns of the metrics that are judged unasked.
    pub headlines: Vec<String>,
    /// Of one run. Screening's are shorter than a bisection's, and so are a series of their own.
    pub seconds: f64,
    pub config: Option<String>,
    pub compiler: Option<String>,
    pub trees: Vec<String>,
    pub runs: i64,
    /// The latest that added to it.
    pub request: RequestId,
    #[serde(skip)]
    pub states: States,
}

#[derive(Default)]
pub(super) struct SeriesIndex {
    pub last_run: RunId,
    /// None for a variant's, which no history shows.
    pub described: HashMap<String, Option<SeriesView>>,
    /// By series and tree: its runs, and its latest request.
    pub shares: BTreeMap<(String, Option<String>), (i64, RequestId)>,
}

/// By name. To describe a guest, its emulator has to be run.
pub(super) type Descriptions = BTreeMap<String, Description>;

pub(super) struct Description {
    pub kind: &'static str,
    pub nr_cpu: u64,
    pub facts: Result<MachineFacts>,
}

pub(super) struct Refs {
    /// Each is named `TREE:BRANCH`.
    pub branches: Vec<Named>,
    /// With their trees, in the kernel's order.
    pub tags: Vec<(String, Named)>,
}

/// A tip's first parents, each with its distance from the tip.
pub(super) type Line = HashMap<CommitId, usize>;
