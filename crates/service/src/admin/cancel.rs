//! Stopping a request, or taking a ticket out of the queue.

use serde::{Deserialize, Serialize};
use slowhound_model::error::{Error, Result};
use slowhound_model::id::{RequestId, SubmissionId, TicketId};
use slowhound_model::ticket::TicketOutcome;
use slowhound_store::RequestState;
use utoipa::ToSchema;

use super::Admin;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Cancelled {
    pub request: Option<RequestId>,
    pub ticket: Option<TicketId>,
    pub title: String,
}

impl Admin<'_> {
    /// Its ticket goes with it, or that would only ask again.
    pub async fn cancel_request(&self, id: RequestId) -> Result<Cancelled> {
        let row = self.store.request_row(id).await?;
        if let Some(submission) = self.store.request(id).await?.submission {
            return self.cancel_submission(id, submission).await;
        }
        if row.state != RequestState::Unfinished {
            return Err(Error::input(format!("request {id} is {} already", row.state.word())));
        }
        if let Some(ticket) = row.ticket {
            return Ok(Cancelled { request: Some(id), ..self.cancel_ticket(ticket).await? });
        }
        self.store.cancel(id).await?;
        Ok(Cancelled { request: Some(id), ticket: None, title: row.title })
    }

    pub async fn cancel_ticket(&self, id: TicketId) -> Result<Cancelled> {
        let ticket = self.store.ticket(id).await?;
        if let Some(outcome) = ticket.outcome {
            return Err(Error::input(format!("ticket {id} is {} already", outcome.word())));
        }
        self.store.close_ticket(&ticket, TicketOutcome::Cancelled, None).await?;
        Ok(Cancelled { request: None, ticket: Some(id), title: ticket.title })
    }

    /// On all its machines.
    async fn cancel_submission(&self, request: RequestId, id: SubmissionId) -> Result<Cancelled> {
        let submission = self.store.submission(id).await?;
        let mut tickets = self.store.tickets_of(&submission).await?;
        tickets.retain(|ticket| ticket.outcome.is_none());
        let first = tickets
            .first()
            .ok_or_else(|| Error::input(format!("request {request} has ended already")))?;
        for ticket in &tickets {
            self.store.close_ticket(ticket, TicketOutcome::Cancelled, None).await?;
        }
        Ok(Cancelled { request: Some(request), ticket: Some(first.id), title: submission.title })
    }
}
