//! The keys that every kind of machine has in its file, most of which are LKP's host keys.

use std::path::Path;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use slowhound_model::arch::{self, Arch};
use slowhound_model::error::Result;
use slowhound_model::readers;
use slowhound_model::setup::Access;
use slowhound_model::text::units;
use slowhound_model::yaml::{Many, Maybe, MaybeMany, Node, One, Raw, Text, Time};
use slowhound_os::process::VariableName;

use super::driver::Driver;
use crate::build::{Build, BuildSettings};

/// Most of these are LKP's host keys. A guest is given the CPUs, nodes and disks that they count.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Every kind")]
pub struct CommonKeys {
    /// `qemu`, [`ssh`](hardware.md), `local` or `command`. Without it, the file is read as one of
    /// [LKP's host files](machines.md)
    pub kind: Option<String>,
    /// `x86_64` or [`arm64`](arm64.md), by default the host's. `aarch64` and `amd64` do too
    #[serde(with = "Maybe::<ArchName>")]
    pub arch: Option<&'static Arch>,
    /// What a job's percentages refer to: by default 1, or the host's CPUs for `local`
    #[serde(with = "Maybe::<Cpus>")]
    pub nr_cpu: Option<u64>,
    /// The machine that [takes its place](sharing.md#the-job) for a job whose `need_cpu` is more
    pub smp: Option<String>,
    /// Such as `16G`. A guest gets `1G` by default
    #[serde(with = "Maybe::<Memory>")]
    pub memory: Option<u64>,
    /// A guest's CPUs and memory are shared among its NUMA nodes
    #[serde(with = "One::<Nodes>")]
    #[schemars(extend("default" = 1))]
    pub nr_node: u64,
    /// Shown in reports
    pub model: Option<String>,
    /// Shown in place of `model`
    pub brand: Option<String>,
    /// Overrides the [build settings](builds.md) of the tree and the lab, key by key
    #[serde(with = "One::<Build>")]
    pub build: BuildSettings,
    /// How long a kernel may take to come up, and hardware to come back; also the slack on each
    /// benchmark's deadline. By default `60s`, or `10m` for `ssh` and `command`
    #[serde(with = "Maybe::<Time>")]
    pub timeout: Option<Duration>,
    /// More kernel arguments. `local` takes none
    #[serde(rename = "kernel_cmdline_hw")]
    #[schemars(extend("default" = ""))]
    pub cmdline: String,
    /// [More variables](machines.md#your-own-scripts) of the lab's environment for its scripts,
    /// such as `SSH_AUTH_SOCK`
    #[serde(with = "Many::<VariableName>")]
    pub pass_env: Vec<String>,
    /// Whether it boots [submitted code](untrusted.md#machines). By default only an emulated guest
    /// does
    pub untrusted: Option<bool>,
    /// For `ssh`, the disks or partitions that may be overwritten, each by its whole name under
    /// `/dev/disk/by-id`
    #[serde(with = "MaybeMany::<Text>")]
    pub hdd_partitions: Option<Vec<String>>,
    /// The same for SSDs
    #[serde(with = "MaybeMany::<Text>")]
    pub ssd_partitions: Option<Vec<String>>,
    /// The disks for cases with `format: n`. They are never wiped or formatted, and no other case gets them
    #[serde(with = "MaybeMany::<Text>")]
    pub kept_partitions: Option<Vec<String>>,
    /// How many disks a job may ask for: by default as many as are listed, or 12 for a guest
    #[serde(with = "Maybe::<Disks>")]
    pub nr_hdd_partitions: Option<u64>,
    /// The same for SSDs
    #[serde(with = "Maybe::<Disks>")]
    pub nr_ssd_partitions: Option<u64>,
    /// Config options that the hardware needs. They are built in, but not for a guest
    #[serde(with = "Maybe::<Raw>")]
    pub need_kconfig_hw: Option<Node>,
    /// Without a `kind`, it makes the machine `local`
    #[schemars(extend("default" = false))]
    pub local_run: bool,
    /// Not used
    #[serde(rename = "swap_partitions", with = "One::<Raw>")]
    _swap_partitions: Node,
    /// Not used
    #[serde(rename = "rootfs_partition", with = "One::<Raw>")]
    _rootfs_partition: Node,
    /// Not used
    #[serde(rename = "ucode", with = "One::<Raw>")]
    _ucode: Node,
    /// Not used
    #[serde(rename = "bios_version", with = "One::<Raw>")]
    _bios_version: Node,
    /// Not used
    #[serde(rename = "cpu_info", with = "One::<Raw>")]
    _cpu_info: Node,
    /// Not used
    #[serde(rename = "netconsole_port", with = "One::<Raw>")]
    _netconsole_port: Node,
    /// Not used
    #[serde(rename = "ssh_base_port", with = "One::<Raw>")]
    _ssh_base_port: Node,
}

readers! {
    ArchName: &'static Arch = |node, _| {
        let (name, known) = (node.text()?, arch::ALL.map(|it| it.name));
        name.parse().map_err(|_| node.unknown("architecture", name, known))
    };
    Cpus: u64 = |node, _| node.parse(|text| {
        units::count(text).ok().filter(|&cpus| cpus <= 8192).ok_or("a number of CPUs from 1 to 8192")
    });
    Memory: u64 = |node, _| node.parse(|text| {
        let enough = units::size(text).ok().filter(|&bytes| bytes >= 32 << 20);
        enough.ok_or("at least 32M, with its unit, such as 512M or 16G")
    });
    Nodes: u64 = |node, _| node.parse(|text| {
        units::count(text).ok().filter(|&nodes| nodes <= 64).ok_or(NODES)
    });
    Disks: u64 = |node, _| node.parse(|text| {
        text.parse::<u16>().map(u64::from).map_err(|_| "a number of disks")
    });
}

impl CommonKeys {
    /// LKP's host file for a guest names its QEMU.
    pub fn arch_in_model(&self) -> Option<&'static Arch> {
        arch::ALL
            .into_iter()
            .find(|it| self.model.as_ref().is_some_and(|own| own.starts_with(&it.qemu_program())))
    }

    pub fn arch(&self) -> &'static Arch {
        self.arch.or(self.arch_in_model()).unwrap_or(arch::NATIVE)
    }
}

pub const NODES: &str = "up to 64 nodes, which share the CPUs equally";

/// What a machine's file says for one kind of machine.
pub trait KindKeys: DeserializeOwned + JsonSchema {
    const ACCESS: Access;

    /// `file` is for the place of an error.
    fn into_driver(self, common: &CommonKeys, file: &Node, lab: &Path) -> Result<Box<dyn Driver>>;

    fn disk_size(&self) -> Option<u64> {
        None
    }
}
