//! An e-process over paired differences, and the confidence sequence that it inverts to.
//!
//! A coin orders each pair, so if the true shift is `m`, the sign of `difference - m` is fair
//! whatever the noise. Betting on that sign is then a fair game, and a stake of 1 ever grows
//! to `threshold` with probability at most `1 / threshold`, however often we look.

/// The share of its wealth that a bettor risks on a pair. Below 1, to survive an outlier.
const STAKE: f64 = 0.95;

/// The best bet depends on the noise, which is unknown, so ten bettors share the first stake.
/// Each bets in full on differences well above `1 / sharpness`: from 25% down to 0.001%.
const SHARPNESS: [f64; 10] =
    [4.0, 12.0, 36.0, 108.0, 324.0, 972.0, 2916.0, 8748.0, 26_244.0, 78_732.0];

/// No log ratio of real measurements is this large.
const FAR: f64 = 50.0;

/// The evidence that the true shift is above `shift`. It falls as `shift` rises.
fn evidence_above(differences: &[f64], shift: f64) -> f64 {
    let wealth = |sharpness: &f64| -> f64 {
        let payout = |difference: &f64| STAKE * (sharpness * (difference - shift)).tanh();
        differences.iter().map(|d| payout(d).ln_1p()).sum::<f64>().exp()
    };
    SHARPNESS.iter().map(wealth).sum::<f64>() / SHARPNESS.len() as f64
}

fn lower_bound(differences: &[f64], threshold: f64) -> Option<f64> {
    let (mut refuted, mut possible) = (-FAR, FAR);
    if evidence_above(differences, refuted) < threshold {
        return None;
    }
    while possible - refuted > 1e-7 {
        let middle = f64::midpoint(refuted, possible);
        if evidence_above(differences, middle) >= threshold {
            refuted = middle;
        } else {
            possible = middle;
        }
    }
    Some(refuted)
}

/// Each bound is ever wrong with probability at most `1 / threshold`.
pub fn interval(differences: &[f64], threshold: f64) -> [Option<f64>; 2] {
    let mirrored: Vec<f64> = differences.iter().map(|difference| -difference).collect();
    [lower_bound(differences, threshold), lower_bound(&mirrored, threshold).map(|bound| -bound)]
}

/// About how many pairs reach `threshold` when the difference is plain in every one.
pub fn fewest_pairs(threshold: f64) -> usize {
    (1.5 * threshold).log(1.0 + STAKE).ceil() as usize
}
