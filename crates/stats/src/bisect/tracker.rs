//! What one account of the boots believes of the culprit's step and of the machines' levels.
//!
//! It is a Kalman filter. A boot may have come out in several ways, and after each boot their
//! mixture is replaced by the normal distribution with the same mean and variance. Each lane of a
//! vector follows one kind of noise.

use wide::f32x8;

use super::noise::Noises;

/// How far the step may be from the one that was expected, as a variance.
const STEP_DOUBT: f32 = 0.15 * 0.15;

/// The likelihood of a boot that nothing explains. Such a boot moves nothing.
const INEXPLICABLE: f32 = 1e-9;

/// In steps. Nothing explains a boot this far off, and its square still fits single precision.
const FARTHEST: f64 = 1e6;

#[derive(Clone, Copy)]
pub struct StepEstimate {
    pub mean: f32x8,
    variance: f32x8,
}

/// What a kernel without the culprit gives, counted from the first boot, so that single precision
/// will do. Given the step, it is independent of other levels.
#[derive(Clone, Copy)]
pub struct Level {
    intercept: f32x8,
    per_step: f32x8,
    variance: f32x8,
}

impl StepEstimate {
    pub const EXPECTED: Self =
        Self { mean: f32x8::ONE, variance: f32x8::from_array([STEP_DOUBT; 8]) };
}

impl Level {
    /// From a first boot, which says nothing of the step.
    pub fn first(has_culprit: bool, noises: &Noises) -> Self {
        let likely = &noises.parts[usize::from(has_culprit)][..2];
        let offset: f32x8 = likely.iter().map(|it| it.share * it.offset).sum();
        let squares = likely.iter().map(|it| (it, it.offset - offset));
        let variance = squares.map(|(it, apart)| it.share * (it.variance + apart * apart)).sum();
        Self { intercept: -offset, per_step: f32x8::splat(-f32::from(has_culprit)), variance }
    }

    /// The mean and the variance of a kernel's true value, `idle` boots after the last look.
    pub fn predict(
        &self,
        step: StepEstimate,
        has_culprit: bool,
        noises: &Noises,
        idle: f32,
    ) -> (f32x8, f32x8) {
        let lever = self.per_step + f32::from(has_culprit);
        let variance = self.variance + idle * noises.drift + lever * lever * step.variance;
        (self.intercept + lever * step.mean, variance)
    }

    /// Returns the boot's likelihood.
    pub fn update(
        &mut self,
        step: &mut StepEstimate,
        (value, has_culprit): (f64, bool),
        noises: &Noises,
        idle: f32,
    ) -> f32x8 {
        let (mean, variance) = self.predict(*step, has_culprit, noises, idle);
        let own = self.variance + idle * noises.drift;
        let pull = (self.per_step + f32::from(has_culprit)) * step.variance;
        let missed = value.clamp(-FARTHEST, FARTHEST) as f32 - mean;
        // Sums over the parts: of the step's move, the level's move, and their products.
        let mut total = f32x8::splat(INEXPLICABLE);
        let [mut on_step, mut on_level, mut step_square, mut level_square, mut cross] =
            [f32x8::ZERO; 5];
        for part in &noises.parts[usize::from(has_culprit)] {
            let precision = 1.0 / (variance + part.jump + part.variance);
            let error = missed - part.offset;
            let surprise = error * precision;
            let exponent = -0.5 * surprise * error;
            let density = exponent.fast_max(f32x8::splat(-30.0)).exp() & exponent.simd_gt(-30.0);
            let likelihood = part.share * precision.sqrt() * density;
            let push = likelihood * surprise;
            let (bend, owns) = (likelihood * (surprise * surprise - precision), own + part.jump);
            total += likelihood;
            on_step += push;
            on_level += owns * push;
            step_square += bend;
            level_square += owns * owns * bend + likelihood * part.jump;
            cross += owns * bend;
        }
        let share = 1.0 / total;
        let (on_step, on_level) = (pull * on_step * share, on_level * share);
        let cross = pull * cross * share - on_step * on_level;
        step.mean += on_step;
        step.variance += pull * pull * step_square * share - on_step * on_step;
        step.variance = step.variance.fast_max(f32x8::splat(1e-12));
        let slope = cross / step.variance;
        self.intercept += on_level - slope * step.mean;
        self.per_step += slope;
        self.variance = own + level_square * share - on_level * on_level - slope * cross;
        self.variance = self.variance.fast_max(f32x8::ZERO);
        total
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bisect::noise::Part;

    #[test]
    fn under_plain_normal_noise_it_gives_the_textbook_estimate() {
        let (zero, variance) = (f32x8::ZERO, f32x8::splat(0.25));
        let part = |share| Part { share: f32x8::splat(share), offset: zero, variance, jump: zero };
        let parts = [[1.0, 0.0, 0.0, 0.0].map(part); 2];
        let noises = Noises { prior: [1.0; 8], variance, wild: zero, drift: zero, parts };
        let (mut step, mut level) = (StepEstimate::EXPECTED, Level::first(false, &noises));
        for boot in [(1.4, true), (-0.2, false), (1.6, true)] {
            level.update(&mut step, boot, &noises, 1.0);
        }
        // The boots say 1.6 with a variance of 0.25.
        let precision = 1.0 / STEP_DOUBT + 4.0;
        let [mean, variance] = [step.mean, step.variance].map(|it| it.to_array()[0]);
        assert!((variance - 1.0 / precision).abs() < 1e-6);
        assert!((mean - (1.0 / STEP_DOUBT + 4.0 * 1.6) / precision).abs() < 1e-6);
    }
}
