//! Command lines against LKP's, and readers against recorded output.

use std::sync::LazyLock;

use slowhound_agent::wire::Exit;
use slowhound_stats::Better;

use super::catalog::Catalog;
use super::params::Params;
use super::reading::{Metric, Reading, Status};
use super::script::{Ground, Script};
use super::transcript::{Execution, executions_in, transcript};
use super::{Method, Suite, is_headline};
use crate::error::Result;
use crate::yaml::Source;

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../suites")).unwrap();
    let files = files.map(|entry| {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        (name.clone(), Ok(Source { name, text: std::fs::read_to_string(path).unwrap() }))
    });
    let catalog = Catalog::with(files);
    assert!(catalog.broken().is_empty(), "{:?}", catalog.broken());
    catalog
});

fn find(name: &str) -> Result<&'static Suite> {
    CATALOG.find(name)
}

fn script_of(suite: &Suite, nr_cpu: u64, params: &[(&str, &str)]) -> Result<Script, String> {
    let params = Params(params.iter().map(|&(k, v)| (k.into(), v.into())).collect());
    suite.script(&params, &Ground::of_cpus(nr_cpu))
}

fn lines(suite: &str, nr_cpu: u64, params: &[(&str, &str)]) -> Vec<String> {
    script_of(find(suite).unwrap(), nr_cpu, params).unwrap().command_lines()
}

fn read_ended(suite: &str, exit: Exit, output: String) -> Reading {
    let execution = Execution { command_line: suite.into(), exit, elapsed: None, output };
    read(suite, &transcript(&[execution]))
}

fn recorded(name: &str) -> String {
    let path = format!("{}/../../tests/outputs/{name}.txt", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(path).unwrap()
}

fn read(suite: &str, output: &str) -> Reading {
    find(suite).unwrap().read(output)
}

#[track_caller]
fn metric_in<'a>(reading: &'a Reading, name: &str) -> &'a Metric {
    let found = reading.metrics.iter().find(|metric| metric.name == name);
    found.unwrap_or_else(|| panic!("no {name} in {reading:?}"))
}

