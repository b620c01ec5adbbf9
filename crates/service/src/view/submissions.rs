//! Submissions. They are private, except to whoever has the link that was posted with one's answer.

use serde_json::Value;
use slowhound_model::digest;
use slowhound_model::error::{Error, Result};
use slowhound_model::id::{FindingId, SubmissionId};
use slowhound_model::submission::{Submission, SubmissionOutcome, SubmittedVia};
use slowhound_stats::CommitId;
use slowhound_store::RequestRow;

use super::{Paging, View};
use crate::integrations;
use crate::lab::MACHINES;
use crate::submit::{concluded, submission_json};

/// What only those who are signed in may know of a submission.
pub struct SubmissionView {
    pub id: SubmissionId,
    pub title: String,
    pub head: CommitId,
    pub patches: usize,
    pub submitter: String,
    pub outcome: Option<SubmissionOutcome>,
    pub filed_at: i64,
}

impl SubmissionView {
    fn of(submission: Submission) -> Self {
        let Submission {
            id, title, channel, head, commits, answer_to, filed_at, conclusion, ..
        } = submission;
        let person = answer_to.and_then(|it| it.to.into_iter().next()).map(|it| it.address);
        let way = match channel {
            SubmittedVia::CommandLine => "the command line".to_owned(),
            SubmittedVia::Http { token } => format!("the token {token}"),
            SubmittedVia::List { name } => format!("the list {name}"),
            SubmittedVia::Reply => "a reply".to_owned(),
            SubmittedVia::Patchwork { name } => format!("Patchwork's {name}"),
            SubmittedVia::Forge { name } => format!("the forge {name}"),
        };
        let submitter = way + &person.map(|it| format!(", for {it}")).unwrap_or_default();
        Self {
            id,
            title,
            head,
            patches: commits.len(),
            submitter,
            outcome: conclusion.map(|it| it.outcome),
            filed_at,
        }
    }
}

impl View {
    /// Newest first.
    pub async fn submissions(&self, paging: Paging) -> Result<(Vec<SubmissionView>, Option<i64>)> {
        let all = self
            .app
            .store
            .submissions_before(SubmissionId(paging.before()), paging.limit()? + 1)
            .await?;
        let all = all.into_iter().filter(|_| self.sees_all()).map(SubmissionView::of);
        paging.by_id(Vec::from_iter(all), |it| it.id.0)
    }

    /// With all its requests. None for a reader who has only its link.
    pub async fn origin_of(
        &self,
        id: SubmissionId,
    ) -> Result<Option<(SubmissionView, Vec<RequestRow>)>> {
        let (store, mut requests) = (&self.app.store, Vec::new());
        let submission = store.submission(id).await?;
        for ticket in store.tickets_of(&submission).await? {
            requests.extend(store.requests_of(ticket.id).await?);
        }
        Ok(self.sees_all().then(|| (SubmissionView::of(submission), requests)))
    }

    /// As `submit` gives it.
    pub async fn submission(&self, id: SubmissionId, key: Option<&str>) -> Result<Value> {
        let submission = self.app.store.submission(id).await?;
        // Digests, so that the time that the comparison takes tells nothing.
        let keys = key.zip(submission.link_key.as_deref());
        if !self.sees_all()
            && keys.is_none_or(|it| digest::of_value(&it.0) != digest::of_value(&it.1))
        {
            return Err(Error::missing("submission", id));
        }
        submission_json(&self.app, &concluded(&self.app, id).await?).await
    }

    /// The caller has checked the forge's secret.
    pub async fn hear_of_pull_request(&self, forge: &str, number: u64) -> Result<()> {
        integrations::hear_of(&self.app.store, forge, number).await
    }

    /// Oldest first.
    pub async fn reruns_of(&self, finding: FindingId) -> Result<Vec<Value>> {
        let mut reruns = Vec::new();
        if self.sees_all() {
            for it in self
                .app
                .store
                .submissions_about(finding)
                .await?
                .iter()
                .filter(|it| it.variation().is_some())
            {
                reruns.push(submission_json(&self.app, it).await?);
            }
        }
        Ok(reruns)
    }

    /// Those that can boot a kernel.
    pub fn machines_for_a_rerun(&self) -> Vec<String> {
        let boots = |name: &String| {
            self.sees_all() && self.app.lab.machine(name).is_ok_and(|it| !it.is_local())
        };
        MACHINES.names(&self.app.lab.root).into_iter().filter(boots).collect()
    }
}
