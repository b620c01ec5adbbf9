//! Tickets, and the requests that they lead to.

use std::collections::{BTreeMap, BTreeSet};

use slowhound_model::error::{Error, Result};
use slowhound_model::id::{RequestId, TicketId};
use slowhound_model::request::Request;
use slowhound_model::ticket::{Class, Ticket, TicketOutcome};
use slowhound_os::clock::now;
use sqlx::{AnyConnection, AssertSqlSafe, query, query_as, query_scalar};

use crate::requests::add_request;
use crate::{Queried, Statement, Store, from_json, from_word, to_json};

type Columns = (i64, String, Option<String>);

macro_rules! select_tickets {
    ($rest:literal) => {
        query_as::<_, Columns>(concat!("SELECT id, body, outcome FROM tickets ", $rest))
    };
}

fn ticket_of((id, body, outcome): Columns) -> Result<Ticket> {
    let outcome = outcome.as_deref().map(from_word).transpose()?;
    Ok(Ticket { id: TicketId(id), outcome, ..from_json(&body)? })
}

impl Store {
    /// Unless the slot's latest ticket has the same key, and it is not wanted `anew`. The slot's
    /// tickets give way, but for those under way for another commit, and it inherits their wait.
    pub async fn file(&self, mut ticket: Ticket, anew: bool) -> Result<()> {
        let mut transaction = self.begin_write().await?;
        let latest = latest_in(&mut transaction, &ticket.slot).await?;
        if latest.is_some_and(|it| it.1 == ticket.key && !anew) {
            return Ok(());
        }
        let select = select_tickets!("WHERE slot = $1 AND closed_at IS NULL").bind(&ticket.slot);
        for row in select.fetch_all(&mut *transaction).await.or_db()? {
            let earlier = ticket_of(row)?;
            let requests = count_requests(&mut transaction, earlier.id).await?;
            if requests == 0 && earlier.class == ticket.class {
                ticket.since = ticket.since.min(earlier.since);
            }
            let is_idle = requests == 0 || earlier.class == Class::Background;
            if is_idle || earlier.trigger.commit() == ticket.trigger.commit() {
                close(&mut transaction, &earlier, TicketOutcome::Superseded).await?;
            }
        }
        add(&mut transaction, &ticket).await?;
        transaction.commit().await.or_db()
    }

    /// Each with its first request, its stage and its title. All are filed, or none.
    pub async fn file_with_requests(
        &self,
        all: &[(Ticket, Box<Request>, String, String)],
    ) -> Result<()> {
        let mut transaction = self.begin_write().await?;
        for (ticket, request, stage, title) in all {
            let id = add(&mut transaction, ticket).await?;
            add_stage(&mut transaction, id, (request, stage, title)).await?;
        }
        transaction.commit().await.or_db()
    }

    /// Cancels its unfinished request. The `successor` is filed if the slot has no later ticket.
    pub async fn close_ticket(
        &self,
        ticket: &Ticket,
        outcome: TicketOutcome,
        successor: Option<Ticket>,
    ) -> Result<()> {
        let mut transaction = self.begin_write().await?;
        let was_open = close(&mut transaction, ticket, outcome).await?;
        let latest = latest_in(&mut transaction, &ticket.slot).await?;
        if let Some(successor) =
            successor.filter(|_| was_open && latest.is_some_and(|it| it.0 == ticket.id.0))
        {
            add(&mut transaction, &successor).await?;
        }
        transaction.commit().await.or_db()
    }

    /// Stores the ticket as it now is, and with it the request for its next stage, if one is given.
    /// None if there is none, or if the ticket has been closed meanwhile.
    pub async fn advance_ticket(
        &self,
        ticket: &Ticket,
        next: Option<(&Request, &str, &str)>,
    ) -> Result<Option<RequestId>> {
        let mut transaction = self.begin_write().await?;
        let update =
            query("UPDATE tickets SET body = $2, lane = $3 WHERE id = $1 AND closed_at IS NULL");
        let update = update.bind(ticket.id.0).bind(to_json(ticket)?).bind(ticket.lane());
        let is_open = update.execute(&mut *transaction).await.or_db()?.rows_affected() > 0;
        let id = match next.filter(|_| is_open) {
            Some(next) => add_stage(&mut transaction, ticket.id, next).await?,
            None => None,
        };
        transaction.commit().await.or_db()?;
        Ok(id)
    }

    /// The most urgent first.
    pub async fn open_tickets(&self) -> Result<Vec<Ticket>> {
        self.open_tickets_outside(&BTreeSet::new()).await
    }

    /// In a busy lab, nearly all tickets wait in lanes that are taken.
    pub async fn open_tickets_outside(&self, lanes: &BTreeSet<String>) -> Result<Vec<Ticket>> {
        let places: String = (1..=lanes.len()).map(|number| format!(", ${number}")).collect();
        let select = query_as(AssertSqlSafe(format!(
            "SELECT id, body, outcome FROM tickets WHERE closed_at IS NULL AND lane NOT IN (''{places})"
        )));
        let select = lanes.iter().fold(select, |select, lane| select.bind(lane));
        let mut tickets = self.all(select, ticket_of).await?;
        tickets.sort_by_key(Ticket::rank);
        Ok(tickets)
    }

