//! Means over many results, and the count of wins and losses.

use std::collections::{BTreeMap, HashSet};

use slowhound_model::results::System;
use slowhound_stats::{Better, Score, Verdict};

use super::figures::{Row, working_systems};

/// What Phoronix takes for a rate, in lower case.
const RATES: [&str; 5] = ["/", " per ", "fps", "bps", "iops"];

/// Each list is in the order of the systems.
pub struct Scores {
    pub overall: Vec<Tally>,
    pub by_suite: BTreeMap<String, Vec<Tally>>,
    /// The score for the money, where the base's is 1.
    pub per_cost: Vec<Option<f64>>,
    pub of_phoronix: Vec<Option<f64>>,
    /// By unit: the number of results, and their harmonic mean in that unit.
    pub rates: BTreeMap<String, (usize, Vec<Option<f64>>)>,
    /// Results that would be in the means if every system had them.
    pub incomplete: usize,
}

/// Wins and losses are against the base, and of measurements.
pub struct Tally {
    pub score: Option<Score>,
    pub wins: usize,
    pub losses: usize,
}

impl Scores {
    pub fn of(systems: &[System], rows: &[Row]) -> Self {
        let working = working_systems(rows);
        let counted: Vec<&Row> = rows.iter().filter(|row| !row.benchmark.derived).collect();
        // Scores can be held against each other only if they are of the same results.
        let is_complete = |row: &Row| working.iter().all(|&system| row.term(system).is_some());
        let standings = |rows: &[&Row]| -> Vec<Tally> {
            let complete: Vec<&Row> = rows.iter().copied().filter(|it| is_complete(it)).collect();
            (0..systems.len()).map(|system| Tally::of(rows, &complete, system)).collect()
        };
        let mut by_suite: BTreeMap<String, Vec<&Row>> = BTreeMap::new();
        let mut by_rate: BTreeMap<String, Vec<&Row>> = BTreeMap::new();
        for &row in counted.iter().filter(|row| row.benchmark.better.is_some()) {
            by_suite.entry(row.benchmark.suite.clone()).or_default().push(row);
            if is_rate(row) && is_complete(row) {
                by_rate.entry(row.benchmark.unit.to_lowercase()).or_default().push(row);
            }
        }
        let each = |of: &dyn Fn(usize) -> Option<f64>| (0..systems.len()).map(of).collect();
        let rate = |rows: Vec<&Row>| {
            (rows[0].benchmark.unit.clone(), (rows.len(), each(&|it| harmonic_mean(&rows, it))))
        };
        let overall = standings(&counted);
        let is_scorable = |row: &Row| working.iter().any(|&system| row.term(system).is_some());
        Self {
            per_cost: each(&|it| {
                Some(overall[it].score?.geometric * systems[0].cost? / systems[it].cost?)
            }),
            of_phoronix: phoronix_means(&counted, &working, systems.len()),
            rates: by_rate.into_values().filter(|rows| rows.len() > 1).map(rate).collect(),
            by_suite: by_suite.into_iter().map(|(suite, rows)| (suite, standings(&rows))).collect(),
            incomplete: counted.iter().filter(|row| is_scorable(row) && !is_complete(row)).count(),
            overall,
        }
    }
}

impl Tally {
    fn of(rows: &[&Row], complete: &[&Row], system: usize) -> Self {
        let having = |verdict: Verdict| -> HashSet<usize> {
            let own = rows.iter().filter(|row| row.figures[system].verdict() == Some(verdict));
            own.map(|row| row.measurement).collect()
        };
        let (won, lost) = (having(Verdict::Improvement), having(Verdict::Regression));
        Self {
            score: Score::of(complete.iter().filter_map(|row| row.term(system))),
            wins: won.difference(&lost).count(),
            losses: lost.difference(&won).count(),
        }
    }
}

fn is_rate(row: &Row) -> bool {
    let unit = row.benchmark.unit.to_lowercase();
    row.benchmark.better == Some(Better::Higher) && RATES.iter().any(|it| unit.contains(it))
}

fn harmonic_mean(rows: &[&Row], system: usize) -> Option<f64> {
    let inverses = rows.iter().map(|row| Some(1.0 / row.figures[system].estimate?.mean));
    Some(rows.len() as f64 / inverses.sum::<Option<f64>>()?)
}

/// By Phoronix's rules: of the printed values in their own units, with 100 / value where lower is
/// better, and with a measurement counted as often as it has units.
fn phoronix_means(rows: &[&Row], working: &[usize], systems: usize) -> Vec<Option<f64>> {
    let value = |row: &Row, system: usize| {
        let figure = &row.figures[system];
        let value = figure.reported.or(figure.estimate.map(|it| it.mean)).filter(|&it| it > 0.0)?;
        Some(if row.benchmark.better == Some(Better::Lower) { 100.0 / value } else { value })
    };
    let complete = rows.iter().filter(|row| working.iter().all(|&it| value(row, it).is_some()));
    let complete: Vec<&&Row> = complete.collect();
    let mean = |system: usize| {
        let logs: Vec<f64> =
            complete.iter().filter_map(|row| value(row, system)).map(f64::ln).collect();
        (logs.len() > 1).then(|| (logs.iter().sum::<f64>() / logs.len() as f64).exp())
    };
    (0..systems).map(mean).collect()
}
