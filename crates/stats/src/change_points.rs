//! Where a series changed for good. These only nominate: history is not paired.
//!
//! Spikes are cut back first. The series is then divided into level stretches and slopes, so
//! that the squared error, plus a price for each piece, is least.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::floor::Floor;
use crate::spread::Spread;
use crate::{median, percent_of};

/// A level counts only if it lasts this many points, and a slope if it lasts twice as many.
const SHORTEST: usize = 3;

pub const MIN_POINTS: usize = 2 * SHORTEST;

/// Further from its neighbours' median than this many noise widths, a point is a spike.
const SPIKE: f64 = 2.5;

/// What a further piece must explain, in variances for each logarithm of the series' length.
const PRICE: f64 = 3.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Shape {
    Step,
    /// Spread over many points.
    Creep,
}

#[derive(Debug, PartialEq)]
pub struct ChangePoint {
    pub shape: Shape,
    /// The last point at the old level, and the first at the new one.
    pub before: usize,
    pub after: usize,
    pub change_pct: f64,
    /// As a log ratio of levels.
    pub step: f64,
}

/// A stretch of the series, with its fitted level at either end.
struct Piece {
    points: Range<usize>,
    first: f64,
    last: f64,
}

/// `values` are in the order of history, and above zero.
pub fn change_points(values: &[f64], min_effect_pct: f64, floor: Floor) -> Vec<ChangePoint> {
    if values.len() < MIN_POINTS {
        return Vec::new();
    }
    let first = floor.level_of(values[0]);
    let logs: Vec<f64> = values.iter().map(|&it| floor.level_of(it).ln() - first.ln()).collect();
    // Twice, since a huge spike makes the noise look wider until it is cut back.
    let logs = without_spikes(&without_spikes(&logs));
    let pieces = divide(&logs);
    let mut found = Vec::new();
    for (index, piece) in pieces.iter().enumerate() {
        let (start, end) = (piece.points.start, piece.points.end - 1);
        if let Some(previous) = index.checked_sub(1).map(|index| &pieces[index]) {
            found.push((Shape::Step, start - 1, start, piece.first - previous.last));
        }
        found.push((Shape::Creep, start, end, piece.last - piece.first));
    }
    // Where a slope meets a level, their ends differ by chance.
    let is_jump = |before: usize, change: f64| {
        let is_level = |piece: &Piece| piece.first == piece.last;
        let mut sides = pieces.iter().skip_while(|piece| piece.points.end <= before).take(2);
        sides.all(is_level) || change.abs() > 2.0 * noise_of(&logs)
    };
    let value_at =
        |point: usize| (first * logs[point].exp() - floor.level_of(0.0)).max(values[point] / 2.0);
    let percent =
        |before: usize, change: f64| percent_of(change) / floor.scale_at(value_at(before));
    found.retain(|&(shape, before, _, change)| {
        change != 0.0
            && percent(before, change).abs() >= floor.least_pct(min_effect_pct, value_at(before))
            && (shape == Shape::Creep || is_jump(before, change))
    });
    let point = |(shape, before, after, change)| ChangePoint {
        step: change,
        shape,
        before,
        after,
        change_pct: percent(before, change),
    };
    found.into_iter().map(point).collect()
}

fn without_spikes(logs: &[f64]) -> Vec<f64> {
    let reach = SPIKE * Spread::within([logs.iter().copied()]).width().unwrap_or(0.0);
    let window = 2 * SHORTEST - 1;
    let cut_back = |(index, log): (usize, &f64)| {
        let start = index.saturating_sub(SHORTEST - 1).min(logs.len() - window);
        let usual = median(logs[start..start + window].iter().copied());
        log.clamp(usual - reach, usual + reach)
    };
    logs.iter().enumerate().map(cut_back).collect()
}

/// With spikes gone, squares may count in full. The largest gaps may be the steps themselves.
fn noise_of(logs: &[f64]) -> f64 {
    let reach = 4.0 * Spread::within([logs.iter().copied()]).width().unwrap_or(0.0);
    let squares = logs.windows(2).map(|two| (two[1] - two[0]).abs().min(reach).powi(2));
    (squares.sum::<f64>() / (2 * (logs.len() - 1)) as f64).sqrt().max(1e-6)
}

