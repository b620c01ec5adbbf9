//! The kernel's own counters, read before and after a benchmark, and its levels once a second.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::files::{matching, name_of, text_of};
use crate::wire::Message;

const LOOK_EVERY: Duration = Duration::from_secs(1);

const CPU_STATES: [&str; 8] = ["usr", "nice", "sys", "idle", "iowait", "irq", "soft", "steal"];

/// Names that start with `nr_` are levels, except these.
const COUNTS_AMONG_LEVELS: [&str; 4] = ["nr_dirtied", "nr_written", "nr_vmscan", "nr_foll_pin"];

type Readings = BTreeMap<String, u64>;

pub struct Monitors {
    before: Readings,
    started: Instant,
    looked: Instant,
    sums: Readings,
    looks: u64,
}

impl Monitors {
    pub fn start() -> Self {
        let (before, started) = (counts(), Instant::now());
        Self { before, started, looked: started, sums: Readings::new(), looks: 0 }
    }

    /// May be called more often than it looks.
    pub fn look(&mut self) {
        if self.looked.elapsed() >= LOOK_EVERY {
            for (name, value) in numbered_lines("meminfo", "/proc/meminfo") {
                *self.sums.entry(name).or_default() += value;
            }
            (self.looked, self.looks) = (Instant::now(), self.looks + 1);
        }
    }

    /// Zeros are left out. A benchmark of under a second has no levels.
    pub fn finish(self, case: usize) -> Message {
        let elapsed = self.started.elapsed();
        let growth = |(name, after): (String, u64)| {
            let grown = after.saturating_sub(self.before.get(&name).copied().unwrap_or(0));
            (name, grown)
        };
        let counts = counts().into_iter().map(growth).filter(|count| count.1 > 0).collect();
        let means = self.sums.into_iter().map(|(name, sum)| (name, sum / self.looks));
        Message::Monitored { case, elapsed, counts, levels: means.filter(|it| it.1 > 0).collect() }
    }
}

/// By LKP's names.
fn counts() -> Readings {
    let mut counts = numbered_lines("proc-vmstat", "/proc/vmstat");
    let nodes = matching("/sys/devices/system/node/node*");
    for node in nodes.iter().filter(|_| nodes.len() > 1) {
        let prefix = format!("numa-vmstat.{}", name_of(node));
        counts.extend(numbered_lines(&prefix, &format!("{}/vmstat", node.display())));
    }
    counts.retain(|name, _| {
        !name.contains(".nr_") || COUNTS_AMONG_LEVELS.iter().any(|count| name.contains(count))
    });
    for line in text_of("/proc/stat").lines() {
        let mut words = line.split_whitespace();
        let names: Vec<String> = match words.next() {
            Some("cpu") => CPU_STATES.map(|state| format!("mpstat.cpu.all.{state}%")).into(),
            Some("ctxt") => vec!["vmstat.system.cs".to_owned()],
            Some("intr") => vec!["vmstat.system.in".to_owned()],
            Some("processes") => vec!["proc-stat.forks".to_owned()],
            _ => continue,
        };
        counts.extend(names.into_iter().zip(words.map_while(|word| word.parse().ok())));
    }
    for (prefix, path) in [("interrupts", "/proc/interrupts"), ("softirqs", "/proc/softirqs")] {
        for (name, row) in text_of(path).lines().filter_map(|line| line.split_once(':')) {
            let by_cpu = row.split_whitespace().map_while(|word| word.parse::<u64>().ok());
            counts.insert(format!("{prefix}.{}", name.trim()), by_cpu.sum());
        }
    }
    counts
}

/// Of lines such as `pgfault 7` or `Dirty: 12 kB`.
fn numbered_lines(prefix: &str, path: &str) -> Readings {
    let reading = |line: &str| {
        let mut words = line.split_whitespace();
        let name = format!("{prefix}.{}", words.next()?.trim_end_matches(':'));
        Some((name, words.next()?.parse().ok()?))
    };
    text_of(path).lines().filter_map(reading).collect()
}
