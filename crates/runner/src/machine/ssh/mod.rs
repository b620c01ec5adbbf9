//! Hardware with a system of its own, its *home*, from which it boots a kernel once.

mod check;
mod client;
mod disks;
mod enrol;
mod link;
mod serial;
mod visit;

use std::path::{Path, PathBuf};

use slowhound_agent::wire::{Disk, Probe};
use slowhound_model::error::{Error, Result};
use slowhound_model::yaml::{Fields, Node};
use slowhound_model::{digest, text};
use slowhound_os::process::LabScript;

pub use check::Checked;
pub use client::{Client, parse_host};
pub use enrol::{Enrolment, pinned_key};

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
    pub(super) fn read(
        fields: &Fields,
        cmdline: String,
        lab: &Path,
        passed: &[String],
    ) -> Result<Self> {
        let method = fields.optional("boot_by", |node| {
            node.choice("way to boot", &Method::ALL.map(|it| (it.word(), it)))
        })?;
        let driver = |node: &Node| {
            node.parse(|it| is_driver(it).then(|| it.replace('-', "_")).ok_or("a module's name"))
        };
        let firmware = |node: &Node| {
            node.parse(|it| {
                is_firmware(it).then(|| it.to_owned()).ok_or("a path under /lib/firmware")
            })
        };
        Ok(Self {
            client: Client::read(fields, lab)?,
            method: method.unwrap_or(Method::Kexec),
            drivers: fields.list("drivers", driver)?.unwrap_or_default(),
            firmware: fields.list("firmware", firmware)?.unwrap_or_default(),
            disks: read_disks(fields)?,
            is_quiet: fields.flag("quiet")?.unwrap_or(true),
            cmdline,
            console: fields
                .optional("console", |node| Ok(LabScript::read(node, lab)?.passing(passed)))?,
            power: fields.optional("power", |node| Power::read(node, lab, passed))?,
            lab: lab.to_owned(),
        })
    }

    /// For people, and for the machine's digest. Firmware sets a machine up, and kexec does not.
    pub(super) fn describe(&self) -> (String, String) {
        let nature = format!(
            "booted by {}{}",
            self.method.word(),
            if self.is_quiet { "" } else { ", not quieted" }
        );
        (nature, digest::of_value(&(&self.client.host, &self.cmdline, &self.disks)))
    }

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

fn read_disks(fields: &Fields) -> Result<Vec<(String, String)>> {
    let mut disks = Vec::new();
    for medium in ["hdd", "ssd"] {
        let ids = fields.list(&format!("{medium}_partitions"), |node| {
            let is_id = |id: &str| {
                id.strip_prefix(BY_ID)
                    .is_some_and(|it| !it.is_empty() && !it.contains(['/', '*', '?', '[']))
            };
            match node.text()?.split_whitespace().find(|id| !is_id(id)) {
                Some(_) => Err(node
                    .error(format!("these are formatted, so name each one in full under {BY_ID}"))),
                None => {
                    Ok(node.text()?.split_whitespace().map(str::to_owned).collect::<Vec<String>>())
                }
            }
        })?;
        let ids = ids.into_iter().flatten().flatten().enumerate();
        disks.extend(ids.map(|(number, id)| (format!("{medium}{number}"), id)));
        if let Some(count) = fields.get(&format!("nr_{medium}_partitions"))
            && count.text()?.parse().is_ok_and(|it: usize| {
                it > disks.iter().filter(|it| it.0.starts_with(medium)).count()
            })
        {
            return Err(count.error(format!("`{medium}_partitions` lists fewer")));
        }
    }
    Ok(disks)
}
