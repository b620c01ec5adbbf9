//! hackbench, from rt-tests.

use std::time::Duration;

use slowhound_agent::wire::Repeat;
use slowhound_stats::Better;

use super::params::{Kind, Param, Params};
use super::reading::{Metric, Reading};
use super::script::{Ground, Script, words_of};
use super::{Execution, Suite, texts};

pub fn suite() -> Suite {
    let about = "hackbench has groups of tasks pass small messages over pipes or sockets, \
            which loads the scheduler and IPC.";
    Suite {
        params: Param::list([
            ("nr_threads", Kind::Tasks),
            ("mode", Kind::one_of(&["process", "threads"])),
            ("ipc", Kind::one_of(&["pipe", "socket"])),
            ("fds", Kind::Count),
            ("loops", Kind::Count),
            ("datasize", Kind::Size),
            ("iterations", Kind::Count),
            ("runtime", Kind::Time),
        ]),
        package: Some("rt-tests".to_owned()),
        headlines: texts(["hackbench.throughput"]),
        kinds: super::kinds([("*.throughput*", "KB/s", Better::Higher)]),
        operations: Some(messages),
        ..Suite::coded("hackbench", about, script, read)
    }
}

/// Beyond this, the kernel's default limits get in the way.
const USUAL_MAX_TASKS: u64 = 16_384;

fn script(params: &Params, &Ground { nr_cpu, .. }: &Ground) -> Result<Script, String> {
    // In LKP's jobs `nr_threads` counts groups.
    let groups = params.tasks("nr_threads", nr_cpu).unwrap_or(nr_cpu);
    let fds = params.count("fds").unwrap_or(20);
    let loops = params.count("loops").unwrap_or((30_000 * nr_cpu / groups).max(1));
    let mut line =
        format!("hackbench -g {groups} -f {fds} --{}", params.text("mode").unwrap_or("process"));
    if params.text("ipc") == Some("pipe") {
        line += " --pipe";
    }
    line += &format!(" -l {loops} -s {}", params.size("datasize").unwrap_or(100));
    let runtime = params.time("runtime").unwrap_or(Duration::from_secs(600));
    // Half a millisecond of a CPU for each message is several times what an emulator needs.
    let messages = groups as f64 * (fds * fds) as f64 * loops as f64;
    let per_cpu = messages / nr_cpu as f64;
    let mut script = Script::default();
    // Hardware takes about two microseconds.
    let estimate = Duration::from_secs_f64((per_cpu * 2e-6).min(86_400.0));
    let step = &mut script.add("hackbench", words_of(&line), estimate).step;
    step.repeat = params.count("iterations").map_or(Repeat::For(runtime), Repeat::Times);
    step.deadline = Duration::from_secs_f64(30.0 + (per_cpu / 2000.0).min(86_400.0));
    if groups.saturating_mul(2 * fds) > USUAL_MAX_TASKS {
        let limits = ["kernel.pid_max", "kernel.threads-max", "vm.max_map_count"];
        script.sysctls = limits.map(|name| (name.to_owned(), (1 << 22).to_string())).into();
    }
    Ok(script)
}

/// The first that stands before this word.
fn number_before(output: &str, word: &str) -> Option<f64> {
    let in_line =
        |line: &str| line.split_once(word)?.0.split_whitespace().next_back()?.parse().ok();
    output.lines().find_map(in_line)
}

/// Half of the tasks send, each to half of its group.
fn messages(Execution { output, .. }: &Execution) -> Option<f64> {
    let factors =
        [" tasks)", " file descriptors", " messages of"].map(|it| number_before(output, it));
    Some(factors.into_iter().product::<Option<f64>>()? / 4.0)
}

fn read(output: &str) -> Reading {
    let first = |word: &str| number_before(output, word);
    let (Some(tasks), Some(messages), Some(bytes)) =
        (first(" tasks)"), first(" messages of"), first(" bytes"))
    else {
        return Reading::failed("hackbench's opening lines are not in the output");
    };
    // hackbench prints three decimals, so fewer mean that the output was cut.
    let times: Vec<f64> = output
        .lines()
        .filter_map(|line| line.trim().strip_prefix("Time:"))
        .filter(|time| time.split_once('.').is_some_and(|(_, decimals)| decimals.len() == 3))
        .filter_map(|time| time.trim().parse().ok())
        .collect();
    if times.is_empty() || times.len() < output.matches(" tasks)").count() {
        return Reading::failed("a hackbench run did not print its time");
    }
    let fastest = times.iter().copied().fold(f64::INFINITY, f64::min);
    if fastest <= 0.0 {
        return Reading::failed("hackbench took under a millisecond; raise `loops`");
    }
    let slowest = times.iter().copied().fold(0.0, f64::max);
    let mean = times.iter().sum::<f64>() / times.len() as f64;
    let kilobytes = (tasks * messages * bytes / 1024.0).floor();
    let rates = [("", fastest), ("_avg", mean), ("_best", fastest), ("_worst", slowest)];
    let metrics = rates.map(|(suffix, seconds)| {
        let name = format!("hackbench.throughput{suffix}");
        Metric::new(name, kilobytes / seconds, "KB/s", Better::Higher)
    });
    Reading::of(metrics.into())
}
