//! Set-up in real guests: a distribution's kernel with its modules, and the real mkfs and mdadm.

use serde_json::{Value, json};

use crate::support::{Lab, assert_has, assert_says, kernel, list};

/// The boot's runs, and the answer.
pub fn run_on(kernel: &str, lab: &Lab, options: &str) -> (Vec<Value>, Value) {
    lab.write(
        "machines/qemu.yaml",
        "kind: qemu\naccelerator: tcg\nnr_cpu: 2\nnr_node: 2\nmemory: 2G\ndisk_size: 512M\n",
    );
    let answer = lab.json(&format!("run {kernel} --machine qemu {options}"));
    assert_eq!(answer["failures"], json!([]));
    let mut boots = lab.json(&format!("boots {}", answer["request"]));
    (serde_json::from_value(boots["boots"][0]["runs"].take()).unwrap(), answer)
}

/// The case must have been measured.
#[track_caller]
pub fn proofs_of(runs: &[Value], part_of_name: &str) -> String {
    let run = runs.iter().find(|run| run["case"].as_str().unwrap().contains(part_of_name)).unwrap();
    assert_eq!(run["status"], "ok", "{}", run["reason"]);
    let proofs: Vec<(String, String)> = serde_json::from_value(run["setup"].clone()).unwrap();
    proofs.iter().map(|(place, shown)| format!("{place}: {shown}\n")).collect()
}

#[test]
fn a_job_in_lkps_style_runs_fio_on_three_file_systems_once_its_sizes_are_overridden() {
    let lab = Lab::bare();
    lab.write(
        "jobs/big.yaml",
        "suite: fio-basic\ntestcase: fio-basic\ncategory: benchmark\nruntime: 300s\nnr_task: 2t\n\
         disk: 1SSD\nfs:\n- btrfs\n- ext4\n- xfs\n\
         fio-setup-basic:\n  rw: write\n  direct: direct\n  test_size: 128G\nfio:\n",
    );
    let refusal = lab.error(2, &format!("run {} --job big", kernel("stock")));
    assert_has(&refusal, "it writes 128G, and there is room for 8G");

    let (runs, _) = run_on(&kernel("stock"), &lab, "--job big --set test_size=2M --set runtime=5s");
    for (run, kind) in runs.iter().zip(["btrfs", "ext4", "xfs"]) {
        assert_has(&proofs_of(&runs, kind), &format!("/dev/vda /fs/vda {kind} rw"));
        assert_has(&proofs_of(&runs, kind), "rotational: 0");
        let written = run["monitors"]["proc-vmstat.pgpgout"].as_f64().unwrap();
        assert!(written >= 2048.0, "it missed the disk");
        assert!(run["monitors"].to_string().contains("numa-vmstat.node"));
        assert!(run["programs"]["fio"].as_str().unwrap().starts_with("fio "));
    }
}

#[test]
#[ignore = "takes a minute under emulation"]
fn arrays_nfs_ram_disks_and_persistent_memory_are_made_and_taken_down_again() {
    let lab = Lab::bare();
    let later = [
        "md: RAID5",
        "md: BRAID0\nfs: btrfs",
        "md: RAID1\nfs2: nfsv4",
        "fs: {fs: xfs, mount_option: dax}",
        "md:\ndisk: {nr_pmem: 1, nr_brd: 1}\nfs: {fs: ext4, mount_option: noatime}",
    ];
    let first = "micro: {test: pwrite}\ndisk: 3HDD\nmd: RAID0\nfs: ext4";
    lab.write("jobs/j.yaml", &format!("{first}\n---\n{}", later.join("\n---\n")));
    let (runs, answer) = run_on(&kernel("stock"), &lab, "--job j");
    assert_has(&proofs_of(&runs, "ext4-RAID0"), "md0 : active raid0 vdc[2] vdb[1] vda[0]");
    assert_has(&proofs_of(&runs, "RAID5"), "md0 : active raid5");
    assert_has(&proofs_of(&runs, "BRAID0"), "/fs/vda btrfs");
    assert_has(&proofs_of(&runs, "nfsv4"), "127.0.0.1:/ /fs/nfs nfs4 rw");
    for proof in ["/dev/ram0 /fs/ram0 ext4 rw,noatime", "/dev/pmem0 /fs/pmem0 ext4 rw,noatime"] {
        assert_has(&proofs_of(&runs, "noatime"), proof);
    }
    let [gap] = list(&answer["not_covered"]) else { panic!("{answer}") };
    assert_says(&gap["reason"], "not set up: `dax` did not take effect");
}

