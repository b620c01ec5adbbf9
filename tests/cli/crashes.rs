//! Nothing is lost and nothing is done twice, whatever befalls `serve`.

use std::collections::BTreeSet;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rustix::process::Signal;
use serde_json::json;

use crate::support::smtp::Server;
use crate::support::watching::column;
use crate::support::{Background, Lab, list, processes_of, wait_for};

/// A regression on one branch, and a broken build on another.
struct Run {
    lab: Lab,
    server: Server,
    culprits: BTreeSet<String>,
}

impl Run {
    fn new() -> Self {
        let (lab, server) = (Lab::watching(""), Server::stopped().start());
        let mail = format!("mail: {{{}, send: automatic}}\n", server.setting());
        lab.watch("branches: [master, work]", &mail);
        let repository = &lab.repository;
        repository.harmless("a", 2);
        repository.git(&["branch", "work"]);
        let slow = repository.slow_down("slow", "pipe", 100);
        repository.harmless("b", 2);
        repository.git(&["checkout", "work"]);
        let broken = repository.commit_file("oops", "broken", "x");
        repository.harmless("c", 1);
        Self { lab, server, culprits: [slow, broken].into() }
    }

    /// Returns how many runs were made and not stored, and how many mails were sent again.
    #[track_caller]
    fn assert_whole(&self) -> (usize, usize) {
        let (lab, findings) = (&self.lab, json!(self.lab.findings()));
        let found: Vec<String> =
            column(&findings, "commit").into_iter().map(str::to_owned).collect();
        assert_eq!((BTreeSet::from_iter(found.clone()), found.len()), (self.culprits.clone(), 2));
        for finding in list(&findings) {
            assert_eq!(column(&finding["history"], "event"), ["found"], "{findings}");
        }

        let (outbox, received) = (lab.mails(), self.server.received());
        assert_eq!(column(&outbox, "state"), ["sent"; 2]);
        let times = |id: &&str| received.iter().filter(|mail| mail.contains(id)).count();
        let copies: Vec<usize> = column(&outbox, "message_id").iter().map(times).collect();
        assert!(!copies.contains(&0) && copies.iter().sum::<usize>() == received.len());

        assert_eq!(lab.sql("PRAGMA integrity_check"), "ok");
        let odd_tasks = "SELECT COUNT(*) FROM tasks t JOIN task_ends e ON e.task_id = t.id WHERE e.body LIKE '%booted%' \
                         AND json_array_length(t.body, '$.kernels') != (SELECT COUNT(*) FROM boots WHERE task_id = t.id)";
        assert_eq!(lab.sql(odd_tasks), "0");
        assert_eq!(lab.sql("SELECT COUNT(*) FROM requests WHERE title LIKE 'bisect%'"), "2");
        // Each run prints its process's id, so one that is stored twice would show.
        assert_eq!(lab.sql("SELECT COUNT(*) - COUNT(DISTINCT raw_output) FROM runs"), "0");
        let stored: usize = lab.sql("SELECT COUNT(*) FROM samples").parse().unwrap();
        (lab.lines_of("runs").len().checked_sub(stored).unwrap(), received.len() - 2)
    }
}

/// Kills one run at this share of the time that a whole one takes. None if it had ended by then.
fn killed_at(share: f64, whole: Duration) -> Option<(usize, usize)> {
    let run = Run::new();
    let serve = run.lab.start("serve --once");
    thread::sleep(whole.mul_f64(share));
    if serve.end_with(Signal::KILL).status == 0 {
        return None;
    }
    wait_for("its processes to end", || processes_of(&run.lab).is_empty().then_some(()));
    let samples = "SELECT GROUP_CONCAT(id || ' ' || value, ';') FROM samples";
    let has_tables =
        run.lab.sql("SELECT COUNT(*) FROM sqlite_master WHERE name = 'samples'") == "1";
    let kept = if has_tables { run.lab.sql(samples) } else { String::new() };

    run.lab.serve();
    assert!(run.lab.sql(samples).starts_with(&kept));
    let (unstored, resent) = run.assert_whole();
    // One task was under way: a boot of three cases, or a pair.
    assert!(unstored <= 3 && resent <= 1, "{unstored} runs lost, {resent} mails resent");
    Some((unstored, resent))
}

fn survives_kills(count: usize) {
    let (run, mut rng) = (Run::new(), StdRng::seed_from_u64(9));
    let started = Instant::now();
    run.lab.serve();
    let whole = started.elapsed();
    assert_eq!(run.assert_whole(), (0, 0));
    let costs = (0..).filter_map(|_| killed_at(rng.random(), whole)).take(count);
    let (unstored, resent) = costs.fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
    eprintln!("FIGURE {count} kills: {unstored} runs repeated, {resent} mails resent");
}

