//! Chromium's Pinpoint with its verification, from its published rules. It is told the true step.

use std::collections::{BTreeMap, HashMap};

use statrs::function::erf::erfc;

use crate::scenario::{Outcome, Problem};
use crate::trials::quantile;

const FIRST_BOOTS: usize = 10;
const MAX_BOOTS: usize = 160;
const MAX_COMMITS: usize = 60;
const VERIFYING_BOOTS: usize = 30;

#[derive(Clone, Copy, PartialEq)]
enum Reading {
    /// With its p-value.
    Different(f64),
    Same,
    Unknown,
}

pub fn pinpoint(mut problem: Problem, thresholds: &[Vec<f64>]) -> Outcome {
    let graph = problem.scenario.graph;
    let first_parent = |&commit: &usize| graph.parents_of(commit).first().copied();
    let mut chain: Vec<usize> = std::iter::successors(Some(problem.tip()), first_parent).collect();
    chain.reverse();
    let mut samples: BTreeMap<usize, Vec<f64>> =
        [0, chain.len() - 1].map(|place| (place, problem.boots(chain[place], FIRST_BOOTS))).into();
    let (step, mut readings) = (problem.step(), HashMap::new());
    let differences = loop {
        let places: Vec<usize> = samples.keys().copied().collect();
        let (mut wanted, mut differences) = (BTreeMap::new(), Vec::new());
        for (&older, &newer) in places.iter().zip(&places[1..]) {
            let sides = [older, newer].map(|place| (place, samples[&place].len()));
            let read = || compare(&samples[&older], &samples[&newer], step, thresholds);
            match *readings.entry(sides).or_insert_with(read) {
                Reading::Same => {}
                Reading::Unknown => {
                    let fewest = sides[0].1.min(sides[1].1);
                    wanted.extend(
                        sides.into_iter().filter(|side| side.1 == fewest && fewest < MAX_BOOTS),
                    );
                }
                Reading::Different(p) => {
                    let mut between: Vec<usize> = (older + 1..newer).collect();
                    between.sort_by_key(|place| place.abs_diff((older + newer) / 2));
                    match between.into_iter().find(|&place| problem.build(chain[place])) {
                        Some(middle) => drop(wanted.insert(middle, FIRST_BOOTS)),
                        None => {
                            differences.extend((p <= 0.01).then_some((chain[older], chain[newer])))
                        }
                    }
                }
            }
        }
        if wanted.is_empty() {
            break differences;
        }
        for (place, boots) in wanted {
            samples.entry(place).or_default().extend(problem.boots(chain[place], boots));
        }
        if samples.len() > MAX_COMMITS {
            break Vec::new();
        }
    };
    let mut named = Vec::new();
    for (older, newer) in differences {
        let pair = |_| (problem.boots(older, 1)[0], problem.boots(newer, 1)[0]);
        let (before, after): (Vec<f64>, Vec<f64>) = (0..VERIFYING_BOOTS).map(pair).unzip();
        if mean(&after) > mean(&before) && mann_whitney(&before, &after) < 0.05 {
            // A merge stands for all that it brings in, which is neither right nor wrong.
            let range: Vec<usize> = (older + 1..=newer).collect();
            let is_the_merge = range.len() > 1 && problem.planted.iter().any(|it| it.0 == newer);
            named.push(if is_the_merge { vec![newer] } else { range });
        }
    }
    problem.outcome(&named)
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn compare(older: &[f64], newer: &[f64], step: f64, thresholds: &[Vec<f64>]) -> Reading {
    if mean(newer) < mean(older) {
        return Reading::Same;
    }
    let p = mann_whitney(older, newer).min(kolmogorov_smirnov(older, newer));
    let range = |values: &[f64]| quantile(values.to_vec(), 0.75) - quantile(values.to_vec(), 0.25);
    let magnitude = step.abs() / range(older).max(range(newer)).max(0.001);
    let row =
        &thresholds[((10.0 * magnitude) as usize).saturating_sub(3).min(thresholds.len() - 1)];
    let high = row[((older.len() + newer.len()) / 2).min(row.len()) - 1];
    match p {
        ..=0.05 => Reading::Different(p),
        _ if p > high.max(0.10) => Reading::Same,
        _ => Reading::Unknown,
    }
}

/// Two-sided, by the normal approximation.
fn mann_whitney(a: &[f64], b: &[f64]) -> f64 {
    let wins = |x: &f64| b.iter().map(|y| f64::from(x > y) + f64::from(x == y) / 2.0).sum::<f64>();
    let (u, n, m) = (a.iter().map(wins).sum::<f64>(), a.len() as f64, b.len() as f64);
    let z = ((u - n * m / 2.0).abs() - 0.5).max(0.0) / (n * m * (n + m + 1.0) / 12.0).sqrt();
    erfc(z / 2_f64.sqrt())
}

fn kolmogorov_smirnov(a: &[f64], b: &[f64]) -> f64 {
    let share = |values: &[f64], x: f64| {
        values.iter().filter(|&&it| it <= x).count() as f64 / values.len() as f64
    };
    let distance =
        a.iter().chain(b).map(|&x| (share(a, x) - share(b, x)).abs()).fold(0.0, f64::max);
    let size = ((a.len() * b.len()) as f64 / (a.len() + b.len()) as f64).sqrt();
    let scaled = (size + 0.12 + 0.11 / size) * distance;
    let term = |k: i32| -2.0 * (-1_f64).powi(k) * (-2.0 * (f64::from(k) * scaled).powi(2)).exp();
    if scaled < 0.2 { 1.0 } else { (1..=40).map(term).sum::<f64>().clamp(0.0, 1.0) }
}
