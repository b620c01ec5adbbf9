//! The machine as it is when a boot begins its cases.

use std::collections::BTreeSet;

use crate::files::{matching, name_of, setting_in, text_of};
use crate::wire::{Pairs, processor_in};

/// What the kernel does not offer is left out.
pub fn snapshot() -> Pairs<String> {
    let (cpuinfo, meminfo) = (text_of("/proc/cpuinfo"), text_of("/proc/meminfo"));
    let field = |text: &str, name: &str| {
        let mut fields = text.lines().filter_map(|line| line.split_once(':'));
        fields.find(|field| field.0.trim() == name).map_or("", |field| field.1.trim()).to_owned()
    };
    let governors = matching("/sys/devices/system/cpu/cpufreq/policy*/scaling_governor");
    let governors: BTreeSet<String> = governors.iter().map(text_of).collect();
    let huge =
        |name: &str| setting_in(&text_of(format!("/sys/kernel/mm/transparent_hugepage/{name}")));
    let plain = [
        ("cpu", processor_in(&cpuinfo).unwrap_or_default()),
        ("cpus", text_of("/sys/devices/system/cpu/online")),
        ("microcode", field(&cpuinfo, "microcode")),
        ("nodes", text_of("/sys/devices/system/node/online")),
        ("memory", field(&meminfo, "MemTotal")),
        ("governor", Vec::from_iter(governors).join(", ")),
        ("thp_enabled", huge("enabled")),
        ("thp_defrag", huge("defrag")),
        ("huge_pages", field(&meminfo, "HugePages_Total")),
        ("cmdline", text_of("/proc/cmdline")),
        // It names the compiler.
        ("version", text_of("/proc/version")),
    ];
    let mitigations = matching("/sys/devices/system/cpu/vulnerabilities/*").into_iter();
    let mitigations =
        mitigations.map(|path| (format!("mitigation.{}", name_of(&path)), text_of(path)));
    let all = plain.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(mitigations);
    all.filter(|(_, value)| !value.is_empty() && value != "Not affected").collect()
}
