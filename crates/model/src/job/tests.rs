//! The job language, on files held in memory.

use super::expand::expand;
use super::overrides::Override;
use super::{Case, Job};
use crate::error::Result;
use crate::setup::{Access, Hardware, unmet_by_config, unmet_by_release};
use crate::suite::Catalog;
use crate::yaml::Source;

/// The first file is the job.
fn job_of(files: &[(&str, &str)], overrides: &[&str]) -> Result<Job> {
    let source = |&(name, text): &(&str, &str)| Source { name: name.into(), text: text.into() };
    let finder = |_: &str, name: &str| Ok(files.iter().find(|file| file.0 == name).map(source));
    let overrides =
        overrides.iter().map(|text| Override::parse(text)).collect::<Result<Vec<_>>>()?;
    expand(source(&files[0]), &finder, &Catalog::with([]), &overrides)
}

fn cases(text: &str) -> Vec<Case> {
    job_of(&[("job.yaml", text)], &[]).unwrap().cases
}

fn names_of(files: &[(&str, &str)], overrides: &[&str]) -> Vec<String> {
    job_of(files, overrides).unwrap().cases.into_iter().map(|case| case.name).collect()
}

fn names(text: &str) -> Vec<String> {
    names_of(&[("job.yaml", text)], &[])
}

fn problem_of(files: &[(&str, &str)], overrides: &[&str]) -> String {
    job_of(files, overrides).err().unwrap().message.lines().next().unwrap().to_owned()
}

fn problem(text: &str) -> String {
    problem_of(&[("job.yaml", text)], &[])
}

#[test]
fn the_first_list_changes_slowest_and_names_follow_key_order() {
    let job = "nr_threads: [100%, 1]\niterations: 8\nhackbench:\n  ipc: [pipe, socket]\n";
    let expected = ["pipe-8-100%", "socket-8-100%", "pipe-8-1", "socket-8-1"];
    assert_eq!(names(job), expected.map(|name| format!("hackbench-{name}")));
}

#[test]
fn later_documents_are_laid_over_the_first_and_do_not_accumulate() {
    let job = "suite: micro\nnr_task: 1\n---\nnr_task: 2\nmicro: {test: brk}\n---\nmicro: {test: [fork, fork]}\n";
    assert_eq!(names(job), ["micro-2-brk", "micro-1-fork"]);
}

#[test]
fn a_list_of_maps_gives_alternatives_and_clashing_names_are_told_apart() {
    assert_eq!(names("hackbench:\n- {fds: 5}\n- {loops: 5}\n"), ["hackbench-5", "hackbench-5~2"]);
}

#[test]
fn a_key_that_stands_twice_keeps_its_first_place_and_a_nested_one_beats_the_top() {
    let job = "fds: 1\nloops: [7, 8]\nfds: [2, 3]\nipc: pipe\nhackbench: {ipc: socket}";
    let expected = ["2-socket-7", "2-socket-8", "3-socket-7", "3-socket-8"];
    assert_eq!(names(job), expected.map(|it| format!("hackbench-{it}")));
}

#[test]
fn dotted_keys_reach_in_and_plus_and_minus_change_a_list() {
    let first = "nr_task: [1, 2]\nmicro: {test: brk, mode: thread}\n---\n";
    let later = |keys: &str| names(&format!("{first}{keys}"))[2..].join(" ");
    assert_eq!(later("micro.test: fork"), "micro-thread-1-fork micro-thread-2-fork");
    assert_eq!(later("nr_task+: [2, 3]"), "micro-thread-3-brk");
    assert_eq!(later("nr_task-: 1\nmicro.test+: open"), "micro-thread-2-open");
    assert_eq!(later("nr_task-:\nmicro-: mode"), "micro-brk");
}

#[test]
fn either_name_gives_the_number_of_tasks() {
    assert_eq!(names("nr_threads: 2\nhackbench:\n---\nnr_task: 4"), ["hackbench-2", "hackbench-4"]);
    let both = cases("nr_task: 3\nhackbench:\nmicro: {test: brk, nr_threads: 4t}");
    assert_eq!(
        (both[0].params.text("nr_threads"), both[1].params.text("nr_task")),
        (Some("3"), Some("4t"))
    );
    assert_eq!(
        names("nr_task: 3\nnr_threads: 5\nhackbench:\nmicro: {test: brk}"),
        ["hackbench-5", "micro-3-brk"]
    );
}

