//! Verdicts and bisections on real Linux. `make trials` runs these, and `docs/benchmark.md` has the
//! figures that they print.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::linux::{PIPE, commit_in_pipe, on_real_linux, tree_of_this_run, watched};
use crate::support::{Lab, assert_near, is_running, list, processes_of, wait_for};

const COMPILED: [&str; 5] = ["fs/stat.c", "fs/ioctl.c", "fs/attr.c", "fs/readdir.c", "fs/utimes.c"];

/// Adds a function that nothing calls, which moves all the code behind it.
fn harmless(lab: &Lab, number: usize) -> String {
    let path = COMPILED[number % COMPILED.len()];
    let source = lab.repository.read(path);
    let body = "\tvalue = value * value + 7;\n".repeat(1 + number * 7 % 23);
    let function =
        format!("static long __used unused_{number}(long value)\n{{\n{body}\treturn value;\n}}\n");
    lab.repository.commit_file(&format!("harmless {number}"), path, &(source + &function))
}

/// Twenty commits, each against the one before it. Returns every metric's result.
fn compare_harmless_commits(what: &str) -> Vec<Vec<Value>> {
    let lab = on_real_linux();
    lab.write(
        "jobs/four.yaml",
        "runtime: 200ms\nmicro: {test: [null_syscall, page_fault, pipe, yield]}\n",
    );
    let compare = |number| {
        let head = harmless(&lab, number);
        let mut answer = watched(&lab, &format!("compare {head}~ {head} {what}"));
        serde_json::from_value(answer["results"].take()).unwrap()
    };
    let comparisons: Vec<Vec<Value>> = (0..20).map(compare).collect();
    let all = || comparisons.iter().flatten();
    for verdict in ["regression", "improvement", "unchanged", "inconclusive"] {
        let count = all().filter(|it| it["verdict"] == verdict).count();
        eprintln!("FIGURE {what}: {verdict} {count}");
    }
    for key in ["change_pct", "noise_pct", "boots"] {
        let mut sizes: Vec<f64> = all().map(|it| it[key].as_f64().unwrap().abs()).collect();
        sizes.sort_by(f64::total_cmp);
        let (middle, most) = (sizes[sizes.len() / 2], sizes[sizes.len() - 1]);
        eprintln!("FIGURE {what}: {key} median {middle:.3}, largest {most:.3}");
    }
    comparisons
}

fn has_change(results: &&Vec<Value>) -> bool {
    results.iter().any(|it| it["verdict"] == "regression" || it["verdict"] == "improvement")
}

#[test]
#[ignore = "builds Linux, and boots it some 400 times"]
fn harmless_commits_change_nothing_on_the_counted_machine() {
    let comparisons = compare_harmless_commits("--job smoke --machine qemu-counted");
    assert_eq!(comparisons.iter().flatten().count(), 20 * 17);
    assert_eq!(comparisons.iter().filter(has_change).count(), 0);
}

/// Under emulation, moved code can really run at another speed, so a verdict need not be wrong.
#[test]
#[ignore = "builds Linux, and boots it some 800 times"]
fn harmless_commits_seldom_change_anything_on_a_real_clock() {
    let comparisons = compare_harmless_commits("--job four --machine qemu --max-boots 40");
    assert_eq!(comparisons.iter().flatten().count(), 20 * 4);
    let changed = comparisons.iter().filter(has_change).count();
    eprintln!("FIGURE qemu: {changed} of 20 comparisons have a change");
    assert!(changed <= 4);
}

