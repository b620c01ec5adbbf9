//! Metrics whose noise sets a least change of their own, and which may be near zero.
//!
//! Near zero, ratios say nothing and do not add up. The steps and the noise of such a metric are
//! those of its *level*, its value plus an offset, so that they add up nearly as differences do.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// In floors. A floor is then 1% of the level at zero.
pub(crate) const OFFSET: f64 = 100.0;

/// What a change must pass beside `min_effect`. Most metrics have none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Floor {
    /// In the metric's unit.
    pub absolute: f64,
    pub pct: f64,
}

impl Floor {
    pub const NONE: Self = Self { absolute: 0.0, pct: 0.0 };

    pub fn is_none(&self) -> bool {
        *self == Self::NONE
    }

    /// Then the metric's level is not its value.
    pub fn is_absolute(self) -> bool {
        self.absolute > 0.0
    }

    pub fn level_of(self, value: f64) -> f64 {
        value + OFFSET * self.absolute
    }

    /// As a `Shift` has it.
    pub fn in_shares_of(self, level: f64) -> Self {
        if self.is_absolute() { Self { absolute: self.absolute / level, ..self } } else { self }
    }

    /// From percentages of a value to those of its level.
    pub(crate) fn scale_at(self, value: f64) -> f64 {
        if self.is_absolute() { value / self.level_of(value) } else { 1.0 }
    }

    /// The least change from `base` that counts, in percent of that.
    pub fn least_pct(self, min_effect_pct: f64, base: f64) -> f64 {
        min_effect_pct.max(self.pct).max(100.0 * self.absolute / base)
    }
}
