//! Reads input that may have no end, such as a pipe or what a small gzip unpacks to.

use std::io::Read;

use crate::error::{Code, Context, Error, Result};

/// `most` is a whole number of MiB. `name` is for input that is too large, and `doing` for any other
/// failure.
pub fn read(source: impl Read, max: u64, name: &str, doing: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(max + 1).read_to_end(&mut bytes).blame(Code::BadInput, doing)?;
    if bytes.len() as u64 > max {
        return Err(Error::input(format!("{name} is larger than the limit of {} MiB", max >> 20)));
    }
    Ok(bytes)
}
