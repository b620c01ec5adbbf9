//! A change with its standard error.

use crate::log_of;
use crate::verdict::Judgement;

/// In standard errors: for more boots, and for pairs.
const ODD: f64 = 1.5;
const SUSPECT: f64 = 3.0;

/// An estimate that falls this far short of `min_effect` may still turn out to pass it.
const SHARE_OF_MIN_EFFECT: f64 = 0.8;

/// How far a head lies from where it is expected, as a log ratio.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Shift {
    pub step: f64,
    pub error: f64,
    /// The metric's floor as a share of the head's level, or zero.
    pub floor: f64,
}

impl Shift {
    pub fn new(step: f64, error: f64) -> Self {
        Self { step, error, floor: 0.0 }
    }

    pub fn of(pairs: &Judgement) -> Self {
        let (step, variance) = pairs.step();
        Self { step, error: variance.sqrt(), floor: pairs.floor.map_or(0.0, |it| it / pairs.head) }
    }

    /// Of several comparisons of the same two kernels. One of few boots knows its own noise too
    /// poorly to be weighed by that.
    pub fn of_all<'a>(all: impl Iterator<Item = &'a Judgement> + Clone) -> Self {
        let boots: f64 = all.clone().map(|it| it.boots as f64).sum();
        let floor = all.clone().next().map_or(0.0, |it| Self::of(it).floor);
        let (step, variance) = all.fold((0.0, 0.0), |sum, it| {
            let ((step, variance), weight) = (it.step(), it.boots as f64 / boots);
            (sum.0 + weight * step, sum.1 + weight * weight * variance)
        });
        Self { step, error: variance.sqrt(), floor }
    }

    /// Of two changes that were measured apart.
    pub fn plus(self, other: Self) -> Self {
        Self { step: self.step + other.step, error: self.error.hypot(other.error), ..self }
    }

    /// What is left when a step with this variance is expected.
    pub fn beyond(self, (step, variance): (f64, f64)) -> Self {
        Self { step: self.step - step, error: (self.error.powi(2) + variance).sqrt(), ..self }
    }

    /// The least step in its direction that counts: `min_effect`, or the floor if that is more.
    pub fn least(self, min_effect_pct: f64) -> f64 {
        let floor = match self.step > 0.0 {
            true => -(-self.floor.min(1.0)).ln_1p(),
            false => self.floor.ln_1p(),
        };
        log_of(min_effect_pct).max(floor)
    }

    pub fn is_odd(self, min_effect_pct: f64) -> bool {
        self.exceeds(ODD, min_effect_pct)
    }

    pub fn is_suspect(self, min_effect_pct: f64) -> bool {
        self.exceeds(SUSPECT, min_effect_pct)
    }

    /// No further boot would make it less than a suspect.
    pub fn is_plain(self, min_effect_pct: f64) -> bool {
        self.exceeds(3.0 * SUSPECT, 3.0 * min_effect_pct)
    }

    fn exceeds(self, errors: f64, min_effect_pct: f64) -> bool {
        let floor = Self { floor: SHARE_OF_MIN_EFFECT * self.floor, ..self }.least(0.0);
        let least = floor.max(SHARE_OF_MIN_EFFECT * log_of(min_effect_pct));
        self.step.abs() > (errors * self.error).max(least)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_floor_holds_for_what_is_left_beyond_a_known_step() {
        let is_suspect = |[base, known, head]: [f64; 3]| {
            let shift = Shift { step: (head / base).ln(), error: 0.0, floor: 0.5 / head };
            shift.beyond(((known / base).ln(), 0.0)).is_suspect(1.0)
        };
        let small = [[0.01, 0.01, 0.3], [0.3, 0.3, 0.01], [0.01, 2.0, 2.3], [0.01, 2.0, 1.7]];
        let large = [[0.01, 0.01, 0.6], [0.6, 0.6, 0.01], [0.01, 2.0, 2.6], [0.01, 2.0, 1.4]];
        assert_eq!((small.map(is_suspect), large.map(is_suspect)), ([false; 4], [true; 4]));
    }
}
