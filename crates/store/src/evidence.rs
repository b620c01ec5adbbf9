//! What boots recorded beside their samples, and reading their raw output again.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use slowhound_model::costs::CostDigest;
use slowhound_model::error::Result;
use slowhound_model::finding::Monitored;
use slowhound_model::id::{BootId, RequestId, RunId, TaskId};
use slowhound_model::request::Kernel;
use slowhound_model::suite::{Metric, Reading};
use sqlx::{AnyConnection, query, query_as};
use utoipa::ToSchema;

use crate::{Queried, Statement, Store, body_of, from_json, from_word, to_json};

/// The circumstances of one case in one boot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RunEvidence {
    /// Each kit's version, by its name.
    pub programs: BTreeMap<String, String>,
    /// What was read back after the set-up, and from where.
    #[schema(value_type = Vec<Vec<String>>)]
    pub setup: Vec<(String, String)>,
    #[schema(value_type = BTreeMap<String, f64>)]
    pub monitors: Monitored,
    /// Where the plugin has counted a boot that is not paired.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub costs: Option<CostDigest>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct StoredBoot {
    pub id: BootId,
    pub task: TaskId,
    #[schema(value_type = serde_json::Value)]
    pub kernel: Kernel,
    pub snapshot: BTreeMap<String, String>,
    pub runs: Vec<StoredRun>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct StoredRun {
    pub id: RunId,
    pub case: String,
    /// The suite whose reader gave the status. None if something else did.
    #[serde(skip)]
    pub reader: Option<String>,
    #[serde(flatten)]
    pub reading: Reading,
    #[serde(flatten)]
    pub evidence: RunEvidence,
    pub output: String,
}

impl Store {
    pub async fn boots_of(&self, request: RequestId) -> Result<Vec<StoredBoot>> {
        let select = query_as(
            "SELECT b.id, b.task_id, b.kernel, b.snapshot FROM boots b \
             JOIN tasks t ON t.id = b.task_id WHERE t.request_id = $1 ORDER BY b.id",
        );
        let rows: Vec<(i64, i64, String, String)> =
            select.bind(request.0).fetch_all(&self.pool).await.or_db()?;
        let mut boots = Vec::new();
        for (id, task, kernel, snapshot) in rows {
            let (kernel, snapshot) = (from_json(&kernel)?, from_json(&snapshot)?);
            let id = BootId(id);
            let runs = self.runs_of(id).await?;
            boots.push(StoredBoot { id, task: TaskId(task), kernel, snapshot, runs });
        }
        Ok(boots)
    }

    /// By each boot's directory, which is relative to the lab's state.
    pub async fn kernels_booted_by(&self, request: RequestId) -> Result<BTreeMap<String, Kernel>> {
        let select = query_as(
            "SELECT b.directory, b.kernel FROM boots b JOIN tasks t ON t.id = b.task_id WHERE t.request_id = $1",
        );
        let rows: Vec<(String, String)> =
            select.bind(request.0).fetch_all(&self.pool).await.or_db()?;
        rows.into_iter().map(|(directory, kernel)| Ok((directory, from_json(&kernel)?))).collect()
    }

    /// Of the kernel's latest boots in the series, newest first.
    pub async fn cost_digests(&self, series: &str, kernel: &Kernel) -> Result<Vec<CostDigest>> {
        let select = query_as(
            "SELECT r.evidence FROM runs r JOIN boots b ON b.id = r.boot_id \
             WHERE r.series = $1 AND b.kernel = $2 AND r.status = 'ok' ORDER BY r.id DESC LIMIT 64",
        );
        let runs: Vec<RunEvidence> =
            self.all(select.bind(series).bind(to_json(kernel)?), body_of).await?;
        Ok(runs.into_iter().filter_map(|it| it.costs).collect())
    }

    async fn runs_of(&self, boot: BootId) -> Result<Vec<StoredRun>> {
        type Row = (i64, String, Option<String>, String, Option<String>, String, String);
        let select = query_as(
            "SELECT id, case_name, reader, status, reason, evidence, raw_output FROM runs \
             WHERE boot_id = $1 ORDER BY id",
        );
        let rows: Vec<Row> = select.bind(boot.0).fetch_all(&self.pool).await.or_db()?;
        let select = query_as(
            "SELECT s.run_id, s.metric, s.value, s.unit, s.better FROM samples s \
             JOIN runs r ON r.id = s.run_id WHERE r.boot_id = $1 ORDER BY s.id",
        );
        let samples: Vec<(i64, String, f64, String, String)> =
            select.bind(boot.0).fetch_all(&self.pool).await.or_db()?;
        let mut metrics: BTreeMap<i64, Vec<Metric>> = BTreeMap::new();
        for (run, name, value, unit, better) in samples {
            metrics.entry(run).or_default().push(metric_of((name, value, unit, better))?);
        }
        let run = |(id, case, reader, status, reason, evidence, output): Row| {
            let metrics = metrics.remove(&id).unwrap_or_default();
            let reading = Reading { status: from_word(&status)?, reason, metrics };
            let evidence = from_json(&evidence)?;
            Ok(StoredRun { id: RunId(id), case, reader, reading, evidence, output })
        };
        rows.into_iter().map(run).collect()
    }

    /// Samples follow from the raw output, which stays. So do the verdicts that were given.
    pub async fn replace_reading(&self, run: RunId, reading: &Reading) -> Result<()> {
        let mut transaction = self.begin_write().await?;
        let update = query("UPDATE runs SET status = $2, reason = $3 WHERE id = $1").bind(run.0);
        update.bind(reading.status.word()).bind(&reading.reason).run(&mut *transaction).await?;
        query("DELETE FROM samples WHERE run_id = $1").bind(run.0).run(&mut *transaction).await?;
        add_samples(&mut transaction, run, &reading.metrics).await?;
        transaction.commit().await.or_db()
    }
}

pub(super) fn metric_of(columns: (String, f64, String, String)) -> Result<Metric> {
    let (name, value, unit, better) = columns;
    Ok(Metric { name, value, unit, better: from_word(&better)? })
}

pub(super) async fn add_samples(
    connection: &mut AnyConnection,
    run: RunId,
    metrics: &[Metric],
) -> Result<()> {
    for Metric { name, value, unit, better } in metrics {
        let insert = query(
            "INSERT INTO samples (run_id, metric, value, unit, better) VALUES ($1, $2, $3, $4, $5)",
        );
        let insert = insert.bind(run.0).bind(name).bind(value).bind(unit).bind(better.word());
        insert.run(&mut *connection).await?;
    }
    Ok(())
}
