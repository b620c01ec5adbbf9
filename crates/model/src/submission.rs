//! Commits that somebody asked the lab to test before they are merged.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use slowhound_stats::CommitId;
use strum::IntoStaticStr;
use utoipa::ToSchema;

use crate::id::{FindingId, SubmissionId};
use crate::message::Person;
use crate::request::MetricResult;
use crate::suite::Program;
use crate::variation::Variation;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Submission {
    /// 0 until it is stored.
    #[serde(skip)]
    pub id: SubmissionId,
    pub title: String,
    /// Equal for the versions of one series, or of one branch.
    pub line: String,
    pub version: u32,
    pub channel: SubmittedVia,
    /// Where the commits came from, in words.
    pub source: String,
    pub base: Base,
    pub head: CommitId,
    /// Oldest first, without merges.
    pub commits: Vec<Submitted>,
    /// None for the user's own branch.
    pub sandbox: Option<Sandboxing>,
    pub aim: Aim,
    pub machines: Vec<String>,
    pub answer_to: Option<Addressee>,
    pub filed_at: i64,
    /// Whoever has it may read the answer's page. It is in the link that a check or a comment has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link_key: Option<String>,
    /// None until all its tickets are closed.
    #[serde(skip)]
    pub conclusion: Option<Conclusion>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum SubmittedVia {
    CommandLine,
    Http { token: String },
    List { name: String },
    Reply,
    Patchwork { name: String },
    Forge { name: String },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Base {
    pub commit: CommitId,
    /// Why it is the base, in words.
    pub reason: String,
    pub is_guessed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Submitted {
    pub hash: CommitId,
    pub parent: CommitId,
    pub title: String,
    /// The subject and the thread of the mail that it came in.
    pub mail: Option<(String, Vec<String>)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sandboxing {
    /// A trusted commit near the base. The sandbox starts from a copy of its build.
    pub seed: Option<CommitId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Aim {
    /// With `each`, every commit is also held against its parent.
    Review {
        jobs: Vec<String>,
        each: bool,
        /// Nobody has named the jobs, so cases that run none of its code may be left out.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        by_coverage: bool,
        /// Only from the command line.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        program: Option<Program>,
    },
    /// `good` is the culprit's parent, and `bad` has the culprit without the fix.
    Fix { finding: FindingId, good: CommitId, bad: CommitId },
    /// The finding's own two kernels, in other circumstances.
    Rerun { finding: FindingId, variation: Variation },
}

/// Who gets the answer, and under which mail.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Addressee {
    pub to: Vec<Person>,
    pub cc: Vec<Person>,
    pub subject: Option<String>,
    pub thread: Vec<String>,
    /// It goes to somebody outside the lab who has not asked for it.
    pub is_unasked: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conclusion {
    pub outcome: SubmissionOutcome,
    pub text: String,
    pub json: Value,
}

/// What an answer says of one patch, over all machines. It is an entry of `by_patch` in the JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PatchVerdict {
    /// Such as `2/3`.
    pub patch: String,
    pub commit: CommitId,
    pub subject: String,
    pub outcome: SubmissionOutcome,
    /// One line.
    pub summary: String,
    /// Whether it has passed the checks before blame, and whether on a machine that is not emulated.
    pub blamed: bool,
    pub blamed_on_hardware: bool,
    /// Against the patch before it.
    pub results: Vec<PatchResult>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PatchResult {
    pub machine: String,
    #[serde(flatten)]
    pub result: MetricResult,
}

impl PatchVerdict {
    /// Empty for an answer that has none, such as one of a series that could not be put together.
    pub fn all_in(answer: &Value) -> Vec<Self> {
        Vec::deserialize(&answer["by_patch"]).unwrap_or_default()
    }
}

/// The gravest first.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    IntoStaticStr,
    ToSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum SubmissionOutcome {
    Superseded,
    Cancelled,
    /// It does not build or boot, or makes a case fail.
    Broken,
    Regression,
    /// It could not be tested.
    Failed,
    Inconclusive,
    NotCovered,
    Improvement,
    Unchanged,
}

impl SubmittedVia {
    pub fn is_mail(&self) -> bool {
        matches!(self, Self::List { .. } | Self::Reply | Self::Patchwork { .. })
    }

    /// Whether its sender must learn nothing of a private tree.
    pub fn is_from_outside(&self) -> bool {
        self.is_mail() || self.has_link()
    }

    /// Whether its answer is posted on another server, with a link to the lab.
    pub fn has_link(&self) -> bool {
        matches!(self, Self::Patchwork { .. } | Self::Forge { .. })
    }
}

impl SubmissionOutcome {
    pub fn word(self) -> &'static str {
        self.into()
    }
}

impl Submission {
    pub fn finding(&self) -> Option<FindingId> {
        match self.aim {
            Aim::Fix { finding, .. } | Aim::Rerun { finding, .. } => Some(finding),
            Aim::Review { .. } => None,
        }
    }

    pub fn variation(&self) -> Option<&Variation> {
        if let Aim::Rerun { variation, .. } = &self.aim { Some(variation) } else { None }
    }

    /// For two of one line. Mail can come out of order, but not by a day, and a series that was an
    /// RFC may start again at v1. A person who names an old version means it.
    pub fn replaces(&self, other: &Self) -> bool {
        let is_of_patches = self.commits.iter().any(|commit| commit.mail.is_some());
        let is_close = self.filed_at.abs_diff(other.filed_at) < 24 * 3600;
        self.head != other.head
            && match (self.channel.is_mail(), is_of_patches) {
                (true, _) if is_close => (self.version, self.id) > (other.version, other.id),
                (false, true) => self.version > other.version && self.id > other.id,
                _ => self.id > other.id,
            }
    }

    pub fn has_each(&self) -> bool {
        matches!(self.aim, Aim::Review { each: true, .. })
    }

    /// Such as `2/3`.
    pub fn place_of(&self, hash: &CommitId) -> Option<String> {
        let place = self.commits.iter().position(|commit| commit.hash == hash)?;
        Some(format!("{}/{}", place + 1, self.commits.len()))
    }
}
