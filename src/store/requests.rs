//! Requests, and the decisions made about them.

use serde::Serialize;
use sqlx::{query, query_as, query_scalar};

use super::{Store, from_json, now, to_json};
use crate::error::{Error, Result};
use crate::plan::{Decision, Request};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RequestState {
    Unfinished,
    Finished,
    Abandoned,
}

#[derive(Debug, Serialize)]
pub struct RequestRow {
    pub id: i64,
    pub title: String,
    pub tree: Option<String>,
    pub state: RequestState,
    pub created_at: i64,
}

type Columns = (i64, String, Option<String>, Option<String>, i64);

macro_rules! select_requests {
    ($rest:literal) => {
        query_as::<_, Columns>(concat!(
            "SELECT r.id, r.title, r.tree, d.kind, r.created_at FROM requests r ",
            "LEFT JOIN decisions d ON d.request_id = r.id AND d.kind IN ('finish', 'abandon') ",
            $rest
        ))
    };
}

fn row_of((id, title, tree, ending, created_at): Columns) -> RequestRow {
    let state = match ending.as_deref() {
        None => RequestState::Unfinished,
        Some("finish") => RequestState::Finished,
        Some(_) => RequestState::Abandoned,
    };
    RequestRow { id, title, tree, state, created_at }
}

impl Store {
    /// The latest request that asked the same.
    pub async fn like_request(&self, request: &Request) -> Result<Option<RequestRow>> {
        let select = select_requests!("WHERE r.request_key = $1 ORDER BY r.serial DESC LIMIT 1");
        Ok(select.bind(request.key()).fetch_optional(&self.pool).await?.map(row_of))
    }

    /// The id of the unfinished request that asks the same, which is added if there is none.
    pub async fn open_request(&self, request: &Request, title: &str) -> Result<i64> {
        loop {
            let serial: i64 = query_scalar("SELECT COUNT(*) FROM requests WHERE request_key = $1")
                .bind(request.key())
                .fetch_one(&self.pool)
                .await?;
            if let Some(row) = self
                .like_request(request)
                .await?
                .filter(|row| row.state == RequestState::Unfinished)
            {
                return Ok(row.id);
            }
            // If another process wins this race, the next turn finds its request.
            let added = query_scalar(
                "INSERT INTO requests (request_key, serial, title, tree, body, created_at) \
                 VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING RETURNING id",
            )
            .bind(request.key())
            .bind(serial)
            .bind(title)
            .bind(request.origin.as_ref().map(|origin| origin.tree.clone()))
            .bind(to_json(request)?)
            .bind(now())
            .fetch_all(&self.pool)
            .await?;
            if let Some(&id) = added.first() {
                return Ok(id);
            }
        }
    }

    pub async fn request(&self, id: i64) -> Result<Request> {
        let select = query_scalar("SELECT body FROM requests WHERE id = $1");
        let body: Option<String> = select.bind(id).fetch_optional(&self.pool).await?;
        from_json(&body.ok_or_else(|| Error::input(format!("there is no request {id}")))?)
    }

    /// Newest first.
    pub async fn latest_requests(&self, most: i64) -> Result<Vec<RequestRow>> {
        let select = select_requests!("ORDER BY r.id DESC LIMIT $1").bind(most);
        Ok(select.fetch_all(&self.pool).await?.into_iter().map(row_of).collect())
    }

    /// Oldest first.
    pub async fn unfinished_requests(&self) -> Result<Vec<RequestRow>> {
        let select = select_requests!("WHERE d.kind IS NULL ORDER BY r.id");
        Ok(select.fetch_all(&self.pool).await?.into_iter().map(row_of).collect())
    }

    /// `place` is the number of decisions that the planner has seen.
    pub async fn add_decision(
        &self,
        request: i64,
        place: usize,
        decision: &Decision,
    ) -> Result<()> {
        let kind = serde_json::to_value(decision).unwrap_or_default()["kind"].take();
        query(
            "INSERT INTO decisions (request_id, place, kind, body, created_at) \
             VALUES ($1, $2, $3, $4, $5)",
        )
        .bind(request)
        .bind(place as i64)
        .bind(kind.as_str().unwrap_or_default())
        .bind(to_json(decision)?)
        .bind(now())
        .execute(&self.pool)
        .await?;
        Ok(())
    }

    pub async fn decisions(&self, request: i64) -> Result<Vec<Decision>> {
        let select =
            query_scalar("SELECT body FROM decisions WHERE request_id = $1 ORDER BY place");
        let bodies: Vec<String> = select.bind(request).fetch_all(&self.pool).await?;
        bodies.iter().map(|body| from_json(body)).collect()
    }
}
