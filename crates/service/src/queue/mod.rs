//! The task queue: apalis, on the store's database. Nothing else touches apalis.
//!
//! An entry is only a task's id. The store's `tasks` table is the truth, and the planner puts an
//! open task back whenever the queue has lost it. Delivery is at least once.

mod consumer;
mod executor;
mod watcher;

use std::time::Duration;

use apalis::prelude::{FetchById, Filter, ListTasks, Status, TaskBuilder};
use apalis_postgres::PostgresStorage;
use apalis_sqlite::SqliteStorage;
use slowhound_model::error::{Context, Result};
use slowhound_model::id::TaskId;
use slowhound_model::ticket::Class;
use slowhound_os::clock::{self, MINUTE};
use slowhound_store::{BUSY_TIMEOUT, Database, Queried, Store};
use sqlx::pool::PoolOptions;
use sqlx::postgres::PgPool;
use sqlx::sqlite::{SqliteConnectOptions, SqlitePool, SqliteSynchronous};
use sqlx::{AssertSqlSafe, query};
use tokio::sync::watch;

pub use consumer::Delivery;
pub use executor::Executor;
pub use watcher::TaskWatcher;

/// After this many deliveries of one entry, its task is taken to be what kills the worker.
pub const MAX_DELIVERIES: usize = 5;

const READING: &str = "cannot read the queue";

#[derive(Clone)]
pub struct Queue {
    store: Store,
    pool: Pool,
    /// Wakes this process's consumers, so that they need not wait for their next look.
    pushed: watch::Sender<()>,
    /// A consumer that misses six of these loses its task.
    heartbeat: Duration,
    /// Starts the name of every consumer of this lab on this host.
    host: String,
}

/// apalis cannot use the store's own pool.
#[derive(Clone)]
enum Pool {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

impl Queue {
    /// `host` must differ between any two places that do not share their lock files. A consumer
    /// that is `silent_for` so long loses its task.
    pub async fn open(store: &Store, host: String, silent_for: Duration) -> Result<Self> {
        const PREPARING: &str = "cannot prepare the queue";
        let _lock = store.database.migration_lock().await?;
        let pool = match &store.database {
            Database::Sqlite(path) => {
                let options = SqliteConnectOptions::new()
                    .filename(path)
                    .busy_timeout(BUSY_TIMEOUT)
                    .synchronous(SqliteSynchronous::Normal);
                let pool = pool_options().connect_with(options).await.or_db()?;
                // apalis's own `setup` would share our migrations' table, and turn syncing off.
                let mut migrator = SqliteStorage::migrations();
                migrator.dangerous_set_table_name("_apalis_migrations");
                migrator.run(&pool).await.or_lab(PREPARING)?;
                Pool::Sqlite(pool)
            }
            Database::Postgres(_) => {
                let pool = pool_options().connect(&store.database.url()).await.or_db()?;
                PostgresStorage::setup(&pool).await.or_lab(PREPARING)?;
                Pool::Postgres(pool)
            }
        };
        let (pushed, heartbeat) = (watch::Sender::new(()), silent_for / MISSED_HEARTBEATS as u32);
        Ok(Self { store: store.clone(), pool, pushed, heartbeat, host })
    }

    /// For what apalis cannot do: to delete an entry, and to free one that is running. `{jobs}` in
    /// the text stands for its table.
    fn sql(&self, text: &'static str) -> AssertSqlSafe<String> {
        let table = match self.pool {
            Pool::Sqlite(_) => "Jobs",
            Pool::Postgres(_) => "apalis.jobs",
        };
        AssertSqlSafe(text.replace("{jobs}", table))
    }

