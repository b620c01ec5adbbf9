//! What a branch's tip was measured to have of a loss.

use serde::{Deserialize, Serialize};
use slowhound_stats::CommitId;

use crate::id::RequestId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TipCheck {
    pub request: RequestId,
    pub commit: CommitId,
    /// The ids of the finding's patches that it has.
    pub patches: Vec<String>,
    /// The hashes that they have there.
    pub hashes: Vec<CommitId>,
    /// The share of the culprit's log ratio.
    pub left: f64,
    pub is_gone: bool,
    /// The culprit costs nothing now, but neither a fix nor the level shows that its loss has gone.
    #[serde(default)]
    pub may_have_moved: bool,
    pub level: Option<Level>,
}

/// The metric before the culprit and at the tip, with whatever else has changed between them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Level {
    pub before: f64,
    pub now: f64,
    pub change_pct: f64,
}

/// A tip without a patch.
#[derive(Clone, Debug, PartialEq)]
pub enum Backout {
    /// The follow-ups have changed the patch's lines, and are taken out too.
    Made { commit: CommitId, follow_ups: Vec<CommitId> },
    /// The tip has nothing of the patch.
    ChangesNothing,
    /// With the first of its follow-ups.
    Conflicts { follow_ups: Vec<CommitId> },
}

impl Backout {
    pub fn follow_ups(&self) -> &[CommitId] {
        match self {
            Self::Made { follow_ups, .. } | Self::Conflicts { follow_ups } => follow_ups,
            Self::ChangesNothing => &[],
        }
    }
}
