//! Each of apalis's known traps, on both engines. The long waits are only guards against a hang.

use std::time::Duration;

use slowhound_model::id::TaskId;
use slowhound_model::ticket::Class;
use slowhound_store::testing::Engine;
use sqlx::{query, query_scalar};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::consumer::Delivery;
use super::{MISSED_HEARTBEATS, Queue};
use Event::{Ended, Started};

slowhound_store::on_both_engines!(
    the_most_urgent_task_goes_first,
    a_task_is_queued_once_until_it_is_done_or_withdrawn,
    an_idle_consumer_sees_what_another_process_pushes,
    a_long_task_runs_once_and_its_consumer_hoards_nothing,
    a_dead_consumers_task_is_taken_over_on_its_host_and_on_another,
    a_panic_is_retried_and_a_foreign_entry_is_passed_over,
    a_task_outlives_a_database_outage,
);

/// Tasks from this number up take as many seconds as they are above it.
const SLOW: i64 = 1000;
const PANICS_ONCE: i64 = 13;

#[derive(Debug, PartialEq)]
enum Event {
    Started(TaskId, usize),
    Ended(TaskId),
}

struct Consumer {
    events: UnboundedReceiver<Event>,
    running: JoinSet<()>,
}

async fn open(engine: &Engine, host: &str, heartbeat: u64) -> Queue {
    let silent_for = Duration::from_secs(heartbeat * MISSED_HEARTBEATS as u64);
    Queue::open(&engine.store().await, host.into(), silent_for).await.unwrap()
}

impl Consumer {
    fn of(queue: &Queue) -> Self {
        let (sender, events) = unbounded_channel();
        let handler = move |Delivery { task, number }| {
            let sender = sender.clone();
            async move {
                sender.send(Started(task, number)).unwrap();
                assert!(task.0 != PANICS_ONCE || number > 1, "a panic that the test asked for");
                sleep(Duration::from_secs((task.0 - SLOW).max(0) as u64)).await;
                sender.send(Ended(task)).unwrap();
                Ok(())
            }
        };
        let (queue, mut running) = (queue.clone(), JoinSet::new());
        running.spawn(async move { match queue.consume("q", handler).await {} });
        Self { events, running }
    }

    async fn expect(&mut self, expected: &[Event]) {
        for event in expected {
            let next = timeout(Duration::from_secs(90), self.events.recv()).await;
            assert_eq!(next.expect("nothing happened").as_ref(), Some(event));
        }
    }
}

async fn entries(queue: &Queue, status: &str) -> i64 {
    let count = queue.sql("SELECT COUNT(*) FROM {jobs} WHERE status = $1");
    query_scalar(count).bind(status).fetch_one(&queue.store.pool).await.unwrap()
}

async fn the_most_urgent_task_goes_first(engine: Engine) {
    let queue = open(&engine, "a", 600).await;
    let classes = [Class::Screening, Class::Confirming, Class::Background, Class::Submitted];
    for (task, class) in (1..).zip(classes) {
        queue.ensure("q", TaskId(task), class).await.unwrap();
    }
    let events = [2, 4, 1, 3].map(|task| [Started(TaskId(task), 1), Ended(TaskId(task))]);
    Consumer::of(&queue).expect(events.as_flattened()).await;
}

async fn a_task_is_queued_once_until_it_is_done_or_withdrawn(engine: Engine) {
    let queue = open(&engine, "a", 600).await;
    for (name, task) in [("q", 1), ("q", 1), ("q", 2), ("other", 3)] {
        queue.ensure(name, TaskId(task), Class::Submitted).await.unwrap();
    }
    queue.withdraw(TaskId(2)).await.unwrap();
    assert_eq!(entries(&queue, "Pending").await, 2);

    let mut consumer = Consumer::of(&queue);
    consumer.expect(&[Started(TaskId(1), 1), Ended(TaskId(1))]).await;
    queue.ensure("q", TaskId(4), Class::Submitted).await.unwrap();
    consumer.expect(&[Started(TaskId(4), 1), Ended(TaskId(4))]).await;
    queue.ensure("q", TaskId(1), Class::Submitted).await.unwrap();
    consumer.expect(&[Started(TaskId(1), 1), Ended(TaskId(1))]).await;
}

