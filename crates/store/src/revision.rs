//! Numbers that change whenever what a page is made from does.

use slowhound_model::error::Result;
use sqlx::query_as;

use crate::{Queried, Store};

#[derive(Clone, Copy, Debug)]
pub struct Revision {
    /// The latest of each.
    pub event: i64,
    pub boot: i64,
    pub ticket: i64,
    pub ended_requests: i64,
    /// Their number, and the latest one's id and time. SQLite gives a removed one's id again.
    pub imports: [i64; 3],
}

impl Store {
    pub async fn revision(&self) -> Result<Revision> {
        let select = query_as(
            "SELECT (SELECT COALESCE(MAX(id), 0) FROM events), (SELECT COALESCE(MAX(id), 0) FROM boots), \
             (SELECT COALESCE(MAX(id), 0) FROM tickets), \
             (SELECT COUNT(*) FROM decisions WHERE kind IN ('finish', 'abandon')), \
             COUNT(*), COALESCE(MAX(id), 0), COALESCE(MAX(created_at), 0) FROM imports",
        );
        let (event, boot, ticket, ended_requests, count, id, time) =
            select.fetch_one(&self.pool).await.or_db()?;
        Ok(Revision { event, boot, ticket, ended_requests, imports: [count, id, time] })
    }
}
