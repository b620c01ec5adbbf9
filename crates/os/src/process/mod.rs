//! Child processes, which have a deadline and never outlive us, and locks between our own.

mod access;
mod group;
mod lock;
mod script;
mod whole;

use std::fs::{File, OpenOptions};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use slowhound_model::error::{Context, Error, Result};
use slowhound_model::text::{self, format};
use tokio::process::Command;
use tokio::runtime::{Handle, RuntimeFlavor};

pub use access::close_to_others;
pub use group::Group;
pub use lock::Lock;
pub use script::{LabScript, ScriptLine, VariableName};
pub use whole::{copy_durably, copy_whole, create_whole, remove_whole, size_of};

pub struct Captured<Output = String> {
    pub status: ExitStatus,
    pub stdout: Output,
    pub stderr: String,
}

impl<Output> Captured<Output> {
    /// What it has printed, or else the error that `failure` makes of its last complaints.
    pub fn stdout_or(self, failure: impl FnOnce(&str) -> Error) -> Result<Output> {
        let Self { status, stdout, stderr } = self;
        if status.success() { Ok(stdout) } else { Err(failure(&text::tail(&stderr, 3))) }
    }
}

/// For work that would hold an async thread for long, and with it the leases that it renews.
pub fn blocking<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|it| it.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}

/// Runs a program to its end, for what it prints.
pub async fn capture(command: &mut Command, deadline: Duration) -> Result<Captured> {
    capture_fed(command, None, deadline).await
}

pub async fn capture_fed(
    command: &mut Command,
    input: Option<File>,
    deadline: Duration,
) -> Result<Captured> {
    let Captured { status, stdout, stderr } = capture_bytes(command, input, deadline).await?;
    Ok(Captured { status, stdout: String::from_utf8_lossy(&stdout).into_owned(), stderr })
}

/// For code that is not async, and programs that end within moments.
pub fn capture_blocking(command: &mut Command) -> Result<Captured<Vec<u8>>> {
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let capturing = capture_bytes(command, None, Duration::from_secs(120));
        runtime.or_lab("cannot start")?.block_on(capturing)
    };
    // A runtime cannot be entered from a thread of another.
    let joined = std::thread::scope(|scope| scope.spawn(run).join());
    joined.unwrap_or_else(|_| Err(Error::lab("a thread failed")))
}

async fn capture_bytes(
    command: &mut Command,
    input: Option<File>,
    deadline: Duration,
) -> Result<Captured<Vec<u8>>> {
    let name = command.as_std().get_program().to_string_lossy().into_owned();
    // Files, not pipes: a daemon that the program leaves behind would hold a pipe open.
    let scratch = || tempfile::tempfile().or_lab("cannot make a temporary file");
    let (stdout, stderr) = (scratch()?, scratch()?);
    let twin = |file: &File| file.try_clone().or_lab("cannot share a temporary file");
    command.stdout(twin(&stdout)?).stderr(twin(&stderr)?);
    let mut group = Group::new()?;
    group.start_fed(command, input.map_or_else(Stdio::null, Stdio::from))?;
    let status = group.wait(deadline).await?.ok_or_else(|| {
        Error::lab(format!("{name} did not end within {}", format::duration(deadline)))
    })?;
    let read = |mut file: File| -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).or_lab("cannot read output")?;
        Ok(bytes)
    };
    let stderr = String::from_utf8_lossy(&read(stderr)?).into_owned();
    Ok(Captured { status, stdout: read(stdout)?, stderr })
}

/// The first line of `program --version`.
pub async fn version_of(program: &str) -> Result<String> {
    let mut command = Command::new(program);
    command.arg("--version").env("LC_ALL", "C");
    let captured = capture(&mut command, Duration::from_secs(30)).await?;
    match captured.stdout.lines().next().filter(|_| captured.status.success()) {
        Some(line) => Ok(text::one_line(line)),
        None => Err(Error::lab(format!(
            "`{program} --version` failed: {}",
            text::tail(&captured.stderr, 3)
        ))),
    }
}

/// Appends both of the command's outputs to `path`.
pub fn log_to(command: &mut Command, path: &Path) -> Result<()> {
    let open = || OpenOptions::new().create(true).append(true).open(path).or_lab_at("write", path);
    command.stdout(open()?).stderr(open()?);
    Ok(())
}

/// At most the last `limit` bytes of a log. A log that is not there is empty.
pub fn read_log(path: &Path, limit: u64) -> String {
    let mut bytes = Vec::new();
    // A build may have put a pipe there.
    let flags = rustix::fs::OFlags::NONBLOCK.bits().cast_signed();
    if let Ok(mut file) = File::options().read(true).custom_flags(flags).open(path) {
        let length = file.metadata().map_or(0, |metadata| metadata.len());
        let _ = file.seek(SeekFrom::Start(length.saturating_sub(limit)));
        let _ = file.take(limit).read_to_end(&mut bytes);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
