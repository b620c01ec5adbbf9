//! What is too long for `make test`. `make trials` runs these, one at a time.

use std::fs;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::packages::install;
use crate::support::linux::{PIPE, commit_in_pipe, demo, on_real_linux, watched};
use crate::support::{Ran, assert_has, assert_near, assert_says, cache, kernel, list};

#[test]
#[ignore = "builds Linux"]
fn the_demo_names_the_planted_commit_in_three_subsystems() {
    let mut subsystems = Vec::new();
    for seed in 1..=3 {
        let mut answer = demo(seed);
        let planted = answer["planted"].as_str().unwrap();
        assert_eq!((planted.len(), &answer["culprit"]), (40, &json!(planted)), "seed {seed}");
        assert_has(&fs::read_to_string(answer["report"].as_str().unwrap()).unwrap(), planted);
        let culprits = list(&answer["requests"][0]["culprits"]);
        assert_eq!(culprits.len(), 1);
        assert_near(&culprits[0]["change_pct"], -5.0, 1.5);
        let function = &culprits[0]["checks"][0]["functions"][0];
        let gained = list(&culprits[0]["profile"]["gained"]);
        eprintln!("FIGURE seed {seed}: {}", json!(gained));
        assert!(matches!(gained, [it] if it["function"] == *function && it["changed"] == true));
        subsystems.push(answer["subsystem"].take());
    }
    assert_eq!(json!(subsystems), json!(["pipe", "mm", "sched"]));
}

#[test]
#[ignore = "builds Linux"]
fn real_builds_are_reproducible_and_real_failures_are_the_kernels() {
    let lab = on_real_linux();
    let original = lab.repository.git(&["rev-parse", "HEAD"]);
    let failure_of = |statement: &str| {
        let commit = commit_in_pipe(&lab, statement);
        lab.repository.git(&["revert", "--no-edit", "HEAD"]);
        watched(&lab, &format!("run {commit} {PIPE}"))["failures"][0].take()
    };
    let broken = failure_of("no_such_name++;");
    assert_says(&broken["summary"], "error: 'no_such_name' undeclared");
    let oops = failure_of("*(volatile int *)8 = 0;");
    assert_says(&oops["summary"], "BUG: kernel NULL pointer dereference");
    assert_says(&oops["excerpt"], "pipe_read");
    let hang = failure_of("local_irq_disable(); while (total_len) barrier();");
    assert_says(&hang["summary"], "the kernel hung during a benchmark");

    let reverted = lab.repository.git(&["rev-parse", "HEAD"]);
    let image_of = |commit: &str| {
        watched(&lab, &format!("run {commit} {PIPE}"));
        let mut recipes = fs::read_dir(lab.root.join("state/kernels")).unwrap().flatten();
        recipes.find_map(|recipe| fs::read(recipe.path().join(commit).join("image")).ok()).unwrap()
    };
    assert!(
        image_of(&original) == image_of(&reverted),
        "a change and its revert gave another image"
    );
}

#[test]
#[ignore = "configures Linux"]
fn an_option_that_real_kconfig_drops_is_named() {
    let lab = on_real_linux();
    lab.write("machines/ext4.yaml", "kind: qemu\nbuild: {fragments: [CONFIG_EXT4_FS=y]}\n");
    let message = lab.error(2, &format!("run HEAD {PIPE} --machine ext4"));
    lab.remove("machines/ext4.yaml");
    assert_has(
        &message,
        "CONFIG_EXT4_FS=y (from build.fragments): it is unknown, or a dependency is off",
    );
}

/// What is committed, built as a user would, and run with nothing of the checkout's around it.
#[test]
#[ignore = "builds slowhound again, and boots stock kernels some fifty times"]
fn an_installed_slowhound_compares_two_stock_kernels() {
    let scratch = tempfile::tempdir().unwrap();
    install(scratch.path(), "release");
    let empty = scratch.path().join("empty");
    fs::create_dir(&empty).unwrap();
    let compare = |base: &str, head: &str| {
        let mut slowhound = Command::new(scratch.path().join("bin/slowhound"));
        let line = format!("compare {} {} --job smoke --json", kernel(base), kernel(head));
        slowhound.args(shlex::split(&line).unwrap()).current_dir(&empty);
        slowhound.env("XDG_STATE_HOME", scratch.path()).stderr(Stdio::inherit());
        let results = Ran::of(&mut slowhound).json_with_status(0)["results"].take();
        let results: Vec<Value> = serde_json::from_value(results).unwrap();
        assert_eq!(results.len(), 17);
        for result in &results {
            eprintln!(
                "{} {} {} {}",
                result["metric"], result["change_pct"], result["interval_pct"], result["verdict"]
            );
            let [low, high] = [0, 1].map(|end| result["interval_pct"][end].as_f64().unwrap());
            assert!((low..=high).contains(&result["change_pct"].as_f64().unwrap()));
        }
        let is_change =
            |it: &&Value| it["verdict"] == "regression" || it["verdict"] == "improvement";
        results.iter().filter(is_change).count()
    };
    assert!(compare("stock", "newer") > 0);
    assert_eq!(compare("stock", "stock"), 0);
}

#[test]
#[ignore = "builds Linux with the `server` config"]
fn the_subsystems_jobs_run_on_the_server_config() {
    let jobs = "--job mm --job scheduler --job file-systems --job network";
    let answer = watched(&on_real_linux(), &format!("run HEAD {jobs} --machine qemu-server"));
    assert_eq!((&answer["not_covered"], &answer["failures"]), (&json!([]), &json!([])));
    assert_has(&answer["results"].to_string(), "f2fs");
}

#[test]
#[ignore = "builds Linux with a distribution's config"]
fn a_distributions_config_builds_and_its_modules_reach_the_guest() {
    let (lab, config) = (on_real_linux(), cache().join("test-kernels/stock.config"));
    let machine = format!("kind: qemu\nbuild: {{config: {}}}\n", json!(config));
    lab.write("machines/distribution.yaml", &machine);
    let options = "--job smoke --set test=pwrite --set disk=1SSD --set 'fs=[xfs, btrfs]' --machine distribution";
    let answer = watched(&lab, &format!("run HEAD {options}"));
    lab.remove("machines/distribution.yaml");
    assert_eq!(list(&answer["results"]).len(), 2, "{answer}");
}
