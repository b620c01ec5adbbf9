//! LKP's keys that are neither a suite's nor a set-up's.

/// They describe a job, and change nothing in how it runs.
pub const HEADERS: [&str; 3] = ["suite", "testcase", "category"];

/// They watch a benchmark or steer LKP's own service, so a case measures the same without them.
pub const PASSED_OVER: [&str; 37] = [
    "boot-time",
    "cpufreq-stats",
    "cpuidle",
    "diskstats",
    "heartbeat",
    "interrupts",
    "iostat",
    "kmsg",
    "latency_stats",
    "lock_stat",
    "meminfo",
    "monitor_delay",
    "mpstat",
    "nfsstat",
    "numa-meminfo",
    "numa-numastat",
    "numa-vmstat",
    "oom-killer",
    "perf-c2c",
    "perf-node",
    "perf-profile",
    "perf-sched",
    "perf-stat",
    "proc-stat",
    "proc-vmstat",
    "sched_debug",
    "slabinfo",
    "softirqs",
    "turbostat",
    "uptime",
    "vmstat",
    "bdi_dev_mapping",
    "save_on_exit",
    "force_reboot",
    "need_modules",
    "mail_to",
    "mail_cc",
];

/// They would change what is measured, and slowhound cannot do what they ask. Their values are
/// part of a case's name.
pub const UNSUPPORTED: [&str; 21] = [
    "cgroup",
    "debug-setup",
    "device-dax",
    "drop_caches",
    "eatmem",
    "fs1",
    "nr_instances",
    "iosched",
    "memory-hotplug",
    "migration_path",
    "ndctl",
    "nr_threads_by_instance",
    "numactl",
    "nvdimm",
    "pgbench-setup",
    "setup-net-buffer",
    "sched_feature",
    "sched_domain",
    "cpu_affinity",
    "zram",
    "zswap",
];

/// The same, but not part of the name.
pub const UNSUPPORTED_AND_UNNAMED: [&str; 9] = [
    "iodepth_by_instance",
    "nr_node",
    "cpu_node_bind",
    "mem_node_bind",
    "need_x",
    "kconfig",
    "commit",
    "rootfs",
    "constraints",
];

/// Suites call the same thing by either name.
pub fn alias_of(key: &str) -> Option<&'static str> {
    match key {
        "nr_task" => Some("nr_threads"),
        "nr_threads" => Some("nr_task"),
        _ => None,
    }
}

pub fn is_unsupported(key: &str) -> bool {
    UNSUPPORTED.contains(&key) || UNSUPPORTED_AND_UNNAMED.contains(&key)
}
