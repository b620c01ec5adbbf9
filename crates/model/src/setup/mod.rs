//! From a job's set-up keys to what a machine must have, and what its agent must do.

mod arguments;
mod disks;
mod file_systems;
mod keys;
mod needs;
mod nfs;
mod preparation;
mod tuning;

use slowhound_agent::wire::{Action, Launch};

pub use arguments::{compiled_out, shortfall};
pub use keys::{Key, keys, kind_of, meaning_of, option_at_top};
pub use needs::{
    NEEDS, cpus_needed, nodes_needed, read_need, unmet, unmet_by_config, unmet_by_release,
};
pub use preparation::{Access, Hardware, Outfit, Preparation};

use crate::suite::{Ground, Kit, Params, Script};

/// Under which `programs:` may say where mkfs and its like are.
pub const TOOLS: &str = "tools";

const SYNONYMS: [[&str; 2]; 2] = [["transparent_hugepage", "thp_enabled"], ["md", "raid_level"]];

impl Preparation {
    pub fn of(setup: &Params, hardware: &Hardware) -> Self {
        let is_in_memory = hardware.access.has_agent();
        let mut this = Self {
            ground: Ground {
                memory: hardware.memory.unwrap_or(0),
                is_guest: is_in_memory,
                ..Ground::of_cpus(hardware.nr_cpu)
            },
            // A tmpfs takes up to half of the memory.
            room: hardware.memory.filter(|_| is_in_memory).map(|memory| memory / 2),
            ..Self::default()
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

    /// The line's words are all of our own making, or checked.
    fn tool(&mut self, line: &str) -> Launch {
        let kit = Kit::of(TOOLS, line.split(' ').next().unwrap_or_default());
        let launch = kit.launch(line.split_whitespace());
        if !self.tools.contains(&kit) {
            self.tools.push(kit);
        }
        launch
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
