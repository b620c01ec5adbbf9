//! Other tools' result files, in and out.

mod export;
mod input;
mod json;
mod kcidb;
mod lkp;
mod phoronix;
mod spreadsheet;
mod xml;

use std::path::{Path, PathBuf};

use slowhound_model::error::Result;
use slowhound_model::results::Results;

pub use export::{Export, parse_origin};
pub use lkp::LkpReading;

use input::{Flaw, bytes_of, decoded, name_of, refusal};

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
        all.push((name_of(path), results.map_err(|flaw| refusal(path, flaw))?));
    }
    Ok(all)
}

/// The format goes by the content, since names are often wrong.
fn parse(bytes: &[u8]) -> Result<Results, Flaw> {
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

#[cfg(test)]
mod tests;
