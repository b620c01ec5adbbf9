//! One lab on several hosts that share no directory.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::hosts::{Isolated, Relay};
use crate::support::proxy::Proxy;
use crate::support::s3::{Bucket, KEY_ID, SECRET};
use crate::support::smtp::{Server, header};
use crate::support::watching::column;
use crate::support::{
    Background, Lab, Ran, Repository, assert_has, assert_near, files, free_port, is_running, list,
    wait_for,
};
use slowhound_store::testing::Cluster;

/// Only a bisection runs a case at its full length.
const BISECTING: &str = "[ $6 = 300000 ]";

/// A lab that watches its repository by a path that holds on any host, on the real clock.
fn lab_with(machines: &str, more: &str) -> Lab {
    let lab = Lab::watching("");
    fs::remove_file(lab.scratch.path().join("clock")).unwrap();
    lab.write("key", KEY_ID);
    lab.write("secret", SECRET);
    for name in ["a", "b"] {
        lab.add_machine(name, "nr_cpu: 8");
    }
    watch(&lab, &lab.repository, machines, more);
    lab
}

fn watch(lab: &Lab, repository: &Repository, machines: &str, more: &str) {
    lab.settings(&format!(
        "pools: {{rack: [a, b]}}\ntrees:\n- {{name: main, url: '{}', upstream: true, jobs: [three], \
         machines: [{machines}], mail_to: [perf@example.org]}}\n{more}",
        repository.path.display()
    ));
}

fn shared(cluster: &Cluster, objects: &Path) -> String {
    format!("database: {}\nobjects: {}\nlease: 6s\n", cluster.url(), objects.display())
}

fn socket_of(cluster: &Cluster) -> String {
    format!("{}/.s.PGSQL.5432", cluster.url().split_once("host=").unwrap().1)
}

fn mail_through(server: &Server) -> String {
    format!("mail: {{{}, send: automatic}}\n", server.setting())
}

/// Larger than one part of an upload, however it is compressed.
fn write_large_image(lab: &Lab) {
    let mut noise = File::open("/dev/urandom").unwrap().take(11 << 20);
    io::copy(&mut noise, &mut File::create(lab.file("image.config", "")).unwrap()).unwrap();
    lab.file("image", "1000\n");
}

fn essence(finding: &Value) -> Value {
    json!(["kind", "state", "commit", "candidates", "case", "metric"].map(|key| &finding[key]))
}

#[test]
fn three_workers_outlive_a_kill_a_partition_and_a_restart_of_postgresql() {
    let (mut cluster, bucket, server) =
        (Cluster::new(), Bucket::start(), Server::stopped().start());
    let common = format!("objects: {}\nlease: 6s\n{}", bucket.setting(), mail_through(&server));
    let lab =
        lab_with("rack", &format!("database: postgres://lab@127.0.0.1:5432/postgres\n{common}"));
    lab.repository.harmless("early", 3);
    let slow = lab.repository.slow_down("slow", "pipe", 100);
    lab.repository.harmless("late", 3);
    let sockets = tempfile::tempdir().unwrap();
    let relays = [
        Relay::to(&format!("UNIX-CONNECT:{}", socket_of(&cluster)), 5432, sockets.path()),
        Relay::to(&format!("TCP4:127.0.0.1:{},nodelay", bucket.port), bucket.port, sockets.path()),
    ];
    let [killed, cut_off, heir] = [(); 3].map(|()| Isolated::beside(&lab, &relays));
    watch(&lab, &lab.repository, "rack", &format!("database: {}\n{common}", cluster.url()));
    for host in [&killed, &cut_off, &heir] {
        host.lab.hold("on-run", &format!("{BISECTING} && echo $SLOWHOUND_MACHINE >> holds"));
    }
    let (first, _second) = (killed.worker("--builder --machine a"), cut_off.worker("--machine b"));
    ["a", "b"].into_iter().for_each(|machine| lab.await_worker_of(machine));
    let planner = lab.daemon("--no-workers");

    killed.lab.await_hold();
    let script = cut_off.lab.await_hold();
    let _third = heir.worker("--builder --machine rack");
    let await_heir_on = |machine: &str| {
        wait_for("the heir", || {
            planner.signal(Signal::HUP);
            std::thread::sleep(Duration::from_millis(300));
            heir.lab.lines_of("holds").into_iter().find(|it| it == machine)
        })
    };
    first.end_with(Signal::KILL);
    await_heir_on("a");

    cut_off.set_connected(false);
    await_heir_on("b");
    assert!(!is_running(&script), "the machine had two owners");
    cut_off.lab.remove("hold");
    cut_off.set_connected(true);
    cut_off.lab.await_log("another host has taken machine-b over", 1);

    cluster.stop();
    heir.lab.remove("hold");
    cluster.start();
    wait_for("the end", || {
        planner.signal(Signal::HUP);
        std::thread::sleep(Duration::from_millis(500));
        let is_idle = !server.received().is_empty() && lab.json("status")["queue"] == json!([]);
        is_idle.then_some(())
    });

    let alone = lab_with("a", "");
    watch(&alone, &lab.repository, "a", "");
    alone.serve();
    let (found, expected) = (lab.finding(), alone.finding());
    assert_eq!((essence(&found), &found["commit"]), (essence(&expected), &json!(slow)));
    assert_near(&found["change_pct"], expected["change_pct"].as_f64().unwrap(), 0.5);
    let [mail] = &server.received()[..] else { panic!("{:?}", server.received()) };
    assert_has(&header(mail, "Subject"), &slow[..12]);
    assert_eq!(column(&lab.mails(), "state"), ["sent"]);

    assert!(lab.lines_of("builds").is_empty() && lab.lines_of("runs").is_empty());
    assert!(cut_off.lab.lines_of("builds").is_empty() && !heir.lab.lines_of("builds").is_empty());
    assert!(!files(&bucket.files(), "kernels/*/*").is_empty());
    let logs = lab.json("logs 1")["files"].take();
    assert_has(&fs::read_to_string(logs[0].as_str().unwrap()).unwrap(), "micro test=");
    for host in [&lab, &killed.lab, &cut_off.lab, &heir.lab] {
        let log = host.lines_of("serve.log").concat();
        assert!(!log.contains(SECRET) && !log.contains(KEY_ID));
    }
}