#[test]
fn an_include_stands_for_its_text() {
    let base = ("base.yaml", "disk: 1HDD\nfs: xfs\nmicro: {test: brk}\n---\nmicro: {test: fork}\n");
    let with = |job: &str| names_of(&[("job.yaml", job), base, ("n.yaml", "nr_task: 9")], &[]);
    assert_eq!(
        with("<<: n.yaml\n<<: base.yaml\nfs: ext4"),
        ["micro-1HDD-xfs-9-brk", "micro-1HDD-ext4-9-fork"]
    );
    assert_eq!(
        with("<<: {file: base.yaml, disk: 1SSD, ignore: [fs]}"),
        ["micro-1SSD-brk", "micro-1SSD-fork"]
    );
    assert_eq!(with("micro:\n  <<: n.yaml\n  test: brk"), ["micro-9-brk"]);
    let wrong = problem_of(&[("job.yaml", "<<: b.yaml"), ("b.yaml", "\nmicro: {test: pip}")], &[]);
    assert!(wrong.starts_with("b.yaml:2:15: "), "{wrong}");
}

#[test]
fn loops_bombs_and_huge_matrices_are_refused() {
    let circle = problem_of(&[("a", "<<: b"), ("b", "<<: a")], &[]);
    assert_eq!(circle, "b:1:5: the includes form a loop: a -> b -> a");
    let texts: Vec<(String, String)> =
        (0..40).map(|n| (n.to_string(), format!("<<: {0}\n<<: {0}", n + 1))).collect();
    let mut files: Vec<(&str, &str)> =
        texts.iter().map(|(name, text)| (&**name, &**text)).collect();
    files.push(("40", "hackbench:"));
    assert!(problem_of(&files, &[]).ends_with("over 64 includes"));
    let axis = format!("{:?}", (1..200).collect::<Vec<_>>());
    assert!(
        problem(&format!("hackbench:\n  fds: {axis}\n  loops: {axis}\n  iterations: {axis}\n"))
            .contains("over 10000 cases")
    );
    assert_eq!(problem(&"loops+: 1\n".repeat(50_000)), "job.yaml:257:1: a map has over 256 keys");
    assert!(problem(&"---\nhackbench:\n".repeat(1001)).contains("over 1000 documents"));
}

#[test]
fn an_override_wins_wherever_the_key_stands() {
    let options = [("j", "hackbench:\nfs: [{fs: ext4, mount_option: dax}]\nfs2: {fs: nfsv4}")];
    assert_eq!(
        names_of(&options, &["fs=xfs", "need_kernel_version=>= v6.6"]),
        ["hackbench-xfs-nfsv4-dax"]
    );
    let job = [(
        "job.yaml",
        "nr_threads: [1, 2]\nfs: {fs: [xfs, ext4], mount_option: dax}\nmicro: {test: brk, runtime: 9s}\n---\nruntime: 5s\nmicro: {test: fork}",
    )];
    let changed = names_of(&job, &["runtime=1s", "nr_task=7", "fs=btrfs"]);
    assert_eq!(changed, ["micro-btrfs-dax-7-1s-brk", "micro-btrfs-dax-7-1s-fork"]);
    assert_eq!(names_of(&job, &["fs=", "nr_task=", "test=[open]", "runtime="]), ["micro-open"]);
    assert_eq!(
        problem_of(&job, &["runtim=1s"]),
        "command line:1:1: unknown key `runtim`; did you mean `runtime`?"
    );
}

#[test]
fn mistakes_are_shown_at_their_line_with_the_nearest_name() {
    let cases = [
        ("hackbnch:\n", "job.yaml:1:1: unknown suite `hackbnch`; did you mean `hackbench`?"),
        (
            "hackbench:\n  lops: 5\n",
            "job.yaml:2:3: unknown hackbench parameter `lops`; did you mean `loops`?",
        ),
        ("micro:\n  test: [pip]\n", "job.yaml:2:10: unknown test `pip`; did you mean `pipe`?"),
        ("hackbench:\nfs: btrf", "job.yaml:2:5: unknown fs `btrf`; did you mean `btrfs`?"),
        ("fio:\n", "job.yaml:1:1: fio needs a `test_size`"),
        ("suite: fio\n---\nrw: read\n", "job.yaml:1:8: fio needs a `test_size`"),
        ("", "job.yaml:1:1: this job names no suite"),
    ];
    for (job, expected) in cases {
        assert_eq!(problem(job), expected);
    }
    assert!(problem("hackbench:\nboot_params: {bp_rdinit: x}").contains("option `bp_rdinit`"));
    assert!(problem("hackbench:\nnr_task: 1\nnr_threads: 2").ends_with("keep one"));
    assert!(problem("will-it-scale: {test: ../../bin/sh}").contains("expected a name"));
    assert!(problem("hackbench:\nkernel_cmdline: a rdinit=/x").contains("other than --"));
}

