//! A confirmed change, with all that its report needs.

mod architectures;
mod event;
mod explanation;
mod fingerprint;
pub mod lifecycle;
mod mentions;
mod state;
mod stored;
mod tip;

use serde::{Deserialize, Serialize};
use slowhound_stats::{CommitId, Verdict};
use strum::IntoStaticStr;
use utoipa::ToSchema;

pub use architectures::{ArchResult, Size};
pub use event::{Event, FixSource, Recheck};
pub use explanation::{
    CounterChange, Explanation, FunctionChange, LineChange, MAX_FUNCTIONS, Monitored,
    OperationChange, ProfileChange,
};
pub use fingerprint::{Fingerprint, Glance, Likeness};
pub use lifecycle::{
    Lifecycle, MAX_LEFT_IF_SMALL, MUCH_WORSE, Patch, is_name_of, is_recovered, share_of,
};
pub use mentions::Mentions;
pub use state::{MAX_LEFT, State, plain_share};
pub use stored::{News, StoredFinding};
pub use tip::{Backout, Level, TipCheck};

use crate::digest;
use crate::error::{Error, Result};
use crate::id::{FindingId, RequestId, SubmissionId};
use crate::job::Case;
use crate::request::{
    Breakage, BuildFacts, CaseFacts, CommandFacts, Culprit, FailureKind, Loss, MachineFacts,
    MetricResult, Origin, Request, States, Suspect,
};
use crate::suite::MICRO;

/// Of a range's commits, a report names this many.
pub const MAX_DESCRIBED: usize = 12;

/// Each field is a single line without control characters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommitInfo {
    pub hash: CommitId,
    pub subject: String,
    pub author_name: String,
    pub author_email: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Regression,
    Improvement,
    Build,
    Boot,
    Test,
}

/// What a request has shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Shown {
    Culprit(Culprit),
    Loss(Loss),
    Breakage(Breakage),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// The request that showed it, and that one's bad end.
    pub request: RequestId,
    pub head: Option<CommitId>,
    /// Where the branch stood then, if that was beyond the bad end.
    pub tip: Option<CommitId>,
    pub shown: Shown,
    /// The culprit, or the first of the candidates.
    pub commits: Vec<CommitInfo>,
    /// Of the suspect's head.
    pub fingerprint: Fingerprint,
    /// For a breakage, the first of the cases that ran.
    pub case: Case,
    pub case_facts: CaseFacts,
    pub explanation: Explanation,
    pub machine: MachineFacts,
    /// The names of the like machines that shared the work.
    pub alike: Vec<String>,
    pub build: Option<BuildFacts>,
    pub command: Option<CommandFacts>,
    pub origin: Option<Origin>,
    pub submission: Option<SubmissionId>,
    /// Cases in which the branch as a whole showed no change.
    pub unmoved: Vec<String>,
    /// None in a lab without trees.
    pub mainline: Option<Mainline>,
    /// In some boot, the machine could not show which kernel came up.
    #[serde(default)]
    pub has_unconfirmed_kernel: bool,
    /// A finding of the same range that is fixed, but in another case.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sequel_of: Option<FindingId>,
}

/// As it was when a finding was made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mainline {
    pub newest_tag: Option<String>,
    pub has_culprit: bool,
}

impl Kind {
    pub const ALL: [Self; 5] =
        [Self::Regression, Self::Improvement, Self::Build, Self::Boot, Self::Test];

    pub fn word(self) -> &'static str {
        self.into()
    }
}

impl Shown {
    pub fn suspect(&self) -> &Suspect {
        match self {
            Self::Culprit(Culprit { suspect, .. })
            | Self::Loss(Loss { suspect, .. })
            | Self::Breakage(Breakage { suspect, .. }) => suspect,
        }
    }

    pub fn result(&self) -> Option<&MetricResult> {
        match self {
            Self::Culprit(Culprit { result, .. }) | Self::Loss(Loss { result, .. }) => Some(result),
            Self::Breakage(_) => None,
        }
    }
}

