//! Jobs, machines and suites by name: the lab's own file, or else the shipped one.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use slowhound_model::error::{Error, Result};
use slowhound_model::text::{self, decode};
use slowhound_model::yaml::{Node, Source};
use slowhound_os::file;

pub struct SearchPath {
    what: &'static str,
    directory: &'static str,
    shipped: &'static [(&'static str, &'static str)],
}

macro_rules! search_path {
    ($what:literal in $directory:literal: $($name:literal),*) => {
        SearchPath {
            what: $what,
            directory: $directory,
            shipped: &[$(($name, include_str!(concat!("../../../../", $directory, "/", $name, ".yaml")))),*],
        }
    };
}

pub const JOBS: SearchPath = search_path!("job" in "jobs": "smoke", "paths", "io-uring", "sharing", "micro", "hackbench", "stress-ng", "fio", "will-it-scale", "mm", "scheduler", "file-systems", "network");
pub const MACHINES: SearchPath = search_path!("machine" in "machines": "qemu-counted", "qemu-smp", "qemu-arm64", "qemu-arm64-smp", "qemu", "qemu-server", "local");
pub const SUITES: SearchPath = search_path!("suite" in "suites":
    "aim7", "compile", "dbench", "ebizzy", "fsmark", "fxmark", "iperf", "memcached", "netperf", "nginx",
    "perf-bench-futex", "perf-bench-mem", "perf-bench-numa-mem", "perf-bench-sched-messaging",
    "perf-bench-sched-pipe", "perf-bench-syscall", "pgbench", "pigz", "pts", "reaim", "redis", "sockperf",
    "sqlite", "unixbench", "vm-scalability", "cyclictest", "filebench", "kbuild", "lmbench3", "schbench", "stream",
    "sysbench-cpu", "sysbench-fileio", "sysbench-memory", "sysbench-mutex", "sysbench-threads", "tbench"
);

/// Of subdirectories. It also ends a loop of links.
const MAX_DEPTH: usize = 4;

const EXTENSIONS: [&str; 2] = [".yaml", ".yml"];

/// Fit for a file name, a git ref and a queue.
pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        && !text.contains("..")
        && [".", ".lock", ".yaml", ".yml"].iter().all(|ending| !text.ends_with(ending))
}

/// Unlike a script or a note that may lie among the machines.
fn is_host_file(path: &Path) -> bool {
    let counts_cpus = |source: Source| source.text.lines().any(|line| line.starts_with("nr_cpu:"));
    path.extension().is_none() && path.is_file() && read_source(path).is_ok_and(counts_cpus)
}

impl SearchPath {
    /// Those of jobs in subdirectories are like `mm/faults`.
    pub fn names(&self, lab: &Path) -> BTreeSet<String> {
        let depth = if self.directory == "jobs" { MAX_DEPTH } else { 0 };
        let own = self.names_in(&lab.join(self.directory), depth).into_iter();
        own.chain(self.shipped.iter().map(|file| file.0.to_owned())).collect()
    }

    fn names_in(&self, directory: &Path, depth: usize) -> Vec<String> {
        let mut names = Vec::new();
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            let Some(file) = entry.file_name().into_string().ok().filter(|it| !it.starts_with('.'))
            else {
                continue;
            };
            if depth > 0 && entry.path().is_dir() {
                names.extend(
                    self.names_in(&entry.path(), depth - 1).iter().map(|it| format!("{file}/{it}")),
                );
                continue;
            }
            let is_host_file = self.directory == "machines" && is_host_file(&entry.path());
            let stem = EXTENSIONS.iter().find_map(|extension| file.strip_suffix(extension));
            names.extend(stem.or(is_host_file.then_some(&file)).map(str::to_owned));
        }
        names
    }

    /// The whole name for one that leaves its subdirectory out.
    fn whole_name(&self, lab: &Path, name: &str) -> std::result::Result<String, String> {
        let (names, ending) = (self.names(lab), format!("/{name}"));
        let shown = text::short_line(name, 60);
        match Vec::from_iter(names.iter().filter(|it| it.ends_with(&ending)))[..] {
            _ if names.contains(name) => Ok(name.to_owned()),
            [only] => Ok(only.clone()),
            [one, other, ..] => {
                Err(format!("`{shown}` may be the {} `{one}` or `{other}`", self.what))
            }
            [] => Err(format!("unknown {} `{shown}`; {}", self.what, text::suggest(name, &names))),
        }
    }

    pub fn is_shipped(&self, lab: &Path, name: &str) -> bool {
        self.own_file(lab, name).is_none() && self.shipped.iter().any(|file| file.0 == name)
    }

    fn own_file(&self, lab: &Path, name: &str) -> Option<PathBuf> {
        let directory = lab.join(self.directory);
        // LKP's host files have no extension.
        let extensions = EXTENSIONS.iter().chain((self.directory == "machines").then_some(&""));
        extensions
            .map(|extension| directory.join(format!("{name}{extension}")))
            .find(|file| file.is_file())
    }

    pub fn source(&self, lab: &Path, name: &str) -> Result<Source> {
        let is_path = name.contains('/') && !self.names(lab).contains(name);
        if is_path || EXTENSIONS.iter().any(|extension| name.ends_with(extension)) {
            let in_lab = lab.join(self.directory).join(name);
            let is_in_lab = !Path::new(name).exists() && in_lab.exists();
            return read_source(if is_in_lab { &in_lab } else { Path::new(name) });
        }
        match (self.own_file(lab, name), self.shipped(name)) {
            (Some(file), _) => read_source(&file),
            (_, Some(source)) => Ok(source),
            _ => {
                let name = self.whole_name(lab, name).map_err(Error::input)?;
                read_source(
                    &self
                        .own_file(lab, &name)
                        .unwrap_or_else(|| lab.join(self.directory).join(name)),
                )
            }
        }
    }

    pub(super) fn shipped(&self, name: &str) -> Option<Source> {
        let (_, text) = self.shipped.iter().find(|file| file.0 == name)?;
        Some(Source { name: format!("(shipped) {name}.yaml"), text: (*text).to_owned() })
    }

    /// A name in the settings, which must be one of these.
    pub(super) fn name_at(&self, node: &Node, lab: &Path) -> Result<String> {
        self.whole_name(lab, &node.string()?).map_err(|problem| node.error(problem))
    }
}

pub(super) fn read_source(path: &Path) -> Result<Source> {
    let name = path.display().to_string();
    let text = decode(&file::read(path, file::MAX_WRITTEN_BYTES)?);
    Ok(Source { name, text })
}
