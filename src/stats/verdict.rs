//! The verdict on one metric.

use serde::{Deserialize, Serialize};

use super::{deviation, evidence, median, percent_of};
use crate::suite::Better;

/// The chance that one bound of one interval is ever wrong.
const ERROR_RATE: f64 = 0.01;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Regression,
    Improvement,
    Unchanged,
    Inconclusive,
}

impl Verdict {
    pub fn is_change(self) -> bool {
        matches!(self, Self::Regression | Self::Improvement)
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Regression => "regression",
            Self::Improvement => "improvement",
            Self::Unchanged => "unchanged",
            Self::Inconclusive => "inconclusive",
        }
    }
}

/// What a verdict has to meet.
#[derive(Clone, Copy, Debug)]
pub struct Standard {
    pub min_effect_pct: f64,
    /// How many metrics are judged together. They share the chance of a false alarm.
    pub family: usize,
}

impl Standard {
    /// The evidence that a regression or an improvement takes.
    pub fn threshold(self) -> f64 {
        self.family.max(1) as f64 / ERROR_RATE
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Judgement {
    pub base: f64,
    pub head: f64,
    pub change_pct: f64,
    pub interval_pct: [Option<f64>; 2],
    /// The chance that neither bound of the interval is wrong is at least this.
    pub confidence: f64,
    pub verdict: Verdict,
    pub boots: usize,
    /// The standard deviation between boots of one kernel.
    pub noise_pct: f64,
}

/// `pairs` are (base, head), at least one, all above zero.
pub fn judge(pairs: &[(f64, f64)], better: Better, standard: Standard) -> Judgement {
    let base = median(pairs.iter().map(|pair| pair.0));
    let head = median(pairs.iter().map(|pair| pair.1));
    let change_pct = 100.0 * (head / base - 1.0);
    let differences: Vec<f64> = pairs.iter().map(|(base, head)| (head / base).ln()).collect();
    // The ratio of medians is not the statistic that was inverted, and may lie just outside.
    let interval_at = |threshold: f64| {
        let [low, high] = evidence::interval(&differences, threshold);
        [
            low.map(|bound| percent_of(bound).min(change_pct)),
            high.map(|bound| percent_of(bound).max(change_pct)),
        ]
    };

    // "Unchanged" accuses nobody, so it need not share its error rate with the family.
    let mut threshold = 1.0 / ERROR_RATE;
    let mut interval_pct = interval_at(threshold);
    let least = standard.min_effect_pct;
    let verdict = if interval_pct.iter().all(|bound| bound.is_some_and(|b| b.abs() < least)) {
        Verdict::Unchanged
    } else {
        threshold = standard.threshold();
        interval_pct = interval_at(threshold);
        let rose = interval_pct[0].is_some_and(|low| low > 0.0) && change_pct >= least;
        let fell = interval_pct[1].is_some_and(|high| high < 0.0) && change_pct <= -least;
        match (rose, fell, better) {
            (true, _, Better::Higher) | (_, true, Better::Lower) => Verdict::Improvement,
            (true, _, Better::Lower) | (_, true, Better::Higher) => Verdict::Regression,
            (false, false, _) => Verdict::Inconclusive,
        }
    };
    let base_noise = deviation(pairs.iter().map(|pair| pair.0.ln()));
    let head_noise = deviation(pairs.iter().map(|pair| pair.1.ln()));
    Judgement {
        base,
        head,
        change_pct,
        interval_pct,
        confidence: 1.0 - 2.0 / threshold,
        verdict,
        boots: 2 * pairs.len(),
        noise_pct: percent_of(base_noise.hypot(head_noise) / 2_f64.sqrt()),
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    const ALONE: Standard = Standard { min_effect_pct: 1.0, family: 1 };

    fn pairs_needed(base: f64, head: f64, better: Better, standard: Standard) -> (usize, Verdict) {
        let verdict_at =
            |count| (count, judge(&vec![(base, head); count], better, standard).verdict);
        (1..).map(verdict_at).find(|at| at.1 != Verdict::Inconclusive).unwrap()
    }

    #[test]
    fn a_plain_difference_still_takes_eight_pairs_and_more_in_a_family() {
        assert_eq!(pairs_needed(100.0, 95.0, Better::Higher, ALONE), (8, Verdict::Regression));
        assert_eq!(pairs_needed(100.0, 95.0, Better::Lower, ALONE), (8, Verdict::Improvement));
        let among_16 = Standard { family: 16, ..ALONE };
        assert_eq!(pairs_needed(100.0, 105.0, Better::Lower, among_16), (12, Verdict::Regression));
        assert_eq!(evidence::fewest_pairs(among_16.threshold()), 12);
    }

    #[test]
    fn identical_values_and_a_certain_but_tiny_loss_are_unchanged() {
        assert_eq!(pairs_needed(100.0, 100.0, Better::Higher, ALONE), (8, Verdict::Unchanged));
        assert_eq!(pairs_needed(100.0, 99.5, Better::Higher, ALONE).1, Verdict::Unchanged);
    }

    #[test]
    fn too_few_pairs_give_no_bounds() {
        let judgement = judge(&[(100.0, 50.0); 3], Better::Higher, ALONE);
        assert_eq!(judgement.interval_pct, [None, None]);
        assert_eq!((judgement.change_pct, judgement.boots), (-50.0, 6));
    }

    /// Looks after every pair, as the planner does, and returns the first verdict.
    fn sequential(rng: &mut StdRng, head_factor: f64) -> Judgement {
        // Two modes 10% apart, on top of 3% of uniform noise and a drift.
        let mut boot = |time: usize| {
            let mode = if rng.random_bool(0.15) { 1.1 } else { 1.0 };
            (100.0 + time as f64) * mode * rng.random_range(0.985..1.015)
        };
        let mut pairs = Vec::new();
        loop {
            pairs.push((boot(pairs.len()), boot(pairs.len()) * head_factor));
            let judgement = judge(&pairs, Better::Higher, ALONE);
            if judgement.verdict != Verdict::Inconclusive || pairs.len() == 30 {
                return judgement;
            }
        }
    }

    #[test]
    fn looking_after_every_pair_keeps_the_error_rate_and_the_coverage() {
        let mut rng = StdRng::seed_from_u64(1);
        let alarms = (0..300).filter(|_| sequential(&mut rng, 1.0).verdict == Verdict::Regression);
        assert!(alarms.count() <= 3);

        let losses: Vec<Judgement> = (0..200).map(|_| sequential(&mut rng, 0.85)).collect();
        assert!(losses.iter().all(|loss| loss.verdict == Verdict::Regression));
        let covers = |loss: &&Judgement| {
            let [low, high] = loss.interval_pct;
            low.is_none_or(|low| low <= -15.0) && high.is_none_or(|high| high >= -15.0)
        };
        assert!(losses.iter().filter(covers).count() >= 196);
    }
}
