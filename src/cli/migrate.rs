//! `slowhound migrate`

use std::collections::BTreeMap;

use serde_json::json;
use slowhound_model::error::Result;
use slowhound_model::text::format::count;
use slowhound_service::lab::SETTINGS_FILE;

use super::output::Output;
use super::session::Session;

#[derive(clap::Args)]
pub struct Args {
    /// An empty database, as postgres://USER@HOST/NAME
    url: String,
}

pub async fn run(session: &Session, Args { url }: Args) -> Result<Output> {
    let app = session.app().await?;
    let moved = app.admin().move_to(&url).await?;
    let rows: i64 = moved.rows.iter().map(|table| table.1).sum();
    let mut text = format!(
        "Moved {}, and set `database` in {SETTINGS_FILE}. {} is no longer used.\n",
        count(rows as usize, "row"),
        app.store.database.describe()
    );
    if moved.artifacts > 0 {
        text += &format!("The object store has {}.\n", count(moved.artifacts, "artifact"));
    }
    let json = json!({ "rows": BTreeMap::from_iter(moved.rows), "parcels": moved.artifacts });
    Ok(Output::new(text, json))
}
