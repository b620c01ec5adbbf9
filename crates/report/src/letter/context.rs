//! What a report says beyond its finding: how things stand when it leaves, and what the lab offers.

use slowhound_model::finding::{ArchResult, CommitInfo, Lifecycle};
use slowhound_model::id::FindingId;
use slowhound_stats::CommitId;

#[derive(Default)]
pub struct ReportContext {
    /// The lab's address, for the `Reported-by:` line.
    pub reporter: String,
    pub lifecycle: Lifecycle,
    /// None unless a watched branch has the culprit.
    pub tip: Option<Tip>,
    /// None for a path, and for an address that takes a login.
    pub tree_url: Option<String>,
    /// With the finding's own first.
    pub architectures: Vec<ArchResult>,
    pub usual_noise_pct: Option<f64>,
    /// The finding's page, and this very mail in the list's archive.
    pub page: Option<String>,
    pub archived: Option<String>,
    pub bundle: BundlePlace,
    pub takes_replies: bool,
    pub has_regzbot: bool,
}

pub struct Tip {
    /// As `TREE:BRANCH`.
    pub branch: String,
    pub head: CommitId,
    /// The hash that the culprit has there.
    pub culprit: CommitId,
}

#[derive(Default, PartialEq)]
pub enum BundlePlace {
    #[default]
    Nowhere,
    InThisMail,
    /// Below the finding's page.
    OnPage,
    /// The same, for the holder of a token.
    OnPrivatePage,
    /// For a reader who has the lab: the finding's number.
    InLab(FindingId),
}

/// A rebase may have given it another since it was tested.
pub(super) fn hash_of<'a>(commit: &'a CommitInfo, context: &'a ReportContext) -> &'a CommitId {
    context.tip.as_ref().map_or(&commit.hash, |tip| &tip.culprit)
}