/// Running totals, from which any stretch is fitted at once.
#[derive(Clone, Copy, Default)]
struct Sums {
    values: f64,
    squares: f64,
    moments: f64,
}

fn divide(logs: &[f64]) -> Vec<Piece> {
    // The noise of a short series is a rough guess, which must not pass for a change.
    let length = logs.len() as f64;
    let price = PRICE * (length.ln() + 40.0 / length) * noise_of(logs).powi(2);
    let mut sums = vec![Sums::default()];
    for (index, log) in logs.iter().enumerate() {
        let Sums { values, squares, moments } = sums[index];
        let moments = moments + index as f64 * log;
        sums.push(Sums { values: values + log, squares: squares + log * log, moments });
    }
    let fit = |start: usize, end: usize| {
        let (count, middle) = ((end - start) as f64, (start + end - 1) as f64 / 2.0);
        let total = sums[end].values - sums[start].values;
        let error = sums[end].squares - sums[start].squares - total * total / count;
        let tilt = sums[end].moments - sums[start].moments - middle * total;
        let slope = tilt / (count * (count * count - 1.0) / 12.0);
        // A slope costs more than a step, since a step is what one commit makes.
        let gain = slope * tilt - 1.2 * price;
        let is_sloped = end - start >= 2 * SHORTEST && gain > 0.0;
        let (rise, gain) = if is_sloped { (slope * (count - 1.0) / 2.0, gain) } else { (0.0, 0.0) };
        let (first, last) = (total / count - rise, total / count + rise);
        (error - gain + price, Piece { points: start..end, first, last })
    };

    // For each length: the least cost of that much of the series, and where its last piece starts.
    let mut best = vec![(f64::INFINITY, 0); logs.len() + 1];
    best[0].0 = 0.0;
    for end in SHORTEST..=logs.len() {
        let costs = (0..=end - SHORTEST).map(|start| (best[start].0 + fit(start, end).0, start));
        best[end] = costs.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or(best[end]);
    }
    let (mut pieces, mut end) = (Vec::new(), logs.len());
    while end > 0 {
        pieces.insert(0, fit(best[end].1, end).1);
        end = best[end].1;
    }
    pieces
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// Sixty points with noise of up to `noise` either way.
    fn found(noise: f64, level: impl Fn(usize) -> f64) -> Vec<(Shape, usize, usize, f64)> {
        let mut rng = StdRng::seed_from_u64(1);
        let values: Vec<f64> =
            (0..60).map(|index| level(index) + noise * rng.random_range(-1.0..1.0)).collect();
        let points = change_points(&values, 1.0, Floor::NONE).into_iter();
        points.map(|at| (at.shape, at.before, at.after, at.change_pct.round())).collect()
    }

    #[test]
    fn a_loss_that_a_later_gain_hides_is_two_steps() {
        for noise in [0.0, 0.8] {
            assert_eq!(
                found(noise, |index| if (20..40).contains(&index) { 95.0 } else { 100.0 }),
                [(Shape::Step, 19, 20, -5.0), (Shape::Step, 39, 40, 5.0)]
            );
        }
    }

    #[test]
    fn a_creep_far_below_the_noise_of_neighbours_is_one_change() {
        for noise in [0.0, 0.8] {
            let creep = found(noise, |index| 100.0 - 0.1 * index as f64);
            assert_eq!(creep, [(Shape::Creep, 0, 59, -6.0)]);
        }
    }

    #[test]
    fn spikes_and_changes_below_the_least_effect_are_none() {
        for noise in [0.0, 0.8] {
            for spike in [0..1, 30..31, 30..32, 59..60] {
                assert_eq!(found(noise, |at| if spike.contains(&at) { 10.0 } else { 100.0 }), []);
            }
        }
        assert_eq!(found(0.0, |index| if index < 30 { 100.0 } else { 99.5 }), []);
        assert_eq!(change_points(&[1.0, 1.0, 2.0, 2.0], 1.0, Floor::NONE), []);
        let steps_in = |low: f64| {
            change_points(
                &[[low; 5], [9.0 * low; 5]].concat(),
                1.0,
                Floor { absolute: 0.5, pct: 0.0 },
            )
            .len()
        };
        assert_eq!([0.05, 0.1].map(steps_in), [0, 1]);
    }
}
