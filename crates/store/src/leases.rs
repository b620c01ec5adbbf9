//! Rights that one process has at a time: to plan, to hold an executor, to send mail.
//!
//! On one host a file lock settles that. PostgreSQL may serve many, so there a right is also a row
//! that lapses unless it is renewed. Only the database's clock judges that.

use std::future::pending;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use slowhound_model::error::Result;
use slowhound_os::process::Lock;
use sqlx::{AnyConnection, AnyPool, query, query_as, query_scalar};
use tokio::sync::{OwnedRwLockReadGuard, RwLock, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::{Database, Queried, Store};

/// That of the process which plans for the watched trees.
pub const LEAD: &str = "serve";

const RENEWALS_PER_TERM: u32 = 6;

/// A host, with one directory of the lab on it.
#[derive(Clone)]
pub struct Host {
    /// Differs between any two places that do not share their lock files.
    pub id: String,
    pub name: String,
}

#[derive(Clone)]
pub struct Leases {
    pub host: Host,
    database: Database,
    locks: PathBuf,
    /// None on SQLite. It is not the store's, so that a busy process still renews in time.
    pool: Option<AnyPool>,
    term: Duration,
    /// Held shared until a row has been given back.
    outstanding: Arc<RwLock<()>>,
}

pub struct Lease {
    _on_this_host: Lock,
    row: Option<(Row, watch::Receiver<LeaseState>)>,
}

#[derive(Clone)]
struct Row {
    name: String,
    /// New with each taking.
    token: i64,
}

#[derive(Clone, Copy, PartialEq)]
enum LeaseState {
    /// Well before the row lapses, so that its holder has stopped by the time another starts.
    SureUntil(Instant),
    Lost,
}

macro_rules! with_now {
    ($before:literal now $after:literal) => {
        concat!($before, " EXTRACT(EPOCH FROM clock_timestamp())::DOUBLE PRECISION ", $after)
    };
}

impl Store {
    pub fn leases(&self, host: Host, locks: PathBuf, term: Duration) -> Result<Leases> {
        let pool = match &self.database {
            Database::Sqlite(_) => None,
            Database::Postgres(_) => {
                let options = self.database.pool_options().max_connections(2);
                Some(options.connect_lazy(&self.database.url()).or_db()?)
            }
        };
        let (database, outstanding) = (self.database.clone(), Arc::default());
        Ok(Leases { host, database, locks, pool, term, outstanding })
    }
}

impl Database {
    /// The file that is locked with a lease.
    pub fn lock_of(&self, name: &str, locks: &std::path::Path) -> PathBuf {
        match self {
            // Two labs may name one file.
            Self::Sqlite(path) if name == LEAD => path.with_added_extension("lead"),
            _ => locks.join(name),
        }
    }
}

impl Leases {
    pub fn span_hosts(&self) -> bool {
        self.pool.is_some()
    }

    fn path_of(&self, name: &str) -> PathBuf {
        self.database.lock_of(name, &self.locks)
    }

    /// None if another process has it.
    pub async fn try_take(&self, name: &str) -> Result<Option<Lease>> {
        match Lock::try_exclusive(&self.path_of(name))? {
            Some(lock) => Ok(self.claim(name, lock).await?.ok()),
            None => Ok(None),
        }
    }

    /// Waits its turn.
    pub async fn take(&self, name: &str) -> Result<Lease> {
        let mut lock = Lock::exclusive(&self.path_of(name)).await?;
        let mut pause = Duration::from_millis(50);
        loop {
            match self.claim(name, lock).await? {
                Ok(lease) => return Ok(lease),
                Err(unused) => lock = unused,
            }
            sleep(pause).await;
            pause = (2 * pause).min(self.term / (2 * RENEWALS_PER_TERM));
        }
    }

    /// The file lock proves that an earlier holder on this host has gone, so its row need not lapse.
    async fn claim(&self, name: &str, lock: Lock) -> Result<Result<Lease, Lock>> {
        let Some(pool) = &self.pool else {
            return Ok(Ok(Lease { _on_this_host: lock, row: None }));
        };
        let (row, asked_at) = (Row { name: name.into(), token: rand::random() }, Instant::now());
        let claim = query(with_now!(
            "INSERT INTO leases (name, token, host, host_name, lapses_at) VALUES ($1, $2, $3, $4, $5 +"
            now
            ") ON CONFLICT (name) DO UPDATE \
             SET token = $2, host = $3, host_name = $4, lapses_at = excluded.lapses_at \
             WHERE leases.host = $3 OR leases.lapses_at < excluded.lapses_at - $5"
        ));
        let claim = claim.bind(name).bind(row.token).bind(&self.host.id).bind(&self.host.name);
        if claim.bind(self.term.as_secs_f64()).execute(pool).await.or_db()?.rows_affected() == 0 {
            return Ok(Err(lock));
        }
        let (standing, seen) = watch::channel(LeaseState::renewed(asked_at, self.term));
        let outstanding = Arc::clone(&self.outstanding).read_owned().await;
        tokio::spawn(row.clone().keep(pool.clone(), self.term, standing, outstanding));
        Ok(Ok(Lease { _on_this_host: lock, row: Some((row, seen)) }))
    }

    pub async fn holder(&self, name: &str) -> Result<Option<Host>> {
        let Some(pool) = &self.pool else {
            let is_free = Lock::try_exclusive(&self.path_of(name))?.is_some();
            return Ok((!is_free).then(|| self.host.clone()));
        };
        let select = query_as(
            with_now!("SELECT host, host_name FROM leases WHERE name = $1 AND lapses_at >=" now ""),
        );
        let row: Option<(String, String)> = select.bind(name).fetch_optional(pool).await.or_db()?;
        Ok(row.map(|(id, name)| Host { id, name }))
    }

    /// The name of one that holds anything.
    pub async fn other_host(&self) -> Result<Option<String>> {
        let Some(pool) = &self.pool else { return Ok(None) };
        let select = query_scalar(
            with_now!("SELECT host_name FROM leases WHERE host <> $1 AND lapses_at >=" now "LIMIT 1"),
        );
        select.bind(&self.host.id).fetch_optional(pool).await.or_db()
    }

    /// For a process that has dropped its leases and is about to end, so that no other host has to
    /// wait for them to lapse.
    pub async fn given_back(&self) {
        drop(self.outstanding.write().await);
    }
}

impl LeaseState {
    fn renewed(asked_at: Instant, term: Duration) -> Self {
        Self::SureUntil(asked_at + term * 2 / 3)
    }

    fn is_sure(self) -> bool {
        matches!(self, Self::SureUntil(time) if Instant::now() < time)
    }
}

impl Row {
    /// Until its lease is dropped or lost. One that has lapsed is renewed too, if nobody took it.
    async fn keep(
        self,
        pool: AnyPool,
        term: Duration,
        standing: watch::Sender<LeaseState>,
        _outstanding: OwnedRwLockReadGuard<()>,
    ) {
        let pause = term / RENEWALS_PER_TERM;
        while timeout(pause, standing.closed()).await.is_err() {
            let asked_at = Instant::now();
            let renew = query(
                with_now!("UPDATE leases SET lapses_at = $3 +" now "WHERE name = $1 AND token = $2"),
            );
            let renew = renew.bind(&self.name).bind(self.token).bind(term.as_secs_f64());
            match timeout(2 * pause, renew.execute(&pool)).await {
                Ok(Ok(done)) if done.rows_affected() == 0 => {
                    standing.send_replace(LeaseState::Lost);
                    return;
                }
                Ok(Ok(_)) => _ = standing.send_replace(LeaseState::renewed(asked_at, term)),
                Ok(Err(_)) | Err(_) => {}
            }
        }
        let delete = query("DELETE FROM leases WHERE name = $1 AND token = $2");
        let _ = timeout(term, delete.bind(&self.name).bind(self.token).execute(&pool)).await;
    }
}

impl Lease {
    /// Ends once nobody else can have it.
    pub async fn sure(&self) {
        if self.row.is_some() {
            self.reaches(LeaseState::is_sure).await;
        }
    }

    /// Ends once another has taken it.
    pub async fn lost(&self) {
        self.reaches(|standing| standing == LeaseState::Lost).await;
    }

    /// Ends once it has gone unrenewed for so long that another may soon take it.
    pub async fn in_doubt(&self) {
        let Some((_, standing)) = &self.row else { return pending().await };
        loop {
            let latest = *standing.borrow();
            match latest {
                LeaseState::SureUntil(time) if latest.is_sure() => {
                    let _ = timeout_at(time, self.lost()).await;
                }
                _ => return,
            }
        }
    }

    async fn reaches(&self, is_wanted: impl Fn(LeaseState) -> bool) {
        if let Some((_, standing)) = &self.row
            && standing.clone().wait_for(|it| is_wanted(*it)).await.is_ok()
        {
            return;
        }
        pending().await
    }

    /// Whether nobody has taken it since. If so, nobody can until the transaction has ended.
    pub(super) async fn holds_through(&self, transaction: &mut AnyConnection) -> Result<bool> {
        let Some((row, _)) = &self.row else { return Ok(true) };
        let select = query("SELECT token FROM leases WHERE name = $1 AND token = $2 FOR SHARE");
        let held = select.bind(&row.name).bind(row.token).fetch_optional(transaction).await;
        Ok(held.or_db()?.is_some())
    }
}
