//! What a daemon does by the clock: polls, mail and upkeep. Each runs by itself, so that a dead
//! server holds up nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use slowhound_model::error::Result;
use slowhound_model::text::format;
use slowhound_os::clock::{self, HOUR, MINUTE};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tracing::{Instrument, info, info_span, warn};

use super::correspondence;
use crate::admin::GC_EVERY;
use crate::app::App;
use crate::integrations::Integration;
use crate::mail::outbox::Patience;
use crate::watch::poll;

const MAIL_EVERY: i64 = MINUTE;
const FIRST_POLL_WAIT: i64 = 10;
const LISTS_EVERY: i64 = 5 * MINUTE;

pub enum Nudge {
    /// Read the lab's files, poll every tree, and try again whatever has failed.
    Reload,
    Poll(String),
    /// There may be a new one in the outbox, or an answer to post.
    Mail,
    /// A webhook has come from this forge.
    Forge(String),
}

pub struct PeriodicJobs {
    app: watch::Sender<App>,
    nudges: mpsc::Receiver<Nudge>,
    should_retry: Arc<AtomicBool>,
    /// By tree.
    polls: BTreeMap<String, PeriodicJob>,
    asked_for: BTreeSet<String>,
    mail: PeriodicJob,
    /// Whether the next sending waits for no mail's backoff.
    patience: Patience,
    inbox: PeriodicJob,
    lists_read_at: Option<i64>,
    /// Each with the time of its last poll.
    integrations: BTreeMap<Integration, (PeriodicJob, Option<i64>)>,
    gc: PeriodicJob,
    tidying: PeriodicJob,
}

#[derive(Default)]
struct PeriodicJob {
    started_at: Option<i64>,
    running: Option<JoinHandle<()>>,
}

impl PeriodicJob {
    fn is_running(&self) -> bool {
        self.running.as_ref().is_some_and(|task| !task.is_finished())
    }

    /// A clock that was set back must not stop it until it has caught up.
    fn is_due(&self, next_after: impl Fn(i64) -> Option<i64>) -> bool {
        let now = clock::now();
        let has_come = |last: i64| last > now || next_after(last).is_some_and(|next| next <= now);
        !self.is_running() && self.started_at.is_none_or(has_come)
    }

    fn start(&mut self, work: impl Future<Output = Result<()>> + Send + 'static) {
        self.started_at = Some(clock::now());
        self.running =
            Some(tokio::spawn(async { work.await.unwrap_or_else(|error| warn!("{error}")) }));
    }
}

impl Drop for PeriodicJob {
    fn drop(&mut self) {
        self.running.iter().for_each(JoinHandle::abort);
    }
}

impl PeriodicJobs {
    pub fn new(
        app: watch::Sender<App>,
        nudges: mpsc::Receiver<Nudge>,
        should_retry: Arc<AtomicBool>,
    ) -> Self {
        Self {
            app,
            nudges,
            should_retry,
            polls: BTreeMap::new(),
            asked_for: BTreeSet::new(),
            mail: PeriodicJob::default(),
            patience: Patience::TryNow,
            inbox: PeriodicJob::default(),
            lists_read_at: None,
            integrations: BTreeMap::new(),
            gc: PeriodicJob::default(),
            tidying: PeriodicJob::default(),
        }
    }

    pub fn stop(&mut self) {
        self.polls.clear();
        self.integrations.clear();
        (self.mail, self.inbox) = Default::default();
    }

    pub async fn run(&mut self) -> Infallible {
        loop {
            self.start_polls();
            self.start_integrations();
            self.start_upkeep();
            if let Ok(Some(nudge)) = timeout(Duration::from_secs(1), self.nudges.recv()).await {
                self.heed(nudge);
            }
        }
    }

    fn heed(&mut self, nudge: Nudge) {
        match nudge {
            Nudge::Poll(tree) => drop(self.asked_for.insert(tree)),
            Nudge::Mail => {
                self.mail.started_at = None;
                self.integrations.values_mut().for_each(|it| it.0.started_at = None);
            }
            Nudge::Forge(name) => {
                self.integrations.entry(Integration::Forge(name)).or_default().0.started_at = None
            }
            Nudge::Reload if self.reload() => {
                info!("the lab's files were read again");
                let app = self.app.borrow();
                self.asked_for.extend(app.lab.settings.trees.iter().map(|tree| tree.name.clone()));
                self.should_retry.store(true, Ordering::Relaxed);
                (self.mail.started_at, self.gc.started_at, self.patience) =
                    (None, None, Patience::TryNow);
                (self.inbox.started_at, self.lists_read_at) = (None, None);
                self.integrations
                    .values_mut()
                    .for_each(|it| (it.0.started_at, it.1) = (None, None));
            }
            Nudge::Reload => {}
        }
    }

