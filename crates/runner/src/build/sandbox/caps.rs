//! How much memory, how many processes and how much disk a sandbox may use.
//!
//! A control group would need rights that a lab seldom has. So the sandbox is watched, and resource
//! limits stop what would be too quick for that.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::process::{Resource, getrlimit};
use slowhound_model::text::format;
use slowhound_os::process::{blocking, size_of};

use crate::build::settings::BuildSettings;
use crate::entries_in;

/// Adding up a kernel tree takes a moment. So that is done this seldom, unless the disk fills fast.
const WEIGH_EVERY: Duration = Duration::from_secs(30);

/// The resource limit counts these.
const THREADS_PER_PROCESS: u64 = 4;

#[derive(Clone, Copy)]
pub struct Caps {
    memory: u64,
    processes: u64,
    disk: u64,
}

impl Caps {
    pub fn of(settings: &BuildSettings) -> Self {
        let host = rustix::system::sysinfo();
        let host_memory = host.totalram * u64::from(host.mem_unit);
        Self {
            memory: settings.max_memory.unwrap_or(host_memory / 10 * 9),
            processes: settings.max_processes.unwrap_or(8192),
            disk: settings.max_disk.unwrap_or(50 << 30),
        }
    }

    /// For prlimit. They lie above the caps, so that the watchdog gets to name the cause.
    pub(super) fn as_limits(self) -> [String; 4] {
        let limit = |name: &str, resource: Resource, wanted: u64| {
            format!("--{name}={}", getrlimit(resource).maximum.map_or(wanted, |it| it.min(wanted)))
        };
        [
            limit("data", Resource::Data, self.memory.saturating_mul(2)),
            limit("nproc", Resource::Nproc, self.processes.saturating_mul(THREADS_PER_PROCESS)),
            limit("fsize", Resource::Fsize, self.disk.saturating_mul(2)),
            limit("core", Resource::Core, 0),
        ]
    }
}

pub struct Watchdog {
    caps: Caps,
    /// All that the sandbox can fill.
    places: Vec<PathBuf>,

    /// When they were last added up, and what was free then.
    weighed: (Instant, u64),
}

impl Watchdog {
    pub fn new(caps: Caps, places: Vec<PathBuf>) -> Self {
        Self { caps, weighed: (Instant::now(), free_bytes(&places)), places }
    }

    /// Which cap the process and its descendants have passed, as the end of a sentence.
    pub fn excess_of(&mut self, process: u32) -> Option<String> {
        let (Caps { memory, processes, disk }, family) = (self.caps, family_of(process));
        if family.len() as u64 > processes {
            return Some(format!("more processes than `build.max_processes`, {processes}"));
        }
        if family.iter().map(|&it| memory_of(it)).sum::<u64>() > memory {
            return Some(format!("more memory than `build.max_memory`, {}", format::bytes(memory)));
        }
        let free = free_bytes(&self.places);
        if self.weighed.0.elapsed() < WEIGH_EVERY && self.weighed.1.saturating_sub(free) < disk / 16
        {
            return None;
        }
        let used: u64 = blocking(|| self.places.iter().map(|it| size_of(it)).sum());
        self.weighed = (Instant::now(), free);
        (used > disk).then(|| format!("more disk than `build.max_disk`, {}", format::bytes(disk)))
    }
}

fn free_bytes(places: &[PathBuf]) -> u64 {
    let facts = places.first().and_then(|it| rustix::fs::statvfs(it).ok());
    facts.map_or(0, |it| it.f_bfree * it.f_frsize)
}

/// Orphans go to the sandbox's own init, so none escapes.
fn family_of(process: u32) -> Vec<u32> {
    let mut children = BTreeMap::<u32, Vec<u32>>::new();
    let with_parent = |entry: fs::DirEntry| {
        let id: u32 = entry.file_name().to_str()?.parse().ok()?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        Some((id, stat.rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()?))
    };
    for (id, parent) in entries_in("/proc".as_ref()).filter_map(with_parent) {
        children.entry(parent).or_default().push(id);
    }
    let (mut family, mut next) = (vec![process], 0);
    while let Some(parent) = family.get(next) {
        family.extend(children.remove(parent).unwrap_or_default());
        next += 1;
    }
    family
}

/// Without the files that it maps, which the host can drop.
fn memory_of(process: u32) -> u64 {
    let status = fs::read(format!("/proc/{process}/status")).unwrap_or_default();
    let kib = |line: &str| {
        let (name, value) = line.split_once(':')?;
        let kib: u64 = value.split_whitespace().next()?.parse().ok()?;
        ["RssAnon", "RssShmem", "VmSwap"].contains(&name).then_some(kib)
    };
    String::from_utf8_lossy(&status).lines().filter_map(kib).sum::<u64>() << 10
}
