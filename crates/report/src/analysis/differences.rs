//! What differs between systems, and whether that is more than the thing under test.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use slowhound_model::results::System;
use slowhound_model::text::{pattern, units};

/// Facts that change together, as patterns in lower case. Any other fact is a topic by itself.
const TOPICS: [(&str, &[&str]); 9] = [
    ("mitigations", &["mitigation.*", "security"]),
    ("kernel arguments", &["kernel-parameters", "boot_params*", "kernel_cmdline*"]),
    ("huge pages", &["thp_*", "huge_pages", "transparent_hugepage*", "kernel-extra-details"]),
    ("file system", &["file-system", "fs", "fs.*", "*mount*", "disk-details"]),
    ("disk", &["disk", "disk-scheduler"]),
    ("governor", &["*governor*"]),
    ("compiler", &["compiler*"]),
    (
        "OS",
        &["os", "rootfs", "desktop", "display *", "opengl", "opencl", "vulkan", "python", "java"],
    ),
    (
        "machine",
        &[
            "machine",
            "processor",
            "cpu",
            "*microcode",
            "motherboard",
            "chipset",
            "memory",
            "graphics",
            "audio",
            "monitor",
            "network",
            "screen resolution",
            "system layer",
        ],
    ),
];

/// Where the second differs, the first is its means or its part, and no second cause.
const IMPLIED: [(&str, &str); 4] = [
    ("kernel arguments", "mitigations"),
    ("kernel arguments", "huge pages"),
    ("disk", "machine"),
    ("mitigations", "machine"),
];

pub struct Differences {
    /// By the fact's name: each system's value.
    pub facts: BTreeMap<String, Vec<Option<String>>>,
    /// Whether the sources describe any two of the systems.
    pub are_known: bool,
    pub warning: Option<String>,
}

fn topic_of(fact: &str) -> String {
    let lower = fact.to_lowercase();
    let own = TOPICS.iter().find(|it| it.1.iter().any(|own| pattern::matches(own, &lower)));
    own.map_or(lower.clone(), |topic| topic.0.to_owned())
}

/// Whether two descriptions can be of the same thing. A clock rate follows the kernel's cpufreq driver,
/// and the memory is what the kernel has left.
fn is_same(fact: &str, one: &str, other: &str) -> bool {
    static CLOCKS: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r" @ [\d.]+[GM]Hz| \([\d/]+MHz\)").ok());
    let plain = |text| CLOCKS.as_ref().map(|it| it.replace_all(text, ""));
    let sizes = units::size(one).ok().zip(units::size(other).ok());
    match (&*fact.to_lowercase(), sizes) {
        ("memory", Some((one, other))) => one.abs_diff(other) < one.max(other) / 8,
        ("processor" | "graphics", _) => plain(one) == plain(other),
        ("audio" | "monitor", _) => true,
        _ => one == other,
    }
}

impl Differences {
    pub fn of(systems: &[System], under_test: &[String]) -> Self {
        let described: Vec<&System> = systems.iter().filter(|it| !it.facts.is_empty()).collect();
        let names: BTreeSet<&String> = described.iter().flat_map(|it| it.facts.keys()).collect();
        let (mut facts, mut topics) = (BTreeMap::new(), BTreeSet::new());
        for name in names {
            let values: BTreeSet<Option<&String>> =
                described.iter().map(|system| system.facts.get(name)).collect();
            if values.len() > 1 {
                let own = systems.iter().map(|system| system.facts.get(name).cloned());
                facts.insert(name.clone(), own.collect());
            }
            // A newer kernel or tool tells of more, which changes nothing. But arguments are told
            // only where there are any.
            let topic = topic_of(name);
            let told = values.iter().filter(|it| it.is_some() || topic == "kernel arguments");
            let told = Vec::from_iter(told.map(|it| it.map_or("", String::as_str)));
            topics.extend(told.iter().any(|it| !is_same(name, it, told[0])).then_some(topic));
        }
        let all = topics.clone();
        topics.retain(|own| !IMPLIED.iter().any(|it| it.0 == own && all.contains(it.1)));
        let meant: Vec<String> = under_test.iter().map(|name| topic_of(name)).collect();
        let is_meant = |own: &String| {
            let implies = |it: &(&str, &str)| {
                [it.0, it.1].contains(&&**own)
                    && all.contains(it.0)
                    && meant.iter().any(|meant| meant == it.0)
            };
            meant.iter().any(|it| it.eq_ignore_ascii_case(own)) || IMPLIED.iter().any(implies)
        };
        let others: Vec<&str> = topics.iter().filter(|it| !is_meant(it)).map(|it| &**it).collect();
        let lead = match (&meant[..], others.len()) {
            (_, 0) | ([], 1) => None,
            ([], _) => Some("More than one thing differs".to_owned()),
            _ => Some(format!("More than {} differs", under_test.join(" and "))),
        };
        let warning = lead.map(|lead| {
            format!("{lead}: {}. A change in a result may come from any of it.", others.join(", "))
        });
        Self { facts, are_known: described.len() > 1, warning }
    }
}
