use std::time::Duration;

use slowhound_model::error::Error;
use slowhound_model::finding::{Finding, Shown};
use slowhound_model::id::{FindingId, ReplyId, RequestId, TaskId};
use slowhound_model::message::Message;
use slowhound_model::request::{
    Built, Decision, Kernel, KernelFailure, Run, States, TaskEnd, Work,
};
use slowhound_model::samples;
use slowhound_model::suite::{Metric, Reading};
use slowhound_stats::Better;
use sqlx::Executor;

use crate::Store;
use crate::artifacts::Artifact;
use crate::leases::{Host, Leases};
use crate::mails::{Heading, Mail, MailState, Purpose, StoredMail, Topic};
use crate::replies::{Reply, ReplyState};
use crate::requests::RequestState;
use crate::tasks::{BootRecord, KernelRecord, RunRecord, TaskResult};
use crate::testing::{Cluster, Engine};
use crate::tokens::Role;

crate::on_both_engines!(
    an_unfinished_request_is_resumed_and_a_finished_one_is_asked_anew,
    processes_that_start_together_share_one_request,
    a_result_comes_back_as_it_went_in_and_counts_once,
    a_result_is_stored_whole_or_not_at_all,
    a_second_planner_cannot_write,
    a_change_is_one_finding_and_one_mail,
    a_store_from_a_newer_version_is_refused,
);

const HOSTILE: &str = "'; DROP TABLE tasks; -- é $1";

async fn with_task(store: &Store) -> (RequestId, TaskId) {
    let request = store.open_request(&samples::bisection("1:0", &["a"]), HOSTILE).await.unwrap();
    let work = Work::Boot {
        phase: 0,
        kernels: vec![Kernel::Running],
        cases: vec![],
        seed: u32::MAX,
        machine: 0,
        odds: None,
        counts: false,
    };
    store.add_task(request, 0, &work).await.unwrap();
    let task = store.facts(request).await.unwrap().tasks[0].id;
    assert_eq!(store.open_task(task).await.unwrap(), Some((request, work)));
    (request, task)
}

fn boot(runs: &[Run], failure: Option<KernelFailure>) -> BootRecord {
    let record = |run: &Run| RunRecord {
        raw_output: "a\0b".into(),
        ..RunRecord::bare(run.clone(), "s".into())
    };
    let runs = runs.iter().map(record).collect();
    BootRecord { seconds: 1.5, failure, runs, ..BootRecord::empty(&Kernel::Running, "d".into()) }
}

async fn an_unfinished_request_is_resumed_and_a_finished_one_is_asked_anew(engine: Engine) {
    let (store, request) = (engine.store().await, samples::bisection("1:0 2:1", &["a"]));
    let first = store.open_request(&request, HOSTILE).await.unwrap();
    assert_eq!(store.request(first).await.unwrap(), request);
    store
        .add_decision(first, 0, &Decision::Halt { error: Error::lab("x"), tasks: 0 })
        .await
        .unwrap();
    assert_eq!(store.open_request(&request, "again").await.unwrap(), first);

    store.add_decision(first, 1, &Decision::Finish).await.unwrap();
    let second = store.open_request(&request, "anew").await.unwrap();
    let rows = store.requests_before(RequestId(i64::MAX), None, 5).await.unwrap();
    let seen: Vec<_> = rows.iter().map(|row| (row.id, &*row.title, row.state)).collect();
    assert_eq!(
        seen,
        [(second, "anew", RequestState::Unfinished), (first, HOSTILE, RequestState::Finished)]
    );
    assert_eq!(store.unfinished_requests().await.unwrap().len(), 1);
}

async fn processes_that_start_together_share_one_request(engine: Engine) {
    let start = |_| async {
        let store = engine.store().await;
        store.open_request(&samples::bisection("1:0", &["a"]), "t").await.unwrap()
    };
    let ids = futures::future::join_all((0..6).map(start)).await;
    assert_eq!(ids, [ids[0]; 6]);
}

