//! `serve`: keeps the watching, the mail and the upkeep going, for one round or for good.

mod correspondence;
mod daemon;
mod periodic;
mod polls;

use futures::FutureExt;
use futures::future::{LocalBoxFuture, join_all};
use slowhound_model::error::{Error, Result};
use slowhound_model::ticket::Ticket;
use slowhound_store::{LEAD, Lease};
use tokio::time::timeout;

pub use daemon::{Daemon, DaemonHandle};
pub use periodic::Nudge;

use crate::app::App;
use crate::integrations::Integration;
use crate::mail::outbox::Patience;
use crate::watch::{self, Dispatcher, Round, Show};
use polls::{HEAD_START, Polls};

/// Works until nothing is left to do, and then ends.
pub struct Watcher {
    app: App,
    dispatcher: Dispatcher,
    lead: Lease,
}

async fn try_to_lead(app: &App) -> Result<Option<Lease>> {
    let lead = app.leases.try_take(LEAD).await?;
    // With an older mirror than the last planner's, findings would seem to have left their trees.
    if lead.is_some() {
        app.artifacts().receive_trees().await?;
    }
    Ok(lead)
}

async fn sync_integrations(app: &App, polls: bool) -> Vec<Error> {
    join_all(Integration::all_of(&app.lab).iter().map(|it| it.sync(app, polls))).await.concat()
}

impl Watcher {
    /// None if another process plans for this lab.
    pub async fn try_new(app: &App, with_workers: bool, show: Show) -> Result<Option<Self>> {
        // Each file is read now, and then outlasts a bad edit. One that is bad fails where it is used.
        app.lab.problems();
        let dispatcher = Dispatcher::new(with_workers, show);
        Ok(try_to_lead(app).await?.map(|lead| Self { app: app.clone(), dispatcher, lead }))
    }

    pub async fn new(app: &App, with_workers: bool, show: Show) -> Result<Self> {
        Self::try_new(app, with_workers, show).await?.ok_or_else(|| {
            Error::lab("another `serve` is running on this lab")
                .hint("send it SIGHUP to have it poll now")
        })
    }

    /// Polls every tree now. With `afresh`, heads that were measured before are measured anew.
    pub fn round(self, afresh: bool) -> LocalBoxFuture<'static, Result<Round>> {
        Box::pin(async move {
            let app = self.app.clone();
            let mut polls = Polls::start(&app, afresh);
            // Remotes that answer at once are tested in the order of their trees.
            let _ = timeout(HEAD_START, polls.all()).await;
            let mut errors = correspondence::receive(&app, true).await;
            errors.extend(sync_integrations(&app, true).await);
            watch::file_due_checks(&app, true).await?;
            let mut round = self.work_beside(&|_| true, &mut polls).await?;
            round.errors.splice(..0, polls.errors.into_iter().chain(errors));
            let posting = sync_integrations(&app, false).await;
            round.errors.extend(Vec::from_iter(
                posting.into_iter().filter(|it| !round.errors.contains(it)),
            ));
            round.errors.extend(watch::quarantines(&app).await?);
            round.errors.extend(app.admin().tidy_daily().await.err());
            round
                .errors
                .extend(app.admin().collect(app.lab.settings.disk_limit, false).await.err());
            Ok(round)
        })
    }

    /// A ticket that fails is not tried again.
    pub fn work_off(
        self,
        is_wanted: &dyn Fn(&Ticket) -> bool,
    ) -> LocalBoxFuture<'_, Result<Round>> {
        Box::pin(async move { self.work_beside(is_wanted, &mut Polls::default()).await })
    }

    async fn work_beside(
        mut self,
        is_wanted: &dyn Fn(&Ticket) -> bool,
        polls: &mut Polls,
    ) -> Result<Round> {
        let app = self.app.clone();
        let send = || correspondence::send(&app, Patience::TryNow);
        let mut sent = send().await;
        let mut newest = None;
        loop {
            if self.lead.lost().now_or_never().is_some() {
                return Err(Error::lab("a `serve` on another host has taken this lab over"));
            }
            let has_polled = polls.have_ended();
            self.dispatcher.dispatch(&self.app, is_wanted, false).await?;
            if self.dispatcher.is_idle() && has_polled {
                break;
            }
            let has_ended = self.dispatcher.wait(&self.app).await?;
            // A request reports each culprit while it searches for the next.
            let queued = app.store.queued_mails().await?.iter().map(|it| it.id).max();
            let has_new_mail = queued > newest;
            newest = newest.max(queued);
            // A dead server is given one more try, at the end.
            if (has_ended || has_new_mail) && sent.is_ok() {
                sent = send().await;
            }
        }
        let mut round = self.dispatcher.take_round();
        round.errors.extend(send().await.err());
        Ok(round)
    }
}
