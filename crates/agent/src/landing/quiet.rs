//! Turns off what makes a machine's speed wander.

use std::fs;

use crate::files::{matching, text_of};
use crate::wire::Pairs;

/// A name, and the files that may set it, each with its value.
const SETTINGS: [(&str, &[(&str, &str)]); 4] = [
    ("governor", &[("/sys/devices/system/cpu/cpufreq/policy*/scaling_governor", "performance")]),
    (
        "turbo",
        &[
            ("/sys/devices/system/cpu/intel_pstate/no_turbo", "1"),
            ("/sys/devices/system/cpu/cpufreq/boost", "0"),
        ],
    ),
    ("nmi_watchdog", &[("/proc/sys/kernel/nmi_watchdog", "0")]),
    ("ksm", &[("/sys/kernel/mm/ksm/run", "0")]),
];

/// For each setting, that it was set or why not.
pub fn settle() -> Pairs<String> {
    SETTINGS.iter().map(|(name, ways)| (format!("quiet.{name}"), set(ways))).collect()
}

fn set(ways: &[(&str, &str)]) -> String {
    let Some((paths, value)) =
        ways.iter().map(|way| (matching(way.0), way.1)).find(|way| !way.0.is_empty())
    else {
        return "not set: this kernel offers no such control here".to_owned();
    };
    let refusals = paths.iter().filter_map(|path| {
        let why = fs::write(path, value).err().map_or(String::new(), |cause| format!(" ({cause})"));
        let actual = text_of(path);
        (actual != value).then(|| format!("not set: {} stays {actual}{why}", path.display()))
    });
    refusals.collect::<Vec<String>>().pop().unwrap_or_else(|| "set".to_owned())
}
