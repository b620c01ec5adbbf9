//! Presets, `plan`, and what `doctor` and `status` tell a lab's owner.

use serde_json::json;

use crate::support::watching::{TREE, column};
use crate::support::{Lab, assert_has, assert_near, assert_says, kernel, list};

#[test]
fn each_preset_is_a_lab_that_lacks_nothing_and_has_a_plan() {
    for (preset, trees) in [
        ("laptop", &["mine"][..]),
        ("subsystem", &["mainline", "subsystem"]),
        ("mainline", &["mainline", "next", "stable"]),
    ] {
        let lab = Lab::bare();
        lab.json(&format!("init --preset {preset}"));
        assert_eq!(lab.problems(), [""; 0]);
        let plan = lab.json("plan");
        assert_eq!(column(&plan["trees"], "name"), trees);
        assert!(list(&plan["trees"]).iter().all(|it| it["is_complete"] == true), "{plan}");
        assert_has(&lab.error(2, "init --preset laptop --branch other"), "slowhound.yaml");
    }
}

#[test]
fn a_plan_totals_the_work_against_the_budget_and_says_what_it_does_not_know() {
    let lab = Lab::watching("releases: false, budget: 1m");
    lab.write("jobs/three.yaml", "runtime: 600s\nmicro: {test: [pipe, futex, mmap]}\n");
    lab.watch("releases: false, budget: 1m", "screening: {runtime: 600s}");
    let plan = lab.json("plan");
    assert_eq!(plan["work"][0]["per_day"], json!({ "value": 1.0, "basis": "assumed" }));
    assert_near(&plan["trees"][0]["wanted_hours"], 0.55, 1e-9);
    assert_eq!(plan["fits"], false);

    lab.write("jobs/three.yaml", "hackbench:\n");
    assert_eq!(lab.json("plan")["fits"], json!(null));
    assert_has(&lab.run("plan").stdout, "not known");
}

#[test]
fn a_boots_time_is_unknown_until_one_was_measured() {
    let lab = Lab::bare();
    lab.write("jobs/net/one.yaml", "iterations: 1\nnr_threads: 1\nhackbench: {loops: 10}\n");
    assert_eq!(lab.json("jobs expand net/one")["seconds"], json!(null));
    lab.json(&format!("run {} --job net/one --profile=off", kernel("stock")));
    let expanded = lab.json("jobs expand net/one");
    assert_eq!(expanded["basis"], "measured");
    assert!(expanded["seconds"].as_f64().unwrap() > 0.0);
}

#[test]
fn doctor_leads_with_what_the_trees_lack_and_fails() {
    let lab = Lab::watching("");
    assert_has(&lab.run("doctor").stdout, "has all that its trees need");
    lab.write("jobs/disks.yaml", "disk: 9HDD\nfs: ext4\nfio: {rw: read, test_size: 1M}\n");
    lab.write("jobs/rare.yaml", "will-it-scale: {test: poll1}\n");
    lab.settings("trees:\n- {name: main, url: ../repo, branches: [mastr], jobs: [disks, rare], machines: [qemu-counted]}");
    let ran = lab.run("doctor");
    assert_ne!(ran.status, 0);
    let lead = ran.stdout.split("On this host").next().unwrap();
    for need in [
        "none of its machines can run",
        "the job rare lacks a benchmark",
        "`mastr` matches no branch that is watched; did you mean `master`?",
    ] {
        assert_has(lead, need);
    }
}

#[test]
fn a_bad_file_stops_only_the_tree_that_uses_it() {
    let lab = Lab::watching("");
    lab.write("suites/own.yaml", "run: [\n");
    lab.write("machines/odd.yaml", "kind: toaster\n");
    lab.write("jobs/other.yaml", "speccpu:\nsuite: speccpu\n");
    lab.watch("", &format!("- {{name: other, url: ../repo, {}}}", TREE.replace("three", "other")));
    let slow = lab.repository.slow_down("slow", "pipe", 100);
    let problem = lab.run("serve --once").stderr;
    assert_has(&problem, "unknown suite `speccpu`");
    assert!(!problem.contains("did you mean"), "{problem}");
    assert_eq!(lab.finding()["commit"], slow);
    assert_says(&json!(lab.run("doctor").stdout), "This stops none of its trees");
}

#[test]
fn status_says_when_nothing_is_serving() {
    let lab = Lab::watching("");
    assert_has(&lab.run("status").stdout, "Nothing is serving this lab: no tree is polled");
    let daemon = lab.listening();
    assert_eq!(lab.json("status")["serving"], true);
    drop(daemon);
    assert_eq!(lab.json("status")["serving"], false);
}
