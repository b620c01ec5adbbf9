//! Samples by series, whichever request took them.

use std::collections::HashSet;

use slowhound_model::error::Result;
use slowhound_model::id::{BootId, RequestId, RunId};
use slowhound_model::request::{Kernel, States, Work};
use slowhound_model::suite::Metric;
use sqlx::{AssertSqlSafe, query_as, query_scalar};

use crate::evidence::metric_of;
use crate::{Queried, Select, Store, from_json, to_json};

/// Samples that can be compared with each other.
pub struct Series {
    pub key: String,
    pub case: String,
    /// The latest that added to it.
    pub request: RequestId,
}

/// A run, its kernel, and a metric with its value, unit and direction.
type SampleRow = (i64, String, String, f64, String, String);

/// What the requests of one tree, or those without any, have added to a series.
pub struct Contribution {
    pub series: Series,
    pub tree: Option<String>,
    pub runs: i64,
    pub last_run: RunId,
}

impl Store {
    pub async fn contributions_after(&self, run: RunId) -> Result<Vec<Contribution>> {
        let select = query_as(
            "SELECT r.series, r.case_name, q.tree, MAX(q.id), COUNT(*), MAX(r.id) \
             FROM runs r CROSS JOIN boots b CROSS JOIN tasks t CROSS JOIN requests q \
             WHERE r.id > $1 AND r.status = 'ok' AND b.id = r.boot_id AND t.id = b.task_id AND q.id = t.request_id \
             GROUP BY q.tree, r.case_name, r.series",
        );
        let own = |(key, case, tree, request, runs, last_run)| Contribution {
            series: Series { key, case, request: RequestId(request) },
            tree,
            runs,
            last_run: RunId(last_run),
        };
        Ok(select.bind(run.0).fetch_all(&self.pool).await.or_db()?.into_iter().map(own).collect())
    }

    /// Those in the usual state, each with its kernel, oldest first. They come as one text, since to pass thousands of rows
    /// takes ten times as long as to find them.
    pub async fn runs_in(&self, series: &str, states: States) -> Result<Vec<(i64, Kernel)>> {
        let select = query_scalar(
            "SELECT COALESCE(string_agg('[' || CAST(r.id AS TEXT) || ',' || b.kernel || ']', ','), '') \
             FROM runs r JOIN boots b ON b.id = r.boot_id WHERE r.series = $1",
        );
        let entries: String = select.bind(series).fetch_one(&self.pool).await.or_db()?;
        let mut runs: Vec<(i64, Kernel)> = from_json(&format!("[{entries}]"))?;
        let others = self.runs_in_other_states(series, states).await?;
        runs.retain(|run| !others.contains(&run.0));
        runs.sort_unstable_by_key(|run| run.0);
        Ok(runs)
    }

    pub async fn metrics_of_latest_run(&self, series: &str) -> Result<Vec<Metric>> {
        let select = query_as(
            "SELECT metric, value, unit, better FROM samples WHERE run_id = \
             (SELECT id FROM runs WHERE series = $1 AND status = 'ok' ORDER BY id DESC LIMIT 1) ORDER BY id",
        );
        self.all(select.bind(series), metric_of).await
    }

    /// Each with its run, and the tree whose request took it.
    pub async fn values_in(
        &self,
        runs: &[i64],
        metric: &str,
    ) -> Result<Vec<(i64, Option<String>, f64)>> {
        let runs: String = runs.iter().map(|id| format!(", {id}")).collect();
        let select = query_as(AssertSqlSafe(format!(
            "SELECT r.id, q.tree, s.value FROM runs r JOIN samples s ON s.run_id = r.id \
             JOIN boots b ON b.id = r.boot_id JOIN tasks t ON t.id = b.task_id \
             JOIN requests q ON q.id = t.request_id WHERE r.id IN (0{runs}) AND s.metric = $1"
        )));
        select.bind(metric).fetch_all(&self.pool).await.or_db()
    }

    pub async fn series(&self) -> Result<Vec<Series>> {
        let select = query_as(
            "SELECT r.series, MAX(t.request_id), r.case_name FROM runs r \
             JOIN boots b ON b.id = r.boot_id JOIN tasks t ON t.id = b.task_id \
             GROUP BY r.series, r.case_name ORDER BY 2 DESC, 3, 1",
        );
        self.all(select, |(key, id, case)| Ok(Series { key, case, request: RequestId(id) })).await
    }

    /// Those of the series' latest runs, and all of these two kernels; oldest first, and none from
    /// before `first_boot`.
    pub async fn recent_samples(
        &self,
        (series, states): (&str, States),
        kernels: [&Kernel; 2],
        first_boot: BootId,
    ) -> Result<Vec<(Kernel, Metric)>> {
        let select = query_as(
            "SELECT r.id, b.kernel, s.metric, s.value, s.unit, s.better FROM runs r \
             JOIN boots b ON b.id = r.boot_id JOIN samples s ON s.run_id = r.id \
             WHERE r.series = $1 AND b.id >= $2 AND (b.kernel IN ($3, $4) OR r.id IN \
             (SELECT id FROM runs WHERE series = $1 ORDER BY id DESC LIMIT 1000)) ORDER BY s.id",
        );
        let select = select.bind(series).bind(first_boot.0);
        let select = select.bind(to_json(kernels[0])?).bind(to_json(kernels[1])?);
        self.in_usual_state(select, series, states).await
    }

    /// The id that the next boot will have at least.
    pub async fn next_boot(&self) -> Result<BootId> {
        let select = query_scalar("SELECT COALESCE(MAX(id), 0) + 1 FROM boots");
        select.fetch_one(&self.pool).await.or_db().map(BootId)
    }

    /// Oldest first.
    pub async fn samples_of(&self, series: &str, states: States) -> Result<Vec<(Kernel, Metric)>> {
        let select = query_as(
            "SELECT r.id, b.kernel, s.metric, s.value, s.unit, s.better FROM runs r \
             JOIN boots b ON b.id = r.boot_id JOIN samples s ON s.run_id = r.id \
             WHERE r.series = $1 ORDER BY s.id",
        );
        self.in_usual_state(select.bind(series), series, states).await
    }

    /// Those that can be held against nothing but the other side of their pair.
    async fn runs_in_other_states(&self, series: &str, states: States) -> Result<HashSet<i64>> {
        let mut runs = HashSet::new();
        if states == States::ByPair {
            let select = query_as::<_, (i64, String)>(
                "SELECT r.id, t.body FROM runs r JOIN boots b ON b.id = r.boot_id \
                 JOIN tasks t ON t.id = b.task_id WHERE r.series = $1",
            );
            for (run, work) in select.bind(series).fetch_all(&self.pool).await.or_db()? {
                runs.extend(from_json::<Work>(&work)?.state().and(Some(run)));
            }
        }
        Ok(runs)
    }

    async fn in_usual_state(
        &self,
        select: Select<'_, SampleRow>,
        series: &str,
        states: States,
    ) -> Result<Vec<(Kernel, Metric)>> {
        let rows = select.fetch_all(&self.pool).await.or_db()?;
        let others = self.runs_in_other_states(series, states).await?;
        let sample = |(_, kernel, name, value, unit, better): SampleRow| {
            Ok((from_json(&kernel)?, metric_of((name, value, unit, better))?))
        };
        rows.into_iter().filter(|row| !others.contains(&row.0)).map(sample).collect()
    }
}
