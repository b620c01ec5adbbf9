//! What the lab's stored samples say: how noisy a metric is, and where it changed along a branch.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use slowhound_model::costs::floor_of;
use slowhound_model::error::Result;
use slowhound_model::request::{Kernel, Request};
use slowhound_model::suite::Metric;
use slowhound_stats::{Better, ChangePoint, CommitId, change_points, median};

use crate::Store;

/// Older boots say less of the machine as it is now.
const RECENT_BOOTS: usize = 20;

/// One metric of one series, along a branch.
pub struct Timeline {
    /// The latest that added to the series.
    pub request: Request,
    pub case: String,
    pub metric: String,
    pub better: Better,
    /// Each commit that has samples, oldest first, with their median.
    pub points: Vec<(CommitId, f64)>,
    pub changes: Vec<ChangePoint>,
}

impl Store {
    /// The latest values of the request's one metric, for each kernel that has several.
    pub async fn recent_values(&self, request: &Request) -> Result<Vec<(Kernel, Vec<f64>)>> {
        let [case] = &request.cases[..] else {
            return Ok(Vec::new());
        };
        let series = request.series_of(case, &request.machine);
        let mut samples = self.samples_of(&series, request.states_of(&case.name)).await?;
        samples.retain(|(_, metric)| request.judges(case, &metric.name));
        let mut by_kernel: Vec<(Kernel, Vec<f64>)> = Vec::new();
        for (kernel, metric) in &samples[samples.len().saturating_sub(RECENT_BOOTS)..] {
            match by_kernel.iter_mut().find(|known| known.0 == *kernel) {
                Some(known) => known.1.push(metric.value),
                None => by_kernel.push((kernel.clone(), vec![metric.value])),
            }
        }
        Ok(by_kernel.into_iter().filter(|(_, values)| values.len() > 1).collect())
    }

    /// For each series with samples among `commits`, which are oldest first: its headline metrics,
    /// or the one that is `wanted`.
    pub async fn timelines(
        &self,
        commits: &[CommitId],
        wanted: Option<&str>,
        min_effect_pct: f64,
    ) -> Result<Vec<Timeline>> {
        let places: HashMap<&CommitId, usize> = commits.iter().zip(0..).collect();
        let (mut timelines, mut seen) = (Vec::new(), BTreeSet::new());
        for series in self.series().await? {
            let mut request = self.request(series.request).await?;
            request.metric = wanted.map(str::to_owned);
            let Some(case) = request.case(&series.case) else {
                continue;
            };
            // A variant's samples go by another case's name.
            let machine = request.machines().find(|it| request.series_of(case, it) == series.key);
            let Some(machine) = machine.filter(|_| seen.insert(series.key.clone())).cloned() else {
                continue;
            };
            let mut by_metric: BTreeMap<String, (Better, BTreeMap<usize, Vec<f64>>)> =
                BTreeMap::new();
            for (kernel, Metric { name, value, better, .. }) in
                self.samples_of(&series.key, request.states_of(&case.name)).await?
            {
                let place = kernel.commit().and_then(|commit| places.get(commit));
                if let Some(&place) = place.filter(|_| request.judges(case, &name)) {
                    let own = by_metric.entry(name).or_insert((better, BTreeMap::new()));
                    own.1.entry(place).or_default().push(value);
                }
            }
            request.machine = machine;
            for (metric, (better, by_place)) in by_metric {
                let point =
                    |(place, values): (usize, Vec<f64>)| (commits[place].clone(), median(values));
                let points: Vec<(CommitId, f64)> = by_place.into_iter().map(point).collect();
                let values: Vec<f64> = points.iter().map(|point| point.1).collect();
                let (request, case) = (request.clone(), series.case.clone());
                let changes = change_points(&values, min_effect_pct, floor_of(&metric));
                timelines.push(Timeline { request, case, metric, better, points, changes });
            }
        }
        Ok(timelines)
    }
}
