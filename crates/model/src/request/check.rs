//! The checks before blame, and what they rest on besides boots.

use serde::{Deserialize, Serialize};
use slowhound_stats::{CommitId, Judgement};
use strum::IntoStaticStr;
use utoipa::ToSchema;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Check {
    pub kind: CheckKind,
    pub result: CheckResult,
    /// What was found, or why the check does not apply, as a sentence without its full stop.
    pub detail: String,
    /// The commit that the suspect, or its revert, was held against.
    pub against: Option<CommitId>,
    pub pairs: Option<Judgement>,
    /// Those whose code differs.
    pub functions: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum CheckKind {
    Code,
    Pairs,
    Branch,
    Layouts,
    States,
    Revert,
    Tip,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum CheckResult {
    Passed,
    Failed,
    Skipped,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inspection {
    /// Against each of the suspect's bases.
    pub code: Vec<CodeChange>,
    /// What the other bases add to the first.
    pub branches: Vec<Branch>,
    /// For a range with several bases: our own merge of them, which lacks nothing but the range.
    pub merged_bases: Option<CommitId>,
    pub reversal: Reversal,
    /// The later commits that are likeliest to have undone the suspect, each from its parent.
    #[serde(default)]
    pub reworks: Vec<Branch>,
}

/// The commits that `head` has and `fork` lacks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Branch {
    pub fork: CommitId,
    pub head: CommitId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum CodeChange {
    Same,
    /// With no functions, only data differs.
    Loaded {
        functions: Vec<String>,
    },
    /// The images differ, and we cannot look into them.
    Image,
    /// There is no kernel to look at.
    Unknown,
}

/// How the suspect's patch can be taken out again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Reversal {
    /// Our own commit on top of the tip.
    AtTip {
        commit: CommitId,
    },
    /// The tip lacks the patch already, since this commit.
    Later {
        commit: CommitId,
    },
    Impossible {
        reason: String,
    },
}

impl Check {
    pub fn new(kind: CheckKind, result: CheckResult, detail: impl Into<String>) -> Self {
        let detail = detail.into();
        Self { kind, result, detail, against: None, pairs: None, functions: Vec::new() }
    }
}

impl CheckKind {
    pub fn word(self) -> &'static str {
        self.into()
    }
}

impl CheckResult {
    pub fn of(has_passed: bool) -> Self {
        if has_passed { Self::Passed } else { Self::Failed }
    }

    pub fn word(self) -> &'static str {
        self.into()
    }
}
