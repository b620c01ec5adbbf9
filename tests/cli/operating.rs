//! A `serve` that keeps running: its schedule, its signals, its HTTP, and the commands beside it.

use std::fs::File;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::watching::{DAY, HOUR, START, column, curl};
use crate::support::{Lab, assert_has, files, is_running, stdout_of, wait_for};
use slowhound_store::testing::Cluster;

const NEVER: &str = "schedule: '0 0 1 6 *'";

fn await_done(lab: &Lab) {
    lab.await_log(&format!("{} on scripted: done", &lab.repository.head()[..12]), 1);
}

/// Until so many tickets are done, and nothing is queued or owed.
fn await_rest(lab: &Lab, tickets: usize) {
    lab.await_log("on scripted: done", tickets);
    let is_at_rest = |status: Value| status["queue"] == json!([]) && status["owed"] == json!([]);
    wait_for("rest", || is_at_rest(lab.json("status")).then_some(()));
}

#[test]
fn a_loss_that_a_rebase_swaps_for_another_during_its_bisection_is_found_too() {
    let lab = Lab::watching(NEVER);
    lab.repository.harmless("a", 4);
    lab.repository.slow_down("first", "pipe", 100);
    lab.hold("on-run", "[ $6 = 300000 ]");
    let daemon = lab.daemon("");
    lab.await_hold();
    lab.repository.git(&["reset", "--hard", "v1.0"]);
    lab.repository.harmless("b", 2);
    let second = lab.repository.slow_down("second", "pipe", 101);
    daemon.signal(Signal::HUP);
    lab.await_log("waits for", 2);
    lab.remove("hold");
    await_rest(&lab, 2);
    wait_for("the finding", || (lab.open_losses() == [&*second]).then_some(()));
}

#[test]
fn a_tree_is_polled_by_its_schedule() {
    let lab = Lab::watching("schedule: '0 6 * * 2-5'");
    lab.repository.harmless("a", 1);
    let daemon = lab.daemon("--log-format json");
    await_done(&lab);
    assert_eq!(lab.json("status")["trees"][0]["next_poll_at"], START + DAY + 6 * HOUR);
    lab.repository.harmless("b", 1);
    // The daily check shows that the daemon has seen the clock.
    lab.set_time(START + DAY + 5 * HOUR);
    lab.await_log("the reference kernel on scripted: done", 1);
    assert_eq!(lab.json("status")["trees"][0]["fetched_at"], START);
    lab.set_time(START + DAY + 6 * HOUR);
    await_done(&lab);

    assert_eq!(daemon.end_with(Signal::TERM).status, 0);
    let log: Vec<Value> =
        lab.lines_of("serve.log").iter().map(|it| serde_json::from_str(it).unwrap()).collect();
    let built = log.iter().find(|it| it["message"].as_str().unwrap().starts_with("built")).unwrap();
    assert_eq!((&built["level"], &built["span"]["request"]), (&json!("INFO"), &json!(1)));
}