#[test]
fn any_number_of_comments_may_follow_a_key() {
    assert_eq!(names(&format!("hackbench:\n{}", "# off\n".repeat(2000))), names("hackbench:\n"));
}

#[test]
fn ruby_and_shell_are_refused_at_their_line_but_not_in_a_comment() {
    for (value, place) in [
        ("{{ 1 +\n 1 }}", "2:8"),
        ("'{{ 1 }}'", "2:9"),
        ("<%= 1 %>", "2:8"),
        ("1\n% x = 1", "3:1"),
        ("$((nr_cpu-1))", "2:8"),
        ("'`id`'", "2:8"),
    ] {
        let message = problem(&format!("hackbench:\nloops: {value}\n"));
        assert!(message.starts_with(&format!("job.yaml:{place}: ")), "{message}");
        assert!(message.ends_with("ever evaluated"), "{message}");
    }
    assert_eq!(names("hackbench: # {{ x }}\nnr_threads: 50% # <% y %>"), ["hackbench-50%"]);
}

fn obstacles(job: &str, access: Access) -> Vec<String> {
    let (memory, disk_size) = (Some(4 << 30), Some(1 << 30));
    let hardware = Hardware {
        access,
        nr_cpu: 4,
        nr_node: 1,
        memory,
        nr_hdd: 2,
        nr_ssd: 0,
        nr_kept: 0,
        disk_size,
    };
    let (catalog, case) = (Catalog::with([]), cases(job).remove(0));
    case.procedure(catalog.find(&case.suite).unwrap(), &hardware).obstacles
}

#[test]
fn a_case_that_cannot_be_honoured_is_kept_and_says_why() {
    let reasons = [
        ("numactl: {interleave: all}", "job.yaml:2: slowhound cannot honour `numactl`"),
        ("cgroup2: {cg_count: 2}", "job.yaml:2: slowhound cannot honour `cg_count`"),
        (
            "cgroup2:\n  cpuset.cpus: $(cat x)",
            "job.yaml:3: `cpuset.cpus` is for a shell, and nothing in a job is ever evaluated",
        ),
        ("disk: 3HDD", "it needs 3 HDDs, and the machine has 2"),
        ("disk: 2HDD\nmd: RAID5", "raid5 needs 3 disks, and the case has 2"),
        ("disk: 2HDD\nmd: RAID1\nfs: xfs\ntest_size: 2G", "it writes 2G, and there is room for 1G"),
        ("disk: 2HDD\nfs: xfs\nnr_task: 3", "fio cannot share 3 tasks equally among 2 disks"),
        ("disk: 1HDD", "nothing would use its `disk`; give it an `fs` or `swap`"),
        (
            "disk: 4BRD_12G\nfs: xfs\nnr_task: 4\ntest_size: 3G",
            "it writes 3G, and there is room for 2G",
        ),
        (
            "mitigations: auto\nkernel_cmdline: mitigations=off",
            "it gives the kernel `mitigations` twice",
        ),
        ("fs: xfs", "`fs: xfs` needs a `disk`"),
        ("mount_option: dax", "`mount_option` needs an `fs`"),
        ("disk: 1HDD\nfs: xfs\nfs2: cifs", "slowhound cannot honour `fs2: cifs`, only nfsv4"),
        (
            "boot_params: {bp1_memmap: 104G!8G}",
            "its `memmap` reaches up to 112G, and the machine has 4G",
        ),
        (
            "cpufreq_governor: performance",
            "it has a `cpufreq_governor`, and a guest cannot choose its frequency",
        ),
        ("cluster: cs-lkp-hsw", "slowhound cannot honour `cluster: cs-lkp-hsw`, only cs-localhost"),
        ("need_memory: 200%", "`need_memory` is 8G, and the machine has 4G"),
        ("need_cpu: -2", "`need_cpu` is at most 2, and the machine has 4"),
    ];
    for (keys, reason) in reasons {
        let size = if keys.contains("test_size") { "" } else { "test_size: 8M" };
        let job = format!("fio-setup-basic:\n{keys}\n{size}");
        assert_eq!(obstacles(&job, Access::Guest), [reason], "{keys}");
    }
    let within_reach = "hackbench:\nneed_cpu: 4\nneed_memory: 4G\nperf-profile: {delay: 1}";
    assert!(obstacles(within_reach, Access::Guest).is_empty());
}

#[test]
fn nothing_is_set_up_outside_a_guest() {
    for (keys, access) in [
        ("fs: tmpfs", Access::Host),
        ("mitigations: off", Access::Host),
        ("disk: 1HDD", Access::Scripts),
    ] {
        let reason = obstacles(&format!("hackbench:\n{keys}"), access).remove(0);
        assert!(reason.starts_with("only a guest or an `ssh` machine can be set up"), "{keys}");
    }
    assert!(obstacles("hackbench:\nmitigations: off", Access::Scripts).is_empty());
}

