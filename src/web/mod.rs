//! The lab over HTTP: pages for people, an API for programs, and figures for Prometheus.

mod api;
mod client;
mod download;
mod guard;
mod input;
mod listener;
mod metrics;
mod pages;
mod rate;
mod refusal;
mod seats;
mod visitor;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router, middleware};
use serde_json::{Value, json};
use slowhound_model::error::{Context, Result};
use slowhound_service::lab::{Listen, Settings};
use slowhound_service::serve::{DaemonHandle, Nudge};
use slowhound_service::view::{Memory, View};
use slowhound_service::work::{Audience, Site};
use slowhound_store::Store;
use tracing::info;

pub use api::openapi;

use rate::Rate;
use refusal::{Answer, Refusal};
use seats::Seats;

const HEALTH_DEADLINE: Duration = Duration::from_secs(5);

/// What all requests share.
struct Server {
    daemon: DaemonHandle,
    /// With connections of its own, so that no crowd of readers holds up the lab's work.
    store: Store,
    memory: Arc<Memory>,

    rate: Rate,
    seats: Seats,
    /// For large bodies whose signature has yet to be checked.
    unproven: Seats,
}

type Shared = State<Arc<Server>>;

impl Server {
    /// With the settings that are in force.
    fn site(&self) -> Site {
        let mut site = self.daemon.site.borrow().clone();
        site.store = self.store.clone();
        site
    }

    /// False if too many wait already.
    fn nudge(&self, nudge: Nudge) -> bool {
        self.daemon.nudges.try_send(nudge).is_ok()
    }
}

pub async fn serve(listen: Listen, daemon: DaemonHandle) -> Result<Infallible> {
    let Some(listener) = listener::bind(listen).await? else { return std::future::pending().await };
    let (address, site) =
        (listener.local_addr().or_lab("cannot listen")?, daemon.site.borrow().clone());
    let server = Arc::new(Server {
        daemon,
        store: Store::open(&site.store.database).await?,
        memory: Arc::default(),

        rate: Rate::default(),
        seats: Seats::new(64, 12),
        unproven: Seats::new(4, 4),
    });
    let settings = &site.lab.settings;
    info!(
        "to sign in as the owner, open {}",
        sign_in_link(settings, &site.store, address, "").await?
    );
    info!("listening on http://{address}");
    let view = View::new(server.site(), Audience::Lab, Arc::clone(&server.memory), true);
    tokio::spawn(async move { view.prepare().await });
    let routes = Router::new()
        .route("/healthz", get(healthz))
        .route("/metrics", get(metrics::scrape))
        .merge(api::routes())
        .merge(pages::routes())
        .fallback(async || Refusal::new(StatusCode::NOT_FOUND, "there is nothing at this address"))
        .layer(middleware::from_fn_with_state(Arc::clone(&server), guard::guard))
        .with_state(server);
    Ok(listener::accept(listener, routes, settings.serving.is_proxied).await)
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
    let behind_proxy = settings.public_url.clone().filter(|_| settings.serving.is_proxied);
    let top = behind_proxy.unwrap_or_else(|| format!("http://{address}"));
    let onwards = if page.is_empty() { String::new() } else { format!("&next={page}") };
    Ok(format!("{top}/login?code={}{onwards}", store.add_link().await?))
}

async fn healthz(State(server): Shared) -> Answer<Json<Value>> {
    match tokio::time::timeout(HEALTH_DEADLINE, server.store.ping()).await {
        Ok(Ok(())) => Ok(Json(json!({ "status": "ok" }))),
        _ => Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the database does not answer")),
    }
}
