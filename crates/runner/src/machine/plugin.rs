//! Hands the plugin to QEMU.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{MemfdFlags, memfd_create};
use slowhound_agent::wire::{
    BOOT_MARK, CPU_START_MARK, CPU_STOP_MARK, END_MARK, START_MARK, STOP_MARK,
};
use slowhound_model::arch::Arch;
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::text;
use slowhound_os::process::capture;
use tokio::process::Command;
use tokio::sync::{Mutex, OnceCell};

/// In the boot's directory.
pub const COUNTS: &str = "counts";
pub const GLOBALS: &str = "globals";

/// Why this QEMU cannot count by function, if it cannot.
pub async fn plugin_obstacle(program: &Path) -> Option<String> {
    static OBSTACLES: Mutex<BTreeMap<PathBuf, Option<String>>> = Mutex::const_new(BTreeMap::new());
    let mut known = OBSTACLES.lock().await;
    let try_it = async || {
        let mut qemu = Command::new(program);
        qemu.args(["-M", "none", "-nodefaults", "-display", "none", "-plugin"]);
        let said = capture(qemu.arg(library().await?), Duration::from_secs(60)).await?;
        let complaint = text::short_line(&text::tail(&said.stderr, 1), 200);
        Ok::<_, Error>((said.stdout.trim() != "loaded").then_some(complaint))
    };
    if !known.contains_key(program) {
        // Trouble of the host's own may pass, so only QEMU's word is remembered.
        let Ok(obstacle) = try_it().await else {
            return Some("QEMU could not be asked".to_owned());
        };
        known.insert(program.to_owned(), obstacle);
    }
    known[program].clone()
}

/// Of how the CPUs of a counted machine take turns. Counts from different ones do not compare.
pub const TURNS_VERSION: &str = " turns-2";

pub async fn attach(qemu: &mut Command, arch: &Arch, image_bytes: u64, seed: u32) -> Result<()> {
    qemu.arg("-plugin").arg(format!(
        "{},arch={arch},output={COUNTS},boot={BOOT_MARK},start={START_MARK},stop={STOP_MARK},end={END_MARK},\
         cpu-start={CPU_START_MARK},cpu-stop={CPU_STOP_MARK},globals={GLOBALS},\
         image-bytes={image_bytes},seed={seed}",
        library().await?
    ));
    Ok(())
}

/// Its path. It stays in memory, since no library can be loaded from a `noexec` file system.
async fn library() -> Result<String> {
    static LIBRARY: OnceCell<File> = OnceCell::const_new();
    let write = async || {
        let mut file = File::from(memfd_create("slowhound-plugin", MemfdFlags::CLOEXEC)?);
        file.write_all(slowhound_plugin::LIBRARY).map(|()| file)
    };
    let file = LIBRARY.get_or_try_init(write).await.or_lab("cannot hand QEMU its plugin")?;
    Ok(format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()))
}
