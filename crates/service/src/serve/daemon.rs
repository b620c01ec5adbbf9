//! A `serve` that never ends. Whatever goes wrong is logged and outlived.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::LocalBoxFuture;
use slowhound_model::error::Result;
use slowhound_os::clock::{self, MINUTE};
use slowhound_store::Lease;
use tokio::sync::{mpsc, watch};
use tokio::time::sleep;
use tracing::{info, warn};

use super::periodic::{Nudge, PeriodicJobs};
use super::try_to_lead;
use crate::app::App;
use crate::watch::{Dispatcher, Round, Show, file_due_checks};

/// How others reach the daemon.
#[derive(Clone)]
pub struct DaemonHandle {
    pub nudges: mpsc::Sender<Nudge>,
    /// With the settings that are in force.
    pub app: watch::Receiver<App>,
}

/// Two loops, since dispatching may have to wait for the host.
pub struct Daemon {
    periodic: PeriodicJobs,
    planning: Planning,
    lead: Lease,
}

struct Planning {
    handle: DaemonHandle,
    dispatcher: Dispatcher,
    /// Set when what has failed is to be tried again at once.
    should_retry: Arc<AtomicBool>,
    checks_filed_at: Option<i64>,
}

async fn lead_of(app: &App) -> Lease {
    let mut attempt = 0_u64;
    loop {
        match try_to_lead(app).await {
            Ok(Some(lead)) => return lead,
            Ok(None) if attempt == 0 => info!("another `serve` plans for this lab; standing by"),
            Err(error) if attempt.is_multiple_of(60) => warn!("{error}"),
            _ => {}
        }
        attempt += 1;
        sleep(Duration::from_secs(1)).await;
    }
}

impl Daemon {
    /// Stands by while another process plans for the lab.
    pub async fn start(app: &App, with_workers: bool, show: Show) -> Result<(Self, DaemonHandle)> {
        app.lab.problems().iter().for_each(|error| warn!("{error}"));
        app.artifacts().require_objects().await?;
        let lead = lead_of(app).await;
        let ((sender, nudges), (app, in_force)) = (mpsc::channel(256), watch::channel(app.clone()));
        let (handle, should_retry) =
            (DaemonHandle { nudges: sender, app: in_force }, Arc::default());
        let periodic = PeriodicJobs::new(app, nudges, Arc::clone(&should_retry));
        let dispatcher = Dispatcher::new(with_workers, show);
        let planning =
            Planning { handle: handle.clone(), dispatcher, should_retry, checks_filed_at: None };
        Ok((Self { periodic, planning, lead }, handle))
    }

    pub fn run(mut self) -> LocalBoxFuture<'static, Infallible> {
        Box::pin(async move {
            loop {
                tokio::select! {
                    never = self.periodic.run() => match never {},
                    never = self.planning.run() => match never {},
                    () = self.lead.in_doubt() => {}
                }
                warn!("the database has not renewed this process's right to plan");
                self.planning.dispatcher.stop();
                self.periodic.stop();
                drop(self.lead);
                self.lead = lead_of(&self.planning.app()).await;
            }
        })
    }
}

impl Planning {
    fn app(&self) -> App {
        self.handle.app.borrow().clone()
    }

    async fn run(&mut self) -> Infallible {
        loop {
            if let Err(error) = self.tick().await {
                warn!("{error}");
                sleep(Duration::from_secs(5)).await;
            }
        }
    }

    async fn tick(&mut self) -> Result<()> {
        let (app, now) = (self.app(), clock::now());
        if self.should_retry.swap(false, Ordering::Relaxed) {
            self.dispatcher.forgive();
        }
        if self.checks_filed_at.is_none_or(|last| last.abs_diff(now) >= MINUTE as u64) {
            file_due_checks(&app, self.checks_filed_at.is_none()).await?;
            self.checks_filed_at = Some(now);
        }
        if self.dispatcher.dispatch(&app, &|_| true, true).await? {
            let _ = self.handle.nudges.try_send(Nudge::Mail);
        }
        if self.dispatcher.wait(&app).await? {
            let _ = self.handle.nudges.try_send(Nudge::Mail);
        }
        let Round { errors, is_outdated, .. } = self.dispatcher.take_round();
        errors.iter().for_each(|error| warn!("{error}"));
        if is_outdated {
            let _ = self.handle.nudges.send(Nudge::Reload).await;
            sleep(Duration::from_secs(1)).await;
        }
        Ok(())
    }
}
