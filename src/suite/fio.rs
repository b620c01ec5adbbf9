//! fio, with the parameters of LKP's `fio-setup-basic`.

use std::time::Duration;

use serde_json::Value;

use super::{Better, Invocation, Kind, Metric, Param, Params, Reading, Suite, whole_seconds};

const PATTERNS: [&str; 7] = ["read", "write", "randread", "randwrite", "rw", "readwrite", "randrw"];

pub static SUITE: Suite = Suite {
    name: "fio",
    keys: &["fio-setup-basic", "fio"],
    about: "fio reads or writes files in a fixed pattern and reports the rate and latency.",
    params: &[
        Param("test_size", Kind::Size),
        Param("nr_task", Kind::Tasks),
        Param("runtime", Kind::Time),
        Param("ramp_time", Kind::Time),
        Param("rw", Kind::OneOf(&PATTERNS)),
        Param("bs", Kind::Size),
        Param("ioengine", Kind::Name),
        Param("iodepth", Kind::Count),
        Param("nr_files", Kind::Count),
        Param("filesize", Kind::Size),
        Param("io_size", Kind::Size),
        Param("offset_increment", Kind::Size),
        Param("rwmixread", Kind::Word),
        Param("fallocate", Kind::Name),
        Param("file_service_type", Kind::Word),
        Param("random_distribution", Kind::Word),
        Param("random_generator", Kind::Name),
        Param("cpus_allowed", Kind::Word),
        Param("cpus_allowed_policy", Kind::Name),
        Param("time_based", Kind::Flag),
        Param("direct", Kind::Flag),
        Param("buffered", Kind::Flag),
        Param("invalidate", Kind::Flag),
        Param("pre_read", Kind::Flag),
        Param("allrandrepeat", Kind::Flag),
        Param("norandommap", Kind::Flag),
        Param("refill_buffers", Kind::Flag),
    ],
    invocations,
    is_headline: |name| name.ends_with("_iops") || name.ends_with("_bw_MBps"),
    read,
};

/// LKP's defaults.
const DEFAULTS: [(&str, &str); 7] = [
    ("rw", "write"),
    ("bs", "4k"),
    ("ioengine", "sync"),
    ("iodepth", "32"),
    ("fallocate", "posix"),
    ("file_service_type", "roundrobin"),
    ("random_distribution", "random"),
];

fn invocations(params: &Params, nr_cpu: u64) -> Result<Vec<Invocation>, String> {
    let test_size = params.size("test_size").ok_or("fio needs a `test_size`")?;
    let tasks = params.tasks("nr_task", nr_cpu).unwrap_or(1);
    let runtime = params.time("runtime").unwrap_or(Duration::from_secs(300));
    let mut arguments = vec![
        "--output-format=json".to_owned(),
        "--name=task_0".to_owned(),
        "--group_reporting".to_owned(),
        format!("--numjobs={tasks}"),
        format!("--size={}", test_size / tasks),
        format!("--runtime={}", whole_seconds(runtime)),
    ];
    for &Param(name, kind) in SUITE.params {
        let value = match kind {
            _ if matches!(name, "test_size" | "nr_task" | "runtime") => continue,
            Kind::Size => params.size(name).map(|bytes| bytes.to_string()),
            Kind::Count => params.count(name).map(|count| count.to_string()),
            Kind::Time => params.time(name).map(|time| whole_seconds(time).to_string()),
            Kind::Flag => params.flag(name).map(|on| u8::from(on).to_string()),
            _ => params.text(name).map(str::to_owned),
        };
        let default = DEFAULTS.iter().find(|default| default.0 == name);
        let value = value.or(default.map(|default| default.1.to_owned()));
        let option = if name == "nr_files" { "nrfiles" } else { name };
        arguments.extend(value.map(|value| format!("--{option}={value}")));
    }
    // Files are laid out before the clock starts; allow for that at 16 MiB/s.
    let layout = Duration::from_secs(test_size >> 24);
    let ramp = params.time("ramp_time").unwrap_or_default();
    Ok(vec![Invocation::timed("fio", arguments, runtime + ramp + layout)])
}

fn read(output: &str) -> Reading {
    // Notes and warnings may stand before the report, and may hold braces.
    let starts = output.match_indices('{').map(|found| found.0);
    let report = starts
        .filter(|&start| start == 0 || output[..start].ends_with('\n'))
        .filter_map(|start| {
            let mut reports = serde_json::Deserializer::from_str(&output[start..]).into_iter();
            reports.next()?.ok()
        })
        .rfind(|report: &Value| report["jobs"].is_array());
    let Some(report) = report else {
        return Reading::failed("no whole JSON report in fio's output");
    };
    let job = &report["jobs"][0];
    if let Some(errno @ 1..) = job["error"].as_i64() {
        let said = output.lines().find(|line| line.starts_with("fio:"));
        return Reading::failed(format!("error {errno}: {}", said.unwrap_or("no message")));
    }
    let number = |value: &Value| value.as_f64().unwrap_or(0.0);
    let mut metrics = Vec::new();
    for direction in ["read", "write"] {
        let (side, latency) = (&job[direction], &job[direction]["clat_ns"]);
        let mut add = |name: &str, value: f64, unit: &str, better: Better| {
            metrics.push(Metric::new(format!("fio.{direction}_{name}"), value, unit, better));
        };
        add("iops", number(&side["iops"]), "IO/s", Better::Higher);
        add("bw_MBps", number(&side["bw"]) / 1024.0, "MiB/s", Better::Higher);
        add("clat_mean_ns", number(&latency["mean"]), "ns", Better::Lower);
        add("clat_stddev", number(&latency["stddev"]), "ns", Better::Lower);
        for percent in [90, 95, 99] {
            let value = number(&latency["percentile"][format!("{percent}.000000")]);
            add(&format!("clat_{percent}%_ns"), value, "ns", Better::Lower);
        }
    }
    let total = number(&job["read"]["total_ios"]) + number(&job["write"]["total_ios"]);
    metrics.push(Metric::new("fio.workload", total, "IOs", Better::Higher));
    Reading::of(metrics)
}
