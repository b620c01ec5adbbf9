//! What a chart shows.

use slowhound_model::text::one_line;
use slowhound_stats::{Better, Score, Verdict};

pub struct Chart {
    pub shape: Shape,
    pub title: String,
    /// The unit and the better direction, and what the error bars are.
    pub axis: String,
    pub points: Vec<Point>,
}

#[derive(Clone, Copy)]
pub enum Shape {
    /// A row for each point, around 100. Higher is better.
    Intervals,
    /// From zero.
    Bars,
    /// From left to right, around 100. Higher is better.
    Trend,
}

pub struct Point {
    pub label: String,
    pub value: f64,
    /// None if nothing is known of the error. A missing bound is drawn as an arrow.
    pub interval: Option<[Option<f64>; 2]>,
    pub verdict: Option<Verdict>,
    /// Written beside it.
    pub remark: String,
    /// It sums up the points after it, or is what the others are held against.
    pub is_prominent: bool,
}

impl Point {
    pub fn new(label: &str, value: f64, interval: Option<[Option<f64>; 2]>) -> Self {
        let (label, remark) = (one_line(label), String::new());
        Self { label, value, interval, verdict: None, remark, is_prominent: false }
    }

    pub fn of_score(label: &str, Score { geometric, interval, .. }: Score) -> Self {
        Self::new(label, 100.0 * geometric, interval.map(|it| it.map(|bound| Some(100.0 * bound))))
    }

    /// Turned so that higher is better, around 100.
    pub fn of_change(
        label: &str,
        better: Better,
        change_pct: f64,
        interval_pct: Option<[Option<f64>; 2]>,
    ) -> Self {
        let turned = |pct: f64| 100.0 * (1.0 + pct / 100.0).powf(better.sign());
        let interval = interval_pct.map(|bounds| {
            let [low, high] = bounds.map(|bound| bound.filter(|&it| it > -100.0).map(turned));
            if better == Better::Higher { [low, high] } else { [high, low] }
        });
        Self::new(label, turned(change_pct), interval)
    }
}
