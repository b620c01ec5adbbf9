//! How a machine's boots scatter, in noise widths. More is slower.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_distr::{StandardNormal, StudentT};

use crate::data::Data;

/// One noise width, as a share of the result. Only `min_effect` makes it matter.
pub const WIDTH: f64 = 0.03;

/// A result for which higher is better.
pub fn value_of(slowness: f64) -> f64 {
    1000.0 * (-WIDTH * slowness).exp()
}

#[derive(Clone, Copy)]
pub enum Noise<'a> {
    Normal,
    /// Student's t with 3 degrees of freedom.
    HeavyTails,
    /// Drawn from one of these series.
    Real(&'a [Vec<f64>]),
    /// This share of boots is so many widths slower.
    TwoModes(f64, f64),
    /// Log-normal, with the long tail on the slow side.
    Skewed,
    /// On top of normal noise, a level that wanders by one width and keeps this much a boot.
    Drift(f64),
    /// The machine changes by 2 widths for good, between its 30th and its 70th boot.
    Jump,
}

impl<'a> Noise<'a> {
    pub fn all(data: Option<&'a Data>) -> Vec<(&'static str, Self)> {
        let mut all = vec![("normal", Self::Normal), ("heavy tails", Self::HeavyTails)];
        all.extend(data.map(|data| ("CloudLab", Self::Real(&data.series))));
        all.extend([
            ("two modes", Self::TwoModes(0.15, 4.0)),
            ("drift", Self::Drift(0.98)),
            ("machine jumps", Self::Jump),
        ]);
        all
    }

    /// Shapes that neither the search's model nor its tuning has seen.
    pub const UNFORESEEN: [(&'static str, Self); 4] = [
        ("30% slower by 2.5", Self::TwoModes(0.3, 2.5)),
        ("5% faster by 8", Self::TwoModes(0.05, -8.0)),
        ("skewed", Self::Skewed),
        ("fast drift", Self::Drift(0.85)),
    ];
}

pub struct Machine<'a> {
    noise: Noise<'a>,
    series: &'a [f64],
    level: f64,
    boots_to_jump: i32,
    rng: StdRng,
}

impl<'a> Machine<'a> {
    pub fn new(noise: Noise<'a>, rng: &mut StdRng) -> Self {
        let mut rng = StdRng::from_rng(rng);
        let series =
            if let Noise::Real(all) = noise { all.choose(&mut rng).unwrap() } else { &[][..] };
        let level = if matches!(noise, Noise::Drift(_)) { rng.sample(StandardNormal) } else { 0.0 };
        Self { noise, series, level, boots_to_jump: rng.random_range(30..70), rng }
    }

    pub fn boot(&mut self) -> f64 {
        let rng = &mut self.rng;
        let normal: f64 = rng.sample(StandardNormal);
        self.boots_to_jump -= 1;
        match self.noise {
            Noise::Normal => normal,
            // Scaled to the quartiles of the normal distribution.
            Noise::HeavyTails => 0.6745 / 0.7649 * rng.sample(StudentT::new(3.0).unwrap()),
            Noise::Real(_) => -self.series.choose(rng).unwrap(),
            Noise::TwoModes(share, offset) => {
                normal + if rng.random_bool(share) { offset } else { 0.0 }
            }
            Noise::Skewed => 1.349 * (0.7 * normal).exp_m1() / (2.0 * (0.7 * 0.6745_f64).sinh()),
            Noise::Drift(kept) => {
                let step: f64 = rng.sample(StandardNormal);
                self.level = kept * self.level + (1.0 - kept * kept).sqrt() * step;
                self.level + normal
            }
            Noise::Jump => {
                if self.boots_to_jump == 0 {
                    self.level = if rng.random() { 2.0 } else { -2.0 };
                }
                self.level + normal
            }
        }
    }
}
