//! Findings.

use sqlx::{query, query_as, query_scalar};

use super::{Store, from_json, now, to_json};
use crate::error::{Error, Result};
use crate::report::Finding;

pub struct StoredFinding {
    pub id: i64,
    pub request: i64,
    pub state: String,
    pub finding: Finding,
}

type Columns = (i64, i64, String, String);

fn stored((id, request, state, body): Columns) -> Result<StoredFinding> {
    Ok(StoredFinding { id, request, state, finding: from_json(&body)? })
}

impl Store {
    /// A change that is known already keeps its id and its first evidence.
    pub async fn add_finding(&self, request: i64, finding: &Finding) -> Result<i64> {
        query(
            "INSERT INTO findings (finding_key, request_id, state, body, created_at) \
             SELECT $1, $2, 'open', $3, $4 \
             WHERE NOT EXISTS (SELECT 1 FROM findings WHERE finding_key = $1) ON CONFLICT DO NOTHING",
        )
        .bind(finding.key())
        .bind(request)
        .bind(to_json(finding)?)
        .bind(now())
        .execute(&self.pool)
        .await?;
        let select = query_scalar("SELECT id FROM findings WHERE finding_key = $1");
        Ok(select.bind(finding.key()).fetch_one(&self.pool).await?)
    }

    pub async fn findings(&self) -> Result<Vec<StoredFinding>> {
        let select = query_as("SELECT id, request_id, state, body FROM findings ORDER BY id");
        select.fetch_all(&self.pool).await?.into_iter().map(stored).collect()
    }

    pub async fn finding(&self, id: i64) -> Result<StoredFinding> {
        let select = query_as("SELECT id, request_id, state, body FROM findings WHERE id = $1");
        let row = select.bind(id).fetch_optional(&self.pool).await?;
        let missing = || {
            Error::input(format!("there is no finding {id}")).hint("see `slowhound findings list`")
        };
        stored(row.ok_or_else(missing)?)
    }
}