#[test]
fn a_webhook_asks_for_a_poll_and_prometheus_reads_the_metrics() {
    let lab = Lab::watching("");
    lab.write("secret", "It's a Secret to Everybody\r\n");
    lab.watch(NEVER, "webhook_secret_file: secret\n");
    let (_daemon, address) = lab.listening();
    let url = |path: &str| format!("{address}{path}");
    assert_eq!(curl(&[&url("/healthz")]), (200, r#"{"status":"ok"}"#.into()));
    await_done(&lab);

    let post = |tree: &str, header: &str| {
        curl(&["-d", "Hello, World!", "-H", header, &url(&format!("/api/v1/trees/{tree}/poll"))]).0
    };
    let bearer = "Authorization: Bearer It's a Secret to Everybody";
    assert_eq!(post("main", "Authorization: Bearer x"), 401);
    assert_eq!(post("main", "X-Hub-Signature-256: sha256=00"), 401);
    assert_eq!(post("no", bearer), 404);
    // The example in GitHub's documentation.
    let signed = "X-Hub-Signature-256: sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
    for (header, name) in [(bearer, "a"), (signed, "b")] {
        lab.repository.harmless(name, 1);
        assert_eq!(post("main", header), 202);
        await_done(&lab);
    }

    let reader = "import sys
from prometheus_client.openmetrics.parser import text_string_to_metric_families as read
for family in read(sys.stdin.read()):
    for it in family.samples: print(it.name, *it.labels.values(), int(it.value))";
    let token = format!("Authorization: Bearer {}", lab.token("submitter"));
    let metrics = lab.file("../metrics", &curl(&["-H", &token, &url("/metrics")]).1);
    let mut python = Command::new("/usr/bin/python3");
    let samples = stdout_of(python.args(["-c", reader]).stdin(File::open(metrics).unwrap()));
    for sample in [
        "boots_total scripted 6",
        "builds_total 3",
        "tree_up main 1",
        "findings open 0",
        "settings_ok 1",
    ] {
        assert_has(&samples, &format!("slowhound_{sample}\n"));
    }
}

#[test]
fn sighup_reloads_and_a_bad_file_leaves_the_old_settings_in_force() {
    let lab = Lab::watching(NEVER);
    let daemon = lab.daemon("");
    await_done(&lab);
    lab.repository.git(&["checkout", "-b", "new"]);
    let slow = lab.repository.slow_down("slow", "pipe", 100);
    lab.hold("on-run", "true");
    lab.watch(&format!("branches: [new], {NEVER}"), "");
    daemon.signal(Signal::HUP);
    lab.await_hold();

    for file in ["slowhound.yaml", "jobs/three.yaml", "machines/scripted.yaml"] {
        lab.write(file, "nonsense: [");
    }
    daemon.signal(Signal::HUP);
    assert_has(&lab.await_log("keeping the old settings", 1), "slowhound.yaml:");
    lab.remove("hold");
    await_done(&lab);
    lab.watch("", "");
    assert_eq!(lab.finding()["commit"], slow);
}

#[test]
fn sigterm_lets_the_running_task_end_and_a_second_one_does_not() {
    let lab = Lab::watching(NEVER);
    lab.repository.harmless("a", 1);
    lab.hold("on-run", "true");
    let daemon = lab.daemon("");
    let script = lab.await_hold();
    daemon.signal(Signal::TERM);
    lab.await_log("ending once", 1);
    assert_eq!(daemon.end_with(Signal::TERM).status, 0);
    assert!(!is_running(&script));

    lab.remove("held");
    let daemon = lab.daemon("");
    lab.await_hold();
    daemon.signal(Signal::TERM);
    lab.await_log("ending once", 2);
    lab.remove("hold");
    assert_eq!(daemon.finish().status, 0);
    assert_eq!(lab.json("status 1")["boots"], 1);
    assert_eq!(lab.lines_of("runs").len(), 1 + 3);
}

#[test]
fn a_second_serve_stands_by_until_the_first_has_gone() {
    let cluster = Cluster::new();
    for is_shared in [false, true] {
        let (lab, elsewhere) = (Lab::watching(""), Lab::watching(""));
        let database =
            if is_shared { format!("database: {}\n", cluster.url()) } else { String::new() };
        lab.watch(NEVER, &database);
        elsewhere.watch(NEVER, &database);
        let first = lab.daemon("");
        await_done(&lab);
        let rival = if is_shared { &elsewhere } else { &lab };
        assert_has(&rival.error(3, "serve --once"), "another `serve`");
        let _second = lab.daemon("");
        lab.await_log("standing by", 1);
        lab.repository.harmless("a", 1);
        first.end_with(Signal::KILL);
        await_done(&lab);
    }
}

#[test]
fn status_shows_the_queue_and_cancel_ends_a_request_and_its_processes() {
    let lab = Lab::watching(&format!("branches: ['b*'], {NEVER}"));
    for branch in ["b1", "b2", "b3"] {
        lab.repository.git(&["checkout", "-b", branch]);
        lab.repository.harmless(branch, 1);
    }
    lab.hold("on-run", "true");
    let _daemon = lab.daemon("");
    let script = lab.await_hold();
    let queue = lab.json("status")["queue"].take();
    assert_eq!(column(&queue, "state"), ["running", "waiting", "waiting"]);
    assert_eq!(queue[2]["position"], 3);
    assert!(queue[2]["ends_in_seconds"].is_null(), "nothing has been measured yet");

    lab.json(&format!("cancel --ticket {}", queue[1]["ticket"]));
    lab.json("cancel 1");
    wait_for("the script to end", || (!is_running(&script)).then_some(()));
    lab.remove("hold");
    await_done(&lab);
    assert_eq!(lab.json("status 1")["state"], "cancelled");
    assert_has(&lab.error(2, "cancel 1"), "cancelled already");
    assert_eq!(lab.lines_of("builds").len(), 3);
}

#[test]
fn a_bisection_outlasts_a_rebase_and_gets_the_machine_before_a_submission() {
    let lab = Lab::watching(NEVER);
    lab.repository.harmless("a", 4);
    let slow = lab.repository.slow_down("slow", "pipe", 100);
    lab.repository.harmless("b", 4);
    lab.hold("on-run", "[ $6 = 300000 ]");
    let daemon = lab.daemon("");
    lab.await_hold();
    let submitted = lab.start("run v1.0 --job three --case micro-300s-mmap --machine scripted");
    let is_queued =
        |status: Value| column(&status["queue"], "class") == ["confirming", "submitted"];
    wait_for("the submission", || is_queued(lab.json("status")).then_some(()));

    lab.repository.git(&["reset", "--hard", "v1.0"]);
    lab.repository.harmless("c", 1);
    lab.repository.git(&["cherry-pick", &slow]);
    daemon.signal(Signal::HUP);
    lab.await_log("waits for", 2);
    let mirror = lab.root.join("state/git");
    lab.repository.git(&["-C", mirror.to_str().unwrap(), "gc", "--prune=now"]);
    lab.remove("hold");
    assert_eq!(submitted.finish().status, 0);
    await_rest(&lab, 2);
    assert_eq!(lab.finding()["hashes"], json!([slow, lab.repository.head()]));
    // The ends' pairs follow each other with no build in between, so they leave no gap.
    let runs = lab.lines_of("runs");
    let before =
        runs.iter().take_while(|run| *run != "mmap 300000").filter(|run| *run == "pipe 300000");
    assert!(before.count() >= 16, "{runs:?}");
}

#[test]
fn gc_keeps_samples_and_what_an_open_finding_needs_and_a_backup_becomes_the_lab() {
    let mut lab = Lab::watching(NEVER);
    lab.repository.harmless("a", 3);
    let parent = lab.repository.head();
    let slow = lab.repository.slow_down("slow", "pipe", 100);
    lab.repository.harmless("b", 3);
    let daemon = lab.daemon("");
    await_done(&lab);
    let kernels = |lab: &Lab| {
        let images = files(&lab.root, "state/kernels/*/*/image");
        let commit_of =
            |it: &PathBuf| it.parent().unwrap().file_name().unwrap().display().to_string();
        let mut commits: Vec<String> = images.iter().map(commit_of).collect();
        commits.sort();
        commits
    };
    let (built, history) = (kernels(&lab), lab.json("history main:master"));
    assert_eq!(lab.json("gc")["dropped"], json!([]));
    let planned = lab.json("gc --limit 1k --dry-run")["dropped"].take();
    assert_eq!((kernels(&lab), lab.json("gc --limit 1k")["dropped"].take()), (built, planned));
    let mut needed = [parent, slow, lab.repository.git(&["rev-parse", "v1.0^{}"])];
    needed.sort();
    assert_eq!((kernels(&lab), lab.json("history main:master")), (needed.into(), history));
    let logs = |id: &Value| lab.root.join(format!("state/boots/{id}")).exists();
    assert!(logs(&lab.finding()["request"]) && !logs(&json!(1)));

    let findings = lab.findings();
    lab.json("backup ../copy");
    assert_has(&lab.error(2, "backup ../copy"), "exists already");
    drop(daemon);
    std::fs::remove_dir_all(&lab.root).unwrap();
    lab.root.set_file_name("copy");
    lab.json("restore");
    assert_eq!((lab.findings(), lab.serve().2), (findings, 0));
    assert_eq!(lab.push_harmless("c").2, 3);
}

#[test]
fn a_postgresql_lab_finds_the_same_and_is_backed_up() {
    let (mut lab, mut cluster) = (Lab::watching(""), Cluster::new());
    lab.watch("upstream: true, budget: 1h", &format!("database: {}\n", cluster.url()));
    let slow = lab.push_loss("slow");
    lab.repository.git(&["revert", "--no-edit", &slow]);
    lab.set_time(START + DAY);
    lab.serve();
    assert_eq!([&lab.finding()["commit"], &lab.finding()["state"]], [&*slow, "fixed"]);
    assert_eq!(lab.json("status")["queue"], json!([]));
    let findings = lab.findings();
    lab.json("backup ../copy");
    cluster.stop();
    lab.root.set_file_name("copy");
    assert_eq!(lab.findings(), findings);

    let empty = Cluster::new();
    lab.json("restore");
    lab.json(&format!("migrate '{}'", empty.url()));
    assert_eq!(lab.findings(), findings);
}

#[test]
fn a_store_from_a_newer_version_is_left_as_it_is() {
    let lab = Lab::watching("");
    lab.serve();
    lab.sql("INSERT INTO _sqlx_migrations SELECT 99, description, installed_on, success, checksum, 0 FROM _sqlx_migrations WHERE version = 1");
    let bytes = || std::fs::read(lab.root.join("state/slowhound.db")).unwrap();
    let before = bytes();
    for command in ["serve --once", "serve", "gc", "status", "backup ../copy"] {
        assert_has(&lab.error(3, command), "newer slowhound");
    }
    assert!(before == bytes());
}

#[test]
fn nothing_is_built_while_the_host_takes_samples() {
    for on_host in [false, true] {
        let lab = Lab::watching("");
        lab.add_machine("scripted", &format!("on_host: {on_host}"));
        lab.repository.harmless("a", 1);
        lab.hold("on-run", "true");
        let run = |kernel| lab.start(&format!("run {kernel} --job three --machine scripted"));
        let first = run("v1.0");
        lab.await_hold();
        let second = run("master");
        // The builder takes this lock only to wait for the host.
        let waits =
            || File::open(lab.root.join("state/locks/host-turn")).unwrap().try_lock().is_err();
        let has_built = wait_for("the second build", || {
            let has_built = lab.lines_of("builds").len() == 2;
            (has_built || (on_host && waits())).then_some(has_built)
        });
        assert_eq!(has_built, !on_host);
        lab.remove("hold");
        assert_eq!([first.finish().status, second.finish().status], [0; 2]);
    }
}

#[test]
fn a_restart_of_postgresql_shows_in_healthz_and_is_outlived() {
    let (lab, mut cluster) = (Lab::watching(""), Cluster::new());
    lab.watch(NEVER, &format!("database: {}\n", cluster.url()));
    let slow = lab.repository.slow_down("slow", "pipe", 100);
    lab.hold("on-run", "[ $6 = 300000 ]");
    let (_daemon, address) = lab.listening();
    let healthz = format!("{address}/healthz");
    lab.await_hold();
    cluster.stop();
    lab.remove("hold");
    assert_eq!(curl(&[&healthz]).0, 503);
    cluster.start();
    lab.set_time(START + HOUR);
    await_done(&lab);
    assert_eq!((curl(&[&healthz]).0, &lab.finding()["commit"]), (200, &json!(slow)));
}

#[test]
fn serve_keeps_to_the_disk_limit_by_itself() {
    let lab = Lab::watching("");
    lab.watch("", "disk_limit: 1k\n");
    for push in ["a", "b"] {
        assert_eq!(lab.push_harmless(push).1, if push == "a" { 2 } else { 1 });
    }
    let left = |pattern: &str| files(&lab.root.join("state"), pattern).len();
    // The reference kernel stays.
    assert_eq!([left("kernels/*/*"), left("boots/*"), left("build/*/")], [1, 0, 0]);
}
