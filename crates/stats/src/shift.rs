//! A change with its standard error.

use crate::floor::{Floor, OFFSET};
use crate::verdict::Judgement;
use crate::{log_of, percent_of};

/// In standard errors: for more boots, and for pairs.
const ODD: f64 = 1.5;
const SUSPECT: f64 = 3.0;

/// An estimate that falls this far short of `min_effect` may still turn out to pass it.
const SHARE_OF_MIN_EFFECT: f64 = 0.8;

/// In floors: what stands in for an expected value of zero or less.
const LEAST_VALUE: f64 = 0.02;

/// How far a head lies from where it is expected, as a log ratio.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Shift {
    pub step: f64,
    pub error: f64,
    /// Its absolute part is a share of the head's level.
    pub floor: Floor,
}

impl Shift {
    pub fn of(pairs: &Judgement) -> Self {
        let (step, variance) = pairs.step();
        let floor = pairs.floor.in_shares_of(pairs.floor.level_of(pairs.head));
        Self { step, error: variance.sqrt(), floor }
    }

    /// Of several comparisons of the same two kernels. One of few boots knows its own noise too
    /// poorly to be weighed by that.
    pub fn of_all<'a>(all: impl Iterator<Item = &'a Judgement> + Clone) -> Self {
        let boots: f64 = all.clone().map(|it| it.boots as f64).sum();
        let floor = all.clone().next().map_or(Floor::NONE, |it| Self::of(it).floor);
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

    /// The least step that counts: `min_effect` of the value, or the floor if that is more.
    pub fn least(self, min_effect_pct: f64) -> f64 {
        let Floor { absolute, pct } = self.floor;
        log_of((min_effect_pct.max(pct) * (1.0 - OFFSET * absolute)).max(100.0 * absolute))
    }

    /// Twice the least step. A smaller one may be the sum of many commits.
    pub fn is_large(self, min_effect_pct: f64) -> bool {
        self.step.abs() >= 2.0 * self.least(min_effect_pct)
    }

    /// For readers: how far the head's value lies from the one that is expected.
    pub fn percent(self) -> f64 {
        if !self.floor.is_absolute() {
            return percent_of(self.step);
        }
        let offset = OFFSET * self.floor.absolute;
        let expected = ((-self.step).exp() - offset).max(LEAST_VALUE * self.floor.absolute);
        100.0 * ((1.0 - offset) / expected - 1.0)
    }

    /// The one that has this `percent`.
    pub fn with_percent(self, percent: f64) -> Self {
        let (offset, step) = (OFFSET * self.floor.absolute, log_of(percent));
        let of_levels = || -((1.0 - offset) / step.exp() + offset).ln();
        Self { step: if self.floor.is_absolute() { of_levels() } else { step }, ..self }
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
        self.step.abs()
            > (errors * self.error).max(SHARE_OF_MIN_EFFECT * self.least(min_effect_pct))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shift_to(head: f64, base: f64) -> Shift {
        let floor = Floor { absolute: 0.5, pct: 0.0 };
        let [head, base] = [head, base].map(|it| floor.level_of(it));
        Shift { step: (head / base).ln(), error: 0.0, floor: floor.in_shares_of(head) }
    }

    #[test]
    fn the_floor_holds_for_what_is_left_beyond_a_known_step() {
        // The known step was measured from another value than the base has.
        let is_suspect = |[base, known, head]: [f64; 3]| {
            shift_to(head, base).beyond((shift_to(0.2 + known, 0.2).step, 0.0)).is_suspect(1.0)
        };
        let small = [[0.01, 0.0, 0.3], [0.3, 0.0, 0.01], [0.01, 2.0, 2.3], [0.01, 2.0, 1.7]];
        let large = [[0.01, 0.0, 0.6], [0.6, 0.0, 0.01], [0.01, 2.0, 2.6], [0.01, 2.0, 1.4]];
        assert_eq!((small.map(is_suspect), large.map(is_suspect)), ([false; 4], [true; 4]));
        assert_eq!([200.7, 203.0].map(|it| shift_to(it, 200.0).is_suspect(1.0)), [false, true]);
    }

    #[test]
    fn a_floor_in_percent_is_of_the_value_and_not_of_the_level() {
        let counts = |head: f64| {
            let shift = shift_to(head, 40.0);
            shift.step >= Shift { floor: Floor { pct: 5.0, ..shift.floor }, ..shift }.least(1.0)
        };
        assert_eq!([41.8, 42.3].map(counts), [false, true]);
    }

    #[test]
    fn a_reader_is_told_the_change_of_the_values() {
        let shift = shift_to(3.0, 1.5);
        assert!((shift.percent() - 100.0).abs() < 1e-9);
        assert!((shift.with_percent(200.0).step - shift_to(3.0, 1.0).step).abs() < 1e-9);
    }
}
