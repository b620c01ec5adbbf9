//! A machine's file: LKP's host keys, a `kind`, and that kind's own keys.

use std::path::Path;
use std::time::Duration;

use slowhound_model::arch;
use slowhound_model::error::{Error, Result};
use slowhound_model::setup::{Access, Hardware};
use slowhound_model::text::{self, units};
use slowhound_model::yaml::{self, Block, Fields, Node, Source};
use slowhound_os::process::LabScript;

use super::command::{Clock, Scripts};
use super::keys::{self, MACHINE_KEYS};
use super::qemu::{Acceleration, Qemu};
use super::ssh::Ssh;
use super::{Kind, Machine};
use crate::build::BuildSettings;

/// A guest's disks are sparse files that last for one boot, so they cost only what is written.
const GUEST_DISKS: u64 = 12;
pub const GUEST_DISK_SIZE: u64 = 8 << 30;

#[derive(Clone, Copy, PartialEq)]
enum KindName {
    Qemu,
    Ssh,
    Local,
    Command,
    Described,
}

impl Machine {
    pub fn read(name: &str, source: Source, lab: &Path) -> Result<Self> {
        let document = yaml::single_document(source)?;
        let fields = Fields::of(&document, &Block::names_in(&MACHINE_KEYS))?;
        let kinds = [
            ("qemu", KindName::Qemu),
            ("ssh", KindName::Ssh),
            ("local", KindName::Local),
            ("command", KindName::Command),
        ];
        let kind = match fields.get("kind") {
            Some(kind) => kind.choice("kind", &kinds)?,
            None => kind_of_host_file(&fields)?,
        };
        refuse_keys_of_other_kinds(&document, kind)?;

        let cmdline = fields.optional("kernel_cmdline_hw", Node::string)?.unwrap_or_default();
        let passed = LabScript::read_passed(&fields)?.unwrap_or_default();
        let script = |node: &Node| Ok(LabScript::read(node, lab)?.passing(&passed));
        let cpus = std::thread::available_parallelism().map_or(1, |cpus| cpus.get() as u64);
        let (kind, default_cpus, default_memory, default_timeout) = match kind {
            KindName::Qemu => (Kind::Qemu(read_qemu(&fields, cmdline)?), 1, Some(1 << 30), 60),
            KindName::Ssh => {
                (Kind::Ssh(Box::new(Ssh::read(&fields, cmdline, lab, &passed)?)), 1, None, 600)
            }
            KindName::Local => (Kind::Local, cpus, None, 60),
            KindName::Described => (Kind::Described, 1, None, 60),
            KindName::Command => {
                let scripts = Scripts {
                    boot: fields.optional("boot", script)?,
                    run: script(fields.required("run")?)?,
                    is_on_host: fields.flag("on_host")?.unwrap_or(false),
                    clock: fields
                        .optional("clock", |node| node.choice("clock", &Clock::NAMED))?
                        .unwrap_or(Clock::Real),
                    cmdline,
                    lab: lab.to_owned(),
                };
                (Kind::Command(Box::new(scripts)), 1, None, 600)
            }
        };
        let nr_cpu = fields.optional("nr_cpu", |node| {
            let within_reason = |text: &str| units::count(text).ok().filter(|&cpus| cpus <= 8192);
            node.parse(|text| within_reason(text).ok_or("a number of CPUs from 1 to 8192"))
        })?;
        let memory = fields.optional("memory", |node| {
            let enough = |text: &str| units::size(text).ok().filter(|&bytes| bytes >= 32 << 20);
            node.parse(|text| {
                enough(text).ok_or("at least 32M, with its unit, such as 512M or 16G")
            })
        })?;
        let model = fields.get("brand").or(fields.get("model")).map(Node::text).transpose()?;
        // LKP's line for starting a guest says nothing of the one that we start.
        let model = model.filter(|model| !model.starts_with("qemu-system-"));
        let (nr_cpu, is_guest) = (nr_cpu.unwrap_or(default_cpus), matches!(kind, Kind::Qemu(_)));
        let nr_node = fields.optional("nr_node", |node| {
            let fits = |nodes: &u64| *nodes <= 64 && (!is_guest || nr_cpu.is_multiple_of(*nodes));
            node.parse(|text| {
                units::count(text)
                    .ok()
                    .filter(fits)
                    .ok_or("up to 64 nodes, which share the CPUs equally")
            })
        })?;
        let disk_size = fields.optional("disk_size", |node| {
            let enough = |text: &str| {
                units::size(text).ok().filter(|bytes| (16 << 20..=1 << 43).contains(bytes))
            };
            node.parse(|text| enough(text).ok_or("a size from 16M to 8T"))
        })?;
        let disks = |medium: &str| {
            Ok::<_, Error>(count_disks(&fields, medium)?.unwrap_or(if is_guest {
                GUEST_DISKS
            } else {
                0
            }))
        };
        let hardware = Hardware {
            access: match kind {
                Kind::Qemu(_) => Access::Guest,
                Kind::Ssh(_) => Access::Enrolled,
                Kind::Local => Access::Host,
                Kind::Command(_) => Access::Scripts,
                Kind::Described => Access::Described,
            },
            nr_cpu,
            nr_node: nr_node.unwrap_or(1),
            memory: memory.or(default_memory),
            nr_hdd: disks("hdd")?,
            nr_ssd: disks("ssd")?,
            disk_size: disk_size.or(is_guest.then_some(GUEST_DISK_SIZE)),
        };
        let timeout = fields.optional("timeout", |node| node.parse(units::duration))?;
        let mut build = BuildSettings::read(&fields, lab)?
            .with_drivers(fields.get("need_kconfig_hw").filter(|_| !is_guest))?;
        if let Kind::Ssh(ssh) = &kind {
            build = build.for_hardware(ssh.drivers.clone());
        }
        Ok(Self {
            name: name.to_owned(),
            hardware,
            build,
            kind,
            untrusted: fields.flag("untrusted")?,
            model: model.map(text::one_line),
            timeout: timeout.unwrap_or(Duration::from_secs(default_timeout)),
        })
    }
}

