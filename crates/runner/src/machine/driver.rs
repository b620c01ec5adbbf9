//! A machine, and what each kind of machine has to provide.

use std::any::Any;
use std::path::Path;
use std::time::Duration;

use futures::future::BoxFuture;
use slowhound_agent::wire::{Profiler, other_state};
use slowhound_model::arch::Arch;
use slowhound_model::digest;
use slowhound_model::error::{Error, Result};
use slowhound_model::job::Procedure;
use slowhound_model::request::MachineFacts;
use slowhound_model::setup::{Access, Hardware, Outfit};
use slowhound_model::text::format;

use super::outcome::Observed;
use super::plugin::plugin_obstacle;
use super::programs::KitCopy;
use super::qemu::Qemu;
use crate::build::BuildSettings;

pub struct Machine {
    pub name: String,
    pub arch: &'static Arch,
    pub hardware: Hardware,
    pub build: BuildSettings,
    /// The name of its like with more CPUs.
    pub smp: Option<String>,
    /// As its file names it.
    pub kind: &'static str,
    pub(super) driver: Box<dyn Driver>,
    /// Whether it boots submitted code, if its file says.
    pub(super) untrusted: Option<bool>,
    /// What the machine's file says of its processor.
    pub(super) model: Option<String>,
    /// How long a kernel may take to come up, and the slack on every benchmark's deadline.
    pub(super) timeout: Duration,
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

impl<'a> BootSpec<'a> {
    /// With no kernel and no case.
    pub(super) fn bare(agent: &'a KitCopy, directory: &'a Path) -> Self {
        let (cases, programs) = (Vec::new(), Vec::new());
        Self { image: None, cases, programs, agent, seed: 0, profiler: None, directory }
    }

    pub(super) fn outfit(&self) -> Outfit {
        self.cases.first().map(|case| case.preparation.outfit.clone()).unwrap_or_default()
    }

    pub(super) fn is_in_other_state(&self) -> bool {
        let mut steps = self.cases.iter().flat_map(|case| &case.script.invocations);
        other_state(self.seed).is_some() && steps.any(|it| !it.step.is_micro())
    }
}

/// How one kind of machine boots a kernel. `file.rs` lists the kinds.
pub trait Driver: Any + Send + Sync {
    fn describe<'a>(&'a self, machine: &'a Machine) -> BoxFuture<'a, Result<Description>>;

    /// An error is the lab's fault.
    fn boot<'a>(
        &'a self,
        machine: &'a Machine,
        spec: &'a BootSpec,
    ) -> BoxFuture<'a, Result<Observed>>;

    fn is_on_host(&self) -> bool {
        true
    }

    fn is_counted(&self) -> bool {
        false
    }

    /// Whether submitted code cannot get out of it.
    fn contains_untrusted(&self) -> bool {
        false
    }

    /// The modules that every boot needs.
    fn modules(&self) -> &[String] {
        &[]
    }

    /// What can be checked without a boot.
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

#[derive(Default)]
pub struct Description {
    /// For people.
    pub nature: String,
    /// For the machine's digest.
    pub identity: String,
    pub accelerator: Option<String>,
    /// The identity has these too, but only the description says which machines are alike.
    pub details: Vec<String>,
    pub has_plugin: bool,
}

/// That of a guest's disks, unless its file says otherwise.
pub(super) const GUEST_DISK_SIZE: u64 = 8 << 30;

impl Machine {
    /// None for a machine of another kind.
    pub fn driver<D: Driver>(&self) -> Option<&D> {
        (&*self.driver as &dyn Any).downcast_ref()
    }

    pub fn is_on_host(&self) -> bool {
        self.driver.is_on_host()
    }

    pub fn drivers(&self) -> &[String] {
        self.driver.modules()
    }

    pub fn is_counted(&self) -> bool {
        self.driver.is_counted()
    }

    /// Then its metrics are what its CPUs have to share.
    pub fn counts_sharing(&self) -> bool {
        self.is_counted() && self.is_guest() && self.hardware.nr_cpu > 1
    }

    /// Why its QEMU cannot count by function, if it cannot.
    pub async fn plugin_obstacle(&self) -> Option<String> {
        match self.driver::<Qemu>() {
            Some(qemu) => plugin_obstacle(&qemu.program).await,
            None => Some("it is no QEMU machine".to_owned()),
        }
    }

    pub fn is_guest(&self) -> bool {
        self.hardware.access == Access::Guest
    }

    /// Whether it is the lab's own host, with the kernel that is running.
    pub fn is_local(&self) -> bool {
        self.hardware.access == Access::Host
    }

    pub fn check(&self) -> Result<()> {
        self.driver.check()
    }

    pub async fn boot(&self, spec: &BootSpec<'_>) -> Result<Observed> {
        self.driver.boot(self, spec).await
    }

    /// The digest covers all that makes two machines' samples differ.
    pub async fn facts(&self) -> Result<MachineFacts> {
        let Description { nature, identity, accelerator, details, has_plugin } =
            self.driver.describe(self).await?;
        let Hardware { nr_cpu, nr_node, memory, disk_size, .. } = self.hardware;
        let mut parts: Vec<String> = self.model.iter().cloned().chain([nature]).collect();
        parts.extend((!self.arch.is_implied()).then(|| self.arch.to_string()));
        parts.push(format::count(nr_cpu as usize, "CPU"));
        parts.extend((nr_node > 1).then(|| format!("{nr_node} nodes")));
        parts.extend(memory.map(format::size));
        let disk_size = disk_size.filter(|&size| size != GUEST_DISK_SIZE);
        parts.extend(disk_size.map(|size| format!("disks of {}", format::size(size))));
        Ok(MachineFacts {
            name: self.name.clone(),
            digest: digest::of_value(&(&self.name, parts.join(", "), identity)),
            description: [parts, details].concat().join(", "),
            arch: self.arch,
            accelerator,
            counted: self.is_counted(),
            has_plugin,
            nr_cpu,
        })
    }

    /// Whether its init is the agent, in an initramfs of ours.
    pub fn boots_the_agent(&self) -> bool {
        self.hardware.access.has_agent()
    }

    /// Unless its file says otherwise, only an emulated guest boots submitted code. No guest has a network.
    pub fn require_fit_for_untrusted(&self) -> Result<()> {
        if self.untrusted.unwrap_or_else(|| self.driver.contains_untrusted()) {
            return Ok(());
        }
        let error = Error::input(format!("the machine {} does not boot submitted code", self.name));
        Err(error.hint("the lab's owner can allow that with `untrusted: true` in its file"))
    }
}
