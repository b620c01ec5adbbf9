//! Tasks, and what came of them: kernels, boots and samples.

use std::collections::BTreeMap;

use slowhound_model::error::Result;
use slowhound_model::id::{RequestId, RunId, TaskId};
use slowhound_model::request::{
    Boot, Built, Facts, Kernel, KernelFailure, Run, Task, TaskEnd, UNCONFIRMED_KERNEL, Work,
};
use slowhound_model::suite::Reading;
use slowhound_os::clock::now;
use slowhound_stats::{CommitId, Digest};
use sqlx::{AnyConnection, AssertSqlSafe, query, query_as, query_scalar};

use crate::artifacts::{Artifact, add_artifact};
use crate::evidence::{RunEvidence, add_samples, metric_of};
use crate::leases::Lease;
use crate::{Queried, Statement, Store, from_json, from_word, to_json};

/// All that a task leaves in the store.
pub struct TaskResult {
    pub end: TaskEnd,
    pub kernel: Option<KernelRecord>,
    pub boots: Vec<BootRecord>,
    pub artifacts: Vec<Artifact>,
}

pub struct KernelRecord {
    pub recipe: Digest,
    pub kernel: Kernel,
    pub built: Built,
}

pub struct BootRecord {
    pub kernel: Kernel,
    pub release: Option<String>,
    pub snapshot: BTreeMap<String, String>,
    pub seconds: f64,
    pub failure: Option<KernelFailure>,
    /// Relative to the lab's state.
    pub directory: String,
    pub runs: Vec<RunRecord>,
}

pub struct RunRecord {
    pub run: Run,
    pub series: String,
    pub raw_output: String,
    /// The suite whose reader gave the status. None if something else did.
    pub reader: Option<String>,
    pub evidence: RunEvidence,
}

impl BootRecord {
    pub fn empty(kernel: &Kernel, directory: String) -> Self {
        let (kernel, snapshot) = (kernel.clone(), BTreeMap::new());
        Self {
            kernel,
            release: None,
            snapshot,
            seconds: 0.0,
            failure: None,
            directory,
            runs: Vec::new(),
        }
    }
}

impl RunRecord {
    pub fn bare(run: Run, series: String) -> Self {
        Self {
            run,
            series,
            raw_output: String::new(),
            reader: None,
            evidence: RunEvidence::default(),
        }
    }
}

impl From<TaskEnd> for TaskResult {
    fn from(end: TaskEnd) -> Self {
        Self { end, kernel: None, boots: Vec::new(), artifacts: Vec::new() }
    }
}

impl Store {
    /// `place` is the number of tasks that the planner has seen.
    pub async fn add_task(&self, request: RequestId, place: usize, work: &Work) -> Result<()> {
        query("INSERT INTO tasks (request_id, place, body, created_at) VALUES ($1, $2, $3, $4)")
            .bind(request.0)
            .bind(place as i64)
            .bind(to_json(work)?)
            .bind(now())
            .run(&self.pool)
            .await
    }

    /// The task's request and work, unless it has ended or its request is cancelled.
    pub async fn open_task(&self, task: TaskId) -> Result<Option<(RequestId, Work)>> {
        let select = query_as(
            "SELECT t.request_id, t.body FROM tasks t \
             WHERE t.id = $1 AND NOT EXISTS (SELECT 1 FROM task_ends WHERE task_id = $1) \
             AND NOT EXISTS (SELECT 1 FROM cancellations c WHERE c.request_id = t.request_id)",
        );
        let read = |(request, body): (i64, String)| Ok((RequestId(request), from_json(&body)?));
        self.optional(select.bind(task.0), read).await
    }

    /// Those that have ended, or whose request is cancelled.
    pub async fn closed_among(&self, tasks: &[TaskId]) -> Result<Vec<TaskId>> {
        if tasks.is_empty() {
            return Ok(Vec::new());
        }
        let tasks = tasks.iter().map(TaskId::to_string).collect::<Vec<_>>().join(", ");
        let select = query_scalar(AssertSqlSafe(format!(
            "SELECT t.id FROM tasks t WHERE t.id IN ({tasks}) \
             AND (EXISTS (SELECT 1 FROM task_ends WHERE task_id = t.id) \
             OR EXISTS (SELECT 1 FROM cancellations c WHERE c.request_id = t.request_id))"
        )));
        Ok(select.fetch_all(&self.pool).await.or_db()?.into_iter().map(TaskId).collect())
    }

