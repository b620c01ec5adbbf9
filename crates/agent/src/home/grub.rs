//! Booting once by an entry that GRUB forgets as it starts it.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::command::run;
use super::kexec;
use crate::block::Block;
use crate::files::{name_of, text_of};
use crate::sys::{self, while_doing};

/// The entry's id, and its directory in GRUB's own.
const ENTRY: &str = "slowhound";

/// All that stays behind, in `custom.cfg`.
const HOOK: &str =
    "if [ -f ${prefix}/slowhound/entry.cfg ]; then source ${prefix}/slowhound/entry.cfg; fi";

/// Those in which GRUB can write its environment.
const WRITABLE: [&str; 5] = ["ext2", "ext3", "ext4", "xfs", "vfat"];

fn directory() -> Option<PathBuf> {
    ["/boot/grub", "/boot/grub2"]
        .map(PathBuf::from)
        .into_iter()
        .find(|it| it.join("grub.cfg").exists())
}

fn edit_environment(directory: &Path, words: [&str; 2]) -> io::Result<()> {
    let (tool, file) = (format!("{}-editenv", name_of(directory)), directory.join("grubenv"));
    run(&[&tool, &file.to_string_lossy(), words[0], words[1]]).map(drop)
}

/// What GRUB cannot write to, if its environment is on such a thing.
fn unwritable(directory: &Path) -> Option<String> {
    let file = directory.join("grubenv").canonicalize().unwrap_or(directory.to_owned());
    let mounts = text_of("/proc/mounts");
    let mounts = mounts.lines().map(|line| line.split(' ').collect::<Vec<_>>());
    let mount =
        mounts.filter(|it| it.len() > 2 && file.starts_with(it[1])).max_by_key(|it| it[1].len())?;
    if !WRITABLE.contains(&mount[2]) {
        return Some(mount[2].to_owned());
    }
    let device = fs::metadata(&file).ok()?.dev();
    let block = Block::all()
        .into_iter()
        .find(|it| fs::metadata(it.node()).is_ok_and(|node| node.rdev() == device))?;
    let layers = [("dm", "LVM or an encrypted disk"), ("md", "MD RAID")];
    layers.iter().find(|it| block.disk().join(it.0).exists()).map(|it| it.1.to_owned())
}

pub fn obstacle() -> Option<String> {
    let Some(directory) = directory() else {
        return Some(
            "it has no /boot/grub/grub.cfg, and GRUB is the only boot loader that slowhound drives"
                .to_owned(),
        );
    };
    let (menu, shown) = (text_of(directory.join("grub.cfg")), directory.display());
    if kexec::has_secure_boot() {
        Some("Secure Boot is on, so GRUB starts no unsigned kernel; turn Secure Boot off in the firmware".to_owned())
    } else if let Some(what) = unwritable(&directory) {
        Some(format!(
            "{shown} is on {what}, where GRUB cannot clear a one-shot entry, so a kernel that hangs would \
             be booted for ever; move /boot to a plain partition"
        ))
    } else {
        let lacking = ["next_entry", "custom.cfg"].into_iter().find(|word| !menu.contains(word))?;
        Some(format!(
            "{shown}/grub.cfg does not read {lacking}, so it cannot boot once; make it anew with grub-mkconfig"
        ))
    }
}

pub fn load(image: &[u8], initramfs: &[u8], cmdline: &str) -> io::Result<()> {
    let directory = directory().ok_or_else(|| io::Error::other("it has no GRUB"))?;
    let words =
        cmdline.split_whitespace().map(|word| format!(" '{}'", word.replace('\'', "'\\''")));
    let entry = format!(
        "menuentry '{ENTRY}' --id {ENTRY} {{\n  linux ${{prefix}}/{ENTRY}/image{}\n  initrd ${{prefix}}/{ENTRY}/initramfs\n}}\n",
        words.collect::<String>()
    );
    let (own, custom) = (directory.join(ENTRY), directory.join("custom.cfg"));
    fs::create_dir_all(&own)?;
    for (name, bytes) in
        [("image", image), ("initramfs", initramfs), ("entry.cfg", entry.as_bytes())]
    {
        let written = fs::write(own.join(name), bytes)
            .map_err(while_doing(&format!("writing to {}", own.display())));
        written.inspect_err(|_| _ = fs::remove_dir_all(&own))?;
    }
    if !text_of(&custom).contains(HOOK) {
        write!(fs::File::options().append(true).create(true).open(custom)?, "\n{HOOK}\n")?;
    }
    sys::sync();
    edit_environment(&directory, ["set", &format!("next_entry={ENTRY}")])
}

/// The files would fill `/boot`, and an entry that was never started would start some other day.
pub fn tidy() -> io::Result<()> {
    let Some(directory) = directory().filter(|it| it.join(ENTRY).exists()) else { return Ok(()) };
    if text_of(directory.join("grubenv")).contains(&format!("next_entry={ENTRY}")) {
        edit_environment(&directory, ["unset", "next_entry"])?;
    }
    fs::remove_dir_all(directory.join(ENTRY))?;
    sys::sync();
    Ok(())
}
