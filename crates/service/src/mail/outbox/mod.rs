//! Settles which of the mails that were written may leave, and sends those.

mod send;
mod smtp;

use slowhound_model::error::{Error, Result};
use slowhound_model::id::MailId;
use slowhound_store::{Hold, MailState, Purpose, StoredMail};

pub use send::{Patience, has_sender, send_queued};

use super::report;
use super::write::lock;
use crate::app::App;
use crate::watch;

/// The owner's word on a mail: `Queued` or `Dropped`.
pub async fn decide_on_mail(app: &App, id: MailId, state: MailState) -> Result<()> {
    let (store, earlier) = (&app.store, app.store.mail(id).await?);
    // One that is queued may be on its way to a server that does not answer.
    if (state, earlier.state, earlier.delivery.hold, earlier.delivery.retry_at)
        == (MailState::Queued, MailState::Queued, None, 0)
    {
        return Ok(());
    }
    let _lock = lock(app.mailer(), id).await?;
    let mut stored = store.mail(id).await?;
    if stored.state == MailState::Sent {
        return Err(Error::input(format!("mail {id} has been sent already")));
    }
    if state == MailState::Queued && stored.mail.recipients.is_empty() {
        let error = Error::input(format!("mail {id} has no recipient"));
        let tree = stored.tree.filter(|_| stored.mail.purpose != Purpose::Owner);
        let key = tree.map_or("`mail.owner`".into(), |it| format!("`mail_to` for the tree {it}"));
        return Err(error.hint(format_args!("set {key}, for the mail to come")));
    }
    let delivery = &mut stored.delivery;
    delivery.is_vouched_for |= state == MailState::Queued && delivery.hold == Some(Hold::Outdated);
    (delivery.is_approved, delivery.retry_at) = (state == MailState::Queued, 0);
    delivery.unknown_outcomes = 0;
    (stored.state, delivery.hold, delivery.last_error) = (state, None, None);
    store.update_mail(&stored).await
}

/// For a report that has not been sent: the tree that it is about is fetched, and the findings are followed.
pub async fn catch_up(app: &App, it: &StoredMail) -> Result<()> {
    let is_report =
        matches!(it.mail.purpose, Purpose::Report { .. }) && it.delivery.sent_at.is_none();
    match app.lab.tree_if_any(it.tree.as_deref()).filter(|_| is_report) {
        Some(tree) => watch::catch_up(app, tree).await,
        None => Ok(()),
    }
}

/// Brings a report that has not been sent up to date with its finding. Returns why it should not leave.
pub async fn refresh(app: &App, it: &mut StoredMail) -> Result<Option<Hold>> {
    report::rewrite_report(app.mailer(), it).await
}
