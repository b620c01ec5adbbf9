//! Suites that are files: the shipped ones with their real programs, and a lab's own.

use serde_json::{Value, json};

use crate::setup::run_on;
use crate::support::{Lab, assert_has, files, kernel, list};

#[test]
#[ignore = "takes minutes under emulation"]
fn every_suite_that_debian_packages_runs_in_a_guest() {
    let lab = Lab::bare();
    lab.write(
        "jobs/all.yaml",
        "runtime: 2s\ncompile: {nr_files: 2}\ndbench:\nfsmark: {test_size: 1M, nr_files_per_directory: 16fpd}\n\
         memcached:\nnginx:\npgbench:\npigz: {size: 1M}\nredis: {requests: 500}\nsqlite: {transactions: 50}\n\
         sockperf: {protocol: [udp, tcp]}\nperf-bench-futex: {test: [hash, wake]}\nperf-bench-mem: {op: memcpy}\n\
         perf-bench-numa-mem: {mem_proc: 8M}\nperf-bench-sched-messaging: {groups: 1, loops: 10}\n\
         perf-bench-sched-pipe: {loops: 1000}\nperf-bench-syscall: {loop: 10000}\n\
         tbench:\nsysbench-cpu:\nsysbench-threads:\nsysbench-memory:\nsysbench-mutex: {mutex_locks: 2000, mutex_loops: 100}\n\
         sysbench-fileio: {period: 2s, size: 8M, filenum: 4f}\ncyclictest: {loops: 500, interval: 1000}\n\
         cluster: cs-localhost\nif role server:\n  iperf-server:\nif role client:\n  iperf: {protocol: [tcp, udp]}\n",
    );
    let (_, answer) = run_on(&kernel("stock"), &lab, "--job all");
    assert_eq!(answer["not_covered"], json!([]));
    let metrics = answer["results"].to_string();
    let suites = lab.json("suites list")["suites"].take();
    // Other tests run the first three, and kbuild would take an emulator hours.
    let coded = ["hackbench", "stress-ng", "fio", "kbuild"].map(|name| json!(name));
    let is_wanted = |it: &&Value| it["package"].is_string() && !coded.contains(&it["name"]);
    for suite in list(&suites).iter().filter(is_wanted) {
        assert_has(&metrics, &format!("\"metric\":\"{}.", suite["name"].as_str().unwrap()));
    }
}

#[test]
fn vm_scalability_repeats_up_to_its_size_and_aim7_takes_a_named_mix() {
    let lab = Lab::bare();
    lab.write("slowhound.yaml", "programs: {vm-scalability: vm, aim7: aim}\n");
    lab.write("vm/hw_vars", "");
    // Two tasks, each as fast as the round's number.
    lab.write("vm/case-count", "echo >> n; for task in 1 2; do echo \"$unit_size bytes / 1 usecs = $(wc -l < n) KB/s\"; done\n");
    lab.write("aim/workfiles/workfile.mix", "77\n");
    lab.script("aim/multitask", "echo \"1 $(cat workfile) 99 1.0 1.0 1.0 Mon\"");
    let value = |job: &str| {
        lab.write("jobs/j.yaml", job);
        lab.json("run --job j --machine local")["results"][0]["value"].take()
    };
    let nodes = files("/sys/devices/system/node".as_ref(), "node[0-9]*").len().max(1) as f64;
    assert_eq!(value("vm-scalability: {test: count, size: 3M, unit_size: 1M}"), 3.0 * nodes + 1.0);
    assert_eq!(value("aim7: {test: mix}"), 77.0);
}

fn echo_suite(pattern: &str) -> String {
    format!(
        "about: tally prints a number.\nhome: tally\nparams: {{size: {{kind: size, default: 2k}}}}\n\
         write: {{note: '{{{{ size }}}}'}}\nrun: ./tally\ncopies: 3\n\
         metrics: [{{name: bytes, pattern: '{pattern}', combine: sum, unit: B, better: higher}}]\n"
    )
}

