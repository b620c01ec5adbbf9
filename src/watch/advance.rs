//! Gives a ticket one turn, and stores what comes of it.

use tracing::{info, warn};

use super::holds::Holds;
use super::turn::{self, Next};
use crate::error::{Error, Result};
use crate::mail;
use crate::plan::Request;
use crate::store::RequestState;
use crate::ticket::{Outcome, Ticket};
use crate::work::Site;

pub enum Advance {
    /// Its request with this id wants a planner.
    Asked(i64, Box<Request>),
    /// With the error, if the lab's owner is to see it.
    Closed(Option<Error>),
    /// It needs another turn, unless somebody has closed it.
    Moved,
}

/// On `machine`, which may stand in for its own.
pub async fn advance(
    site: &Site,
    ticket: &mut Ticket,
    machine: String,
    holds: &Holds<'_>,
) -> Result<Advance> {
    let rows = site.store.requests_of(ticket.id).await?;
    let unfinished = rows.iter().find(|row| row.state == RequestState::Unfinished);
    let next = match unfinished {
        _ if !turn::is_watched(site, ticket) => Next::Close(Outcome::Gone),
        Some(row) => {
            let request = site.store.request(row.id).await?;
            let Some(error) = holds.strand(ticket, &request.machine_names()) else {
                info!("request {}: {}", row.id, row.title);
                return Ok(Advance::Asked(row.id, Box::new(request)));
            };
            info!("{} moves to {machine}: {error}", ticket.title);
            return site.abandon(row.id, &request, error).await.map(|()| Advance::Moved);
        }
        None => {
            let _host = site.share_host().await?;
            turn::next(site, ticket, machine, rows).await?
        }
    };
    match next {
        Next::Ask { class, .. } if class != ticket.class => {
            ticket.class = class;
            site.store.advance_ticket(ticket, None).await.map(|_| Advance::Moved)
        }
        Next::Ask { request, stage, title, .. } => {
            let id = site.store.advance_ticket(ticket, Some((&request, &stage, &title))).await?;
            Ok(id.map_or(Advance::Moved, |id| {
                info!("request {id}: {title}");
                Advance::Asked(id, request)
            }))
        }
        Next::Again => site.store.advance_ticket(ticket, None).await.map(|_| Advance::Moved),
        Next::Close(outcome) => close(site, ticket, outcome, None).await,
        Next::HandOver(rest) => close(site, ticket, Outcome::Done, Some(*rest)).await,
        Next::Fail(error) if ticket.duty.submission().is_some() => {
            warn!("{}: {error}", ticket.title);
            ticket.notes.failure = Some(error);
            close(site, ticket, Outcome::Failed, None).await
        }
        Next::Fail(error) => {
            close(site, ticket, Outcome::Failed, None).await?;
            Ok(Advance::Closed(Some(Error::new(error.code, format!("{}: {error}", ticket.title)))))
        }
    }
}

/// With its stage and its title, for a ticket that is not stored yet.
pub async fn first_request(
    site: &Site,
    mut ticket: Ticket,
) -> Result<(Ticket, Box<Request>, String, String)> {
    let machine = ticket.machine.clone();
    match turn::next(site, &mut ticket, machine, Vec::new()).await? {
        Next::Ask { request, stage, title, .. } => Ok((ticket, request, stage, title)),
        Next::Fail(error) => Err(error),
        _ => Err(Error::lab(format!("{} needs no request", ticket.title))),
    }
}

async fn close(
    site: &Site,
    ticket: &mut Ticket,
    outcome: Outcome,
    rest: Option<Ticket>,
) -> Result<Advance> {
    (ticket.seconds, ticket.outcome) = (site.store.seconds_of(ticket.id).await?, Some(outcome));
    if outcome == Outcome::Done {
        mail::tell_of_tested_head(site.desk(), ticket).await?;
    }
    site.store.close_ticket(ticket, outcome, rest).await?;
    info!("{} on {}: {}", ticket.title, ticket.machine, outcome.word());
    Ok(Advance::Closed(None))
}