#[test]
fn lists_under_a_key_that_lkp_gives_no_options_are_no_axes() {
    let [case] = &cases("testcase: x\nfio:\n  rw: [read, write]\n")[..] else { panic!() };
    assert!(case.obstacles[0].ends_with("but has rw; they belong under `fio-setup-basic`"));
    assert_eq!(names("fio: {test_size: 1M, rw: [read, write]}"), ["fio-read-1M", "fio-write-1M"]);
}

#[test]
fn a_kernels_config_and_version_are_held_against_the_needs() {
    let needs = |text: &str| cases(&format!("hackbench:\n{text}")).remove(0).needs;
    let config = Some("CONFIG_A=y\nCONFIG_AB=m\n# CONFIG_C is not set\nCONFIG_HZ=250\n");
    let by_config = |text: &str| unmet_by_config(&needs(text), config).is_none();
    let wanted =
        ["[A, AB, {HZ: 250}, {C: n}, {A: m}]", "C", "{AB: y}", "{A: no}", "A\nneed_kconfig: C"];
    assert_eq!(
        wanted.map(|it| by_config(&format!("need_kconfig: {it}"))),
        [true, false, false, false, false]
    );
    let by_release = |bound: &str| {
        unmet_by_release(&needs(&format!("need_kernel_version: '{bound}'")), Some("6.10.3-x"))
            .is_none()
    };
    assert_eq!(
        [">= v6.9", "v6.10", "> v6.10", "<= 6.1"].map(by_release),
        [true, true, false, false]
    );
}

#[test]
fn a_long_text_is_not_copied_without_bound() {
    let (long, many) = ("x".repeat(100_000), (1..=1000).collect::<Vec<_>>());
    let copies = [
        (format!("kernel_cmdline: {long}\nhackbench: {{loops: {many:?}}}"), "over 16 MiB of text"),
        (format!("need_kconfig: {long}\nhackbench: {{loops: {many:?}}}"), "over 16 MiB of text"),
        (format!("a: [&a {{? {long} : 1}},{}]", "*a,".repeat(1000)), "aliases expand"),
    ];
    for (job, cause) in copies {
        assert!(problem(&job).contains(cause), "{}", problem(&job));
    }
}

#[test]
fn a_job_that_lkp_has_split_is_its_one_case() {
    let job = "nr_threads: 50%\niterations: 8\nhackbench: {ipc: pipe}\n";
    let books = "job_origin: jobs/a.yaml\ntestbox: box\nnr_cpu: 36\nnr_node: 2\nmemory: 62G\n\
                 ssd_partitions: /dev/sdb\nkconfig: x86_64-rhel\ncommit: v6.1\nbm_initrd: a\n:#! queue options: \n";
    let split = job_of(&[("job.yaml", &format!("{job}{books}"))], &[]).unwrap();
    assert_eq!(split.cases, cases(job));
    assert!(split.notes[0].contains("testbox, nr_cpu"));
    assert!(job_of(&[("job.yaml", &format!("{job}testbox: box"))], &[]).is_err());
}

#[test]
fn a_suites_parameters_can_ask_for_a_set_up_but_not_against_the_jobs_own() {
    let source = |name: &str, text: &str| Source { name: name.into(), text: text.into() };
    let fxmark = source("fxmark", include_str!("../../../../suites/fxmark.yaml"));
    let catalog = Catalog::with([("fxmark".to_owned(), Ok(fxmark))]);
    let cases =
        |text: &str| expand(source("job", text), &|_, _| Ok(None), &catalog, &[]).unwrap().cases;
    let case = |more: &str| {
        cases(&format!("media: ssd\nfxmark: {{test: DWAL, fstype: ext4_no_jnl}}\n{more}")).remove(0)
    };
    let (plain, keys) = (case("disk: 1SSD"), ["disk", "fs", "mkfs"]);
    assert_eq!(keys.map(|it| plain.setup.text(it).unwrap()), ["1SSD", "ext4", "-O ^has_journal"]);
    assert_eq!((&case("").setup, &plain.obstacles[..]), (&plain.setup, &[][..]));
    assert_eq!(case("fs: xfs").obstacles, ["`fs` is xfs, and fxmark's parameters ask for ext4"]);
    assert_eq!(cases("fs: xfs\nfxmark: {test: DWAL, media: ssd}")[0].obstacles, [""; 0]);
    assert!(cases("fxmark: {test: dbench_client}")[0].obstacles[0].contains("another benchmark"));
}
