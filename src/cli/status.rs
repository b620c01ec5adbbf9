//! `slowhound status`

use chrono::DateTime;
use serde_json::json;

use super::{Output, Session};
use crate::error::Result;
use crate::store::{RequestState, Store};
use crate::text::table::Table;
use crate::work::request_log;

const MOST_SHOWN: i64 = 20;

#[derive(clap::Args)]
pub struct Args {
    /// Show this request's log
    request: Option<i64>,
}

pub async fn run(session: &Session, args: Args) -> Result<Output> {
    let (lab, store) = session.store().await?;
    if let Some(id) = args.request {
        return log(&store, id).await;
    }
    let rows = store.latest_requests(MOST_SHOWN).await?;
    let mut table = Table::new(&[">id", "state", "asked (UTC)", "request"]);
    for row in &rows {
        let state = match row.state {
            RequestState::Unfinished => "unfinished",
            RequestState::Finished => "finished",
            RequestState::Abandoned => "abandoned",
        };
        let asked = DateTime::from_timestamp(row.created_at, 0).unwrap_or_default().naive_utc();
        table.row(&[&row.id.to_string(), state, &asked.to_string(), &row.title]);
    }
    let text = format!("lab  {}\n\n{}", lab.root.display(), table.or("No requests yet."));
    Ok(Output::new(text, json!({ "lab": lab.root, "requests": rows })))
}

async fn log(store: &Store, id: i64) -> Result<Output> {
    let request = store.request(id).await?;
    let facts = store.facts(id).await?;
    let lines = request_log(&request, &facts);
    let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
    Ok(Output::new(text, json!({ "request": id, "boots": facts.boots().count(), "log": lines })))
}
