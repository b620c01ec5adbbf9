//! The release against its base, suite by suite, and what the findings explain of that.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use slowhound_model::finding::Finding;
use slowhound_model::id::FindingId;
use slowhound_model::request::Target;
use slowhound_model::text::format;
use slowhound_stats::{Score, Shift, Verdict};

use super::cycle::{Stage, Tag};
use super::facts::Summary;
use super::steps::{Change, Steps, score_of};
use super::trend::Trend;
use crate::document::{Cell, Chart, Document, Grid, Layout, Point, Shape, VERDICTS};

/// Of a machine with more results, only those that changed are listed. The JSON has them all.
const MAX_LISTED: usize = 60;

/// On one machine.
pub struct Comparison<'a> {
    pub machine: &'a str,
    /// The newest that the machine has measured.
    pub tag: &'a Tag,
    pub rows: Vec<Row<'a>>,
    /// What really changed from the tag before the tip to this one.
    pub latest: Vec<Change<'a>>,
    trend: Trend<'a>,
}

pub struct Row<'a> {
    pub change: Change<'a>,
    /// Those that bear on the metric.
    pub findings: Vec<FindingId>,
    /// What they leave of a real change, beyond noise.
    pub unexplained_pct: Option<f64>,
}

/// A finding, with the log ratio that it adds between two stages and the variance of that.
type Effect = (FindingId, f64, f64);

fn effects_up_to(summary: &Summary, machine: &str, stage: Stage) -> BTreeMap<Target, Vec<Effect>> {
    let mut effects: BTreeMap<Target, Vec<Effect>> = BTreeMap::new();
    for stored in summary.entries.iter().map(|entry| &entry.stored) {
        let share = summary.left_at(stage, stored) - summary.left_at(0, stored);
        let sightings = stored.sightings().filter(|it| share != 0.0 && it.machine.name == machine);
        let results = sightings.filter_map(Finding::culprit).flat_map(|culprit| culprit.results());
        let changes = results.filter(|result| result.judgement.verdict.is_change());
        // Shares are of the first measurement.
        let mut steps = BTreeMap::new();
        changes.for_each(|it| _ = steps.entry(Target::of(it)).or_insert(it.judgement.step()));
        for (target, (step, variance)) in steps {
            let effect = (stored.id, share * step, share.abs() * variance);
            effects.entry(target).or_default().push(effect);
        }
    }
    effects
}

impl<'a> Row<'a> {
    fn of(change: Change<'a>, effects: &[Effect], min_effect_pct: f64) -> Self {
        let known = effects.iter().fold((0.0, 0.0), |sum, it| (sum.0 + it.1, sum.1 + it.2));
        let error = change.error.map_or(0.0, |it| it.0);
        let left = Shift { error, ..Shift::of(&change.result.judgement) }
            .with_percent(change.pct)
            .beyond(known);
        // A known gain may hide a loss, so that the two together show no change.
        let is_left = match effects {
            [] => change.verdict.is_change(),
            _ => change.verdict != Verdict::Inconclusive && left.is_suspect(min_effect_pct),
        };
        let findings = effects.iter().map(|it| it.0).collect();
        Self { change, findings, unexplained_pct: is_left.then(|| left.percent()) }
    }

    fn is_notable(&self) -> bool {
        self.change.verdict.is_change() || self.unexplained_pct.is_some()
    }

    fn cause(&self) -> String {
        let numbers: Vec<String> = self.findings.iter().map(|id| format!("#{id}")).collect();
        match (self.unexplained_pct, numbers.join(", ")) {
            (Some(_), numbers) if numbers.is_empty() => "unexplained".to_owned(),
            (Some(left), numbers) => format!("{numbers}; {} unexplained", format::change(left)),
            (None, numbers) => numbers,
        }
    }

