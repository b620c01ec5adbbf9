//! The table about change points, on real noise.

use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use slowhound_stats::{ChangePoint, Floor, change_points};

use crate::data::Data;
use crate::noise::value_of;
use crate::trials::{Table, Trials, percent};

/// A change point this near to the truth has found it.
const TOLERANCE: usize = 5;

/// What is added to a series.
#[derive(Clone, Copy)]
enum Change {
    None,
    Step(f64),
    /// Six points before the end.
    Late(f64),
    /// Over a third of the series.
    Creep(f64),
    /// For a sixth of it.
    Dip(f64),
    Spike(f64),
}

struct Found {
    points: usize,
    false_ones: usize,
    has_all: bool,
}

pub fn print(trials: &Trials, data: Option<&Data>) {
    let Some(Data { series, .. }) = data.filter(|_| trials.wants("change points")) else {
        return;
    };
    let mut table =
        Table::new("Change points on real noise", &["", "recall", "false per 1,000 points"]);
    let mut row = |name: &str, change: Change, found: &[Found]| {
        let (false_ones, points) =
            found.iter().fold((0, 0), |sum, it| (sum.0 + it.false_ones, sum.1 + it.points));
        let recall = match change {
            Change::None | Change::Spike(_) => "-".to_owned(),
            _ => format!("{:.2}", percent(found, |it| it.has_all) / 100.0),
        };
        table.row(name, [recall, format!("{:.2}", 1000.0 * false_ones as f64 / points as f64)]);
    };
    for (name, change) in [
        ("no change", Change::None),
        ("a lone spike of 20", Change::Spike(20.0)),
        ("a step of 1", Change::Step(1.0)),
        ("a step of 2", Change::Step(2.0)),
        ("a step of 4", Change::Step(4.0)),
        ("a step of 2, six points ago", Change::Late(2.0)),
        ("a step of 4, six points ago", Change::Late(4.0)),
        ("a loss of 2 that a later gain hides", Change::Dip(2.0)),
        ("a creep of 3", Change::Creep(3.0)),
    ] {
        let found = trials.run(name, 2 * trials.count, |mut rng| {
            let mut noise = series.choose(&mut rng).unwrap().clone();
            noise.shuffle(&mut rng);
            search(&noise, change, rng.random_range(noise.len() / 10..noise.len() * 6 / 10))
        });
        row(name, change, &found);
    }
    let as_measured: Vec<Found> =
        series.iter().map(|noise| search(noise, Change::None, 0)).collect();
    row("no change, in the order of the boots", Change::None, &as_measured);
}

fn search(noise: &[f64], change: Change, at: usize) -> Found {
    let at = if matches!(change, Change::Late(_)) { noise.len() - 6 } else { at };
    let (third, sixth) = (noise.len() / 3, noise.len() / 6);
    let level = |place: usize| match (change, place.checked_sub(at)) {
        (Change::Step(size) | Change::Late(size), Some(_)) | (Change::Spike(size), Some(0)) => size,
        (Change::Dip(size), Some(since)) if since < sixth => size,
        (Change::Creep(size), Some(since)) => size * since.min(third) as f64 / third as f64,
        _ => 0.0,
    };
    let values: Vec<f64> =
        noise.iter().enumerate().map(|(place, own)| value_of(level(place) - own)).collect();
    let truths = match change {
        Change::None | Change::Spike(_) => vec![],
        Change::Step(_) | Change::Late(_) => vec![(at, at)],
        Change::Dip(_) => vec![(at, at), (at + sixth, at + sixth)],
        Change::Creep(_) => vec![(at, at + third)],
    };
    // A step counts only if it is found as one, and not somewhere within a long creep.
    let matches = |point: &ChangePoint, &(first, last): &(usize, usize)| match change {
        Change::Creep(_) => point.after + TOLERANCE >= first && point.before < last + TOLERANCE,
        _ => point.after.abs_diff(first).max((point.before + 1).abs_diff(first)) <= TOLERANCE,
    };
    let points = change_points(&values, 0.0, Floor::NONE);
    Found {
        points: values.len(),
        false_ones: points
            .iter()
            .filter(|point| !truths.iter().any(|it| matches(point, it)))
            .count(),
        has_all: truths.iter().all(|truth| points.iter().any(|point| matches(point, truth))),
    }
}
