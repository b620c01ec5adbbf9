//! `compare`, with a scripted build and machine.

use serde_json::json;

use crate::support::{Lab, SCRIPTED, assert_has, assert_near, write};

#[test]
fn a_loss_is_a_regression_with_medians_and_an_interval() {
    let lab = Lab::scripted();
    lab.repository.commit("slow", 250);
    let answer = lab.json(&format!("compare v1.0 master {SCRIPTED}"));
    let result = &answer["results"][0];
    assert_eq!([&result["case"], &result["metric"]], ["hackbench-1-50%", "hackbench.throughput"]);
    let keys = ["unit", "better", "base", "head", "verdict", "boots"];
    let expected = json!(["KB/s", "higher", 1000.0, 800.0, "regression", 16]);
    assert_eq!(json!(keys.map(|key| &result[key])), expected);
    assert_near(&result["change_pct"], -20.0, 1e-9);
    assert_near(&result["interval_pct"][0], -20.25, 0.25);
    assert_near(&result["interval_pct"][1], -19.75, 0.25);
    assert_eq!(lab.lines_of("runs"), vec!["hackbench -g 4 -f 20 --process -l 60000 -s 100"; 16]);

    let ran = lab.run(&format!("compare v1.0 master {SCRIPTED} --check"));
    assert_eq!(ran.status, 1);
    assert_has(&ran.stdout, "hackbench.throughput  1000  800.0  KB/s  -20.0%");
    let counts = (lab.lines_of("builds").len(), lab.lines_of("runs").len());
    assert_eq!(counts, (2, 32), "cached, and measured anew");
}

#[test]
fn check_tells_clean_from_undecided() {
    let lab = Lab::scripted();
    lab.repository.commit("slightly", 5);
    let result = |status, options: &str| {
        let line = format!("compare v1.0 master {SCRIPTED} --check {options}");
        lab.answer(status, &line)["results"][0].take()
    };
    assert_eq!(result(0, "")["verdict"], "unchanged");
    assert_eq!(result(1, "--min-effect 0.2%")["verdict"], "regression");
    assert_eq!(result(4, "--max-boots 4")["interval_pct"], json!([null, null]));
}

#[test]
fn an_image_can_stand_on_either_side_and_another_metric_can_be_judged() {
    let lab = Lab::scripted();
    write(&lab.repository.path.join("fast.img"), "500\n");
    let answer = lab.json(&format!("compare v1.0 fast.img {SCRIPTED} --metric throughput_avg"));
    assert_eq!(answer["results"][0]["metric"], "hackbench.throughput_avg");
    assert_eq!(answer["results"][0]["verdict"], "improvement");
    assert_eq!(answer["builds"], 1);
}

#[test]
fn the_users_repository_is_left_as_it_was() {
    let lab = Lab::scripted();
    lab.repository.commit("slow", 250);
    write(&lab.repository.path.join("cost/base"), "uncommitted\n");
    let listing = || {
        let mut find = std::process::Command::new("find");
        find.arg(&lab.repository.path).args(["-printf", "%p %s %T@\n"]).output().unwrap().stdout
    };
    let before = listing();
    assert_eq!(lab.json(&format!("compare HEAD~ HEAD {SCRIPTED}"))["results"][0]["base"], 1000.0);
    assert!(listing() == before);
}

#[test]
fn a_head_that_does_not_build_or_boot_is_a_result() {
    let lab = Lab::scripted();
    let panics = lab.repository.commit_file("x", "panics", "");
    let broken = lab.repository.commit_file("y", "broken", "");
    let failure_of = |head: &str| {
        let mut answer = lab.answer(4, &format!("compare v1.0 {head} {SCRIPTED} --check"));
        assert_eq!(answer["results"], json!([]));
        assert_eq!(answer["failures"][0]["commit"], head);
        answer["failures"][0].take()
    };
    assert_eq!(failure_of(&panics)["summary"], "Kernel panic - not syncing: planted");
    let failure = failure_of(&broken);
    assert_eq!(failure["kind"], "build");
    assert_eq!(failure["excerpt"], "fs/pipe.c:9:2: error: it is broken");
    assert_has(&std::fs::read_to_string(failure["log"].as_str().unwrap()).unwrap(), "CC  a.o");
}

