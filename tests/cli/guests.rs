//! A distribution's real kernel in real QEMU, running the real benchmarks.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Lab, assert_has, assert_says, kernel, list};

/// The metrics that were measured, after checking that no case was left out.
fn metrics_of(answer: &Value) -> Vec<&str> {
    assert_eq!((&answer["not_covered"], &answer["failures"]), (&json!([]), &json!([])));
    let results = list(&answer["results"]);
    assert!(results.iter().all(|result| result["value"].as_f64().unwrap() > 0.0));
    results.iter().map(|result| result["metric"].as_str().unwrap()).collect()
}

#[test]
fn every_case_of_the_shipped_jobs_runs() {
    let jobs = "--job smoke --job hackbench --job stress-ng --job fio";
    let answer = Lab::bare().json(&format!("run {} {jobs}", kernel("stock")));
    let metrics = metrics_of(&answer);
    let count = |wanted: &dyn Fn(&str) -> bool| metrics.iter().filter(|name| wanted(name)).count();
    assert_eq!(count(&|name| name.starts_with("micro.")), 17);
    assert_eq!(count(&|name| name == "hackbench.throughput"), 6);
    assert_eq!(count(&|name| name.starts_with("stress-ng.") && name.ends_with(".ops_per_sec")), 6);
    assert_eq!(count(&|name| name.ends_with("_iops")), 4);
    assert_eq!((&answer["boots"], &answer["paired"]), (&json!(1), &json!(false)));
}

#[test]
fn every_other_path_of_micro_runs() {
    let jobs = "--job paths --job io-uring --set runtime=5ms";
    assert_eq!(metrics_of(&Lab::bare().json(&format!("run {} {jobs}", kernel("stock")))).len(), 67);
}

#[test]
fn a_real_clock_and_two_cpus_run_processes_and_threads() {
    let lab = Lab::bare();
    lab.write("machines/qemu.yaml", "kind: qemu\naccelerator: tcg\nnr_cpu: 2\n");
    let answer = lab.json(&format!("run {} --job micro --machine qemu", kernel("stock")));
    assert_eq!(metrics_of(&answer).len(), 14);
    assert_eq!(answer["machine"]["accelerator"], "tcg");
    assert_eq!(answer["machine"]["counted"], false);
    assert_has(&lab.lines_of("state/boots/1/1-1/console.log").join("\n"), "2 CPUs");
}

#[test]
fn an_image_against_itself_differs_by_nothing_while_seeds_vary_the_pairs() {
    let lab = Lab::bare();
    lab.write("jobs/one.yaml", "micro: {test: null_syscall}\n");
    let answer = lab.json(&format!("compare {0} {0} --job one --max-boots 6", kernel("stock")));
    let result = &answer["results"][0];
    assert_eq!(result["change_pct"], json!(0.0));
    assert_eq!(result["boots"], 6);
    assert_eq!(answer["machine"]["counted"], true);
    let noise = result["noise_pct"].as_f64().unwrap();
    assert!(noise > 0.0 && noise < 1.0, "{result}");
}

fn failure_with(machine_keys: &str) -> Value {
    let lab = Lab::bare();
    lab.write("machines/odd.yaml", &format!("kind: qemu\nclock: counted\n{machine_keys}\n"));
    let mut answer = lab.json(&format!("run {} --job smoke --machine odd", kernel("stock")));
    assert_eq!((&answer["results"], &answer["failures"][0]["kind"]), (&json!([]), &json!("boot")));
    answer["failures"][0].take()
}

#[test]
fn a_panic_is_the_kernels_failure_with_the_consoles_tail() {
    let failure = failure_with("kernel_cmdline_hw: rdinit=/none");
    assert_says(&failure["summary"], "Kernel panic - not syncing: VFS: Unable to mount root");
    assert_says(&failure["excerpt"], "Call Trace");
}

