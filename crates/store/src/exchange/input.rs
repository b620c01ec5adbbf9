//! A result file's text, and what may be wrong with it.

use std::path::Path;

use slowhound_model::error::{Error, Result};
use slowhound_model::text::{self, decode};
use slowhound_os::file;

const LARGEST_FILE: u64 = 64 << 20;

/// Of benchmarks, and of systems, in one file.
pub(super) const MAX_NAMES: usize = 100_000;

/// Says what is wrong with a file, without naming it.
pub(super) type Flaw = String;

pub(super) fn name_of(path: &Path) -> String {
    if path == Path::new("-") {
        "standard input".to_owned()
    } else {
        text::one_line(&path.to_string_lossy())
    }
}

pub(super) fn refusal(path: &Path, flaw: Flaw) -> Error {
    Error::input(format!("{}: {flaw}", name_of(path)))
}

pub(super) fn bytes_of(path: &Path) -> Result<Vec<u8>> {
    file::read_or_stdin(path, LARGEST_FILE)
}

pub(super) fn decoded(bytes: &[u8]) -> Result<String, Flaw> {
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        return Err(
            "it is a workbook or an archive; save the sheet as CSV, or unpack it".to_owned()
        );
    } else if bytes.starts_with(b"\x1f\x8b") {
        return Err("it is compressed; unpack it first".to_owned());
    }
    let text = decode(bytes);
    match text.contains('\0') {
        true => Err("it is not text, or is UTF-16 without a byte order mark".to_owned()),
        false => Ok(text::unix_lines(&text)),
    }
}

/// Outside text, to be named in a message.
pub(super) fn quoted(text: &str) -> String {
    format!("`{}`", text::short_line(text, 60))
}
