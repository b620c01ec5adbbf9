//! `slowhound import`

use std::path::PathBuf;

use serde_json::json;
use slowhound_model::error::Result;
use slowhound_model::id::ImportId;
use slowhound_model::text::format;
use slowhound_model::text::table::Table;
use slowhound_store::Store;
use slowhound_store::exchange::{self, LkpReading};

use super::output::Output;
use super::session::Session;

#[derive(clap::Args)]
pub struct Args {
    /// Phoronix's composite.xml, an LKP result directory, a CSV or a JSON export; - is standard input
    #[arg(value_name = "FILE", required_unless_present_any = ["list", "remove"])]
    files: Vec<PathBuf>,
    /// Every metric of LKP's, not only each suite's headline ones
    #[arg(long)]
    all_metrics: bool,
    /// List the imports
    #[arg(long, conflicts_with_all = ["files", "remove"])]
    list: bool,
    /// Take an import out of the lab again
    #[arg(long, value_name = "ID", conflicts_with = "files")]
    remove: Option<ImportId>,
}

pub async fn run(session: &Session, args: Args) -> Result<Output> {
    let (lab, store) = session.store().await?;
    if let Some(id) = args.remove {
        store.remove_import(id).await?;
    }
    if args.files.is_empty() {
        return list(&store).await;
    }
    let parts = exchange::read_all(&args.files, || {
        let (catalog, has_all_metrics) = (lab.catalog()?, args.all_metrics);
        Ok(LkpReading { catalog, has_all_metrics, names_the_machine: true })
    })?;
    let (mut text, mut entries, stored) = (String::new(), Vec::new(), store.import(&parts).await?);
    for ((source, results), &(id, added)) in parts.iter().zip(&stored) {
        text += &match added {
            0 => format!("{source}: nothing new; see import {id}\n"),
            _ => format!("{source}: {} in import {id}\n", format::count(added, "new result")),
        };
        text.extend(results.notes.iter().map(|note| format!("  {note}\n")));
        entries.push(json!({ "id": id, "source": source, "added": added, "notes": results.notes }));
    }
    let added: usize = stored.iter().map(|it| it.1).sum();
    Ok(Output::new(text, json!({ "added": added, "imports": entries })))
}

async fn list(store: &Store) -> Result<Output> {
    let (imports, mut table) =
        (store.imports().await?, Table::new(&[">id", "added (UTC)", ">results", "source"]));
    for it in &imports {
        let added = format::time(it.created_at);
        table.row(&[&it.id.to_string(), &added, &it.results.to_string(), &it.source]);
    }
    Ok(Output::new(table.or("No imports."), json!({ "imports": imports })))
}
