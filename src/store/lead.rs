//! The right to plan for the watched trees, which one process has at a time.

use std::path::Path;

use sqlx::{AnyConnection, Connection, query_scalar};

use super::{Database, Store};
use crate::error::Result;
use crate::process::Lock;

/// Any number will do that no other program on the database locks.
const ADVISORY_KEY: i64 = 0x736c_6f77_686f_756e;

pub struct Lead {
    _on_this_host: Lock,
    /// PostgreSQL frees its lock when this closes, however its process dies.
    session: Option<AnyConnection>,
}

impl Store {
    /// None if another process has it.
    pub async fn try_to_lead(&self, lock: &Path) -> Result<Option<Lead>> {
        let lock = match &self.database {
            // Two labs may name one file.
            Database::Sqlite(path) => &path.with_added_extension("lead"),
            Database::Postgres(_) => lock,
        };
        let Some(lock) = Lock::try_exclusive(lock)? else {
            return Ok(None);
        };
        let mut lead = Lead { _on_this_host: lock, session: None };
        if let Database::Postgres(_) = self.database {
            let session = lead.session.insert(self.pool.acquire().await?.detach());
            let claim = query_scalar("SELECT pg_try_advisory_lock($1)").bind(ADVISORY_KEY);
            let has_won: bool = claim.fetch_one(session).await?;
            return Ok(has_won.then_some(lead));
        }
        Ok(Some(lead))
    }
}

impl Lead {
    /// It is lost when the database restarts, and another process may then have taken it.
    pub async fn is_lost(&mut self) -> bool {
        match &mut self.session {
            Some(session) => session.ping().await.is_err(),
            None => false,
        }
    }
}