    fn reload(&mut self) -> bool {
        let old = self.app.borrow().clone();
        let reloaded =
            old.reloaded().inspect_err(|error| warn!("keeping the old settings: {error}"));
        let Ok(app) = reloaded else { return false };
        let (new, old) = (&app.lab.settings, &old.lab.settings);
        if (&new.database, new.lease, new.listen) != (&old.database, old.lease, old.listen) {
            warn!("`database`, `lease` and `listen` change only when `serve` is started again");
        }
        self.polls.retain(|name, _| app.lab.tree(name).is_ok());
        self.app.send_replace(app);
        true
    }

    fn start_polls(&mut self) {
        if self.due_trees().is_empty() {
            return;
        }
        self.reload();
        for name in self.due_trees() {
            self.asked_for.remove(&name);
            let (app, span) = (self.app.borrow().clone(), info_span!("poll", tree = name));
            let chore = self.polls.entry(name.clone()).or_default();
            let work = async move {
                let errors = poll(&app, app.lab.tree(&name)?, false).await;
                errors.iter().for_each(|error| warn!("{error}"));
                Ok(())
            };
            chore.start(work.instrument(span));
        }
    }

    fn due_trees(&self) -> Vec<String> {
        let (app, mut due) = (self.app.borrow(), Vec::new());
        let mut awaits_tags = false;
        for tree in app.lab.trees_upstream_first() {
            let chore = self.polls.get(&tree.name);
            let is_asked = self.asked_for.contains(&tree.name);
            let next_after =
                |last| if is_asked { Some(i64::MIN) } else { tree.schedule.next_after(last) };
            // A tree's first heads would otherwise find no base.
            if chore.map_or(tree.upstream || !awaits_tags, |chore| chore.is_due(next_after)) {
                due.push(tree.name.clone());
            }
            // A first clone of Linux takes long, but a remote that hangs must not stop the others.
            let is_first = || !app.mirror.has_tree(&tree.name);
            let is_recent = |it: &PeriodicJob| {
                it.started_at.is_some_and(|time| clock::now() - time < FIRST_POLL_WAIT)
            };
            awaits_tags |= tree.upstream
                && chore.is_none_or(|it| it.is_running() && (is_recent(it) || is_first()));
        }
        due
    }

    fn start_integrations(&mut self) {
        let (app, now) = (self.app.borrow().clone(), clock::now());
        for integration in Integration::all_of(&app.lab) {
            let (chore, polled_at) = self.integrations.entry(integration.clone()).or_default();
            if chore.is_due(|last| Some(last + MAIL_EVERY)) {
                let polls = polled_at.is_none_or(|last| last.abs_diff(now) >= LISTS_EVERY as u64);
                *polled_at = if polls { Some(now) } else { *polled_at };
                let app = app.clone();
                chore.start(async move {
                    integration.sync(&app, polls).await.iter().for_each(|error| warn!("{error}"));
                    Ok(())
                });
            }
        }
    }

    fn start_upkeep(&mut self) {
        let app = self.app.borrow().clone();
        if self.mail.is_due(|last| Some(last + MAIL_EVERY)) {
            let (app, patience) =
                (app.clone(), std::mem::replace(&mut self.patience, Patience::BackOff));
            self.mail.start(async move { correspondence::send(&app, patience).await });
        }
        if self.inbox.is_due(|last| Some(last + MAIL_EVERY)) {
            let now = clock::now();
            let with_lists =
                self.lists_read_at.is_none_or(|last| last.abs_diff(now) >= LISTS_EVERY as u64);
            self.lists_read_at = if with_lists { Some(now) } else { self.lists_read_at };
            self.inbox.start(receive(app.clone(), with_lists));
        }
        if self.gc.is_due(|last| Some(last + GC_EVERY)) {
            self.gc.start(collect(app.clone()));
        }
        if self.tidying.is_due(|last| Some(last + HOUR)) {
            self.tidying.start(async move { app.admin().tidy_daily().await });
        }
    }
}

/// Answers do not wait for the next minute.
async fn receive(app: App, with_lists: bool) -> Result<()> {
    let settings = &app.lab.settings;
    if settings.mail.inbox.is_none() && settings.submissions.lists.is_empty() {
        return Ok(());
    }
    correspondence::receive(&app, with_lists).await.iter().for_each(|error| warn!("{error}"));
    correspondence::send(&app, Patience::BackOff).await
}

async fn collect(app: App) -> Result<()> {
    let collected = app.admin().collect(app.lab.settings.disk_limit, false).await?;
    if collected.freed_bytes > 0 {
        info!("gc freed {}", format::bytes(collected.freed_bytes));
    }
    if collected.used_bytes > collected.limit_bytes {
        warn!("the lab needs {}, which is above `disk_limit`", format::bytes(collected.used_bytes));
    }
    Ok(())
}
