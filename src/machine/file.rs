//! A machine's file: LKP's host keys, a `kind`, and that kind's own keys.

use std::path::Path;
use std::time::Duration;

use super::command::Scripts;
use super::qemu::{Acceleration, Qemu};
use super::{Kind, Machine};
use crate::build::BuildSettings;
use crate::error::Result;
use crate::process::Script;
use crate::text::{self, units};
use crate::yaml::{self, Fields, Node, Source};

const COMMON_KEYS: [&str; 7] = ["kind", "nr_cpu", "memory", "model", "brand", "build", "timeout"];
const QEMU_KEYS: [&str; 4] = ["clock", "icount_shift", "accelerator", "kernel_cmdline_hw"];
const COMMAND_KEYS: [&str; 3] = ["boot", "run", "kernel_cmdline_hw"];

/// LKP's keys for hardware that exists already. They describe it, and ask nothing of us.
const HARDWARE_KEYS: [&str; 14] = [
    "nr_node",
    "hdd_partitions",
    "ssd_partitions",
    "nr_hdd_partitions",
    "nr_ssd_partitions",
    "swap_partitions",
    "rootfs_partition",
    "ucode",
    "bios_version",
    "cpu_info",
    "netconsole_port",
    "ssh_base_port",
    "need_kconfig_hw",
    "local_run",
];

#[derive(Clone, Copy, PartialEq)]
enum KindName {
    Qemu,
    Local,
    Command,
}

impl Machine {
    pub fn read(name: &str, source: Source, lab: &Path) -> Result<Self> {
        let document = yaml::single_document(source)?;
        let any_kind = [&COMMON_KEYS[..], &QEMU_KEYS, &COMMAND_KEYS, &HARDWARE_KEYS].concat();
        let fields = Fields::of(&document, &any_kind)?;
        let kinds =
            [("qemu", KindName::Qemu), ("local", KindName::Local), ("command", KindName::Command)];
        let kind = fields.required("kind")?.choice("kind", &kinds)?;
        refuse_keys_of_other_kinds(&document, kind)?;

        let cmdline = fields.optional("kernel_cmdline_hw", Node::string)?.unwrap_or_default();
        let cpus = std::thread::available_parallelism().map_or(1, |cpus| cpus.get() as u64);
        let (kind, default_cpus, default_memory, default_timeout) = match kind {
            KindName::Qemu => (Kind::Qemu(read_qemu(&fields, cmdline)?), 1, Some(1 << 30), 60),
            KindName::Local => (Kind::Local, cpus, None, 60),
            KindName::Command => {
                let scripts = Scripts {
                    boot: fields.optional("boot", |node| Script::read(node, lab))?,
                    run: Script::read(fields.required("run")?, lab)?,
                    cmdline,
                    lab: lab.to_owned(),
                };
                (Kind::Command(scripts), 1, None, 600)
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
        let timeout = fields.optional("timeout", |node| node.parse(units::duration))?;
        Ok(Self {
            name: name.to_owned(),
            nr_cpu: nr_cpu.unwrap_or(default_cpus),
            memory: memory.or(default_memory),
            build: BuildSettings::read(&fields, lab)?,
            kind,
            model: model.map(text::one_line),
            timeout: timeout.unwrap_or(Duration::from_secs(default_timeout)),
        })
    }
}

fn refuse_keys_of_other_kinds(document: &Node, kind: KindName) -> Result<()> {
    let own = match kind {
        KindName::Qemu => [&COMMON_KEYS[..], &QEMU_KEYS].concat(),
        KindName::Local => [&COMMON_KEYS[..], &HARDWARE_KEYS].concat(),
        KindName::Command => [&COMMON_KEYS[..], &COMMAND_KEYS, &HARDWARE_KEYS].concat(),
    };
    match document.entries()?.iter().find(|entry| !own.contains(&entry.name.as_str())) {
        Some(entry) => {
            Err(entry.key.error(format!("`{}` does not apply to this kind of machine", entry.name)))
        }
        None => Ok(()),
    }
}

fn read_qemu(fields: &Fields, cmdline: String) -> Result<Qemu> {
    let counted = fields
        .optional("clock", |node| node.choice("clock", &[("counted", true), ("real", false)]))?
        .unwrap_or(false);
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
    Ok(Qemu {
        acceleration: if counted {
            Acceleration::Tcg
        } else {
            acceleration.unwrap_or(Acceleration::Auto)
        },
        shift: counted.then_some(shift.unwrap_or(4)),
        cmdline,
    })
}
