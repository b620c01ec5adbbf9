//! Requests, and the decisions made about them.

use serde::{Deserialize, Serialize};
use slowhound_model::error::{Error, Result};
use slowhound_model::id::{RequestId, TicketId};
use slowhound_model::request::{Decision, Request};
use slowhound_os::clock::now;
use sqlx::{AnyConnection, query, query_as, query_scalar};
use strum::IntoStaticStr;
use utoipa::ToSchema;

use crate::{Queried, Statement, Store, body_of, to_json};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum RequestState {
    Unfinished,
    Finished,
    Abandoned,
    Cancelled,
}

impl RequestState {
    pub fn word(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RequestRow {
    pub id: RequestId,
    pub title: String,
    pub tree: Option<String>,
    pub machine: String,
    /// None if it came from the command line.
    pub ticket: Option<TicketId>,
    #[serde(skip)]
    pub stage: Option<String>,
    pub state: RequestState,
    pub created_at: i64,
}

type Text = Option<String>;
type Columns = (i64, String, Text, String, Option<i64>, Text, Text, Option<i64>, i64);

macro_rules! select_requests {
    ($rest:literal) => {
        query_as::<_, Columns>(concat!(
            "SELECT r.id, r.title, r.tree, r.machine, r.ticket_id, r.stage, d.kind, c.request_id, ",
            "r.created_at FROM requests r LEFT JOIN cancellations c ON c.request_id = r.id ",
            "LEFT JOIN decisions d ON d.request_id = r.id AND d.kind IN ('finish', 'abandon') ",
            $rest
        ))
    };
}

fn row_of(columns: Columns) -> Result<RequestRow> {
    let (id, title, tree, machine, ticket, stage, ending, cancellation, created_at) = columns;
    let state = match (ending.as_deref(), cancellation) {
        (None, None) => RequestState::Unfinished,
        (None, Some(_)) => RequestState::Cancelled,
        (Some("finish"), _) => RequestState::Finished,
        (Some(_), _) => RequestState::Abandoned,
    };
    let (id, ticket) = (RequestId(id), ticket.map(TicketId));
    Ok(RequestRow { id, title, tree, machine, ticket, stage, state, created_at })
}

/// None if another process has just added one with this key and serial.
pub(super) async fn add_request(
    connection: &mut AnyConnection,
    request: &Request,
    (key, serial): (&str, i64),
    title: &str,
    ticket: Option<(TicketId, &str)>,
) -> Result<Option<RequestId>> {
    let insert = query_scalar(
        "INSERT INTO requests \
         (request_key, serial, title, tree, machine, ticket_id, stage, body, created_at, compared) \
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) ON CONFLICT DO NOTHING RETURNING id",
    )
    .bind(key)
    .bind(serial)
    .bind(title)
    .bind(request.origin.as_ref().filter(|_| !request.is_private).map(|it| it.tree.clone()))
    .bind(&request.machine.name)
    .bind(ticket.map(|ticket| ticket.0.0))
    .bind(ticket.map(|ticket| ticket.1.to_owned()))
    .bind(to_json(request)?)
    .bind(now())
    .bind(request.compared_commits().map(|[base, head]| format!("{base}..{head}")));
    Ok(insert.fetch_all(connection).await.or_db()?.pop().map(RequestId))
}

impl Store {
    /// The id of the unfinished request that asks the same, which is added if there is none.
    pub async fn open_request(&self, request: &Request, title: &str) -> Result<RequestId> {
        let key = request.key();
        loop {
            let select = select_requests!("WHERE r.request_key = $1 ORDER BY r.serial").bind(&key);
            let earlier = self.all(select, row_of).await?;
            let serial = earlier.len() as i64;
            if let Some(row) = earlier.last().filter(|row| row.state == RequestState::Unfinished) {
                return Ok(row.id);
            }
            // If another process wins this race, the next round finds its request.
            let mut connection = self.pool.acquire().await.or_db()?;
            if let Some(id) =
                add_request(&mut connection, request, (&key, serial), title, None).await?
            {
                return Ok(id);
            }
        }
    }

    pub async fn newest_request(&self) -> Result<RequestId> {
        let select = query_scalar("SELECT COALESCE(MAX(id), 0) FROM requests");
        select.fetch_one(&self.pool).await.or_db().map(RequestId)
    }

    pub async fn request_row(&self, id: RequestId) -> Result<RequestRow> {
        let select = select_requests!("WHERE r.id = $1").bind(id.0);
        self.optional(select, row_of).await?.ok_or_else(|| Error::missing("request", id))
    }

    /// Oldest first.
    pub async fn requests_of(&self, ticket: TicketId) -> Result<Vec<RequestRow>> {
        let select = select_requests!("WHERE r.ticket_id = $1 ORDER BY r.id").bind(ticket.0);
        self.all(select, row_of).await
    }

    /// Its planner and its workers see it within a second.
    pub async fn cancel(&self, request: RequestId) -> Result<()> {
        let insert = query(
            "INSERT INTO cancellations (request_id, created_at) VALUES ($1, $2) ON CONFLICT DO NOTHING",
        );
        insert.bind(request.0).bind(now()).run(&self.pool).await
    }

    pub async fn request(&self, id: RequestId) -> Result<Request> {
        let select = query_as("SELECT body FROM requests WHERE id = $1").bind(id.0);
        self.optional(select, body_of).await?.ok_or_else(|| Error::missing("request", id))
    }

    /// The newest that asks the same.
    pub async fn latest_like(&self, request: &Request) -> Result<Option<RequestRow>> {
        let select = query_scalar("SELECT MAX(id) FROM requests WHERE request_key = $1");
        let id: Option<i64> = select.bind(request.key()).fetch_one(&self.pool).await.or_db()?;
        match id {
            Some(id) => self.request_row(RequestId(id)).await.map(Some),
            None => Ok(None),
        }
    }

    /// Newest first. With a tree, only its own.
    pub async fn requests_before(
        &self,
        id: RequestId,
        tree: Option<&str>,
        max: usize,
    ) -> Result<Vec<RequestRow>> {
        let select = match tree {
            Some(tree) => {
                select_requests!("WHERE r.tree = $1 AND r.id < $2 ORDER BY r.id DESC LIMIT $3")
                    .bind(tree)
            }
            None => select_requests!("WHERE r.id < $1 ORDER BY r.id DESC LIMIT $2"),
        };
        self.all(select.bind(id.0).bind(max as i64), row_of).await
    }

    /// Oldest first.
    pub async fn unfinished_requests(&self) -> Result<Vec<RequestRow>> {
        // The inner query reads two small indexes, and none of the requests' large rows.
        let select = select_requests!(
            "WHERE r.id IN (SELECT id FROM requests EXCEPT SELECT request_id FROM decisions \
             WHERE kind IN ('finish', 'abandon')) AND c.request_id IS NULL ORDER BY r.id"
        );
        self.all(select, row_of).await
    }

    /// `place` is the number of decisions that the planner has seen.
    pub async fn add_decision(
        &self,
        request: RequestId,
        place: usize,
        decision: &Decision,
    ) -> Result<()> {
        let kind = serde_json::to_value(decision).unwrap_or_default()["kind"].take();
        query(
            "INSERT INTO decisions (request_id, place, kind, body, created_at) \
             VALUES ($1, $2, $3, $4, $5)",
        )
        .bind(request.0)
        .bind(place as i64)
        .bind(kind.as_str().unwrap_or_default())
        .bind(to_json(decision)?)
        .bind(now())
        .run(&self.pool)
        .await
    }

    pub async fn decisions(&self, request: RequestId) -> Result<Vec<Decision>> {
        let select = query_as("SELECT body FROM decisions WHERE request_id = $1 ORDER BY place");
        self.all(select.bind(request.0), body_of).await
    }
}
