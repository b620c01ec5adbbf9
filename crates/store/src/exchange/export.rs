//! The formats in which results are written.

use serde::{Deserialize, Serialize};
use slowhound_model::results::Results;
use slowhound_model::text::units::Parsed;
use utoipa::ToSchema;

use super::{json, kcidb, phoronix, spreadsheet};

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Export {
    Csv,
    Json,
    /// The Phoronix Test Suite's composite.xml
    #[value(alias = "xml")]
    Phoronix,
    /// KernelCI's JSON
    Kcidb,
}

impl Export {
    /// `origin` is the name that KernelCI has given the lab.
    pub fn write(self, results: &Results, origin: &str, now: i64) -> String {
        match self {
            Self::Csv => spreadsheet::write(results),
            Self::Json => format!("{:#}\n", json::write(results)),
            Self::Phoronix => phoronix::write(results, now),
            Self::Kcidb => format!("{:#}\n", kcidb::write(results, origin)),
        }
    }
}

pub fn parse_origin(text: &str) -> Parsed<String> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    let name = (!text.is_empty() && text.chars().all(is_allowed)).then(|| text.to_owned());
    name.ok_or("a name of small letters, digits and `_`")
}
