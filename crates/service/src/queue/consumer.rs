//! Takes entries off one queue, one at a time, for as long as it is polled.
//!
//! apalis's defaults run long tasks twice, strand some, and sleep through new work. Each
//! departure from them is explained where it is made.

use std::convert::Infallible;
use std::pin::pin;
use std::task::{Context, Poll};
use std::time::Duration;

use apalis::prelude::*;
use apalis_core::backend::ext::poll_strategy::{PollSnapshot, PollStrategy};
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use slowhound_model::error::{Context as _, Error, Result};
use slowhound_model::id::TaskId;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::{MISSED_HEARTBEATS, Pool, Queue};

/// How soon an entry from another process is seen.
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// After this many looks in vain, a consumer looks less often, so that an idle lab costs nothing.
const LOOKS_UNTIL_IDLE: u32 = 120;
const LOOK_WHILE_IDLE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug)]
pub struct Delivery {
    pub task: TaskId,
    /// Counted from 1.
    pub number: usize,
}

/// apalis's own strategies do not register their waker again after they fire.
struct Wakeups(BoxStream<'static, ()>);

impl PollStrategy for Wakeups {
    fn poll_drive(&mut self, context: &mut Context<'_>, _: &PollSnapshot) -> Poll<Option<()>> {
        while let Poll::Ready(Some(())) = self.0.poll_next_unpin(context) {}
        Poll::Pending
    }
}

impl Queue {
    /// The caller must be this host's only consumer of the queue. Dropping the future drops
    /// the handler that is running.
    pub async fn consume<H, F>(&self, name: &str, handler: H) -> Infallible
    where
        H: Fn(Delivery) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Result<()>> + Send + 'static,
    {
        loop {
            if let Err(error) = self.consume_until_error(name, handler.clone()).await {
                warn!("the queue {name} is starting again: {error}");
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    async fn consume_until_error<H, F>(&self, name: &str, handler: H) -> Result<()>
    where
        H: Fn(Delivery) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.reclaim(name).await?;
        // A name that is used again would keep a dead consumer's task alive.
        let context = WorkerContext::new(&format!("{}-{:016x}", self.host, rand::random::<u64>()));
        let wakeups =
            stream::unfold((self.pushed.subscribe(), 0), |(mut pushed, looks)| async move {
                let pause = if looks < LOOKS_UNTIL_IDLE { LOOK_EVERY } else { LOOK_WHILE_IDLE };
                let is_busy = timeout(pause, pushed.changed()).await.is_ok();
                Some(((), (pushed, if is_busy { 0 } else { looks.saturating_add(1) })))
            });
        let pushed = self.pushed.clone();
        // Any JSON is taken, since an entry that fails to decode would end the consumer.
        let service = move |entry: serde_json::Value, attempt: Attempt| {
            let delivery =
                entry.as_i64().map(TaskId).map(|task| Delivery { task, number: attempt.current() });
            let (work, pushed) = (delivery.map(&handler), pushed.clone());
            async move {
                // In a task of its own, a handler that blocks or panics spares the heartbeat.
                let mut running = JoinSet::new();
                running.extend(work);
                let ended = running.join_next().await;
                // A task's successor is on its way.
                pushed.send_replace(());
                match ended {
                    Some(joined) => joined.or_lab("a worker failed")?,
                    None => Ok::<(), Error>(()),
                }
            }
        };

        macro_rules! run {
            ($backend:ident :: $storage:ident, $pool:expr) => {{
                // With a larger batch, entries wait in a buffer while no heartbeat is sent.
                let config = $backend::Config::default()
                    .queue(name)
                    .batch_size(1)
                    .heartbeat_interval(self.heartbeat)
                    .missed_heartbeats(MISSED_HEARTBEATS);
                let storage =
                    $backend::$storage::<serde_json::Value>::new($pool).with_config(config);
                let backend = storage.poll_with_strategy(Wakeups(wakeups.boxed()));
                let worker = WorkerBuilder::new(context.clone()).backend(backend).concurrency(1);
                worker.build(service).stream().map(|event| event.map(drop)).boxed()
            }};
        }
        let mut events = match &self.pool {
            Pool::Sqlite(pool) => run!(apalis_sqlite::SqliteStorage, pool),
            Pool::Postgres(pool) => run!(apalis_postgres::PostgresStorage, pool),
        };

        // apalis's `run` would drop a running task at the first database error. This lets it
        // finish, with heartbeats of our own, since a stopping worker sends none.
        let mut outcome = Ok(());
        let mut heartbeats = pin!(self.keep_alive(name, &context));
        loop {
            let event = tokio::select! {
                event = events.next() => event,
                never = &mut heartbeats => match never {},
            };
            match event {
                None => return outcome,
                Some(Ok(())) => continue,
                Some(Err(cause)) => outcome = Err(cause).or_lab("the database failed"),
            }
            if context.task_count() == 0 {
                return outcome;
            }
            let _ = context.stop();
            sleep(Duration::from_millis(100)).await;
        }
    }

    async fn keep_alive(&self, name: &str, context: &WorkerContext) -> Infallible {
        loop {
            sleep(self.heartbeat).await;
            match &self.pool {
                Pool::Sqlite(pool) => {
                    let config = apalis_sqlite::Config::default().queue(name);
                    let _ = apalis_sqlite::queries::keep_alive(pool, &config, context).await;
                }
                Pool::Postgres(pool) => {
                    if let Ok(mut connection) = pool.acquire().await {
                        let _ =
                            apalis_postgres::queries::keep_alive(&mut *connection, name, context)
                                .await;
                    }
                }
            }
        }
    }
}