/// Among 24 harmless commits; with `is_hidden`, the middle of the range does not build.
fn find_plant(turns: u32, place: usize, is_hidden: bool, machine: &str) -> Value {
    let lab = on_real_linux();
    let good = lab.repository.git(&["rev-parse", "HEAD"]);
    let (mut planted, mut breakage) = (String::new(), String::new());
    for number in 0..24 {
        if number == place {
            let delay =
                format!(r#"{{ int n = {turns}; asm volatile("1: decl %0; jnz 1b" : "+r" (n)); }}"#);
            planted = commit_in_pipe(&lab, &delay);
        }
        if is_hidden && number == 8 {
            let source = lab.repository.read("fs/open.c");
            breakage = lab.repository.commit_file("break", "fs/open.c", &(source + "#error\n"));
        }
        if is_hidden && number == 16 {
            lab.repository.git(&["revert", "--no-edit", &breakage]);
        }
        harmless(&lab, number);
    }
    let mut answer = watched(&lab, &format!("bisect {good} HEAD {PIPE} --machine {machine}"));
    let culprit = answer["culprits"][0].take();
    eprintln!(
        "FIGURE {turns} turns on {machine}: {} {} in {} builds and {} boots",
        culprit["change_pct"], culprit["interval_pct"], answer["builds"], answer["boots"]
    );
    assert_eq!((&culprit["commit"], &answer["culprits"][1]), (&json!(planted), &json!(null)));
    assert_eq!(culprit["checks"][0]["functions"], json!(["pipe_read"]));
    let log = lab.run(&format!("status {}", answer["request"])).stdout;
    eprintln!("{log}");
    assert_eq!(log.contains("did not build"), is_hidden);
    assert_eq!(log.matches("confirmed: ").count(), 1, "a harmless commit has an effect");
    culprit
}

fn results_of(culprit: &Value) -> Vec<String> {
    let checks = list(&culprit["checks"]).iter();
    checks.map(|it| format!("{} {}", it["kind"], it["result"]).replace('"', "")).collect()
}

#[test]
#[ignore = "builds Linux"]
fn slowdowns_of_2_5_and_20_percent_are_found_on_the_counted_machine() {
    for (turns, size, place, is_hidden) in
        [(16, -2.0, 5, false), (42, -5.0, 17, true), (200, -20.0, 20, false)]
    {
        let culprit = find_plant(turns, place, is_hidden, "qemu-counted");
        assert_near(&culprit["change_pct"], size, -size / 4.0);
        assert_eq!(
            results_of(&culprit),
            ["code passed", "pairs passed", "layouts skipped", "states passed", "revert passed"]
        );
    }
}

/// The plant is large, since emulation on a shared host scatters by a quarter.
#[test]
#[ignore = "builds Linux, in some fifty layouts"]
fn a_slowdown_survives_other_layouts_on_a_real_clock() {
    let culprit = find_plant(4000, 11, false, "qemu");
    assert_eq!(
        results_of(&culprit),
        ["code passed", "pairs passed", "layouts passed", "states passed", "revert passed"]
    );

    let state = on_real_linux().root.join("state/kernels");
    let address_in = |layout: u32, symbol: &str| {
        let kept = format!("{}-{layout}/System.map", culprit["commit"].as_str().unwrap());
        let mut recipes = fs::read_dir(&state).unwrap().flatten();
        let map = recipes.find_map(|recipe| fs::read_to_string(recipe.path().join(&kept)).ok());
        map.unwrap().lines().find(|line| line.ends_with(symbol)).unwrap().to_owned()
    };
    for symbol in [" pipe_read", " pipe_max_size", " pipe_mnt"] {
        let has_moved = (2..=4).any(|layout| address_in(layout, symbol) != address_in(1, symbol));
        assert!(has_moved, "{symbol}");
    }
}

#[test]
#[ignore = "builds Linux"]
fn serve_is_killed_amid_real_builds_and_guests_and_still_names_the_commit() {
    let (lab, mut rng) = (on_real_linux(), StdRng::seed_from_u64(9));
    let (tree, mark) = tree_of_this_run(&lab, "pipe, mmap", &["qemu-counted"]);
    (0..2).for_each(|number| _ = harmless(&lab, number));
    let delay = format!("{{ volatile int i; for (i = 0; i < 60; i++); }} /* {mark} */");
    let plant = commit_in_pipe(&lab, &delay);
    harmless(&lab, 2);

    for victim in ["make", "qemu-system", "qemu-system", "make", "qemu-system", "make"] {
        let serve = lab.start("serve --once");
        let runs = |name: &str| processes_of(&lab).iter().any(|line| line.starts_with(name));
        // The first build may be from scratch.
        let patience = Instant::now() + Duration::from_secs(3600);
        while !runs(victim) {
            let may_come = Instant::now() < patience && is_running(&serve.id().to_string());
            assert!(may_come, "no {victim} ran");
            sleep(Duration::from_millis(50));
        }
        sleep(Duration::from_millis(rng.random_range(0..1500)));
        serve.end_with(Signal::KILL);
        wait_for("its processes to end", || processes_of(&lab).is_empty().then_some(()));
    }
    watched(&lab, "serve --once");
    let findings = lab.findings().into_iter().filter(|it| it["tree"] == tree);
    assert_eq!(findings.map(|it| it["commit"].clone()).collect::<Vec<_>>(), [json!(plant)]);
}
