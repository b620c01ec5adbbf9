//! The charts of an analysis.

use slowhound_model::text::format;
use slowhound_stats::Verdict;

use super::Group;
use super::figures::Row;
use crate::document::{Chart, Point, Shape};

/// A page with more would be slow to open. The tables have them all.
const MAX_POINTS: usize = 300;
const MAX_BAR_CHARTS: usize = 400;

fn of_scores(title: &str, base: &str, points: impl Iterator<Item = Point>) -> Chart {
    Chart {
        shape: Shape::Intervals,
        title: title.to_owned(),
        axis: format!("Geometric mean, {base} = 100. Higher is better. Bars: 95% intervals."),
        points: points.take(MAX_POINTS).collect(),
    }
}

pub fn overall(groups: &[Group]) -> Chart {
    let systems = groups.iter().flat_map(|it| it.systems.iter().zip(&it.scores.overall).skip(1));
    let points = systems.filter_map(|(system, it)| Some(Point::of_score(&system.name, it.score?)));
    let base = if let [only] = groups { &only.systems[0].name } else { "each machine's base" };
    of_scores("All results", base, points)
}

pub fn of_suites(group: &Group) -> impl Iterator<Item = Chart> {
    (1..group.systems.len()).map(|system| {
        let suites = group.scores.by_suite.iter();
        let points =
            suites.filter_map(|(suite, it)| Some(Point::of_score(suite, it[system].score?)));
        of_scores(&group.systems[system].name, group.variant(0), points)
    })
}

/// For each system, from its greatest loss to its greatest gain.
pub fn of_changes(group: &Group) -> impl Iterator<Item = Chart> {
    (1..group.systems.len()).map(|system| {
        let point = |row: &Row| {
            let (change, better) = (row.figures[system].change.as_ref()?, row.benchmark.better?);
            let label = format!("{} ({})", row.benchmark.name, row.benchmark.unit);
            let point = Point::of_change(&label, better, change.pct?, change.interval_pct);
            let remark =
                change.verdict.filter(|it| it.is_change()).map_or("", Verdict::word).into();
            row.term(system).map(|_| Point { verdict: change.verdict, remark, ..point })
        };
        let mut points: Vec<Point> = group.rows.iter().filter_map(point).collect();
        points.sort_by(|one, other| one.value.total_cmp(&other.value));
        let mut title = group.systems[system].name.clone();
        if points.len() > MAX_POINTS {
            points.drain(MAX_POINTS / 2..points.len() - MAX_POINTS / 2);
            title += &format!(": the {} lowest and highest", MAX_POINTS / 2);
        }
        let base = group.variant(0);
        let axis =
            format!("Normalised, {base} = 100. Higher is better. Bars: intervals of the change.");
        Chart { shape: Shape::Intervals, title, axis, points }
    })
}

/// In its own unit, with the systems of all machines. Where there are too many, those that changed.
pub fn of_each_result(groups: &[Group]) -> (&'static str, Vec<Chart>) {
    let has_room_for_all = groups.iter().all(|it| it.rows.len() <= MAX_BAR_CHARTS);
    let has_changed =
        |row: &Row| row.figures.iter().any(|it| it.verdict().is_some_and(Verdict::is_change));
    let rows = groups.iter().flat_map(|it| it.rows.iter().map(move |row| (it, row)));
    let mut charts: Vec<Chart> = Vec::new();
    for (group, row) in rows.filter(|it| has_room_for_all || has_changed(it.1)) {
        let direction = row.benchmark.better.map(|it| format!("{} is better", it.word()));
        let about = [row.benchmark.unit.clone(), direction.unwrap_or("no better direction".into())];
        let axis = format!("{}. Bars: standard error.", about.join(", ").trim_start_matches(", "));
        let points = row.figures.iter().zip(&group.systems).filter_map(|(figure, system)| {
            let estimate = figure.estimate?;
            let bounds = estimate.se.map(|se| [-se, se].map(|it| Some(estimate.mean + it)));
            let change = figure.change.as_ref().and_then(|it| it.pct).map(format::change);
            let verdict = figure.verdict().filter(|it| it.is_change());
            let word =
                verdict.map(|it| if it == Verdict::Regression { " worse" } else { " better" });
            let remark = change.map(|it| format!("({it}{})", word.unwrap_or_default()));
            let point = Point::new(&system.name, estimate.mean, bounds);
            Some(Point { verdict, remark: remark.unwrap_or_default(), ..point })
        });
        let (title, has_room) = (row.benchmark.name.clone(), charts.len() < MAX_BAR_CHARTS);
        match charts.iter_mut().find(|it| it.title == title && it.axis == axis) {
            Some(chart) => chart.points.extend(points),
            None if has_room => {
                charts.push(Chart { shape: Shape::Bars, title, axis, points: points.collect() });
            }
            None => {}
        }
    }
    (if has_room_for_all { "Each result" } else { "Each result that changed" }, charts)
}
