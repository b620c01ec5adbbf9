//! Exact costs: on a distribution's kernel, and with source lines on real builds.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::linux::{ANCHOR, PIPE, commit_in_pipe, on_real_linux, watched};
use crate::support::profiles::{assert_adds_up_to_the_clock, function};
use crate::support::{Lab, Ran, assert_has, assert_near, kernel, list, wait_for};

#[test]
fn counts_name_the_kernel_its_modules_and_its_vdso_and_add_up_to_the_clock() {
    let lab = Lab::bare();
    let on_xfs = "disk: 1HDD\nfs: xfs\nmicro: {test: pwrite}\n";
    lab.write("jobs/j.yaml", &format!("micro: {{test: [null_syscall, clock]}}\n---\n{on_xfs}"));
    // The second time, the lab has the kernel's symbols, and the kernel lies elsewhere.
    for _ in 0..2 {
        let answer = lab.json(&format!("run {} --job j --profile", kernel("stock")));
        let [syscall, clock, xfs] = list(&answer["profiles"]) else { panic!("{answer}") };
        assert_eq!(syscall["source"], "exact");
        assert_eq!(function(syscall, "__task_pid_nr_ns")["callers"][1], "do_syscall_64");
        function(clock, "__vdso_clock_gettime");
        function(xfs, "xfs_file_write_iter");
        assert_adds_up_to_the_clock(&answer);
    }
}

#[test]
fn compare_tells_what_a_mitigation_costs_in_one_pair() {
    let lab = Lab::bare();
    lab.write("jobs/j.yaml", "micro: {test: null_syscall}\n");
    let line = format!("compare {} --job j --max-boots 2", kernel("stock"));
    let answer = lab.json(&format!("{line} --vary kernel_cmdline=pti=off,pti=on"));
    let explanation = &answer["explanations"][0];
    let gained = &explanation["profile"]["gained"];

    assert!(list(gained).iter().any(|it| it["function"] == "entry_SYSCALL_64"), "{gained}");
    assert!(list(gained).iter().all(|it| it["function"] != "__task_pid_nr_ns"), "{gained}");
    let folded = fs::read_to_string(explanation["folded"].as_str().unwrap()).unwrap();
    assert_has(&folded, ";do_syscall_64;");
}

#[test]
#[ignore = "needs a second stock kernel"]
fn a_comparison_that_is_stopped_has_its_costs_and_keeps_its_way_of_profiling() {
    let lab = Lab::bare();
    lab.write("jobs/j.yaml", "micro: {test: null_syscall}\n");
    let line = format!("compare {} {} --job j", kernel("stock"), kernel("newer"));
    let running = lab.start(&format!("{line} --json"));
    wait_for("the second pair", || lab.root.join("state/boots/1/2-1").exists().then_some(()));
    let answer = running.end_with(Signal::INT).json_with_status(130);
    let folded = fs::read_to_string(answer["explanations"][0]["folded"].as_str().unwrap()).unwrap();
    assert_has(&folded, ";do_syscall_64;");
    let resumed = lab.run(&format!("{line} --profile=off --time 1s"));
    assert_has(&resumed.stderr, "request 1 keeps the `--profile` that it began with");
}

#[test]
fn a_qemu_without_plugins_samples_and_says_so() {
    let lab = Lab::bare();
    lab.write("jobs/j.yaml", "micro: {test: poll, runtime: 1s}\n");
    let real = which::which("qemu-system-x86_64").unwrap();
    let refusal =
        "case \" $* \" in *' -plugin '*) echo '-plugin: invalid option' >&2; exit 1;; esac";
    lab.script("bin/qemu-system-x86_64", &format!("{refusal}\nexec {} \"$@\"", real.display()));
    let path = format!("{}:{}", lab.root.join("bin").display(), std::env::var("PATH").unwrap());
    let run = |line: &str| -> Ran { lab.run_with_env("PATH", &path, line) };
    assert_has(&run("doctor").stdout, "-plugin: invalid option, so profiles are only sampled");
    let answer = run(&format!("run {} --job j --profile --json", kernel("stock")));
    let profile = &answer.json_with_status(0)["profiles"][0];
    assert_eq!(profile["source"], "perf, cpu-clock, since this QEMU has no plugins");
    function(profile, "do_sys_poll");
    assert_has(&run("jobs cover fs").stderr, "the QEMU of qemu-counted has no plugins");
}

