//! fio, with the parameters of LKP's `fio-setup-basic`.

use std::time::Duration;

use serde_json::Value;
use slowhound_stats::Better;

use super::extraction::json_in;
use super::params::{Kind, Param, Params};
use super::reading::{Metric, Reading};
use super::script::{Ground, Script, deadline_for, whole_seconds, words_of};
use super::{Suite, texts};

const PATTERNS: [&str; 7] = ["read", "write", "randread", "randwrite", "rw", "readwrite", "randrw"];

pub fn suite() -> Suite {
    let about = "fio reads or writes files in a fixed pattern and reports the rate and latency.";
    Suite {
        params: Param::list([
            ("test_size", Kind::Size),
            ("nr_task", Kind::Tasks),
            ("runtime", Kind::Time),
            ("ramp_time", Kind::Time),
            ("rw", Kind::one_of(&PATTERNS)),
            ("bs", Kind::Size),
            ("ioengine", Kind::Name),
            ("iodepth", Kind::Count),
            ("nr_files", Kind::Count),
            ("filesize", Kind::Size),
            ("io_size", Kind::Size),
            ("offset_increment", Kind::Size),
            ("rwmixread", Kind::Word),
            ("fallocate", Kind::Name),
            ("file_service_type", Kind::Word),
            ("random_distribution", Kind::Word),
            ("random_generator", Kind::Name),
            ("cpus_allowed", Kind::Word),
            ("cpus_allowed_policy", Kind::Name),
            ("cpuload", Kind::Count),
            ("donorname", Kind::Word),
            ("numa_mem_policy", Kind::Word),
            ("numa_cpu_nodes", Kind::Word),
            ("raw_disk", Kind::Flag),
            ("testfile", Kind::Flag),
            ("group_reporting", Kind::Flag),
            ("exitall", Kind::Flag),
            ("stonewall", Kind::Flag),
            ("time_based", Kind::Flag),
            ("direct", Kind::Flag),
            ("buffered", Kind::Flag),
            ("invalidate", Kind::Flag),
            ("pre_read", Kind::Flag),
            ("allrandrepeat", Kind::Flag),
            ("norandommap", Kind::Flag),
            ("refill_buffers", Kind::Flag),
        ]),
        keys: texts(["fio-setup-basic", "fio"]),
        has_bare_keys: true,
        package: Some("fio".to_owned()),
        headlines: texts(["*_iops", "*_bw_MBps"]),
        kinds: super::kinds([
            ("*_iops", "IO/s", Better::Higher),
            ("*_bw_MBps", "MiB/s", Better::Higher),
            ("*_clat_*_ns", "ns", Better::Lower),
            ("*.workload", "IOs", Better::Higher),
        ]),
        operations: Some(|it| read(&it.output).sum_of(".workload")),
        ..Suite::coded("fio", about, script, read)
    }
}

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

/// Parameters that are not options of fio's. Results are always of the whole group.
const OF_THE_LAYOUT: [&str; 7] =
    ["test_size", "nr_task", "runtime", "raw_disk", "testfile", "group_reporting", "stonewall"];

/// Engines that leave their files empty.
const WRITING_NOTHING: [&str; 6] =
    ["cpuio", "filecreate", "filedelete", "filestat", "ftruncate", "null"];

fn script(params: &Params, ground: &Ground) -> Result<Script, String> {
    let test_size = params.size("test_size").ok_or("fio needs a `test_size`")?;
    let tasks = params.tasks("nr_task", ground.nr_cpu).unwrap_or(1);
    let runtime = params.time("runtime").unwrap_or(Duration::from_secs(300));
    let (size, seconds) = (test_size / tasks, whole_seconds(runtime));
    let mut argv = words_of(&format!(
        "fio --output-format=json --group_reporting --size={size} --runtime={seconds}"
    ));
    argv.extend(suite().params.iter().filter_map(|param| option_of(param, params)));
    argv.extend(sections(params, ground, tasks)?);

    let mut script = Script::default();
    let timed = Duration::from_secs(seconds) + params.time("ramp_time").unwrap_or_default();
    // Files are laid out before the clock starts; allow for that at 4 MiB/s.
    let layout = Duration::from_secs(test_size >> 22);
    script.add("fio", argv, timed).step.deadline = deadline_for(timed + layout);
    if !params.text("ioengine").is_some_and(|engine| WRITING_NOTHING.contains(&engine)) {
        script.space = test_size;
    }
    Ok(script)
}

