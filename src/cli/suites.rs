//! `slowhound suites`

use std::path::{Path, PathBuf};

use serde_json::json;
use slowhound_model::error::Result;
use slowhound_model::id::RequestId;
use slowhound_model::suite::{Catalog, Kind, Reading, Suite};
use slowhound_model::text::table::Table;
use slowhound_model::text::{self, format};
use slowhound_os::file;
use slowhound_store::{RequestState, Store};

use super::output::Output;
use super::session::Session;

/// A transcript may hold many executions.
const MAX_OUTPUT_BYTES: u64 = 64 << 20;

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
    /// Read the stored output of finished requests again, and show what now reads differently
    Reread {
        /// Only this suite's
        suite: Option<String>,
        /// Store the new samples in place of the old; verdicts stay as they were given
        #[arg(long)]
        store: bool,
    },
}

pub async fn run(session: &Session, command: Command) -> Result<Output> {
    let catalog = session.lab()?.catalog()?;
    match command {
        Command::List => Ok(list(&catalog)),
        Command::Parse { suite, file, command } => parse(catalog.find(&suite)?, &file, command),
        Command::Reread { suite, store } => {
            let only = suite.map(|name| catalog.find(&name)).transpose()?;
            reread(&session.store().await?.1, &catalog, only, store).await
        }
    }
}

fn list(catalog: &Catalog) -> Output {
    let (mut sections, mut entries) = (Vec::new(), Vec::new());
    for Suite { name, about, params, headlines, package, .. } in catalog.all() {
        let supported = params.iter().filter(|it| !matches!(it.kind, Kind::Unsupported));
        let params: Vec<&str> = supported.map(|param| &*param.name).collect();
        let details = format!("{about}\nParameters: {}", params.join(", "));
        sections.push(format!("{name}\n{}\n", text::indent(&textwrap::fill(&details, 76))));
        entries.push(json!({ "name": name, "about": about, "params": params, "headlines": headlines, "package": package }));
    }
    Output::new(sections.join("\n"), json!({ "suites": entries }))
}

/// An unfinished request is left alone: its plan rests on the samples that it has seen.
async fn reread(
    store: &Store,
    catalog: &Catalog,
    only: Option<&Suite>,
    is_stored: bool,
) -> Result<Output> {
    let (mut table, mut changes, mut runs) =
        (Table::new(&[">request", ">boot", "case", "was", "is"]), Vec::new(), 0);
    let brief = |reading: &Reading| match reading.metrics.first() {
        Some(first) => {
            let metrics = format::count(reading.metrics.len(), "metric");
            format!("{metrics}, the first {}", format::value(first.value))
        }
        None => reading.status.word().to_owned(),
    };
    let requests = store.requests_before(RequestId(i64::MAX), None, i64::MAX as usize).await?;
    for request in requests.iter().rev().filter(|it| it.state != RequestState::Unfinished) {
        for boot in store.boots_of(request.id).await? {
            for run in &boot.runs {
                let suite = run.reader.as_ref().and_then(|name| catalog.find(name).ok());
                let suite = suite.filter(|suite| only.is_none_or(|only| only.name == suite.name));
                let Some(suite) = suite else { continue };
                runs += 1;
                let reading = suite.read(&run.output);
                if reading != run.reading {
                    if is_stored {
                        store.replace_reading(run.id, &reading).await?;
                    }
                    let [was, is] = [&run.reading, &reading].map(brief);
                    table.row(&[
                        &request.id.to_string(),
                        &boot.id.to_string(),
                        &run.case,
                        &was,
                        &is,
                    ]);
                    changes.push(json!({ "request": request.id, "boot": boot.id, "case": run.case, "was": run.reading, "is": reading }));
                }
            }
        }
    }
    let mut text = table.or("Nothing reads differently.")
        + &format!("\nRead {} again.\n", format::count(runs, "run"));
    text += match is_stored {
        _ if changes.is_empty() => "",
        true => "The new samples are stored.\n",
        false => "Nothing is stored without --store.\n",
    };
    Ok(Output::new(text, json!({ "runs": runs, "changes": changes, "stored": is_stored })))
}

fn parse(suite: &Suite, path: &Path, command: Option<String>) -> Result<Output> {
    let bytes = file::read_or_stdin(path, MAX_OUTPUT_BYTES)?;
    let output = text::decode(&bytes);
    let reading =
        suite.read(&(command.map(|line| format!("$ {line}\n")).unwrap_or_default() + &output));

    let mut text = reading.status.word().to_owned();
    text.extend(reading.reason.iter().map(|reason| format!(": {reason}")));
    let mut table = Table::new(&["metric", ">value", "unit", "better"]);
    for it in &reading.metrics {
        table.row(&[&it.name, &format::value(it.value), &it.unit, it.better.word()]);
    }
    Ok(Output::new(format!("{text}\n\n{}", table.or("No metrics.")), json!(reading)))
}
