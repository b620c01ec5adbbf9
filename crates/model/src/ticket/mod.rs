//! A ticket is a place in a machine's queue. It becomes requests only when it is first in line, so
//! that each is drawn up from all that the lab knows by then.

mod forecast;

use serde::{Deserialize, Serialize};
use slowhound_stats::CommitId;
use strum::IntoStaticStr;
use utoipa::ToSchema;

pub use forecast::{places, skipped_seconds};

use crate::digest::of_value;
use crate::error::Error;
use crate::id::{FindingId, RemainderId, RequestId, SubmissionId, TicketId};
use crate::request::{Gap, Target};
use crate::submission::Submission;
use crate::text::{one_line, short_hash};

/// In the order of their urgency.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    Confirming,
    /// What a person has asked for.
    Submitted,
    Screening,
    Release,
    Background,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Trigger {
    /// `afresh` makes no use of what the lab has found before.
    Head {
        branch: String,
        commit: CommitId,
        afresh: bool,
    },
    Release {
        tag: String,
        commit: CommitId,
        bisects: bool,
    },
    /// `step` is a log ratio.
    ChangePoint {
        branch: String,
        good: CommitId,
        bad: CommitId,
        target: Target,
        step: f64,
    },
    /// Hold a remainder against newer findings, and if it `searches`, bisect it again.
    Owed {
        entry: RemainderId,
        branch: String,
        case: String,
        searches: bool,
    },
    /// Whether the finding `gain`, at this commit, is the fix of `finding`.
    Tie {
        finding: FindingId,
        gain: FindingId,
        commit: CommitId,
    },
    /// Whether this commit still has the finding's loss. `branch` is a tree and a branch.
    Tip {
        finding: FindingId,
        branch: (String, String),
        commit: CommitId,
    },
    /// Measure a fix, or a new version of a culprit. `tip` has both it and the culprit.
    Patch {
        finding: FindingId,
        patch: String,
        commit: CommitId,
        tip: CommitId,
    },
    /// Measure an outdated finding again. `commit` is its culprit, or the end of its range.
    Finding {
        finding: FindingId,
        commit: CommitId,
    },
    /// Measure the culprit that `request` has found on the ticket's machine, of another architecture.
    Architecture {
        finding: FindingId,
        request: RequestId,
        commit: CommitId,
    },
    /// `commit` may be hostile.
    Submission {
        submission: SubmissionId,
        title: String,
        commit: CommitId,
    },
    Health,
}

/// The requests of a ticket, in the order in which they may come.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    Head,
    /// After a failure that no commit is behind.
    HeadRetried,
    Base,
    HeadAgain,
    HeadInDoubt,
    BaseInDoubt,
    BaseAgain,
    Compare,
    /// One boot of a commit between the ends.
    Probe,
    ProbeAgain,
    Scout,
    Bisect,
    Breakage,
    Check,
    CheckAgain,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ticket {
    /// 0 until it is stored.
    #[serde(skip)]
    pub id: TicketId,
    /// A slot has one waiting ticket: a later one takes its place, unless the key is the same.
    pub slot: String,
    pub key: String,
    pub tree: Option<String>,
    pub machine: String,
    pub title: String,
    #[serde(rename = "duty")]
    pub trigger: Trigger,
    pub class: Class,
    /// When its slot began to wait.
    pub since: i64,
    /// The machine time that it is expected to take, and in the end that it took.
    pub seconds: f64,
    pub notes: Notes,
    /// None while it is open.
    #[serde(skip)]
    pub outcome: Option<TicketOutcome>,
}

/// What a ticket has settled on its way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Notes {
    /// The base release's name and commit.
    pub base: Option<(String, CommitId)>,
    pub cases: Vec<String>,
    /// For a release: the cases that the machine cannot run.
    pub left_out: Vec<Gap>,
    /// The cases that earlier tickets for the same head have covered.
    pub covered: Vec<String>,
    /// Of those and of its own, the ones that the head fails or crashes in.
    #[serde(default)]
    pub failing: Vec<String>,
    /// The releases that did not build or boot as its base.
    #[serde(default)]
    pub failed_bases: usize,
    /// Whether it has found something, or left something owed.
    #[serde(default)]
    pub has_news: bool,
    pub has_doubted_machine: bool,
    pub trouble: Option<Trouble>,
    /// Why it could never be done.
    pub failure: Option<Error>,
}

/// Why the ticket's last try failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    pub since: i64,
    pub retry_at: i64,
    pub error: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum TicketOutcome {
    Done,
    Superseded,
    Cancelled,
    /// Its branch, tree or machine is no longer watched.
    Gone,
    /// Its kernel does not build or boot.
    Broken,
    /// It could never be done.
    Failed,
}

impl Class {
    pub fn word(self) -> &'static str {
        match self {
            Self::Confirming => "confirming",
            Self::Submitted => "submitted",
            Self::Screening => "screening",
            Self::Release => "release",
            Self::Background => "background",
        }
    }

    /// A task goes before the more urgent ones that were queued this many minutes after it. So
    /// none waits for ever.
    pub fn patience(self) -> i64 {
        match self {
            Self::Confirming => 0,
            Self::Submitted => 30,
            Self::Screening => 120,
            Self::Release => 240,
            Self::Background => 720,
        }
    }
}

