//! The kernels that a request boots.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use slowhound_stats::{CommitId, Digest};

use crate::text;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ends {
    pub base: Kernel,
    pub head: Kernel,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kernel {
    /// In layout 0, which is what the build makes by itself.
    Commit(CommitId),
    /// The same code at other addresses.
    Relinked { commit: CommitId, layout: u32 },
    /// A file that the user gave, by its digest, if it does not tell its release.
    Image(Digest),
    /// An image or a package that does.
    Prebuilt { digest: Digest, release: String },
    /// Under the request's variant.
    Varied(Box<Self>),
    /// Whatever a `local` machine is running.
    Running,
}

impl Kernel {
    pub fn of(commit: &CommitId, layout: u32) -> Self {
        match layout {
            0 => Self::Commit(commit.to_owned()),
            _ => Self::Relinked { commit: commit.to_owned(), layout },
        }
    }

    pub fn commit(&self) -> Option<&CommitId> {
        match self {
            Self::Commit(commit) | Self::Relinked { commit, .. } => Some(commit),
            Self::Varied(kernel) => kernel.commit(),
            Self::Image(_) | Self::Prebuilt { .. } | Self::Running => None,
        }
    }

    /// Of the file that the user gave.
    pub fn digest(&self) -> Option<&Digest> {
        match self {
            Self::Image(digest) | Self::Prebuilt { digest, .. } => Some(digest),
            Self::Varied(kernel) => kernel.digest(),
            _ => None,
        }
    }

    pub fn layout(&self) -> u32 {
        match self {
            Self::Relinked { layout, .. } => *layout,
            _ => 0,
        }
    }

    /// Whether they differ at most in layout.
    pub fn has_code_of(&self, other: &Self) -> bool {
        let is_plain = |kernel: &Self| matches!(kernel, Self::Commit(_) | Self::Relinked { .. });
        self == other || (is_plain(self) && is_plain(other) && self.commit() == other.commit())
    }
}

impl Display for Kernel {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Commit(hash) => write!(out, "{}", text::short_hash(hash)),
            Self::Relinked { commit, layout } => {
                write!(out, "{} in layout {layout}", text::short_hash(commit))
            }
            Self::Image(digest) => write!(out, "image {}", text::short_hash(digest)),
            Self::Prebuilt { release, .. } => write!(out, "{release}"),
            Self::Varied(kernel) => write!(out, "the variant of {kernel}"),
            Self::Running => write!(out, "the running kernel"),
        }
    }
}
