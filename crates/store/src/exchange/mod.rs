//! Other tools' result files, in and out.

mod export;
mod json;
mod kcidb;
mod lkp;
mod phoronix;
mod spreadsheet;
mod xml;

use std::path::{Path, PathBuf};

use slowhound_model::error::{Error, Result};
use slowhound_model::results::Results;
use slowhound_model::text::{self, decode};
use slowhound_os::file;

pub use export::{Export, parse_origin};
pub use lkp::LkpReading;

const LARGEST_FILE: u64 = 64 << 20;

/// Of benchmarks, and of systems, in one file.
const MAX_NAMES: usize = 100_000;

/// Says what is wrong with a file, without naming it.
type Flaw = String;

/// In the order of the paths, each with its name. A path may be `-` for standard input.
pub fn read_all(
    paths: &[PathBuf],
    lkp_reading: impl FnOnce() -> Result<LkpReading>,
) -> Result<Vec<(String, Results)>> {
    let of_lkp: Vec<&Path> =
        paths.iter().map(PathBuf::as_path).filter(|it| lkp::is_its(it)).collect();
    let mut of_lkp = match of_lkp.is_empty() {
        true => Vec::new().into_iter(),
        false => lkp::read(&of_lkp, &lkp_reading()?)?.into_iter(),
    };
    let mut all = Vec::new();
    for path in paths {
        let results = match lkp::is_its(path) {
            true => Ok(of_lkp.next().unwrap_or_default()),
            false => parse(&bytes_of(path)?),
        };
        let results = results.and_then(|results| results.check().map(|()| results));
        all.push((name_of(path), results.map_err(|flaw| refusal(path, &flaw))?));
    }
    Ok(all)
}

fn name_of(path: &Path) -> String {
    if path == Path::new("-") {
        "standard input".to_owned()
    } else {
        text::one_line(&path.to_string_lossy())
    }
}

fn refusal(path: &Path, flaw: &str) -> Error {
    Error::input(format!("{}: {flaw}", name_of(path)))
}

fn bytes_of(path: &Path) -> Result<Vec<u8>> {
    file::read_or_stdin(path, LARGEST_FILE)
}

/// The format goes by the content, since names are often wrong.
fn parse(bytes: &[u8]) -> std::result::Result<Results, Flaw> {
    let text = decoded(bytes)?;
    let start = text.trim_start();
    let is_json = |rest: &str| rest.trim_start().starts_with(['"', '{', '}', ']']);
    match start.chars().next() {
        None => Err("it is empty".to_owned()),
        Some('<') => phoronix::read(&text),
        Some('{' | '[') if is_json(&start[1..]) => json::read(&text),
        _ => spreadsheet::read(&text),
    }
}

fn decoded(bytes: &[u8]) -> std::result::Result<String, Flaw> {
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
fn quoted(text: &str) -> String {
    format!("`{}`", text::short_line(text, 60))
}

#[cfg(test)]
mod tests;
