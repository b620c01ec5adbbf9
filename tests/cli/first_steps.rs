//! What a newcomer's checkout and first lab are like.

use serde_json::json;

use crate::support::{Lab, SCRIPTED, assert_has, list};

#[test]
fn a_shallow_clone_is_bisected_submitted_and_watched() {
    let lab = Lab::watching("");
    lab.repository.harmless("cut", 3);
    lab.repository.tag("v1.1");
    let clone = lab.repository.clone_as("shallow", "--depth=1");
    let slow = clone.slow_down("slow", "pipe", 50);
    clone.harmless("a", 1);
    for command in ["bisect v1.1 HEAD", "submit v1.1..HEAD --wait"] {
        let answer =
            lab.json(&format!("{command} --repo ../shallow --job three --machine scripted"));
        assert_eq!(answer["culprits"][0]["commit"], slow);
    }
    lab.settings("trees: [{name: t, url: ../shallow, jobs: [three], machines: [scripted]}]\n");
    assert_eq!(lab.serve().0["requests"][0]["culprits"][0]["commit"], slow);
}

#[test]
fn uncommitted_changes_and_a_new_lab_are_mentioned() {
    let lab = Lab::scripted();
    assert!(!lab.run(&format!("run HEAD {SCRIPTED}")).stderr.contains("uncommitted"));
    lab.file("cost/base", "2000\n");
    assert_has(
        &lab.run(&format!("run HEAD {SCRIPTED}")).stderr,
        "without your uncommitted changes",
    );

    let lab = Lab::bare();
    assert_has(&lab.run("findings").stderr, "making a new lab in");
    assert_eq!((lab.json("findings"), &*lab.run("programs").stderr), (json!({"findings": []}), ""));
}

#[test]
fn a_path_may_start_at_home_and_doctor_names_one_that_leads_nowhere() {
    let lab = Lab::watching("");
    lab.repository.harmless("a", 1);
    lab.settings("trees: [{name: t, url: ~/repo, jobs: [three], machines: [scripted]}]\n");
    let at_home = |line: &str| lab.run_with_env("HOME", lab.scratch.path(), line);
    assert_eq!(at_home("doctor --json").json_with_status(0)["problems"], json!([]));
    assert_eq!(at_home("serve --once --json").json_with_status(0)["tickets"][0]["outcome"], "done");

    lab.settings("trees: [{name: t, url: ../nowhere}]\n");
    lab.remove("lab-run");
    let problems = lab.problems().concat();
    assert_has(&problems, "nowhere");
    assert_has(&problems, "./lab-run");
    assert_has(&lab.error(3, &format!("run HEAD {SCRIPTED}")), "the lab has no ./lab-run");
}

#[test]
fn a_job_with_a_set_up_says_that_the_default_config_may_not_do() {
    let (lab, note) = (Lab::bare(), "the default config, `small`");
    assert_has(&lab.run("jobs expand mm").stdout, note);
    for fine in ["mm --machine qemu-server", "smoke"] {
        assert!(!lab.run(&format!("jobs expand {fine}")).stdout.contains(note));
    }
}

#[test]
fn a_regression_that_was_also_submitted_is_summed_up_once() {
    let lab = Lab::watching("upstream: true");
    lab.repository.slow_down("slow", "pipe", 50);
    lab.serve();
    lab.json("submit v1.0..HEAD --job three --machine scripted --wait");
    lab.serve();
    assert_eq!(lab.findings().len(), 2);
    let summary = lab.json("summary v1.1");
    assert_eq!((list(&summary["merged"]).len(), &summary["merged"][0]["id"]), (1, &json!(1)));
}
