//! Things that boot a kernel and run cases on it.

mod command;
mod console;
mod file;
mod identity;
mod initramfs;
mod keys;
mod local;
mod monitor;
mod outcome;
mod power;
mod programs;
mod qemu;
pub mod ssh;

use std::path::Path;
use std::time::Duration;

use slowhound_agent::wire::Profiler;
use slowhound_model::error::{Error, Result};
use slowhound_model::job::Procedure;
use slowhound_model::request::MachineFacts;
use slowhound_model::setup::{Hardware, Outfit};
use slowhound_model::{digest, text};

pub use initramfs::INITRAMFS;
pub use keys::MACHINE_KEYS;
pub use outcome::{CaseOutcome, Observed};
pub use programs::{KitCopy, Originals, Programs};
pub use qemu::kvm_obstacle;

use crate::build::BuildSettings;

pub struct Machine {
    pub name: String,
    pub hardware: Hardware,
    pub build: BuildSettings,
    pub kind: Kind,
    /// Whether it boots submitted code, if its file says.
    untrusted: Option<bool>,
    /// What the machine's file says of its processor.
    model: Option<String>,
    /// How long a kernel may take to come up, and the slack on every benchmark's deadline.
    timeout: Duration,
}

pub enum Kind {
    Qemu(qemu::Qemu),
    Ssh(Box<ssh::Ssh>),
    Local,
    Command(Box<command::Scripts>),
    /// An LKP host file, which does not say how to reach the machine.
    Described,
}

/// What one boot is to do.
pub struct BootSpec<'a> {
    /// None for a `local` machine.
    pub image: Option<&'a Path>,
    /// They have one outfit.
    pub cases: Vec<&'a Procedure>,
    /// Those that the cases name, for the machines that use the lab's copies.
    pub programs: Vec<&'a KitCopy>,
    pub agent: &'a KitCopy,
    pub seed: u32,
    pub profiler: Option<Profiler>,
    /// An empty directory, where the console and the raw results stay.
    pub directory: &'a Path,
}

impl BootSpec<'_> {
    fn outfit(&self) -> Outfit {
        self.cases.first().map(|case| case.preparation.outfit.clone()).unwrap_or_default()
    }

    fn is_in_other_state(&self) -> bool {
        let mut steps = self.cases.iter().flat_map(|case| &case.script.invocations);
        slowhound_agent::wire::other_state(self.seed).is_some()
            && steps.any(|it| !it.step.is_micro())
    }
}

impl Machine {
    pub fn kind_name(&self) -> &'static str {
        match self.kind {
            Kind::Qemu(_) => "qemu",
            Kind::Ssh(_) => "ssh",
            Kind::Local => "local",
            Kind::Command(_) => "command",
            Kind::Described => "none",
        }
    }

    pub fn is_on_host(&self) -> bool {
        match &self.kind {
            Kind::Ssh(_) => false,
            Kind::Command(scripts) => scripts.is_on_host,
            _ => true,
        }
    }

    /// Whether its init is the agent, in an initramfs of ours.
    pub fn boots_the_agent(&self) -> bool {
        self.hardware.access.has_agent()
    }

    /// The modules that every boot needs.
    pub fn drivers(&self) -> &[String] {
        if let Kind::Ssh(ssh) = &self.kind { &ssh.drivers } else { &[] }
    }

    pub fn is_counted(&self) -> bool {
        match &self.kind {
            Kind::Qemu(qemu) => qemu.shift.is_some(),
            Kind::Command(scripts) => scripts.clock == command::Clock::Counted,
            _ => false,
        }
    }

    pub fn is_guest(&self) -> bool {
        matches!(self.kind, Kind::Qemu(_))
    }

    /// Unless its file says otherwise, only an emulated guest boots submitted code. No guest has a network.
    pub fn require_fit_for_untrusted(&self) -> Result<()> {
        let is_emulated = matches!(&self.kind, Kind::Qemu(qemu) if qemu.accelerator() == Ok("tcg"));
        if self.untrusted.unwrap_or(is_emulated) {
            return Ok(());
        }
        let error = Error::input(format!("the machine {} does not boot submitted code", self.name));
        Err(error.hint("the lab's owner can allow that with `untrusted: true` in its file"))
    }

    /// The digest covers all that makes two machines' samples differ.
    pub async fn facts(&self) -> Result<MachineFacts> {
        let (nature, identity, accelerator) = match &self.kind {
            Kind::Qemu(qemu) => {
                let (nature, identity) = qemu.describe(self).await?;
                (nature, identity, Some(qemu.accelerator()?.to_owned()))
            }
            Kind::Ssh(ssh) => {
                let (nature, identity) = ssh.describe();
                (nature, identity, None)
            }
            Kind::Local => (local::processor(), local::running_kernel(), None),
            Kind::Command(scripts) => {
                let accelerator =
                    (scripts.clock == command::Clock::Emulated).then(|| "tcg".to_owned());
                ("run by the lab's scripts".to_owned(), scripts.digest(), accelerator)
            }
            Kind::Described => return Err(self.out_of_reach()),
        };
        let Hardware { nr_cpu, nr_node, memory, disk_size, .. } = self.hardware;
        let mut parts: Vec<String> = self.model.iter().cloned().chain([nature]).collect();
        parts.push(text::format::count(nr_cpu as usize, "CPU"));
        parts.extend((nr_node > 1).then(|| format!("{nr_node} nodes")));
        parts.extend(memory.map(text::format::size));
        let disk_size = disk_size.filter(|&size| size != file::GUEST_DISK_SIZE);
        parts.extend(disk_size.map(|size| format!("disks of {}", text::format::size(size))));
        let digest = digest::of_value(&(&self.name, parts.join(", "), identity));
        // The identity has these too, but only the description says which machines are alike.
        if let Kind::Qemu(qemu::Qemu { cpu_features, cmdline, .. }) = &self.kind {
            parts.extend(cpu_features.iter().map(|it| format!("+{it}")));
            parts.extend((!cmdline.is_empty()).then(|| format!("booted with `{cmdline}`")));
        }
        Ok(MachineFacts {
            name: self.name.clone(),
            digest,
            description: parts.join(", "),
            accelerator,
            counted: self.is_counted(),
            nr_cpu,
        })
    }

    /// An error is the lab's fault.
    pub async fn boot(&self, spec: &BootSpec<'_>) -> Result<Observed> {
        match &self.kind {
            Kind::Qemu(qemu) => qemu.boot(self, spec).await,
            Kind::Ssh(ssh) => ssh.boot(self, spec).await,
            Kind::Local => local::run(self, spec).await,
            Kind::Command(scripts) => scripts.boot(self, spec).await,
            Kind::Described => Err(self.out_of_reach()),
        }
    }

    fn out_of_reach(&self) -> Error {
        let error = Error::input(format!(
            "the machine {} has no `kind`, so nothing can run on it",
            self.name
        ));
        error.hint("add `kind: ssh` and its `host`, `kind: command` with the scripts that reach it, or `kind: qemu` for a guest of its size")
    }
}
