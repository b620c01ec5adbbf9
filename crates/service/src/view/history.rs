//! One metric of one series, along a stretch of a branch.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use slowhound_model::costs::floor_of;
use slowhound_model::error::{Error, Result};
use slowhound_model::id::FindingId;
use slowhound_model::refs::Version;
use slowhound_model::results::{Benchmark, Builder, Results, suite_in};
use slowhound_model::suite::{self, Metric};
use slowhound_model::text;
use slowhound_stats::{
    Better, ChangePoint, CommitId, Shape, Spread, change_points, log_of, median, percent_of,
};
use utoipa::{IntoParams, ToSchema};

use super::View;
use super::index::{Effect, Line, Refs, SeriesView};
use crate::artifacts::kernels_of;

const MAX_POINTS: usize = 300;

/// Of one commit, the latest: those that count, and those that are read to find the ones that the
/// reader may see. A reference kernel has thousands.
const MAX_RUNS: usize = 30;
const MAX_READ: usize = 1000;

/// A level is the median of this many points on either side.
const NEIGHBOURS: usize = 10;

#[derive(Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub struct Window {
    /// By default the first of the suite's headline ones.
    pub metric: String,
    /// `TREE:BRANCH`, whose first parents are the history. By default mainline's, if that has samples.
    pub branch: String,
    /// The oldest commit, by its hash or its tag.
    pub from: String,
    /// The newest. At most the 300 measured commits up to it are given.
    pub to: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct History {
    pub series: SeriesView,
    pub metric: String,
    pub unit: String,
    pub better: Better,
    pub metrics: Vec<String>,
    /// Null for commits that no watched branch has.
    pub branch: Option<String>,
    pub branches: Vec<String>,
    /// Oldest first.
    pub points: Vec<Point>,
    /// The standard deviation between points.
    pub noise_pct: Option<f64>,
    /// What findings and their fixes were measured to do, oldest first.
    #[serde(default)]
    pub steps: Vec<Step>,
    /// Between the steps. They are not paired, and blame nobody.
    pub change_points: Vec<Change>,
    /// The `to` for the points before these.
    pub earlier: Option<CommitId>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Point {
    pub commit: CommitId,
    pub subject: String,
    pub committed_at: i64,
    /// The median of its boots.
    pub value: f64,
    pub boots: usize,
    /// The median of its neighbours, up to the next change point or finding.
    pub level: f64,
    /// The releases and the findings that it is the first point to have.
    pub releases: Vec<String>,
    pub findings: Vec<FindingId>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Step {
    pub finding: FindingId,
    /// Or else its culprit.
    pub fix: bool,
    /// The first point that has it.
    pub commit: CommitId,
    /// As confirmed in pairs.
    pub change_pct: f64,
    pub worse: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Change {
    pub shape: Shape,
    pub good: CommitId,
    pub bad: CommitId,
    pub change_pct: f64,
    pub worse: bool,
}

fn choose<'a>(metrics: &'a [Metric], series: &SeriesView, wanted: &str) -> Result<&'a Metric> {
    let is_headline = |it: &&Metric| suite::is_headline(&series.headlines, &it.name);
    let chosen = match wanted {
        "" => metrics.iter().find(is_headline).or(metrics.first()),
        _ => metrics.iter().find(|it| it.name == wanted),
    };
    chosen.ok_or_else(|| {
        let advice = text::suggest(wanted, metrics.iter().map(|it| &it.name));
        Error::input(format!("unknown metric `{}`; {advice}", text::one_line(wanted)))
    })
}

fn distance_of(name: &str, line: &Line, refs: &Refs) -> Result<Option<usize>> {
    let name = name.trim();
    if name.is_empty() {
        return Ok(None);
    }
    let commit = refs.tags.iter().find(|it| it.1.name == name).map_or(name, |it| &it.1.commit);
    let hash = text::is_hash(name).then(|| name.to_lowercase());
    let by_start = || hash.and_then(|hash| Some(line.iter().find(|it| it.0.starts_with(&hash))?.1));
    line.get(commit).or_else(by_start).map(|it| Some(*it)).ok_or_else(|| {
        Error::input(format!("`{}` is not among the branch's first parents", text::one_line(name)))
    })
}

/// Of each stretch between the `known` places by itself.
fn change_points_between(
    known: &[usize],
    values: &[f64],
    find: impl Fn(&[f64]) -> Vec<ChangePoint>,
) -> Vec<ChangePoint> {
    let edges = Vec::from_iter(BTreeSet::from_iter(known.iter().copied().chain([0, values.len()])));
    let within = |ends: &[usize]| {
        let (start, found) = (ends[0], find(&values[ends[0]..ends[1]]));
        found.into_iter().map(move |it| ChangePoint {
            before: it.before + start,
            after: it.after + start,
            ..it
        })
    };
    edges.windows(2).flat_map(within).collect()
}

fn find_levels(points: &mut [Point], known: &[usize], changes: &[ChangePoint]) {
    let steps = changes.iter().filter(|it| it.shape == Shape::Step).map(|it| it.after);
    let steps: Vec<usize> = steps.chain(known.iter().copied()).collect();
    for place in 0..points.len() {
        let (before, after): (Vec<usize>, Vec<usize>) = steps.iter().partition(|&&it| it <= place);
        let start = before.into_iter().fold(place.saturating_sub(NEIGHBOURS), usize::max);
        let end = after.into_iter().fold(points.len().min(place + NEIGHBOURS + 1), usize::min);
        points[place].level = median(points[start..end].iter().map(|it| it.value));
    }
}

impl View {
    pub async fn history(&self, key: &str, window: &Window) -> Result<History> {
        let (refs, (series, metrics)) = (self.refs().await?, self.series_with_metrics(key).await?);
        let metric = choose(&metrics, &series, &window.metric)?;
        let (branch, tip) = self.tip_for(&series, &refs, &window.branch).await?;
        let line = self.line_to(&tip).await?;
        let newest = distance_of(&window.to, &line, &refs)?.unwrap_or(0);
        let oldest = distance_of(&window.from, &line, &refs)?.unwrap_or(usize::MAX);

        let runs = self.app.store.runs_in(key, series.states).await?;
        let mut by_distance = BTreeMap::<usize, (&CommitId, Vec<i64>)>::new();
        for (run, kernel) in runs.iter().rev() {
            if let Some((commit, &distance)) = kernel.commit().and_then(|it| line.get_key_value(it))
            {
                let own = &mut by_distance.entry(distance).or_insert((commit, Vec::new())).1;
                own.extend((own.len() < MAX_READ).then_some(run));
            }
        }
        let within = by_distance.range(newest.min(oldest)..=newest.max(oldest));
        let shown: Vec<(&usize, &(&CommitId, Vec<i64>))> = within.take(MAX_POINTS).collect();
        let oldest_first = shown.iter().rev().map(|it| (it.1.0, &it.1.1[..]));
        let measured = self.values_of(&Vec::from_iter(oldest_first), &metric.name).await?;
        let has_earlier =
            shown.last().is_some_and(|it| by_distance.range(it.0 + 1..).next().is_some());

        let medians: Vec<f64> = measured.iter().map(|it| median(it.1.iter().copied())).collect();
        let subjects =
            self.app.mirror.subjects(measured.iter().map(|it| it.0.clone()).collect()).await?;
        let mut points = Vec::new();
        for (place, (subject, committed_at)) in subjects.into_iter().enumerate() {
            let (commit, value, boots) =
                (measured[place].0.clone(), medians[place], measured[place].1.len());
            points.push(Point {
                commit,
                subject,
                committed_at,
                value,
                boots,
                level: value,
                releases: Vec::new(),
                findings: Vec::new(),
            });
        }
        let steps = self.annotate(&mut points, (&series, metric), &line, &refs).await?;
        let known = Vec::from_iter(steps.iter().map(|it| it.0));
        let (least, floor) = (self.app.lab.settings.min_effect_pct, floor_of(&metric.name));
        let changes = change_points_between(&known, &medians, |it| change_points(it, least, floor));
        find_levels(&mut points, &known, &changes);
        let change = |it: &ChangePoint| Change {
            shape: it.shape,
            good: points[it.before].commit.clone(),
            bad: points[it.after].commit.clone(),
            change_pct: it.change_pct,
            worse: it.change_pct * metric.better.sign() < 0.0,
        };
        let places = Vec::from_iter(0..medians.len());
        let stretches = places.chunk_by(|_, next| !known.contains(next));
        let logs = stretches.map(|own| own.iter().map(|&it| medians[it].ln()));
        let noise_pct = Spread::within(logs).width().map(percent_of);
        let is_own =
            |name: &String| series.trees.iter().any(|it| name.split(':').next() == Some(it));
        Ok(History {
            metric: metric.name.clone(),
            unit: metric.unit.clone(),
            better: metric.better,
            metrics: metrics.iter().map(|it| it.name.clone()).collect(),
            branch,
            branches: refs.branches.iter().map(|it| it.name.clone()).filter(is_own).collect(),
            noise_pct,
            steps: steps.into_iter().map(|it| it.1).collect(),
            change_points: changes.iter().map(change).collect(),
            earlier: points.first().filter(|_| has_earlier).map(|it| it.commit.clone()),
            points,
            series,
        })
    }

    async fn series_with_metrics(&self, key: &str) -> Result<(SeriesView, Vec<Metric>)> {
        let series = self.series().await?.into_iter().find(|it| it.key == key);
        let series = series.ok_or_else(|| Error::missing("series", key.escape_debug()))?;
        Ok((series, self.app.store.metrics_of_latest_run(key).await?))
    }

    /// Of the commits that have any among their runs, which come newest first.
    async fn values_of(
        &self,
        all: &[(&CommitId, &[i64])],
        metric: &str,
    ) -> Result<Vec<(CommitId, Vec<f64>)>> {
        let ids: Vec<i64> = all.iter().flat_map(|it| it.1).copied().collect();
        let values = self.app.store.values_in(&ids, metric).await?.into_iter();
        let values: HashMap<i64, f64> =
            values.filter(|it| self.sees_work_of(it.1.as_deref())).map(|it| (it.0, it.2)).collect();
        let own = |&(commit, runs): &(&CommitId, &[i64])| {
            (
                commit.clone(),
                Vec::from_iter(
                    runs.iter().filter_map(|run| values.get(run)).take(MAX_RUNS).copied(),
                ),
            )
        };
        Ok(all.iter().map(own).filter(|it| !it.1.is_empty()).collect())
    }

    /// The samples behind some points of a history. Each kernel comes with the name that the reader gave.
    pub(super) async fn points_of(
        &self,
        key: &str,
        metric: &str,
        kernels: &[(&String, CommitId)],
    ) -> Result<Results> {
        let ((series, metrics), refs) = (self.series_with_metrics(key).await?, self.refs().await?);
        let (metric, mut all) = (choose(&metrics, &series, metric)?, Builder::default());
        let runs = self.app.store.runs_in(key, series.states).await?;
        let benchmark = Benchmark {
            name: format!("{} - {}", series.case, metric.name),
            unit: metric.unit.clone(),
            better: Some(metric.better),
            suite: suite_in(&metric.name),
            ..Benchmark::default()
        };
        for (given, commit) in kernels {
            let own = runs.iter().rev().filter(|it| it.1.commit() == Some(commit));
            let own = Vec::from_iter(own.take(MAX_READ).map(|it| it.0));
            let values = self.values_of(&[(commit, &own)], &metric.name).await?.pop();
            let (_, values) =
                values.ok_or_else(|| Error::missing("sample of", text::one_line(given)))?;
            let tag = refs.tags.iter().find(|it| it.1.commit == *commit);
            let name = tag.map_or(text::short_hash(commit), |it| &it.1.name);
            if !all.has_system(name) {
                all.system(name).commit = Some(commit.to_string());
                all.benchmark(benchmark.clone()).add_runs(name, &values);
            }
        }
        Ok(all.results)
    }

    /// With the branch's name, unless the series' latest request is all there is to go by.
    async fn tip_for(
        &self,
        series: &SeriesView,
        refs: &Refs,
        wanted: &str,
    ) -> Result<(Option<String>, CommitId)> {
        let mainline = self.app.lab.mainline().map(|it| &*it.name);
        let rank = |name: &str| {
            let (tree, branch) = name.split_once(':')?;
            let is_own = series.trees.iter().any(|it| it == tree);
            is_own.then_some((Some(tree) == mainline, matches!(branch, "master" | "main")))
        };
        let missing = || Error::missing("branch", wanted.escape_debug());
        let mut branches = refs.branches.iter();
        let chosen = match wanted {
            "" => branches
                .filter(|it| rank(&it.name).is_some())
                .min_by_key(|it| Reverse(rank(&it.name))),
            _ => Some(branches.find(|it| it.name == wanted).ok_or_else(missing)?),
        };
        if let Some(branch) = chosen {
            return Ok((Some(branch.name.clone()), branch.commit.clone()));
        }
        let request = self.app.store.request(series.request).await?;
        let head = kernels_of(&request.question).pop().and_then(|it| it.commit().cloned());
        let head = self.app.mirror.existing(Vec::from_iter(head)).await?.pop();
        Ok((None, head.ok_or_else(|| Error::input("the series is of no commit that the lab has"))?))
    }

    /// Returns the steps, each with the place of its point.
    async fn annotate(
        &self,
        points: &mut [Point],
        (series, metric): (&SeriesView, &Metric),
        line: &Line,
        refs: &Refs,
    ) -> Result<Vec<(usize, Step)>> {
        let distances: Vec<usize> =
            points.iter().filter_map(|it| line.get(&it.commit)).copied().collect();
        let first_with = |commit: &CommitId| {
            let distance = *line.get(commit).filter(|it| distances.first() >= Some(it))?;
            Some(distances.partition_point(|&it| it > distance)).filter(|&it| it < distances.len())
        };
        for (_, tag) in refs.tags.iter().filter(|it| Version::of(&it.1.name).is_some()) {
            if let Some(place) =
                first_with(&tag.commit).filter(|&it| !points[it].releases.contains(&tag.name))
            {
                points[place].releases.push(tag.name.clone());
            }
        }
        let mut steps = Vec::new();
        for row in self.finding_rows().await?.iter().filter(|it| it.state.is_believed()) {
            let is_own = |it: &Effect| {
                (&it.machine, &it.case, &it.metric) == (&series.machine, &series.case, &metric.name)
                    && (&it.config, &it.compiler) == (&series.config, &series.compiler)
            };
            let Some(rank) = row.effects.iter().position(is_own) else { continue };
            let Some(last) = points.last() else { break };
            let is_on_line = row.carriers.iter().any(|it| line.contains_key(it));
            if !is_on_line && self.app.mirror.first_in(&row.carriers, &last.commit).await?.is_none()
            {
                continue;
            }
            // A fix is measured only in the finding's own metric, which comes first.
            let fixes = row.fixes.iter().filter(|_| rank == 0);
            let fixes = fixes.map(|it| (&it.commits, it.presumed_share(), true));
            let (effect, mut own) = (&row.effects[rank], Vec::new());
            for (commits, share, is_fix) in
                Vec::from_iter([(&row.carriers, 1.0, false)].into_iter().chain(fixes))
            {
                let place = match commits.iter().find(|it| line.contains_key(*it)) {
                    Some(commit) => first_with(commit),
                    None => self.first_to_merge(commits, points).await?,
                };
                own.push((place, share, is_fix));
            }
            for (place, share, fix) in own {
                let Some(place) = place else { continue };
                let change_pct = percent_of(share * log_of(effect.change_pct));
                let (commit, worse) =
                    (points[place].commit.clone(), change_pct * metric.better.sign() < 0.0);
                points[place].findings.extend((!fix).then_some(row.id));
                steps.push((place, Step { finding: row.id, fix, commit, change_pct, worse }));
            }
        }
        steps.sort_by_key(|it| it.0);
        Ok(steps)
    }

    /// For commits of a side branch. None if the first point has one already, or the last has none.
    async fn first_to_merge(
        &self,
        commits: &[CommitId],
        points: &[Point],
    ) -> Result<Option<usize>> {
        let (mut low, mut high) = (0, points.len());
        while low < high {
            let middle = (low + high) / 2;
            match self.app.mirror.first_in(commits, &points[middle].commit).await? {
                Some(_) => high = middle,
                None => low = middle + 1,
            }
        }
        Ok(Some(low).filter(|it| (1..points.len()).contains(it)))
    }
}
