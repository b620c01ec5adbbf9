//! Submissions, and what they came to.

use slowhound_model::error::{Error, Result};
use slowhound_model::id::{FindingId, SubmissionId};
use slowhound_model::submission::{Conclusion, Submission};
use slowhound_model::ticket::Ticket;
use slowhound_os::clock::now;
use sqlx::{query, query_as, query_scalar};

use crate::{Queried, Statement, Store, from_json, to_json};

type Columns = (i64, String, Option<String>);

macro_rules! select_submissions {
    ($rest:literal) => {
        query_as::<_, Columns>(concat!("SELECT id, body, conclusion FROM submissions ", $rest))
    };
}

fn submission_of((id, body, conclusion): Columns) -> Result<Submission> {
    let conclusion = conclusion.as_deref().map(from_json).transpose()?;
    Ok(Submission { id: SubmissionId(id), conclusion, ..from_json(&body)? })
}

impl Store {
    pub async fn add_submission(&self, key: &str, submission: &Submission) -> Result<SubmissionId> {
        let insert = query_scalar(
            "INSERT INTO submissions (submission_key, line, body, created_at, finding_id) \
             VALUES ($1, $2, $3, $4, $5) RETURNING id",
        );
        let insert = insert.bind(key).bind(&submission.line).bind(to_json(submission)?).bind(now());
        let ids = insert.bind(submission.finding().map(|it| it.0)).fetch_all(&self.pool).await;
        let id = ids.or_db()?.pop().map(SubmissionId);
        id.ok_or_else(|| Error::lab("the database gave a submission no id"))
    }

    pub async fn submission(&self, id: SubmissionId) -> Result<Submission> {
        let select = select_submissions!("WHERE id = $1").bind(id.0);
        self.optional(select, submission_of).await?.ok_or_else(|| Error::missing("submission", id))
    }

    pub async fn latest_submission(&self, line: &str, key: &str) -> Result<Option<Submission>> {
        let select =
            select_submissions!("WHERE line = $1 AND submission_key = $2 ORDER BY id DESC LIMIT 1");
        self.optional(select.bind(line).bind(key), submission_of).await
    }

    /// Oldest first.
    pub async fn submissions_in(&self, line: &str) -> Result<Vec<Submission>> {
        self.all(select_submissions!("WHERE line = $1 ORDER BY id").bind(line), submission_of).await
    }

    /// Its fixes and its reruns, oldest first.
    pub async fn submissions_about(&self, finding: FindingId) -> Result<Vec<Submission>> {
        let select = select_submissions!("WHERE finding_id = $1 ORDER BY id").bind(finding.0);
        self.all(select, submission_of).await
    }

    /// Newest first.
    pub async fn submissions_before(
        &self,
        id: SubmissionId,
        max: usize,
    ) -> Result<Vec<Submission>> {
        let select = select_submissions!("WHERE id < $1 ORDER BY id DESC LIMIT $2");
        self.all(select.bind(id.0).bind(max as i64), submission_of).await
    }

    pub async fn open_submissions(&self) -> Result<Vec<Submission>> {
        self.all(select_submissions!("WHERE conclusion IS NULL ORDER BY id"), submission_of).await
    }

    /// One for each machine, or none while it is not filed.
    pub async fn tickets_of(&self, submission: &Submission) -> Result<Vec<Ticket>> {
        let mut tickets = Vec::new();
        for machine in &submission.machines {
            let slot = Ticket::of_submission(submission, None, machine, 0).slot;
            tickets.extend(self.tickets_in(&slot).await?.pop());
        }
        Ok(tickets)
    }

    /// The first conclusion stands.
    pub async fn conclude(&self, id: SubmissionId, conclusion: &Conclusion) -> Result<()> {
        let update =
            query("UPDATE submissions SET conclusion = $2 WHERE id = $1 AND conclusion IS NULL");
        update.bind(id.0).bind(to_json(conclusion)?).run(&self.pool).await
    }
}
