//! Workloads in which all tasks use one file.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use super::operation::{Operation, Setting, repeating};
use crate::sys::{self, page};

const MADV_COLD: i32 = 20;

/// Rounds take them in turn, since an inode's fields share lines by where it lies in its slab.
const FILES: usize = 16;

/// Processes inherit them, so they share the open file as threads do.
static OPEN: OnceLock<Vec<File>> = OnceLock::new();

/// In the working directory. A name of a usual length reaches into its dentry's second cache line.
fn name_of(state: usize) -> String {
    format!("file-in-common-{:02}", state % FILES)
}

/// Before the tasks are started. The files go with the case's directory.
pub fn set_up(tasks: usize) -> io::Result<()> {
    let create = |number| {
        fs::write(name_of(number), vec![1; tasks * page()])?;
        File::options().read(true).write(true).open(name_of(number))
    };
    let files = (0..FILES).map(create).collect::<io::Result<_>>()?;
    // A new page waits in a CPU's batch for the LRU lists, where each read tries anew to activate
    // it. This advice drains the batch, from Linux 5.4 on.
    let any = sys::map(page(), sys::PROT_READ)?;
    // SAFETY: nothing else uses the page.
    unsafe { (sys::madvise(any, page(), MADV_COLD), sys::munmap(any, page())) };
    OPEN.set(files).map_err(|_| io::Error::other("the common files are set up twice"))
}

pub fn prepare(test: &str, setting: Setting) -> io::Result<Operation> {
    let Setting { task, state, .. } = setting;
    let files = OPEN.get().ok_or_else(|| io::Error::other("the common files are not set up"))?;
    let (file, name) = (&files[state % FILES], name_of(state));
    let mut bytes = [0; 64];
    // Readers of one page sleep on its lock in tmpfs, and that noise would hide the file's lines.
    let own_page = (task * page()) as u64;
    Ok(match test {
        "open_common" => repeating(move || File::open(&name)),
        "stat_common" => repeating(move || fs::metadata(&name)),
        "fstat_common" => repeating(|| file.metadata()),
        "pread_common" => repeating(move || file.read_exact_at(&mut bytes, own_page)),
        "pwrite_common" => repeating(move || file.write_all_at(&bytes, 0)),
        _ => return Err(io::Error::other("no such test")),
    })
}
