//! The keys that set a machine up, and what each may hold.

use super::tuning::{OURS, argument_in, bytes_of, is_made_of};
use super::{disks, file_systems};
use crate::suite::Kind;
use crate::text::units::{self, Parsed};

pub struct Key {
    pub name: &'static str,
    pub about: &'static str,
    /// Of a value of its own.
    pub kind: Kind,
    /// Without a kind: LKP has it, and slowhound cannot honour it.
    pub options: Vec<(&'static str, Option<Kind>)>,
    /// Whether it takes effect without a value.
    pub stands_alone: bool,
    /// Whether LKP makes its value part of a case's name.
    pub is_named: bool,
}

pub fn keys() -> Vec<Key> {
    let key = |name, about, kind, options: &[(&'static str, Option<Kind>)]| Key {
        name,
        about,
        kind,
        options: options.to_vec(),
        stands_alone: false,
        is_named: true,
    };
    let standing_alone = |key| Key { stands_alone: true, ..key };
    let unnamed = |name, about, kind| Key { is_named: false, ..key(name, about, kind, &[]) };
    let (count, size) = (|| Some(Kind::Count), || Some(Kind::Other(limit)));
    let one_of = |choices: &[&str]| Some(Kind::one_of(choices));
    let (level, only_options) =
        (Kind::Other(disks::check_level), Kind::Other(|_| Err("`key: value` lines")));
    let file_system =
        Kind::one_of(&[&file_systems::KINDS.map(|kind| kind.0)[..], &["tmpfs"]].concat());
    let huge = ["always", "madvise", "never"];
    let by_size = || one_of(&["always", "inherit", "madvise", "never"]);
    vec![
        key(
            "disk",
            "The disks under test: 1SSD, 2HDD, 4BRD_12G or 1pmem",
            Kind::Other(disks::check),
            &[
                ("nr_ssd", count()),
                ("nr_hdd", count()),
                ("nr_brd", count()),
                ("nr_pmem", count()),
                ("nr_srd", None),
            ],
        ),
        key(
            "md",
            "Joins the disks: RAID0, RAID1, RAID5, RAID6, JBOD, or BRAID0 and so on",
            level.clone(),
            &[("raid_level", Some(level)), ("raid_chunk", count())],
        ),
        key(
            "fs",
            "Formats the disks, and runs the case on them",
            file_system.clone(),
            &[
                ("fs", Some(file_system)),
                ("mount_option", Some(Kind::Word)),
                ("mkfs", Some(Kind::Other(options))),
                ("nr_tmpfs", count()),
                ("mount", None),
                ("format", Some(Kind::Other(|it| units::boolean(it).map(drop)))),
            ],
        ),
        key(
            "fs2",
            "Reaches the first file system through NFS over loopback: nfsv4",
            Kind::Name,
            &[("fs", Some(Kind::Name)), ("mount_option", Some(Kind::Word))],
        ),
        standing_alone(key(
            "swap",
            "Swaps to the disks",
            Kind::Flag,
            &[("priority", Some(Kind::Other(priority))), ("vma_swap_readahead", Some(Kind::Flag))],
        )),
        key(
            "transparent_hugepage",
            "Transparent huge pages",
            Kind::one_of(&huge),
            &[
                ("thp_enabled", one_of(&huge)),
                ("thp_defrag", one_of(&["always", "defer", "defer+madvise", "madvise", "never"])),
                (
                    "shmem_enabled",
                    one_of(&["always", "within_size", "advise", "never", "deny", "force"]),
                ),
                ("enabled_64kB", by_size()),
                ("enabled_32kB", by_size()),
                ("enabled_16kB", by_size()),
            ],
        ),
        key("cpufreq_governor", "The governor of every CPU", Kind::Name, &[]),
        key("boot_params", "Kernel arguments, as bp_NAME: VALUE", only_options.clone(), &[]),
        key("sysctl", "Sysctls, as vm.swappiness: 10 or sc_swappiness: 10", only_options, &[]),
        standing_alone(key(
            "cgroup2",
            "Runs the case in a control group with these limits",
            Kind::Flag,
            &[
                ("memory.min", size()),
                ("memory.low", size()),
                ("memory.high", size()),
                ("memory.max", size()),
                ("memory.swap.max", size()),
                ("pids.max", Some(Kind::Word)),
                ("cpu.weight", count()),
                ("cpu.max", Some(Kind::Words)),
                ("cpuset.cpus", Some(Kind::Word)),
                ("cpuset.mems", Some(Kind::Word)),
                ("io.max", None),
                ("io.weight", None),
                ("rdma.max", None),
                ("cg_count", None),
                ("cg_bind", None),
            ],
        )),
        key(
            "mitigations",
            "The kernel argument of that name",
            Kind::one_of(&["off", "auto", "auto,nosmt"]),
            &[],
        ),
        unnamed("kernel_cmdline", "Kernel arguments", Kind::Other(arguments)),
        unnamed("cluster", "cs-localhost: the client and the server share the machine", Kind::Name),
        unnamed(
            "set_nic_irq_affinity",
            "Deals the network cards' interrupts to the CPUs",
            Kind::Flag,
        ),
        unnamed(
            "cgroup_controllers",
            "Runs the case in a control group with those of these controllers that the kernel has",
            Kind::Words,
        ),
        unnamed("warmup", "How often the benchmark runs before it is measured", Kind::Count),
        unnamed("disable_latency_stats", "Turns latencytop's accounting off", Kind::Flag),
    ]
}

impl Key {
    /// The name under which a case keeps the option, and its kind.
    pub fn option(&self, name: &str) -> Option<(String, Option<Kind>)> {
        let kind = match self.name {
            "boot_params" => argument_in(name).map(|_| Some(Kind::Other(argument))),
            "sysctl" => is_sysctl(name).then_some(Some(Kind::Other(numbers))),
            _ => self.options.iter().find(|option| option.0 == name).map(|option| option.1.clone()),
        };
        let kept = match (self.name, name) {
            ("fs2", "fs") => "fs2".to_owned(),
            ("fs2", _) => format!("{name}2"),
            ("sysctl", _) if !name.starts_with("sc_") => format!("sc_{name}"),
            _ => name.to_owned(),
        };
        kind.map(|kind| (kept, kind))
    }

    pub fn option_names(&self) -> impl Iterator<Item = &'static str> {
        let example = [("boot_params", "bp_NAME"), ("sysctl", "vm.NAME")].into_iter();
        let example = example.filter(|it| it.0 == self.name).map(|it| it.1);
        self.options.iter().filter(|it| it.1.is_some()).map(|it| it.0).chain(example)
    }
}

/// LKP lets an option stand at the top of a job.
pub fn option_at_top(keys: &[Key], name: &str) -> Option<Kind> {
    let mut options = keys.iter().filter_map(|key| key.option(name));
    options.find(|(kept, _)| kept == name)?.1
}

/// Of a key, or of an option that may stand at the top.
pub fn kind_of(name: &str) -> Option<Kind> {
    let keys = keys();
    let own = keys.iter().find(|key| key.name == name).map(|key| key.kind.clone());
    own.or_else(|| option_at_top(&keys, name))
}

/// Of a name under which a case keeps a key or an option.
pub fn meaning_of(name: &str) -> Option<String> {
    let (keys, argument) = (keys(), argument_in(name));
    let is_its =
        |key: &&Key| key.option_names().any(|own| key.option(own).is_some_and(|it| it.0 == name));
    let of_option = |key: &Key| format!("An option of {} ({})", key.name, key.about);
    let own = keys.iter().find(|key| key.name == name).map(|key| key.about.to_owned());
    own.or_else(|| argument.map(|it| format!("The kernel argument {it}")))
        .or_else(|| name.strip_prefix("sc_").map(|it| format!("The sysctl {it}")))
        .or_else(|| keys.iter().find(is_its).map(of_option))
}

fn is_sysctl(name: &str) -> bool {
    (name.starts_with("sc_") || name.contains('.'))
        && is_made_of(name, "_.-")
        && !name.contains("..")
}

fn options(text: &str) -> Parsed<()> {
    is_made_of(text, "_-.,=^ ").then_some(()).ok_or("options of letters, digits and _-.,=^")
}

fn numbers(text: &str) -> Parsed<()> {
    is_made_of(text, "_-., \t").then_some(()).ok_or("numbers, or a word")
}

fn argument(text: &str) -> Parsed<()> {
    is_made_of(text, "_-.,:=!@+/")
        .then_some(())
        .ok_or("a kernel argument of letters, digits and _-.,:=!@+/")
}

fn arguments(text: &str) -> Parsed<()> {
    text.split_whitespace().try_for_each(|word| match word.split('=').next() {
        Some(name) if OURS.contains(&name) => {
            Err("kernel arguments other than --, rdinit, console, panic, oops and reboot")
        }
        _ => argument(word),
    })
}

fn priority(text: &str) -> Parsed<()> {
    let is_priority = matches!(text.parse::<u16>(), Ok(0..=32767));
    is_priority.then_some(()).ok_or("a priority from 0 to 32767")
}

fn limit(text: &str) -> Parsed<()> {
    bytes_of(text, 1 << 30).map(drop).ok_or("`max`, a size, or a percentage of the memory")
}
