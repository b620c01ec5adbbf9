//! Findings, and the evidence for each.

use sqlx::{query, query_as, query_scalar};

use super::{Store, from_json, now, to_json};
use crate::error::{Error, Result};
use crate::report::Finding;

pub struct StoredFinding {
    pub id: i64,
    pub state: String,
    /// The request that first confirmed it, and what that saw.
    pub request: i64,
    pub finding: Finding,
    /// What later requests saw, on other machines or branches.
    pub seen_again: Vec<Finding>,
}

impl Store {
    /// A change that is known already keeps its id, and gains evidence.
    pub async fn add_finding(&self, request: i64, finding: &Finding) -> Result<i64> {
        let mut transaction = self.begin_write().await?;
        // Without the condition, a known change would use up an id on PostgreSQL.
        let insert = query(
            "INSERT INTO findings (finding_key, state, created_at) SELECT $1, 'open', $2 \
             WHERE NOT EXISTS (SELECT 1 FROM findings WHERE finding_key = $1) \
             ON CONFLICT DO NOTHING",
        );
        insert.bind(finding.key()).bind(now()).execute(&mut *transaction).await?;
        let select = query_scalar("SELECT id FROM findings WHERE finding_key = $1");
        let id: i64 = select.bind(finding.key()).fetch_one(&mut *transaction).await?;
        let insert = query(
            "INSERT INTO evidence (finding_id, request_id, body) VALUES ($1, $2, $3) \
             ON CONFLICT DO NOTHING",
        );
        insert.bind(id).bind(request).bind(to_json(finding)?).execute(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(id)
    }

    pub async fn findings(&self) -> Result<Vec<StoredFinding>> {
        self.findings_between(0, i64::MAX).await
    }

    pub async fn finding(&self, id: i64) -> Result<StoredFinding> {
        self.findings_between(id, id).await?.pop().ok_or_else(|| {
            Error::input(format!("there is no finding {id}")).hint("see `slowhound findings list`")
        })
    }

    async fn findings_between(&self, first: i64, last: i64) -> Result<Vec<StoredFinding>> {
        let select = query_as(
            "SELECT f.id, f.state, e.request_id, e.body FROM findings f \
             JOIN evidence e ON e.finding_id = f.id WHERE f.id BETWEEN $1 AND $2 \
             ORDER BY f.id, e.id",
        );
        let rows: Vec<(i64, String, i64, String)> =
            select.bind(first).bind(last).fetch_all(&self.pool).await?;
        let mut findings: Vec<StoredFinding> = Vec::new();
        for (id, state, request, body) in rows {
            let finding = from_json(&body)?;
            match findings.last_mut().filter(|known| known.id == id) {
                Some(known) => known.seen_again.push(finding),
                None => findings.push(StoredFinding {
                    id,
                    state,
                    request,
                    finding,
                    seen_again: Vec::new(),
                }),
            }
        }
        Ok(findings)
    }
}
