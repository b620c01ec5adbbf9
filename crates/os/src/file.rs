//! Reads a file that a user names, up to a limit: it may be a pipe or a device, and have no end.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use slowhound_model::error::{Context, Result};
use slowhound_model::{limit, readers, text};

/// For what is written by hand: a lab's files, configs, keys and passwords.
pub const MAX_WRITTEN_BYTES: u64 = 1 << 20;

/// `max` is a whole number of MiB.
pub fn read(path: &Path, max: u64) -> Result<Vec<u8>> {
    whole(File::open(path).or_input_at("read", path)?, path, max)
}

/// `-` stands for standard input.
pub fn read_or_stdin(path: &Path, max: u64) -> Result<Vec<u8>> {
    if path == "-" { whole(io::stdin(), Path::new("standard input"), max) } else { read(path, max) }
}

fn whole(source: impl Read, name: &Path, max: u64) -> Result<Vec<u8>> {
    let doing = format!("cannot read {}", name.display());
    limit::read(source, max, &text::one_line(&name.to_string_lossy()), &doing)
}

/// A path that one of the lab's files names.
pub fn path_from(lab: &Path, written: &str) -> PathBuf {
    let at_home = written.strip_prefix("~/").zip(std::env::home_dir());
    at_home.map_or_else(|| lab.join(written), |(rest, home)| home.join(rest))
}

readers! {
    pub LabPath: PathBuf = |node, lab| Ok(path_from(lab, node.text()?));
}
