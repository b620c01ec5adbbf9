//! What a benchmark's output amounts to.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use slowhound_stats::Better;
use strum::IntoStaticStr;
use utoipa::ToSchema;

use crate::text;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Metric {
    pub name: String,
    /// Always within `Metric::RANGE`.
    pub value: f64,
    pub unit: String,
    pub better: Better,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Ok,
    /// The benchmark says that it cannot run here.
    Skipped,
    Failed,
}

/// There are metrics if and only if the status is `Ok`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Reading {
    pub status: Status,
    pub reason: Option<String>,
    pub metrics: Vec<Metric>,
}

impl Metric {
    /// Above zero, and such that any ratio of two is finite.
    pub const RANGE: RangeInclusive<f64> = 1e-100..=1e100;

    pub fn new(name: impl Into<String>, value: f64, unit: &str, better: Better) -> Self {
        Self { name: text::one_line(&name.into()), value, unit: text::one_line(unit), better }
    }
}

impl Reading {
    /// Zeros are left out: they mean "not measured", and no ratio can be taken of them.
    pub fn of(mut metrics: Vec<Metric>) -> Self {
        let mut names = std::collections::BTreeSet::new();
        metrics.retain(|m| Metric::RANGE.contains(&m.value) && names.insert(m.name.clone()));
        if metrics.is_empty() {
            return Self::failed("every counter in the output is zero");
        }
        Self { status: Status::Ok, reason: None, metrics }
    }

    /// Of the metrics whose names end so. None if there is none.
    pub(super) fn sum_of(&self, ending: &str) -> Option<f64> {
        let own = self.metrics.iter().filter(|it| it.name.ends_with(ending));
        own.map(|it| it.value).reduce(|sum, it| sum + it)
    }

    pub fn failed(reason: impl AsRef<str>) -> Self {
        Self::without_metrics(Status::Failed, reason.as_ref())
    }

    pub fn skipped(reason: impl AsRef<str>) -> Self {
        Self::without_metrics(Status::Skipped, reason.as_ref())
    }

    fn without_metrics(status: Status, reason: &str) -> Self {
        Self { status, reason: Some(text::short_line(reason, 300)), metrics: Vec::new() }
    }
}

impl Status {
    pub fn word(self) -> &'static str {
        self.into()
    }
}
