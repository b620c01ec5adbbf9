//! Kernel arguments that would have no effect, and CPUs and nodes that did not come up. A case
//! that was measured all the same would answer another question than the one that was asked.

use std::collections::BTreeMap;

use slowhound_agent::wire::Action;

use super::preparation::Hardware;
use crate::arch;

/// Arguments that a kernel takes in silence though it was built without what they control, each
/// with the options that have built that.
const SWITCHES: &[(&[&str], &[&str])] = &[
    (
        &["mitigations"],
        &["CPU_MITIGATIONS", "SPECULATION_MITIGATIONS", "RETPOLINE", "PAGE_TABLE_ISOLATION"],
    ),
    (&["pti", "nopti"], &["MITIGATION_PAGE_TABLE_ISOLATION", "PAGE_TABLE_ISOLATION"]),
    (&["spectre_v2", "nospectre_v2"], &["MITIGATION_RETPOLINE", "RETPOLINE"]),
    (&["nokaslr"], &["RANDOMIZE_BASE"]),
    (&["nousershstk"], &["X86_USER_SHADOW_STACK"]),
    (&["dis_ucode_ldr"], &["MICROCODE"]),
    (&["tsx", "split_lock_detect"], &["CPU_SUP_INTEL"]),
    (&["mem_encrypt"], &["AMD_MEM_ENCRYPT"]),
    (&["fred"], &["X86_FRED"]),
    (&["cgroup.memory"], &["MEMCG"]),
    (&["cpufreq.off"], &["CPU_FREQ"]),
    (&["cpuhp.parallel"], &["HOTPLUG_PARALLEL"]),
    (&["devtmpfs.mount"], &["DEVTMPFS"]),
    (&["iommu.forcedac", "iommu.passthrough", "iommu.strict"], &["IOMMU_API"]),
    (&["lsm.debug"], &["SECURITY"]),
    (&["numa_zonelist_order"], &["NUMA"]),
    (&["hung_task_panic"], &["DETECT_HUNG_TASK"]),
    (&["hardlockup_all_cpu_backtrace"], &["HARDLOCKUP_DETECTOR"]),
    (&["softlockup_all_cpu_backtrace", "softlockup_panic"], &["SOFTLOCKUP_DETECTOR"]),
];

/// They look like a module's parameters and have no file under `/sys/module`, or are other names for
/// a sysctl, which older kernels hand to init as well.
const WITHOUT_A_TRACE: [&str; 21] = [
    "cgroup.memory",
    "cpuhp.parallel",
    "devtmpfs.mount",
    "fw_devlink.strict",
    "fw_devlink.sync_state",
    "iommu.forcedac",
    "iommu.passthrough",
    "iommu.strict",
    "irqhandler.duration_warn_us",
    "lsm.debug",
    "printk.devkmsg",
    "proc_mem.force_override",
    "random.trust_bootloader",
    "random.trust_cpu",
    "workqueue.unbound_cpus",
    "cpufreq.off",
    "hardlockup_all_cpu_backtrace",
    "hung_task_panic",
    "numa_zonelist_order",
    "softlockup_all_cpu_backtrace",
    "softlockup_panic",
];

/// With one of these, fewer CPUs or nodes are what was asked for.
const FEWER_CPUS: [&str; 6] =
    ["maxcpus=", "nr_cpus=", "possible_cpus=", "nosmp", "nosmt", "acpi=off"];
const FEWER_NODES: [&str; 3] = ["numa=", "mem=", "acpi=off"];

fn name_of(argument: &str) -> &str {
    argument.split('=').next().unwrap_or(argument)
}

pub(super) fn proof_of(argument: &str) -> Action {
    let name = name_of(argument);
    let is_parsed = arch::ALL.iter().all(|it| !it.unparsed_arguments.contains(&name))
        && !WITHOUT_A_TRACE.contains(&name);
    Action::Honoured { argument: argument.to_owned(), is_parsed }
}

