//! The lab over HTTP: pages for people, an API for programs, and figures for Prometheus.

mod api;
mod client;
mod download;
mod guard;
mod input;
mod limiter;
mod listener;
mod metrics;
mod pages;
mod rate;
mod refusal;
mod server;
mod visitor;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::http::StatusCode;
use axum::routing::get;
use axum::{Router, middleware};
use slowhound_model::error::{Context, Result};
use slowhound_service::lab::{Listen, Settings};

use slowhound_service::serve::DaemonHandle;
use slowhound_store::Store;
use tracing::info;

pub use api::openapi;

use refusal::Refusal;
use server::{Server, healthz};

pub async fn serve(listen: Listen, daemon: DaemonHandle) -> Result<Infallible> {
    let Some(listener) = listener::bind(listen).await? else { return std::future::pending().await };
    let (address, app) =
        (listener.local_addr().or_lab("cannot listen")?, daemon.app.borrow().clone());
    let server = Arc::new(Server::new(daemon).await?);
    let settings = &app.lab.settings;
    let link = sign_in_link(settings, &app.store, address, "").await?;
    info!("to sign in as the owner, open {link}");
    info!("listening on http://{address}");
    let view = server.public_view(true);
    tokio::spawn(async move { view.prepare().await });
    let routes = Router::new()
        .route("/healthz", get(healthz))
        .route("/metrics", get(metrics::scrape))
        .merge(api::routes())
        .merge(pages::routes())
        .fallback(async || Refusal::new(StatusCode::NOT_FOUND, "there is nothing at this address"))
        .layer(middleware::from_fn_with_state(Arc::clone(&server), guard::guard))
        .with_state(server);
    Ok(listener::accept(listener, routes, settings.is_proxied).await)
}

/// It works once. `address` is where the lab listens, and `page` where the link leads.
pub async fn sign_in_link(
    settings: &Settings,
    store: &Store,
    mut address: SocketAddr,
    page: &str,
) -> Result<String> {
    if address.ip().is_unspecified() {
        address.set_ip(Listen::USUAL.ip());
    }
    let behind_proxy = settings.public_url.clone().filter(|_| settings.is_proxied);
    let top = behind_proxy.unwrap_or_else(|| format!("http://{address}"));
    let onwards = if page.is_empty() { String::new() } else { format!("&next={page}") };
    Ok(format!("{top}/login?code={}{onwards}", store.add_link().await?))
}
