//! `slowhound suites`

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::Output;
use crate::error::{Context, Result};
use crate::suite::{self, SUITES};
use crate::text::table::Table;
use crate::text::{self, format};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the suites and their parameters
    List,
    /// Read a benchmark's output as slowhound would
    Parse {
        suite: String,
        /// What the benchmark printed; - for standard input
        file: PathBuf,
        /// The command that printed it, which tells will-it-scale's mode and tasks
        #[arg(long, value_name = "LINE")]
        command: Option<String>,
    },
}

pub fn run(command: Command) -> Result<Output> {
    match command {
        Command::List => Ok(list()),
        Command::Parse { suite, file, command } => parse(&suite, &file, command),
    }
}

fn list() -> Output {
    let (mut sections, mut entries) = (Vec::new(), Vec::new());
    for suite in SUITES {
        let params: Vec<&str> = suite.params.iter().map(|param| param.0).collect();
        let details = format!("{}\nParameters: {}", suite.about, params.join(", "));
        sections.push(format!("{}\n{}\n", suite.name, text::indent(&textwrap::fill(&details, 76))));
        entries.push(json!({ "name": suite.name, "about": suite.about, "params": params }));
    }
    Output::new(sections.join("\n"), json!({ "suites": entries }))
}

fn parse(suite: &str, file: &Path, command: Option<String>) -> Result<Output> {
    let suite = suite::find(suite)?;
    let bytes = fs::read(if file == "-" { Path::new("/dev/stdin") } else { file })
        .or_input_at("read", file)?;
    let output =
        text::decode(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into_owned());
    let reading =
        suite.read(&(command.map(|line| format!("$ {line}\n")).unwrap_or_default() + &output));

    let mut text = reading.status.word().to_owned();
    text.extend(reading.reason.iter().map(|reason| format!(": {reason}")));
    let mut table = Table::new(&["metric", ">value", "unit", "better"]);
    for metric in &reading.metrics {
        table.row(&[
            &metric.name,
            &format::value(metric.value),
            &metric.unit,
            metric.better.word(),
        ]);
    }
    Ok(Output::new(format!("{text}\n\n{}", table.or("No metrics.")), json!(reading)))
}
