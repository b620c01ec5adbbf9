//! From pairs of boots to a verdict. `docs/statistics.md` explains the method.

mod evidence;
mod verdict;

use statrs::statistics::{Data, Median, Statistics};

pub use evidence::fewest_pairs;
pub use verdict::{Judgement, Standard, Verdict, judge};

/// Not a number for no values.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    Data::new(values.into_iter().collect::<Vec<f64>>()).median()
}

/// The sample standard deviation; zero for fewer than two values.
pub fn deviation(values: impl IntoIterator<Item = f64>) -> f64 {
    let deviation = values.into_iter().std_dev();
    if deviation.is_nan() { 0.0 } else { deviation }
}

/// A ratio's logarithm as a change in percent.
pub fn percent_of(log_ratio: f64) -> f64 {
    100.0 * log_ratio.exp_m1()
}

pub fn log_of(percent: f64) -> f64 {
    (percent / 100.0).ln_1p()
}
