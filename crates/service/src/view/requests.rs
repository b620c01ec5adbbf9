//! Requests, and the queue that they wait in.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use slowhound_model::costs::CostChange;
use slowhound_model::error::{Error, Result};
use slowhound_model::id::RequestId;
use slowhound_model::request::{Decision, Facts, Gap, Kernel, Level, MetricResult, TaskEnd};
use slowhound_planner::plan::answer_of;
use slowhound_runner::machine::INITRAMFS;
use slowhound_store::{RequestRow, RequestState, StoredBoot};
use utoipa::ToSchema;

use super::View;
use super::paging::Paging;
use super::searches::Search;
use crate::queries::{Audience, Entry, Workload};
use crate::scheduling::request_log;
use crate::submit;

const LATEST_REQUESTS: usize = 20;

/// The others tell of the lab's own scripts, hosts and files.
const PUBLIC_LOGS: [&str; 3] = ["console.log", "results", "build.log"];

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Overview {
    #[serde(flatten)]
    pub workload: Workload,
    /// The latest.
    pub requests: Vec<RequestRow>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct RequestView {
    pub request: RequestId,
    pub title: String,
    pub tree: Option<String>,
    pub machine: String,
    pub state: RequestState,
    pub created_at: i64,
    pub builds: usize,
    pub boots: usize,
    /// Its place while it is unfinished.
    pub queue: Option<Entry>,
    /// Of its ends, in pairs.
    pub results: Vec<MetricResult>,
    /// Of one kernel, if that is all that it measures.
    pub levels: Vec<Level>,
    pub not_covered: Vec<Gap>,
    pub searches: Vec<Search>,
    /// Of its ends, in the cases where the plugin has counted a function that moved.
    #[serde(default)]
    pub costs: Vec<CostChange>,
    pub log: Vec<String>,
    /// If it tests one: as `submit` gives it, over all its requests.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub submission: Option<Value>,
}

/// They may name the lab's files and hosts.
fn withhold_faults(facts: &mut Facts) {
    let of_tasks = facts.tasks.iter_mut().filter_map(|task| match &mut task.end {
        Some(TaskEnd::LabFault { error } | TaskEnd::MachineLost { error }) => Some(error),
        _ => None,
    });
    let of_decisions = facts.decisions.iter_mut().filter_map(|decision| match decision {
        Decision::Halt { error, .. } | Decision::Abandon { error } => Some(error),
        _ => None,
    });
    of_tasks.chain(of_decisions).for_each(|error| error.message = Audience::WITHHELD.to_owned());
}

impl View {
    pub async fn workload(&self) -> Result<Arc<Workload>> {
        let (app, audience) = (self.app.clone(), self.audience.clone());
        let reading = async move { app.queries().workload(&audience).await };
        self.cached(&self.memory.workloads, "", reading).await
    }

    pub async fn status(&self) -> Result<Overview> {
        let requests = self.requests(Paging::first(LATEST_REQUESTS)).await?.0;
        Ok(Overview { workload: Arc::unwrap_or_clone(self.workload().await?), requests })
    }

    /// Newest first.
    pub async fn requests(&self, paging: Paging) -> Result<(Vec<RequestRow>, Option<i64>)> {
        let (before, max, store) = (paging.before(), paging.limit()? + 1, &self.app.store);
        let mut rows = Vec::new();
        if self.sees_all() {
            rows = store.requests_before(RequestId(before), None, max).await?;
        } else {
            for tree in self.trees() {
                rows.extend(store.requests_before(RequestId(before), Some(&tree.name), max).await?);
            }
            rows.sort_by_key(|row| Reverse(row.id));
        }
        paging.by_id(rows, |row| row.id.0)
    }

    pub async fn request_row(&self, id: RequestId) -> Result<RequestRow> {
        let row = Some(self.app.store.request_row(id).await?);
        row.filter(|it| self.sees_work_of(it.tree.as_deref()))
            .ok_or_else(|| Error::missing("request", id))
    }

    pub async fn request(&self, id: RequestId) -> Result<RequestView> {
        let (row, app) = (self.request_row(id).await?, &self.app);
        let (request, mut facts) = (app.store.request(id).await?, app.store.facts(id).await?);
        if !self.sees_all() {
            withhold_faults(&mut facts);
        }
        let (mut queue, mut submission) = (None, None);
        if row.state == RequestState::Unfinished {
            queue = self.workload().await?.queue.iter().find(|it| it.request == Some(id)).cloned();
        }
        if self.sees_all()
            && request.submission.is_some()
            && let Some(own) = submit::submission_behind(app, id).await?
        {
            submission = Some(submit::submission_json(app, &own).await?);
        }
        let answer = answer_of(&request, &facts);
        Ok(RequestView {
            request: id,
            title: row.title,
            tree: row.tree,
            machine: row.machine,
            state: row.state,
            created_at: row.created_at,
            builds: answer.builds,
            boots: facts.boots().count(),
            queue,
            results: answer.comparison.results,
            levels: answer.levels,
            costs: answer
                .attribution
                .changes
                .into_iter()
                .filter(|it| !it.stacks.is_empty())
                .collect(),
            not_covered: answer.comparison.gaps,
            searches: Search::all_in(&request, &facts),
            log: request_log(&request, &facts),
            submission,
        })
    }

    /// Oldest first.
    pub async fn boots(&self, request: RequestId) -> Result<Vec<StoredBoot>> {
        self.request_row(request).await?;
        let _permit = self.memory.heavy_reads.acquire().await;
        self.app.store.boots_of(request).await
    }

    pub async fn logs(&self, request: RequestId) -> Result<Vec<String>> {
        self.request_row(request).await?;
        let mut logs = self.app.artifacts().logs_of(request).await?;
        logs.retain(|path| match path.rsplit('/').next().unwrap_or(path) {
            // It is there only while a boot starts, and may hold that boot's token.
            INITRAMFS => false,
            name => self.sees_all() || PUBLIC_LOGS.contains(&name) || name.ends_with(".folded"),
        });
        Ok(logs)
    }

    /// Only for a name that the listing has, so that none is ever taken for a path.
    pub async fn log_file(&self, id: RequestId, name: &str) -> Result<PathBuf> {
        let listed = self.logs(id).await?.into_iter().find(|it| it == name);
        let listed = listed.ok_or_else(|| Error::missing("log", name.escape_debug()))?;
        Ok(self.app.artifacts().logs_directory(id).join(listed))
    }

    /// Its logs, and by their directory the kernels that they are of.
    pub async fn logs_with_kernels(
        &self,
        id: RequestId,
    ) -> Result<(Vec<String>, BTreeMap<String, Kernel>)> {
        Ok((self.logs(id).await?, self.app.store.kernels_booted_by(id).await?))
    }
}