#[test]
fn images_programs_submissions_and_build_logs_pass_between_hosts() {
    let (cluster, objects) = (Cluster::new(), tempfile::tempdir().unwrap());
    let lab = lab_with("a", &shared(&cluster, objects.path()));
    let (far, laptop) = (lab.another_host(), lab.another_host());
    // Only the first host has the benchmark, and only the worker's builds what the lab wants.
    let lacking = format!("{}programs: {{hackbench: nowhere}}\n", shared(&cluster, objects.path()));
    watch(&far, &lab.repository, "a", &lacking);
    lab.script("my-build", "exit 1");
    let _worker = far.worker("--builder --machine a --machine local");
    ["a", "local"].into_iter().for_each(|machine| lab.await_worker_of(machine));

    lab.write("jobs/brief.yaml", "iterations: 1\nnr_threads: 1\nhackbench: {loops: 10}\n");
    assert_eq!(lab.json("run --job brief --machine local")["results"][0]["boots"], 1);
    let digests = |host: &Lab| column(&host.json("programs list")["programs"], "digest").concat();
    assert!(!files(&far.root, "state/programs/*/bin/hackbench").is_empty());
    assert_eq!(digests(&laptop), digests(&lab));

    lab.file("image", "2000\n");
    let given = lab.json("run image --job three --machine a");
    assert_near(&given["results"][0]["value"], 500_000.0, 5000.0);

    lab.repository.commit_file("break it", "broken", "planted");
    let broken = lab.json("compare v1.0 master --job three --machine a");
    lab.json(&format!("logs {}", broken["request"]));
    let log = lab.root.join(broken["failures"][0]["log"].as_str().unwrap());
    assert_has(&fs::read_to_string(log).unwrap(), "error: planted");

    // These commits are in no tree, and the planner has no way to them but the object store.
    lab.repository.git(&["reset", "--hard", "v1.0"]);
    let own = lab.fork("own");
    own.harmless("first", 1);
    let slow = own.slow_down("slow", "pipe", 100);
    let _planner = lab.daemon("--no-workers");
    lab.await_log("on a: done", 1);
    let line =
        format!("submit v1.0..master --repo {} --job three --machine a --wait", own.path.display());
    assert_eq!(laptop.json(&line)["culprits"][0]["commit"], slow);
    assert!(lab.lines_of("runs").is_empty() && laptop.lines_of("builds").is_empty());
    let mirror = Repository { path: laptop.root.join("state/git") };
    laptop.json("outbox");
    assert_has(&mirror.git(&["log", "--glob=refs/shared/*"]), &format!("Revert {slow}"));
}