    /// Puts the task on the named queue, unless it is waiting or running there.
    pub async fn ensure(&self, name: &str, task: TaskId, class: Class) -> Result<()> {
        let is_live = |it| matches!(it, Status::Pending | Status::Queued | Status::Running);
        if self.status_of(task).await?.is_some_and(is_live) {
            return Ok(());
        }
        // apalis never frees a key, or deletes an entry, by itself.
        let prune = self.sql(
            "DELETE FROM {jobs} WHERE job_type = $1 \
             AND (status IN ('Done', 'Killed') OR (status = 'Failed' AND attempts >= max_attempts))",
        );
        query(prune).bind(name).execute(&self.store.pool).await.or_db()?;
        if self.holds(task).await? {
            return Ok(());
        }
        const PUSHING: &str = "cannot queue a task";
        // The sooner it is due, the higher. PostgreSQL's column has 32 bits, hence the minutes.
        let due = clock::now() / MINUTE + class.patience();
        let priority = usize::try_from(i64::from(i32::MAX) - due).unwrap_or_default();
        let key = task.to_string();
        let entry = TaskBuilder::new(key.clone().into_bytes()).idempotency_key(&key);
        let entry = entry.task_id(entry_id(task)?).priority(priority).build();
        match &self.pool {
            Pool::Sqlite(pool) => {
                let connection = &mut *pool.acquire().await.or_db()?;
                let pushed = apalis_sqlite::queries::push_tasks(connection, name, &[entry]).await;
                pushed.or_lab(PUSHING)?;
            }
            Pool::Postgres(pool) => {
                let connection = &mut *pool.acquire().await.or_db()?;
                match apalis_postgres::queries::push_tasks(connection, name, vec![entry]).await {
                    // The key is taken, which SQLite's statement passes over by itself.
                    Err(apalis_postgres::Error::Database(sqlx::Error::Database(it)))
                        if it.is_unique_violation() => {}
                    pushed => pushed.or_lab(PUSHING)?,
                }
            }
        }
        self.pushed.send_replace(());
        Ok(())
    }

    async fn status_of(&self, task: TaskId) -> Result<Option<Status>> {
        let id = entry_id(task)?;
        let entry = match &self.pool {
            Pool::Sqlite(pool) => {
                SqliteStorage::<()>::new(pool).fetch_by_id(&id).await.or_lab(READING)?
            }
            Pool::Postgres(pool) => {
                PostgresStorage::<()>::new(pool).fetch_by_id(&id).await.or_lab(READING)?
            }
        };
        Ok(entry.map(|it| it.status()))
    }

    pub async fn holds(&self, task: TaskId) -> Result<bool> {
        Ok(self.status_of(task).await?.is_some())
    }

    pub async fn has_waiting(&self, name: &str) -> Result<bool> {
        let first = &Filter { status: Some(Status::Pending), page: 1, page_size: Some(1) };
        let entries = match &self.pool {
            Pool::Sqlite(pool) => {
                let config = apalis_sqlite::Config::default().queue(name);
                let storage = SqliteStorage::<()>::new(pool).with_config(config);
                storage.list_tasks(first).await.or_lab(READING)?
            }
            Pool::Postgres(pool) => {
                let config = apalis_postgres::Config::default().queue(name);
                let storage = PostgresStorage::<()>::new(pool).with_config(config);
                storage.list_tasks(first).await.or_lab(READING)?
            }
        };
        Ok(!entries.is_empty())
    }

    /// Takes the task off its queue, so that no other command's worker starts on it.
    pub async fn withdraw(&self, task: TaskId) -> Result<()> {
        let delete = self.sql("DELETE FROM {jobs} WHERE idempotency_key = $1");
        query(delete).bind(task.to_string()).execute(&self.store.pool).await.or_db()?;
        Ok(())
    }

    /// Frees what an earlier consumer on this host was running, without waiting for its
    /// heartbeats to lapse. The caller must be the host's only consumer of the queue.
    async fn reclaim(&self, name: &str) -> Result<()> {
        self.free(name, format!("{}-%", self.host)).await
    }

    /// The same for the consumers of all hosts. The caller must have just taken the queue's executor.
    pub async fn take_over(&self, name: &str) -> Result<()> {
        self.free(name, "%".to_owned()).await
    }

    async fn free(&self, name: &str, consumers: String) -> Result<()> {
        let update = self.sql(
            "UPDATE {jobs} SET status = 'Pending', lock_by = NULL, lock_at = NULL, \
             attempts = attempts + 1 \
             WHERE job_type = $1 AND status IN ('Queued', 'Running') AND lock_by LIKE $2",
        );
        query(update).bind(name).bind(consumers).execute(&self.store.pool).await.or_db()?;
        Ok(())
    }
}

fn pool_options<Engine: sqlx::Database>() -> PoolOptions<Engine> {
    PoolOptions::new().max_connections(4)
}

/// apalis finds an entry only by its id, a ULID, and any 26 digits are one.
fn entry_id(task: TaskId) -> Result<apalis::prelude::TaskId> {
    format!("{:026}", task.0).parse().or_lab("cannot name a queue's entry")
}

pub const MISSED_HEARTBEATS: usize = 6;

#[cfg(test)]
mod tests;
