//! Why a benchmark has no result on a system.

use serde::{Deserialize, Serialize};

/// Result files and stored imports have it as one text, in which a skip starts with that word.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum NoResult {
    /// With the reason, which may be empty.
    Failed(String),
    /// With the word that says so, and the reason if there is one.
    Skipped(String),
}

impl NoResult {
    pub fn text(&self) -> &str {
        let (Self::Failed(text) | Self::Skipped(text)) = self;
        text
    }
}

impl From<String> for NoResult {
    fn from(written: String) -> Self {
        match written.split([':', ' ']).next() {
            Some("skip" | "skipped") => Self::Skipped(written),
            _ => Self::Failed(written),
        }
    }
}

impl From<NoResult> for String {
    fn from(reason: NoResult) -> Self {
        reason.text().to_owned()
    }
}
