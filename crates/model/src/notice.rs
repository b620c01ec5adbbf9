//! What the lab tells people unasked, other than a finding.

use crate::finding::Finding;

pub enum Notice {
    Quarantine {
        machine: String,
        reason: String,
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
        id: i64,
        finding: Box<Finding>,
        branch: String,
        commit: String,
        fix: Option<(String, String)>,
    },
}
