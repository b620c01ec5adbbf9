//! The set-ups that turn the kernel's own knobs: arguments, sysfs, sysctls and control groups.

use std::collections::BTreeSet;

use slowhound_agent::wire::Action;

use super::disks::region_in;
use super::preparation::{Access, Hardware, Preparation, Prepared};
use crate::suite::Params;
use crate::text::{format, units};

const HUGE_PAGES: [(&str, &str); 7] = [
    ("transparent_hugepage", "enabled"),
    ("thp_enabled", "enabled"),
    ("thp_defrag", "defrag"),
    ("shmem_enabled", "shmem_enabled"),
    ("enabled_16kB", "hugepages-16kB/enabled"),
    ("enabled_32kB", "hugepages-32kB/enabled"),
    ("enabled_64kB", "hugepages-64kB/enabled"),
];

/// Where a sysctl is looked for that LKP names without its directory.
const SYSCTL_DIRECTORIES: [&str; 8] =
    ["vm", "kernel", "fs", "net/core", "net/ipv4", "user", "debug", "sunrpc"];

const CGROUPS: &str = "/run/cgroup";
const CONTROLLERS: [&str; 4] = ["memory", "pids", "cpu", "cpuset"];

/// Addresses below 4G that are not memory push its end up by about this much.
const MEMORY_HOLE: u64 = 2 << 30;

impl Preparation {
    pub(super) fn add_arguments(&mut self, setup: &Params, hardware: &Hardware) -> Prepared {
        let arguments = &mut self.outfit.arguments;
        for (key, value) in &setup.0 {
            arguments.extend(argument_in(key).map(|name| format!("{name}={value}")));
        }
        arguments.extend(setup.text("mitigations").map(|value| format!("mitigations={value}")));
        let cmdline = setup.text("kernel_cmdline").unwrap_or_default();
        arguments.extend(cmdline.split_whitespace().map(str::to_owned));
        if arguments.iter().filter(|it| it.starts_with("mitigations=")).count() > 1 {
            return Err("it gives the kernel `mitigations` twice".to_owned());
        }
        let ends =
            arguments.iter().filter_map(|it| region_in(it)).map(|(size, start)| size + start);
        if let Some((end, memory)) = ends.max().zip(hardware.memory)
            && end > memory + if memory > 3 << 30 { MEMORY_HOLE } else { 0 }
        {
            let (end, memory) = (format::size(end), format::size(memory));
            return Err(format!("its `memmap` reaches up to {end}, and the machine has {memory}"));
        }
        Ok(())
    }

    pub(super) fn add_tuning(&mut self, setup: &Params, hardware: &Hardware) -> Prepared {
        for (key, file) in HUGE_PAGES {
            if let Some(value) = setup.text(key) {
                self.set(&format!("/sys/kernel/mm/transparent_hugepage/{file}"), value);
            }
        }
        for (key, value) in &setup.0 {
            self.changes.extend(key.strip_prefix("sc_").map(|name| sysctl(name, value, false)));
        }
        if setup.flag("disable_latency_stats") == Some(true) {
            self.changes.push(sysctl("kernel.latencytop", "0", true));
        }
        if setup.flag("set_nic_irq_affinity") == Some(true) {
            self.changes.push(Action::SpreadNicInterrupts);
        }
        if let Some(governor) = setup.text("cpufreq_governor") {
            self.set("/sys/devices/system/cpu/cpufreq/policy*/scaling_governor", governor);
            if hardware.access == Access::Guest {
                return Err("it has a `cpufreq_governor`, and a guest cannot choose its frequency"
                    .to_owned());
            }
        }
        match setup.text("cluster") {
            None | Some("cs-localhost") => Ok(()),
            Some(other) => {
                Err(format!("slowhound cannot honour `cluster: {other}`, only cs-localhost"))
            }
        }
    }

