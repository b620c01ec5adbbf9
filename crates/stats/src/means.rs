//! Many results as one score.

use std::collections::BTreeMap;

use crate::welch::Difference;

/// The chance that a score's interval misses.
const MISS: f64 = 0.05;

/// One result against its base.
#[derive(Clone, Copy)]
pub struct Term {
    /// Terms of one measurement share one weight.
    pub measurement: usize,
    /// Of a ratio that is above 1 where the result is better.
    pub log: f64,
    /// The logarithm's standard error, with its degrees of freedom.
    pub error: Option<(f64, f64)>,
}

#[derive(Clone, Copy, Debug)]
pub struct Score {
    pub geometric: f64,
    pub harmonic: f64,
    /// Of the geometric mean. None unless every term has an error.
    pub interval: Option<[f64; 2]>,
    pub measurements: usize,
}

impl Score {
    /// None for no terms. Measurements count as independent, and the terms of one as not at all so.
    pub fn of(terms: impl IntoIterator<Item = Term>) -> Option<Self> {
        let mut groups: BTreeMap<usize, Vec<Term>> = BTreeMap::new();
        terms.into_iter().for_each(|term| groups.entry(term.measurement).or_default().push(term));
        let count = groups.len() as f64;
        let mean_of = |own: &[Term], part: fn(&Term) -> f64| {
            own.iter().map(part).sum::<f64>() / own.len() as f64
        };
        let logs: Vec<f64> = groups.values().map(|own| mean_of(own, |it| it.log)).collect();
        let log = logs.iter().sum::<f64>() / count;
        let error_of = |own: &Vec<Term>| {
            let errors: Vec<(f64, f64)> = own.iter().map(|it| it.error).collect::<Option<_>>()?;
            let sum: f64 = errors.iter().map(|it| it.0).sum();
            let freedom = errors.iter().map(|it| it.1).reduce(f64::min)?;
            Some((sum / own.len() as f64 / count, freedom))
        };
        let errors: Option<Vec<(f64, f64)>> = groups.values().map(error_of).collect();
        let interval = errors.map(|errors| {
            Difference::with_errors(log, &errors).map_or([log; 2], |it| it.interval(MISS))
        });
        (!groups.is_empty()).then(|| Self {
            geometric: log.exp(),
            harmonic: count / logs.iter().map(|log| (-log).exp()).sum::<f64>(),
            interval: interval.map(|logs| logs.map(f64::exp)).filter(|it| it[1].is_finite()),
            measurements: groups.len(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn term(measurement: usize, ratio: f64) -> Term {
        Term { measurement, log: ratio.ln(), error: Some((0.01, 9.0)) }
    }

    #[test]
    fn a_measurement_in_two_units_weighs_as_one_and_is_no_surer() {
        let once = Score::of([term(0, 4.0), term(1, 1.0)]).unwrap();
        let twice = Score::of([term(0, 4.0), term(1, 1.0), term(0, 4.0)]).unwrap();
        assert!((once.geometric - 2.0).abs() < 1e-12 && (once.harmonic - 1.6).abs() < 1e-12);
        assert_eq!(format!("{once:?}"), format!("{twice:?}"));
        // Student's t for 18 degrees of freedom is 2.101.
        let half = (once.interval.unwrap()[1] / 2.0).ln();
        assert!((half / (0.01 / 2_f64.sqrt()) - 2.101).abs() < 1e-3);
    }

    #[test]
    fn one_term_without_an_error_leaves_no_interval() {
        let score = Score::of([term(0, 4.0), Term { error: None, ..term(1, 1.0) }]).unwrap();
        assert!(score.interval.is_none() && Score::of([]).is_none());
    }
}