#[test]
fn a_hang_ends_at_its_deadline() {
    let failure =
        failure_with("kernel_cmdline_hw: rdinit=/none root=/dev/none rootwait\ntimeout: 20s");
    assert_eq!(failure["summary"], "the kernel hung while booting: no sign of life in 20 s");
    assert_ne!(failure["excerpt"], "");
}

#[test]
fn an_emulator_that_refuses_its_options_is_the_labs_fault() {
    let lab = Lab::bare();
    lab.write("machines/huge.yaml", "kind: qemu\naccelerator: tcg\nnr_cpu: 4096\n");
    let message = lab.error(3, &format!("run {} --job smoke --machine huge", kernel("stock")));
    assert_has(&message, "QEMU ended unexpectedly");
    assert_has(&message, "4096");
}

#[test]
fn the_local_machine_runs_cases_and_says_which_were_skipped() {
    let lab = Lab::bare();
    let job = "iterations: 2\nloops: 50\nhackbench:\nmicro: {test: fork, mode: thread, nr_task: 3}\n\
               stress-ng: {test: [futex, watchdog]}\n";
    lab.write("jobs/mixed.yaml", job);
    let mut answer = lab.json("run --job mixed --machine local");
    let skipped = answer["not_covered"].as_array_mut().unwrap().remove(0);
    assert_says(&skipped["reason"], "skipped: disabled ");
    for metric in ["hackbench.throughput", "micro.fork.ops_per_sec", "stress-ng.futex.ops_per_sec"]
    {
        assert!(metrics_of(&answer).contains(&metric), "{metric}");
    }
    assert_has(
        &lab.error(2, "compare v1.0 master --job mixed --machine local"),
        "cannot boot another",
    );
}

#[test]
fn a_command_machine_can_run_micro_by_its_command_line() {
    let lab = Lab::scripted();
    lab.write("machines/here.yaml", "kind: command\nrun: sh -c \"$SLOWHOUND_COMMAND\"\n");
    let answer = lab.json("run v1.0 --job smoke --case micro-200ms-pipe --machine here");
    assert_eq!(metrics_of(&answer), ["micro.pipe.ops_per_sec"]);
}

/// No package has will-it-scale, so a script that prints like it stands in.
#[test]
fn a_lab_keeps_its_copy_of_a_program_until_it_is_refreshed() {
    let lab = Lab::bare();
    lab.write("slowhound.yaml", "programs:\n  will-it-scale: wis\n");
    lab.write(
        "jobs/w.yaml",
        "nr_task: 2\nruntime: 6s\nwill-it-scale: {test: brk1, mode: thread}\n",
    );
    let command = "run --job w --machine local";
    assert_has(&lab.error(3, command), "brk1_threads is not in");

    let install = |average: u32| {
        let script =
            format!("[ \"$*\" = '-t 2 -s 1' ] && echo testcase:brk && echo average:{average}");
        lab.script("wis/brk1_threads", &script);
    };
    let per_thread_ops = || lab.json(command)["results"][0]["value"].take();
    install(100);
    assert_eq!(per_thread_ops(), 50.0);
    install(300);
    assert_eq!(per_thread_ops(), 50.0);
    lab.json("programs refresh");
    assert_eq!(per_thread_ops(), 150.0);
    fs::remove_dir_all(lab.root.join("wis")).unwrap();
    assert_eq!(per_thread_ops(), 150.0);
}

#[test]
fn guests_with_other_cpu_features_or_arguments_are_not_alike() {
    let (lab, stock) = (Lab::bare(), kernel("stock"));
    lab.write("machines/plain.yaml", "kind: qemu\n");
    for (setting, told) in [
        ("cpu_features: [avx]", "+avx"),
        ("kernel_cmdline_hw: mitigations=off", "booted with `mitigations=off`"),
    ] {
        lab.write("machines/other.yaml", &format!("kind: qemu\n{setting}\n"));
        let line = format!("compare {stock} {stock} --job smoke --machine plain --machine other");
        let message = lab.error(2, &line);
        assert_has(&message, told);
        assert_has(&message, "only like machines can share a request");
    }
}
