//! Mistakes in commands and files, and the commands that only read.

use serde_json::json;

use crate::support::{Lab, Ran, SCRIPTED, assert_has, assert_near, write};

#[test]
fn a_mistake_in_a_file_is_shown_at_its_line_with_the_nearest_name() {
    let assert_shown = |file: &str, text: &str, expected: &str| {
        let lab = Lab::bare();
        lab.write("machines/m.yaml", "kind: local\n");
        lab.write(file, text);
        assert_has(&lab.error(2, "jobs expand smoke --machine m"), expected);
    };
    for (text, expected) in [
        (
            "mail:\n  smpt: x\n",
            "slowhound.yaml:2:3: unknown key `smpt`; did you mean `smtp`?\n  2 |   smpt: x\n    |   ^",
        ),
        ("trees:\n- name: ../t\n  url: u\n", ":2:9: expected a name"),
        ("trees:\n- name: t\n  url: --upload-pack=x\n", ":3:8: expected a git URL"),
        ("trees:\n- name: t\n", ":2:3: `url` is missing"),
        ("max_boots: 20\nmax_boots: 30\n", ":2:1: `max_boots` is already set on line 1"),
        ("build:\n  config: smal\n", ":2:11: unknown config `smal`; did you mean `small`?"),
        ("database: mysql://lab:secret@db/x\n", "database: mysql://lab:***@db/x"),
    ] {
        assert_shown("slowhound.yaml", text, expected);
    }
    for (text, expected) in [
        ("kind: qemo\n", "m.yaml:1:7: unknown kind `qemo`; did you mean `qemu`?"),
        ("kind: qemu\nclock: counted\nnr_cpu: 17\n", ":3:9: a counted machine has at most 16"),
        ("kind: qemu\nmemory: 512\n", ":2:9: expected at least 32M"),
        ("kind: qemu\nrun: ./x\n", ":2:1: `run` does not apply"),
    ] {
        assert_shown("machines/m.yaml", text, expected);
    }
    let job = "micro:\n  test: pipe\n  runtime: soon\n";
    assert_shown("jobs/smoke.yaml", job, "smoke.yaml:3:12: expected a time");

    // This one stops only its tree.
    let lab = Lab::bare();
    lab.write("slowhound.yaml", "trees:\n- name: t\n  url: ../repo\n  jobs: [smok]\n");
    assert_has(&lab.problems()[0], "unknown job `smok`; did you mean `smoke`?");
}

#[test]
fn a_mistake_in_a_command_names_its_cause() {
    let lab = Lab::scripted();
    let mistakes = [
        ("compare v1.0 master", "--job <JOB>"),
        ("compare v1.0 master --job smok", "did you mean `smoke`?"),
        ("compare v1.0 master --job smoke --machine qemu-count", "did you mean `qemu-counted`?"),
        ("compare cost/base cost/base --job smoke", "is not a Linux kernel image"),
        (&format!("compare v1.0 mastr {SCRIPTED}"), "`mastr` is neither a file nor a revision"),
        (&format!("compare v1.0 master {SCRIPTED} --repo /"), "--repo"),
        (
            &format!("compare v1.0 master {SCRIPTED} --metric hackbench.thruput"),
            "did you mean `hackbench.throughput`?",
        ),
        (&format!("run {SCRIPTED}"), "needs a kernel"),
        ("findings show 7", "there is no finding 7"),
    ];
    for (command, expected) in mistakes {
        assert_has(&lab.error(2, command), expected);
    }
}

#[test]
fn a_settings_file_with_every_block_is_read() {
    let lab = Lab::bare();
    lab.write(
        "slowhound.yaml",
        "\
public_url: https://perf.example.org
build:
  config: small
trees:
  - name: mainline
    url: https://git.example.org/linux.git
    upstream: true
    branches: [master]
    schedule: \"*/15 * * * *\"
    jobs: [smoke]
    machines: [qemu-counted]
    mail_to: [perf@example.org]
    mail_authors: false
    visibility: private
mail:
  from: slowhound <slowhound@example.org>
  smtp: smtp://127.0.0.1:2525
  send: moderated
  inbox: Maildir
",
    );
    assert_eq!(lab.problems(), [""; 0]);
}

#[test]
fn a_new_lab_has_the_shipped_jobs_and_its_own_files_win() {
    let lab = Lab::bare();
    assert_eq!(lab.json("init")["created"], true);
    assert_eq!(lab.json("jobs check")["jobs"].as_array().unwrap().len(), 13);
    lab.write("jobs/smoke.yaml", "nr_task: [2, 50%]\nmicro: {test: pipe}\n");
    let case = json!({
        "name": "micro-2-pipe",
        "suite": "micro",
        "params": {"nr_task": 2, "test": "pipe"},
        "commands": ["slowhound-agent micro pipe process 2 100"],
        "seconds": 0.1,
        "runnable": true,
        "reasons": [],
    });
    assert_eq!(lab.json("jobs expand smoke")["cases"][0], case);
    lab.write("jobs/wrong.yaml", "micro: {test: nothing}\n");
    assert_has(&lab.error(2, "jobs check"), "wrong.yaml:1:15");
}

#[test]
fn without_the_option_the_lab_is_here_or_in_the_state_directory() {
    let scratch = tempfile::tempdir().unwrap();
    let home = scratch.path().canonicalize().unwrap();
    let lab_in_use = || {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_slowhound"));
        command.args(["--json", "status"]).current_dir(&home).env("HOME", &home);
        Ran::of(command.env_remove("XDG_STATE_HOME")).json_with_status(0)["lab"].take()
    };
    assert_eq!(lab_in_use(), json!(home.join(".local/state/slowhound")));
    write(&home.join("slowhound.yaml"), "");
    assert_eq!(lab_in_use(), json!(home));
}

#[test]
fn doctor_gives_the_command_that_installs_what_is_missing() {
    let lab = Lab::bare();
    let doctor = lab.run_with_env("PATH", "/nowhere", "doctor --json");
    let install = doctor.json_with_status(0)["install"].as_str().unwrap().to_owned();
    for part in ["sudo ", " install ", " flex ", " qemu-system-x86"] {
        assert_has(&install, part);
    }
    assert!(!lab.json("doctor")["missing"].as_array().unwrap().contains(&json!("git")));
}

#[test]
fn output_can_be_read_from_a_file() {
    let lab = Lab::bare();
    let recorded = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/outputs/hackbench-pipe.txt");
    let reading = lab.json(&format!("suites parse hackbench '{recorded}'"));
    assert_eq!(reading["status"], "ok");
    assert_eq!(reading["metrics"][0]["name"], "hackbench.throughput");
    assert_near(&reading["metrics"][0]["value"], 7500.0, 0.01);
    let reading = lab.json(&format!("suites parse fio '{recorded}'"));
    assert_eq!((&reading["status"], &reading["metrics"]), (&json!("failed"), &json!([])));
}

#[test]
fn a_file_without_an_end_is_refused_at_its_limit() {
    let lab = Lab::bare();
    for (line, mebibytes) in [
        ("jobs expand /dev/zero", 1),
        ("status --remote http://127.0.0.1:1 --token-file /dev/zero", 1),
        ("reproduce /dev/zero", 4),
        ("suites parse micro /dev/zero", 64),
        ("submit --mbox /dev/zero", 64),
    ] {
        assert_has(&lab.error(2, line), &format!("larger than the limit of {mebibytes} MiB"));
    }
    lab.write("slowhound.yaml", "build: {config: /dev/zero}");
    assert_has(&lab.error(2, "status"), ":1:17: /dev/zero is larger than the limit of 1 MiB");
}