pub fn compiled_out(arguments: &[String], config: &str) -> Option<String> {
    let is_on = |option: &&str| config.lines().any(|line| line == format!("CONFIG_{option}=y"));
    arguments.iter().find_map(|argument| {
        let (_, options) = SWITCHES.iter().find(|it| it.0.contains(&name_of(argument)))?;
        (!options.iter().any(is_on)).then(|| {
            format!("`{argument}` has no effect on a kernel without CONFIG_{}", options[0])
        })
    })
}

/// `snapshot` is the machine as the kernel saw it.
pub fn shortfall(hardware: &Hardware, snapshot: &BTreeMap<String, String>) -> Option<String> {
    let cmdline = snapshot.get("cmdline").filter(|_| hardware.access.has_agent())?;
    let kinds = [
        ("cpus", "CPUs", hardware.nr_cpu, &FEWER_CPUS[..]),
        ("nodes", "nodes", hardware.nr_node, &FEWER_NODES[..]),
    ];
    kinds.into_iter().find_map(|(key, noun, has, waivers)| {
        // A kernel without NUMA lists no nodes.
        let online = snapshot.get(key).map_or(1, |list| count_of(list));
        let mut words = cmdline.split([' ', ',']);
        let is_meant = words.any(|word| waivers.iter().any(|it| word.starts_with(it)));
        (online < has && !is_meant)
            .then(|| format!("the kernel brought up only {online} of the machine's {has} {noun}"))
    })
}

/// Of a list such as `0-3,8`.
fn count_of(list: &str) -> u64 {
    let count = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        last.parse::<u64>().ok()?.checked_sub(first.parse().ok()?)?.checked_add(1)
    };
    list.split(',').filter_map(count).fold(0, u64::saturating_add)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::setup::preparation::Access;

    #[test]
    fn mitigations_cannot_be_turned_off_where_they_were_not_built() {
        let off = ["quiet".to_owned(), "mitigations=off".to_owned()];
        assert!(compiled_out(&off, "# CONFIG_CPU_MITIGATIONS is not set\n").is_some());
        assert_eq!(compiled_out(&off, "CONFIG_CPU_MITIGATIONS=y\n"), None);
        assert_eq!(compiled_out(&off, "CONFIG_RETPOLINE=y\n"), None);
        assert_eq!(compiled_out(&off[..1], ""), None);
    }

    #[test]
    fn an_argument_that_leaves_no_trace_is_held_against_the_config() {
        for (argument, option) in [("nokaslr", "RANDOMIZE_BASE"), ("cgroup.memory=nokmem", "MEMCG")]
        {
            let arguments = [argument.to_owned()];
            assert!(compiled_out(&arguments, "CONFIG_SMP=y\n").unwrap().ends_with(option));
            assert_eq!(compiled_out(&arguments, &format!("CONFIG_{option}=y\n")), None);
        }
    }

    #[test]
    fn missing_cpus_and_nodes_count_unless_an_argument_asked_for_that() {
        let hardware = Hardware {
            access: Access::Guest,
            nr_cpu: 16,
            nr_node: 2,
            memory: None,
            nr_hdd: 0,
            nr_ssd: 0,
            nr_kept: 0,
            disk_size: None,
        };
        let told = |cpus: &str, nodes: &str, cmdline: &str| {
            let seen = [("cpus", cpus), ("nodes", nodes), ("cmdline", cmdline)];
            let seen = seen.into_iter().filter(|it| !it.1.is_empty());
            shortfall(&hardware, &seen.map(|it| (it.0.into(), it.1.into())).collect())
        };
        assert_eq!(told("0-14,20", "0-1", "quiet"), None);
        assert!(told("0-7", "0-1", "quiet").unwrap().ends_with("8 of the machine's 16 CPUs"));
        assert!(told("0-15", "", "quiet").unwrap().ends_with("1 of the machine's 2 nodes"));
        assert_eq!(told("0-7", "0", "mitigations=auto,nosmt numa=off"), None);
    }
}
