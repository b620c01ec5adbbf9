//! How much of a culprit's effect some pairs show, and whether they leave a doubt.

use slowhound_model::finding::{MAX_LEFT, is_recovered};
use slowhound_stats::{Judgement, Shift};

/// In standard errors. A lab asks this hundreds of times in a year.
const PLAIN: f64 = 3.0;

/// Of a change, what pairs must plainly show for it to count as still there.
pub const MIN_LEFT: f64 = 0.3;

/// In standard errors. Chance may have made up much of a change with fewer.
const WELL_KNOWN: f64 = 15.0;

const FEW_BOOTS: usize = 24;

/// Whether these pairs leave no doubt of their change's size.
pub fn is_well_known(pairs: &Judgement) -> bool {
    let Shift { step, error, .. } = Shift::of(pairs);
    step.abs() >= WELL_KNOWN * error
}

/// A comparison ends early just when its few pairs happen to agree, and then understates the noise.
pub fn at_least_as_noisy(pairs: &Judgement, spread_pct: f64) -> Judgement {
    let least = if pairs.boots <= FEW_BOOTS { spread_pct } else { 0.0 };
    pairs.with_spread_pct(pairs.spread_pct().max(least))
}

/// Of the culprit's log ratio, with the standard error of that.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub value: f64,
    error: f64,
}

impl Share {
    pub fn of(shift: Shift, culprit: &Judgement) -> Self {
        let step = culprit.step().0;
        Self { value: shift.step / step, error: shift.error / step.abs() }
    }

    /// What is left when a fix with this share is added to `rest`, which the culprit's own pairs
    /// have measured.
    pub fn added_to(self, rest: f64, culprit: &Judgement) -> Self {
        let own = Self::of(Shift::of(culprit), culprit);
        Self { value: self.value + rest, error: self.error.hypot(rest * own.error) }
    }

    pub fn plus(self, other: Self) -> Self {
        Self { value: self.value + other.value, error: self.error.hypot(other.error) }
    }

    pub fn less(self, other: Self) -> Self {
        Self { value: self.value - other.value, error: self.error.hypot(other.error) }
    }

    pub fn times(self, factor: f64) -> Self {
        Self { value: factor * self.value, error: factor.abs() * self.error }
    }

    /// Whether no chance could have made it up, be it the whole or nothing.
    pub fn is_sharp(self) -> bool {
        self.error < 0.1
    }

    pub fn is_above(self, share: f64) -> bool {
        self.value - PLAIN * self.error > share
    }

    pub fn is_below(self, share: f64) -> bool {
        self.value + PLAIN * self.error < share
    }

    /// For what is left of the effect. None if the pairs cannot tell. Each look at them is a
    /// chance to err, so it asks for more unless it `is_final`.
    pub fn is_gone(self, culprit: &Judgement, min_effect_pct: f64, is_final: bool) -> Option<bool> {
        // Half of a loss of twice `min_effect` must not pass for nothing by chance.
        let is_plain = self.value <= MAX_LEFT
            || is_recovered(self.value + PLAIN * self.error, culprit, min_effect_pct);
        let negligible = Shift::of(culprit).least(min_effect_pct) / culprit.step().0.abs();
        // The culprit's own pairs may have overstated it, and so understate a share.
        let least = 1.0 - 2.0 * Self::of(Shift::of(culprit), culprit).error;
        let max = match is_final {
            true => negligible.max(0.6 * least),
            false => (0.4 * least).max(0.7 * negligible).min(0.4),
        };
        match is_recovered(self.value, culprit, min_effect_pct) {
            true => (is_plain && self.is_below(max)).then_some(true),
            // A small rest of a large loss may lie right at `min_effect`, where no pairs can tell.
            false if is_final && self.is_below(MAX_LEFT) && !self.is_above(negligible) => {
                Some(true)
            }
            // Precise pairs need no further rounds to show that a small rest is one.
            false
                if !is_recovered(
                    self.value - 2.0 * PLAIN * self.error,
                    culprit,
                    min_effect_pct,
                ) =>
            {
                Some(false)
            }
            false => self.is_above(if is_final { 0.1 } else { MIN_LEFT }).then_some(false),
        }
    }
}

#[cfg(test)]
mod tests {
    use slowhound_model::samples::result;

    use super::*;

    #[test]
    fn a_culprit_that_chance_may_have_overstated_needs_a_smaller_rest_to_be_gone() {
        let is_gone = |boots| {
            let culprit = Judgement { noise_pct: 1.0, boots, ..result("a", "ops", 0.97).judgement };
            let rest =
                Share::of(Shift { step: -0.007, error: 0.0015, ..Shift::default() }, &culprit);
            rest.is_gone(&culprit, 1.0, false)
        };
        assert_eq!([16, 16_000].map(is_gone), [None, Some(true)]);
    }
}
