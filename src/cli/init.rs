//! `slowhound init`

use std::path::PathBuf;

use serde_json::json;
use slowhound_model::error::Result;
use slowhound_service::lab::{Lab, SETTINGS_FILE};

use super::output::Output;
use super::session::Session;

#[derive(clap::Args)]
pub struct Args {
    /// Where to make it [default: the --lab directory, else this one]
    dir: Option<PathBuf>,
}

pub fn run(session: &Session, args: Args) -> Result<Output> {
    let root = args.dir.or(session.lab_option.clone()).unwrap_or_else(|| ".".into());
    let is_new = !root.join(SETTINGS_FILE).exists();
    let lab = Lab::open(&root)?;
    let text = format!(
        "{} {}.\nList your trees in {SETTINGS_FILE}, \
         then run `slowhound doctor` and `slowhound serve` there.\n",
        if is_new { "Made a lab in" } else { "There is a lab already in" },
        lab.root.display()
    );
    Ok(Output::new(text, json!({ "lab": lab.root, "created": is_new })))
}
