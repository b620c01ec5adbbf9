//! What one account of the boots believes of the culprit's step and of the machines' levels.
//!
//! It is a Kalman filter. A boot may have come out in several ways, and after each boot their
//! mixture is replaced by the normal distribution with the same mean and variance.

use super::noise::{Noise, Part};

/// How far the step may be from the one that was expected, as a variance.
const STEP_DOUBT: f64 = 0.15 * 0.15;

/// The likelihood of a boot that nothing explains. Such a boot moves nothing.
const INEXPLICABLE: f64 = 1e-9;

#[derive(Clone, Copy)]
pub struct Step {
    pub mean: f64,
    pub variance: f64,
}

/// What a kernel without the culprit gives. Given the step, it is independent of other levels.
#[derive(Clone, Copy)]
pub struct Level {
    intercept: f64,
    per_step: f64,
    variance: f64,
}

impl Step {
    pub const EXPECTED: Self = Self { mean: 1.0, variance: STEP_DOUBT };
}

impl Level {
    /// From a first boot, which says nothing of the step.
    pub fn first(value: f64, has_culprit: bool, noise: &Noise) -> Self {
        let likely = &noise.parts[usize::from(has_culprit)][..2];
        let offset: f64 = likely.iter().map(|part| part.share * part.offset).sum();
        let square = |part: &Part| part.share * (part.variance + (part.offset - offset).powi(2));
        let variance = likely.iter().map(square).sum();
        Self { intercept: value - offset, per_step: -f64::from(has_culprit), variance }
    }

    /// The mean and the variance of a kernel's true value, `idle` boots after the last look.
    pub fn predict(&self, step: Step, has_culprit: bool, noise: &Noise, idle: f64) -> (f64, f64) {
        let lever = self.per_step + f64::from(has_culprit);
        let variance = self.variance + idle * noise.drift + lever * lever * step.variance;
        (self.intercept + lever * step.mean, variance)
    }

    /// Returns the boot's likelihood.
    pub fn update(
        &mut self,
        step: &mut Step,
        (value, has_culprit): (f64, bool),
        noise: &Noise,
        idle: f64,
    ) -> f64 {
        let (mean, variance) = self.predict(*step, has_culprit, noise, idle);
        let own = self.variance + idle * noise.drift;
        let pull = (self.per_step + f64::from(has_culprit)) * step.variance;
        // Sums over the parts: of the step's move, the level's move, and their products.
        let (mut total, mut on_step, mut on_level) = (INEXPLICABLE, 0.0, 0.0);
        let (mut step_square, mut level_square, mut cross) = (0.0, 0.0, 0.0);
        for part in &noise.parts[usize::from(has_culprit)] {
            let precision = 1.0 / (variance + part.jump + part.variance);
            let surprise = (value - mean - part.offset) * precision;
            let exponent = -0.5 * surprise * (value - mean - part.offset);
            if exponent < -30.0 {
                continue;
            }
            let likelihood = part.share * precision.sqrt() * exponent.exp();
            let (own, bend) = (own + part.jump, likelihood * (surprise * surprise - precision));
            total += likelihood;
            on_step += likelihood * pull * surprise;
            on_level += likelihood * own * surprise;
            step_square += pull * pull * bend;
            level_square += own * own * bend + likelihood * part.jump;
            cross += pull * own * bend;
        }
        let share = 1.0 / total;
        let (on_step, on_level) = (on_step * share, on_level * share);
        let cross = cross * share - on_step * on_level;
        step.mean += on_step;
        step.variance = (step.variance + step_square * share - on_step * on_step).max(1e-12);
        let slope = cross / step.variance;
        self.intercept += on_level - slope * step.mean;
        self.per_step += slope;
        self.variance = (own + level_square * share - on_level * on_level - slope * cross).max(0.0);
        total
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn under_plain_normal_noise_it_gives_the_textbook_estimate() {
        let part = |share| Part { share, offset: 0.0, variance: 0.25, jump: 0.0 };
        let parts = [[1.0, 0.0, 0.0, 0.0].map(part); 2];
        let noise = Noise { prior: 1.0, variance: 0.25, wild: 0.0, drift: 0.0, parts };
        let (mut step, mut level) = (Step::EXPECTED, Level::first(7.1, false, &noise));
        for boot in [(8.5, true), (6.9, false), (8.7, true)] {
            level.update(&mut step, boot, &noise, 1.0);
        }
        // The boots say 1.6 with a variance of 0.25.
        let precision = 1.0 / STEP_DOUBT + 4.0;
        assert!((step.variance - 1.0 / precision).abs() < 1e-6);
        assert!((step.mean - (1.0 / STEP_DOUBT + 4.0 * 1.6) / precision).abs() < 1e-6);
    }
}
