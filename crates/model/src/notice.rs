//! What the lab tells people unasked, other than a finding.

use slowhound_stats::CommitId;

use crate::finding::Finding;
use crate::id::FindingId;

pub enum Notice {
    Quarantine {
        machine: String,
        reason: String,
    },
    /// It did not come back from a boot.
    LostMachine {
        machine: String,
        reason: String,
    },
    /// The work for a ticket keeps failing.
    Trouble {
        machine: String,
        ticket: String,
        since: i64,
        error: String,
    },
    /// No commit was shown to be behind that.
    FailingCase {
        head: String,
        machine: String,
        case: String,
        reason: String,
    },
    /// A branch has a copy of a finding's culprit. `fix` is a hash and a subject.
    Backport {
        id: FindingId,
        finding: Box<Finding>,
        branch: String,
        commit: CommitId,
        fix: Option<(CommitId, String)>,
    },
}