#[test]
fn five_kills_at_random_moments_change_nothing() {
    survives_kills(5);
}

#[test]
#[ignore = "takes a hundred whole runs"]
fn a_hundred_kills_at_random_moments_change_nothing() {
    survives_kills(100);
}

#[test]
fn a_mail_whose_fate_is_unknown_is_sent_again_as_the_same_mail() {
    let run = Run::new();
    run.lab.serve();
    // As after a kill between the server's answer and the store's write.
    let delivery = "json_set(delivery, '$.reached', json('[]'), '$.sent_at', NULL, '$.may_have_left', json('true'))";
    run.lab.sql(&format!("UPDATE mails SET state = 'queued', delivery = {delivery} WHERE id = 1"));
    run.lab.serve();
    assert_eq!(run.assert_whole(), (0, 1));
}

#[test]
fn sigterm_waits_for_the_mail_that_is_being_sent() {
    let run = Run::new();
    fs::write(run.server.file("slow"), "").unwrap();
    let daemon = run.lab.daemon("");
    wait_for("a mail", || run.server.received().pop());
    daemon.signal(Signal::TERM);
    run.lab.await_log("ending once", 1);
    // Long enough for the running task to end.
    thread::sleep(Duration::from_secs(1));
    fs::remove_file(run.server.file("slow")).unwrap();
    assert_eq!(daemon.finish().status, 0);
    run.lab.serve();
    assert_eq!(run.assert_whole(), (0, 0));
}

fn outlasts_a_lock(seconds: u64) {
    let run = Run::new();
    run.lab.hold("on-run", "[ $(wc -l < runs) -gt 30 ]");
    let _daemon = run.lab.daemon("");
    run.lab.await_hold();
    let database = run.lab.root.join("state/slowhound.db");
    let mut locker = Command::new("sqlite3");
    locker.current_dir(&run.lab.root).arg(database).args([".timeout 60000", "BEGIN IMMEDIATE"]);
    assert!(locker.arg(format!(".shell rm hold; sleep {seconds}")).status().unwrap().success());
    run.lab.await_log("was sent to", 2);
    assert_eq!(run.assert_whole(), (0, 0));
}

#[test]
fn a_locked_database_only_delays() {
    outlasts_a_lock(3);
}

#[test]
#[ignore = "waits for longer than a writer does"]
fn a_database_that_is_locked_for_minutes_only_delays() {
    outlasts_a_lock(150);
}

/// The lab's state is a small tmpfs, in a namespace of the test's own.
#[test]
fn a_full_disk_blames_nobody_and_loses_nothing() {
    for (hook, log, after) in [("on-run", "runs", 30), ("on-build", "builds", 3)] {
        let mut run = Run::new();
        let state = run.lab.root.join("state");
        let mut holder = Command::new("unshare");
        holder.args(["--map-root-user", "--mount", "sh", "-c"]);
        holder.arg("mkdir \"$0\" && mount -t tmpfs -o size=48m state \"$0\" && touch \"$0.ready\" && exec cat");
        let holder = Background::spawn(holder.arg(&state).stdin(Stdio::piped()));
        wait_for("a mount namespace", || fs::metadata(state.with_extension("ready")).ok());
        run.lab.namespace = Some(holder.id());

        let fill = "touch \"$it/filled\"; cat /dev/zero > \"$it/state/filler\" 2>/dev/null";
        let is_time =
            format!("[ ! -e \"$it/filled\" ] && [ $(wc -l < \"$it/{log}\") -ge {after} ]");
        run.lab.write(hook, &format!("it=${{lab:-.}}; if {is_time}; then {fill}; fi\n"));
        let daemon = run.lab.daemon("");
        let is_complaint = |line: &String| {
            line.contains("WARN") && (line.contains("full") || line.contains("No space"))
        };
        wait_for("a complaint", || run.lab.lines_of("serve.log").into_iter().find(is_complaint));
        fs::remove_file(format!("/proc/{}/root{}/filler", holder.id(), state.display())).unwrap();
        wait_for("the mail", || {
            daemon.signal(Signal::HUP);
            thread::sleep(Duration::from_millis(500));
            (run.lab.lines_of("serve.log").iter().filter(|it| it.contains("was sent to")).count()
                >= 2)
                .then_some(())
        });
        assert_eq!(daemon.end_with(Signal::TERM).status, 0);
        run.assert_whole();
    }
}
