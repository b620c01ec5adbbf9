//! Settles which of the mails that were written may leave, and sends those.

mod send;

pub use send::{Patience, send_queued};

use crate::error::{Error, Result};
use crate::store::{Hold, MailState, Purpose, StoredMail};
use crate::work::Site;
use crate::{mail, watch};

/// The owner's word on a mail: `Queued` or `Dropped`.
pub async fn decide_on_mail(site: &Site, id: i64, state: MailState) -> Result<()> {
    let (store, _lock) = (&site.store, mail::lock(site.desk()).await?);
    let mut stored = store.mail(id).await?;
    if stored.state == MailState::Sent {
        return Err(Error::input(format!("mail {id} has been sent already")));
    }
    if state == MailState::Queued && stored.mail.recipients.is_empty() {
        let error = Error::input(format!("mail {id} has no recipient"));
        let key =
            stored.tree.map_or("`mail.owner`".into(), |it| format!("`mail_to` for the tree {it}"));
        return Err(error.hint(format_args!("set {key}, for the mail to come")));
    }
    let delivery = &mut stored.delivery;
    delivery.is_vouched_for |= state == MailState::Queued && delivery.hold == Some(Hold::Outdated);
    (delivery.is_approved, delivery.retry_at) = (state == MailState::Queued, 0);
    (stored.state, delivery.hold, delivery.last_error) = (state, None, None);
    store.update_mail(&stored).await
}

/// Brings a report that has not been sent up to date with its tree. Returns why it should not leave.
pub async fn refresh(site: &Site, it: &mut StoredMail) -> Result<Option<Hold>> {
    let (&Purpose::Report { request, goes_outside, .. }, Some(id), None) =
        (&it.mail.purpose, it.finding, it.delivery.sent_at)
    else {
        return Ok(None);
    };
    if let Some(tree) = it.tree.as_ref().and_then(|name| site.lab.tree(name).ok()) {
        watch::catch_up(site, tree).await?;
    }
    mail::rewrite_report(site.desk(), it, (id, request), goes_outside).await
}
