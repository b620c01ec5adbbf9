//! Cheap looks at a head: a boot or three, held against the base's stored samples.
//!
//! These are not paired, so they only say which cases deserve pairs.

mod choice;

use std::collections::{HashMap, HashSet};

use slowhound_model::costs::{floor_of, log_level};
use slowhound_model::health::Values;
use slowhound_model::request::Target;
use slowhound_stats::{Better, CommitId, Shift, Spread, median};

pub use choice::{Candidate, choose};

/// The base has at least this many boots.
pub const BASE_BOOTS: usize = 4;
/// A case that stands out is booted until the head has this many. If that leaves it in doubt, both
/// kernels are brought to the second number.
pub const HEAD_BOOTS: (usize, usize) = (3, 8);

/// It takes this many kernels to tell how they scatter.
const MIN_KERNELS: usize = 12;

/// The stored samples of one metric in one series.
pub struct Record {
    pub target: Target,
    pub better: Better,
    pub series: String,
    /// Each commit with a value, oldest first.
    pub samples: Vec<(CommitId, f64)>,
}

/// A record by commit, with its noise.
pub struct Levels<'a> {
    pub target: &'a Target,
    pub better: Better,
    places: HashMap<&'a CommitId, usize>,
    /// Each kernel's, in the order in which the kernels were first booted.
    logs: Vec<Vec<f64>>,
    /// Of the logarithms: between one kernel's boots, and between kernels with the same code.
    variance: f64,
    variance_between: f64,
    gaps: usize,
}

impl Record {
    /// Oldest first.
    pub fn values_of(&self, commit: &CommitId) -> Vec<f64> {
        self.samples.iter().filter(|sample| sample.0 == commit).map(|sample| sample.1).collect()
    }

    /// Where kernels differ by their layout alone, that counts as noise.
    pub fn levels(&self, feels_layout: bool) -> Levels<'_> {
        let (mut places, mut logs) = (HashMap::new(), Vec::<Vec<f64>>::new());
        for own in self.samples.chunk_by(|one, other| one.0 == other.0) {
            let place = *places.entry(&own[0].0).or_insert(logs.len());
            logs.resize(logs.len().max(place + 1), Vec::new());
            logs[place].extend(own.iter().map(|sample| log_level(&self.target.metric, sample.1)));
        }
        let spread = Spread::within(logs.iter().map(|own| own.iter().copied()));
        let (variance, mut variance_between) = (spread.width().unwrap_or(0.0).powi(2), 0.0);
        if feels_layout && logs.len() >= MIN_KERNELS {
            // The median gap, since some of the gaps are real changes. It is 0.954 deviations.
            let gaps = logs.windows(2).map(|pair| (pair[1][0] - pair[0][0]).abs());
            variance_between = ((median(gaps) / 0.954).powi(2) - variance).max(0.0);
        }
        let (target, better) = (&self.target, self.better);
        Levels { target, better, places, logs, variance, variance_between, gaps: spread.gaps() }
    }
}

impl Levels<'_> {
    pub fn commits(&self) -> impl Iterator<Item = &CommitId> {
        self.places.keys().copied()
    }

    pub fn boots_of(&self, commit: &CommitId) -> usize {
        self.places.get(commit).map_or(0, |&place| self.logs[place].len())
    }

    pub fn median_of(&self, commit: &CommitId) -> Option<f64> {
        let level = median(self.logs[*self.places.get(commit)?].iter().copied()).exp();
        Some(level - floor_of(&self.target.metric).level_of(0.0))
    }

    pub fn knows_its_noise(&self) -> bool {
        self.gaps >= BASE_BOOTS - 1
    }

    /// None if one of the two has no sample.
    pub fn shift(&self, base: &CommitId, head: &CommitId) -> Option<Shift> {
        // The base's older boots may be from other days, so it uses no more of them than it needs.
        let counted = self.boots_of(head).clamp(BASE_BOOTS, HEAD_BOOTS.1);
        let latest = |commit: &CommitId| {
            let logs = self.logs[*self.places.get(commit)?].iter().rev().take(counted).copied();
            Some((logs.len() as f64, median(logs)))
        };
        let (base, head) = (latest(base)?, latest(head)?);
        let variance = self.variance * (1.0 / base.0 + 1.0 / head.0) + 2.0 * self.variance_between;
        let floor = floor_of(&self.target.metric).in_shares_of(head.1.exp());
        Some(Shift { step: head.1 - base.1, error: variance.sqrt(), floor })
    }
}

/// The most that any of the case's metrics has.
pub fn boots_of(records: &[Record], commit: &CommitId, case: &str) -> usize {
    let own = records.iter().filter(|record| record.target.case == case);
    own.map(|record| record.samples.iter().filter(|it| it.0 == commit).count()).max().unwrap_or(0)
}

/// The commits that have a sample of the case.
pub fn booted<'a>(records: &'a [Record], case: &str) -> HashSet<&'a CommitId> {
    let own = records.iter().filter(|record| record.target.case == case);
    own.flat_map(|record| record.samples.chunk_by(|a, b| a.0 == b.0)).map(|it| &it[0].0).collect()
}

pub fn values_of(record: &Record, commit: &CommitId) -> Values {
    let (series, target) = (record.series.clone(), record.target.clone());
    Values { series, target, values: record.values_of(commit) }
}

#[cfg(test)]
mod tests;