/// One instruction, and two for each turn.
fn delay(turns: u32) -> String {
    format!(r#"asm volatile("mov ${turns}, %%ecx; 1: dec %%ecx; jnz 1b" ::: "ecx", "cc");"#)
}

#[test]
#[ignore = "builds Linux"]
fn a_planted_loop_is_counted_to_within_one_instruction_at_its_line() {
    let lab = on_real_linux();
    let plant = commit_in_pipe(&lab, &delay(50));
    let source = lab.repository.read("fs/pipe.c");
    let line = source.lines().position(|it| it.contains("dec %%ecx")).unwrap() + 1;
    let answer = watched(&lab, &format!("compare {plant}~ {plant} {PIPE} --max-boots 2"));
    let profile = &answer["explanations"][0]["profile"];
    let [gained] = list(&profile["gained"]) else { panic!("{profile}") };
    assert_eq!((&gained["function"], &gained["changed"]), (&json!("pipe_read"), &json!(true)));
    let own = &gained["source_lines"][0];
    assert_eq!((&own["file"], &own["line"]), (&json!("fs/pipe.c"), &json!(line)));
    assert_near(&own["head_per_op"], 101.0, 1.0);
    eprintln!("FIGURE a loop of 101 instructions: {gained}");
}

#[test]
#[ignore = "builds Linux"]
fn a_culprit_between_changes_to_a_header_is_named_without_being_built() {
    let lab = on_real_linux();
    let (good, header) = (lab.repository.head(), "include/linux/sched.h");
    lab.repository.git(&["sparse-checkout", "add", "include/linux"]);
    let source = lab.repository.read(header);
    lab.repository.commit_file(
        "sched: add a comment",
        header,
        &format!("{source}/* For now. */\n"),
    );
    let plant = commit_in_pipe(&lab, &delay(50));
    lab.repository.commit_file("sched: drop it again", header, &source);
    let answer = watched(&lab, &format!("bisect {good} HEAD {PIPE}"));
    let [culprit] = list(&answer["culprits"]) else { panic!("{answer}") };
    assert_eq!(culprit["commit"], json!(plant));
    assert_has(&culprit["checks"].to_string(), &format!("cherry-picked onto {}", &good[..12]));
    assert_eq!(culprit["profile"]["gained"][0]["function"], "pipe_read");
    let kernels = fs::read_dir(lab.root.join("state/kernels")).unwrap().flatten();
    assert!(!kernels.into_iter().any(|recipe| recipe.path().join(&plant).exists()));

    lab.file(
        "../bundle.json",
        &lab.run(&format!(
            "findings bundle {}",
            lab.findings().iter().find(|it| it["commit"] == json!(plant)).unwrap()["id"]
        ))
        .stdout,
    );
    let again = watched(&lab, "reproduce ../bundle.json --machine qemu-counted --yes");
    assert_eq!(again["reproduced"], true);
    assert_has(again["plan"].as_str().unwrap(), &format!("its patch onto {}", &good[..12]));
}

#[test]
#[ignore = "builds Linux"]
fn a_submission_hides_no_loss_under_a_gain_and_tells_what_never_ran() {
    let lab = on_real_linux();
    let in_write = "\t/* Null write succeeds. */\n";
    let slow = format!("\t{}\n{in_write}", delay(50));
    let base = lab.repository.edit("slow writes", "fs/pipe.c", in_write, &slow);
    lab.repository.edit("quick writes", "fs/pipe.c", &slow, in_write);
    let cold = "\tlong ret;\n\n\tpipe = get_pipe_info(file, false);\n";
    lab.repository.edit("cold", "fs/pipe.c", cold, &format!("{cold}\t{}\n", delay(7)));
    let loss = format!("\t{}\n{ANCHOR}", delay(50));
    let source = lab.repository.read("fs/pipe.c").replacen(ANCHOR, &loss, 1);
    let loss = lab.repository.commit_file("slow reads", "fs/pipe.c", &source);
    lab.write("jobs/pipe.yaml", "runtime: 200ms\nmicro: {test: pipe}\n");

    let answer = watched(&lab, &format!("submit {base}..HEAD --job pipe --wait"));
    eprintln!("FIGURE {}", answer["text"].as_str().unwrap());
    assert_eq!(answer["results"][0]["verdict"], "unchanged");
    assert_eq!(
        (&answer["outcome"], &answer["culprits"][0]["commit"]),
        (&json!("regression"), &json!(loss))
    );
    assert_eq!(Vec::from_iter(list(&answer["not_covered"]).iter().map(|it| &it["patch"])), ["2/3"]);
    let ran = |answer: &Value| {
        let all = list(&answer["coverage"]).iter();
        Vec::from_iter(all.map(|it| format!("{} {}", it["function"], list(&it["cases"]).len())))
    };
    assert_eq!(ran(&answer), [r#""pipe_read" 1"#, r#""pipe_write" 1"#, r#""pipe_fcntl" 0"#]);
    assert_eq!(ran(&watched(&lab, &format!("jobs cover {base}..HEAD --job pipe"))), ran(&answer));
    let of_file = ran(&watched(&lab, "jobs cover fs/pipe.c --job pipe"));
    assert!(ran(&answer).iter().all(|it| of_file.contains(it)), "{of_file:?}");
    // The scheduler compiles this file as a part of another, and the header is only inlined.
    let others =
        ran(&watched(&lab, "jobs cover kernel/sched/wait.c include/linux/pipe_fs_i.h --job pipe"));
    for (name, cases) in
        [("__wake_up_sync_key", 1), ("__wake_up", 0), ("pipe_empty", 1), ("pipe_buf_get", 0)]
    {
        let wanted = format!(r#""{name}" {cases}"#);
        assert!(others.contains(&wanted), "no {wanted} in {others:?}");
    }
}