impl Finding {
    pub fn new(request: &Request, shown: Shown, commits: Vec<CommitInfo>) -> Result<Self> {
        let case =
            shown.result().map_or(request.cases.first(), |result| request.case(&result.case));
        let case = case.ok_or_else(|| Error::lab("the request lacks the case of its finding"))?;
        Ok(Self {
            request: RequestId::default(),
            head: request.ends().and_then(|ends| ends.head.commit()).cloned(),
            tip: request.tip.as_ref().map(|it| it.commit.clone()),
            submission: request.submission,
            unmoved: Vec::new(),
            mainline: None,
            has_unconfirmed_kernel: false,
            sequel_of: None,
            shown,
            commits,
            fingerprint: Fingerprint::default(),
            case: case.clone(),
            case_facts: request.case_facts.get(&case.name).cloned().unwrap_or_default(),
            explanation: Explanation::default(),
            machine: request.machine.clone(),
            alike: request.alike.iter().map(|machine| machine.name.clone()).collect(),
            build: request.build.clone(),
            command: request.command.clone(),
            origin: request.origin.clone(),
        })
    }

    pub fn kind(&self) -> Kind {
        match &self.shown {
            Shown::Breakage(it) => match it.failure.kind {
                FailureKind::Build => Kind::Build,
                FailureKind::Boot => Kind::Boot,
                FailureKind::Test => Kind::Test,
            },
            Shown::Culprit(it) if it.result.judgement.verdict == Verdict::Improvement => {
                Kind::Improvement
            }
            Shown::Culprit(_) | Shown::Loss(_) => Kind::Regression,
        }
    }

    /// What its size was measured against.
    pub fn base(&self) -> Option<&CommitId> {
        self.culprit().map_or(self.shown.suspect().bases.first(), Culprit::base)
    }

    /// The commit that was built to show it, which may be our cherry-pick of the culprit.
    pub fn built(&self) -> &CommitId {
        self.culprit().map_or(&self.shown.suspect().head, |it| it.commits()[1])
    }

    /// The commit at which the gate looked for its effect.
    pub fn tested_tip(&self) -> &CommitId {
        self.tip.as_ref().or(self.head.as_ref()).unwrap_or(&self.shown.suspect().head)
    }

    /// Whether a kernel in which this share of its effect is left counts as fixed.
    pub fn is_recovered(&self, left: f64, min_effect_pct: f64) -> bool {
        self.shown
            .result()
            .is_some_and(|it| lifecycle::is_recovered(left, &it.judgement, min_effect_pct))
    }

    /// What a fix with this share takes back of the plain difference.
    pub fn recovered_pct(&self, share: f64) -> f64 {
        let step = self.shown.result().map_or(0.0, |it| it.judgement.step().0);
        0.0 - 100.0 * state::plain_effect(share, step)
    }

    pub fn shares_machine_with(&self, other: &Self) -> bool {
        let (own, others) = (&self.machine.name, &other.machine.name);
        own == others || self.alike.contains(others) || other.alike.contains(own)
    }

    pub fn culprit(&self) -> Option<&Culprit> {
        if let Shown::Culprit(culprit) = &self.shown { Some(culprit) } else { None }
    }

    pub fn is_without_culprit(&self) -> bool {
        matches!(self.shown, Shown::Loss(_))
    }

    pub fn is_layout_dependent(&self) -> bool {
        self.culprit().is_some_and(Culprit::is_layout_dependent)
    }

    pub fn is_state_dependent(&self) -> bool {
        self.culprit().is_some_and(Culprit::is_state_dependent)
    }

    pub fn is_incidental(&self) -> bool {
        self.culprit().is_some_and(Culprit::is_incidental)
    }

    /// Whether the first version of `micro` showed it, which measured in a single state.
    pub fn is_outdated(&self) -> bool {
        self.shown.result().is_some()
            && self.case.suite == MICRO
            && self.case_facts.states != States::WithinBoot
    }

    /// None unless one commit has passed the checks.
    pub fn commit(&self) -> Option<&CommitInfo> {
        let is_single = self.shown.suspect().commit().is_some() && !self.is_without_culprit();
        self.commits.first().filter(|_| is_single)
    }

    /// Equal for findings that are the same if their commits are, whichever metric showed them.
    /// Two `--run` commands are two benchmarks.
    pub fn sort(&self) -> String {
        let command = self.command.as_ref().map(|command| &command.run);
        let case = self.is_without_culprit().then_some(&self.case.name);
        // What depends on layout or state must not stand in for a later finding that does not.
        digest::of_value(&(self.kind(), self.is_incidental(), command, case)).to_string()
    }

    pub fn key(&self) -> String {
        let key =
            digest::of_value(&(self.sort(), &self.shown.suspect().candidates, self.submission));
        self.sequel_of.map_or(key.to_string(), |id| format!("{key} after {id}"))
    }
}

#[cfg(test)]
mod tests;
