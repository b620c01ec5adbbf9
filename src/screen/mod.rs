//! Cheap looks at a head: a boot or three, held against the base's stored samples.
//!
//! These are not paired, so they only say which cases deserve pairs.

mod choice;
mod health;

use std::collections::BTreeMap;

pub use choice::{Candidate, choose};
pub use health::{Health, Quarantine, Reference, Reservation, Values, fault_in};

use crate::plan::Target;
use crate::stats::{Spread, log_of, median};

/// The base has at least this many boots.
pub const BASE_BOOTS: usize = 4;
/// A case that stands out is booted until the head has this many. If that leaves it in doubt, both
/// kernels are brought to the second number.
pub const HEAD_BOOTS: (usize, usize) = (3, 8);

/// In standard errors: for more boots, and for pairs.
const ODD: f64 = 1.5;
const SUSPECT: f64 = 3.0;

/// An estimate that falls this far short of `min_effect` may still turn out to pass it.
const SHARE_OF_MIN_EFFECT: f64 = 0.8;

/// It takes this many kernels to tell how they scatter.
const FEWEST_KERNELS: usize = 12;

/// The stored samples of one metric in one series.
pub struct Record {
    pub target: Target,
    pub series: String,
    /// Each commit with a value, oldest first.
    pub samples: Vec<(String, f64)>,
}

/// How far a head lies from where it is expected, as a log ratio.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shift {
    pub step: f64,
    pub error: f64,
}

impl Record {
    /// Oldest first.
    pub fn values_of(&self, commit: &str) -> Vec<f64> {
        self.samples.iter().filter(|sample| sample.0 == commit).map(|sample| sample.1).collect()
    }

    pub fn by_commit(&self) -> BTreeMap<&str, Vec<f64>> {
        let mut values: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
        self.samples
            .iter()
            .for_each(|(commit, value)| values.entry(commit).or_default().push(*value));
        values
    }

    /// Each kernel's logarithms, in the order in which the kernels were first booted.
    fn by_kernel(&self) -> Vec<Vec<f64>> {
        let (mut places, mut logs) = (BTreeMap::new(), Vec::<Vec<f64>>::new());
        for (commit, value) in &self.samples {
            let place = *places.entry(commit).or_insert(logs.len());
            logs.resize(logs.len().max(place + 1), Vec::new());
            logs[place].push(value.ln());
        }
        logs
    }

    /// None if one of the two has no sample. Where kernels differ by their layout alone, that
    /// counts as noise.
    pub fn shift(&self, base: &str, head: &str, feels_layout: bool) -> Option<Shift> {
        // The base's older boots may be from other days, so it uses no more of them than it needs.
        let counted = self.values_of(head).len().clamp(BASE_BOOTS, HEAD_BOOTS.1);
        let latest = |commit: &str| {
            let values = self.values_of(commit);
            let logs = values.iter().rev().take(counted).map(|value| value.ln());
            (!values.is_empty()).then(|| (logs.len() as f64, median(logs)))
        };
        let (base, head, kernels) = (latest(base)?, latest(head)?, self.by_kernel());
        let mut variance_between = 0.0;
        let variance = Spread::within(kernels.clone()).width().unwrap_or(0.0).powi(2);
        if feels_layout && kernels.len() >= FEWEST_KERNELS {
            // The median gap, since some of the gaps are real changes. It is 0.954 deviations.
            let gaps = kernels.windows(2).map(|pair| (pair[1][0] - pair[0][0]).abs());
            variance_between = ((median(gaps) / 0.954).powi(2) - variance).max(0.0);
        }
        let error = (variance * (1.0 / base.0 + 1.0 / head.0) + 2.0 * variance_between).sqrt();
        Some(Shift { step: head.1 - base.1, error })
    }
}

impl Shift {
    /// What is left when a step with this variance is expected.
    pub fn beyond(self, (step, variance): (f64, f64)) -> Self {
        Self { step: self.step - step, error: (self.error.powi(2) + variance).sqrt() }
    }

    pub fn is_odd(self, min_effect_pct: f64) -> bool {
        self.exceeds(ODD, min_effect_pct)
    }

    pub fn is_suspect(self, min_effect_pct: f64) -> bool {
        self.exceeds(SUSPECT, min_effect_pct)
    }

    fn exceeds(self, errors: f64, min_effect_pct: f64) -> bool {
        self.step.abs() > (errors * self.error).max(SHARE_OF_MIN_EFFECT * log_of(min_effect_pct))
    }
}

#[cfg(test)]
mod tests;
