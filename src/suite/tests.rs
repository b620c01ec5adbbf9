//! Command lines against LKP's, and readers against recorded output.

use super::*;

fn lines(suite: &str, nr_cpu: u64, params: &[(&str, &str)]) -> Vec<String> {
    let params = Params(params.iter().map(|&(k, v)| (k.into(), v.into())).collect());
    let invocations = (find(suite).unwrap().invocations)(&params, nr_cpu).unwrap();
    invocations.iter().map(Invocation::command_line).collect()
}

fn recorded(name: &str) -> String {
    let path = format!("{}/tests/outputs/{name}.txt", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(path).unwrap()
}

fn read(suite: &str, output: &str) -> Reading {
    find(suite).unwrap().read(output)
}

#[track_caller]
fn assert_metric(reading: &Reading, name: &str, expected: f64, better: Better) {
    let found = reading.metrics.iter().find(|metric| metric.name == name);
    let metric = found.unwrap_or_else(|| panic!("no {name} in {reading:?}"));
    assert!((metric.value - expected).abs() < 0.01, "{metric:?}");
    assert_eq!(metric.better, better);
}

#[test]
fn hackbench_counts_groups_and_scales_its_loops() {
    let params = [("nr_threads", "50%"), ("mode", "threads"), ("ipc", "pipe")];
    let expected = "hackbench -g 4 -f 20 --threads --pipe -l 60000 -s 100";
    assert_eq!(lines("hackbench", 8, &params), [expected]);
}

#[test]
fn hackbench_throughput_is_of_the_fastest_run() {
    // 40 tasks x 50 messages x 100 bytes are 195 KB, in 0.026, 0.026 and 0.038 s.
    let reading = read("hackbench", &recorded("hackbench-pipe"));
    assert_metric(&reading, "hackbench.throughput", 7500.0, Better::Higher);
    assert_metric(&reading, "hackbench.throughput_avg", 6500.0, Better::Higher);
    assert_metric(&reading, "hackbench.throughput_worst", 5131.58, Better::Higher);
}

#[test]
fn stress_ng_names_the_stressor_and_its_method() {
    let params = [("test", "cpu"), ("method", "fft"), ("nr_threads", "100%"), ("testtime", "1m")];
    let expected = "stress-ng --timeout 60 --times --verify --metrics --no-rand-seed \
                    --cpu-method fft --cpu 8";
    assert_eq!(lines("stress-ng", 8, &params), [expected]);
}

#[test]
fn stress_ng_gives_rates_and_the_stressors_own_figures() {
    let reading = read("stress-ng", &recorded("stress-ng-flock"));
    assert_metric(&reading, "stress-ng.flock.ops", 608_134.0, Better::Higher);
    assert_metric(&reading, "stress-ng.flock.ops_per_sec", 600_256.24, Better::Higher);
    let latency = "stress-ng.flock.nanosecs_per_flock_lock_call";
    assert_metric(&reading, latency, 1959.65, Better::Lower);
}

#[test]
fn a_stressor_that_cannot_run_is_skipped_under_either_exit_status() {
    for (name, code) in [("stress-ng-skipped", 0), ("stress-ng-disabled", 1)] {
        let reading = stress_ng::SUITE.read_executions(&[Execution {
            command_line: "stress-ng".into(),
            exit: Exit::Code(code),
            output: recorded(name),
        }]);
        assert_eq!(reading.status, Status::Skipped, "{name}");
    }
}

#[test]
fn fio_shares_the_size_among_tasks() {
    let params = [("test_size", "8M"), ("nr_task", "2t"), ("time_based", "tb"), ("bs", "8k")];
    let line = lines("fio", 8, &params).remove(0);
    for option in ["--numjobs=2", "--size=4194304", "--time_based=1", "--bs=8192", "--rw=write"] {
        assert!(line.split(' ').any(|word| word == option), "{option} in {line}");
    }
}

#[test]
fn fio_is_read_past_the_note_before_its_report() {
    let reading = read("fio", &recorded("fio-randrw"));
    assert_metric(&reading, "fio.read_iops", 11_450.2, Better::Higher);
    assert_metric(&reading, "fio.read_bw_MBps", 44.73, Better::Higher);
    assert_metric(&reading, "fio.read_clat_mean_ns", 67_681.06, Better::Lower);
}

#[test]
fn will_it_scale_sweeps_without_nr_task_and_never_runs_for_ever() {
    let params = [("test", "mmap1"), ("mode", "thread"), ("runtime", "2s")];
    let expected = [1, 2, 3, 4].map(|tasks| format!("mmap1_threads -t {tasks} -s 1"));
    assert_eq!(lines("will-it-scale", 4, &params), expected);
}

#[test]
fn will_it_scale_divides_by_the_tasks() {
    let run = |command: &str, average: u64| format!("$ {command}\ntestcase:x\naverage:{average}\n");
    let output = run("x_processes -t 1 -s 1", 1000)
        + &run("x_threads -t 1 -s 1", 900)
        + &run("x_processes -t 4 -s 1", 3000);
    let reading = read("will-it-scale", &output);
    assert_metric(&reading, "will-it-scale.per_process_ops", 875.0, Better::Higher);
    assert_metric(&reading, "will-it-scale.per_thread_ops", 900.0, Better::Higher);
    assert_metric(&reading, "will-it-scale.4.processes", 3000.0, Better::Higher);
    assert_metric(&reading, "will-it-scale.workload", 4900.0, Better::Higher);
    assert_metric(&reading, "will-it-scale.scalability", 0.75, Better::Higher);
}

#[test]
fn bare_will_it_scale_output_tells_its_tasks_and_admits_a_guessed_mode() {
    let reading = read("will-it-scale", "testcase:x\nmin:100 max:140 total:240\naverage:240\n");
    assert_metric(&reading, "will-it-scale.per_process_ops", 120.0, Better::Higher);
    assert!(reading.reason.unwrap().contains("read as processes"));
}

#[test]
fn output_that_is_cut_anywhere_never_gives_a_different_number() {
    let micro = "micro version=1 test=pipe mode=process tasks=1 ops=5000 nanoseconds=100000000 end";
    let one_run: String = recorded("hackbench-pipe").split_inclusive('\n').take(3).collect();
    let outputs = [
        ("micro", micro.to_owned()),
        ("hackbench", one_run),
        ("stress-ng", recorded("stress-ng-flock")),
        ("fio", recorded("fio-randrw")),
    ];
    for (suite, output) in outputs {
        let whole = read(suite, &output);
        assert_eq!(whole.status, Status::Ok, "{suite}");
        for end in 0..output.len() {
            let cut = read(suite, &output[..end]);
            assert!(cut.status == Status::Failed || cut == whole, "{suite} cut at {end}");
        }
    }
}

#[test]
fn numbers_from_a_program_that_failed_are_not_samples() {
    let reading = hackbench::SUITE.read_executions(&[Execution {
        command_line: "hackbench".into(),
        exit: Exit::Signal(11),
        output: recorded("hackbench-pipe"),
    }]);
    assert_eq!((reading.status, reading.metrics.len()), (Status::Failed, 0));
    assert!(reading.reason.unwrap().contains("signal 11"));
}

#[test]
fn stress_ngs_own_doubt_about_its_counters_is_a_failure() {
    let with_tally = |count: u32| {
        let tally = format!("stress-ng: info:  [1] metrics untrustworthy: {count}\n");
        read("stress-ng", &(recorded("stress-ng-flock") + &tally)).status
    };
    assert_eq!([0, 2].map(with_tally), [Status::Ok, Status::Failed]);
}
