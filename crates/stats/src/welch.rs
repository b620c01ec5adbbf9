//! Runs that were not paired: Welch's test, and Benjamini and Hochberg's correction.

use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::median;

/// Iglewicz and Hoaglin's limit, in robust standard deviations.
const OUTLIER: f64 = 3.5;
const MIN_FOR_OUTLIERS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub mean: f64,
    pub se: Option<f64>,
    pub n: Option<u64>,
}

/// A sum of independent means, with Satterthwaite's degrees of freedom.
#[derive(Clone, Copy, Debug)]
pub struct Difference {
    pub size: f64,
    error: f64,
    freedom: f64,
    distribution: StudentsT,
}

impl Estimate {
    /// There is at least one run.
    pub fn of(runs: &[f64]) -> Self {
        // From the first, so that equal runs have no spread from rounding.
        let count = runs.len() as f64;
        let mean = runs[0] + runs.iter().map(|run| run - runs[0]).sum::<f64>() / count;
        let squares: f64 = runs.iter().map(|run| (run - mean).powi(2)).sum();
        let se = (runs.len() > 1).then(|| (squares / (count - 1.0) / count).sqrt());
        Self { mean, se, n: Some(runs.len() as u64) }
    }

    /// The standard error with its degrees of freedom.
    pub fn error(self) -> Option<(f64, f64)> {
        Some((self.se?, self.n.filter(|&n| n > 1)? as f64 - 1.0))
    }

    /// The standard deviation of one run, in percent of the mean.
    pub fn deviation_pct(self) -> Option<f64> {
        Some(100.0 * self.se? * (self.n? as f64).sqrt() / self.mean.abs())
            .filter(|it| it.is_finite())
    }
}

impl Difference {
    /// None where there is no spread to judge by.
    pub fn between(base: Estimate, head: Estimate) -> Option<Self> {
        Self::with_errors(head.mean - base.mean, &[base.error()?, head.error()?])
    }

    /// Each term's standard error, with its degrees of freedom.
    pub fn with_errors(size: f64, errors: &[(f64, f64)]) -> Option<Self> {
        let error = errors.iter().fold(0.0, |sum: f64, term| sum.hypot(term.0));
        let shares: f64 = errors.iter().map(|(own, freedom)| (own / error).powi(4) / freedom).sum();
        let distribution = StudentsT::new(0.0, 1.0, 1.0 / shares).ok()?;
        Some(Self { size, error, freedom: 1.0 / shares, distribution }).filter(|_| error > 0.0)
    }

    /// The standard error with its degrees of freedom.
    pub fn error(self) -> (f64, f64) {
        (self.error, self.freedom)
    }

    fn chance_beyond(self, errors: f64) -> f64 {
        2.0 * self.distribution.sf(errors)
    }

    /// Two-sided.
    pub fn p(self) -> f64 {
        self.chance_beyond((self.size / self.error).abs()).min(1.0)
    }

    /// It misses the truth with this chance.
    pub fn interval(self, chance: f64) -> [f64; 2] {
        let reach = self.errors_for(chance) * self.error;
        [self.size - reach, self.size + reach]
    }

    /// By halving, which ends whatever the degrees of freedom.
    fn errors_for(self, chance: f64) -> f64 {
        let (mut low, mut high) = (1e-3_f64, 1e12_f64);
        for _ in 0..40 {
            let middle = (low * high).sqrt();
            *if self.chance_beyond(middle) > chance { &mut low } else { &mut high } = middle;
        }
        high
    }
}

/// Fieller's, of head / base. It excludes 1 just where Welch's p is below the chance, and has no
/// bounds if the base may be zero.
pub fn ratio_interval(base: Estimate, head: Estimate, chance: f64) -> [Option<f64>; 2] {
    let errors = Difference::between(base, head).map_or(f64::NAN, |it| it.errors_for(chance));
    let [of_base, of_head] = [base, head].map(|it| errors * it.se.unwrap_or(0.0) / base.mean);
    let (ratio, sureness) = (head.mean / base.mean, 1.0 - of_base.powi(2));
    let reach = (ratio * of_base).hypot(sureness.sqrt() * of_head);
    [-reach, reach].map(|side| Some((ratio + side) / sureness).filter(|it| it.is_finite()))
}

/// For each p, the lowest share of false discoveries at which it counts as one.
pub fn adjusted_for_many(all: &[f64]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..all.len()).collect();
    order.sort_by(|&one, &other| all[one].total_cmp(&all[other]));
    let (mut adjusted, mut lowest) = (vec![1.0; all.len()], 1.0_f64);
    for (rank, &place) in order.iter().enumerate().rev() {
        lowest = lowest.min(all[place] * all.len() as f64 / (rank + 1) as f64);
        adjusted[place] = lowest;
    }
    adjusted
}

/// Judged by the median and the median deviation, which an outlier cannot move.
pub fn without_outliers(runs: &[f64]) -> Vec<f64> {
    let middle = median(runs.iter().copied());
    let distances = || runs.iter().map(|run| (run - middle).abs());
    let deviation = match median(distances()) {
        // Most runs are equal, as coarse values often are.
        0.0 => 1.2533 * distances().sum::<f64>() / runs.len() as f64,
        usual => 1.4826 * usual,
    };
    let is_kept =
        |run: &f64| runs.len() < MIN_FOR_OUTLIERS || (run - middle).abs() <= OUTLIER * deviation;
    runs.iter().copied().filter(is_kept).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_run_or_equal_runs_have_no_spread_to_judge_by() {
        let between = |base, head| Difference::between(Estimate::of(base), Estimate::of(head));
        assert!(between(&[0.1; 3], &[0.7; 7]).is_none());
        assert!(between(&[1.0], &[2.0, 2.1, 2.2]).is_none());
        assert!(between(&[1.0; 3], &[2.0, 2.1, 2.2]).is_some());
    }

    #[test]
    fn an_interval_just_reaches_zero_at_the_chance_of_p() {
        let (base, head) =
            (Estimate::of(&[10.0, 11.0, 12.5]), Estimate::of(&[15.0, 15.5, 17.0, 14.0]));
        let difference = Difference::between(base, head).unwrap();
        assert!(difference.interval(difference.p())[0].abs() < 1e-8);
        assert!((ratio_interval(base, head, difference.p())[0].unwrap() - 1.0).abs() < 1e-8);
        assert_eq!(ratio_interval(Estimate::of(&[-1.0, 2.0]), head, 0.05), [None; 2]);
    }

    #[test]
    fn only_a_far_run_among_five_or_more_is_an_outlier() {
        assert_eq!(without_outliers(&[10.0, 11.0, 9.0, 30.0, 10.5]), [10.0, 11.0, 9.0, 10.5]);
        assert_eq!(without_outliers(&[10.0, 11.0, 9.0, 30.0]).len(), 4);
        assert_eq!(without_outliers(&[10.0, 11.0, 9.0, 12.0, 8.0]).len(), 5);
        assert_eq!(without_outliers(&[7.0; 6]).len(), 6);
    }
}
