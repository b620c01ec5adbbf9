//! `slowhound cancel`

use serde_json::json;
use slowhound_model::error::Result;
use slowhound_model::id::{RequestId, TicketId};
use slowhound_service::admin::Cancelled;

use super::output::Output;
use super::session::Session;

#[derive(clap::Args)]
pub struct Args {
    /// A request, as `slowhound status` numbers it
    #[arg(required_unless_present = "ticket")]
    request: Option<RequestId>,
    /// A ticket that has no request yet
    #[arg(long, value_name = "ID", conflicts_with = "request")]
    ticket: Option<TicketId>,
}

pub async fn run(session: &Session, Args { request, ticket }: Args) -> Result<Output> {
    let cancelled: Cancelled = match (&session.remote, request, ticket.unwrap_or_default()) {
        (Some(lab), Some(id), _) => lab.post(&format!("requests/{id}/cancel"), &()).await?,
        (Some(lab), None, id) => lab.post(&format!("tickets/{id}/cancel"), &()).await?,
        (None, Some(id), _) => {
            session.app_without_trees().await?.admin().cancel_request(id).await?
        }
        (None, None, id) => session.app_without_trees().await?.admin().cancel_ticket(id).await?,
    };
    Ok(Output::new(format!("Cancelled: {}\n", cancelled.title), json!(cancelled)))
}
