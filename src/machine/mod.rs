//! Things that boot a kernel and run cases on it.

mod command;
mod console;
mod file;
mod initramfs;
mod local;
mod monitor;
mod programs;
mod qemu;

use std::path::Path;
use std::time::Duration;

pub use programs::{Program, Programs};
pub use qemu::kvm_obstacle;

use crate::build::BuildSettings;
use crate::error::Result;
use crate::plan::{KernelFailure, MachineFacts};
use crate::suite::{Execution, Invocation};
use crate::{digest, text};

pub struct Machine {
    pub name: String,
    pub nr_cpu: u64,
    /// In bytes.
    pub memory: Option<u64>,
    pub build: BuildSettings,
    pub kind: Kind,
    /// What the machine's file says of its processor.
    model: Option<String>,
    /// How long a kernel may take to come up, and the slack on every benchmark's deadline.
    timeout: Duration,
}

pub enum Kind {
    Qemu(qemu::Qemu),
    Local,
    Command(command::Scripts),
}

/// What one boot is to do.
pub struct Order<'a> {
    /// None for a `local` machine.
    pub image: Option<&'a Path>,
    pub invocations: &'a [Invocation],
    /// Those that the invocations name, for the machines that use the lab's copies.
    pub programs: &'a [Program],
    pub agent: &'a Program,
    pub seed: u32,
    /// An empty directory, where the console and the raw results stay.
    pub directory: &'a Path,
}

/// What came of a boot that the lab did not fail.
#[derive(Default)]
pub struct Observed {
    /// The kernel's `uname -r`, where the machine tells.
    pub release: Option<String>,
    pub failure: Option<KernelFailure>,
    /// For each invocation.
    pub executions: Vec<Vec<Execution>>,
}

impl Machine {
    pub fn kind_name(&self) -> &'static str {
        match self.kind {
            Kind::Qemu(_) => "qemu",
            Kind::Local => "local",
            Kind::Command(_) => "command",
        }
    }

    /// The digest covers all that makes two machines' samples differ.
    pub async fn facts(&self) -> Result<MachineFacts> {
        let (nature, identity, accelerator) = match &self.kind {
            Kind::Qemu(qemu) => {
                let (nature, identity) = qemu.describe(self).await?;
                (nature, identity, Some(qemu.accelerator()?.to_owned()))
            }
            Kind::Local => (local::processor(), local::running_kernel(), None),
            Kind::Command(scripts) => {
                ("run by the lab's scripts".to_owned(), scripts.digest(), None)
            }
        };
        let mut parts: Vec<String> = self.model.iter().cloned().chain([nature]).collect();
        parts.push(text::format::count(self.nr_cpu as usize, "CPU"));
        parts.extend(self.memory.map(text::format::size));
        let description = parts.join(", ");
        Ok(MachineFacts {
            name: self.name.clone(),
            digest: digest::of_value(&(&self.name, &description, identity)),
            description,
            accelerator,
            counted: matches!(&self.kind, Kind::Qemu(qemu) if qemu.shift.is_some()),
            nr_cpu: self.nr_cpu,
        })
    }

    /// An error is the lab's fault.
    pub async fn boot(&self, order: &Order<'_>) -> Result<Observed> {
        match &self.kind {
            Kind::Qemu(qemu) => qemu.boot(self, order).await,
            Kind::Local => local::run(self, order).await,
            Kind::Command(scripts) => scripts.boot(self, order).await,
        }
    }
}