#[track_caller]
fn assert_metric(reading: &Reading, name: &str, expected: f64, better: Better) {
    let metric = metric_in(reading, name);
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
fn stress_ng_does_without_an_option_that_its_release_lacks() {
    let mut script = script_of(find("stress-ng").unwrap(), 1, &[("test", "brk")]).unwrap();
    script.leave_out_options(|_| false);
    assert!(script.command_lines()[0].ends_with("--no-rand-seed --oom-avoid --brk 1"));
    script.leave_out_options(|_| true);
    assert!(script.command_lines()[0].ends_with("--no-rand-seed --brk 1"));
}

#[test]
fn an_agent_with_an_older_micro_gives_no_sample() {
    let output = "micro version=1 test=pipe ops=5000 nanoseconds=100000000 end\n";
    let reading = read_ended("micro", Exit::Code(0), output.to_owned());
    assert_eq!(reading.status, Status::Failed);
    assert!(reading.reason.unwrap().contains("has version 1 of micro"));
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
        let reading = read_ended("stress-ng", Exit::Code(code), recorded(name));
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
    let micro = "micro version=2 test=pipe mode=process tasks=1 ops=5000 nanoseconds=100000000 end";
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
    let reading = read_ended("hackbench", Exit::Signal(11), recorded("hackbench-pipe"));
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

#[test]
fn stress_ngs_older_tag_and_narrower_table_read_alike() {
    let row = |tag: &str, more: &str| {
        let lines = [
            "successful run completed in 1.00s",
            "(secs) (secs) (secs)",
            &format!("brk 500 1.00 0.1 0.9 499.50 500.00{more}"),
        ];
        read("stress-ng", &lines.map(|line| format!("stress-ng: {tag}:  [7] {line}\n")).concat())
    };
    assert_metric(&row("info", ""), "stress-ng.brk.ops_per_sec", 499.5, Better::Higher);
    assert_eq!(row("info", ""), row("metrc", " 99.1 2048"));
    let idle = recorded("stress-ng-flock").replace("608134", "0").replace("600256.24", "0.00");
    assert_eq!(read("stress-ng", &idle).status, Status::Failed);
}

#[test]
fn of_several_fio_reports_the_last_counts_and_any_error_spoils_them() {
    let whole = recorded("fio-randrw");
    let report = |iops: u32, error: u32| {
        format!("{{\n\"jobs\": [{{\"error\": {error}, \"read\": {{\"iops\": {iops}}}}}]}}\n")
    };
    assert_eq!(read("fio", &format!("{{a note}}\n{}{whole}", report(5, 0))), read("fio", &whole));
    let spoilt = [
        (format!("{whole}{}", &report(5, 0)[..20]), "no whole JSON report"),
        (format!("fio: no space\n{}{whole}", report(5, 28)), "error 28: fio: no space"),
        (format!("fio: io_u error on file a: I/O error\n{whole}"), "fio: io_u error"),
        (report(0, 0), "every counter in the output is zero"),
    ];
    for (output, reason) in spoilt {
        let reading = read("fio", &output);
        assert_eq!(reading.status, Status::Failed, "{reading:?}");
        assert!(reading.reason.as_ref().unwrap().starts_with(reason), "{reading:?}");
    }
}

/// Each is a recorded transcript, except those in `made-up`, which follow the programs' formats.
#[test]
fn every_suite_that_is_a_file_reads_its_output_and_no_cut_of_it_gives_another_number() {
    let expected = [
        ("made-up/aim7", "aim7.jobs-per-min", 12000.5),
        ("made-up/reaim", "reaim.jobs_per_min", 9600.0),
        ("compile", "compile.seconds", 4.832586),
        ("dbench", "dbench.throughput_MB/s", 90.4231),
        ("ebizzy", "ebizzy.throughput", 3458.0),
        ("fsmark", "fsmark.files_per_sec", 6487.8),
        ("fxmark", "fxmark.2.works/sec", 30332.26),
        ("iperf", "iperf.udp.bps", 1776478658.0),
        ("memcached", "memcached.ops_per_sec", 4052.0),
        ("netperf-rr", "netperf.Throughput_tps", 1386.825),
        ("netperf-stream", "netperf.Throughput_Mbps", 3534.96),
        ("netperf-stream", "netperf.ThroughputRecv_Mbps", 3172.93),
        ("nginx", "nginx.requests_per_sec", 1668.74),
        ("perf-bench-futex", "perf-bench-futex.wokeup_time_ms", 0.102),
        ("perf-bench-mem", "perf-bench-mem.memcpy.default.GB_per_sec", 1.29862),
        ("perf-bench-numa-mem", "perf-bench-numa-mem.GB_sec_total", 2.87),
        ("perf-bench-sched-messaging", "perf-bench-sched-messaging.total_time_sec", 0.242),
        ("perf-bench-sched-pipe", "perf-bench-sched-pipe.ops_per_sec", 7856.0),
        ("perf-bench-syscall", "perf-bench-syscall.getppid.ops_per_sec", 1646632.0),
        ("pgbench", "pgbench.tps", 33.217),
        ("pigz", "pigz.throughput", 2573556.0),
        ("pts", "pts.tiny.Size_Very_Large.seconds", 7.25),
        ("pts", "pts.tiny.Size_Very_Large.mb_s", 310.0),
        ("tbench", "tbench.throughput_MB/s", 82.7213),
        ("sysbench-cpu", "sysbench-cpu.throughput_events/s", 870.0),
        ("sysbench-threads", "sysbench-threads.throughput_events/s", 707.97),
        ("sysbench-mutex", "sysbench-mutex.throughput_events/s", 256.41),
        ("sysbench-memory", "sysbench-memory.throughput_ops/s", 305272.65),
        ("sysbench-fileio", "sysbench-fileio.read_operations/s", 43646.49),
        ("cyclictest", "cyclictest.avg_latencies", 75.324),
        ("schbench", "schbench.average_rps", 118.0),
        ("stream", "stream.copy_bandwidth_MBps", 13395.0),
        ("lmbench3", "lmbench3.simple_syscall.microseconds", 0.4404),
        ("filebench", "filebench.sum_operations/s", 6818.408),
        ("kbuild", "kbuild.buildtime_per_iteration", 38.67),
        ("redis", "redis.set_total_throughput_rps", 6756.76),
        ("sockperf", "sockperf.ping-pong.TCP.avg-lat", 179.867),
        ("sqlite", "sqlite.transactions_per_sec", 103.747),
        ("unixbench", "unixbench.throughput", 76227.1),
        ("vm-scalability", "vm-scalability.throughput", 121055.0),
    ];
    for (file, metric, value) in expected {
        let (suite, output) = (metric.split('.').next().unwrap(), recorded(file));
        let whole = read(suite, &output);
        let found = metric_in(&whole, metric);
        assert!((found.value / value - 1.0_f64).abs() < 1e-4, "{found:?}");
        assert!(is_headline(&find(suite).unwrap().headlines, metric), "{metric}");
        // A cut between two copies or two rows leaves fewer of them, which only the exit status shows.
        let first = &executions_in(&output)[0].output;
        let complete = read(suite, first).metrics;
        for end in
            (0..first.len()).filter(|&end| first.as_bytes()[end].is_ascii_digit()).rev().take(60)
        {
            let cut = read(suite, &first[..end]);
            assert!(
                cut.metrics.iter().all(|it| complete.contains(it)) || suite == "vm-scalability",
                "{file} cut at {end}: {cut:?}"
            );
        }
    }
    let files = CATALOG.all().iter().filter(|suite| matches!(suite.method, Method::Data(_)));
    for Suite { name, .. } in files {
        assert!(expected.iter().any(|it| it.1.starts_with(&format!("{name}."))), "{name}");
    }
}

#[test]
fn pts_takes_a_results_direction_from_its_profile_and_gives_a_guest_only_that_profile() {
    assert_metric(
        &read("pts", &recorded("pts")),
        "pts.tiny.Size_Very_Large_-_Cache.misses",
        40.0,
        Better::Lower,
    );
    let kits = |test: &str, is_guest| {
        let params = Params([("test".to_owned(), test.to_owned())].into());
        find("pts")
            .unwrap()
            .script(&params, &Ground { is_guest, ..Ground::of_cpus(1) })
            .unwrap()
            .kits
    };
    assert_eq!(kits("pts/one", false), []);
    assert!(kits("pts/one", true)[0].files.contains(&"~/.phoronix-test-suite/*/*/one*".to_owned()));
    assert_ne!(kits("one", true)[0].name, kits("other", true)[0].name);
}

#[test]
fn the_suites_that_no_test_runs_get_the_commands_that_their_programs_take() {
    assert_eq!(
        lines("reaim", 8, &[("test", "disk"), ("nr_task", "50%")])[1],
        "./reaim -s4 -e4 -i4 -fworkfile -r1 -c./reaim.config -j100"
    );
    let aim7 =
        script_of(find("aim7").unwrap(), 8, &[("test", "disk_cp"), ("load", "500")]).unwrap();
    assert_eq!(aim7.invocations[1].step.input, "slowhound\ndisk_cp\n1\n500\n2\n500\n1\n");
    let netperf =
        lines("netperf", 8, &[("test", "TCP_RR"), ("nr_threads", "200%"), ("runtime", "1m")]);
    assert_eq!(
        netperf,
        [
            "netserver -D -p 12866 -4 -L 127.0.0.1 &",
            "netperf -4 -H 127.0.0.1 -p 12866 -t TCP_RR -l 60 -- # 16 at once"
        ]
    );
    assert_eq!(lines("unixbench", 8, &[("test", "pipe")]), ["./Run pipe -c 1 -i 30"]);
}

fn own(text: &str) -> Result<Catalog> {
    let text = format!("about: x\n{text}");
    let catalog = Catalog::with([("own".to_owned(), Ok(Source { name: "own.yaml".into(), text }))]);
    catalog.find("own")?;
    Ok(catalog)
}

const METRIC: &str =
    "metrics: [{name: n, pattern: 'n=(\\S+);', unit: u, better: lower, headline: yes}]";

#[test]
fn a_mistake_in_a_suites_file_is_shown_at_its_line() {
    let mistakes = [
        (format!("run: a {{{{ b\n{METRIC}"), "own.yaml:2:6: syntax error"),
        (
            "run: a\nmetrics: [{name: n, pattern: '(', unit: u, better: lower}]".into(),
            "own.yaml:3:30: this is no regular expression: unclosed group",
        ),
        (
            "run: a\nmetrics: [{name: n, pattern: x, unit: u, better: lower}]".into(),
            "own.yaml:3:30: the pattern needs a group",
        ),
        (
            format!("run: a\nparams: {{n: cuont}}\n{METRIC}"),
            "own.yaml:3:13: unknown kind `cuont`; did you mean `count`?",
        ),
        (format!("run: a\nwrite: {{../x: y}}\n{METRIC}"), "own.yaml:3:9: expected a name"),
        (format!("run: a\nkeys: [fio]\n{METRIC}"), "own.yaml: the suite fio has the same job key"),
    ];
    for (text, expected) in mistakes {
        let message = own(&text).err().unwrap().message;
        assert!(message.starts_with(expected), "{message}");
    }
    for (run, expected) in [
        ("a {{ b }}", "undefined value at `b`"),
        ("a {% for i in range(9999) %}{% for j in range(9999) %}{% endfor %}{% endfor %}", "fuel"),
    ] {
        let catalog = own(&format!("run: {run}\n{METRIC}")).unwrap();
        let problem = script_of(catalog.find("own").unwrap(), 1, &[]).unwrap_err();
        assert!(problem.starts_with("own.yaml:2:6: ") && problem.contains(expected), "{problem}");
    }
}

#[test]
fn a_suites_file_gives_a_sample_a_skip_or_a_failure_and_never_a_zero() {
    let catalog = own(&format!("run: a\nskip: not here\nfail: ^bad\n{METRIC}")).unwrap();
    let outcome = |output: &str| {
        let reading = catalog.find("own").unwrap().read(output);
        reading.reason.map_or_else(
            || reading.metrics[0].value.to_string(),
            |why| format!("{}: {why}", reading.status.word()),
        )
    };
    assert_eq!(outcome("n=1;\r\nn=\x1b[1m2\x1b[0m;"), "1.5");
    assert_eq!(outcome("it is not here\nn=1;"), "skipped: it is not here");
    assert_eq!(outcome("n=1;\nbad luck"), "failed: bad luck");
    assert_eq!(outcome("n=10; n=0;"), "failed: own.n is 0");
    assert_eq!(outcome("n=nan;"), "failed: own.n is `NaN`, which is no number");
    assert_eq!(
        outcome("$ a\nn=1;\n[exited with status 0 after 1 s]\n$ a\nn="),
        "failed: no whole result in own's output"
    );
}
