//! The states of a finding, and how much of its effect may be left once it is fixed.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;
use utoipa::ToSchema;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema, IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    #[default]
    Open,
    Fixed,
    Accepted,
    Invalid,
    Duplicate,
    Dropped,
}

/// In a fixed finding, what is left of the loss is at most this share, and lost in the noise.
pub const MAX_LEFT: f64 = 0.25;

impl State {
    pub const ALL: [Self; 6] =
        [Self::Open, Self::Fixed, Self::Accepted, Self::Invalid, Self::Duplicate, Self::Dropped];

    pub fn word(self) -> &'static str {
        self.into()
    }

    /// Whether the finding is taken to be true, and so explains what a branch shows.
    pub fn is_believed(self) -> bool {
        !matches!(self, Self::Invalid | Self::Duplicate)
    }
}

/// Shares of a log ratio add up, so the lab reckons with those. People are told shares of the plain
/// difference. This is one for a kernel that has `share` of a culprit whose log ratio is `step`.
pub fn plain_share(share: f64, step: f64) -> f64 {
    if step == 0.0 { share } else { (share * step).exp_m1() / step.exp_m1() }
}

/// The same for one patch. A fix is taken to stand on the culprit, and a new version to stand alone.
pub fn plain_effect(share: f64, step: f64) -> f64 {
    if share < 0.0 { plain_share(1.0 + share, step) - 1.0 } else { plain_share(share, step) }
}