async fn a_result_comes_back_as_it_went_in_and_counts_once(engine: Engine) {
    let store = engine.store().await;
    let (request, task) = with_task(&store).await;
    let metrics = vec![
        Metric::new(HOSTILE, 0.1 + 0.2, "ns", Better::Lower),
        Metric::new("m", 7.0, "/s", Better::Higher),
    ];
    let runs = [
        Run { case: "a".into(), reading: Reading::of(metrics) },
        Run { case: "b".into(), reading: Reading::skipped("no device") },
    ];
    let failure = KernelFailure { excerpt: "x\ny".into(), log: "l".into(), ..samples::failure() };
    let built = Built { image: "i".into(), seconds: 9.0, missing_options: vec!["CONFIG_X".into()] };
    let result = TaskResult {
        artifacts: Vec::new(),
        end: TaskEnd::Booted,
        kernel: Some(KernelRecord {
            recipe: "recipe".into(),
            kernel: Kernel::of(&"1".into(), 7),
            built: built.clone(),
        }),
        boots: vec![boot(&runs, None), boot(&[], Some(failure.clone()))],
    };
    for _ in 0..2 {
        store.end_task(task, &result).await.unwrap();
    }

    let stored = engine.store().await.facts(request).await.unwrap().tasks.remove(0);
    assert_eq!((stored.end, stored.boots.len()), (Some(TaskEnd::Booted), 2));
    assert_eq!((&stored.boots[0].runs[..], &stored.boots[1].failure), (&runs[..], &Some(failure)));
    assert_eq!(
        store.kernels(&"recipe".into()).await.unwrap(),
        [("1".into(), [(7, built)].into())].into()
    );
    let history =
        store.samples_of("s", States::Fixed).await.unwrap().into_iter().map(|sample| sample.1);
    assert_eq!(history.collect::<Vec<_>>(), runs[0].reading.metrics);
    let series = store.series().await.unwrap().remove(0);
    assert_eq!((&*series.key, &*series.case, series.request), ("s", "a", request));
    assert_eq!(store.open_task(task).await.unwrap(), None);
}

async fn a_result_is_stored_whole_or_not_at_all(engine: Engine) {
    let store = engine.store().await;
    let (request, task) = with_task(&store).await;
    store.pool.execute("DROP TABLE samples").await.unwrap();
    let reading = Reading::of(vec![Metric::new("m", 1.0, "s", Better::Lower)]);
    let boots = vec![boot(&[], None), boot(&[Run { case: "a".into(), reading }], None)];
    assert!(store.end_task(task, &TaskResult { boots, ..TaskEnd::Booted.into() }).await.is_err());

    let boots: i64 =
        sqlx::query_scalar("SELECT COUNT(*) FROM boots").fetch_one(&store.pool).await.unwrap();
    assert_eq!((boots, store.open_task(task).await.unwrap().unwrap().0), (0, request));
}

async fn a_second_planner_cannot_write(engine: Engine) {
    let store = engine.store().await;
    let (request, _) = with_task(&store).await;
    assert!(store.add_task(request, 0, &Work::Survey).await.is_err());
    store.add_decision(request, 0, &Decision::Finish).await.unwrap();
    assert!(store.add_decision(request, 0, &Decision::Finish).await.is_err());
}

