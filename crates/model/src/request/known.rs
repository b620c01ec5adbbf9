//! Changes that earlier requests have explained. A search allows for them, and blames them no more.

use serde::{Deserialize, Serialize};
use slowhound_stats::CommitId;

use super::comparison::Target;

/// What one commit between the ends does to one metric.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Known {
    pub commit: CommitId,
    pub target: Target,
    /// As a log ratio, and the variance of that.
    pub step: f64,
    pub variance: f64,
}

impl Known {
    /// The step of all that bear on the metric, and its variance.
    pub fn sum(all: &[Self], target: &Target) -> (f64, f64) {
        let own = all.iter().filter(|known| known.target == *target);
        own.fold((0.0, 0.0), |sum, known| (sum.0 + known.step, sum.1 + known.variance))
    }
}
