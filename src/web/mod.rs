//! HTTP, for the programs that watch over a lab and for the forges that push to it.

mod metrics;
mod webhook;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tracing::info;

use crate::error::{Code, Context, Error, Result};
use crate::watch::Remote;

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

fn answer(status: StatusCode, body: &Value) -> Response {
    (status, [(header::CONTENT_TYPE, "application/json")], format!("{body}\n")).into_response()
}

fn refusal(status: StatusCode, message: &str) -> Response {
    let code = if status.is_server_error() { Code::LabFault } else { Code::BadInput };
    answer(status, &json!({ "error": Error::new(code, message) }))
}
