//! From boots to verdicts and change points. `docs/statistics.md` explains the methods.

pub mod bisect;
mod change_points;
mod evidence;
mod family;
mod floor;
mod hex;
mod means;
mod shift;
mod spread;
mod verdict;
mod welch;

use statrs::statistics::{Data, Median};

pub use change_points::{ChangePoint, MIN_POINTS, Shape, change_points};
pub use evidence::{Forecast, fewest_pairs};
pub use family::thresholds;
pub use floor::Floor;
pub use hex::{CommitId, Digest};
pub use means::{Score, Term};
pub use shift::Shift;
pub use spread::Spread;
pub use verdict::{Better, EVIDENCE, Judgement, MIN_BOOTS, Pairs, Standard, Verdict};
pub use welch::{Difference, Estimate, adjusted_for_many, ratio_interval, without_outliers};

/// Not a number for no values.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    Data::new(values.into_iter().collect::<Vec<f64>>()).median()
}

/// A ratio's logarithm as a change in percent.
pub fn percent_of(log_ratio: f64) -> f64 {
    100.0 * log_ratio.exp_m1()
}

/// Finite even for a loss that rounds to 100%.
pub fn log_of(percent: f64) -> f64 {
    (percent / 100.0).max(f64::EPSILON - 1.0).ln_1p()
}
