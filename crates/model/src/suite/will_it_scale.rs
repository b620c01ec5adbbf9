//! will-it-scale. The user installs it; we drive its `*_processes` and `*_threads` programs.

use std::time::Duration;

use slowhound_stats::Better;

use super::params::{Kind, Param, Params};
use super::reading::{Metric, Reading};
use super::script::{Ground, Script, whole_seconds, words_of};
use super::{Execution, Suite, texts};

pub fn suite() -> Suite {
    let about = "will-it-scale runs one short test in many tasks at once and counts \
            operations per second.";
    Suite {
        params: Param::list([
            ("test", Kind::Name),
            ("mode", Kind::one_of(&["process", "thread", "both"])),
            ("nr_task", Kind::Tasks),
            ("runtime", Kind::Time),
            ("no_affinity", Kind::Flag),
            ("smt", Kind::Flag),
        ]),
        headlines: texts(["*_ops", "*.scalability"]),
        kinds: super::kinds([
            ("*_ops", "ops/s", Better::Higher),
            ("*.processes", "ops/s", Better::Higher),
            ("*.threads", "ops/s", Better::Higher),
            ("*.workload", "ops/s", Better::Higher),
            ("*.scalability", "of linear", Better::Higher),
        ]),
        operations: Some(operations),
        ..Suite::coded("will-it-scale", about, script, read)
    }
}

/// The programs always warm up for this long before they measure.
const WARM_UP_SECONDS: u64 = 6;

fn script(params: &Params, &Ground { nr_cpu, .. }: &Ground) -> Result<Script, String> {
    let test = params.text("test").ok_or("will-it-scale needs a `test`")?;
    let modes: &[&str] = match params.text("mode") {
        Some("process") => &["processes"],
        Some("thread") => &["threads"],
        _ => &["processes", "threads"],
    };
    let pinning = match (params.flag("no_affinity"), params.flag("smt")) {
        (Some(true), Some(true)) => return Err("`no_affinity` and `smt` exclude each other".into()),
        (Some(true), _) => Some("-n"),
        (_, Some(true)) => Some("-m"),
        _ => None,
    };
    let runtime = params.time("runtime").map_or(300, whole_seconds);
    let (mut task_counts, runtime) = match params.tasks("nr_task", nr_cpu) {
        Some(tasks) => (vec![tasks], runtime),
        None => (vec![1, (nr_cpu / 2).max(1), (nr_cpu * 3 / 4).max(1), nr_cpu], runtime / 8),
    };
    task_counts.dedup();
    // LKP's runtime includes five seconds for the warm-up. Zero would mean "for ever".
    let measured = runtime.saturating_sub(5).max(1);
    let runs = task_counts.iter().flat_map(|tasks| modes.iter().map(move |mode| (tasks, mode)));
    let mut script = Script::default();
    for (tasks, mode) in runs {
        let mut argv = words_of(&format!("{test}_{mode} -t {tasks} -s {measured}"));
        argv.extend(pinning.map(str::to_owned));
        script.add("will-it-scale", argv, Duration::from_secs(measured + WARM_UP_SECONDS));
    }
    Ok(script)
}

/// Its warm-up runs at the same rate.
fn operations(Execution { output, elapsed, .. }: &Execution) -> Option<f64> {
    let average = output.lines().find_map(|line| line.strip_prefix("average:"))?;
    Some(average.trim().parse::<f64>().ok()? * elapsed.as_ref()?.as_secs_f64())
}

/// One execution's result.
struct Point {
    threads: bool,
    tasks: f64,
    /// Of all tasks together, per second.
    operations: f64,
}

fn read(output: &str) -> Reading {
    let (mut points, mut command, mut counts, mut guessed) = (Vec::new(), None, None, false);
    for line in output.split_inclusive('\n') {
        if let Some(given) = line.strip_prefix("$ ") {
            command = Some(given);
        } else if line.starts_with("min:") {
            counts = Some(line);
        } else if let Some(average) = line.strip_prefix("average:") {
            let given = command.take();
            guessed |= given.is_none();
            let tasks = given.map_or_else(|| tasks_by_counts(counts?), tasks_by_command);
            let (Some(tasks), Ok(operations @ 1..)) = (tasks, average.trim().parse::<u64>()) else {
                return Reading::failed("the average is zero, or the number of tasks is unknown");
            };
            points.push(Point {
                threads: given.is_some_and(|line| line.contains("_threads ")),
                tasks,
                operations: operations as f64,
            });
        }
    }
    if points.is_empty() || points.len() < output.matches("testcase:").count() {
        return Reading::failed("a will-it-scale run did not print its average");
    }
    let mut reading = Reading::of(metrics_of(&points));
    if guessed {
        let note = "the output does not name its mode, and was read as processes; \
                    give --command to say otherwise";
        reading.reason = Some(note.to_owned());
    }
    reading
}

fn tasks_by_command(line: &str) -> Option<f64> {
    let mut words = line.split_whitespace().skip_while(|word| *word != "-t");
    words.nth(1).map_or(Some(1.0), |tasks| tasks.parse().ok())
}

/// `min:A max:B total:C` is over tasks, so it tells their number where only one fits.
fn tasks_by_counts(line: &str) -> Option<f64> {
    let numbers = line.split_whitespace().map(|field| field.split_once(':')?.1.parse().ok());
    let [min, max, total] = numbers.collect::<Option<Vec<f64>>>()?[..] else {
        return None;
    };
    // One task did `min` and one did `max`; the others lie between.
    let fewest = ((total - min) / max).ceil() + 1.0;
    let most = ((total - max) / min).floor() + 1.0;
    (fewest == most).then_some(most)
}

fn metrics_of(points: &[Point]) -> Vec<Metric> {
    let metric = |name: &str, value: f64, unit: &str| {
        Metric::new(format!("will-it-scale.{name}"), value, unit, Better::Higher)
    };
    let mut metrics = Vec::new();
    for (threads, one, many) in [(false, "process", "processes"), (true, "thread", "threads")] {
        let of_mode: Vec<&Point> = points.iter().filter(|p| p.threads == threads).collect();
        let per_task: f64 = of_mode.iter().map(|p| p.operations / p.tasks).sum();
        let mean = (per_task / of_mode.len() as f64).floor();
        metrics.push(metric(&format!("per_{one}_ops"), mean, "ops/s"));
        for point in of_mode {
            metrics.push(metric(&format!("{}.{many}", point.tasks), point.operations, "ops/s"));
        }
    }
    let total = points.iter().map(|point| point.operations).sum();
    metrics.push(metric("workload", total, "ops/s"));

    let alone = points.iter().filter(|point| point.tasks == 1.0);
    let best_alone = alone.map(|point| point.operations).reduce(f64::max);
    let widest = points.iter().rfind(|point| !point.threads && point.tasks > 1.0);
    if let (Some(alone), Some(widest)) = (best_alone, widest) {
        let share_of_linear = widest.operations / (widest.tasks * alone);
        metrics.push(metric("scalability", share_of_linear, "of linear"));
    }
    metrics
}