#[test]
fn a_lab_adds_a_suite_with_one_file_and_reads_its_output_again_once_that_is_mended() {
    let lab = Lab::bare();
    lab.write("slowhound.yaml", "programs: {tally: installed}\n");
    lab.script("installed/tally", "echo \"run 7 counted $(cat note)\"");
    lab.write("suites/tally.yaml", &echo_suite(r"(\d+) counted"));
    lab.write("jobs/j.yaml", "tally:\n");
    assert_eq!(lab.json("run --job j --machine local")["results"][0]["value"], 21.0);
    assert_eq!(lab.json("suites reread")["changes"], json!([]));

    lab.write("suites/tally.yaml", &echo_suite(r"counted (\d+)"));
    let stored = || lab.json("boots 1")["boots"][0]["runs"][0]["metrics"][0]["value"].take();
    assert_eq!(lab.json("suites reread")["changes"][0]["is"]["metrics"][0]["value"], 6144.0);
    assert_eq!(stored(), 21.0);
    lab.json("suites reread tally --store");
    assert_eq!(stored(), 6144.0);
}

#[test]
fn an_edited_program_is_named_until_the_lab_takes_it() {
    let lab = Lab::bare();
    lab.write("slowhound.yaml", "programs: {tally: installed}\n");
    lab.write("suites/tally.yaml", &echo_suite(r"counted (\d+)"));
    lab.write("jobs/j.yaml", "tally:\n");
    let run_with = |count: u32| {
        lab.script("installed/tally", &format!("echo counted {count}"));
        let ran = lab.run("run --job j --machine local --json");
        let is_named = ran.stderr.contains("tally has changed on this host");
        (ran.json_with_status(0)["results"][0]["value"].take(), is_named)
    };
    assert_eq!([run_with(1), run_with(2)], [(json!(3.0), false), (json!(3.0), true)]);
    assert_has(&lab.run("doctor").stdout, "tally has changed on this host");
    lab.json("programs refresh");
    assert_eq!(run_with(2), (json!(6.0), false));
}

#[test]
fn a_server_that_does_not_start_fails_its_case_with_its_last_words() {
    let lab = Lab::bare();
    lab.write(
        "suites/s.yaml",
        "about: s.\nprograms: [sh]\nserve: sh -c 'echo no licence; exit 3'\nport: 1\nrun: sh -c 'echo 1 n'\n\
         metrics: [{name: n, pattern: '(\\d) n', unit: n, better: higher}]\n",
    );
    lab.write("jobs/j.yaml", "s:\n");
    assert_has(&lab.error(3, "run --job j --machine local"), "sh exited with status 3: no licence");
}

/// It would slow a benchmark whose own futex has the same hash bucket.
#[test]
fn no_thread_of_the_agent_sleeps_on_a_futex_while_a_benchmark_runs() {
    let lab = Lab::bare();
    lab.write(
        "suites/look.yaml",
        "about: look.\nprograms: [sh, cat, sleep]\nrun: sh -c 'sleep 1.5; cat /proc/1/task/*/syscall'\n\
         metrics: [{name: call, pattern: '^(\\d+) 0x', combine: max, unit: number, better: lower}]\n",
    );
    lab.write("jobs/j.yaml", "look:\n");
    let answer = lab.json(&format!("run {} --job j", kernel("stock")));
    // They are in poll, which is number 7, and wait4, 61. futex is 202.
    assert_eq!(answer["results"][0]["value"], 61.0);
}

#[test]
fn a_warm_up_runs_first_and_is_not_measured() {
    let lab = Lab::bare();
    let suite = "about: Counts its own runs.\nrun: sh -c 'echo >> runs; wc -l < runs'\nprograms: [sh, wc]\n\
                 metrics: [{name: runs, unit: runs, better: lower, pattern: '(\\d+)'}]\n";
    lab.write("suites/counter.yaml", suite);
    lab.write("jobs/warm.yaml", "warmup: 2\ncounter:\n");
    assert_eq!(lab.json("run --job warm --machine local")["results"][0]["value"], 3.0);
}
