//! Requests, submissions and the queue.

use axum::Json;
use axum::body::Body;
use axum::extract::Path;
use axum::http::StatusCode;
use serde::Serialize;
use serde_json::Value;
use slowhound_model::error::{Context, Result};
use slowhound_model::message::Person;
use slowhound_model::submission::{Addressee, Channel};
use slowhound_service::submit::{self, Offer, Posted};
use slowhound_service::view::{Overview, Paging, RequestView};
use slowhound_service::work::{Cancelled, Site};
use slowhound_store::{RequestRow, Role, StoredBoot, Token};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Routes;
use crate::web::input::{LARGE, Params, json_in};
use crate::web::refusal::{Answer, found};
use crate::web::visitor::Visitor;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_status))
        .routes(routes!(list_requests, submit_request))
        .routes(routes!(get_request))
        .routes(routes!(list_boots))
        .routes(routes!(list_logs))
        .routes(routes!(cancel_request))
        .routes(routes!(cancel_ticket))
}

#[derive(Serialize, ToSchema)]
struct OverviewPage {
    #[serde(flatten)]
    status: Overview,
    next: Option<i64>,
}

#[derive(Serialize, ToSchema)]
struct Requests {
    requests: Vec<RequestRow>,
    next: Option<i64>,
}

#[derive(Serialize, ToSchema)]
struct Boots {
    boots: Vec<StoredBoot>,
    next: Option<i64>,
}

#[derive(Serialize, ToSchema)]
struct Logs {
    /// Each is at `/requests/{id}/logs/NAME`.
    files: Vec<String>,
    next: Option<i64>,
}

/// Get the load, the latest requests, and a page of the queue
#[utoipa::path(get, path = "/status", params(Paging), responses((status = OK, body = OverviewPage)))]
async fn get_status(
    visitor: Visitor,
    Params(paging): Params<Paging>,
) -> Answer<Json<OverviewPage>> {
    let mut status = visitor.view.status().await?;
    let (queue, next) = paging.by_place(status.workload.queue)?;
    status.workload.queue = queue;
    Ok(Json(OverviewPage { status, next }))
}

/// List the requests, newest first
#[utoipa::path(get, path = "/requests", params(Paging), responses((status = OK, body = Requests)))]
async fn list_requests(visitor: Visitor, Params(paging): Params<Paging>) -> Answer<Json<Requests>> {
    let (requests, next) = visitor.view.requests(paging).await?;
    Ok(Json(Requests { requests, next }))
}

/// Submit a branch or a patch series (submitter)
///
/// The answer is that of `slowhound submit --json`. Its `request` then has it as `submission`.
#[utoipa::path(post, path = "/requests", request_body = Posted, responses((status = CREATED, body = Object)))]
async fn submit_request(visitor: Visitor, body: Body) -> Answer<(StatusCode, Json<Value>)> {
    let token = visitor.require(Role::Submitter)?.clone();
    let posted = json_in(body, LARGE).await?;
    // A client that hangs up must not leave it half filed.
    let filing = tokio::spawn(async move { file(&visitor.view.site, token, posted).await });
    let filed = filing.await.or_lab("cannot file the request").flatten()?;
    Ok((StatusCode::CREATED, Json(filed)))
}

async fn file(site: &Site, token: Token, posted: Posted) -> Result<Value> {
    // The owner may just have done what the last refusal asked for.
    let site = &site.reloaded(slowhound_service::lab::Lab::check).unwrap_or_else(|_| site.clone());
    let source = posted.source(site).await?;
    let to = token.address.map(|address| vec![Person { name: String::new(), address }]);
    let answer_to = to.map(|to| Addressee { to, ..source.thread() });
    let Posted { title, base, jobs, machines, each, .. } = posted;
    let (channel, own_commits) = (Channel::Http { token: token.name }, Vec::new());
    let offer =
        Offer { source, title, channel, base, own_commits, jobs, machines, each, answer_to };
    submit::view(site, &submit::submit(site, offer).await?).await
}

/// Get a request with its place in the queue, its results and its log
#[utoipa::path(get, path = "/requests/{id}", responses((status = OK, body = RequestView)))]
async fn get_request(visitor: Visitor, Path(id): Path<i64>) -> Answer<Json<RequestView>> {
    Ok(Json(visitor.view.request(id).await?))
}

/// List what a request's boots recorded, oldest first
#[utoipa::path(get, path = "/requests/{id}/boots", params(Paging), responses((status = OK, body = Boots)))]
async fn list_boots(
    visitor: Visitor,
    Path(id): Path<i64>,
    Params(paging): Params<Paging>,
) -> Answer<Json<Boots>> {
    let (boots, next) = paging.by_place(visitor.view.boots(id).await?)?;
    Ok(Json(Boots { boots, next }))
}

/// List a request's consoles and logs
#[utoipa::path(get, path = "/requests/{id}/logs", params(Paging), responses((status = OK, body = Logs)))]
async fn list_logs(
    visitor: Visitor,
    Path(id): Path<i64>,
    Params(paging): Params<Paging>,
) -> Answer<Json<Logs>> {
    let (files, next) = paging.by_place(visitor.view.logs(id).await?)?;
    Ok(Json(Logs { files, next }))
}

/// A submitter may cancel only what its own token has submitted.
pub async fn require_to_cancel(visitor: &Visitor, id: i64) -> Answer<()> {
    let own = Channel::Http { token: visitor.require(Role::Submitter)?.name.clone() };
    let store = &visitor.view.site.store;
    match store.request(id).await?.submission {
        Some(submission) if store.submission(submission).await?.channel == own => Ok(()),
        _ => visitor.require(Role::Owner).map(drop),
    }
}

/// Stop a request (owner, or its submitter)
#[utoipa::path(post, path = "/requests/{id}/cancel", responses((status = OK, body = Cancelled)))]
async fn cancel_request(visitor: Visitor, Path(id): Path<i64>) -> Answer<Json<Cancelled>> {
    require_to_cancel(&visitor, id).await?;
    Ok(Json(visitor.view.site.cancel_request(id).await?))
}

/// Take a ticket out of the queue (owner)
#[utoipa::path(post, path = "/tickets/{id}/cancel", responses((status = OK, body = Cancelled)))]
async fn cancel_ticket(visitor: Visitor, Path(id): Path<i64>) -> Answer<Json<Cancelled>> {
    visitor.require(Role::Owner)?;
    found(visitor.view.site.store.ticket(id).await)?;
    Ok(Json(visitor.view.site.cancel_ticket(id).await?))
}
