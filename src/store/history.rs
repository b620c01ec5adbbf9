//! Samples by series, whichever request took them.

use sqlx::query_as;

use super::{Store, from_json, from_word};
use crate::error::Result;
use crate::plan::Kernel;
use crate::suite::Metric;

/// Samples that can be compared with each other.
pub struct Series {
    pub key: String,
    pub case: String,
    /// The latest that added to it.
    pub request: i64,
}

impl Store {
    pub async fn series(&self) -> Result<Vec<Series>> {
        let select = query_as(
            "SELECT r.series, MAX(t.request_id), r.case_name FROM runs r \
             JOIN boots b ON b.id = r.boot_id JOIN tasks t ON t.id = b.task_id \
             GROUP BY r.series, r.case_name ORDER BY 2 DESC, 3, 1",
        );
        let rows: Vec<(String, i64, String)> = select.fetch_all(&self.pool).await?;
        Ok(rows.into_iter().map(|(key, request, case)| Series { key, case, request }).collect())
    }

    /// Oldest first.
    pub async fn samples_of(&self, series: &str) -> Result<Vec<(Kernel, Metric)>> {
        let select = query_as(
            "SELECT b.kernel, s.metric, s.value, s.unit, s.better FROM runs r \
             JOIN boots b ON b.id = r.boot_id JOIN samples s ON s.run_id = r.id \
             WHERE r.series = $1 ORDER BY s.id",
        );
        let rows: Vec<(String, String, f64, String, String)> =
            select.bind(series).fetch_all(&self.pool).await?;
        let sample =
            |(kernel, name, value, unit, better): (String, String, f64, String, String)| {
                Ok((from_json(&kernel)?, Metric { name, value, unit, better: from_word(&better)? }))
            };
        rows.into_iter().map(sample).collect()
    }
}