#[test]
fn a_machine_that_is_down_is_the_labs_fault_and_the_request_resumes() {
    let lab = Lab::scripted();
    lab.repository.commit("slow", 250);
    lab.write("down", "");
    let command = format!("compare v1.0 master {SCRIPTED}");
    assert_has(&lab.error(3, &command), "ssh: no route to host");
    lab.remove("down");
    let answer = lab.json(&command);
    assert_eq!((&answer["request"], &answer["results"][0]["boots"]), (&json!(1), &json!(16)));
}

#[test]
fn a_boot_script_tells_the_kernels_failure_from_its_own() {
    let lab = Lab::scripted();
    lab.add_machine("scripted", "boot: ./lab-boot");
    let command = format!("compare v1.0 master {SCRIPTED}");
    lab.repository.commit_file("x", "stuck", "");
    lab.script(
        "lab-boot",
        "grep -q stuck \"$SLOWHOUND_IMAGE\" || exit 0; echo 'stuck in early boot'; exit 125",
    );
    assert_eq!(lab.json(&command)["failures"][0]["excerpt"], "stuck in early boot");
    lab.script("lab-boot", "echo 'no power'; exit 1");
    assert_has(&lab.error(3, &command), "`./lab-boot` exited with status 1\n    no power");
    lab.script("lab-boot", "test -s \"$SLOWHOUND_IMAGE\" && echo $SLOWHOUND_SEED >> seeds");
    lab.json(&command);
    let seeds = lab.lines_of("seeds");
    assert!(seeds.chunks(2).all(|pair| pair[0] == pair[1]) && seeds[0] != seeds[2], "{seeds:?}");
}

#[test]
fn a_build_command_that_cannot_work_is_the_labs_fault() {
    let lab = Lab::scripted();
    lab.repository.commit("slow", 250);
    for (script, expected) in [
        ("no-such-compiler", "not found"),
        ("true", "$SLOWHOUND_IMAGE"),
        ("exit 1", "neither kernel builds"),
    ] {
        lab.script("my-build", script);
        assert_has(&lab.error(3, &format!("compare v1.0 master {SCRIPTED}")), expected);
    }
}

#[test]
fn a_lab_that_was_moved_or_lost_its_kernels_builds_again() {
    let mut lab = Lab::scripted();
    lab.repository.commit("slow", 250);
    let command = format!("compare v1.0 master {SCRIPTED}");
    lab.json(&command);
    let moved = lab.root.with_file_name("moved");
    std::fs::rename(&lab.root, &moved).unwrap();
    lab.root = moved;
    std::fs::remove_dir_all(lab.root.join("state/kernels")).unwrap();
    let answer = lab.json(&command);
    assert_eq!(answer["builds"], 2);
    assert_eq!(answer["results"][0]["verdict"], "regression");
}

#[test]
fn a_script_that_hangs_after_a_panic_is_ended_and_one_that_measures_nothing_is_the_labs() {
    let lab = Lab::scripted();
    let command = format!("run v1.0 {SCRIPTED}");
    lab.script("lab-run", "echo 'Kernel panic - not syncing: stuck'; sleep 9999");
    assert_eq!(lab.json(&command)["failures"][0]["summary"], "Kernel panic - not syncing: stuck");
    lab.script("lab-run", "echo nonsense");
    assert_has(&lab.error(3, &command), "nothing could be measured");
}

#[test]
fn an_end_whose_build_fails_once_is_built_again() {
    let lab = Lab::scripted();
    lab.repository.commit("slow", 250);
    lab.write("slowhound.yaml", "build:\n  command: ./flaky\n");
    let script = r#"lab=$(dirname "$0")
[ -e "$lab/failed" ] || { touch "$lab/failed"; echo 'could not resolve host'; exit 6; }
"$lab/my-build""#;
    lab.script("flaky", script);
    let answer = lab.json(&format!("compare v1.0 master {SCRIPTED}"));
    assert_eq!((&answer["builds"], &answer["failures"]), (&json!(3), &json!([])));
    assert_eq!(answer["results"][0]["verdict"], "regression");
}
