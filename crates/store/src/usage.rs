//! Sums and counts over the whole lab.

use std::ops::Range;

use slowhound_model::error::Result;
use slowhound_model::id::TicketId;
use slowhound_stats::median;
use sqlx::{query_as, query_scalar};

use crate::{Queried, Store};

/// Boots that requests of one tree, or of the command line, made on one machine.
pub struct Usage {
    pub tree: Option<String>,
    pub machine: String,
    pub boots: i64,
    pub seconds: f64,
}

impl Store {
    pub async fn usage_in(&self, times: Range<i64>) -> Result<Vec<Usage>> {
        let select = query_as(
            "SELECT r.tree, r.machine, COUNT(*), SUM(b.seconds) FROM task_ends e \
             JOIN boots b ON b.task_id = e.task_id JOIN tasks t ON t.id = e.task_id \
             JOIN requests r ON r.id = t.request_id WHERE e.created_at BETWEEN $1 AND $2 \
             GROUP BY r.tree, r.machine",
        );
        let usage = |(tree, machine, boots, seconds)| Ok(Usage { tree, machine, boots, seconds });
        self.all(select.bind(times.start).bind(times.end), usage).await
    }

    pub async fn seconds_of(&self, ticket: TicketId) -> Result<f64> {
        let select = query_scalar(
            "SELECT b.seconds FROM requests r JOIN tasks t ON t.request_id = r.id \
             JOIN boots b ON b.task_id = t.id WHERE r.ticket_id = $1",
        );
        let seconds: Vec<f64> = select.bind(ticket.0).fetch_all(&self.pool).await.or_db()?;
        Ok(seconds.iter().fold(0.0, |sum, own| sum + own))
    }

    /// Of the latest builds; 0 before the first.
    pub async fn usual_build_seconds(&self) -> Result<f64> {
        let select = query_scalar("SELECT seconds FROM kernels ORDER BY id DESC LIMIT 20");
        let seconds: Vec<f64> = select.fetch_all(&self.pool).await.or_db()?;
        Ok(median(seconds).max(0.0))
    }

    pub async fn count_builds(&self) -> Result<i64> {
        query_scalar("SELECT COUNT(*) FROM kernels").fetch_one(&self.pool).await.or_db()
    }

    pub async fn mails_by_state(&self) -> Result<Vec<(String, i64)>> {
        let select = query_as("SELECT state, COUNT(*) FROM mails GROUP BY state");
        select.fetch_all(&self.pool).await.or_db()
    }
}
