//! Which of the lab's hosts this is.

use std::fs;
use std::io::{ErrorKind, Write};

use slowhound_model::error::{Context, Result};
use slowhound_model::{digest, text};
use slowhound_os::process::Lock;
use slowhound_store::{Database, Host};

use super::Lab;

impl Lab {
    /// Containers may share a host name and a path, and cloned disks a file, so all three count.
    pub fn host(&self) -> Result<Host> {
        let name = text::one_line(&rustix::system::uname().nodename().to_string_lossy());
        let salt = match self.settings.database {
            Database::Sqlite(_) => Vec::new(),
            Database::Postgres(_) => self.salt()?,
        };
        Ok(Host { id: digest::of_value(&(&name, &self.root, salt)).to_string(), name })
    }

    fn salt(&self) -> Result<Vec<u8>> {
        let path = self.state().join("host");
        let create = || {
            let mut fresh = tempfile::NamedTempFile::new_in(self.state())?;
            writeln!(fresh, "{:032x}", rand::random::<u128>())?;
            match fresh.persist_noclobber(&path) {
                Err(lost) if lost.error.kind() != ErrorKind::AlreadyExists => Err(lost.error),
                _ => fs::read(&path),
            }
        };
        fs::read(&path).or_else(|_| create()).or_lab_at("write", &path)
    }

    /// For builds, counted boots and work on git, which may run side by side. A holder must not ask
    /// for it again.
    pub async fn share_host(&self) -> Result<Lock> {
        let _first_in_line = self.queue_up().await?;
        Lock::shared(&self.lock_path("host")).await
    }

    pub(crate) async fn own_host(&self) -> Result<Lock> {
        let _first_in_line = self.queue_up().await?;
        Lock::exclusive(&self.lock_path("host")).await
    }

    /// Whoever waits for the host holds this, so sharers cannot keep an owner out for ever.
    async fn queue_up(&self) -> Result<Lock> {
        Lock::exclusive(&self.lock_path("host-turn")).await
    }

    pub(crate) fn shares(&self) -> bool {
        self.settings.objects.is_some()
    }
}
