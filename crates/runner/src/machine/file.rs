//! Reads a machine's file, and knows the kinds of machine.

use std::path::Path;
use std::time::Duration;

use serde_json::Value;
use slowhound_model::error::Result;
use slowhound_model::setup::{Access, Hardware};
use slowhound_model::text::one_line;
use slowhound_model::yaml::{Fields, Node, Source, keys_of, read, schema_of, single_document};

use super::command::CommandKeys;
use super::described::Described;
use super::driver::Machine;
use super::keys::{CommonKeys, KindKeys, NODES};
use super::local::Local;
use super::qemu::QemuKeys;
use super::ssh::SshKeys;

/// A guest's disks are sparse files that last for one boot, so they cost only what is written.
const GUEST_DISKS: u64 = 12;

const KINDS: [Kind; 4] = [
    Kind::of::<QemuKeys>("qemu"),
    Kind::of::<SshKeys>("ssh"),
    Kind::of::<Local>("local"),
    Kind::of::<CommandKeys>("command"),
];

#[derive(Clone, Copy)]
struct Kind {
    name: &'static str,
    schema: fn() -> Value,
    read: fn(&str, Self, CommonKeys, &Node, &Path) -> Result<Machine>,
}

impl Kind {
    const fn of<K: KindKeys>(name: &'static str) -> Self {
        Self { name, schema: schema_of::<K>, read: read_as::<K> }
    }
}

/// That of the keys that every kind has, and then each kind's own.
pub fn machine_schemas() -> Vec<Value> {
    let mut common = schema_of::<CommonKeys>();
    common["properties"]["kind"]["enum"] = KINDS.map(|it| it.name).into();
    [common].into_iter().chain(KINDS.map(|it| (it.schema)())).collect()
}

impl Machine {
    pub fn read(name: &str, source: Source, lab: &Path) -> Result<Self> {
        let (file, schemas) = (single_document(source)?, machine_schemas());
        let mut known: Vec<&str> = schemas.iter().flat_map(keys_of).collect();
        known.sort_unstable();
        known.dedup();
        Fields::of(&file, &known)?;
        let common_keys = keys_of(&schemas[0]);
        let common: CommonKeys = read(&file.only(&common_keys)?, lab)?;
        let others =
            Vec::from_iter(file.entries()?.iter().filter(|it| !common_keys.contains(&&*it.name)));
        // An LKP host file has no `kind`.
        let kind = match &common.kind {
            Some(_) => file.at("kind").choice("kind", &KINDS.map(|it| (it.name, it)))?,
            None if common.local_run => Kind::of::<Local>("local"),
            None if common.arch_in_model().is_some() => Kind::of::<QemuKeys>("qemu"),
            None if common.nr_cpu.is_some() && others.iter().all(|it| it.value.is_null()) => {
                Kind::of::<Described>("none")
            }
            None => return Err(file.error("`kind` is missing")),
        };
        let schema = (kind.schema)();
        if let Some(other) = others.iter().find(|it| !keys_of(&schema).contains(&&*it.name)) {
            let problem = format!("`{}` does not apply to this kind of machine", other.name);
            return Err(other.key.error(problem));
        }
        (kind.read)(name, kind, common, &file, lab)
    }
}

fn read_as<K: KindKeys>(
    name: &str,
    kind: Kind,
    common: CommonKeys,
    file: &Node,
    lab: &Path,
) -> Result<Machine> {
    let own: K = read(&file.only(&keys_of(&(kind.schema)()))?, lab)?;
    let (access, is_guest) = (K::ACCESS, K::ACCESS == Access::Guest);
    let arch = common.arch();
    if access == Access::Host && !arch.is_native() {
        return Err(file
            .at("arch")
            .error(format!("a `local` machine is this host, which is not {arch}")));
    }
    let own_cpus = || std::thread::available_parallelism().map_or(1, |cpus| cpus.get() as u64);
    let nr_cpu =
        common.nr_cpu.unwrap_or_else(|| if access == Access::Host { own_cpus() } else { 1 });
    if is_guest && !nr_cpu.is_multiple_of(common.nr_node) {
        return file.at("nr_node").parse(|_| Err(NODES));
    }
    // As the file counts them, or else as many as it lists.
    let disks = |counted: Option<u64>, listed: &Option<Vec<String>>| {
        let listed = listed.as_ref().map(|it| it.join(" ").split_whitespace().count() as u64);
        counted.or(listed).unwrap_or(if is_guest { GUEST_DISKS } else { 0 })
    };
    let hardware = Hardware {
        access,
        nr_cpu,
        nr_node: common.nr_node,
        memory: common.memory.or(is_guest.then_some(1 << 30)),
        nr_hdd: disks(common.nr_hdd_partitions, &common.hdd_partitions),
        nr_ssd: disks(common.nr_ssd_partitions, &common.ssd_partitions),
        nr_kept: disks(None, &common.kept_partitions),
        disk_size: own.disk_size(),
    };
    let driver = own.into_driver(&common, file, lab)?;
    let mut build = common
        .build
        .with_drivers(common.need_kconfig_hw.as_ref().filter(|_| !is_guest))?
        .for_arch(arch);
    if access == Access::Enrolled {
        build = build.for_hardware(driver.modules().to_vec());
    }
    // LKP's line for starting a guest says nothing of the one that we start.
    let model = common.brand.or(common.model).filter(|it| !it.starts_with("qemu-system-"));
    let is_remote = matches!(access, Access::Enrolled | Access::Scripts);
    let mut machine = Machine {
        name: name.to_owned(),
        arch,
        hardware,
        build,
        smp: common.smp,
        kind: kind.name,
        driver,
        untrusted: common.untrusted,
        model: model.as_deref().map(one_line),
        timeout: common.timeout.unwrap_or(Duration::from_secs(if is_remote { 600 } else { 60 })),
    };
    if machine.counts_sharing() {
        machine.build = machine.build.for_sharing();
    }
    Ok(machine)
}
