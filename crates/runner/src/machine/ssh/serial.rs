//! A machine's serial console, through the lab's own command.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::pty::{self, OpenptFlags};
use slowhound_model::error::{Context, Result};
use slowhound_model::text;
use slowhound_os::process::{self, Group};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::Ssh;
use crate::machine::console;
use crate::machine::monitor::{MAX_CONSOLE_BYTES, is_flooded};

/// In the boot's directory: all of it, with the home's own lines.
const WHOLE: &str = "serial.log";

/// It is read until this is dropped.
pub struct Serial<'a> {
    ssh: &'a Ssh,
    directory: PathBuf,
    /// Leads to a file without a name, since what the command prints may hold the password.
    path: PathBuf,
    _raw: File,
    _reader: JoinSet<Result<()>>,
}

impl<'a> Serial<'a> {
    pub fn attach(ssh: &'a Ssh, machine: &str, directory: &Path) -> Result<Self> {
        let raw = tempfile::tempfile_in(directory).or_lab_at("write to", directory)?;
        let (path, mut reader) =
            (PathBuf::from(format!("/proc/self/fd/{}", raw.as_raw_fd())), JoinSet::new());
        if let Some(script) = &ssh.console {
            let mut command = script.command(&ssh.lab);
            ssh.power.iter().try_for_each(|power| power.entrust(&mut command))?;
            process::log_to(command.env("SLOWHOUND_MACHINE", machine), &path)?;
            let (terminal, log) =
                (terminal().or_lab("cannot open a terminal for the console")?, path.clone());
            reader.spawn(async move {
                // A controller drops the connection now and then, and at a power cycle.
                while !is_flooded(&log) {
                    let mut group = Group::new()?;
                    let input = terminal.1.try_clone().or_lab("cannot share a terminal")?;
                    group.start_fed(&mut command, input.into())?;
                    while group.wait(Duration::from_secs(1)).await?.is_none() && !is_flooded(&log) {
                    }
                    sleep(Duration::from_secs(1)).await;
                }
                drop(terminal);
                Ok(())
            });
        }
        Ok(Self { ssh, directory: directory.to_owned(), path, _raw: raw, _reader: reader })
    }

    fn text(&self) -> String {
        let text = process::read_log(&self.path, 2 * MAX_CONSOLE_BYTES);
        self.ssh.power.as_ref().map(|power| power.without_password(&text)).unwrap_or(text)
    }

    pub fn is_flooded(&self) -> bool {
        is_flooded(&self.path)
    }

    pub fn shows_end_of(&self, mark: &str) -> bool {
        // Reading all of a long log at every look would cost too much.
        console::shows_crash(&process::read_log(&self.path, 1 << 16))
            && console::shows_crash(own_part(&self.text(), mark))
    }

    /// Writes what the kernel with this mark on its command line printed, and returns whether it printed anything.
    pub fn keep_part_of(&self, mark: &str) -> Result<bool> {
        let (whole, path) = (self.text(), self.directory.join(console::FILE));
        let own = own_part(&whole, mark);
        fs::write(&path, own).or_lab_at("write", &path).map(|()| !own.is_empty())
    }

    pub fn tail(&self) -> String {
        text::tail(&self.text(), 6)
    }
}

impl Drop for Serial<'_> {
    fn drop(&mut self) {
        if self.ssh.console.is_some() {
            let _ = fs::write(self.directory.join(WHOLE), self.text());
        }
    }
}

/// Both ends of one. `ipmitool sol` wants its input to be a terminal, and ends when that does.
fn terminal() -> rustix::io::Result<(File, File)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let ours = pty::openpt(flags)?;
    pty::unlockpt(&ours)?;
    let theirs = pty::ioctl_tiocgptpeer(&ours, flags)?;
    Ok((ours.into(), theirs.into()))
}

/// A crash of the home, before or after, is not this kernel's.
fn own_part<'a>(console: &'a str, mark: &str) -> &'a str {
    let Some(at) = console.find(mark) else { return "" };
    let line_start = |at: usize| console[..at].rfind('\n').map_or(0, |end| end + 1);
    let ends = ["Linux version ", "Rebooting in "].map(|sign| console[at..].find(sign));
    let end = ends.into_iter().flatten().min().map_or(console.len(), |end| line_start(at + end));
    &console[line_start(at)..end]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_lines_from_the_mark_to_the_next_start_are_the_kernels() {
        let console =
            "Oops: home\n[0] Command line: mark=1\n[1] own\n[0] Linux version 6\nOops: home";
        assert_eq!(own_part(console, "mark=1"), "[0] Command line: mark=1\n[1] own\n");
        assert_eq!(own_part(console, "mark=2"), "");
    }
}
