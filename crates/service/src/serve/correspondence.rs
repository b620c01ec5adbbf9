//! All mail of one round, in and out.

use slowhound_model::error::{Error, Result};

use crate::mail::outbox::{self, Patience};
use crate::mail::{self, inbox};
use crate::work::Site;
use crate::{submit, watch};

/// Returns what went wrong: a list that is down does not stop the others.
pub async fn receive(site: &Site, with_lists: bool) -> Vec<Error> {
    let mut errors = Vec::from_iter(inbox::read_inbox(site).await.err());
    for list in site.lab.settings.submissions.lists.iter().filter(|_| with_lists) {
        errors.extend(submit::read_list(site, list).await.err());
    }
    errors
}

/// Writes what is due, and sends what may leave.
pub async fn send(site: &Site, patience: Patience) -> Result<()> {
    let written = submit::answer_finished(site).await.and(mail::follow_up(site.desk()).await);
    let written = written.and(watch::write_due_summaries(site).await);
    outbox::send_queued(site, patience).await.and(written)
}
