//! Describes the machine.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::command::run;
use super::{drivers, grub, kexec, network};
use crate::block::Block;
use crate::files::{matching, name_of, text_of};
use crate::snapshot::snapshot;
use crate::wire::{self, Disk, Probe};

/// `connection` is `$SSH_CONNECTION`. Each of `wanted` is `config`, `kernel` for the home's own image
/// and drivers, or `firmware/NAME`. What the last boot left in the boot loader is removed.
pub fn probe(connection: &str, wanted: &[&str]) -> io::Result<()> {
    grub::tidy()?;
    let (seen, release) = (snapshot(), text_of("/proc/sys/kernel/osrelease"));
    let fact = |name: &str| seen.iter().find(|it| it.0 == name).map_or("", |it| &it.1);
    let is_console = |word: &&str| {
        ["console=", "earlyprintk=", "earlycon"].iter().any(|it| word.starts_with(it))
    };
    let (network, blocks) = (network::of(connection), named_blocks());
    let card = network.as_ref().ok().map(|it| Path::new(&it.device));
    let drivers = drivers::of(card, blocks.iter().map(|it| it.0.disk()));

    let mut files = Vec::new();
    for &name in wanted {
        match name {
            "config" => files.extend(config_of(&release).map(|bytes| (name.to_owned(), bytes))),
            "kernel" => files.extend(drivers::own_kernel(&release, &drivers)),
            _ => files.extend(
                name.strip_prefix("firmware/")
                    .and_then(drivers::firmware)
                    .map(|it| (name.to_owned(), it)),
            ),
        }
    }
    let probe = Probe {
        boot_id: text_of("/proc/sys/kernel/random/boot_id"),
        processor: fact("cpu").to_owned(),
        nr_cpu: text_of("/proc/cpuinfo").lines().filter(|it| it.starts_with("processor")).count()
            as u64,
        nr_node: matching("/sys/devices/system/node/node*").len().max(1) as u64,
        memory: fact("memory").trim_end_matches(" kB").parse().unwrap_or(0) << 10,
        consoles: fact("cmdline").split(' ').filter(is_console).map(str::to_owned).collect(),
        disks: blocks.into_iter().map(disk_of).collect(),
        firmware: drivers::firmware_names(&drivers),
        network_obstacle: network.as_ref().err().map(ToString::to_string),
        network: network.unwrap_or_default(),
        kexec_obstacle: kexec::obstacle(),
        grub_obstacle: grub::obstacle(),
        release,
        drivers,
        files,
    };
    // A login script may have printed something without a line end.
    write!(io::stdout(), "\n{}", wire::encode(&probe))
}

fn config_of(release: &str) -> Option<Vec<u8>> {
    let installed = [format!("/boot/config-{release}"), format!("/lib/modules/{release}/config")];
    installed
        .iter()
        .find_map(|path| fs::read(path).ok())
        .or_else(|| run(&["gzip", "-dc", "/proc/config.gz"]).ok())
}

fn named_blocks() -> Vec<(Block, Vec<String>)> {
    let ids: Vec<PathBuf> = matching("/dev/disk/by-id/*");
    let named = |block: Block| {
        let own = ids.iter().filter(|id| id.canonicalize().is_ok_and(|node| node == block.node()));
        let own: Vec<String> = own.map(|id| id.display().to_string()).collect();
        (!own.is_empty()).then_some((block, own))
    };
    Block::all().into_iter().filter_map(named).collect()
}

fn disk_of((block, ids): (Block, Vec<String>)) -> Disk {
    let parts: Vec<Block> =
        Block::all().into_iter().filter(|it| it.0.starts_with(&block.0)).collect();
    let is_its = |source: &str| {
        Path::new(source).canonicalize().is_ok_and(|it| parts.iter().any(|own| own.node() == it))
    };
    let (mounts, swaps) = (text_of("/proc/mounts"), text_of("/proc/swaps"));
    let mount = mounts.lines().filter_map(|line| line.split_once(' ')).find(|it| is_its(it.0));
    let holder =
        parts.iter().find_map(|it| matching(&format!("{}/holders/*", it.0.display())).pop());
    let busy = match (mount, holder) {
        (Some((_, rest)), _) => {
            Some(format!("mounted on {}", rest.split(' ').next().unwrap_or_default()))
        }
        (_, Some(holder)) => Some(format!("part of {}", name_of(&holder))),
        _ if swaps.lines().filter_map(|line| line.split(' ').next()).any(is_its) => {
            Some("in use as swap".to_owned())
        }
        _ => block.claim(false).err().map(|cause| format!("in use ({cause})")),
    };
    let is_rotational = text_of(block.disk().join("queue/rotational")) == "1";
    Disk { ids, identity: block.identity(), size: block.size(), is_rotational, busy }
}
