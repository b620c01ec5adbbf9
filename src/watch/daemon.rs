//! The loop of a `serve` that never ends. Whatever goes wrong is logged and outlived.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::sleep;
use tracing::{Instrument, info, info_span, warn};

use super::dispatcher::{Dispatcher, Round, Show};
use super::{health, poll, try_to_lead, upstream_first};
use crate::clock::{self, DAY, HOUR, MINUTE};
use crate::error::Result;
use crate::lab::Lab;
use crate::mail;
use crate::store::Lead;
use crate::text::format;
use crate::work::Site;

pub enum Nudge {
    /// Read the lab's files, poll every tree, and try again whatever has failed.
    Reload,
    Poll(String),
}

/// How others reach the daemon.
#[derive(Clone)]
pub struct Remote {
    pub nudges: mpsc::Sender<Nudge>,
    /// With the settings that are in force.
    pub site: watch::Receiver<Site>,
}

pub struct Daemon {
    site: watch::Sender<Site>,
    nudges: mpsc::Receiver<Nudge>,
    dispatcher: Dispatcher,
    lead: Lead,
    /// By tree.
    polls: BTreeMap<String, Chore>,
    asked_for: BTreeSet<String>,
    mail: Chore,
    gc: Chore,
    tidying: Chore,
    checks_filed_at: Option<i64>,
}

/// Work that recurs, and runs beside the loop so that a dead server holds up nothing else.
#[derive(Default)]
struct Chore {
    started_at: Option<i64>,
    running: Option<JoinHandle<()>>,
}

impl Chore {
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

impl Drop for Chore {
    fn drop(&mut self) {
        self.running.iter().for_each(JoinHandle::abort);
    }
}

async fn lead_of(site: &Site) -> Lead {
    let mut attempt = 0_u64;
    loop {
        match try_to_lead(site).await {
            Ok(Some(lead)) => return lead,
            Ok(None) if attempt == 0 => info!("another `serve` plans for this lab; standing by"),
            Err(error) if attempt % 60 == 0 => warn!("{error}"),
            _ => {}
        }
        attempt += 1;
        sleep(Duration::from_secs(1)).await;
    }
}

impl Daemon {
    /// Stands by while another process plans for the lab.
    pub async fn start(site: &Site, with_workers: bool, show: Show) -> Result<(Self, Remote)> {
        site.lab.check()?;
        let lead = lead_of(site).await;
        let (sender, nudges) = mpsc::channel(256);
        let (site, in_force) = watch::channel(site.clone());
        let daemon = Self {
            site,
            nudges,
            dispatcher: Dispatcher::new(with_workers, show),
            lead,
            polls: BTreeMap::new(),
            asked_for: BTreeSet::new(),
            mail: Chore::default(),
            gc: Chore::default(),
            tidying: Chore::default(),
            checks_filed_at: None,
        };
        Ok((daemon, Remote { nudges: sender, site: in_force }))
    }

    pub async fn run(mut self) -> Infallible {
        loop {
            if self.lead.is_lost().await {
                warn!("the database has dropped this process's right to plan");
                self.dispatcher.stop();
                self.polls.clear();
                drop(self.lead);
                let site = self.site.borrow().clone();
                self.lead = lead_of(&site).await;
            }
            if let Err(error) = self.tick().await {
                warn!("{error}");
                sleep(Duration::from_secs(5)).await;
            }
        }
    }

    async fn tick(&mut self) -> Result<()> {
        self.start_polls();
        let site = self.site.borrow().clone();
        let now = clock::now();
        if self.checks_filed_at.is_none_or(|last| last.abs_diff(now) >= MINUTE as u64) {
            health::file_due_checks(&site, self.checks_filed_at.is_none()).await?;
            self.checks_filed_at = Some(now);
        }
        let mut has_news = self.dispatcher.dispatch(&site, |_| true, true).await?;
        tokio::select! {
            biased;
            Some(nudge) = self.nudges.recv() => self.heed(nudge),
            () = self.dispatcher.pause() => {}
        }
        has_news |= self.dispatcher.reap(&site).await?;
        let Round { errors, is_outdated, .. } = self.dispatcher.take_round();
        if is_outdated {
            self.reload();
        }
        errors.iter().for_each(|error| warn!("{error}"));
        self.start_chores(site, has_news);
        Ok(())
    }

