//! Telling disks apart under any kernel, whatever their letters.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::files::{matching, name_of, text_of};
use crate::sys;

/// A disk or a partition, by its directory in `/sys/devices`.
pub struct Block(pub PathBuf);

impl Block {
    pub fn all() -> Vec<Self> {
        matching("/sys/class/block/*")
            .iter()
            .filter_map(|it| it.canonicalize().ok())
            .map(Self)
            .collect()
    }

    pub fn node(&self) -> PathBuf {
        Path::new("/dev").join(name_of(&self.0))
    }

    pub fn disk(&self) -> &Path {
        self.0.parent().filter(|_| self.0.join("partition").exists()).unwrap_or(&self.0)
    }

    pub fn size(&self) -> u64 {
        text_of(self.0.join("size")).parse().unwrap_or(0) * 512
    }

    /// Empty for a disk without a serial number.
    pub fn identity(&self) -> String {
        let serials = ["wwid", "device/wwid", "serial", "device/serial"]
            .map(|it| text_of(self.disk().join(it)));
        let extent = format!("{}+{}", text_of(self.0.join("start")), self.size());
        serials
            .iter()
            .find(|it| !it.is_empty())
            .map(|it| format!("{it} {extent}"))
            .unwrap_or_default()
    }

    /// The kernel refuses this while it, or a part of it, is mounted, swapped to or in an array.
    pub fn claim(&self, writes: bool) -> io::Result<File> {
        File::options().read(true).write(writes).custom_flags(sys::O_EXCL).open(self.node())
    }
}