#[test]
fn a_damaged_object_is_never_used_and_is_made_again() {
    let objects = tempfile::tempdir().unwrap();
    let lab = lab_with("a", &format!("objects: {}\n", objects.path().display()));
    let run = || {
        let ran = lab.run("run v1.0 --job three --machine a --json");
        assert_near(&ran.json_with_status(0)["results"][0]["value"], 1e6, 1e4);
        fs::remove_dir_all(lab.root.join("state/kernels")).unwrap();
        (lab.lines_of("builds").len(), ran.stderr)
    };
    assert_eq!((run().0, run().0), (1, 1));
    let damaged = files(objects.path(), "kernels/*/*").remove(0);
    fs::write(&damaged, "rot").unwrap();
    let (builds, log) = run();
    assert_has(&log, "does not match its hash");
    assert_eq!(builds, 2);

    let collected = lab.json("gc --limit 1B");
    assert_eq!(list(&collected["objects"]["dropped"]).len(), 4, "{collected}");
    let left = |pattern| files(objects.path(), pattern).len();
    // A build within the same second gives the same object, which has then replaced the damaged one.
    fs::create_dir_all(damaged.parent().unwrap()).unwrap();
    fs::write(&damaged, "rot").unwrap();
    lab.json("gc");
    // It has no row, and goes once it is too old to be an upload under way.
    assert_eq!([left("boots/*/*"), left("kernels/*/*"), left("commits/*")], [0, 1, 1]);
    lab.set_time(i64::from(u32::MAX));
    lab.json("gc");
    assert_eq!([left("kernels/*/*"), left("commits/*")], [0, 1]);

    fs::remove_dir_all(objects.path()).unwrap();
    assert_has(&lab.error(3, "worker"), "not the object store that this lab has used");
    lab.json("gc --forget-objects");
    assert_eq!(run().0, 3);
    let other = lab_with("a", &format!("objects: {}\n", objects.path().display()));
    assert_has(&other.error(3, "worker"), "belongs to another lab");
}

#[test]
fn a_buckets_keys_come_from_files_or_the_environment_and_are_never_shown() {
    let bucket = Bucket::start();
    let lab = lab_with("a", &format!("objects: {}\n", bucket.setting()));
    lab.write("secret", "a-wrong-secret");
    let message = lab.error(3, "worker");
    assert_has(&message, "it refuses the keys");
    assert!(!message.contains("a-wrong-secret") && !message.contains(KEY_ID));

    let without_files = bucket.setting().replace(", key_id_file: key, secret_file: secret", "");
    lab.settings(&format!("objects: {without_files}\n"));

    write_large_image(&lab);
    let run = |keys: &[(&str, &str)]| {
        let mut command =
            lab.command("run image --job three --case micro-300s-pipe --machine a --json");
        command.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");
        Ran::of(command.envs(keys.iter().copied()))
    };
    assert_has(
        &run(&[("AWS_ACCESS_KEY_ID", KEY_ID)]).stderr,
        "`secret_file` under `objects`, or AWS_SECRET",
    );
    run(&[("AWS_ACCESS_KEY_ID", KEY_ID), ("AWS_SECRET_ACCESS_KEY", SECRET)]).json_with_status(0);
    assert!(fs::metadata(&files(&bucket.files(), "images/*")[0]).unwrap().len() > 11 << 20);

    for (setting, problem) in [
        (format!("'s3://{KEY_ID}:{SECRET}@bucket'"), "without any key in it"),
        ("'ftp://127.0.0.1/bucket'".to_owned(), "expected s3://BUCKET"),
        ("{url: 's3://bucket', secret_file: absent}".to_owned(), "cannot read"),
    ] {
        lab.settings(&format!("objects: {setting}\n"));
        let message = lab.error(2, "status");
        assert_has(&message, problem);
        assert!(!message.contains(SECRET), "{message}");
    }
}

#[test]
fn a_bucket_gets_the_environments_region_and_session_and_keeps_no_failed_upload() {
    let bucket = Bucket::start();
    let proxy = Proxy::before(bucket.port);
    let endpoint = format!("endpoint: 'http://127.0.0.1:{}'", proxy.port);
    let lab = lab_with("a", &format!("objects: {{url: 's3://bucket/lab', {endpoint}}}\n"));
    write_large_image(&lab);

    proxy.answer("partNumber=2", "400 Bad Request", "");
    let mut run = lab.command("run image --job three --machine a");
    run.envs([
        ("AWS_ACCESS_KEY_ID", KEY_ID),
        ("AWS_SECRET_ACCESS_KEY", SECRET),
        ("AWS_SESSION_TOKEN", "for-an-hour"),
        ("AWS_REGION", "eu-north-1"),
    ]);
    assert_eq!(run.output().unwrap().status.code(), Some(3));
    let requests = proxy.requests();
    for request in &requests {
        assert_has(request, "/eu-north-1/s3/");
        assert_has(request, "x-amz-security-token: for-an-hour");
    }
    let count = |method: &str, part: &str| {
        requests.iter().filter(|it| it.starts_with(method) && it.contains(part)).count()
    };
    assert_eq!([count("POST", "?uploads"), count("DELETE", "?uploadId=")], [1, 1]);
}

