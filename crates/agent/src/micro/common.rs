//! Workloads in which all tasks use one file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use super::operation::{Operation, repeating};
use crate::sys::PAGE;

/// In the working directory.
const NAME: &str = "common";

/// Processes inherit it, so they share the open file as threads do.
static FILE: OnceLock<File> = OnceLock::new();

/// Before the tasks are started. The file goes with the case's directory.
pub fn set_up() -> io::Result<()> {
    let mut file = File::options().read(true).write(true).create(true).truncate(true).open(NAME)?;
    file.write_all(&[1; PAGE])?;
    FILE.set(file).map_err(|_| io::Error::other("the common file is set up twice"))
}

pub fn prepare(test: &str) -> io::Result<Operation> {
    let file = FILE.get().ok_or_else(|| io::Error::other("the common file is not set up"))?;
    let mut bytes = [0; 64];
    Ok(match test {
        "open_common" => repeating(|| File::open(NAME)),
        "stat_common" => repeating(|| fs::metadata(NAME)),
        "fstat_common" => repeating(|| file.metadata()),
        "pread_common" => repeating(move || file.read_exact_at(&mut bytes, 0)),
        "pwrite_common" => repeating(move || file.write_all_at(&bytes, 0)),
        _ => return Err(io::Error::other("no such test")),
    })
}