/// With heartbeats ten minutes apart, only our own wake-ups can pass this.
async fn an_idle_consumer_sees_what_another_process_pushes(engine: Engine) {
    let mut consumer = Consumer::of(&open(&engine, "a", 600).await);
    let planner = open(&engine, "b", 600).await;
    for task in 1..=4 {
        sleep(Duration::from_millis(300)).await;
        planner.ensure("q", TaskId(task), Class::Submitted).await.unwrap();
        consumer.expect(&[Started(TaskId(task), 1), Ended(TaskId(task))]).await;
    }
}

async fn a_long_task_runs_once_and_its_consumer_hoards_nothing(engine: Engine) {
    let queue = open(&engine, "a", 1).await;
    queue.ensure("q", TaskId(SLOW + 9), Class::Submitted).await.unwrap();
    let mut busy = Consumer::of(&queue);
    busy.expect(&[Started(TaskId(SLOW + 9), 1)]).await;
    queue.ensure("q", TaskId(2), Class::Submitted).await.unwrap();
    let mut rival = Consumer::of(&open(&engine, "b", 1).await);
    rival.expect(&[Started(TaskId(2), 1), Ended(TaskId(2))]).await;
    busy.expect(&[Ended(TaskId(SLOW + 9))]).await;
    assert!(rival.events.is_empty());
}

async fn a_dead_consumers_task_is_taken_over_on_its_host_and_on_another(engine: Engine) {
    let task = SLOW + 600;
    open(&engine, "a", 600).await.ensure("q", TaskId(task), Class::Submitted).await.unwrap();
    // The second does not wait for heartbeats to lapse; the third has to.
    for (host, heartbeat, number) in [("a", 600, 1), ("a", 600, 2), ("b", 1, 3)] {
        let mut consumer = Consumer::of(&open(&engine, host, heartbeat).await);
        consumer.expect(&[Started(TaskId(task), number)]).await;
        consumer.running.shutdown().await;
        assert_eq!(consumer.events.recv().await, None, "the handler outlived its consumer");
    }
}

async fn a_panic_is_retried_and_a_foreign_entry_is_passed_over(engine: Engine) {
    let queue = open(&engine, "a", 600).await;
    queue.ensure("q", TaskId(1), Class::Submitted).await.unwrap();
    let spoil = queue.sql("UPDATE {jobs} SET job = $1");
    query(spoil).bind(&b"{\"kind\": \"unknown\"}"[..]).execute(&queue.store.pool).await.unwrap();
    let task = TaskId(PANICS_ONCE);
    queue.ensure("q", task, Class::Submitted).await.unwrap();
    Consumer::of(&queue).expect(&[Started(task, 1), Started(task, 2), Ended(task)]).await;
}

async fn a_task_outlives_a_database_outage(mut engine: Engine) {
    let queue = open(&engine, "a", 1).await;
    queue.ensure("q", TaskId(SLOW + 6), Class::Submitted).await.unwrap();
    let mut consumer = Consumer::of(&queue);
    consumer.expect(&[Started(TaskId(SLOW + 6), 1)]).await;
    match &mut engine {
        Engine::Postgres(cluster) => {
            cluster.stop();
            sleep(Duration::from_secs(2)).await;
            cluster.start();
        }
        Engine::Sqlite(_) => {
            query("ALTER TABLE Workers RENAME TO away").execute(&queue.store.pool).await.unwrap();
            sleep(Duration::from_secs(3)).await;
            query("ALTER TABLE away RENAME TO Workers").execute(&queue.store.pool).await.unwrap();
        }
    }
    consumer.expect(&[Ended(TaskId(SLOW + 6))]).await;
    // Its acknowledgement may have been lost, and then it would rightly be delivered again.
    queue.withdraw(TaskId(SLOW + 6)).await.unwrap();
    queue.ensure("q", TaskId(2), Class::Submitted).await.unwrap();
    let delivered = async { while consumer.events.recv().await.unwrap() != Ended(TaskId(2)) {} };
    timeout(Duration::from_secs(90), delivered).await.unwrap();
}
