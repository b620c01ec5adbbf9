//! Metrics that may be near zero, where ratios say nothing and do not add up.
//!
//! Such a metric has a floor, the least change that counts. Its steps and its noise are those of its
//! *level*, which is its value plus an offset, so that they add up nearly as differences do.

/// In floors. A floor is then 1% of the level at zero.
pub(crate) const OFFSET: f64 = 100.0;

pub fn level_of(value: f64, floor: Option<f64>) -> f64 {
    value + OFFSET * floor.unwrap_or(0.0)
}

/// From percentages of a value to those of its level.
pub(crate) fn scale_at(value: f64, floor: Option<f64>) -> f64 {
    floor.map_or(1.0, |_| value / level_of(value, floor))
}

/// The least change from `base` that counts, in percent of that.
pub fn least_pct(min_effect_pct: f64, floor: Option<f64>, base: f64) -> f64 {
    floor.map_or(min_effect_pct, |it| min_effect_pct.max(100.0 * it / base))
}
