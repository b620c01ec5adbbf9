//! LKP's keys that are neither a suite's nor a set-up's.

use crate::text::pattern;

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

/// `lkp split-job` and LKP's queue mark their output with this key.
pub const ORIGIN: &str = "job_origin";

/// What they add to a job: their machine, their kernel and their own books.
const OF_A_SPLIT_JOB: &str = "job_origin testbox tbox_group arch model brand cpu_info bios_version \
    ucode nr_cpu nr_node memory local_run *_partitions rootfs_partition kernel_cmdline_hw \
    need_kconfig_hw netconsole_port ssh_base_port node_roles avoid_nfs kconfig commit branch compiler \
    rootfs kernel *initrd bootloader_append queue queue_cmdline* queue_at_least_once *_version id user \
    site LKP_* result_root result_service _rt repeat_to max_uptime job_file job_state *enqueue_time \
    dequeue_time submit_id watchdog sanity-check :*";

pub fn is_of_a_split_job(key: &str) -> bool {
    !key.starts_with("need_kernel") && OF_A_SPLIT_JOB.split(' ').any(|it| pattern::matches(it, key))
}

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