/// The suite is the lab's own. It prints what the benchmark itself sees of the machine.
#[test]
fn knobs_hold_for_their_case_and_for_no_other() {
    let lab = Lab::bare();
    lab.write(
        "suites/look.yaml",
        "about: look shows the machine.\nparams: {turn: count}\n\
         run: cat /proc/sys/vm/dirty_ratio /proc/self/cgroup /proc/swaps /sys/kernel/mm/transparent_hugepage/enabled\n\
         metrics: [{name: lines, pattern: '^(Filename)', value: 1, unit: n, better: higher}]\n",
    );
    lab.write(
        "jobs/j.yaml",
        "disk: 1SSD\nfs: ext4\nmitigations: off\nboot_params: {bp_audit: 0}\nlook: {turn: 1}\n\
         ---\nturn: 2\nlook:\nfs:\nswap: {priority: 3}\ntransparent_hugepage: never\nsysctl: {vm.dirty_bytes: 9999999}\n\
         cgroup2: {memory.high: 50%, pids.max: 99}\nset_nic_irq_affinity: 1\ndisable_latency_stats: 1\n\
         ---\nlook: {turn: 3}\nsysctl: {sc_swappiness: 7, sc_no_such_knob: 1}\n\
         ---\nlook: {turn: 4}\nneed_kconfig: NO_SUCH_OPTION\n\
         ---\nlook: {turn: 5}\nneed_kconfig: [SWAP]\n",
    );
    let (runs, answer) = run_on(&kernel("stock"), &lab, "--job j");
    let seen = |turn: &str| {
        let run = runs.iter().find(|run| run["case"].as_str().unwrap().ends_with(turn)).unwrap();
        run["output"].as_str().unwrap().split("[exited").next().unwrap()
    };
    for part in ["\n0\n0::/case\n", "/dev/vda", "[never]"] {
        assert_has(seen("never-2"), part);
    }
    // The kernel shows the root group from the first mount of cgroup2 on.
    assert_eq!(seen("-5").replace("0::/\n", ""), seen("-1"));
    assert!(!seen("-1").contains("/dev/vda"));
    for proof in ["memory.high: 1073741824", "pids.max: 99", "mitigations=off", "audit=0"] {
        assert_has(&proofs_of(&runs, "never"), proof);
    }
    let reasons = answer["not_covered"].to_string();
    assert_has(&reasons, "not set up: the kernel has no /proc/sys/vm/no_such_knob");
    assert_has(&reasons, "the kernel has CONFIG_NO_SUCH_OPTION=n");

    let snapshot = lab.json("boots 1")["boots"][0]["snapshot"].take();
    assert_eq!((&snapshot["cpus"], &snapshot["nodes"]), (&json!("0-1"), &json!("0-1")));
    assert_says(&snapshot["version"], "gcc");
    assert_says(&snapshot["mitigation.spectre_v2"], "Vulnerable");
}

#[test]
fn a_profile_names_the_busy_function_with_its_callers_or_by_ticks_alone() {
    let lab = Lab::bare();
    lab.write("jobs/j.yaml", "micro: {test: poll, runtime: 1s}\n");
    for (option, source, has_callers) in
        [("--profile=perf", "perf, cpu-clock", true), ("--profile=ticks", "/proc/profile", false)]
    {
        let profile =
            lab.json(&format!("run {} --job j {option}", kernel("stock")))["profiles"][0].take();
        assert_eq!(profile["source"], source);
        let busiest = &list(&profile["functions"])[..3];
        let own = busiest.iter().find(|it| it["name"] == "do_sys_poll");
        let own = own.unwrap_or_else(|| panic!("{busiest:?}"));
        assert_eq!(own["callers"][0] == "__x64_sys_poll", has_callers, "{own}");
    }
}

#[test]
fn an_argument_that_the_kernel_does_not_honour_leaves_its_case_not_covered() {
    let lab = Lab::bare();
    let refused = [
        ("no_such_thing=1", "it has no such argument"),
        ("mitigations=of", "it says: Unsupported mitigations=of"),
        ("rcupdate.no_such=1", "it has no /sys/module/rcupdate/parameters/no_such"),
    ];
    let honoured = "nokaslr nopti rcupdate.rcu_expedited=1 sysctl.vm.swappiness=7 maxcpus=1";
    let lines = refused.map(|it| it.0).into_iter().chain([honoured]);
    let cases = lines.map(|line| format!("kernel_cmdline: {line}\nmicro: {{test: pipe}}\n"));
    lab.write("jobs/j.yaml", &Vec::from_iter(cases).join("---\n"));
    let (_, answer) = run_on(&kernel("stock"), &lab, "--job j");
    for (argument, why) in refused {
        assert_has(&answer["not_covered"].to_string(), &format!("honour `{argument}`: {why}"));
    }
    assert_eq!(list(&answer["results"]).len(), 1, "{answer}");
}
