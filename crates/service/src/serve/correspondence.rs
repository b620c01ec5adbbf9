//! All mail of one round, in and out.

use futures::future::BoxFuture;
use slowhound_model::error::{Error, Result};

use crate::app::App;
use crate::mail::inbox;
use crate::mail::outbox::{self, Patience};
use crate::notify::Notification;
use crate::{submit, watch};

/// Returns what went wrong: a list that is down does not stop the others.
pub async fn receive(app: &App, with_lists: bool) -> Vec<Error> {
    let mut errors = Vec::from_iter(inbox::read_inbox(app).await.err());
    for list in app.lab.settings.submissions.lists.iter().filter(|_| with_lists) {
        errors.extend(submit::read_list(app, list).await.err());
    }
    errors
}

/// Writes what is due, and sends what may leave.
pub fn send(app: &App, patience: Patience) -> BoxFuture<'_, Result<()>> {
    Box::pin(async move {
        let written = submit::answer_finished(app)
            .await
            .and(app.notifier().notify(Notification::FindingsChanged).await);
        let written = written.and(watch::write_due_summaries(app).await);
        outbox::send_queued(app, patience).await.and(written)
    })
}
