//! The verdict on one metric.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::evidence::{Forecast, Game};
use crate::floor::Floor;
use crate::spread::Spread;
use crate::{log_of, median, percent_of};

/// What a verdict on one metric alone takes: a chance of 1% that a bound is ever wrong.
pub const EVIDENCE: f64 = 100.0;

/// What even the plainest verdict takes, both sides counted.
pub const MIN_BOOTS: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Better {
    Higher,
    Lower,
}

impl Better {
    /// Of a change that is good.
    pub fn sign(self) -> f64 {
        if self == Self::Higher { 1.0 } else { -1.0 }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Higher => "higher",
            Self::Lower => "lower",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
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

/// What a regression or an improvement has to meet.
#[derive(Clone, Copy, Debug)]
pub struct Standard {
    pub min_effect_pct: f64,
    pub threshold: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Judgement {
    pub base: f64,
    pub head: f64,
    pub change_pct: f64,
    /// The typical change within a pair, which drift does not disturb.
    pub paired_change_pct: f64,
    #[schema(value_type = Vec<Option<f64>>)]
    pub interval_pct: [Option<f64>; 2],
    /// The chance that neither bound of the interval is wrong is at least this.
    pub confidence: f64,
    /// For a change in the direction of `change_pct`. Without one, it ever reaches N with a
    /// chance of at most 1 / N.
    pub evidence: f64,
    pub verdict: Verdict,
    pub boots: usize,
    /// How much boots of one kernel differ: a standard deviation that discounts outliers.
    pub noise_pct: f64,
    #[serde(default, skip_serializing_if = "Floor::is_none")]
    pub floor: Floor,
}

/// One metric on the base and on the head. Its percentages are of its level, except in its judgement.
pub struct Pairs {
    /// Levels. The two medians are values.
    values: Vec<(f64, f64)>,
    better: Better,
    base: f64,
    head: f64,
    game: Game,
    evidence: f64,
    floor: Floor,
}

impl Pairs {
    /// `values` are (base, head) in the order of their boots: at least one, all above zero.
    pub fn new(values: Vec<(f64, f64)>, better: Better, forecast: Option<Forecast>) -> Self {
        Self::with_floor(values, better, forecast, Floor::NONE)
    }

    pub fn with_floor(
        mut values: Vec<(f64, f64)>,
        better: Better,
        forecast: Option<Forecast>,
        floor: Floor,
    ) -> Self {
        let base = median(values.iter().map(|pair| pair.0));
        let head = median(values.iter().map(|pair| pair.1));
        values.iter_mut().for_each(|it| *it = (floor.level_of(it.0), floor.level_of(it.1)));
        let game = Game::new(&differences(&values), forecast);
        let evidence = game.evidence_beyond(0.0, head - base);
        Self { values, better, base, head, game, evidence, floor }
    }

    /// The least change that counts: `min_effect`, or the floor if that is more.
    pub fn least_pct(&self, min_effect_pct: f64) -> f64 {
        self.floor.least_pct(min_effect_pct, self.base) * self.floor.scale_at(self.base)
    }

    /// Of the values.
    pub fn change_pct(&self) -> f64 {
        100.0 * (self.head / self.base - 1.0)
    }

    pub fn size_pct(&self) -> f64 {
        self.change_pct() * self.floor.scale_at(self.base)
    }

    pub fn is_worse(&self) -> bool {
        (self.head < self.base) == (self.better == Better::Higher)
    }

    /// For a change in the direction of the estimate.
    pub fn evidence(&self) -> f64 {
        self.evidence
    }

    /// That the true log ratio lies beyond `shift`, on the side of `direction`'s sign.
    pub fn evidence_beyond(&self, shift: f64, direction: f64) -> f64 {
        self.game.evidence_beyond(shift, direction)
    }

    pub fn verdict(&self, Standard { min_effect_pct, threshold }: Standard) -> Verdict {
        // "Unchanged" accuses nobody, so it need not share its error rate with other metrics.
        let is_within = |side: f64| {
            side * min_effect_pct <= -100.0
                || self.evidence_beyond(log_of(side * min_effect_pct), -side) >= EVIDENCE
        };
        let is_small = self.size_pct().abs() < min_effect_pct || self.head == self.base;
        match is_small {
            true if is_within(1.0) && is_within(-1.0) => Verdict::Unchanged,
            false if self.evidence >= threshold && self.is_worse() => Verdict::Regression,
            false if self.evidence >= threshold => Verdict::Improvement,
            _ => Verdict::Inconclusive,
        }
    }

    pub fn judge(&self, standard: Standard) -> Judgement {
        let (verdict, change_pct) = (self.verdict(standard), self.change_pct());
        let threshold = if verdict == Verdict::Unchanged { EVIDENCE } else { standard.threshold };
        let [low, high] = self.game.interval(threshold);
        let sides = [|pair: &(f64, f64)| pair.0.ln(), |pair: &(f64, f64)| pair.1.ln()];
        let spread = Spread::within(sides.map(|side| self.values.iter().map(side)));
        let scale = self.floor.scale_at(self.base);
        let percent_of = |log_ratio: f64| (percent_of(log_ratio) / scale).max(-100.0);
        Judgement {
            base: self.base,
            head: self.head,
            change_pct,
            paired_change_pct: percent_of(hodges_lehmann(&differences(&self.values))),
            // The ratio of medians is not the statistic that was inverted, and may lie outside.
            interval_pct: [
                low.map(|bound| percent_of(bound).min(change_pct)),
                high.map(|bound| percent_of(bound).max(change_pct)).filter(|high| high.is_finite()),
            ],
            confidence: 1.0 - 2.0 / threshold,
            evidence: self.evidence,
            verdict,
            boots: 2 * self.values.len(),
            noise_pct: percent_of(spread.width().unwrap_or(0.0)),
            floor: self.floor,
        }
    }
}

impl Judgement {
    /// The least change that counts: `min_effect`, or the floor if that is more.
    pub fn least_pct(&self, min_effect_pct: f64) -> f64 {
        self.floor.least_pct(min_effect_pct, self.base)
    }

    pub fn is_large(&self, min_effect_pct: f64) -> bool {
        self.change_pct.abs() >= self.least_pct(min_effect_pct)
    }

    /// `change_pct` and `noise_pct` as percentages of the level, which steps are of.
    pub fn size_pct(&self) -> f64 {
        self.change_pct * self.scale()
    }

    pub fn spread_pct(&self) -> f64 {
        self.noise_pct * self.scale()
    }

    pub fn with_spread_pct(&self, spread_pct: f64) -> Self {
        Self { noise_pct: spread_pct / self.scale(), ..self.clone() }
    }

    fn scale(&self) -> f64 {
        self.floor.scale_at(self.base)
    }

    /// With the head as the base.
    pub fn reversed(&self) -> Self {
        let [before, after] = [self.base, self.head].map(|it| self.floor.scale_at(it));
        let turned = |pct: f64| percent_of(-log_of(pct * before)) / after;
        let [low, high] =
            self.interval_pct.map(|bound| bound.map(turned).filter(|it| it.is_finite()));
        Self {
            base: self.head,
            head: self.base,
            change_pct: turned(self.change_pct),
            paired_change_pct: turned(self.paired_change_pct),
            interval_pct: [high, low],
            noise_pct: self.noise_pct * before / after,
            verdict: match self.verdict {
                Verdict::Regression => Verdict::Improvement,
                Verdict::Improvement => Verdict::Regression,
                other => other,
            },
            ..*self
        }
    }

    /// The change within pairs, if the medians tell another story, as they can under two modes.
    pub fn dissenting_change_pct(&self) -> Option<f64> {
        let gap = (self.paired_change_pct - self.change_pct).abs();
        let is_wide = gap > 1.0 && gap > self.paired_change_pct.abs() / 3.0;
        (is_wide && self.verdict.is_change()).then_some(self.paired_change_pct)
    }

    /// The change as a log ratio of levels, and the variance of that.
    pub fn step(&self) -> (f64, f64) {
        let step = log_of(self.paired_change_pct * self.scale());
        (step, 4.2 * log_of(self.spread_pct()).powi(2) / self.boots as f64)
    }

    /// The standard error of that step, with its degrees of freedom. None from a single pair.
    pub fn error(&self) -> Option<(f64, f64)> {
        (self.boots > 2).then(|| (self.step().1.sqrt(), self.boots as f64 - 2.0))
    }
}

fn differences(values: &[(f64, f64)]) -> Vec<f64> {
    values.iter().map(|(base, head)| head.ln() - base.ln()).collect()
}

/// Nearly as exact as the mean, and not moved by a few outliers.
fn hodges_lehmann(values: &[f64]) -> f64 {
    let with_later = |first: usize| values[first..].iter().map(move |b| b.midpoint(values[first]));
    median((0..values.len()).flat_map(with_later))
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    const ALONE: Standard = Standard { min_effect_pct: 1.0, threshold: EVIDENCE };

    fn pairs_needed(head: f64, better: Better, forecast: Option<Forecast>) -> (usize, Verdict) {
        let verdict_at = |count| {
            (count, Pairs::new(vec![(100.0, head); count], better, forecast).verdict(ALONE))
        };
        (1..).map(verdict_at).find(|at| at.1 != Verdict::Inconclusive).unwrap()
    }

    #[test]
    fn a_plain_difference_takes_eight_pairs_or_seven_if_it_was_foreseen() {
        assert_eq!(
            pairs_needed(95.0, Better::Higher, None),
            (MIN_BOOTS as usize / 2, Verdict::Regression)
        );
        assert_eq!(pairs_needed(95.0, Better::Lower, None), (8, Verdict::Improvement));
        let forecast = Forecast { step: 0.05, noise: 0.001, wild: 0.0 };
        assert_eq!(pairs_needed(105.0, Better::Lower, Some(forecast)), (7, Verdict::Regression));
    }

    #[test]
    fn identical_values_and_a_certain_but_tiny_loss_are_unchanged() {
        assert_eq!(pairs_needed(100.0, Better::Higher, None), (8, Verdict::Unchanged));
        assert_eq!(pairs_needed(99.5, Better::Higher, None), (8, Verdict::Unchanged));
    }

    #[test]
    fn a_least_effect_beyond_the_whole_value_can_still_be_ruled_out() {
        let verdict = |head: f64| {
            let standard = Standard { min_effect_pct: 500.0, ..ALONE };
            Pairs::new(vec![(0.1, head); 8], Better::Lower, None).verdict(standard)
        };
        assert_eq!(
            [0.01, 0.3, 0.7].map(verdict),
            [Verdict::Unchanged, Verdict::Unchanged, Verdict::Regression]
        );
    }

    #[test]
    fn too_few_pairs_give_no_bounds() {
        let judgement = Pairs::new(vec![(100.0, 50.0); 3], Better::Higher, None).judge(ALONE);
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
        let mut values = Vec::new();
        loop {
            values.push((boot(values.len()), boot(values.len()) * head_factor));
            let pairs = Pairs::new(values.clone(), Better::Higher, None);
            if pairs.verdict(ALONE) != Verdict::Inconclusive || values.len() == 30 {
                return pairs.judge(ALONE);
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
        assert!(losses.iter().all(|loss| loss.interval_pct[1].unwrap() < 0.0));
        let covers = |loss: &&Judgement| {
            let [low, high] = loss.interval_pct;
            low.is_none_or(|low| low <= -15.0) && high.is_none_or(|high| high >= -15.0)
        };
        assert!(losses.iter().filter(covers).count() >= 196);
    }
}