fn option_of(Param { name, kind, .. }: &Param, params: &Params) -> Option<String> {
    let value = match kind {
        _ if OF_THE_LAYOUT.contains(&&**name) => return None,
        Kind::Size => params.size(name).map(|bytes| bytes.to_string()),
        Kind::Count => params.count(name).map(|count| count.to_string()),
        Kind::Time => params.time(name).map(|time| whole_seconds(time).to_string()),
        // It takes no value, so even `exitall=0` would turn it on.
        Kind::Flag if name == "exitall" => {
            return params.flag(name)?.then(|| "--exitall".to_owned());
        }
        Kind::Flag => params.flag(name).map(|on| u8::from(on).to_string()),
        _ => params.text(name).map(str::to_owned),
    };
    let default = DEFAULTS.iter().find(|default| default.0 == name);
    let value = value.or(default.map(|default| default.1.to_owned()))?;
    Some(format!("--{}={value}", if name == "nr_files" { "nrfiles" } else { name }))
}

/// One for each file system, or for each disk, with an equal share of the tasks.
fn sections(params: &Params, ground: &Ground, tasks: u64) -> Result<Vec<String>, String> {
    let (option, places) = match params.flag("raw_disk") {
        Some(true) if ground.devices.is_empty() => {
            return Err("fio's `raw_disk` needs a `disk`, and no `fs` on it".to_owned());
        }
        Some(true) => ("filename", &ground.devices),
        _ => ("directory", &ground.directories),
    };
    let count = places.len() as u64;
    if !tasks.is_multiple_of(count) {
        return Err(format!("fio cannot share {tasks} tasks equally among {count} disks"));
    }
    if params.flag("stonewall") == Some(true) && count > 1 {
        return Err("fio's `stonewall` over several disks would give no common result".to_owned());
    }
    let mut argv = Vec::new();
    for (number, place) in places.iter().enumerate() {
        argv.extend(words_of(&format!("--name=task_{number} --numjobs={}", tasks / count)));
        argv.extend((place != ".").then(|| format!("--{option}={place}")));
        if params.flag("testfile") == Some(true) && option == "directory" {
            argv.push("--filename=testfile".to_owned());
        }
    }
    Ok(argv)
}

fn read(output: &str) -> Reading {
    // Of several reports, the last covers the whole run.
    let mut reports = json_in(output);
    reports.retain(|report| report["jobs"][0].is_object());
    let said = output.lines().find(|line| line.starts_with("fio:"));
    let Some(report) = reports.last() else {
        let said = said.map(|line| format!("; it said: {line}")).unwrap_or_default();
        return Reading::failed(format!("no whole JSON report in fio's output{said}"));
    };
    let jobs = reports.iter().filter_map(|report| report["jobs"].as_array()).flatten();
    let errno = jobs.filter_map(|job| job["error"].as_i64()).find(|&errno| errno != 0);
    // One task's failure does not always reach the report of its group.
    let complaint = output.lines().find(|line| {
        line.starts_with("fio: ") && ["io_u error", ", err="].iter().any(|sign| line.contains(sign))
    });
    if let Some(errno) = errno {
        let message = complaint.or(said).unwrap_or("no message");
        return Reading::failed(format!("error {errno}: {message}"));
    } else if let Some(complaint) = complaint {
        return Reading::failed(complaint);
    }
    let jobs = Vec::from_iter(report["jobs"].as_array().into_iter().flatten());
    if jobs.iter().any(|job| job["groupid"] != jobs[0]["groupid"]) {
        return Reading::failed("its jobs are in several groups, which need not have run at once");
    }
    let number = |value: &Value| value.as_f64().unwrap_or(0.0);
    let (mut metrics, mut total) = (Vec::new(), 0.0);
    for direction in ["read", "write"] {
        let sides = Vec::from_iter(jobs.iter().map(|job| &job[direction]));
        let sum = |key: &str| sides.iter().map(|side| number(&side[key])).sum::<f64>();
        let mut add = |name: &str, value: f64, unit: &str, better: Better| {
            metrics.push(Metric::new(format!("fio.{direction}_{name}"), value, unit, better));
        };
        add("iops", sum("iops"), "IO/s", Better::Higher);
        add("bw_MBps", sum("bw") / 1024.0, "MiB/s", Better::Higher);
        total += sum("total_ios");
        let busy = Vec::from_iter(sides.iter().filter(|side| number(&side["iops"]) > 0.0));
        let [only] = busy[..] else {
            // The percentiles of several jobs do not give those of all.
            let weighed =
                busy.iter().map(|it| number(&it["clat_ns"]["mean"]) * number(&it["total_ios"]));
            add(
                "clat_mean_ns",
                weighed.sum::<f64>() / sum("total_ios").max(1.0),
                "ns",
                Better::Lower,
            );
            continue;
        };
        let latency = &only["clat_ns"];
        add("clat_mean_ns", number(&latency["mean"]), "ns", Better::Lower);
        add("clat_stddev", number(&latency["stddev"]), "ns", Better::Lower);
        for percent in [90, 95, 99] {
            let value = number(&latency["percentile"][format!("{percent}.000000")]);
            add(&format!("clat_{percent}%_ns"), value, "ns", Better::Lower);
        }
    }
    metrics.push(Metric::new("fio.workload", total, "IOs", Better::Higher));
    Reading::of(metrics)
}
