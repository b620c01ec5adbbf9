//! Requests, submissions and the queue.

use axum::Json;
use axum::body::Body;
use axum::extract::Path;
use axum::http::StatusCode;
use serde::Serialize;
use serde_json::Value;
use slowhound_model::error::Context;
use slowhound_model::id::{RequestId, TicketId};
use slowhound_service::admin::Cancelled;
use slowhound_service::submit::Posted;
use slowhound_service::view::{Actions, Overview, Paging, RequestView};
use slowhound_store::{RequestRow, Role, StoredBoot};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::shapes;
use crate::web::input::{LARGE, Params, json_in};
use crate::web::refusal::Answer;
use crate::web::server::Routes;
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
#[utoipa::path(post, path = "/requests", request_body = Posted, responses((status = CREATED, body = shapes::Submission)))]
async fn submit_request(visitor: Visitor, body: Body) -> Answer<(StatusCode, Json<Value>)> {
    let actions = visitor.actions(Role::Submitter)?;
    let posted = json_in(body, LARGE).await?;
    // A client that hangs up must not leave it half filed.
    let filing = tokio::spawn(actions.submit(posted));
    let filed = filing.await.or_lab("cannot file the request").flatten()?;
    Ok((StatusCode::CREATED, Json(filed)))
}

/// Get a request with its place in the queue, its results and its log
#[utoipa::path(get, path = "/requests/{id}", responses((status = OK, body = RequestView)))]
async fn get_request(visitor: Visitor, Path(id): Path<RequestId>) -> Answer<Json<RequestView>> {
    Ok(Json(visitor.view.request(id).await?))
}

/// List what a request's boots recorded, oldest first
#[utoipa::path(get, path = "/requests/{id}/boots", params(Paging), responses((status = OK, body = Boots)))]
async fn list_boots(
    visitor: Visitor,
    Path(id): Path<RequestId>,
    Params(paging): Params<Paging>,
) -> Answer<Json<Boots>> {
    let (boots, next) = paging.by_place(visitor.view.boots(id).await?)?;
    Ok(Json(Boots { boots, next }))
}

/// List a request's consoles and logs
#[utoipa::path(get, path = "/requests/{id}/logs", params(Paging), responses((status = OK, body = Logs)))]
async fn list_logs(
    visitor: Visitor,
    Path(id): Path<RequestId>,
    Params(paging): Params<Paging>,
) -> Answer<Json<Logs>> {
    let (files, next) = paging.by_place(visitor.view.logs(id).await?)?;
    Ok(Json(Logs { files, next }))
}

/// A submitter may cancel only what its own token has submitted.
pub async fn actions_to_cancel(visitor: &Visitor, id: RequestId) -> Answer<Actions> {
    let actions = visitor.actions(Role::Submitter)?;
    if actions.has_submitted(id).await? { Ok(actions) } else { visitor.actions(Role::Owner) }
}

/// Stop a request (owner, or its submitter)
#[utoipa::path(post, path = "/requests/{id}/cancel", responses((status = OK, body = Cancelled)))]
async fn cancel_request(visitor: Visitor, Path(id): Path<RequestId>) -> Answer<Json<Cancelled>> {
    let actions = actions_to_cancel(&visitor, id).await?;
    Ok(Json(actions.admin().cancel_request(id).await?))
}

/// Take a ticket out of the queue (owner)
#[utoipa::path(post, path = "/tickets/{id}/cancel", responses((status = OK, body = Cancelled)))]
async fn cancel_ticket(visitor: Visitor, Path(id): Path<TicketId>) -> Answer<Json<Cancelled>> {
    Ok(Json(visitor.actions(Role::Owner)?.admin().cancel_ticket(id).await?))
}