    pub fn json(&self, comparison: &Comparison) -> Value {
        let mut json = json_of(&self.change, comparison.machine);
        json["release"] = json!(comparison.tag.name);
        json["findings"] = json!(self.findings);
        json["explained"] = json!(self.is_notable().then(|| self.unexplained_pct.is_none()));
        json["unexplained_pct"] = json!(self.unexplained_pct);
        json
    }
}

pub fn json_of(change: &Change, machine: &str) -> Value {
    let own = Some(&change.result.judgement).filter(|_| change.is_paired);
    json!({
        "machine": machine,
        "suite": change.case.suite,
        "case": change.case.name,
        "metric": change.result.metric,
        "unit": change.result.unit,
        "better": change.result.better,
        "base": own.map(|it| it.base),
        "head": own.map(|it| it.head),
        "boots": own.map(|it| it.boots),
        "change_pct": change.pct,
        "interval_pct": change.interval_pct,
        "verdict": change.verdict,
        "paired": change.is_paired,
        "requests": change.requests,
    })
}

impl<'a> Comparison<'a> {
    /// None if the machine has measured none of the cycle's tags.
    pub fn of(summary: &'a Summary, steps: &Steps<'a>, machine: &'a str) -> Option<Self> {
        let cycle = &summary.cycle;
        let measured = |(tag, stage): (&'a Tag, Stage)| {
            let changes = steps.between(machine, &cycle.base.commit, &tag.commit);
            (!changes.is_empty()).then_some((tag, stage, changes))
        };
        let newest = || cycle.tags.iter().zip(1..cycle.tip_stage()).rev();
        // One that is still being measured has only some of the cases.
        let mut whole = newest().filter(|it| !summary.coverage.is_under_way(&it.0.name, machine));
        let (tag, stage, changes) =
            whole.find_map(measured).or_else(|| newest().find_map(measured))?;
        let effects = effects_up_to(summary, machine, stage);
        let row = |change: Change<'a>| {
            let own = effects.get(&Target::of(change.result)).map_or(&[][..], Vec::as_slice);
            Row::of(change, own, summary.min_effect_pct)
        };
        let previous =
            cycle.tag_at(cycle.previous_stage()).filter(|_| cycle.previous_stage() < stage);
        let mut latest =
            previous.map(|it| steps.between(machine, &it.commit, &tag.commit)).unwrap_or_default();
        latest.retain(|change| change.verdict.is_change());
        let (rows, trend) =
            (changes.into_iter().map(row).collect(), Trend::of(cycle, steps, machine, stage));
        Some(Self { machine, tag, rows, latest, trend })
    }

    /// Each with its score. All of them together come first if there are several.
    fn suites(&self) -> Vec<(Option<&str>, &[Row<'a>], Score)> {
        let suites =
            self.rows.chunk_by(|one, other| one.change.case.suite == other.change.case.suite);
        let mut all: Vec<_> =
            suites.map(|rows| (Some(&*rows[0].change.case.suite), rows)).collect();
        if all.len() > 1 {
            all.insert(0, (None, &self.rows));
        }
        let score = |rows: &[Row]| score_of(rows.iter().map(|row| &row.change));
        all.into_iter().filter_map(|(name, rows)| Some((name, rows, score(rows)?))).collect()
    }

    fn is_listed(&self, row: &Row) -> bool {
        self.rows.len() <= MAX_LISTED || row.is_notable()
    }

    fn chart(&self, base: &str) -> Chart {
        let mut points = Vec::new();
        for (suite, rows, score) in self.suites() {
            points.push(Point {
                is_prominent: true,
                ..Point::of_score(suite.unwrap_or("all suites"), score)
            });
            for row @ Row { change, .. } in
                rows.iter().filter(|it| suite.is_some() && self.is_listed(it))
            {
                let case =
                    change.case.name.strip_prefix(&change.case.suite).unwrap_or(&change.case.name);
                let metric = change.result.metric.rsplit('.').next().unwrap_or_default();
                let label = format!("{} {metric}", case.trim_start_matches(['/', '-']));
                let (better, interval) = (change.result.better, Some(change.interval_pct));
                let point = Point::of_change(&label, better, change.pct, interval);
                points.push(Point { verdict: Some(change.verdict), remark: row.cause(), ..point });
            }
        }
        Chart {
            shape: Shape::Intervals,
            title: format!("{} on {}", self.tag.name, self.machine),
            axis: format!(
                "{base} = 100. Higher is better. Bars: intervals; 95% for a suite's mean."
            ),
            points,
        }
    }

    fn add_to(&self, document: &mut Document, base: &str) {
        document.subheading(format!("{} on {}", self.tag.name, self.machine));
        document.charts([self.chart(base)]);
        let headings =
            ["suite", ">score", ">95% interval", ">worse", ">better", ">same", ">unclear"];
        let mut suites = Grid::new(Layout::Columns, &headings);
        for (suite, rows, score) in self.suites() {
            let counts = VERDICTS
                .map(|it| rows.iter().filter(|row| row.change.verdict == it).count().to_string());
            let interval = score.interval.map(format::scores).unwrap_or_default();
            let name = suite.unwrap_or("all suites").to_owned();
            suites.row([name, format::score(score.geometric), interval].into_iter().chain(counts));
        }
        document.table(suites);
        let mut results = Grid::new(
            Layout::Grouped,
            &["case", "metric", ">change", ">interval", "verdict", "cause"],
        );
        for row @ Row { change, .. } in self.rows.iter().filter(|row| self.is_listed(row)) {
            let how = if change.is_paired { "" } else { ", chained" };
            let judged = |text: String| Cell::judged(text, Some(change.verdict));
            results.row([
                Cell::from(&change.case.name),
                Cell::from(&change.result.metric),
                judged(format::change(change.pct)),
                format::interval(change.interval_pct).into(),
                judged(format!("{}{how}", change.verdict.word())),
                row.cause().into(),
            ]);
        }
        document.table(results);
        if self.rows.len() > MAX_LISTED {
            document.paragraph(format!(
                "Of the {} results, only those that changed are listed.",
                self.rows.len()
            ));
        }
    }
}

