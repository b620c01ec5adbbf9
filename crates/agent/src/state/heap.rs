//! Other addresses for the kernel's objects. Which of them share a cache line depends on what was
//! allocated before, and any commit may change that.

use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;

use crate::draw::Draw;
use crate::sys;

/// Objects have one of at most eight offsets in their lines.
const MAX_OBJECTS: usize = 16;

/// tmpfs keeps a symbolic link's target in `kmalloc` memory, if that is below 128 bytes. These
/// sizes' slabs are the ones whose objects do not each start a line.
const LINK_BYTES: [usize; 4] = [8, 16, 32, 96];

/// Holds a number of objects of each kind, which follows from the seed.
pub struct Heap {
    _descriptors: Vec<OwnedFd>,
    directory: PathBuf,
}

impl Heap {
    pub fn stir(seed: u64) -> io::Result<Self> {
        let (mut draw, directory) = (Draw::of(!seed), std::path::absolute("heap")?);
        fs::create_dir(&directory)?;
        for bytes in LINK_BYTES {
            for number in 0..draw.below(MAX_OBJECTS) {
                symlink("x".repeat(bytes - 1), directory.join(format!("{bytes}-{number}")))?;
            }
        }
        let kinds: [fn() -> io::Result<OwnedFd>; 4] = [
            || Ok(sys::new_eventfd()?.into()),
            || Ok(io::pipe()?.0.into()),
            || Ok(UnixDatagram::unbound()?.into()),
            || Ok(File::open("/proc/self/stat")?.into()),
        ];
        let mut descriptors = Vec::new();
        for make in kinds {
            // A kernel may lack one of the kinds.
            descriptors.extend((0..draw.below(MAX_OBJECTS)).filter_map(|_| make().ok()));
        }
        Ok(Self { _descriptors: descriptors, directory })
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.directory);
    }
}