fn kind_of_host_file(fields: &Fields) -> Result<KindName> {
    let model = fields.optional("model", Node::text)?.unwrap_or_default();
    if fields.flag("local_run")? == Some(true) {
        Ok(KindName::Local)
    } else if model.starts_with(arch::QEMU) {
        Ok(KindName::Qemu)
    } else if fields.get("nr_cpu").is_some()
        && Block::names_in(&[&keys::COMMAND, &keys::QEMU, &keys::SSH])
            .iter()
            .all(|key| fields.get(key).is_none())
    {
        Ok(KindName::Described)
    } else {
        fields.required("kind").map(|_| KindName::Described)
    }
}

/// As the file counts them, or else as many as it lists.
fn count_disks(fields: &Fields, medium: &str) -> Result<Option<u64>> {
    let counted = fields.optional(&format!("nr_{medium}_partitions"), |node| {
        node.parse(|text| text.parse::<u16>().map(u64::from).map_err(|_| "a number of disks"))
    })?;
    let listed = fields.list(&format!("{medium}_partitions"), |node| {
        Ok(node.text()?.split_whitespace().count() as u64)
    })?;
    Ok(counted.or(listed.map(|counts| counts.iter().sum())))
}

fn refuse_keys_of_other_kinds(document: &Node, kind: KindName) -> Result<()> {
    let own: &[&Block] = match kind {
        KindName::Qemu => &[&keys::QEMU],
        KindName::Ssh => &[&keys::SSH],
        KindName::Command => &[&keys::COMMAND],
        KindName::Local | KindName::Described => &[],
    };
    let own = Block::names_in(&[&[&keys::COMMON, &keys::HARDWARE], own].concat());
    match document.entries()?.iter().find(|entry| !own.contains(&entry.name.as_str())) {
        Some(entry) => {
            Err(entry.key.error(format!("`{}` does not apply to this kind of machine", entry.name)))
        }
        None => Ok(()),
    }
}

fn is_counted(fields: &Fields) -> Result<bool> {
    let read = |node: &Node| node.choice("clock", &[("counted", true), ("real", false)]);
    Ok(fields.optional("clock", read)?.unwrap_or(false))
}

fn read_qemu(fields: &Fields, cmdline: String) -> Result<Qemu> {
    let counted = is_counted(fields)?;
    let shift = fields.optional("icount_shift", |node| {
        if !counted {
            return Err(node.error("`icount_shift` needs `clock: counted`"));
        }
        node.parse(|text| text.parse().ok().filter(|&shift| shift <= 10).ok_or("0 to 10"))
    })?;
    // One thread would run the CPUs in turn, and count one's spinning while it waits for another.
    if let Some(cpus) = fields.get("nr_cpu").filter(|_| counted)
        && cpus.parse(units::count)? > 1
    {
        return Err(cpus.error("a counted machine has one CPU"));
    }
    let acceleration = fields.optional("accelerator", |node| {
        let choices =
            [("auto", Acceleration::Auto), ("kvm", Acceleration::Kvm), ("tcg", Acceleration::Tcg)];
        match node.choice("accelerator", &choices)? {
            Acceleration::Kvm if counted => Err(node.error("KVM cannot count instructions")),
            chosen => Ok(chosen),
        }
    })?;
    let feature = |node: &Node| {
        node.parse(|text| {
            let is_name = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
            let name = Some(text).filter(|it| !it.is_empty() && it.chars().all(is_name));
            name.map(str::to_owned).ok_or("one of QEMU's names for a CPU feature, such as avx2")
        })
    };
    Ok(Qemu {
        acceleration: if counted {
            Acceleration::Tcg
        } else {
            acceleration.unwrap_or(Acceleration::Auto)
        },
        shift: counted.then_some(shift.unwrap_or(4)),
        cpu_features: fields.list("cpu_features", feature)?.unwrap_or_default(),
        cmdline,
    })
}
