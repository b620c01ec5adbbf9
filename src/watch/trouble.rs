//! Makes a ticket's trouble known: in `status` at once, and to the owner if it lasts.

use crate::clock::{self, DAY, HOUR};
use crate::error::{Error, Result};
use crate::mail;
use crate::report::Letter;
use crate::store::Topic;
use crate::ticket::Trouble;
use crate::work::Site;

const LASTING: i64 = 3 * HOUR;

/// One cause often stops every ticket of a machine.
const TELL_EVERY: i64 = 7 * DAY;

pub async fn note(site: &Site, ticket: i64, error: &Error, retry_at: i64) -> Result<()> {
    let (mut ticket, now) = (site.store.ticket(ticket).await?, clock::now());
    let since = ticket.notes.trouble.map_or(now, |earlier| earlier.since);
    ticket.notes.trouble = Some(Trouble { since, retry_at, error: error.message.clone() });
    site.store.advance_ticket(&ticket, None).await?;
    if now - since < LASTING {
        return Ok(());
    }
    let key = format!("trouble {} {}", ticket.machine, now / TELL_EVERY);
    let letter = Letter::of_trouble(&ticket.machine, &ticket.title, since, &error.message);
    mail::tell_owner(
        &site.lab,
        &site.store,
        &Topic { key, finding: None, tree: ticket.tree },
        letter,
    )
    .await
}

pub async fn clear(site: &Site, ticket: i64) -> Result<()> {
    let mut ticket = site.store.ticket(ticket).await?;
    ticket.notes.trouble = None;
    site.store.advance_ticket(&ticket, None).await.map(drop)
}
