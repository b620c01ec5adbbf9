//! Samples by series, whichever request took them.

use sqlx::{query_as, query_scalar};

use super::{Store, from_json, from_word, to_json};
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

    /// Those of the series' latest runs, and all of these two kernels; oldest first, and none from
    /// before `first_boot`.
    pub async fn recent_samples(
        &self,
        series: &str,
        kernels: [&Kernel; 2],
        first_boot: i64,
    ) -> Result<Vec<(Kernel, Metric)>> {
        let select = query_as(
            "SELECT b.kernel, s.metric, s.value, s.unit, s.better FROM runs r \
             JOIN boots b ON b.id = r.boot_id JOIN samples s ON s.run_id = r.id \
             WHERE r.series = $1 AND b.id >= $2 AND (b.kernel IN ($3, $4) OR r.id IN \
             (SELECT id FROM runs WHERE series = $1 ORDER BY id DESC LIMIT 1000)) ORDER BY s.id",
        );
        let select = select.bind(series).bind(first_boot);
        let select = select.bind(to_json(kernels[0])?).bind(to_json(kernels[1])?);
        select.fetch_all(&self.pool).await?.into_iter().map(sample_of).collect()
    }

    /// The id that the next boot will have at least.
    pub async fn next_boot(&self) -> Result<i64> {
        let latest: Option<i64> =
            query_scalar("SELECT MAX(id) FROM boots").fetch_one(&self.pool).await?;
        Ok(latest.unwrap_or(0) + 1)
    }

    /// Oldest first.
    pub async fn samples_of(&self, series: &str) -> Result<Vec<(Kernel, Metric)>> {
        let select = query_as(
            "SELECT b.kernel, s.metric, s.value, s.unit, s.better FROM runs r \
             JOIN boots b ON b.id = r.boot_id JOIN samples s ON s.run_id = r.id \
             WHERE r.series = $1 ORDER BY s.id",
        );
        select.bind(series).fetch_all(&self.pool).await?.into_iter().map(sample_of).collect()
    }
}

fn sample_of(row: (String, String, f64, String, String)) -> Result<(Kernel, Metric)> {
    let (kernel, name, value, unit, better) = row;
    Ok((from_json(&kernel)?, Metric { name, value, unit, better: from_word(&better)? }))
}
