//! slowhound's own export.

use serde::Deserialize;
use serde_json::{Value, json};
use slowhound_model::results::Results;

use super::input::Flaw;

const FORMAT: &str = "slowhound-results";
const VERSION: u32 = 1;

#[derive(Deserialize)]
struct Label {
    format: Option<String>,
    version: Option<Value>,
}

pub fn write(results: &Results) -> Value {
    let mut export = json!(results);
    (export["format"], export["version"]) = (json!(FORMAT), json!(VERSION));
    export
}

pub(super) fn read(text: &str) -> Result<Results, Flaw> {
    let foreign = "this JSON was not written by `slowhound export --format json`";
    let flaw = |cause: serde_json::Error| match cause.is_data() {
        true => format!("{foreign}: {cause}"),
        false => format!("it is not valid JSON: {cause}"),
    };
    match serde_json::from_str(text).map_err(flaw)? {
        Label { format, .. } if format.as_deref() != Some(FORMAT) => Err(foreign.to_owned()),
        Label { version, .. } if version != Some(json!(VERSION)) => {
            Err(format!("this slowhound reads only version {VERSION} of its exports; upgrade it"))
        }
        Label { .. } => serde_json::from_str(text).map_err(flaw),
    }
}