async fn a_change_is_one_finding_and_one_mail(engine: Engine) {
    let store = engine.store().await;
    let (id, _) = with_task(&store).await;
    let request = samples::bisection("1:0", &["a", "b"]);
    let finding = |case, commit| {
        Finding::new(&request, Shown::Culprit(samples::culprit(case, "0", &[commit])), vec![])
            .unwrap()
    };
    let first = store.add_finding(id, &finding("a", "1"), None, &[]).await.unwrap();
    assert_eq!(store.add_finding(id, &finding("b", "1"), None, &[]).await.unwrap(), first);
    assert_eq!(
        store.add_finding(id, &finding("a", "2"), None, &[]).await.unwrap(),
        FindingId(first.0 + 1)
    );
    assert_eq!(store.finding(first).await.unwrap().finding, finding("a", "1"));

    let mail = |id: &str| Mail {
        heading: Heading { message_id: id.into(), ..Heading::default() },
        purpose: Purpose::Notice,
        subject: HOSTILE.into(),
        sender: String::new(),
        recipients: vec![],
        message: String::new(),
    };
    let topic = Topic::new(HOSTILE.into(), Some(first), None);
    let stored = store.add_mail(&topic, (MailState::Queued, None), &mail("one")).await.unwrap();
    assert_eq!(store.queued_mails().await.unwrap().len(), 1);
    store.update_mail(&StoredMail { state: MailState::Sent, ..stored }).await.unwrap();
    let again = store.add_mail(&topic, (MailState::Queued, None), &mail("two")).await.unwrap();
    assert_eq!((again.mail, again.state), (mail("one"), MailState::Sent));
    assert!(store.queued_mails().await.unwrap().is_empty());
    assert_eq!(store.mail_with_id("one").await.unwrap().unwrap().id, again.id);
    assert_eq!(store.count_sent(0..i64::MAX).await.unwrap(), 0);

    let message = Message { id: HOSTILE.into(), ..Message::default() };
    let reply = Reply {
        id: ReplyId(0),
        state: ReplyState::New,
        finding: None,
        message,
        proof: None,
        is_approved: false,
        is_unrecorded: true,
        received_at: 0,
        note: String::new(),
    };
    store.put_reply(&reply).await.unwrap();
    assert!(store.put_reply(&reply).await.is_err());
    let reply = store.reply_with_id(HOSTILE).await.unwrap().unwrap();
    store
        .put_reply(&Reply { state: ReplyState::Held, finding: Some(first), ..reply })
        .await
        .unwrap();
    assert!(store.replies(Some(ReplyState::New)).await.unwrap().is_empty());
    assert_eq!(store.replies(None).await.unwrap()[0].finding, Some(first));
    let events = store.count_events().await.unwrap();
    for _ in 0..2 {
        let mut reply = store.reply_with_id(HOSTILE).await.unwrap().unwrap();
        store.record_reply(&mut reply).await.unwrap();
        assert_eq!(store.count_events().await.unwrap(), events + 1);
    }

    store.add_token("ci", Role::Owner, None, "old").await.unwrap();
    assert!(store.add_token("ci", Role::Owner, None, "new").await.is_err());
    store.revoke_token("ci").await.unwrap();
    assert!(store.valid_token("old").await.unwrap().is_none());
    store.add_token("ci", Role::Owner, Some(HOSTILE.into()), "new").await.unwrap();
    assert_eq!(store.valid_token("new").await.unwrap().unwrap().address.unwrap(), HOSTILE);
    assert!(store.valid_token("old").await.unwrap().is_none());
}

async fn a_store_from_a_newer_version_is_refused(engine: Engine) {
    let copy_as_99 = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time) \
                      SELECT 99, description, success, checksum, execution_time FROM _sqlx_migrations WHERE version = 1";
    engine.store().await.pool.execute(copy_as_99).await.unwrap();
    let error = Store::open(&engine.database()).await.err().unwrap();
    assert!(error.message.contains("newer slowhound"), "{error}");
}

fn leases_on(store: &Store, host: &str, locks: &tempfile::TempDir) -> Leases {
    let own = Host { id: host.into(), name: host.into() };
    store.leases(own, locks.path().join(host), Duration::from_secs(3600)).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_that_was_given_up_for_dead_stores_nothing() {
    let (engine, locks) = (Engine::Postgres(Cluster::new()), tempfile::tempdir().unwrap());
    let store = engine.store().await;
    let (here, there) = (leases_on(&store, "here", &locks), leases_on(&store, "there", &locks));
    let (_, task) = with_task(&store).await;
    let stale = here.take("machine").await.unwrap();
    assert!(there.try_take("machine").await.unwrap().is_none());

    store.pool.execute("UPDATE leases SET lapses_at = lapses_at - 3601").await.unwrap();
    assert!(there.holder("machine").await.unwrap().is_none());
    let heir = there.try_take("machine").await.unwrap().unwrap();
    let artifacts = vec![Artifact { name: "boots/1/1".into(), sha256: "0".into(), bytes: 1 }];
    let result = TaskResult { artifacts, ..TaskEnd::Booted.into() };
    assert!(!store.end_task_under(Some(&stale), task, &result).await.unwrap());
    assert!(
        store.open_task(task).await.unwrap().is_some() && !store.has_artifacts().await.unwrap()
    );

    drop(stale);
    here.given_back().await;
    assert_eq!(here.holder("machine").await.unwrap().unwrap().name, "there");
    // One that has only lapsed was nobody else's meanwhile.
    store.pool.execute("UPDATE leases SET lapses_at = 0").await.unwrap();
    assert!(store.end_task_under(Some(&heir), task, &result).await.unwrap());
    assert!(store.open_task(task).await.unwrap().is_none() && store.has_artifacts().await.unwrap());
}
