//! A process group that ends when its owner drops it or dies.

use std::fs;
use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use slowhound_model::error::{Context, Error, Result};
use tokio::process::{Child, Command};

/// The group's leader. It waits on a pipe from us, which closes however we die, `kill -9`
/// included, and then ends the group. The kernel's parent-death signal would not reach
/// grandchildren such as the compilers under make.
const SENTINEL: &str = "trap '' TERM HUP INT; echo; read _; kill -TERM 0; sleep 1; kill -KILL 0";

/// For make to delete a half-written target, and for a script to clean up.
const GRACE: Duration = Duration::from_secs(2);

pub struct Group {
    sentinel: std::process::Child,
    /// The latest process started, until it has ended.
    running: Option<Child>,
}

impl Group {
    pub fn new() -> Result<Self> {
        let mut sentinel = std::process::Command::new("/bin/sh")
            .args(["-c", SENTINEL])
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .or_lab("cannot start /bin/sh")?;
        if let Some(ready) = sentinel.stdout.take() {
            let _ = BufReader::new(ready).read_line(&mut String::new());
        }
        Ok(Self { sentinel, running: None })
    }

    /// Being outside the terminal's group, the process does not see Ctrl-C. So an interrupted
    /// build or boot is never mistaken for a failed one.
    pub fn start(&mut self, command: &mut Command) -> Result<()> {
        self.start_fed(command, Stdio::null()).map(drop)
    }

    pub fn start_fed(&mut self, command: &mut Command, input: Stdio) -> Result<&mut Child> {
        let name = command.as_std().get_program().to_string_lossy().into_owned();
        command.process_group(self.sentinel.id().cast_signed()).stdin(input);
        Ok(self.running.insert(command.spawn().map_err(|cause| {
            let error = Error::lab(format!("cannot start {name}: {cause}"));
            match cause.kind() {
                io::ErrorKind::NotFound => error.hint("`slowhound doctor` says what to install"),
                _ => error,
            }
        })?))
    }

    /// None if the process is still running after `patience`.
    pub async fn wait(&mut self, patience: Duration) -> Result<Option<ExitStatus>> {
        let child = self.running.as_mut().ok_or_else(|| Error::lab("no process to wait for"))?;
        let Ok(status) = tokio::time::timeout(patience, child.wait()).await else {
            return Ok(None);
        };
        self.running = None;
        status.map(Some).or_lab("cannot wait for a process")
    }

    pub fn running_id(&self) -> Option<u32> {
        self.running.as_ref().and_then(Child::id)
    }

    /// How long the running process has waited for a CPU, by the thread that has waited most.
    pub fn run_delay(&self) -> Duration {
        let pid = self.running_id();
        let threads = pid.and_then(|pid| fs::read_dir(format!("/proc/{pid}/task")).ok());
        let delay_of = |thread: fs::DirEntry| {
            let figures = fs::read_to_string(thread.path().join("schedstat")).ok()?;
            figures.split_whitespace().nth(1)?.parse().ok()
        };
        let delays = threads.into_iter().flatten().flatten().filter_map(delay_of);
        Duration::from_nanos(delays.max().unwrap_or(0))
    }

    fn signal(&self, signal: Signal) {
        // The sentinel is not reaped yet, so this number cannot be anybody else's group.
        let _ = kill_process_group(Pid::from_child(&self.sentinel), signal);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        for signal in [Signal::TERM, Signal::KILL] {
            self.signal(signal);
            let give_up = Instant::now() + GRACE;
            while let Some(Ok(None)) = self.running.as_mut().map(Child::try_wait)
                && Instant::now() <= give_up
            {
                std::thread::sleep(Duration::from_millis(5));
            }
        }
        let _ = self.sentinel.wait();
    }
}
