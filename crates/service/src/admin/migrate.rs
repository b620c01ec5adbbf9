//! Moves a lab from SQLite into PostgreSQL.

use std::fs;

use slowhound_model::error::{Error, Result};
use slowhound_os::process::Lock;
use slowhound_store::{Database, LEAD, Store};

use super::Admin;
use crate::queue::Queue;

pub struct Moved {
    /// By table.
    pub rows: Vec<(&'static str, i64)>,
    pub artifacts: usize,
}

impl Admin<'_> {
    /// The settings change last, so the lab stays as it was unless all has arrived.
    pub async fn move_to(&self, url: &str) -> Result<Moved> {
        if let Database::Postgres(_) = self.store.database {
            let name = self.store.database.describe();
            return Err(Error::input(format!("the lab is in PostgreSQL already, at {name}")));
        }
        let (settings, database) = self.lab.settings_with_database(url)?;
        let in_use = || {
            Error::lab("the lab is in use")
                .hint("stop `serve`, the workers and other commands first")
        };
        let _lead = self.leases.try_take(LEAD).await?.ok_or_else(in_use)?;
        for entry in fs::read_dir(self.lab.locks()).into_iter().flatten().flatten() {
            Lock::try_exclusive(&entry.path())?.ok_or_else(in_use)?;
        }
        let target = Store::open(&database).await?;
        // Its extensions may be missing, which is better known before anything is copied.
        Queue::open(&target, String::new(), self.lab.settings.lease).await?;
        let artifacts = self.artifacts.share_state().await?;
        let rows = self.store.copy_to(&target).await?;
        self.lab
            .replace_settings(&settings)
            .map_err(|error| error.hint("all is copied; set `database` by hand"))?;
        Ok(Moved { rows, artifacts })
    }
}
