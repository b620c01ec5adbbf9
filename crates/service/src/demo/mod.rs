//! The demo: a made-up history on real Linux, with one planted slowdown, and a lab that watches it.
//!
//! This only sets the stage. The ordinary watcher does the rest, and is told nothing of the plant.

mod edits;
mod history;
mod source;

use std::fs;
use std::path::{Path, PathBuf};

use slowhound_model::arch::Arch;
use slowhound_model::error::{Context, Error, Result};
use slowhound_os::process::Lock;
use slowhound_stats::CommitId;
use tracing::info;

pub use edits::{HARMLESS_FILES, PLANTS, PlantKind, with_unused_function};

use crate::lab::{MACHINES, SETTINGS_FILE};

/// Starts the settings that the demo may overwrite.
const BANNER: &str = "# Written by `slowhound demo`, anew on every run.";

/// One real benchmark beside `smoke`. Over sockets, since over pipes the scheduler of some
/// releases turns the 5% plant in `pipe_write` into 20%.
const HACKBENCH_JOB: &str = "\
nr_threads: 1
iterations: 1
hackbench:
  ipc: socket
  fds: 1
  loops: 20000
";

pub struct Stage {
    pub lab: PathBuf,
    /// The planted commit's hash.
    pub planted: CommitId,
    pub subsystem: &'static str,
    pub commits: usize,
    _only_demo_here: Lock,
}

pub async fn set_stage(
    directory: &Path,
    linux: Option<&Path>,
    (kind, arch): (PlantKind, &'static Arch),
    seed: u64,
) -> Result<Stage> {
    let source = source::find(linux)?;
    let lab = directory.join("lab");
    fs::create_dir_all(lab.join("jobs")).or_input_at("create", &lab)?;
    let directory = directory.canonicalize().or_input_at("open", directory)?;
    let lock = Lock::try_exclusive(&directory.join("demo.lock"))?.ok_or_else(|| {
        Error::input(format!("a demo is already running in {}", directory.display()))
    })?;
    let settings = lab.join(SETTINGS_FILE);
    if fs::read_to_string(&settings).is_ok_and(|text| !text.starts_with(BANNER)) {
        let error = Error::input(format!("{} is not the demo's own", settings.display()));
        return Err(error.hint("choose another --dir"));
    }

    let repository = directory.join("linux.git");
    let tree = source::import(&source, &repository).await?;
    let history = history::write(&repository, &tree, kind, seed)?;
    info!("made {} commits on top of {}, one of them slow", history.commits, history.release);

    // The lab has no hackbench for another architecture.
    let (jobs, machine) = match (kind, arch.is_native()) {
        (PlantKind::Delay(_), true) => ("smoke, hackbench-socket", "qemu-counted".to_owned()),
        (PlantKind::Delay(_), false) => ("smoke", format!("qemu-{arch}")),
        (PlantKind::Counter, true) => ("sharing", "qemu-smp".to_owned()),
        (PlantKind::Counter, false) => ("sharing", format!("qemu-{arch}-smp")),
    };
    if !MACHINES.names(&lab).contains(&machine) {
        return Err(Error::input(format!(
            "no machine for {arch} is shipped, so its demo needs such a host"
        )));
    }
    let text = format!(
        "{BANNER}\n\
         trees:\n  - name: demo\n    url: ../linux.git\n    branches: [{}]\n    \
         jobs: [{jobs}]\n    machines: [{machine}]\n    mail_to: [perf@example.org]\n\
         mail:\n  from: slowhound <slowhound@example.org>\n",
        history.branch
    );
    fs::write(&settings, text).or_lab_at("write", &settings)?;
    let job = lab.join("jobs/hackbench-socket.yaml");
    fs::write(&job, HACKBENCH_JOB).or_lab_at("write", &job)?;
    let history::History { planted, subsystem, commits, .. } = history;
    Ok(Stage { lab, planted: planted.into(), subsystem, commits, _only_demo_here: lock })
}
