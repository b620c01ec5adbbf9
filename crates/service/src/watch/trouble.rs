//! What follows when a ticket's request fails. It shows in `status` at once, and the owner hears of it
//! if it lasts.

use slowhound_model::error::{Code, Error, Result};
use slowhound_model::health::Health;
use slowhound_model::id::TicketId;
use slowhound_model::notice::Notice;
use slowhound_model::request::{Decision, Task};
use slowhound_model::ticket::{Ticket, Trigger, Trouble};
use slowhound_os::clock::{self, DAY, HOUR};
use slowhound_store::{RequestRow, RequestState, Topic};

use crate::app::App;
use crate::notify::Notification;
use crate::scheduling::facts_of;

/// Then a ticket gives way to a later one in its slot, and a hopeless request is given up.
pub const MAX_FAILURES: u32 = 5;

const LASTING: i64 = 3 * HOUR;

/// One cause often stops every ticket of a machine.
const TELL_EVERY: i64 = 7 * DAY;

pub enum Stop {
    /// The request has ended, and the ticket's planner will see how.
    ForTheTicket,
    /// The lab's files have changed under it.
    Outdated,
    Fault,
}

pub async fn take_stock(
    app: &App,
    ticket: &Ticket,
    row: &RequestRow,
    error: &Error,
) -> Result<Stop> {
    let (store, request) = (&app.store, app.store.request(row.id).await?);
    let facts = facts_of(app.artifacts(), app.inventory(), row.id, &request).await?;
    let is_halt = |decision: &&Decision| matches!(decision, Decision::Halt { .. });
    let halts = facts.decisions.iter().rev().take_while(is_halt).count();
    let is_check = ticket.trigger == Trigger::Health;
    if is_check && halts > 0 {
        return store.cancel(row.id).await.map(|()| Stop::ForTheTicket);
    } else if row.state != RequestState::Unfinished && (is_check || error.code != Code::LabFault) {
        return Ok(Stop::ForTheTicket);
    } else if facts.is_outdated() {
        return Ok(Stop::Outdated);
    }
    let last = facts.tasks.last();
    let is_hopeless = if last.and_then(Task::machine).is_some() {
        app.triager().file_check(&ticket.machine).await?;
        // Between each two of the halts, a check has found the machine well.
        store.kv_get::<Health>(&ticket.machine).await?.reference.is_some()
    } else {
        // A base that has been built before shows that the fault is the lab's.
        let has_never_built = request.ends().is_some_and(|ends| facts.built(&ends.base).is_none());
        has_never_built && last.is_some_and(|task| task.lab_fault().is_none())
    };
    // Submitted code can pass its own faults off as the lab's, and its answer must come.
    if (is_hopeless || ticket.trigger.submission().is_some()) && halts >= MAX_FAILURES as usize {
        store.cancel(row.id).await?;
    }
    Ok(Stop::Fault)
}

pub async fn note(app: &App, ticket: TicketId, error: &Error, retry_at: i64) -> Result<()> {
    let (mut ticket, now) = (app.store.ticket(ticket).await?, clock::now());
    let since = ticket.notes.trouble.map_or(now, |earlier| earlier.since.min(now));
    ticket.notes.trouble = Some(Trouble { since, retry_at, error: error.message.clone() });
    app.store.advance_ticket(&ticket, None).await?;
    if now - since < LASTING {
        return Ok(());
    }
    let key = format!("trouble {} {}", ticket.machine, now / TELL_EVERY);
    let notice = &Notice::Trouble {
        machine: ticket.machine.clone(),
        ticket: ticket.title.clone(),
        since,
        error: error.message.clone(),
    };
    // A submission is private, whichever tree pays for it.
    let tree = ticket.tree.filter(|_| ticket.trigger.submission().is_none());
    let topic = &Topic::new(key, None, tree);
    app.notifier().notify(Notification::Notice { topic, notice, is_for_owner: true }).await
}

pub async fn clear(app: &App, ticket: &Ticket) -> Result<()> {
    if ticket.notes.trouble.is_none() {
        return Ok(());
    }
    let mut ticket = app.store.ticket(ticket.id).await?;
    ticket.notes.trouble = None;
    app.store.advance_ticket(&ticket, None).await.map(drop)
}
