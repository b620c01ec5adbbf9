//! Whether two commits are the same patch.

use serde::{Deserialize, Serialize};
use slowhound_stats::CommitId;

use super::mentions::Mentions;

/// What a commit keeps through a rebase.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub author: String,
    pub subject: String,
    /// Without the lines of context. A commit that changes nothing has its hash here.
    pub patch: String,
    /// The patch id of its revert.
    pub revert: String,
    /// The first few that it changes.
    pub paths: Vec<String>,
    pub written_at: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Likeness {
    PatchId,
    AuthorAndSubject,
    /// It has stable's upstream line.
    Backport,
    /// The culprit's own upstream line names it.
    Origin,
}

impl Fingerprint {
    /// People reuse subjects, so that alone counts only if the two change a file in common.
    pub fn likeness(&self, other: &Self, mentions: &Mentions) -> Option<Likeness> {
        let is_titled_alike = self.author.eq_ignore_ascii_case(&other.author)
            && self.subject == other.subject
            && self.paths.iter().any(|path| other.paths.contains(path));
        let likeness = match self.patch == other.patch {
            true => Likeness::PatchId,
            false => is_titled_alike.then_some(Likeness::AuthorAndSubject)?,
        };
        Some(if mentions.upstream.is_some() { Likeness::Backport } else { likeness })
    }
}

/// A commit as a walk sees it, without the cost of a diff.
pub struct Glance {
    pub hash: CommitId,
    pub subject: String,
    pub mentions: Mentions,
    /// Those of the paths that were asked about.
    pub changes: Vec<String>,
}
