//! A counted machine with several CPUs: on a distribution's kernel, and with plants in real builds.

use std::process::Stdio;
use std::{env, fs};

use serde_json::{Value, json};

use crate::support::linux::{ANCHOR, on_real_linux, watched};
use crate::support::watching::column;
use crate::support::{Lab, Ran, assert_has, assert_near, cache, kernel, list};

const TRANSFERS: &str = "counted.line_transfers_per_op";

fn add_smp(lab: &Lab) {
    let qemu = cache().join("test-qemu/qemu-system-x86_64");
    assert!(qemu.exists(), "QEMU 10 is missing; run scripts/fetch-test-qemu");
    let file = format!("kind: qemu\nclock: counted\nnr_cpu: 2\nqemu: {}\n", qemu.display());
    lab.write("machines/smp.yaml", &file);
}

fn result<'a>(answer: &'a Value, case: &str, metric: &str) -> &'a Value {
    let is_it =
        |it: &&Value| it["case"].as_str().unwrap().ends_with(case) && it["metric"] == metric;
    list(&answer["results"]).iter().find(is_it).unwrap_or_else(|| panic!("{answer}"))
}

#[test]
fn tasks_that_use_one_file_move_its_lines_and_those_with_their_own_do_not() {
    let lab = Lab::bare();
    add_smp(&lab);
    lab.write("jobs/j.yaml", "nr_task: 2\nruntime: 100ms\ncgroup_controllers: memory cpu\nmicro: {mode: [process, thread], test: [pread, pread_common]}\n");
    let answer = lab.json(&format!("run {} --job j --machine smp", kernel("stock")));
    let value = |(mode, test), metric| {
        result(&answer, &format!("{mode}-2-100ms-{test}"), metric)["value"].as_f64().unwrap()
    };
    let own = ("process", "pread");
    assert!(value(own, TRANSFERS) < 0.5, "{answer}");
    assert!(value(("thread", "pread"), TRANSFERS) < 0.5, "{answer}");
    // Threads take a reference to the open file. Processes take none, and each has its own page.
    assert!(value(("thread", "pread_common"), TRANSFERS) > 2.0, "{answer}");
    assert!(value(("process", "pread_common"), TRANSFERS) < 0.5, "{answer}");
    // A read takes and drops a reference to the page.
    assert!(value(own, "counted.atomics_per_op") >= 2.0, "{answer}");
    // An instruction of any CPU takes 16 ns.
    let each = value(own, "counted.instructions_per_op");
    let share = each * 16e-9 * value(own, "micro.pread.ops_per_sec");
    assert!((0.75..1.0).contains(&share), "{share}");
    let boots = lab.run(&format!("boots {} --json", answer["request"])).stdout;
    assert_has(&boots, r#""cpu memory""#);
}

#[test]
fn a_seed_repeats_its_counts_and_another_seed_has_others() {
    let lab = Lab::bare();
    add_smp(&lab);
    lab.write(
        "jobs/j.yaml",
        "nr_task: 2\nruntime: 100ms\nmicro: {mode: thread, test: [mmap, migrate]}\n",
    );
    let answer =
        lab.json(&format!("compare {0} {0} --job j --machine smp --max-boots 4", kernel("stock")));
    assert_eq!(list(&answer["results"]).len(), 6);
    assert!(list(&answer["results"]).iter().all(|it| it["base"] == it["head"]), "{answer}");
    assert!(result(&answer, "mmap", TRANSFERS)["noise_pct"].as_f64() > Some(0.0), "{answer}");
}

/// The stand-in machine's transfers are a hundredth of what its commits add, with much noise near zero.
fn watching_transfers() -> Lab {
    let lab = Lab::watching("upstream: true, releases: false");
    lab.write(
        "suites/counted.yaml",
        "about: Stands in\nrun: transfers\ntime: 1\nmetrics:\n\
         - {name: line_transfers_per_op, pattern: '^moved (\\S+)', unit: transfers, better: lower}\n",
    );
    lab.write("jobs/three.yaml", "counted:\n");
    lab.write(
        "on-run",
        "exec awk -v seed=$((SLOWHOUND_SEED / 4 + $$)) '$2 == \"line\" { sum += $1 }\n\
         END { srand(seed); print \"moved\", 0.02 + sum / 100 + 0.06 * rand() }' \"$SLOWHOUND_IMAGE\"\n",
    );
    lab.serve();
    lab
}

#[test]
fn two_steps_from_near_zero_in_one_push_are_both_reported_until_they_are_mended() {
    let lab = watching_transfers();
    for (name, hundredths) in [("small", 20), ("first", 200), ("second", 150)] {
        lab.repository.slow_down(name, "line", hundredths);
        lab.repository.harmless(name, 2);
    }
    lab.serve();
    assert_eq!((lab.open_losses().len(), lab.owed()), (2, json!([])));
    let mails = lab.json("outbox").to_string();
    assert_eq!(mails.matches("line_transfers_per_op regression from").count(), 2, "{mails}");
    lab.heed_mends();
    lab.repository.mend("first");
    lab.serve();
    assert_eq!((lab.open_losses().len(), lab.owed()), (1, json!([])));
}

#[test]
fn a_watched_branch_has_no_finding_below_the_floor_and_one_for_each_step_above_it() {
    let lab = watching_transfers();
    let push = |name: &str, hundredths: i32| {
        lab.repository.harmless(&format!("before-{name}"), 2);
        let commit = lab.repository.slow_down(name, "line", hundredths);
        lab.push_harmless(&format!("after-{name}"));
        commit
    };
    push("small", 20);
    assert_eq!((lab.findings().len(), lab.owed()), (0, json!([])));
    let culprits = [push("first", 200), push("second", 150)];
    push("tiny", 10);
    assert_eq!(lab.open_losses().len(), 2);
    let findings = json!(lab.findings());
    let mut found = column(&findings, "commit");
    found.sort_by_key(|it| *it != culprits[0]);
    assert_eq!((found, lab.owed()), (vec![&*culprits[0], &*culprits[1]], json!([])));
}

#[test]
fn a_job_that_needs_more_cpus_goes_to_the_smp_machine_and_is_never_passed_on_one() {
    let lab = Lab::watching("");
    lab.add_machine("one", "nr_cpu: 1\nsmp: scripted");
    lab.write("jobs/two.yaml", "need_cpu: 2\nruntime: 300s\nmicro: {test: open}\n");
    lab.repository.commit("head", 0);
    let compare = |status, what: &str| {
        lab.answer(status, &format!("compare v1.0 HEAD --machine one --check {what}"))
    };
    assert_eq!(compare(0, "--job two")["machine"]["name"], "scripted");
    assert_eq!(compare(0, "--job two --set need_cpu=1")["machine"]["name"], "one");
    assert_eq!(
        compare(0, "--job two --job three --case micro-300s-open")["machine"]["name"],
        "scripted"
    );
    let mixed = lab.run("compare v1.0 HEAD --machine one --check --job two --job three");
    assert_eq!(mixed.status, 4);
    assert_has(&mixed.stderr, "too few CPUs for 1 of the cases; scripted has more");
    let too_many = lab.error(2, "compare v1.0 HEAD --machine one --job two --set need_cpu=99");
    assert_has(&too_many, "no case can run on one");
    let submitted = lab.json("submit v1.0.. --job two --machine one --wait");
    assert_eq!(submitted["results"][0]["machine"], "scripted");
    assert_eq!(lab.json("jobs expand two --machine one")["cases"][0]["runnable"], true);
    lab.watch("", "pools: {all: [one]}\n");
    assert_eq!(
        lab.json("compare v1.0 HEAD --job two --machine all")["machine"]["name"],
        "scripted"
    );

    lab.edit_settings(
        "jobs: [three], machines: [scripted]",
        "jobs: [sharing], machines: [qemu-arm64]",
    );
    assert_has(&lab.problems().join("\n"), "add qemu-arm64-smp to its `machines`");
}

#[test]
fn an_smp_machine_that_would_answer_another_question_is_refused() {
    let lab = Lab::bare();
    for (smp, why) in [
        ("qemu-smp", "qemu-smp is of another architecture"),
        ("real", "real has another `kind` or `clock`"),
        ("own", "own has no more CPUs"),
        ("none", "unknown machine `none`"),
    ] {
        lab.write("machines/real.yaml", "kind: qemu\narch: arm64\nnr_cpu: 2\n");
        lab.write(
            "machines/own.yaml",
            &format!("kind: qemu\narch: arm64\nclock: counted\nsmp: {smp}\n"),
        );
        let mistake = format!("the `smp` of the machine own: {why}");
        assert_has(&lab.error(2, "run k --job sharing --machine own"), &mistake);
        assert_has(&lab.run("doctor --offline").stdout, &mistake);
    }
}

#[test]
fn an_old_qemu_is_refused_before_it_can_hang() {
    let lab = Lab::bare();
    lab.script("old-qemu", "echo 'QEMU emulator version 7.2.22'");
    lab.write("machines/qemu-smp.yaml", "kind: qemu\nclock: counted\nnr_cpu: 2\nqemu: old-qemu\n");
    let ran = lab.run(&format!("run {} --job sharing --machine qemu-smp", kernel("stock")));
    assert_eq!(ran.status, 2);
    assert_has(&ran.stderr, "takes QEMU 10 or later with plugins, and this is 7.2.22");
    assert_has(&lab.run("doctor").stdout, "bookworm-backports");
}

#[test]
#[ignore = "builds Linux"]
fn a_planted_counter_is_named_with_its_kind_of_sharing_unless_each_cpu_has_a_line() {
    let lab = on_real_linux();
    add_smp(&lab);
    lab.write("jobs/pipes.yaml", "nr_task: 2\nruntime: 200ms\nmicro: {test: pipe}\n");
    let (base, source) = (lab.repository.head(), lab.repository.read("fs/pipe.c"));
    for (slot, sharing) in [("0", Some("true")), ("cpu", Some("false")), ("8 * cpu", None)] {
        let plant = format!(
            "\t{{ static volatile long planted[64] __aligned(64); int cpu = raw_smp_processor_id(); \
             planted[{slot}] += cpu | 1; }}\n{ANCHOR}"
        );
        lab.repository.commit_file(slot, "fs/pipe.c", &source.replacen(ANCHOR, &plant, 1));
        let answer = watched(&lab, &format!("compare {base} HEAD --job pipes --machine smp"));
        let verdict = &result(&answer, "pipe", TRANSFERS)["verdict"];
        assert_eq!(verdict, if sharing.is_some() { "regression" } else { "unchanged" }, "{answer}");
        assert_eq!(result(&answer, "pipe", "counted.atomics_per_op")["verdict"], "unchanged");
        let Some(sharing) = sharing else { continue };
        let [line] = list(&answer["explanations"][0]["profile"]["lines"]) else {
            panic!("{answer}")
        };
        assert_eq!((&line["name"], &line["sharing"]), (&json!("planted"), &json!(sharing)));
        assert_has(&line["writers"].to_string(), "pipe_read");
        // The load fetches the line, and the store takes it from the other CPU, unless that has had no
        // turn at it since. Their turns are of random lengths.
        assert_near(&line["head_per_op"], 1.6, 0.4);
    }

    // Each CPU has a variable of its own, and only the linker makes them neighbours.
    let plant = format!(
        "\t{{ static volatile long left, right __aligned(64); \
         if (raw_smp_processor_id()) left++; else right++; }}\n{ANCHOR}"
    );
    lab.repository.commit_file("neighbours", "fs/pipe.c", &source.replacen(ANCHOR, &plant, 1));
    let answer = watched(&lab, &format!("compare {base} HEAD --job pipes --machine smp"));
    assert_eq!(result(&answer, "pipe", TRANSFERS)["verdict"], "unchanged", "{answer}");
    let line = &answer["explanations"][0]["profile"]["lines"][0];
    assert_eq!(
        (&line["layout_dependent"], list(&line["fields"]).len()),
        (&json!(true), 2),
        "{answer}"
    );
}

#[test]
#[ignore = "builds Linux"]
fn the_demo_names_a_planted_counter_in_its_mail_and_on_its_page() {
    let (mut lab, directory) = (Lab::bare(), cache().join("demo"));
    let path = format!("{}:{}", cache().join("test-qemu").display(), env::var("PATH").unwrap());
    let mut demo = lab.command(&format!("demo --sharing --json --dir '{}'", directory.display()));
    let answer = Ran::of(demo.env("PATH", path).stderr(Stdio::inherit())).json_with_status(0);
    assert_eq!(answer["culprit"], answer["planted"]);
    let mail = fs::read_to_string(answer["report"].as_str().unwrap()).unwrap();
    assert_has(&mail, "True sharing in nr_calls");
    lab.root = directory.join("lab");
    let (_daemon, visitor) = lab.visited_by_owner();
    assert_has(
        &visitor.page(&format!("findings/{}", answer["finding"])),
        "The cache line in nr_calls",
    );
}
