//! Gives a ticket one turn, and stores what comes of it.

use std::ops::ControlFlow::{Break, Continue};

use slowhound_model::error::{Error, Result};
use slowhound_model::request::Request;
use slowhound_model::ticket::{Ticket, TicketOutcome};
use slowhound_planner::triage::turn::{self, Due, Next, Plan};
use slowhound_planner::triage::{Facts, Lab};
use slowhound_store::{RequestRow, RequestState};
use tracing::{info, warn};

use super::holds::Holds;
use crate::mail;
use crate::work::Site;

pub enum Advance {
    /// Its request with this id wants a planner.
    Asked(i64, Box<Request>),
    /// With the error, if the lab's owner is to see it.
    Closed(Option<Error>),
    /// It needs another turn, unless somebody has closed it.
    Moved,
    /// Until the findings have been followed.
    Waits,
}

/// What a turn is given beside its ticket.
pub struct Setting<'a> {
    /// It may stand in for the ticket's own.
    pub machine: String,
    pub is_followed: bool,
    /// What the ticket's earlier turns have learnt that still holds.
    pub facts: &'a mut Facts,
}

pub async fn advance(
    site: &Site,
    ticket: &mut Ticket,
    setting: Setting<'_>,
    holds: &Holds<'_>,
) -> Result<Advance> {
    let rows = site.store.requests_of(ticket.id).await?;
    let unfinished = rows.iter().find(|row| row.state == RequestState::Unfinished);
    let next = match unfinished {
        _ if !turn::is_watched(&*site.lab, ticket) => Next::Close(TicketOutcome::Gone),
        Some(row) => {
            let request = site.store.request(row.id).await?;
            let Some(error) = holds.strand(ticket, &request.machine_names()) else {
                info!("request {}: {}", row.id, row.title);
                return Ok(Advance::Asked(row.id, Box::new(request)));
            };
            info!("{} moves to {}: {error}", ticket.title, setting.machine);
            return site.abandon(row.id, &request, error).await.map(|()| Advance::Moved);
        }
        None => {
            let _host = site.share_host().await?;
            take_turn(site, ticket, setting, &rows).await?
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
        Next::Look(_) | Next::Again => {
            site.store.advance_ticket(ticket, None).await.map(|_| Advance::Moved)
        }
        Next::Wait => site.store.advance_ticket(ticket, None).await.map(|_| Advance::Waits),
        Next::Stall(error) => Err(error),
        Next::Close(outcome) => close(site, ticket, outcome, None).await,
        Next::HandOver(rest) => close(site, ticket, TicketOutcome::Done, Some(*rest)).await,
        Next::Fail(error) if ticket.duty.submission().is_some() => {
            warn!("{}: {error}", ticket.title);
            ticket.notes.failure = Some(error);
            close(site, ticket, TicketOutcome::Failed, None).await
        }
        Next::Fail(error) => {
            close(site, ticket, TicketOutcome::Failed, None).await?;
            Ok(Advance::Closed(Some(Error::new(error.code, format!("{}: {error}", ticket.title)))))
        }
    }
}

/// Plans it, and does what comes before its next step.
async fn take_turn(
    site: &Site,
    ticket: &mut Ticket,
    setting: Setting<'_>,
    rows: &[RequestRow],
) -> Result<Next> {
    if let Some(commit) = ticket.duty.commit() {
        site.mirror.pin(commit).await?;
    }
    let requests: Vec<(i64, String)> =
        rows.iter().map(|row| (row.id, row.stage.clone().unwrap_or_default())).collect();
    let due = Due {
        ticket,
        machine: &setting.machine,
        requests: &requests,
        is_followed: setting.is_followed,
    };
    let planner = |lab: Lab| match turn::plan(lab, due) {
        Plan { next: Next::Look(look), .. } => Break(look),
        plan => Continue(plan),
    };
    let Plan { ticket: planned, actions, next } = site.consult(setting.facts, planner).await?;
    site.act(actions).await?;
    *ticket = planned;
    if let Next::Ask { request, .. } = &next {
        let ends = request
            .ends()
            .into_iter()
            .flat_map(|it| [&it.base, &it.head])
            .filter_map(|it| it.commit());
        for commit in ends.chain(request.tip()).chain(ticket.notes.base.as_ref().map(|it| &*it.1)) {
            site.mirror.pin(commit).await?;
        }
    }
    Ok(next)
}

/// With its stage and its title, for a ticket that is not stored yet.
pub async fn first_request(
    site: &Site,
    mut ticket: Ticket,
) -> Result<(Ticket, Box<Request>, String, String)> {
    let setting = Setting {
        machine: ticket.machine.clone(),
        is_followed: true,
        facts: &mut Facts::default(),
    };
    match take_turn(site, &mut ticket, setting, &[]).await? {
        Next::Ask { request, stage, title, .. } => Ok((ticket, request, stage, title)),
        Next::Fail(error) | Next::Stall(error) => Err(error),
        _ => Err(Error::lab(format!("{} needs no request", ticket.title))),
    }
}

async fn close(
    site: &Site,
    ticket: &mut Ticket,
    outcome: TicketOutcome,
    rest: Option<Ticket>,
) -> Result<Advance> {
    (ticket.seconds, ticket.outcome) = (site.store.seconds_of(ticket.id).await?, Some(outcome));
    if outcome == TicketOutcome::Done {
        mail::tell_of_tested_head(site.desk(), ticket).await?;
    }
    site.store.close_ticket(ticket, outcome, rest).await?;
    info!("{} on {}: {}", ticket.title, ticket.machine, outcome.word());
    Ok(Advance::Closed(None))
}
