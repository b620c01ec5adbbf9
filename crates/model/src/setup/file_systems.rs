//! `fs`: a fresh file system on each device, made with LKP's options.

use slowhound_agent::wire::{KEPT, LISTED_DISK};

use super::preparation::{Devices, Preparation, Prepared};
use crate::suite::Params;

/// Each with its command, and its own mount options. Nothing is left for the background to do.
pub const KINDS: [(&str, &str, &str); 6] = [
    ("ext4", "mkfs.ext4 -q -F -E lazy_itable_init=0,lazy_journal_init=0", ""),
    ("ext3", "mkfs.ext3 -q -F -E lazy_itable_init=0,lazy_journal_init=0", ""),
    ("ext2", "mkfs.ext2 -q -F -E lazy_itable_init=0", ""),
    ("xfs", "mkfs.xfs -q -f -mreflink=0", "inode64"),
    ("btrfs", "mkfs.btrfs -q -f", ""),
    ("f2fs", "mkfs.f2fs -q -f", ""),
];

/// File systems ask for these by an alias, which only modprobe would resolve.
pub const CHECKSUMS: [&str; 4] =
    ["crc32c_intel", "crc32c_generic", "crc32_pclmul", "crc32_generic"];

const MAX_TMPFS: u64 = 64;

impl Preparation {
    pub(super) fn add_file_system(&mut self, setup: &Params, devices: Devices) -> Prepared {
        let options = setup.text("mount_option").unwrap_or_default();
        let Some(name) = setup.text("fs") else {
            if !devices.paths.is_empty() {
                self.room = devices.bytes;
            }
            self.ground.devices = devices.paths;
            let idle =
                ["mount_option", "mkfs", "fs2"].into_iter().find(|key| setup.text(key).is_some());
            let idle = idle.or(devices.btrfs_level.map(|_| "md"));
            return idle.map_or(Ok(()), |key| Err(format!("`{key}` needs an `fs`")));
        };
        let mut targets = Vec::new();
        if let Some(&(kind, command, own)) = KINDS.iter().find(|kind| kind.0 == name) {
            self.room = devices.bytes.filter(|_| !devices.paths.is_empty());
            self.need_modules(&CHECKSUMS);
            // ext4's driver serves the older two, where they have none of their own.
            self.need_modules(&[kind, if kind.starts_with("ext") { "ext4" } else { kind }]);
            let command = format!("{command} {}", setup.text("mkfs").unwrap_or_default());
            let groups: Vec<(String, &[String])> = match &devices.btrfs_level {
                _ if devices.paths.is_empty() => {
                    return Err(format!("`fs: {kind}` needs a `disk`"));
                }
                Some(_) if kind != "btrfs" => {
                    return Err("a BRAID level needs `fs: btrfs`".to_owned());
                }
                Some(level) => vec![(format!("{command} -d {level}"), &devices.paths)],
                None => devices.paths.chunks(1).map(|one| (command.clone(), one)).collect(),
            };
            for (command, group) in groups {
                let is_kept = group[0].starts_with(&format!("{LISTED_DISK}{KEPT}"));
                if !is_kept {
                    self.run(&format!("{command} {}", group.join(" ")));
                }
                let mut target = group[0].replace("/dev/", "/fs/");
                let others: String =
                    group[1..].iter().map(|device| format!("device={device},")).collect();
                let options = format!("{others}{own},{options}");
                self.mount(&group[0], &target, kind, options.trim_matches(','));
                // The case touches nothing else there, and a crash may have left its files.
                if is_kept {
                    target += "/slowhound-scratch";
                    self.run(&format!("rm -rf {target}"));
                    self.run(&format!("mkdir {target}"));
                }
                targets.push(target);
            }
        } else if !devices.paths.is_empty() {
            return Err("`fs: tmpfs` would leave the case's `disk` unused".to_owned());
        } else {
            for number in 0..setup.count("nr_tmpfs").unwrap_or(1).min(MAX_TMPFS) {
                let target = targets.push_mut(format!("/fs/tmpfs{number}"));
                self.mount("tmpfs", target, "tmpfs", options);
            }
            self.room = self.room.filter(|_| !options.contains("size="));
        }
        if let Some(kind) = setup.text("fs2") {
            let options = setup.text("mount_option2").unwrap_or_default();
            targets = vec![self.export(&targets[0], kind, options)?];
        }
        self.directory = Some(targets.remove(0));
        self.ground.directories.extend(targets);
        Ok(())
    }
}
