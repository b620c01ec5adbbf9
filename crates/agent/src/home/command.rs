//! Runs one of the machine's own programs.

use std::io;
use std::process::Command;

use crate::sys::while_doing;

/// What the program printed.
pub fn run(argv: &[&str]) -> io::Result<Vec<u8>> {
    let output = Command::new(argv[0]).args(&argv[1..]).output().map_err(while_doing(argv[0]))?;
    match output.status.success() {
        true => Ok(output.stdout),
        false => Err(io::Error::other(format!(
            "{}: {}",
            argv[0],
            String::from_utf8_lossy(&output.stderr).trim()
        ))),
    }
}
