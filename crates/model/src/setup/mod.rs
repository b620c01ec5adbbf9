//! From a job's set-up keys to what a machine must have, and what its agent must do.

mod arguments;
mod disks;
mod file_systems;
mod keys;
mod needs;
mod nfs;
mod tuning;

use slowhound_agent::wire::{Action, Launch};

pub use arguments::{compiled_out, shortfall};
pub use keys::{Key, keys, meaning_of, option_at_top};
pub use needs::{NEEDS, nodes_needed, read_need, unmet, unmet_by_config, unmet_by_release};

use crate::suite::{Ground, Kit, Params, Script};

/// Under which `programs:` may say where mkfs and its like are.
pub const TOOLS: &str = "tools";

const SYNONYMS: [[&str; 2]; 2] = [["transparent_hugepage", "thp_enabled"], ["md", "raid_level"]];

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
    changes: Vec<Action>,
}

/// The error says why the machine cannot be set up so.
type Prepared<T = ()> = Result<T, String>;

impl Preparation {
    pub fn of(setup: &Params, hardware: &Hardware) -> Self {
        let is_in_memory = hardware.access.has_agent();
        let mut this = Self {
            outfit: Outfit::default(),
            modules: Vec::new(),
            tools: Vec::new(),
            ground: Ground {
                memory: hardware.memory.unwrap_or(0),
                ..Ground::of_cpus(hardware.nr_cpu)
            },
            // A tmpfs takes up to half of the memory.
            room: hardware.memory.filter(|_| is_in_memory).map(|memory| memory / 2),
            directory: None,
            cgroup: None,
            obstacles: Vec::new(),
            changes: Vec::new(),
        };
        let clashing =
            SYNONYMS.iter().filter(|keys| keys.iter().all(|key| setup.text(key).is_some()));
        this.obstacles.extend(
            clashing.map(|[one, other]| format!("`{one}` and `{other}` both set the same thing")),
        );
        for part in [Self::add_arguments, Self::add_storage, Self::add_tuning, Self::add_cgroup] {
            let outcome = part(&mut this, setup, hardware);
            this.obstacles.extend(outcome.err());
        }
        this.outfit.is_exclusive |= !this.ground.devices.is_empty();
        let (needs_boot, needs_agent) =
            (!this.outfit.arguments.is_empty(), !this.changes.is_empty());
        let is_permitted = match hardware.access {
            Access::Guest | Access::Enrolled | Access::Described => true,
            Access::Scripts => !needs_agent,
            Access::Host => !needs_agent && !needs_boot,
        };
        if !is_permitted {
            let keys: Vec<&str> = setup.0.keys().map(String::as_str).collect();
            this.obstacles = vec![format!(
                "only a guest or an `ssh` machine can be set up, and the case has `{}`",
                keys.join("`, `")
            )];
        }
        if needs_boot && hardware.access.has_agent() {
            let words = this.outfit.arguments.clone();
            let proofs: Vec<Action> = words.iter().map(|it| arguments::proof_of(it)).collect();
            let given = Action::Expect { path: "/proc/cmdline".to_owned(), words };
            this.changes.splice(0..0, [given].into_iter().chain(proofs));
        }
        this
    }

    pub fn provide_for(&mut self, script: &Script, nodes: u64) {
        // A kernel without NUMA sees one node, whatever the machine has.
        let last_node = (nodes > 1).then(|| format!("/sys/devices/system/node/node{}", nodes - 1));
        self.changes.extend(last_node.map(|path| Action::Await { path, text: None }));
        self.modules.extend(script.modules.iter().cloned());
        // First, so that the job's own values win.
        let limits = script.sysctls.iter().map(|(name, value)| tuning::sysctl(name, value, true));
        self.changes.splice(0..0, limits);
    }

    pub fn actions(&self) -> Vec<Action> {
        let loads = self.modules.iter().map(|module| Action::Load { module: module.clone() });
        loads.chain(self.changes.iter().cloned()).collect()
    }

    fn need_modules(&mut self, names: &[&str]) {
        self.modules.extend(names.iter().map(|&name| name.to_owned()));
    }

    /// The line's words are all of our own making, or checked.
    fn tool(&mut self, line: &str) -> Launch {
        let kit = Kit::of(TOOLS, line.split(' ').next().unwrap_or_default());
        let launch = kit.launch(line.split_whitespace());
        if !self.tools.contains(&kit) {
            self.tools.push(kit);
        }
        launch
    }

    fn run(&mut self, line: &str) {
        let launch = self.tool(line);
        self.changes.push(Action::Run { launch, undo: None });
    }

    fn set(&mut self, pattern: &str, value: &str) {
        let (patterns, value) = (vec![pattern.to_owned()], value.to_owned());
        self.changes.push(Action::Set { patterns, value, is_optional: false });
    }

    fn tell(&mut self, path: &str, text: &str, undo: Option<&str>) {
        let (path, text) = (path.to_owned(), text.to_owned());
        self.changes.push(Action::Tell { path, text, undo: undo.map(str::to_owned) });
    }

    fn mount(&mut self, source: &str, target: &str, kind: &str, options: &str) {
        let [source, target, kind, options] = [source, target, kind, options].map(str::to_owned);
        self.changes.push(Action::Mount { source, target, kind, options });
    }
}

/// Every module that a set-up or a shipped suite can ask for.
pub fn all_modules() -> Vec<&'static str> {
    let of_file_systems = file_systems::KINDS.iter().map(|kind| kind.0);
    let others = [
        &disks::VIRTIO[..],
        &disks::PMEM,
        &disks::RAID,
        &file_systems::CHECKSUMS,
        &nfs::MODULES,
        &["brd", "sctp", "ipv6"],
    ];
    others.concat().into_iter().chain(of_file_systems).collect()
}
