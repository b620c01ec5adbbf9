//! An e-process over paired differences, and the confidence sequence that it inverts to.
//!
//! A coin orders each pair, so if the true shift is `m`, the sign of `difference - m` is fair
//! whatever the noise. Betting on that sign is then a fair game, and a stake of 1 ever grows
//! to `threshold` with probability at most `1 / threshold`, however often we look. How the bets
//! are sized decides only how soon a real shift shows.

use serde::{Deserialize, Serialize};

use crate::spread::Spread;

/// What earlier boots suggest that the pairs will show, as log ratios.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Forecast {
    pub step: f64,
    /// Of one boot.
    pub noise: f64,
    /// The share of boots that land far from the rest.
    pub wild: f64,
}

struct Bettor {
    /// Of the first stake.
    share: f64,
    /// The most of its wealth that it risks on a pair.
    stake: f64,
    /// What it risks before the noise can be guessed.
    opening: f64,
    /// It risks most of its stake on a difference of `1 / sharpness` noise widths.
    sharpness: f64,
}

/// For a plain shift, a clear one, one among outliers, and two faint ones.
const BETTORS: [Bettor; 5] = [
    Bettor { share: 0.35, stake: MAX_STAKE, opening: MAX_STAKE, sharpness: 4.0 },
    Bettor { share: 0.2, stake: 0.95, opening: 0.7, sharpness: 1.1 },
    Bettor { share: 0.15, stake: 0.65, opening: 0.6, sharpness: 1.5 },
    Bettor { share: 0.2, stake: 0.95, opening: 0.4, sharpness: 0.5 },
    Bettor { share: 0.1, stake: 0.95, opening: 0.2, sharpness: 0.25 },
];

/// Below 1, to survive an outlier.
const MAX_STAKE: f64 = 0.98;

/// The share of the first stake that follows a forecast, if there is one.
const TRUST: f64 = 0.85;

/// Differences below this are rounding.
const MIN_NOISE: f64 = 1e-6;

/// No log ratio of real measurements is this large.
const FAR: f64 = 1500.0;

/// Wealth is cut off here, so that it cannot overflow.
const RICH: f64 = 1e200;

pub struct Game {
    /// Each difference, with the noise that those before it suggest.
    rounds: Vec<(f64, Option<f64>)>,
    forecast: Option<Forecast>,
}

impl Game {
    pub fn new(differences: &[f64], forecast: Option<Forecast>) -> Self {
        let mut spread = Spread::default();
        let round = |&difference: &f64| {
            let noise = spread.width().map(|width| (width / 2_f64.sqrt()).max(MIN_NOISE));
            spread.add(difference);
            (difference, noise)
        };
        Self { rounds: differences.iter().map(round).collect(), forecast }
    }

    /// The evidence that the true shift lies beyond `shift`, on the side of `direction`'s sign.
    /// It falls as `shift` moves that way.
    pub fn evidence_beyond(&self, shift: f64, direction: f64) -> f64 {
        let wealth = |terms: &dyn Fn(Option<f64>) -> (f64, f64)| {
            self.rounds.iter().fold(1.0, |wealth: f64, &(difference, noise)| {
                let (stake, sharpness) = terms(noise);
                let lead = direction.signum() * (difference - shift);
                (wealth * (1.0 + stake * tanh(sharpness * lead))).min(RICH)
            })
        };
        let of_bettor = |bettor: &Bettor| {
            bettor.share
                * wealth(&|noise| match noise {
                    Some(noise) => (bettor.stake, bettor.sharpness / noise),
                    None => (bettor.opening, 1.0 / MIN_NOISE),
                })
        };
        let uninformed: f64 = BETTORS.iter().map(of_bettor).sum();
        let Some(Forecast { step, noise, wild }) = self.forecast else {
            return uninformed;
        };
        // Under normal noise, these are the odds of the sign given the size.
        let sharpness = step.abs() / (2.0 * noise.max(MIN_NOISE).powi(2));
        let stake = (1.0 - 2.0 * wild).clamp(0.5, MAX_STAKE);
        TRUST * wealth(&|_| (stake, sharpness)) + (1.0 - TRUST) * uninformed
    }

    /// Each bound is ever wrong with probability at most `1 / threshold`.
    pub fn interval(&self, threshold: f64) -> [Option<f64>; 2] {
        [1.0, -1.0].map(|direction| {
            let is_refuted = |shift: f64| self.evidence_beyond(shift, direction) >= threshold;
            // Zero comes first, so that the bound is on the side of it that the evidence is.
            let (mut refuted, mut possible) = match is_refuted(0.0) {
                true => (0.0, direction * FAR),
                false => (Some(-direction * FAR).filter(|&far| is_refuted(far))?, 0.0),
            };
            while (possible - refuted).abs() > 1e-7 {
                let middle = f64::midpoint(refuted, possible);
                *(if is_refuted(middle) { &mut refuted } else { &mut possible }) = middle;
            }
            Some(refuted)
        })
    }
}

/// Intervals spend their time here, and libm's is slower for digits near zero that no bet needs.
/// The game is fair because this is exactly odd.
fn tanh(x: f64) -> f64 {
    let small = (-2.0 * x.abs().min(20.0)).exp();
    ((1.0 - small) / (1.0 + small)).copysign(x)
}

/// The pairs that it takes at the least to multiply the evidence by `factor`.
pub fn fewest_pairs(factor: f64) -> usize {
    factor.log(1.0 + MAX_STAKE).ceil() as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_tanh_agrees_with_libm() {
        for x in [0.0, 1e-12, 0.003, 0.5, 1.0, 7.0, 19.9, 20.1, 1e9, f64::INFINITY] {
            assert!((tanh(x) - x.tanh()).abs() < 1e-15, "{x}");
            assert_eq!(tanh(-x), -tanh(x));
        }
    }

    /// The coin makes every pattern of signs as likely as the next.
    #[test]
    fn over_all_tosses_of_the_coin_the_game_is_exactly_fair() {
        let sizes = [0.01, 0.5, 0.002, 0.03, 0.0, 0.011, 4.0, 0.02, 0.015];
        for forecast in [None, Some(Forecast { step: 0.02, noise: 0.01, wild: 0.05 })] {
            let wealth = |tosses: u32| {
                let signed = sizes.iter().zip(0..).map(|(size, bit)| match tosses >> bit & 1 {
                    0 => 0.3 + size,
                    _ => 0.3 - size,
                });
                Game::new(&signed.collect::<Vec<_>>(), forecast).evidence_beyond(0.3, 1.0)
            };
            let mean = (0..512).map(wealth).sum::<f64>() / 512.0;
            assert!((mean - 1.0).abs() < 1e-9, "{mean}");
        }
    }
}