    pub(super) fn add_cgroup(&mut self, setup: &Params, hardware: &Hardware) -> Prepared {
        let controller_of = |key: &str| {
            let (controller, _) = key.split_once('.')?;
            CONTROLLERS.into_iter().find(|&it| it == controller)
        };
        let limits: Vec<(&String, &String)> =
            setup.0.iter().filter(|it| controller_of(it.0).is_some()).collect();
        let optional = Vec::from_iter(
            setup.text("cgroup_controllers").into_iter().flat_map(str::split_whitespace),
        );
        if let Some(other) = optional.iter().find(|it| !CONTROLLERS.contains(it)) {
            return Err(format!("`{other}` is none of the controllers {}", CONTROLLERS.join(", ")));
        }
        let group = format!("{CGROUPS}/case");
        let is_required = setup.text("cgroup2").map_or(!limits.is_empty(), units::flag);
        if is_required && !optional.is_empty() {
            return Err("it has both `cgroup2` and `cgroup_controllers`".to_owned());
        } else if !optional.is_empty() {
            let controllers = optional.into_iter().map(str::to_owned).collect();
            self.changes.push(Action::OptionalCgroup { path: group.clone(), controllers });
            self.cgroup = Some(group);
            return Ok(());
        } else if !is_required {
            return Ok(());
        }
        self.mount("cgroup2", CGROUPS, "cgroup2", "");
        for controller in
            limits.iter().filter_map(|it| controller_of(it.0)).collect::<BTreeSet<_>>()
        {
            let words = vec![controller.to_owned()];
            self.changes
                .push(Action::Expect { path: format!("{CGROUPS}/cgroup.controllers"), words });
            let control = format!("{CGROUPS}/cgroup.subtree_control");
            self.tell(&control, &format!("+{controller}"), Some(&format!("-{controller}")));
        }
        self.changes.push(Action::MakeDirectory { path: group.clone() });
        for (file, value) in limits {
            let value = match (file.starts_with("memory."), hardware.memory) {
                (true, None) if value.ends_with('%') => {
                    return Err(format!("`{file}` needs the machine's `memory`"));
                }
                (true, memory) => bytes_of(value, memory.unwrap_or(0)).unwrap_or_default(),
                // The kernel shows the period, given or not.
                _ if file == "cpu.max" && !value.contains(' ') => format!("{value} 100000"),
                _ => value.clone(),
            };
            self.set(&format!("{group}/{file}"), &value);
        }
        self.cgroup = Some(group);
        Ok(())
    }
}

/// As the kernel will show it: `max`, or whole pages.
pub fn bytes_of(limit: &str, memory: u64) -> Option<String> {
    let bytes = match limit.strip_suffix('%') {
        _ if limit == "max" || limit == "0" => return Some(limit.to_owned()),
        Some(share) => {
            let percent = share.trim().parse::<f64>().ok().filter(|it| (0.0..=1e4).contains(it))?;
            (memory as f64 * percent / 100.0) as u64
        }
        None => units::size(limit).ok()?,
    };
    Some((bytes / 4096 * 4096).to_string())
}

pub fn sysctl(name: &str, value: &str, is_optional: bool) -> Action {
    let patterns = match name.contains('.') {
        true => vec![format!("/proc/sys/{}", name.replace('.', "/"))],
        false => {
            let spellings = [name.to_owned(), name.replace('_', "-")];
            let paths =
                |directory| spellings.clone().map(|name| format!("/proc/sys/{directory}/{name}"));
            SYSCTL_DIRECTORIES.into_iter().flat_map(paths).collect()
        }
    };
    Action::Set { patterns, value: value.to_owned(), is_optional }
}

/// Kernel arguments by which a guest reaches its agent, and ends. They are not a job's to give.
pub(super) const OURS: [&str; 6] = ["--", "rdinit", "console", "panic", "oops", "reboot"];

/// Of `bp1_memmap`, `memmap`.
pub(super) fn argument_in(key: &str) -> Option<&str> {
    let numbered = key.strip_prefix("bp")?;
    let name = numbered.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix('_')?;
    (is_made_of(name, "_.-") && !OURS.contains(&name)).then_some(name)
}

pub(super) fn is_made_of(text: &str, marks: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}
