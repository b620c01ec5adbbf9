//! Each suite over the releases, with the base at 100.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use slowhound_model::text::format;

use super::cycle::{Cycle, Tag};
use super::steps::{Change, Steps, score_of};
use crate::document::{Chart, Document, Grid, Layout, Point, Shape};

/// A log ratio to the base, and half of its interval's width.
type Level = (f64, Option<f64>);

pub struct Trend<'a> {
    tags: Vec<&'a Tag>,
    base: usize,
    /// By suite, one for each tag. A gap between two releases hides all that lie beyond it.
    levels: BTreeMap<&'a str, Vec<Option<Level>>>,
}

impl<'a> Trend<'a> {
    /// Up to the tag at the stage `last`.
    pub fn of(cycle: &'a Cycle, steps: &Steps<'a>, machine: &str, last: usize) -> Self {
        let later = cycle.tags.iter().zip(1..=last).filter(|it| !it.0.is_candidate || it.1 == last);
        let tags: Vec<&Tag> =
            cycle.earlier.iter().chain([&cycle.base]).chain(later.map(|it| it.0)).collect();
        let (base, mut levels) = (cycle.earlier.len(), BTreeMap::new());
        let back = (0..base).rev().map(|place| (place + 1, place));
        for (known, next) in back.chain((base + 1..tags.len()).map(|place| (place - 1, place))) {
            let (older, newer) = (tags[known.min(next)], tags[known.max(next)]);
            let changes: Vec<Change> = steps.between(machine, &older.commit, &newer.commit);
            for own in changes.chunk_by(|one, other| one.case.suite == other.case.suite) {
                let row: &mut Vec<Option<Level>> =
                    levels.entry(&*own[0].case.suite).or_insert_with(|| {
                        (0..tags.len())
                            .map(|place| (place == base).then_some((0.0, Some(0.0))))
                            .collect()
                    });
                row[next] = row[known].zip(score_of(own)).map(|((log, width), score)| {
                    let step = score.geometric.ln() * if next < known { -1.0 } else { 1.0 };
                    let own = score.interval.map(|[low, high]| (high / low).ln() / 2.0);
                    (log + step, width.zip(own).map(|it| it.0.hypot(it.1)))
                });
            }
        }
        // Two points are the comparison over again.
        levels.retain(|_, row| row.iter().flatten().count() > 2);
        Self { tags, base, levels }
    }

    fn points(&self, row: &[Option<Level>]) -> Vec<Point> {
        let point = |(place, level): (usize, &Option<Level>)| {
            let (log, width) = (*level)?;
            let width = width.filter(|_| place != self.base);
            let interval = width.map(|it| [-it, it].map(|side| Some(100.0 * (log + side).exp())));
            let point = Point::new(&self.tags[place].name, 100.0 * log.exp(), interval);
            Some(Point { is_prominent: place == self.base, ..point })
        };
        row.iter().enumerate().filter_map(point).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.levels.is_empty()
    }

    pub fn add_to(&self, document: &mut Document) {
        let axis =
            format!("{} = 100. Higher is better. Bars: 95% intervals.", self.tags[self.base].name);
        document.charts(self.levels.iter().map(|(suite, row)| Chart {
            shape: Shape::Trend,
            title: (*suite).to_owned(),
            axis: axis.clone(),
            points: self.points(row),
        }));
        let names = self.tags.iter().map(|tag| format!(">{}", tag.name));
        let headings: Vec<String> = ["suite".to_owned()].into_iter().chain(names).collect();
        let mut grid = Grid::new(Layout::Columns, &headings);
        for (suite, row) in &self.levels {
            let scores =
                row.iter().map(|it| it.map(|it| format::score(it.0.exp())).unwrap_or_default());
            grid.row([(*suite).to_owned()].into_iter().chain(scores));
        }
        document.table(grid);
    }

    pub fn json(&self, machine: &str) -> impl Iterator<Item = Value> {
        self.levels.iter().map(move |(suite, row)| {
            let point = |it: &Point| {
                let interval = it.interval.map(|it| it.map(|bound| bound.map(|it| it / 100.0)));
                json!({ "release": it.label, "score": it.value / 100.0, "interval": interval })
            };
            json!({ "machine": machine, "suite": suite, "points": self.points(row).iter().map(point).collect::<Value>() })
        })
    }
}
