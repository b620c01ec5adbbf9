//! What one account of the boots believes of the culprit's step and of the machines' levels.
//!
//! It is a Kalman filter. A boot may have come out in several ways, and after each boot their
//! mixture is replaced by the normal distribution with the same mean and variance.

use wide::f32x4;

use super::noise::Noise;

/// How far the step may be from the one that was expected, as a variance.
const STEP_DOUBT: f64 = 0.15 * 0.15;

/// The likelihood of a boot that nothing explains. Such a boot moves nothing.
const INEXPLICABLE: f64 = 1e-9;

/// In steps. Nothing explains a boot this far off, and its square still fits single precision.
const FARTHEST: f64 = 1e6;

#[derive(Clone, Copy)]
pub struct StepEstimate {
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

impl StepEstimate {
    pub const EXPECTED: Self = Self { mean: 1.0, variance: STEP_DOUBT };
}

impl Level {
    /// From a first boot, which says nothing of the step.
    pub fn first(value: f64, has_culprit: bool, noise: &Noise) -> Self {
        let parts = &noise.parts[usize::from(has_culprit)];
        let likely = parts.share * f32x4::from_array([1.0, 1.0, 0.0, 0.0]);
        let offset = sum(likely * parts.offset);
        let apart = parts.offset - offset as f32;
        let variance = sum(likely * (parts.variance + apart * apart));
        Self { intercept: value - offset, per_step: -f64::from(has_culprit), variance }
    }

    /// The mean and the variance of a kernel's true value, `idle` boots after the last look.
    pub fn predict(
        &self,
        step: StepEstimate,
        has_culprit: bool,
        noise: &Noise,
        idle: f64,
    ) -> (f64, f64) {
        let lever = self.per_step + f64::from(has_culprit);
        let variance = self.variance + idle * noise.drift + lever * lever * step.variance;
        (self.intercept + lever * step.mean, variance)
    }

    /// Returns the boot's likelihood.
    pub fn update(
        &mut self,
        step: &mut StepEstimate,
        (value, has_culprit): (f64, bool),
        noise: &Noise,
        idle: f64,
    ) -> f64 {
        let (mean, variance) = self.predict(*step, has_culprit, noise, idle);
        let own = self.variance + idle * noise.drift;
        let pull = (self.per_step + f64::from(has_culprit)) * step.variance;
        let parts = &noise.parts[usize::from(has_culprit)];
        let precision = 1.0 / (variance as f32 + parts.jump + parts.variance);
        let error = (value - mean).clamp(-FARTHEST, FARTHEST) as f32 - parts.offset;
        let surprise = error * precision;
        let exponent = -0.5 * surprise * error;
        let density = exponent.fast_max(f32x4::splat(-30.0)).exp() & exponent.simd_gt(-30.0);
        let likelihood = parts.share * precision.sqrt() * density;
        let total = INEXPLICABLE + sum(likelihood);
        // Means over the parts: of the step's move, the level's move, and their products.
        let share = 1.0 / total;
        let (push, bend) = (likelihood * surprise, likelihood * (surprise * surprise - precision));
        let owns = own as f32 + parts.jump;
        let (on_step, on_level) = (pull * sum(push) * share, sum(owns * push) * share);
        let step_square = pull * pull * sum(bend) * share;
        let level_square = sum(owns * owns * bend + likelihood * parts.jump) * share;
        let cross = pull * sum(owns * bend) * share - on_step * on_level;
        step.mean += on_step;
        step.variance = (step.variance + step_square - on_step * on_step).max(1e-12);
        let slope = cross / step.variance;
        self.intercept += on_level - slope * step.mean;
        self.per_step += slope;
        self.variance = (own + level_square - on_level * on_level - slope * cross).max(0.0);
        total
    }
}

fn sum(parts: f32x4) -> f64 {
    parts.reduce_add().into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bisect::noise::Parts;

    #[test]
    fn under_plain_normal_noise_it_gives_the_textbook_estimate() {
        let (share, variance) = (f32x4::from_array([1.0, 0.0, 0.0, 0.0]), f32x4::splat(0.25));
        let parts = [Parts { share, offset: f32x4::ZERO, variance, jump: f32x4::ZERO }; 2];
        let noise = Noise { prior: 1.0, variance: 0.25, wild: 0.0, drift: 0.0, parts };
        let (mut step, mut level) = (StepEstimate::EXPECTED, Level::first(7.1, false, &noise));
        for boot in [(8.5, true), (6.9, false), (8.7, true)] {
            level.update(&mut step, boot, &noise, 1.0);
        }
        // The boots say 1.6 with a variance of 0.25.
        let precision = 1.0 / STEP_DOUBT + 4.0;
        assert!((step.variance - 1.0 / precision).abs() < 1e-6);
        assert!((step.mean - (1.0 / STEP_DOUBT + 4.0 * 1.6) / precision).abs() < 1e-6);
    }
}
