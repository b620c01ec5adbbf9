//! What every command is given: the way to its lab, and the terminal.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use slowhound_model::error::{Error, Result};
use slowhound_model::id::RequestId;
use slowhound_service::app::App;
use slowhound_service::lab::{Backup, Lab};
use slowhound_store::Store;
use tokio::sync::{Notify, OnceCell};
use tokio::time::timeout;
use tracing::info;

use super::ladder::Ladder;
use super::remote::RemoteLab;
use super::terminal::Terminal;

const PARTING: Duration = Duration::from_secs(2);

pub struct Session {
    /// As `--lab` gave it.
    pub lab_option: Option<PathBuf>,
    pub remote: Option<RemoteLab>,
    pub wants_json: bool,
    /// Whether the command may be run on a backup.
    pub takes_backup: bool,
    pub terminal: Terminal,
    /// SIGHUP, for a daemon.
    pub hangups: Notify,
    /// The one that the command has last put to the lab.
    pub request: Mutex<Option<RequestId>>,
    /// How far a list of kernels has come.
    pub ladder: Mutex<Option<Ladder>>,
    /// Filled by the first call of `app_at`.
    pub opened: OnceCell<App>,
}

pub fn only_local() -> Error {
    Error::input("that command does not take --remote").hint("run it on the lab's host")
}

impl Session {
    fn root(&self) -> Result<PathBuf> {
        if self.remote.is_some() {
            return Err(only_local());
        }
        let root = self.lab_option.clone().map_or_else(Lab::default_root, Ok)?;
        // Else a mistyped `--lab` would look like a lab that has lost everything.
        if !root.exists() {
            info!("making a new lab in {}", root.display());
        }
        self.require_usable(&root).map(|()| root)
    }

    fn require_usable(&self, root: &Path) -> Result<()> {
        Backup::at(root).filter(|_| !self.takes_backup).map_or(Ok(()), |it| Err(it.refusal()))
    }

    pub fn lab(&self) -> Result<Lab> {
        Lab::open(&self.root()?)
    }

    /// For commands that do no work on the queue.
    pub async fn store(&self) -> Result<(Lab, Store)> {
        let lab = self.lab()?;
        let store = Store::open(&lab.settings.database).await?;
        Ok((lab, store))
    }

    /// With the trees as the lab last fetched them, on whichever host.
    pub async fn app(&self) -> Result<&App> {
        let app = self.app_without_trees().await?;
        app.artifacts().receive_trees().await.map(|()| app)
    }

    /// For commands that read no git, so that their host need not hold the history.
    pub async fn app_without_trees(&self) -> Result<&App> {
        self.app_at(&self.root()?).await
    }

    pub async fn app_at(&self, root: &Path) -> Result<&App> {
        self.require_usable(root)?;
        self.opened.get_or_try_init(|| App::open(root)).await
    }

    pub async fn drain(&self) {
        if let Some(app) = self.opened.get() {
            info!("ending once the running tasks have; a second signal ends them too");
            app.drain().await;
        }
    }

    /// A task that stays queued does no harm, and a lease lapses, so this does not wait for a sick
    /// database.
    pub async fn leave(&self, is_interrupted: bool) {
        if let Some(app) = self.opened.get() {
            if is_interrupted {
                let _ = timeout(PARTING, app.scheduler().withdraw_tasks()).await;
            }
            let _ = timeout(PARTING, app.leases.given_back()).await;
        }
    }
}
