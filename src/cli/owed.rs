//! `slowhound owed`

use serde_json::json;
use slowhound_model::account::{Accounts, Owed};
use slowhound_model::error::Result;
use slowhound_model::id::RemainderId;
use slowhound_model::text::table::Table;
use slowhound_model::text::{self, format};
use slowhound_service::view::Overview;

use super::output::Output;
use super::session::Session;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the differences that no finding explains (the default)
    List,
    /// Stop searching for one, and take it for the new baseline
    Accept {
        id: RemainderId,
        /// Why it needs no culprit
        #[arg(long)]
        reason: String,
    },
}

pub async fn run(session: &Session, command: Option<Command>) -> Result<Output> {
    let owed = match (&session.remote, command.unwrap_or(Command::List)) {
        (Some(lab), Command::List) => lab.whole::<Overview>("status", "queue").await?.workload.owed,
        (Some(lab), Command::Accept { id, reason }) => {
            lab.post(&format!("owed/{id}/accept"), &json!({ "reason": reason })).await?
        }
        (None, command) => {
            let (_, store) = session.store().await?;
            if let Command::Accept { id, reason } = command {
                session.app_without_trees().await?.admin().accept_remainder(id, &reason).await?;
            }
            store.kv_get::<Accounts>("").await?.owed()
        }
    };
    let reason = |it: &Owed| {
        let (since, reason) = (format::time(it.since), text::short_line(&it.reason, 200));
        format!("Remainder {} is owed since {since}: {reason}.\n", it.id)
    };
    let reasons: String = owed.iter().map(reason).collect();
    let text =
        table(&owed).or("Nothing is owed.") + if owed.is_empty() { "" } else { "\n" } + &reasons;
    Ok(Output::new(text, json!({ "owed": owed })))
}

pub fn table(owed: &[Owed]) -> Table {
    let mut table =
        Table::new(&[">owed", ">unexplained", "case", "machine", "where", "next search (UTC)"]);
    for it in owed {
        let (id, next_search) = (it.id.to_string(), format::time(it.retry_at));
        table.row(&[&id, &it.change(), &it.case, &it.machine, &it.range(), &next_search]);
    }
    table
}
