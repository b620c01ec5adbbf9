//! Systems held against a base, result by result and as a whole. `docs/analyze.md` has the rules.

mod charts;
mod differences;
mod figures;
mod json;
mod options;
mod scores;
mod selection;
mod view;

use std::collections::HashSet;

use slowhound_model::error::Result;
use slowhound_model::results::{Benchmark, Measurement, Results, System, measurements_of};
use slowhound_model::text::format;
use slowhound_stats::without_outliers;

pub use options::Options;

use differences::Differences;
use figures::Row;
use scores::Scores;

pub struct Analysis {
    options: Options,
    groups: Vec<Group>,
    notes: Vec<String>,
}

/// Systems that are compared with each other.
struct Group {
    /// None unless there are machines by variants.
    machine: Option<String>,
    /// The base comes first.
    systems: Vec<System>,
    rows: Vec<Row>,
    scores: Scores,
    differences: Differences,
}

impl Analysis {
    pub fn of(mut results: Results, options: Options) -> Result<Self> {
        selection::narrow(&mut results, &options)?;
        let measurements = measurements_of(&results.benchmarks);
        let (mut notes, mut tables) = (std::mem::take(&mut results.notes), Vec::new());
        let groups = selection::groups_of(&results, &options, &mut notes)?;
        for (_, systems) in &groups {
            let benchmarks = results.benchmarks.iter().zip(&measurements);
            let rows = benchmarks.filter_map(|(it, &own)| Row::of(it, own, systems, &options));
            tables.push(rows.collect::<Vec<Row>>());
        }
        notes.extend(figures::filter(&mut tables, &options));
        figures::judge(&mut tables, &options);
        let group = |((machine, systems), rows): ((Option<String>, Vec<System>), Vec<Row>)| Group {
            scores: Scores::of(&systems, &rows),
            differences: Differences::of(&systems, &options.under_test),
            machine,
            systems,
            rows,
        };
        let mut groups: Vec<Group> = groups.into_iter().zip(tables).map(group).collect();
        // Only now: to leave them out of the correction or the means would flatter both.
        if let Some(least) = options.least_change_pct {
            let hide =
                |it: &mut Group| it.rows.extract_if(.., |row| row.stays_within(least)).count();
            let count = format::count(groups.iter_mut().map(hide).sum(), "result");
            notes.push(format!("Hidden, but counted in the means: {count} within {least}%."));
        }
        Ok(Self { options, groups, notes })
    }

    /// The samples that it shows, of those that it was made of. Each base comes first.
    pub fn kept_of(&self, all: &Results) -> Results {
        let mut shown = HashSet::new();
        for Group { systems, rows, .. } in &self.groups {
            for Row { benchmark, .. } in rows {
                shown.extend(systems.iter().map(|it| (&benchmark.name, &benchmark.unit, &it.name)));
            }
        }
        let kept = |benchmark: &Benchmark| {
            let mut own = benchmark.clone();
            own.entries
                .retain(|system, _| shown.contains(&(&benchmark.name, &benchmark.unit, system)));
            for entry in own.entries.values_mut().filter(|_| self.options.drops_outliers) {
                if let Measurement::Runs { runs } = &mut entry.outcome {
                    *runs = without_outliers(runs);
                }
            }
            (!own.entries.is_empty()).then_some(own)
        };
        let systems = self.groups.iter().flat_map(|it| it.systems.clone()).collect();
        Results {
            systems,
            benchmarks: all.benchmarks.iter().filter_map(kept).collect(),
            notes: self.notes.clone(),
            lacks_order: false,
        }
    }

    fn rows(&self) -> impl Iterator<Item = &Row> {
        self.groups.iter().flat_map(|group| &group.rows)
    }

    /// How many changes the lab's own pairs have judged, and how many there are.
    fn count_paired(&self) -> (usize, usize) {
        let changes = || self.rows().flat_map(Row::changes);
        (changes().filter(|it| it.is_paired).count(), changes().count())
    }
}

impl Group {
    /// Without the machine, which a heading gives.
    fn variant(&self, system: usize) -> &str {
        let name = &self.systems[system].name;
        self.machine.as_ref().and(selection::parts_of(name)).map_or(name, |parts| parts.1)
    }
}

#[cfg(test)]
mod tests;
