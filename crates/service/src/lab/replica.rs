//! A lab that builds and boots as the one that made a bundle does.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use slowhound_model::bundle::{Blueprint, Bundle, Guest};
use slowhound_model::error::{Context, Result};
use slowhound_os::process::remove_whole;

use super::search_path::is_name;
use super::values::SETTINGS_FILE;

pub const GUEST: &str = "like-the-labs";

/// What a laptop can be expected to spare.
const MAX_GUEST_MEMORY: u64 = 4 << 30;

/// The last bundle's kernels and compiler cache remain. JSON is YAML.
pub fn set_up(root: &Path, bundle: &Bundle) -> Result<()> {
    let Blueprint { build, guest, suite } = &bundle.blueprint;
    let (mut files, mut settings) =
        (vec![(format!("machines/{GUEST}.yaml"), guest_file(guest).to_string())], json!({}));
    if let Some(plan) = build {
        let is_target = |name: &&str| {
            name.ends_with("config") && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        settings["build"] = json!({
            "config": plan.target.as_deref().filter(is_target).unwrap_or("whole.config"),
            "fragments": ["the-labs.config"],
            "compiler": plan.is_clang.then_some("clang"),
            "make": plan.make,
        });
        let whole = format!("# Automatically generated file\n{}", plan.whole);
        files.push(("whole.config".to_owned(), whole));
        files.push(("the-labs.config".to_owned(), plan.fragment.clone()));
    }
    files.push((SETTINGS_FILE.to_owned(), format!("{settings:#}\n")));
    let suite = suite.clone().filter(|_| is_name(&bundle.case.suite));
    files.extend(suite.map(|text| (format!("suites/{}.yaml", bundle.case.suite), text)));
    remove_whole(&root.join("suites"))?;
    for (name, text) in files {
        let path = root.join(name);
        fs::create_dir_all(path.parent().unwrap_or(root))
            .and_then(|()| fs::write(&path, text))
            .or_input_at("write", &path)?;
    }
    Ok(())
}

fn guest_file(guest: &Guest) -> Value {
    // One thread runs all CPUs of a counted guest, and their number is part of what it counts.
    let room = std::thread::available_parallelism().map_or(1, |cpus| cpus.get() as u64);
    let cpus = if guest.icount_shift.is_some() { guest.nr_cpu } else { guest.nr_cpu.min(room) };
    let megabytes = |bytes: u64| format!("{}M", bytes >> 20);
    json!({
        "kind": "qemu",
        "arch": guest.arch,
        "clock": if guest.icount_shift.is_some() { "counted" } else { "real" },
        "icount_shift": guest.icount_shift,
        "nr_cpu": cpus,
        "nr_node": if cpus == guest.nr_cpu { guest.nr_node } else { 1 },
        "memory": guest.memory.map(|bytes| megabytes(bytes.min(MAX_GUEST_MEMORY))),
        "disk_size": guest.disk_size.map(megabytes),
        "kernel_cmdline_hw": Some(&guest.cmdline).filter(|it| !it.is_empty()),
    })
}
