//! `slowhound cancel`

use serde_json::json;

use super::{Output, Session};
use crate::error::{Error, Result};
use crate::store::{RequestState, Store};
use crate::ticket::Outcome;

#[derive(clap::Args)]
pub struct Args {
    /// A request, as `slowhound status` numbers it
    #[arg(required_unless_present = "ticket")]
    request: Option<i64>,
    /// A ticket that has no request yet
    #[arg(long, value_name = "ID", conflicts_with = "request")]
    ticket: Option<i64>,
}

/// A request's ticket goes with it, or it would only ask again.
pub async fn run(session: &Session, Args { request, mut ticket }: Args) -> Result<Output> {
    let (_, store) = session.store().await?;
    let mut title = String::new();
    if let Some(id) = request {
        let row = store.request_row(id).await?;
        if let Some(submission) = store.request(id).await?.submission {
            return cancel_submission(&store, id, submission).await;
        }
        if row.state != RequestState::Unfinished {
            return Err(Error::input(format!("request {id} is {} already", row.state.word())));
        }
        (title, ticket) = (row.title, row.ticket);
    }
    match (ticket, request) {
        (Some(id), _) => {
            let ticket = store.ticket(id).await?;
            if let Some(outcome) = ticket.outcome {
                return Err(Error::input(format!("ticket {id} is {} already", outcome.word())));
            }
            store.close_ticket(&ticket, Outcome::Cancelled, None).await?;
            title = ticket.title;
        }
        (None, Some(id)) => store.cancel(id).await?,
        (None, None) => {}
    }
    Ok(Output::new(
        format!("Cancelled: {title}\n"),
        json!({ "request": request, "ticket": ticket }),
    ))
}

/// On all its machines.
async fn cancel_submission(store: &Store, request: i64, id: i64) -> Result<Output> {
    let submission = store.submission(id).await?;
    let mut tickets = store.tickets_of(&submission).await?;
    tickets.retain(|ticket| ticket.outcome.is_none());
    let first = tickets
        .first()
        .ok_or_else(|| Error::input(format!("request {request} has ended already")))?;
    for ticket in &tickets {
        store.close_ticket(ticket, Outcome::Cancelled, None).await?;
    }
    Ok(Output::new(
        format!("Cancelled: {}\n", submission.title),
        json!({ "request": request, "ticket": first.id }),
    ))
}
