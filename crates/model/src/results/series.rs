//! Imported results along a branch.

use std::collections::BTreeMap;

use slowhound_stats::{Better, median};

use super::{Results, System};

/// One benchmark on systems that differ only in their kernel.
pub struct Series {
    /// Empty if the source does not say.
    pub machine: String,
    pub benchmark: String,
    pub unit: String,
    pub better: Option<Better>,
    /// Each commit's place in the branch, with its median. Oldest first.
    pub points: Vec<(usize, f64)>,
}

impl System {
    /// What may name its kernel: a CSV has only the system's name to say it with.
    pub fn revision(&self) -> &str {
        self.commit.as_deref().unwrap_or_else(|| self.name.rsplit(": ").next().unwrap_or_default())
    }

    pub(super) fn machine(&self) -> &str {
        let named = self.name.rsplit_once(": ").map(|it| it.0);
        self.facts.get("machine").map(String::as_str).or(named).unwrap_or_default()
    }
}

/// `place_of` finds a revision in the branch. Of two imports that have one result, the later counts.
pub fn series_in(imports: &[Results], place_of: impl Fn(&str) -> Option<usize>) -> Vec<Series> {
    let mut all = BTreeMap::new();
    for (benchmark, system, entry) in imports.iter().flat_map(Results::entries) {
        let Some(place) = place_of(system.revision()) else { continue };
        let Some(estimate) = entry.outcome.estimate(false) else { continue };
        let runs = entry.outcome.runs();
        let value = if runs.is_empty() { estimate.mean } else { median(runs.iter().copied()) };
        let built = ["rootfs", "config", "compiler"].map(|fact| system.facts.get(fact));
        let key = (system.machine(), &benchmark.name, &benchmark.unit, built, &benchmark.procedure);
        all.entry(key).or_insert((benchmark.better, BTreeMap::new())).1.insert(place, value);
    }
    all.into_iter()
        .map(|((machine, name, unit, ..), (better, points))| Series {
            machine: machine.to_owned(),
            benchmark: name.clone(),
            unit: unit.clone(),
            better,
            points: points.into_iter().collect(),
        })
        .collect()
}
