//! Where watching meets mail and submissions.

use tracing::warn;

use super::turn::{self, Next};
use super::{follow, poll, summaries};
use crate::clock::{self, MINUTE};
use crate::error::{Error, Result};
use crate::lab::Tree;
use crate::mail::{self, Patience};
use crate::plan::Request;
use crate::store::Poll;
use crate::submit;
use crate::ticket::Ticket;
use crate::work::Site;

/// Returns what went wrong: a list that is down does not stop the others.
pub async fn receive(site: &Site, with_lists: bool) -> Vec<Error> {
    let mut errors = Vec::from_iter(mail::read_inbox(site).await.err());
    for list in site.lab.settings.submissions.lists.iter().filter(|_| with_lists) {
        errors.extend(submit::read_list(site, list).await.err());
    }
    errors
}

/// Writes what is due, and sends what may leave.
pub async fn send(site: &Site, patience: Patience) -> Result<()> {
    let written = submit::answer_finished(site).await.and(mail::follow_up(site).await);
    let written = written.and(summaries::write_due(site).await);
    mail::send_queued(site, patience).await.and(written)
}

/// A remote that is down leaves the tree as it was last seen.
pub async fn fetch_if_stale(site: &Site, tree: &Tree) -> Result<()> {
    let tried_at = site.store.mark::<Poll>(&tree.name).await?.tried_at;
    if tried_at.is_none_or(|time| time.abs_diff(clock::now()) >= MINUTE as u64)
        && let Err(error) = poll::fetch(site, tree).await
    {
        warn!("{error}");
    }
    Ok(())
}

/// Brings the findings up to date with the tree as it is now.
pub async fn catch_up(site: &Site, tree: &Tree) -> Result<()> {
    fetch_if_stale(site, tree).await?;
    let _host = site.share_host().await?;
    follow::follow(site).await.map(drop)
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