pub fn write(summary: &Summary, all: &[Comparison], document: &mut Document, json: &mut Value) {
    let (release, base) = (&summary.cycle.release, &summary.cycle.base.name);
    document.heading(format!("{release} against {base}"));
    let is_chained = all.iter().flat_map(|it| &it.rows).any(|row| !row.change.is_paired);
    document.paragraph(match all {
        [] if summary.cycle.tags.is_empty() => "Nothing is measured until the first candidate is tagged.".to_owned(),
        [] => format!("No tag after {base} has been measured against it. `slowhound backfill` measures past ones."),
        _ => format!(
            "A score is the geometric mean of the cases, with {base} at 100; higher is better. A \
             change is unexplained as far as no bisection has found its commits.{}",
            if is_chained {
                " A chained result adds up comparisons with other releases: its two kernels were not paired."
            } else {
                ""
            }
        ),
    });
    all.iter().for_each(|comparison| comparison.add_to(document, base));
    for comparison in all.iter().filter(|it| !it.trend.is_empty()) {
        document.subheading(format!("Trend on {}", comparison.machine));
        comparison.trend.add_to(document);
    }

    json["comparison"] =
        all.iter().flat_map(|it| it.rows.iter().map(move |row| row.json(it))).collect();
    json["trend"] = all.iter().flat_map(|it| it.trend.json(it.machine)).collect();
    let scores = all.iter().flat_map(|it| it.suites().into_iter().map(move |suite| (it, suite)));
    json["scores"] = scores
        .map(|(it, (suite, _, score))| {
            json!({
                "machine": it.machine,
                "release": it.tag.name,
                "suite": suite,
                "score": score.geometric,
                "interval": score.interval,
                "cases": score.measurements,
            })
        })
        .collect();
}