    pub async fn latest_task(&self, request: RequestId) -> Result<Option<TaskId>> {
        let select = query_scalar("SELECT MAX(id) FROM tasks WHERE request_id = $1");
        let latest: Option<i64> = select.bind(request.0).fetch_one(&self.pool).await.or_db()?;
        Ok(latest.map(TaskId))
    }

    /// Stores the whole result, or nothing if the task has ended already.
    pub async fn end_task(&self, task: TaskId, result: &TaskResult) -> Result<()> {
        self.end_task_under(None, task, result).await.map(drop)
    }

    /// Stores nothing, and returns false, if another worker has taken the `executor` meanwhile.
    pub async fn end_task_under(
        &self,
        lease: Option<&Lease>,
        task: TaskId,
        result: &TaskResult,
    ) -> Result<bool> {
        let mut transaction = self.begin_write().await?;
        let insert = query(
            "INSERT INTO task_ends (task_id, body, created_at) \
             VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
        );
        let insert = insert.bind(task.0).bind(to_json(&result.end)?).bind(now());
        if insert.execute(&mut *transaction).await.or_db()?.rows_affected() == 0 {
            return transaction.rollback().await.map(|()| true).or_db();
        }
        if let Some(KernelRecord { recipe, kernel, built }) = &result.kernel {
            query(
                "INSERT INTO kernels \
                 (recipe, commit_hash, layout, image_digest, seconds, missing_options, created_at) \
                 VALUES ($1, $2, $3, $4, $5, $6, $7)",
            )
            .bind(recipe.to_string())
            .bind(kernel.commit().unwrap_or_default().to_string())
            .bind(i64::from(kernel.layout()))
            .bind(built.image.to_string())
            .bind(built.seconds)
            .bind(to_json(&built.missing_options)?)
            .bind(now())
            .run(&mut *transaction)
            .await?;
        }
        for boot in &result.boots {
            add_boot(&mut transaction, task, boot).await?;
        }
        for artifact in &result.artifacts {
            add_artifact(&mut transaction, artifact).await?;
        }
        // Last, since the executor cannot be renewed from here to the end.
        match lease {
            Some(lease) if !lease.holds_through(&mut transaction).await? => {
                transaction.rollback().await.map(|()| false).or_db()
            }
            _ => transaction.commit().await.map(|()| true).or_db(),
        }
    }

    /// By commit and layout. The latest build of each counts.
    pub async fn kernels(
        &self,
        recipe: &Digest,
    ) -> Result<BTreeMap<CommitId, BTreeMap<u32, Built>>> {
        let select = query_as(
            "SELECT commit_hash, layout, image_digest, seconds, missing_options FROM kernels \
             WHERE recipe = $1 ORDER BY id",
        );
        let rows: Vec<(String, i64, String, f64, String)> =
            select.bind(recipe.to_string()).fetch_all(&self.pool).await.or_db()?;
        let mut kernels: BTreeMap<CommitId, BTreeMap<u32, Built>> = BTreeMap::new();
        for (commit, layout, image, seconds, missing) in rows {
            let built =
                Built { image: image.into(), seconds, missing_options: from_json(&missing)? };
            kernels.entry(commit.into()).or_default().insert(layout as u32, built);
        }
        Ok(kernels)
    }

    /// Without the kernels, which belong to no one request.
    pub async fn facts(&self, request: RequestId) -> Result<Facts> {
        // A task's end and its boots are stored together, so reading the ends first means that
        // an ended task is never seen without its boots.
        let decisions = self.decisions(request).await?;
        let select = query_as(
            "SELECT t.id, t.body, e.body FROM tasks t LEFT JOIN task_ends e ON e.task_id = t.id \
             WHERE t.request_id = $1 ORDER BY t.place",
        );
        let rows: Vec<(i64, String, Option<String>)> =
            select.bind(request.0).fetch_all(&self.pool).await.or_db()?;
        let mut boots = self.boots_by_task(request).await?;
        let mut tasks = Vec::new();
        for (id, work, end) in rows {
            let boots = boots.remove(&TaskId(id)).filter(|_| end.is_some()).unwrap_or_default();
            let end = end.as_deref().map(from_json).transpose()?;
            tasks.push(Task { id: TaskId(id), work: from_json(&work)?, end, boots });
        }
        let some_boot_has = async |part: &str| {
            let select = query(
                "SELECT 1 FROM boots b JOIN tasks t ON t.id = b.task_id WHERE t.request_id = $1 AND b.snapshot LIKE $2 LIMIT 1",
            );
            let select = select.bind(request.0).bind(format!("%{part}%"));
            select.fetch_optional(&self.pool).await.or_db().map(|row| row.is_some())
        };
        let has_unconfirmed_kernel = some_boot_has(&format!("\"{UNCONFIRMED_KERNEL}\":")).await?;
        let has_emulated_cpu = some_boot_has("\"cpu\":\"QEMU ").await?;
        Ok(Facts { decisions, tasks, has_unconfirmed_kernel, has_emulated_cpu, ..Facts::default() })
    }

