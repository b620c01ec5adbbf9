//! The kinds of noise that a machine may have. A search weighs them all by its boots.

use std::array;

use wide::f32x8;

pub const LANES: usize = 8;

/// One way in which a boot can come out, as a normal distribution around the kernel's true value.
#[derive(Clone, Copy)]
pub struct Part<T = f32x8> {
    pub share: T,
    pub offset: T,
    pub variance: T,
    /// The variance of a lasting change of the machine, just before this boot.
    pub jump: T,
}

/// A kind of noise in each lane, since a search spends its time on these.
pub struct Noises<T = f32x8, Prior = [f64; LANES]> {
    pub prior: Prior,
    /// Of an ordinary boot.
    pub variance: T,
    /// The share of boots that are not ordinary.
    pub wild: T,
    /// The variance that the machine's level gains with each boot.
    pub drift: T,
    /// For a kernel without the culprit, and for one with it: a boot is ordinary, in a second mode,
    /// far off, or after a jump.
    pub parts: [[Part<T>; 4]; 2],
}

type Noise = Noises<f64, f64>;

#[derive(Clone, Copy)]
enum Shape {
    Normal,
    HeavyTails,
    /// On the side of this sign.
    SecondMode(f64),
    /// Other commits have a share in the change, so a kernel with the culprit may show only part.
    Shared,
}

const SHAPES: [(Shape, f64); 5] = [
    (Shape::Normal, 0.65),
    (Shape::HeavyTails, 0.18),
    (Shape::SecondMode(1.0), 0.065),
    (Shape::SecondMode(-1.0), 0.065),
    (Shape::Shared, 0.04),
];

/// As multiples of the width that was guessed.
const WIDTHS: [(f64, f64); 5] = [(0.6, 0.12), (0.8, 0.25), (1.05, 0.35), (1.4, 0.2), (2.0, 0.08)];

/// Unrelated commits and layouts move the result too, even where boots repeat exactly.
const MIN_WIDTH: f64 = 0.04;
const WIDTHS_BESIDE_THE_STEP: [(f64, f64); 2] = [(0.2, 0.05), (0.5, 0.02)];

/// For a steady machine and a restless one: the prior, the drift in variances of a boot, and the
/// chance of a jump.
const TEMPERS: [(f64, f64, f64); 2] = [(0.75, 0.00002, 0.0002), (0.25, 0.04, 0.01)];

/// `width` is a guess at the deviation of one boot.
pub fn kinds_of_noise(width: f64) -> Vec<Noises> {
    let width = width.max(MIN_WIDTH);
    let near = WIDTHS.into_iter().map(|(factor, prior)| (factor * width, prior));
    let wider = WIDTHS_BESIDE_THE_STEP.into_iter().filter(|wider| wider.0 > 2.5 * width);
    let mut kinds = Vec::new();
    for (width, width_prior) in near.chain(wider) {
        for (shape, shape_prior) in SHAPES {
            for (temper_prior, drift, jumps) in TEMPERS {
                let parts =
                    [false, true].map(|has_culprit| parts(shape, width, jumps, has_culprit));
                kinds.push(Noise {
                    prior: width_prior * shape_prior * temper_prior,
                    variance: width * width,
                    wild: match shape {
                        Shape::Normal | Shape::Shared => 0.0,
                        Shape::HeavyTails => 0.04,
                        Shape::SecondMode(_) => 0.15,
                    },
                    drift: drift * width * width,
                    parts,
                });
            }
        }
    }
    kinds.chunks(LANES).map(side_by_side).collect()
}

/// Spare lanes repeat a kind, and have no chance.
fn side_by_side(kinds: &[Noise]) -> Noises {
    let lanes = |of: &dyn Fn(&Noise) -> f64| {
        f32x8::from_array(array::from_fn(|lane| of(&kinds[lane % kinds.len()]) as f32))
    };
    let part = |side: usize, place: usize| Part {
        share: lanes(&|it| it.parts[side][place].share),
        offset: lanes(&|it| it.parts[side][place].offset),
        variance: lanes(&|it| it.parts[side][place].variance),
        jump: lanes(&|it| it.parts[side][place].jump),
    };
    Noises {
        prior: array::from_fn(|lane| kinds.get(lane).map_or(0.0, |it| it.prior)),
        variance: lanes(&|it| it.variance),
        wild: lanes(&|it| it.wild),
        drift: lanes(&|it| it.drift),
        parts: array::from_fn(|side| array::from_fn(|place| part(side, place))),
    }
}

fn parts(shape: Shape, width: f64, jumps: f64, has_culprit: bool) -> [Part<f64>; 4] {
    let part = |share: f64, offset: f64, deviation: f64| Part {
        share,
        offset,
        variance: deviation * deviation,
        jump: 0.0,
    };
    let (second, far_share) = match shape {
        Shape::Shared if has_culprit => (part(0.5, -0.45, width.hypot(0.18)), 0.002),
        Shape::Normal | Shape::Shared => (part(0.01, 0.0, 2.5 * width), 0.002),
        Shape::HeavyTails => (part(0.14, 0.0, 2.6 * width), 0.03),
        Shape::SecondMode(side) => (part(0.15, side * 4.0 * width, 1.5 * width), 0.015),
    };
    let far = part(far_share, 0.0, (10.0 * width).max(1.5));
    let jump = Part { jump: (3.0 * width).max(1.0).powi(2), ..part(jumps, 0.0, width) };
    [part(1.0 - second.share - far.share - jump.share, 0.0, width), second, far, jump]
}
