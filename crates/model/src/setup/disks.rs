//! `disk`, `md` and `swap`: which devices a case gets, and what is made of them.

use slowhound_agent::wire::{Action, KEPT, LISTED_DISK};

use super::file_systems::CHECKSUMS;
use super::preparation::{Access, Devices, Hardware, Preparation, Prepared};
use crate::suite::Params;
use crate::text::format;
use crate::text::units::{self, Parsed};

pub const VIRTIO: [&str; 2] = ["virtio_pci", "virtio_blk"];
pub const PMEM: [&str; 2] = ["nd_e820", "nd_pmem"];
pub const RAID: [&str; 3] = ["raid0", "raid1", "raid456"];

const ARRAY: &str = "/dev/md0";

/// A guest's disks go by letter.
const MAX_DISKS: u64 = 24;

#[derive(Clone, Copy, PartialEq)]
enum Medium {
    Hdd,
    Ssd,
    /// With the size of each.
    Ram(u64),
    Persistent,
    Unsupported,
}

pub fn check(text: &str) -> Parsed<()> {
    parse(text).map(drop).ok_or("disks such as 1SSD, 2HDD, 4BRD_12G or 1pmem")
}

fn parse(text: &str) -> Option<(u64, Medium)> {
    let text = text.to_lowercase();
    let (count, medium) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    let medium = match medium.trim_start() {
        "hdd" => Medium::Hdd,
        "ssd" => Medium::Ssd,
        "pmem" => Medium::Persistent,
        "brd" => Medium::Ram(1 << 30),
        "srd" | "scsi_ram" => return Some((1, Medium::Unsupported)),
        other => {
            Medium::Ram(units::size(other.strip_prefix("brd_")?).ok().filter(|&it| it >= 1 << 20)?)
        }
    };
    Some((units::count(count).ok()?, medium))
}

pub fn check_level(text: &str) -> Parsed<()> {
    level_of(text).map(drop).ok_or("RAID0, RAID1, RAID5, RAID6, JBOD, or BRAID0 and so on")
}