#[test]
fn postgresql_must_prove_a_name_that_is_not_plainly_loopback() {
    let (lab, cluster, port) = (Lab::bare(), Cluster::new(), free_port());
    let mut relay = Command::new("socat");
    relay
        .arg(format!("TCP4-LISTEN:{port},bind=127.0.0.1,fork"))
        .arg(format!("UNIX-CONNECT:{}", socket_of(&cluster)));
    let _relay = Background::listening(&mut relay, port);
    let status_with = |host: &str, query: &str| {
        let settings = format!("database: postgres://lab@{host}:{port}/postgres{query}\n");
        lab.write("slowhound.yaml", &settings);
        lab.run("status")
    };
    // Only the resolver knows that this is 127.0.0.1.
    assert_has(&status_with("127.1", "").stderr, "cannot verify the server");
    assert_eq!(status_with("127.1", "?sslmode=disable").status, 0);
    assert_eq!(status_with("127.0.0.1", "").status, 0);
}

#[test]
fn a_serve_on_another_host_takes_over_with_the_trees_as_they_were() {
    let (cluster, objects, server) =
        (Cluster::new(), tempfile::tempdir().unwrap(), Server::stopped().start());
    let lab = lab_with("scripted", &(shared(&cluster, objects.path()) + &mail_through(&server)));
    let standby = lab.another_host();
    let slow = lab.repository.slow_down("slow", "pipe", 100);
    lab.hold("on-run", BISECTING);
    let first = lab.daemon("");
    lab.await_hold();
    let second = standby.daemon("");
    standby.await_log("standing by", 1);

    let away = lab.repository.path.with_extension("away");
    fs::rename(&lab.repository.path, &away).unwrap();
    first.end_with(Signal::KILL);
    standby.await_log("on scripted: done", 1);
    wait_for("the mail", || server.received().pop());
    assert_eq!(standby.finding()["commit"], slow);
    assert_eq!(standby.finding()["state"], "open");

    // One that is stopped in good order hands over at once, as `--once` would not wait.
    fs::rename(&away, &lab.repository.path).unwrap();
    assert_eq!(second.end_with(Signal::TERM).status, 0);
    lab.remove("hold");
    assert_eq!(lab.serve().0["requests"], json!([]));
    assert_eq!(server.received().len(), 1);
}

#[test]
fn one_command_moves_a_lab_into_postgresql_whole() {
    let (cluster, objects) = (Cluster::new(), tempfile::tempdir().unwrap());
    let lab = Lab::watching("");
    lab.push_loss("slow");
    lab.json("tokens add ann");
    lab.watch("", &format!("# mine\nobjects: {}\n", objects.path().display()));
    let migrate = format!("migrate '{}'", cluster.url());
    let (daemon, _) = lab.listening();
    assert_has(&lab.error(3, &migrate), "the lab is in use");
    daemon.end_with(Signal::TERM);
    assert_has(&lab.error(2, "migrate postgres://lab:word@127.0.0.1:1/lab"), "PGPASSWORD");

    let views =
        ["findings show 1", "outbox", "tokens list", "machines", "status 3", "boots 3", "logs 3"];
    let (before, samples) =
        (views.map(|view| lab.json(view)), lab.sql("SELECT COUNT(*) FROM samples"));
    assert_eq!(lab.json(&migrate)["rows"]["samples"].to_string(), samples);
    for directory in ["kernels", "boots"] {
        fs::remove_dir_all(lab.root.join("state").join(directory)).unwrap();
    }
    lab.remove("state/slowhound.db");
    for (view, before) in views.into_iter().zip(before) {
        assert_eq!(lab.json(view), before, "{view}");
    }
    assert_has(&lab.lines_of("slowhound.yaml").concat(), "# mine");
    assert!(!files(&lab.root, "state/boots/3/*/*").is_empty());

    assert_eq!(lab.push_harmless("next").1, 1, "only the new head is built");
    let slower = lab.repository.slow_down("slower", "mmap", 100);
    lab.serve();
    assert_eq!(lab.json("findings show 2")["findings"][0]["commit"], slower);
    assert_has(&lab.error(2, &migrate), "in PostgreSQL already");
    assert_has(&Lab::watching("").error(2, &migrate), "holds a lab already");
}