impl Trigger {
    pub fn submission(&self) -> Option<SubmissionId> {
        if let Self::Submission { submission, .. } = self { Some(*submission) } else { None }
    }

    /// The commit that it is about.
    pub fn commit(&self) -> Option<&CommitId> {
        match self {
            Self::Head { commit, .. }
            | Self::Release { commit, .. }
            | Self::Patch { commit, .. }
            | Self::Tie { commit, .. }
            | Self::Tip { commit, .. }
            | Self::Finding { commit, .. }
            | Self::Architecture { commit, .. }
            | Self::Submission { commit, .. }
            | Self::ChangePoint { bad: commit, .. } => Some(commit),
            Self::Owed { .. } | Self::Health => None,
        }
    }
}

impl Ticket {
    pub fn new(
        tree: Option<&str>,
        machine: &str,
        trigger: Trigger,
        class: Class,
        now: i64,
    ) -> Self {
        let short = short_hash;
        let own = tree.unwrap_or_default();
        let (slot, title) = match &trigger {
            Trigger::Head { branch, commit, .. } => {
                (format!("head {own}:{branch}"), format!("{own}:{branch} at {}", short(commit)))
            }
            // Trees that share a tag share its ticket.
            Trigger::Release { tag, .. } => {
                (format!("release {tag}"), format!("the release {tag}"))
            }
            Trigger::ChangePoint { branch, good, target, .. } => (
                format!("change after {good} {}", target.case),
                format!("a change point of {} in {own}:{branch}", target.case),
            ),
            Trigger::Patch { finding, patch, commit, .. } => (
                format!("patch {finding} {patch}"),
                format!("{} for finding {finding}", short(commit)),
            ),
            Trigger::Owed { entry, branch, case, .. } => {
                (format!("owed {entry}"), format!("remainder {entry}, of {case} in {own}:{branch}"))
            }
            Trigger::Tie { finding, gain, .. } => (
                format!("tie {finding} {gain}"),
                format!("finding {gain} as a fix for finding {finding}"),
            ),
            // A release's must not take the place of one that decides the finding's state.
            Trigger::Tip { finding, branch: (tree, branch), commit } => (
                format!("tip {finding} {tree}:{branch} {}", class.word()),
                format!("finding {finding} at {}", short(commit)),
            ),
            Trigger::Finding { finding, .. } => {
                (format!("finding {finding}"), format!("finding {finding}, measured again"))
            }
            Trigger::Architecture { finding, commit, .. } => {
                (format!("architecture {finding} {own} {commit}"), format!("finding {finding}"))
            }
            Trigger::Submission { submission, title, .. } => {
                (format!("submission {submission}"), title.clone())
            }
            Trigger::Health => ("health".to_owned(), "the reference kernel".to_owned()),
        };
        Self {
            id: TicketId::default(),
            slot: format!("{slot} on {machine}"),
            key: trigger.commit().map_or_else(|| now.to_string(), ToString::to_string),
            tree: tree.map(str::to_owned),
            machine: machine.to_owned(),
            title: one_line(&title),
            trigger,
            class,
            since: now,
            seconds: 0.0,
            notes: Notes::default(),
            outcome: None,
        }
    }

    pub fn slot_of_head(tree: &str, branch: &str, machine: &str) -> String {
        let trigger =
            Trigger::Head { branch: branch.to_owned(), commit: CommitId::default(), afresh: false };
        Self::new(Some(tree), machine, trigger, Class::Screening, 0).slot
    }

    pub fn of_submission(
        submission: &Submission,
        tree: Option<&str>,
        machine: &str,
        now: i64,
    ) -> Self {
        let Submission { id, title, head, .. } = submission;
        let trigger =
            Trigger::Submission { submission: *id, title: title.clone(), commit: head.clone() };
        Self::new(tree, machine, trigger, Class::Submitted, now)
    }

    pub fn with_key(self, key: &impl Serialize) -> Self {
        Self { key: of_value(key).to_string(), ..self }
    }

    /// A lane has one request at a time. A check has its own, since it cannot wait for the bisection
    /// whose machine it doubts.
    pub fn lane(&self) -> String {
        let kind = if self.trigger == Trigger::Health { "check" } else { self.class.word() };
        format!("{kind} {}", self.machine)
    }

    /// Within a class. A machine's health and a finding's fix bear on what the others will show,
    /// and what those find bears on a tip and on a remainder.
    pub fn rank(&self) -> (Class, u8, i64, TicketId) {
        let kind = match self.trigger {
            Trigger::Health => 0,
            Trigger::Patch { .. }
            | Trigger::Tie { .. }
            | Trigger::Finding { .. }
            | Trigger::Architecture { .. } => 1,
            Trigger::Tip { .. } | Trigger::Owed { .. } => 3,
            _ => 2,
        };
        (self.class, kind, self.since, self.id)
    }
}

impl TicketOutcome {
    pub fn word(self) -> &'static str {
        self.into()
    }
}