    pub async fn count_open_tickets(&self) -> Result<i64> {
        let select = query_scalar("SELECT COUNT(*) FROM tickets WHERE closed_at IS NULL");
        select.fetch_one(&self.pool).await.or_db()
    }

    /// Newest first.
    pub async fn tickets_closed_since(&self, time: i64) -> Result<Vec<Ticket>> {
        let select = select_tickets!("WHERE closed_at >= $1 ORDER BY id DESC").bind(time);
        self.all(select, ticket_of).await
    }

    /// The latest hundred, newest first.
    pub async fn tickets_in(&self, slot: &str) -> Result<Vec<Ticket>> {
        let select = select_tickets!("WHERE slot = $1 ORDER BY id DESC LIMIT 100").bind(slot);
        self.all(select, ticket_of).await
    }

    pub async fn ticket(&self, id: TicketId) -> Result<Ticket> {
        let select = select_tickets!("WHERE id = $1").bind(id.0);
        self.optional(select, ticket_of).await?.ok_or_else(|| Error::missing("ticket", id))
    }

    /// By tree. A head counts once, on however many machines.
    pub async fn count_screened_heads(&self, from: i64, to: i64) -> Result<BTreeMap<String, i64>> {
        let select = query_as(
            "SELECT tree, COUNT(DISTINCT ticket_key) FROM tickets WHERE closed_at BETWEEN $1 AND $2 \
             AND outcome = 'done' AND slot LIKE 'head %' AND tree IS NOT NULL GROUP BY tree",
        );
        Ok(select.bind(from).bind(to).fetch_all(&self.pool).await.or_db()?.into_iter().collect())
    }

    /// The key of the latest ticket in each of the tree's slots.
    pub async fn ticket_keys(&self, tree: &str) -> Result<BTreeMap<String, String>> {
        let select = query_as(
            "SELECT slot, ticket_key FROM tickets \
             WHERE id IN (SELECT MAX(id) FROM tickets WHERE tree = $1 GROUP BY slot)",
        );
        Ok(select.bind(tree).fetch_all(&self.pool).await.or_db()?.into_iter().collect())
    }
}

/// Its id and its key.
async fn latest_in(connection: &mut AnyConnection, slot: &str) -> Result<Option<(i64, String)>> {
    let select =
        query_as("SELECT id, ticket_key FROM tickets WHERE slot = $1 ORDER BY id DESC LIMIT 1");
    select.bind(slot).fetch_optional(connection).await.or_db()
}

async fn count_requests(connection: &mut AnyConnection, ticket: TicketId) -> Result<i64> {
    let select = query_scalar("SELECT COUNT(*) FROM requests WHERE ticket_id = $1");
    select.bind(ticket.0).fetch_one(connection).await.or_db()
}

async fn add_stage(
    connection: &mut AnyConnection,
    ticket: TicketId,
    (request, stage, title): (&Request, &str, &str),
) -> Result<Option<RequestId>> {
    let (key, serial) = (format!("ticket {ticket}"), count_requests(connection, ticket).await?);
    add_request(connection, request, (&key, serial), title, Some((ticket, stage))).await
}

async fn add(connection: &mut AnyConnection, ticket: &Ticket) -> Result<TicketId> {
    let insert = query_scalar(
        "INSERT INTO tickets (slot, ticket_key, tree, machine, lane, body) \
         VALUES ($1, $2, $3, $4, $5, $6) RETURNING id",
    );
    let insert = insert.bind(&ticket.slot).bind(&ticket.key).bind(ticket.tree.clone());
    let insert = insert.bind(&ticket.machine).bind(ticket.lane()).bind(to_json(ticket)?);
    let id = insert.fetch_all(connection).await.or_db()?.pop();
    id.map(TicketId).ok_or_else(|| Error::lab("the database gave a ticket no id"))
}

/// False if it was closed already. A branch that comes back as it was has yet to be tested.
async fn close(
    connection: &mut AnyConnection,
    ticket: &Ticket,
    outcome: TicketOutcome,
) -> Result<bool> {
    let update = query(
        "UPDATE tickets SET ticket_key = $2, body = $3, outcome = $4, closed_at = $5 \
         WHERE id = $1 AND closed_at IS NULL",
    );
    let key = if outcome == TicketOutcome::Gone { "" } else { &ticket.key };
    let update = update.bind(ticket.id.0).bind(key).bind(to_json(ticket)?).bind(outcome.word());
    let was_open = update.bind(now()).execute(&mut *connection).await.or_db()?.rows_affected() > 0;
    let cancel = query(
        "INSERT INTO cancellations (request_id, created_at) SELECT r.id, $2 FROM requests r \
         WHERE r.ticket_id = $1 AND NOT EXISTS (SELECT 1 FROM decisions d \
         WHERE d.request_id = r.id AND d.kind IN ('finish', 'abandon')) ON CONFLICT DO NOTHING",
    );
    cancel.bind(ticket.id.0).bind(now()).run(connection).await?;
    Ok(was_open)
}
