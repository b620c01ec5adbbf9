//! What boots have shown of each metric.

use serde::{Deserialize, Serialize};
use slowhound_stats::{Better, Judgement};
use utoipa::ToSchema;

use super::failure::Failure;

/// The metric that a search follows.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Target {
    pub case: String,
    pub metric: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub results: Vec<MetricResult>,
    pub gaps: Vec<Gap>,
    pub failures: Vec<Failure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct MetricResult {
    pub case: String,
    pub metric: String,
    pub unit: String,
    pub better: Better,
    #[serde(flatten)]
    pub judgement: Judgement,
}

/// A metric's median over unpaired boots.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Level {
    pub case: String,
    pub metric: String,
    pub unit: String,
    pub better: Better,
    pub value: f64,
    pub boots: usize,
}

/// A case that gave no result, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Gap {
    pub case: String,
    pub reason: String,
}

impl Target {
    pub fn of(result: &MetricResult) -> Self {
        Self { case: result.case.clone(), metric: result.metric.clone() }
    }

    pub fn among<'a>(
        &self,
        results: impl IntoIterator<Item = &'a MetricResult>,
    ) -> Option<&'a MetricResult> {
        let mut results = results.into_iter();
        results.find(|result| result.case == self.case && result.metric == self.metric)
    }
}
