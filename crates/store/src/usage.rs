//! Sums and counts over the whole lab.

use std::collections::BTreeSet;
use std::ops::Range;

use slowhound_model::error::Result;
use slowhound_model::id::{RequestId, TicketId};
use slowhound_model::suite::Status;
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

/// A boot in which every case gave a result.
pub struct TimedBoot {
    pub request: RequestId,
    pub seconds: f64,
    pub cases: BTreeSet<String>,
}

impl Store {
    /// Of a machine's latest boots.
    pub async fn timed_boots(&self, machine: &str) -> Result<Vec<TimedBoot>> {
        let select = query_as(
            "SELECT b.id, b.request_id, b.seconds, u.case_name, u.status FROM runs u JOIN \
             (SELECT b.id, t.request_id, b.seconds FROM boots b JOIN tasks t ON t.id = b.task_id \
             JOIN requests r ON r.id = t.request_id WHERE r.machine = $1 AND b.failure IS NULL \
             ORDER BY b.id DESC LIMIT 500) b ON u.boot_id = b.id ORDER BY b.id",
        );
        let runs: Vec<(i64, i64, f64, String, String)> =
            select.bind(machine).fetch_all(&self.pool).await.or_db()?;
        let boots = runs
            .chunk_by(|one, other| one.0 == other.0)
            .filter(|runs| runs.iter().all(|it| it.4 == Status::Ok.word()));
        let timed = |runs: &[(i64, i64, f64, String, String)]| TimedBoot {
            request: RequestId(runs[0].1),
            seconds: runs[0].2,
            cases: runs.iter().map(|it| it.3.clone()).collect(),
        };
        Ok(boots.map(timed).collect())
    }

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
