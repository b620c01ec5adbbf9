//! HTTP, for the programs that watch over a lab, for forges, for submitters, and for a report's links.

mod findings;
mod metrics;
mod requests;
mod webhook;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tracing::{info, warn};

use crate::error::{Code, Context, Error, Result};
use crate::store::Token;
use crate::watch::Remote;
use crate::work::Site;

/// A forge lists a push's commits and files in its request.
const MOST_BODY_BYTES: usize = 25 << 20;

const HEALTH_DEADLINE: Duration = Duration::from_secs(5);

pub async fn serve(address: SocketAddr, remote: Remote) -> Result<Infallible> {
    let listener =
        TcpListener::bind(address).await.or_lab(format_args!("cannot listen on {address}"))?;
    info!("listening on http://{}", listener.local_addr().or_lab("cannot listen")?);
    let routes = Router::new()
        .route("/healthz", get(healthz))
        .route("/metrics", get(metrics::scrape))
        .route("/api/v1/trees/{tree}/poll", post(webhook::poll))
        .route("/api/v1/requests", post(requests::post))
        .route("/api/v1/requests/{id}", get(requests::get))
        .route("/findings/{id}", get(findings::page))
        .route("/findings/{id}/bundle", get(findings::bundle))
        .fallback(async || refusal(StatusCode::NOT_FOUND, "there is nothing at this address"))
        .layer(DefaultBodyLimit::max(MOST_BODY_BYTES))
        .with_state(remote);
    axum::serve(listener, routes).await.or_lab("cannot serve HTTP")?;
    Err(Error::lab("the HTTP server has ended"))
}

async fn healthz(State(remote): State<Remote>) -> Response {
    let store = remote.site.borrow().store.clone();
    match tokio::time::timeout(HEALTH_DEADLINE, store.ping()).await {
        Ok(Ok(())) => answer(StatusCode::OK, &json!({ "status": "ok" })),
        _ => refusal(StatusCode::SERVICE_UNAVAILABLE, "the database does not answer"),
    }
}

fn bearer_in(headers: &HeaderMap) -> Option<&str> {
    headers.get(header::AUTHORIZATION)?.to_str().ok()?.strip_prefix("Bearer ")
}

async fn token_in(site: &Site, headers: &HeaderMap) -> Result<Option<Token>> {
    site.store.valid_token(bearer_in(headers).unwrap_or_default().trim()).await
}

/// The cause of a lab's fault may name its files, so it stays in the log.
fn failure(error: &Error) -> Response {
    if error.code == Code::BadInput {
        return refusal(StatusCode::BAD_REQUEST, &error.message);
    }
    warn!("{error}");
    refusal(StatusCode::SERVICE_UNAVAILABLE, "the lab cannot do that now; its log has the cause")
}

fn answer(status: StatusCode, body: &Value) -> Response {
    (status, [(header::CONTENT_TYPE, "application/json")], format!("{body}\n")).into_response()
}

fn refusal(status: StatusCode, message: &str) -> Response {
    let code = if status.is_server_error() { Code::LabFault } else { Code::BadInput };
    answer(status, &json!({ "error": Error::new(code, message) }))
}
