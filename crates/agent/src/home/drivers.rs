//! The modules and the firmware that the machine's devices use.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::command::run;
use crate::files::{matching, name_of, text_of};
use crate::wire::Pairs;

/// In the order in which the kernel looks.
const FIRMWARE: [&str; 2] = ["/lib/firmware/updates", "/lib/firmware"];

/// From the device's own up to that of its bus.
fn modules_of(device: &Path) -> impl Iterator<Item = String> {
    device
        .ancestors()
        .filter_map(|it| it.join("driver/module").canonicalize().ok())
        .map(|it| name_of(&it))
}

fn holders_of(module: &str) -> Vec<String> {
    matching(&format!("/sys/module/{module}/holders/*")).iter().map(|it| name_of(it)).collect()
}

pub fn of<'a>(card: Option<&'a Path>, disks: impl Iterator<Item = &'a Path>) -> Vec<String> {
    let mut all: BTreeSet<String> = card.into_iter().chain(disks).flat_map(modules_of).collect();
    if let Some(card) = card {
        // Some cards are driven by a core module and one for Ethernet.
        all.extend(modules_of(card).take(1).flat_map(|it| holders_of(&it)));
        let phys = matching(&format!("{}/net/*/phydev", card.display()));
        all.extend(phys.iter().flat_map(|it| modules_of(it).take(1)));
    }
    let frequency =
        text_of("/sys/devices/system/cpu/cpufreq/policy0/scaling_driver").replace('-', "_");
    all.extend(
        Some(frequency).filter(|it| Path::new(&format!("/sys/module/{it}/initstate")).exists()),
    );
    all.into_iter().collect()
}

/// Unpacked, since the kernel under test may lack the decompressor.
pub fn firmware(name: &str) -> Option<Vec<u8>> {
    let path = firmware_path(name)?;
    let unpack = |program: &str| run(&[program, "-dc", "--", path.to_str()?]).ok();
    match path.extension().filter(|_| !path.ends_with(name)).and_then(|it| it.to_str()) {
        Some("xz") => unpack("xz"),
        Some(_) => unpack("zstd"),
        None => fs::read(&path).ok(),
    }
}

fn firmware_path(name: &str) -> Option<PathBuf> {
    let paths = ["", ".zst", ".xz"]
        .into_iter()
        .flat_map(|end| FIRMWARE.map(|it| format!("{it}/{name}{end}")));
    paths.map(PathBuf::from).find(|path| path.is_file())
}

pub fn firmware_names(drivers: &[String]) -> Vec<String> {
    let lists = drivers.iter().filter_map(|it| run(&["modinfo", "-F", "firmware", it]).ok());
    let lists = String::from_utf8_lossy(&lists.flatten().collect::<Vec<u8>>()).into_owned();
    lists.lines().filter(|name| firmware_path(name).is_some()).map(str::to_owned).collect()
}

/// `image`, and `modules/FILE` for the drivers and for what they rest on.
pub fn own_kernel(release: &str, drivers: &[String]) -> Pairs<Vec<u8>> {
    let loaded: Vec<String> = matching("/sys/module/*").iter().map(|it| name_of(it)).collect();
    let mut needed = drivers.to_vec();
    while let Some(more) = loaded
        .iter()
        .find(|it| !needed.contains(it) && holders_of(it).iter().any(|own| needed.contains(own)))
    {
        needed.push(more.clone());
    }
    let images = [format!("/boot/vmlinuz-{release}"), format!("/lib/modules/{release}/vmlinuz")];
    let image = images.iter().find_map(|path| fs::read(path).ok());
    let mut files = Vec::from_iter(image.map(|bytes| ("image".to_owned(), bytes)));
    let mut open = vec![PathBuf::from(format!("/lib/modules/{release}"))];
    while let Some(directory) = open.pop() {
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            let name = name_of(&entry.path());
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                open.push(entry.path());
            } else if name
                .split_once(".ko")
                .is_some_and(|it| needed.contains(&it.0.replace('-', "_")))
            {
                files
                    .extend(fs::read(entry.path()).map(|bytes| (format!("modules/{name}"), bytes)));
            }
        }
    }
    files
}