    async fn boots_by_task(&self, request: RequestId) -> Result<BTreeMap<TaskId, Vec<Boot>>> {
        let select = query_as(
            "SELECT b.id, b.task_id, b.kernel, b.seconds, b.failure FROM boots b \
             JOIN tasks t ON t.id = b.task_id WHERE t.request_id = $1 ORDER BY b.id",
        );
        let boots: Vec<(i64, i64, String, f64, Option<String>)> =
            select.bind(request.0).fetch_all(&self.pool).await.or_db()?;
        let mut runs = self.runs_by_boot(request).await?;
        let mut by_task: BTreeMap<TaskId, Vec<Boot>> = BTreeMap::new();
        for (id, task, kernel, seconds, failure) in boots {
            by_task.entry(TaskId(task)).or_default().push(Boot {
                kernel: from_json(&kernel)?,
                seconds,
                failure: failure.as_deref().map(from_json).transpose()?,
                runs: runs.remove(&id).unwrap_or_default(),
            });
        }
        Ok(by_task)
    }

    async fn runs_by_boot(&self, request: RequestId) -> Result<BTreeMap<i64, Vec<Run>>> {
        type Text = Option<String>;
        type Row = (i64, String, String, Text, Text, Option<f64>, Text, Text);
        let select = query_as(
            "SELECT r.boot_id, r.case_name, r.status, r.reason, s.metric, s.value, s.unit, s.better \
             FROM tasks t JOIN boots b ON b.task_id = t.id JOIN runs r ON r.boot_id = b.id \
             LEFT JOIN samples s ON s.run_id = r.id WHERE t.request_id = $1 ORDER BY r.id, s.id",
        );
        let rows: Vec<Row> = select.bind(request.0).fetch_all(&self.pool).await.or_db()?;
        let mut by_boot: BTreeMap<i64, Vec<Run>> = BTreeMap::new();
        for (boot, case, status, reason, name, value, unit, better) in rows {
            let runs = by_boot.entry(boot).or_default();
            if runs.last().is_none_or(|run| run.case != case) {
                let reading = Reading { status: from_word(&status)?, reason, metrics: Vec::new() };
                runs.push(Run { case, reading });
            }
            if let (Some(run), Some(name), Some(value), Some(unit), Some(better)) =
                (runs.last_mut(), name, value, unit, better)
            {
                run.reading.metrics.push(metric_of((name, value, unit, better))?);
            }
        }
        Ok(by_boot)
    }
}

async fn add_boot(connection: &mut AnyConnection, task: TaskId, boot: &BootRecord) -> Result<()> {
    let boot_id: i64 = query_scalar(
        "INSERT INTO boots (task_id, kernel, kernel_release, seconds, failure, directory, snapshot) \
         VALUES ($1, $2, $3, $4, $5, $6, $7) RETURNING id",
    )
    .bind(task.0)
    .bind(to_json(&boot.kernel)?)
    .bind(boot.release.clone())
    .bind(boot.seconds)
    .bind(boot.failure.as_ref().map(to_json).transpose()?)
    .bind(&boot.directory)
    .bind(to_json(&boot.snapshot)?)
    .fetch_one(&mut *connection)
    .await.or_db()?;
    for RunRecord { run, series, raw_output, reader, evidence } in &boot.runs {
        let run_id: i64 = query_scalar(
            "INSERT INTO runs (boot_id, case_name, series, status, reason, raw_output, reader, evidence) \
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8) RETURNING id",
        )
        .bind(boot_id)
        .bind(&run.case)
        .bind(series)
        .bind(run.reading.status.word())
        .bind(run.reading.reason.clone())
        // PostgreSQL's text cannot hold a NUL.
        .bind(raw_output.replace('\0', "\u{fffd}"))
        .bind(reader.clone())
        .bind(to_json(evidence)?)
        .fetch_one(&mut *connection)
        .await.or_db()?;
        add_samples(connection, RunId(run_id), &run.reading.metrics).await?;
    }
    Ok(())
}
