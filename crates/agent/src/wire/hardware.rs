//! What the host and the agent say of a machine that has a system of its own, its *home*.

use std::time::Duration;

use super::Pairs;
use super::line::{Fields, Wire, record};

/// Where the initramfs holds its [`Landing`].
pub const LANDING_PATH: &str = "/landing";

/// The agent's first line on a connection, where the home has SSH's.
pub const BANNER: &str = "slowhound-agent";

/// The last line of `launch`: from here on, the machine is leaving its home.
pub const LEAVING: &str = "leaving";

/// The host sends a byte this often, so that both sides notice when the other is gone.
pub const PULSE: Duration = Duration::from_secs(5);

/// Followed by a name of the [`Landing`]'s disks.
pub const LISTED_DISK: &str = "/dev/slowhound-";

/// Starts the name of a disk that is never wiped or formatted.
pub const KEPT: &str = "kept";

/// The machine as its home sees it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Probe {
    pub boot_id: String,
    pub release: String,
    pub processor: String,
    pub nr_cpu: u64,
    pub nr_node: u64,
    pub memory: u64,
    /// Its `console=` and `earlyprintk=` arguments.
    pub consoles: Vec<String>,
    pub network: Network,
    /// Those that have a name in `/dev/disk/by-id`.
    pub disks: Vec<Disk>,
    /// Of the network card, the disks and the CPUs' frequency.
    pub drivers: Vec<String>,
    /// What those may ask for, and the home has.
    pub firmware: Vec<String>,
    pub network_obstacle: Option<String>,
    pub kexec_obstacle: Option<String>,
    pub grub_obstacle: Option<String>,
    /// Those that were asked for, and are there.
    pub files: Pairs<Vec<u8>>,
}

/// How the host reaches the machine.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Network {
    /// The card in `/sys/devices`. Interfaces' names differ between systems.
    pub device: String,
    pub mac: String,
    pub mtu: u64,
    pub address: String,
    pub netmask: String,
    pub gateway: Option<String>,
    /// That of SSH, which firewalls and jump hosts are known to let through.
    pub port: u16,
}

/// A disk or a partition.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Disk {
    pub ids: Vec<String>,
    /// What tells it from all others without udev. Empty if nothing does.
    pub identity: String,
    pub size: u64,
    pub is_rotational: bool,
    /// Such as "mounted on /".
    pub busy: Option<String>,
}

impl Disk {
    /// Whether it is that whole disk, or a partition of it.
    pub fn lies_on(&self, whole: &Self) -> bool {
        let serial = |it: &Self| it.identity.rsplit_once(' ').map(|parts| parts.0.to_owned());
        whole.is_whole() && serial(self) == serial(whole)
    }

    pub fn is_whole(&self) -> bool {
        self.identity.rsplit_once(' ').is_some_and(|parts| parts.1.starts_with('+'))
    }
}

/// What the kernel under test needs before its plan.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Landing {
    /// Only a host that knows it is answered.
    pub token: String,
    /// Files to load, in order.
    pub modules: Vec<String>,
    pub network: Network,
    /// Each name with its disk's identity. They will be overwritten.
    pub disks: Pairs<String>,
    pub is_quiet: bool,
    /// For the host to connect, and for its pulse. Then the machine goes home.
    pub patience: Duration,
    /// It stays after its plan, as a hung kernel would.
    pub lingers: bool,
}

record!(Probe {
    boot_id,
    release,
    processor,
    nr_cpu,
    nr_node,
    memory,
    consoles,
    network,
    disks,
    drivers,
    firmware,
    network_obstacle,
    kexec_obstacle,
    grub_obstacle,
    files
});
record!(Network { device, mac, mtu, address, netmask, gateway, port });
record!(Disk { ids, identity, size, is_rotational, busy });
record!(Landing { token, modules, network, disks, is_quiet, patience, lingers });

/// The first CPU's name in `/proc/cpuinfo`. An Arm core has only the numbers that `lscpu` looks up.
pub fn processor_in(cpuinfo: &str) -> Option<String> {
    let field = |name: &str| {
        let mut fields = cpuinfo.lines().filter_map(|line| line.split_once(':'));
        Some(fields.find(|it| it.0.trim() == name)?.1.trim())
    };
    let of_arm =
        || Some(format!("implementer {}, part {}", field("CPU implementer")?, field("CPU part")?));
    field("model name").map(str::to_owned).or_else(of_arm)
}
