//! Hardware with a system of its own, its *home*, from which it boots a kernel once.

mod check;
mod client;
mod disks;
mod enrol;
mod keys;
mod link;
mod serial;
mod visit;

use std::path::PathBuf;

use slowhound_agent::wire::{Disk, Probe};
use slowhound_model::error::{Error, Result};
use slowhound_model::text;
use slowhound_os::process::LabScript;

pub use check::Checked;
pub use client::{Client, Host, parse_host};
pub use enrol::{Enrolment, pinned_key};
pub use keys::SshKeys;

use super::power::Power;

const BY_ID: &str = "/dev/disk/by-id/";

pub struct Ssh {
    client: Client,
    method: Method,
    /// Modules, which a kernel may also have built in.
    pub drivers: Vec<String>,
    /// Beside what the kernel's own modules ask for.
    firmware: Vec<String>,
    /// Each with the name that set-ups know it by, such as `ssd0`. Only these are ever written to.
    disks: Vec<(String, String)>,
    is_quiet: bool,
    cmdline: String,
    console: Option<LabScript>,
    power: Option<Power>,
    lab: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Kexec,
    Grub,
}

impl Method {
    const ALL: [Self; 2] = [Self::Kexec, Self::Grub];

    fn word(self) -> &'static str {
        match self {
            Self::Kexec => "kexec",
            Self::Grub => "grub",
        }
    }

    fn obstacle(self, home: &Probe) -> Option<String> {
        match self {
            Self::Kexec => &home.kexec_obstacle,
            Self::Grub => &home.grub_obstacle,
        }
        .as_deref()
        .map(text::one_line)
    }
}

impl Ssh {
    /// The one that the home has under this id, if it may be overwritten.
    fn usable_disk<'a>(&self, id: &str, home: &'a Probe) -> Result<&'a Disk> {
        let listed: Vec<&String> = self.disks.iter().map(|it| &it.1).collect();
        disks::usable(id, &home.disks, &listed).map_err(|why| {
            Error::input(format!("{id} on {} {}", self.client.host, text::one_line(&why)))
        })
    }
}

fn is_driver(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

/// A module's list of them may come from submitted code.
fn is_firmware(name: &str) -> bool {
    name.split('/').all(|part| !["", ".", ".."].contains(&part)) && !name.contains(char::is_control)
}
