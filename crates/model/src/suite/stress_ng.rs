//! stress-ng.

use std::time::Duration;

use slowhound_stats::Better;

use super::params::{Kind, Param, Params};
use super::reading::{Metric, Reading};
use super::script::{Ground, Script, whole_seconds, words_of};
use super::{Suite, texts};

pub fn suite() -> Suite {
    let about = "stress-ng exercises one kernel interface as hard as it can and counts \
            its own \"bogo\" operations.";
    Suite {
        params: Param::list([
            ("test", Kind::Name),
            ("class", Kind::Name),
            ("nr_threads", Kind::Tasks),
            ("testtime", Kind::Time),
            ("method", Kind::Word),
            ("mode", Kind::Word),
            ("type", Kind::Word),
            ("sched", Kind::Word),
            ("advise", Kind::Word),
            ("hdd_opts", Kind::Word),
        ]),
        package: Some("stress-ng".to_owned()),
        headlines: texts(["*.ops_per_sec"]),
        kinds: super::kinds([
            ("*.ops_per_sec", "bogo ops/s", Better::Higher),
            ("*.ops", "bogo ops", Better::Higher),
        ]),
        operations: Some(|it| read(&it.output).sum_of(".ops")),
        ..Suite::coded("stress-ng", about, script, read)
    }
}

/// Stressors that would otherwise measure the OOM killer.
const MEMORY_EATERS: [&str; 10] = [
    "bigheap",
    "brk",
    "loadavg",
    "memthrash",
    "mmaphuge",
    "mmapcow",
    "mmapmany",
    "pageswap",
    "secretmem",
    "sockpair",
];

/// More than any class has, and five times what most have.
const STRESSORS_IN_A_CLASS: u32 = 300;

fn script(params: &Params, &Ground { nr_cpu, .. }: &Ground) -> Result<Script, String> {
    let mut testtime = Duration::from_secs(params.time("testtime").map_or(1, whole_seconds));
    let instances = params.tasks("nr_threads", nr_cpu).unwrap_or(1);
    // Never `--pathological`: what it enables can hang or reboot the machine.
    let mut line = format!(
        "stress-ng --timeout {} --times --verify --metrics --no-rand-seed",
        testtime.as_secs()
    );
    for (name, option) in [("advise", "madvise-advise"), ("hdd_opts", "hdd-opts")] {
        line.extend(params.text(name).map(|value| format!(" --{option} {value}")));
    }
    let stressor_options = ["method", "mode", "type", "sched"]
        .into_iter()
        .filter_map(|name| Some((name, params.text(name)?)));
    match (params.text("test"), params.text("class")) {
        (Some(test), _) => {
            line.extend(stressor_options.map(|(name, value)| format!(" --{test}-{name} {value}")));
            if MEMORY_EATERS.contains(&test) {
                line += " --oom-avoid";
            }
            line += &format!(" --{test} {instances}");
        }
        (None, Some(class)) => {
            if let Some((name, _)) = stressor_options.min() {
                return Err(format!("stress-ng's `{name}` needs a `test`"));
            }
            line += &format!(" --sequential {instances} --class {class} --exclude spawn,exec,swap");
            if class == "memory" {
                line += ",stack";
            }
            if matches!(class, "memory" | "os") {
                line += " --minimize";
            }
            testtime *= STRESSORS_IN_A_CLASS;
        }
        (None, None) => return Err("stress-ng needs a `test` or a `class`".to_owned()),
    }
    let mut script = Script { newer_options: vec!["--oom-avoid"], ..Script::default() };
    let invocation = script.add("stress-ng", words_of(&line), testtime);
    // These refuse to run as root.
    invocation.step.is_unprivileged = matches!(params.text("test"), Some("exec" | "spawn"));
    if params.text("test").is_none() {
        invocation.estimate /= 5;
    }
    script.modules.extend(params.text("test").filter(|test| *test == "sctp").map(str::to_owned));
    Ok(script)
}

/// Splits `stress-ng: metrc: [123] text` into its tag and its text.
fn log_line(line: &str) -> Option<(&str, &str)> {
    let (tag, rest) = line.trim().strip_prefix("stress-ng:")?.split_once(':')?;
    Some((tag.trim(), rest.split_once(']')?.1.trim()))
}

fn read(output: &str) -> Reading {
    let log: Vec<(&str, &str)> = output.lines().filter_map(log_line).collect();
    let saying = |phrases: &[&str]| {
        let mut texts = log.iter().map(|line| line.1);
        texts.find(|text| phrases.iter().any(|phrase| text.contains(phrase)))
    };
    if let Some((_, text)) = log.iter().find(|line| line.0 == "fail") {
        return Reading::failed(text);
    }
    // Newer versions close with tallies such as "metrics untrustworthy: 0".
    let doubt = saying(&["untrustworthy"]).filter(|text| !text.ends_with(": 0"));
    if let Some(text) = doubt.or(saying(&["unsuccessful run"])) {
        return Reading::failed(text);
    }
    let rows = log
        .iter()
        .filter(|(tag, _)| matches!(*tag, "info" | "metrc"))
        .map(|line| line.1)
        .skip_while(|text| !text.starts_with("(secs)"))
        .take_while(|text| !text.ends_with("run time:"));
    let metrics: Vec<Metric> = rows.flat_map(metrics_of_row).collect();
    let ran =
        metrics.iter().any(|metric| metric.name.ends_with(".ops_per_sec") && metric.value > 0.0);
    match saying(&["will be skipped", "skipping", "disabled ", "not implemented"]) {
        Some(text) if !ran => Reading::skipped(text),
        _ if !ran => Reading::failed("no stressor did any work"),
        _ if saying(&["run completed"]).is_none() => Reading::failed("the output is cut off"),
        _ => Reading::of(metrics),
    }
}

fn metrics_of_row(row: &str) -> Vec<Metric> {
    let words: Vec<&str> = row.split_whitespace().collect();
    let numbers: Vec<f64> = words.iter().skip(1).map_while(|word| word.parse().ok()).collect();
    let metric = |name: &str, value: f64, unit: &str, better: Better| {
        Metric::new(format!("stress-ng.{}.{name}", words[0]), value, unit, better)
    };
    match numbers[..] {
        [ops, _, _, _, per_second, _, ..] => vec![
            metric("ops", ops, "bogo ops", Better::Higher),
            metric("ops_per_sec", per_second, "bogo ops/s", Better::Higher),
        ],
        // A stressor's own figure: `flock 1959.65 nanosecs per flock lock call (mean of ...)`.
        [value] if row.ends_with(')') => {
            let label = words[2..].join(" ");
            let label = label.rsplit_once(" (").map_or(&*label, |parts| parts.0);
            let better = match label.split(' ').next() {
                Some(time) if time.ends_with("secs") || time.ends_with("seconds") => Better::Lower,
                _ if label.contains("per sec") || label.contains("/sec") => Better::Higher,
                // Which way is better cannot be told, so it cannot be a metric.
                _ => return Vec::new(),
            };
            vec![metric(&label.replace(' ', "_"), value, label, better)]
        }
        _ => Vec::new(),
    }
}
