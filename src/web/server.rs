//! What all requests share. A handler gets at the lab only through its visitor's `View`.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde_json::{Value, json};
use slowhound_model::error::Result;
use slowhound_service::queries::Audience;
use slowhound_service::serve::{DaemonHandle, Nudge};
use slowhound_service::view::{Memory, View};
use slowhound_store::Store;
use utoipa_axum::router::OpenApiRouter;

use super::limiter::Limiter;
use super::rate::Rate;
use super::refusal::{Answer, Refusal};

const HEALTH_DEADLINE: Duration = Duration::from_secs(5);

/// What all requests share.
pub(super) struct Server {
    daemon: DaemonHandle,
    /// With connections of its own, so that no crowd of readers holds up the lab's work.
    store: Store,
    memory: Arc<Memory>,

    pub rate: Rate,
    pub limiter: Limiter,
    /// For large bodies whose signature has yet to be checked.
    pub unproven: Limiter,
}

pub(super) type Shared = State<Arc<Server>>;

impl Server {
    pub async fn new(daemon: DaemonHandle) -> Result<Self> {
        let database = daemon.app.borrow().store.database.clone();
        Ok(Self {
            daemon,
            store: Store::open(&database).await?,
            memory: Arc::default(),
            rate: Rate::default(),
            limiter: Limiter::new(64, 12),
            unproven: Limiter::new(4, 4),
        })
    }

    /// With the settings that are in force.
    pub fn public_view(&self, is_hurried: bool) -> View {
        let mut app = self.daemon.app.borrow().clone();
        app.store = self.store.clone();
        View::new(app, Audience::PUBLIC, Arc::clone(&self.memory), is_hurried)
    }

    /// False if too many wait already.
    pub fn nudge(&self, nudge: Nudge) -> bool {
        self.daemon.nudges.try_send(nudge).is_ok()
    }
}

pub(super) async fn healthz(State(server): Shared) -> Answer<Json<Value>> {
    match tokio::time::timeout(HEALTH_DEADLINE, server.store.ping()).await {
        Ok(Ok(())) => Ok(Json(json!({ "status": "ok" }))),
        _ => Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the database does not answer")),
    }
}

pub(super) type Routes = OpenApiRouter<Arc<Server>>;
