//! One line of a finding's history.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use slowhound_stats::{CommitId, log_of};

use super::architectures::ArchResult;
use super::fingerprint::Likeness;
use super::state::{State, plain_effect};
use super::tip::TipCheck;
use crate::id::{FindingId, RequestId};
use crate::text::format::change;
use crate::text::short_hash;

/// A `patch` is a patch id. A `tree` is the one that showed it, and only its readers may know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum Event {
    Found {
        request: RequestId,
        machine: String,
        commit: CommitId,
        patch: String,
    },
    /// The culprit under another hash.
    Recognised {
        commit: CommitId,
        patch: String,
        by: Likeness,
    },
    FixSeen {
        commit: CommitId,
        patch: String,
        subject: String,
        by: FixSource,
    },
    Measured {
        request: RequestId,
        commit: CommitId,
        patch: String,
        change_pct: f64,
        /// Then its metric may be near zero, and its share is one of a difference.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        has_floor: bool,
        share: f64,
        tree: Option<String>,
    },
    Unmeasured {
        commit: CommitId,
        reason: String,
    },
    AtTip {
        check: TipCheck,
        tree: Option<String>,
    },
    /// The report of what this request has shown waits for more measurements. `version` is the
    /// patch id of a culprit that has got worse.
    Withheld {
        request: RequestId,
        version: String,
        reason: String,
    },
    /// Its report is not needed while that of a wider range stands.
    Covered {
        request: RequestId,
        version: String,
    },
    Released {
        request: RequestId,
    },
    /// Its report to the tree waits until the tree's other architectures are measured.
    Deferred {
        request: RequestId,
        tree: String,
        version: String,
    },
    OnArchitecture {
        result: ArchResult,
        tree: String,
        patch: String,
    },
    Resumed {
        request: RequestId,
    },
    /// A gain is not the fix of this loss.
    Untied {
        finding: FindingId,
        was_fixed: bool,
        /// It could not be measured.
        is_in_doubt: bool,
        reason: String,
        tree: Option<String>,
    },
    /// An outdated finding, by today's benchmark.
    MeasuredAgain {
        outcome: Recheck,
        detail: String,
    },
    /// What the fixes take back where the culprit matters, in percent of its effect.
    Recovered {
        percent: u32,
        tree: Option<String>,
    },
    /// This commit has the culprit of a breakage, and works.
    Mended {
        commit: CommitId,
    },
    /// Without a tag while no release has it yet.
    Merged {
        tree: String,
        tag: Option<String>,
    },
    /// `fix` is the one that the branch lacks, if there is one.
    Backported {
        tree: String,
        branch: String,
        fix: Option<CommitId>,
    },
    Moved {
        state: State,
        reason: String,
        by_owner: bool,
        /// Who said so by mail, with the owner's leave.
        sender: Option<String>,
        tree: Option<String>,
        duplicate_of: Option<FindingId>,
    },
    Replied {
        sender: String,
        message_id: String,
    },
    /// By the start of its hash, or by its subject. No watched branch need have it yet.
    FixNamed {
        name: String,
        sender: String,
    },
    Muted {
        sender: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FixSource {
    Fixes,
    Closes,
    Revert,
    /// Another copy of a known fix.
    Copy,
    RevertOfFix,
    /// In a reply.
    Named,
    Owner,
    /// It says nothing, but pairs have tied it to the culprit.
    Measured,
    /// The same for a range that ends with it.
    MeasuredRange,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Recheck {
    Confirmed,
    Refuted,
    Undecided,
}

impl Event {
    /// By slowhound itself.
    pub fn move_to(state: State, reason: String, tree: Option<&str>) -> Self {
        let tree = tree.map(str::to_owned);
        Self::Moved { state, reason, by_owner: false, sender: None, tree, duplicate_of: None }
    }
}

impl Display for Event {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Found { request, machine, commit, .. } => {
                write!(out, "request {request} found it at {} on {machine}", short_hash(commit))
            }
            Self::Recognised { commit, by, .. } => {
                let how = match by {
                    Likeness::PatchId => "by its patch id",
                    Likeness::AuthorAndSubject => "by its author and subject",
                    Likeness::Backport => "as a backport",
                    Likeness::Origin => "as what was backported",
                };
                write!(out, "the culprit was recognised in {} {how}", short_hash(commit))
            }
            Self::FixSeen { commit, subject, by, .. } => {
                let source = match by {
                    FixSource::Fixes => "has a Fixes: line for it",
                    FixSource::Closes => "has a Closes: or Link: line for it",
                    FixSource::Revert => "reverts it",
                    FixSource::Measured => "was measured to undo it",
                    FixSource::MeasuredRange => "ends a range that was measured to undo it",
                    FixSource::Copy => "is another copy of a fix",
                    FixSource::RevertOfFix => "reverts a fix",
                    FixSource::Named | FixSource::Owner => "was named as its fix",
                };
                write!(out, "{} (\"{subject}\") {source}", short_hash(commit))
            }
            Self::Measured { request, commit, change_pct, share, has_floor, .. } => {
                let plain = if *share == 0.0 || *has_floor {
                    *share
                } else {
                    plain_effect(*share, log_of(*change_pct) / share)
                };
                let effect = match (100.0 * plain).round() {
                    0.0 => "has no effect".to_owned(),
                    percent @ ..0.0 => format!("takes back {}% of the change", -percent),
                    percent => format!("has {percent}% of the culprit's effect"),
                };
                let (commit, change) = (short_hash(commit), change(*change_pct));
                write!(out, "{commit} {effect}: {change} in request {request}")
            }
            Self::Unmeasured { commit, reason } => {
                write!(out, "{} could not be measured: {reason}", short_hash(commit))
            }
            Self::AtTip { check, .. } => {
                let what = match (check.is_gone, check.may_have_moved) {
                    (true, true) => "no longer pays for the culprit",
                    (true, false) => "no longer has the loss",
                    (false, _) => "still has the loss",
                };
                write!(out, "{} {what}, by request {}", short_hash(&check.commit), check.request)
            }
            Self::Covered { .. } => {
                write!(out, "its report waits: it is part of a range that has had its mail")
            }
            Self::Withheld { reason, .. } => write!(out, "its report waits: {reason}"),
            Self::Deferred { .. } => write!(out, "its report waits for the other architectures"),
            Self::OnArchitecture { result, .. } => write!(out, "{}: {result}", result.arch),
            Self::Released { .. } | Self::Resumed { .. } => {
                write!(out, "its report no longer waits")
            }
            Self::Untied { finding, is_in_doubt, reason, .. } => {
                let verb = if *is_in_doubt { "is not known to be a" } else { "is no" };
                write!(out, "it {verb} fix for finding {finding}: {reason}")
            }
            Self::MeasuredAgain { outcome, detail } => {
                let verb = match outcome {
                    Recheck::Confirmed => "confirms it",
                    Recheck::Refuted => "does not show it",
                    Recheck::Undecided => "cannot tell",
                };
                write!(out, "today's micro {verb}: {detail}")
            }
            Self::Recovered { percent, .. } => {
                write!(out, "{percent}% of the change is taken back")
            }
            Self::Mended { commit } => {
                write!(out, "{} has the culprit, and works", short_hash(commit))
            }
            Self::Merged { tree, tag: None } => write!(out, "the culprit was merged into {tree}"),
            Self::Merged { tag: Some(tag), .. } => write!(out, "the culprit was released in {tag}"),
            Self::Backported { tree, branch, fix } => {
                write!(out, "the culprit was backported to {tree}:{branch}")?;
                match fix {
                    Some(fix) => write!(out, " without its fix, {}", short_hash(fix)),
                    None => write!(out, ", and no fix is known"),
                }
            }
            Self::Replied { sender, .. } => write!(out, "{sender} replied"),
            Self::FixNamed { name, sender } => write!(out, "{sender} named its fix: {name}"),
            Self::Muted { sender } => write!(out, "{sender} muted it"),
            Self::Moved { state, reason, by_owner, sender, .. } => {
                let who = sender.as_deref().or(by_owner.then_some("the lab's owner"));
                let who = who.map_or_else(String::new, |who| format!(" by {who}"));
                let word = if *state == State::Open { "reopened" } else { state.word() };
                write!(out, "{word}{who}: {reason}")
            }
        }
    }
}