/// Whether btrfs makes it, and the level with the fewest disks that it takes.
fn level_of(text: &str) -> Option<(bool, (&'static str, usize))> {
    let text = text.to_lowercase();
    let name = text.strip_prefix('b').filter(|rest| rest.starts_with("raid"));
    let levels = [("jbod", 1), ("raid0", 2), ("raid1", 2), ("raid5", 3), ("raid6", 4)];
    Some((name.is_some(), levels.into_iter().find(|level| level.0 == name.unwrap_or(&text))?))
}

impl Preparation {
    pub(super) fn add_storage(&mut self, setup: &Params, hardware: &Hardware) -> Prepared {
        let counted = [
            ("nr_hdd", Medium::Hdd),
            ("nr_ssd", Medium::Ssd),
            ("nr_brd", Medium::Ram(1 << 30)),
            ("nr_pmem", Medium::Persistent),
        ];
        let counted =
            counted.into_iter().filter_map(|(key, medium)| Some((setup.count(key)?, medium)));
        let mut devices = Devices { paths: Vec::new(), bytes: Some(0), btrfs_level: None };
        // What fails here should not be blamed on the room in memory as well.
        let in_memory = self.room.take();
        let is_kept = setup.flag("format") == Some(false);
        if is_kept && ["md", "raid_level", "swap", "mkfs"].iter().any(|it| setup.text(it).is_some())
        {
            return Err("`format: n` leaves no disk for `md`, `swap` or `mkfs`".to_owned());
        } else if is_kept && setup.text("fs").is_none() {
            return Err("`format` needs an `fs`".to_owned());
        }
        for (count, medium) in setup.text("disk").and_then(parse).into_iter().chain(counted) {
            if count > MAX_DISKS {
                return Err(format!("a case can have at most {MAX_DISKS} disks"));
            }
            let (paths, bytes) = self.attach(count, medium, is_kept, hardware)?;
            self.changes
                .extend(paths.iter().map(|path| Action::Await { path: path.clone(), text: None }));
            let is_played =
                matches!(medium, Medium::Hdd | Medium::Ssd) && hardware.access != Access::Enrolled;
            for path in paths.iter().filter(|_| is_played) {
                let rotational =
                    format!("/sys/block/{}/queue/rotational", path.trim_start_matches("/dev/"));
                self.set(&rotational, if medium == Medium::Hdd { "1" } else { "0" });
            }
            devices.paths.extend(paths);
            devices.bytes = devices.bytes.zip(bytes).map(|(known, more)| known + more);
        }
        if let Some(level) = setup.text("raid_level").or(setup.text("md")).and_then(level_of) {
            self.join(&mut devices, level, setup.count("raid_chunk").unwrap_or(256))?;
        }
        if setup.text("swap").is_some_and(units::flag) {
            self.swap_to(&std::mem::take(&mut devices.paths), setup)?;
        }
        self.room = in_memory;
        self.add_file_system(setup, devices)
    }

    fn attach(
        &mut self,
        count: u64,
        medium: Medium,
        is_kept: bool,
        hardware: &Hardware,
    ) -> Prepared<(Vec<String>, Option<u64>)> {
        let numbered =
            |name: &str| (0..count).map(|number| format!("/dev/{name}{number}")).collect();
        match medium {
            Medium::Unsupported => Err("slowhound cannot honour a `disk` of scsi_debug".to_owned()),
            Medium::Hdd | Medium::Ssd => {
                let (name, has) = match medium {
                    // Any other machine's disks start blank, and so have nothing to keep.
                    _ if is_kept && hardware.access == Access::Enrolled => (KEPT, hardware.nr_kept),
                    Medium::Hdd => ("HDD", hardware.nr_hdd),
                    _ => ("SSD", hardware.nr_ssd),
                };
                if name == KEPT && count > has {
                    return Err(format!("with `format: n`, it needs {count} of `kept_partitions`"));
                }
                if count > has || self.outfit.disks + count > MAX_DISKS {
                    let needed = format::count(count as usize, name);
                    return Err(format!("it needs {needed}, and the machine has {has}"));
                }
                if hardware.access == Access::Enrolled {
                    let (name, taken) = (name.to_lowercase(), &mut self.outfit.listed_disks);
                    let first = taken.iter().filter(|it| it.starts_with(&name)).count() as u64;
                    if first + count > has {
                        return Err(format!("it needs more than the machine's {has} {name}"));
                    }
                    let names = (first..first + count).map(|it| format!("{name}{it}"));
                    taken.extend(names.clone());
                    return Ok((names.map(|it| format!("{LISTED_DISK}{it}")).collect(), None));
                }
                self.need_modules(&VIRTIO);
                let letters = ('a'..='z').skip(self.outfit.disks as usize).take(count as usize);
                self.outfit.disks += count;
                let paths = letters.map(|letter| format!("/dev/vd{letter}")).collect();
                Ok((paths, hardware.disk_size.map(|size| size * count)))
            }
            Medium::Ram(size) => {
                self.need_modules(&["brd"]);
                self.outfit
                    .arguments
                    .extend([format!("brd.rd_nr={count}"), format!("brd.rd_size={}", size >> 10)]);
                self.outfit.is_exclusive = true;
                // They take memory only for what is written, and never give it back.
                let room = hardware.memory.map_or(u64::MAX, |memory| memory / 2);
                Ok((numbered("ram"), Some(size.saturating_mul(count).min(room))))
            }
            Medium::Persistent => {
                self.need_modules(&PMEM);
                Ok((numbered("pmem"), self.reserve(count, hardware)?))
            }
        }
    }

    /// Persistent memory is what `memmap` sets aside. A guest whose job has none gets a quarter of
    /// its low memory.
    fn reserve(&mut self, count: u64, hardware: &Hardware) -> Prepared<Option<u64>> {
        let regions = self.outfit.arguments.iter().filter_map(|argument| region_in(argument));
        let sizes: Vec<u64> = regions.map(|region| region.0).take(count as usize).collect();
        match (hardware.memory, hardware.access) {
            _ if sizes.len() as u64 == count => Ok(Some(sizes.iter().sum())),
            (Some(memory), Access::Guest) if sizes.is_empty() => {
                // Regions that touch would become one.
                let (low, gap) = (memory.min(3 << 30) >> 20, 128);
                let size = (low / 4 / count / gap).max(1) * gap;
                let starts = (0..count).map(|number| low / 2 / gap * gap + number * (size + gap));
                if starts.clone().any(|start| start + size >= low) {
                    return Err(format!("the machine's memory is too small for {count} pmem"));
                }
                self.outfit
                    .arguments
                    .extend(starts.map(|start| format!("memmap={size}M!{start}M")));
                Ok(Some((size * count) << 20))
            }
            _ => {
                Err(format!("it needs a `memmap` under `boot_params` for each of its {count} pmem"))
            }
        }
    }

    fn join(
        &mut self,
        devices: &mut Devices,
        (is_btrfs, (level, fewest)): (bool, (&str, usize)),
        chunk: u64,
    ) -> Prepared {
        let count = devices.paths.len();
        if count < fewest {
            return Err(format!("{level} needs {fewest} disks, and the case has {count}"));
        }
        let holding_data = if level == "raid1" { 1 } else { count - fewest.saturating_sub(2) };
        devices.bytes = devices.bytes.map(|bytes| bytes / count as u64 * holding_data as u64);
        if is_btrfs {
            devices.btrfs_level = Some(level.to_owned());
        } else if level != "jbod" {
            self.need_modules(&[if fewest > 2 { "raid456" } else { level }]);
            self.need_modules(&CHECKSUMS);
            let chunk = if level == "raid1" { String::new() } else { format!("--chunk={chunk}") };
            let launch = self.tool(&format!(
                "mdadm --create {ARRAY} --run --force --assume-clean --level={level} {chunk} --raid-devices={count} {}",
                devices.paths.join(" ")
            ));
            let undo = Some(self.tool(&format!("mdadm --stop {ARRAY}")));
            let words = ["md0", "active", level].map(str::to_owned).into();
            self.changes.extend([
                Action::Run { launch, undo },
                Action::Expect { path: "/proc/mdstat".to_owned(), words },
            ]);
            devices.paths = vec![ARRAY.to_owned()];
        }
        Ok(())
    }

    fn swap_to(&mut self, devices: &[String], setup: &Params) -> Prepared {
        if devices.is_empty() {
            return Err("`swap` needs a `disk`".to_owned());
        }
        let priority = setup.text("priority").and_then(|text| text.parse().ok());
        for device in devices {
            self.run(&format!("mkswap -f {device}"));
            self.changes.push(Action::Swap { device: device.clone(), priority });
        }
        if let Some(is_on) = setup.flag("vma_swap_readahead") {
            self.set("/sys/kernel/mm/swap/vma_ra_enabled", &is_on.to_string());
        }
        Ok(())
    }
}

/// Of `memmap=4G!12G`, the size and the start.
pub fn region_in(argument: &str) -> Option<(u64, u64)> {
    let (size, start) = argument.strip_prefix("memmap=")?.split_once('!')?;
    Some((units::size(size).ok()?, units::size(start).ok()?))
}
