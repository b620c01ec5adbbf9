//! The outbox and the inbox.

use axum::Json;
use axum::extract::{Path, State};
use serde::{Deserialize, Serialize};
use slowhound_model::id::{MailId, ReplyId};
use slowhound_service::serve::Nudge;
use slowhound_service::view::{MailView, Paging, ReplyView, Whole};
use slowhound_store::{MailState, Role};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use crate::web::input::Params;
use crate::web::refusal::{Answer, found};
use crate::web::server::{Routes, Server, Shared};
use crate::web::visitor::Visitor;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_mails))
        .routes(routes!(get_mail))
        .routes(routes!(decide_on_mail))
        .routes(routes!(list_replies))
        .routes(routes!(get_reply))
        .routes(routes!(decide_on_reply))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct MailFilter {
    #[param(inline)]
    pub state: Option<MailState>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Word {
    Approve,
    Drop,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct Decision {
    id: i64,
    #[param(inline)]
    decision: Word,
}

#[derive(Serialize, ToSchema)]
struct Mails {
    mails: Vec<MailView>,
    next: Option<i64>,
}

#[derive(Serialize, ToSchema)]
struct Replies {
    replies: Vec<ReplyView>,
    next: Option<i64>,
}

impl Decision {
    pub(in crate::web) async fn on_mail(&self, server: &Server, visitor: &Visitor) -> Answer<()> {
        let actions = visitor.actions(Role::Owner)?;
        found(visitor.view.mail(MailId(self.id)).await)?;
        let state =
            if self.decision == Word::Approve { MailState::Queued } else { MailState::Dropped };
        actions.decide_on_mail(MailId(self.id), state).await?;
        server.nudge(Nudge::Mail);
        Ok(())
    }

    pub(in crate::web) async fn on_reply(&self, server: &Server, visitor: &Visitor) -> Answer<()> {
        let actions = visitor.actions(Role::Owner)?;
        found(visitor.view.reply(ReplyId(self.id)).await)?;
        actions.decide_on_reply(ReplyId(self.id), self.decision == Word::Approve).await?;
        server.nudge(Nudge::Mail);
        Ok(())
    }
}

/// List the outbox, newest first (owner)
#[utoipa::path(get, path = "/outbox", params(MailFilter, Paging), responses((status = OK, body = Mails)))]
async fn list_mails(
    visitor: Visitor,
    Params(filter): Params<MailFilter>,
    Params(paging): Params<Paging>,
) -> Answer<Json<Mails>> {
    visitor.require(Role::Owner)?;
    let (mails, next) = visitor.view.mails(filter.state, paging).await?;
    Ok(Json(Mails { mails, next }))
}

/// Get a mail (owner)
#[utoipa::path(get, path = "/outbox/{id}", responses((status = OK, body = Whole<MailView>)))]
async fn get_mail(visitor: Visitor, Path(id): Path<MailId>) -> Answer<Json<Whole<MailView>>> {
    visitor.require(Role::Owner)?;
    let stored = found(visitor.view.mail(id).await)?;
    Ok(Json(Whole { about: visitor.view.mail_view(&stored), message: stored.mail.message }))
}

/// Approve or drop a mail (owner)
#[utoipa::path(post, path = "/outbox/{id}/{decision}", params(Decision), responses((status = OK, body = Whole<MailView>)))]
async fn decide_on_mail(
    State(server): Shared,
    visitor: Visitor,
    Path(decision): Path<Decision>,
) -> Answer<Json<Whole<MailView>>> {
    decision.on_mail(&server, &visitor).await?;
    get_mail(visitor, Path(MailId(decision.id))).await
}

/// List the inbox, newest first (owner)
#[utoipa::path(get, path = "/inbox", params(Paging), responses((status = OK, body = Replies)))]
async fn list_replies(visitor: Visitor, Params(paging): Params<Paging>) -> Answer<Json<Replies>> {
    visitor.require(Role::Owner)?;
    let (replies, next) = visitor.view.replies(paging).await?;
    Ok(Json(Replies { replies, next }))
}

/// Get a reply with its patches (owner)
#[utoipa::path(get, path = "/inbox/{id}", responses((status = OK, body = Whole<ReplyView>)))]
async fn get_reply(visitor: Visitor, Path(id): Path<ReplyId>) -> Answer<Json<Whole<ReplyView>>> {
    visitor.require(Role::Owner)?;
    let reply = found(visitor.view.reply(id).await)?;
    Ok(Json(Whole::of(&reply)))
}

/// Carry out a reply's command, or leave it undone (owner)
#[utoipa::path(post, path = "/inbox/{id}/{decision}", params(Decision), responses((status = OK, body = Whole<ReplyView>)))]
async fn decide_on_reply(
    State(server): Shared,
    visitor: Visitor,
    Path(decision): Path<Decision>,
) -> Answer<Json<Whole<ReplyView>>> {
    decision.on_reply(&server, &visitor).await?;
    get_reply(visitor, Path(ReplyId(decision.id))).await
}