    fn heed(&mut self, nudge: Nudge) {
        match nudge {
            Nudge::Poll(tree) => drop(self.asked_for.insert(tree)),
            Nudge::Reload if self.reload() => {
                info!("the lab's files were read again");
                let site = self.site.borrow();
                self.asked_for.extend(site.lab.settings.trees.iter().map(|tree| tree.name.clone()));
                self.dispatcher.forgive();
                self.mail.started_at = None;
            }
            Nudge::Reload => {}
        }
    }

    fn reload(&mut self) -> bool {
        let old = self.site.borrow().clone();
        let site = match old.reloaded(Lab::check) {
            Ok(site) => site,
            Err(error) => {
                warn!("keeping the old settings: {error}");
                return false;
            }
        };
        let (new, old) = (&site.lab.settings, &old.lab.settings);
        if new.database != old.database || new.serving.listen != old.serving.listen {
            warn!("`database` and `listen` change only when `serve` is started again");
        }
        self.polls.retain(|name, _| site.lab.tree(name).is_ok());
        self.site.send_replace(site);
        true
    }

    fn start_polls(&mut self) {
        let due = self.due_trees();
        if due.is_empty() {
            return;
        }
        self.reload();
        for name in due {
            self.asked_for.remove(&name);
            let (site, span) = (self.site.borrow().clone(), info_span!("poll", tree = name));
            let chore = self.polls.entry(name.clone()).or_default();
            let work = async move {
                let Ok(tree) = site.lab.tree(&name) else { return Ok(()) };
                poll::poll(&site, tree, false).await.iter().for_each(|error| warn!("{error}"));
                Ok(())
            };
            chore.start(work.instrument(span));
        }
    }

    fn due_trees(&self) -> Vec<String> {
        let (site, mut due) = (self.site.borrow(), Vec::new());
        let mut awaits_tags = false;
        for tree in upstream_first(&site) {
            let chore = self.polls.get(&tree.name);
            let is_asked = self.asked_for.contains(&tree.name);
            let next_after =
                |last| if is_asked { Some(i64::MIN) } else { tree.schedule.next_after(last) };
            // A tree's first heads would otherwise find no base.
            if chore.map_or(tree.upstream || !awaits_tags, |chore| chore.is_due(next_after)) {
                due.push(tree.name.clone());
            }
            awaits_tags |= tree.upstream && chore.is_none_or(Chore::is_running);
        }
        due
    }

    fn start_chores(&mut self, site: Site, has_news: bool) {
        if has_news {
            self.mail.started_at = None;
        }
        if self.mail.is_due(|last| Some(last + 5 * MINUTE)) {
            let site = site.clone();
            self.mail.start(async move { mail::send_queued(&site.lab, &site.store).await });
        }
        if self.gc.is_due(|last| Some(last + HOUR / 4)) {
            self.gc.start(collect(site.clone()));
        }
        if self.tidying.is_due(|last| Some(last + DAY)) {
            self.tidying.start(async move { site.tidy().await });
        }
    }
}

async fn collect(site: Site) -> Result<()> {
    let collected = site.collect(site.lab.settings.serving.disk_limit, false).await?;
    if collected.freed_bytes > 0 {
        info!("gc freed {}", format::bytes(collected.freed_bytes));
    }
    if collected.used_bytes > collected.limit_bytes {
        warn!("the lab needs {}, which is above `disk_limit`", format::bytes(collected.used_bytes));
    }
    Ok(())
}
