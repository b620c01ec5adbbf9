//! What a machine has, and what a case's set-up asks of it.

use slowhound_agent::wire::Action;

use crate::suite::{Ground, Kit};

/// What a job can count on in a machine.
#[derive(Clone, Debug)]
pub struct Hardware {
    pub access: Access,
    pub nr_cpu: u64,
    pub nr_node: u64,
    /// In bytes.
    pub memory: Option<u64>,
    pub nr_hdd: u64,
    pub nr_ssd: u64,
    /// Disks that are never formatted.
    pub nr_kept: u64,
    /// Of each, in bytes.
    pub disk_size: Option<u64>,
}

/// How much of a machine is slowhound's to change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    /// All: its init is our agent.
    Guest,
    /// The same, but its disks are those that its file lists.
    Enrolled,
    /// Only the kernel's arguments.
    Scripts,
    /// Nothing: it is somebody's running system.
    Host,
    /// It cannot be reached, and is judged as if it could.
    Described,
}

impl Access {
    pub fn has_agent(self) -> bool {
        matches!(self, Self::Guest | Self::Enrolled)
    }
}

/// What must be settled before the kernel starts. Cases that differ in it cannot share a boot.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outfit {
    pub arguments: Vec<String>,
    pub disks: u64,
    /// Their names on an enrolled machine, such as `ssd0`.
    pub listed_disks: Vec<String>,
    /// What it leaves on its disks, or in the memory behind them, would change the next case.
    pub is_exclusive: bool,
}

#[derive(Default)]
pub struct Preparation {
    pub outfit: Outfit,
    /// Loaded where the kernel has them as modules.
    pub modules: Vec<String>,
    pub tools: Vec<Kit>,
    pub ground: Ground,
    /// The bytes that its directories can hold, where that is known.
    pub room: Option<u64>,
    pub directory: Option<String>,
    pub cgroup: Option<String>,
    pub obstacles: Vec<String>,
    pub changes: Vec<Action>,
}

/// The error says why the machine cannot be set up so.
pub(super) type Prepared<T = ()> = Result<T, String>;

impl Preparation {
    pub fn actions(&self) -> Vec<Action> {
        let loads = self.modules.iter().map(|module| Action::Load { module: module.clone() });
        loads.chain(self.changes.iter().cloned()).collect()
    }

    pub fn need_modules(&mut self, names: &[&str]) {
        self.modules.extend(names.iter().map(|&name| name.to_owned()));
    }

    pub fn run(&mut self, line: &str) {
        let launch = self.tool(line);
        self.changes.push(Action::Run { launch, undo: None });
    }

    pub fn set(&mut self, pattern: &str, value: &str) {
        let (patterns, value) = (vec![pattern.to_owned()], value.to_owned());
        self.changes.push(Action::Set { patterns, value, is_optional: false });
    }

    pub fn tell(&mut self, path: &str, text: &str, undo: Option<&str>) {
        let (path, text) = (path.to_owned(), text.to_owned());
        self.changes.push(Action::Tell { path, text, undo: undo.map(str::to_owned) });
    }

    pub fn mount(&mut self, source: &str, target: &str, kind: &str, options: &str) {
        let [source, target, kind, options] = [source, target, kind, options].map(str::to_owned);
        self.changes.push(Action::Mount { source, target, kind, options });
    }
}

pub struct Devices {
    pub paths: Vec<String>,
    /// Of all together, where it is known.
    pub bytes: Option<u64>,
    /// The RAID level that btrfs is to make of them.
    pub btrfs_level: Option<String>,
}
