//! Plans a ticket's next step, and stores what comes of it.

use std::ops::ControlFlow::{Break, Continue};

use slowhound_model::error::{Error, Result};
use slowhound_model::id::RequestId;
use slowhound_model::request::Request;
use slowhound_model::ticket::{Ticket, TicketOutcome};
use slowhound_planner::triage::tickets::{self, Due, Next, Plan};
use slowhound_planner::triage::{Facts, Lab};
use slowhound_store::{RequestRow, RequestState};
use tracing::{info, warn};

use super::holds::Holds;
use crate::app::App;
use crate::notify::Notification;

pub enum Advance {
    /// Its request with this id wants a planner.
    AnsweredRequest(RequestId, Box<Request>),
    /// With the error, if the lab's owner is to see it.
    Closed(Option<Error>),
    /// It needs another pass, unless somebody has closed it.
    Moved,
    /// Until the findings have been followed.
    Waits,
}

/// What the planner is given beside the ticket.
pub struct Setting<'a> {
    /// It may stand in for the ticket's own.
    pub machine: String,
    pub is_followed: bool,
    /// What the ticket's earlier passes have learnt that still holds.
    pub facts: &'a mut Facts,
}

pub async fn advance(
    app: &App,
    ticket: &mut Ticket,
    setting: Setting<'_>,
    holds: &Holds<'_>,
) -> Result<Advance> {
    let rows = app.store.requests_of(ticket.id).await?;
    let unfinished = rows.iter().find(|row| row.state == RequestState::Unfinished);
    let next = match unfinished {
        _ if !tickets::is_watched(&*app.lab, ticket) => Next::Close(TicketOutcome::Gone),
        Some(row) => {
            let request = app.store.request(row.id).await?;
            let Some(error) = holds.strand(ticket, &request.machine_names()) else {
                info!("request {}: {}", row.id, row.title);
                return Ok(Advance::AnsweredRequest(row.id, Box::new(request)));
            };
            info!("{} moves to {}: {error}", ticket.title, setting.machine);
            return app.scheduler().abandon(row.id, &request, error).await.map(|()| Advance::Moved);
        }
        None => {
            let _host = app.lab.share_host().await?;
            plan_next(app, ticket, setting, &rows).await?
        }
    };
    match next {
        Next::Ask { class, .. } if class != ticket.class => {
            ticket.class = class;
            app.store.advance_ticket(ticket, None).await.map(|_| Advance::Moved)
        }
        Next::Ask { request, stage, title, .. } => {
            let id = app.store.advance_ticket(ticket, Some((&request, &stage, &title))).await?;
            Ok(id.map_or(Advance::Moved, |id| {
                info!("request {id}: {title}");
                Advance::AnsweredRequest(id, request)
            }))
        }
        Next::Lookup(_) | Next::Again => {
            app.store.advance_ticket(ticket, None).await.map(|_| Advance::Moved)
        }
        Next::Wait => app.store.advance_ticket(ticket, None).await.map(|_| Advance::Waits),
        Next::Stall(error) => Err(error),
        Next::Close(outcome) => close(app, ticket, outcome, None).await,
        Next::HandOver(rest) => close(app, ticket, TicketOutcome::Done, Some(*rest)).await,
        Next::Fail(error) if ticket.trigger.submission().is_some() => {
            warn!("{}: {error}", ticket.title);
            ticket.notes.failure = Some(error);
            close(app, ticket, TicketOutcome::Failed, None).await
        }
        Next::Fail(error) => {
            close(app, ticket, TicketOutcome::Failed, None).await?;
            Ok(Advance::Closed(Some(Error::new(error.code, format!("{}: {error}", ticket.title)))))
        }
    }
}

/// Plans it, and does what comes before its next step.
async fn plan_next(
    app: &App,
    ticket: &mut Ticket,
    setting: Setting<'_>,
    rows: &[RequestRow],
) -> Result<Next> {
    if let Some(commit) = ticket.trigger.commit() {
        app.mirror.pin(commit).await?;
    }
    let requests: Vec<(RequestId, String)> =
        rows.iter().map(|row| (row.id, row.stage.clone().unwrap_or_default())).collect();
    let Setting { machine, is_followed, facts } = setting;
    let due = Due { ticket, machine: &machine, requests: &requests, is_followed };
    let planner = |lab: Lab| match tickets::plan(lab, due) {
        Plan { next: Next::Lookup(look), .. } => Break(look),
        plan => Continue(plan),
    };
    let Plan { ticket: planned, actions, next } = app.triager().consult(facts, planner).await?;
    app.triager().act(actions).await?;
    *ticket = planned;
    if let Next::Ask { request, .. } = &next {
        let ends = request.ends().into_iter().flat_map(|it| [&it.base, &it.head]);
        let ends = ends.filter_map(|it| it.commit());
        for commit in ends.chain(request.tip()).chain(ticket.notes.base.as_ref().map(|it| &it.1)) {
            app.mirror.pin(commit).await?;
        }
    }
    Ok(next)
}

/// With its stage and its title, for a ticket that is not stored yet.
pub async fn first_request(
    app: &App,
    mut ticket: Ticket,
) -> Result<(Ticket, Box<Request>, String, String)> {
    let facts = &mut Facts::default();
    let setting = Setting { machine: ticket.machine.clone(), is_followed: true, facts };
    match plan_next(app, &mut ticket, setting, &[]).await? {
        Next::Ask { request, stage, title, .. } => Ok((ticket, request, stage, title)),
        Next::Fail(error) | Next::Stall(error) => Err(error),
        _ => Err(Error::lab(format!("{} needs no request", ticket.title))),
    }
}

async fn close(
    app: &App,
    ticket: &mut Ticket,
    outcome: TicketOutcome,
    rest: Option<Ticket>,
) -> Result<Advance> {
    (ticket.seconds, ticket.outcome) = (app.store.seconds_of(ticket.id).await?, Some(outcome));
    if outcome == TicketOutcome::Done {
        app.notifier().notify(Notification::HeadTested(ticket)).await?;
    }
    app.store.close_ticket(ticket, outcome, rest).await?;
    info!("{} on {}: {}", ticket.title, ticket.machine, outcome.word());
    Ok(Advance::Closed(None))
}
