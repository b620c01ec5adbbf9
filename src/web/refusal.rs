//! Why a request was not done. The guard writes it as JSON or as a page.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use slowhound_model::error::{Code, Error, Result};
use tracing::warn;

pub type Answer<T> = std::result::Result<T, Refusal>;

#[derive(Clone)]
pub struct Refusal {
    pub status: StatusCode,
    pub message: String,
    pub retry_in_seconds: Option<i64>,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), retry_in_seconds: None }
    }

    pub fn for_now(message: impl Into<String>, seconds: i64) -> Self {
        Self {
            retry_in_seconds: Some(seconds),
            ..Self::new(StatusCode::TOO_MANY_REQUESTS, message)
        }
    }

    pub fn error(self) -> Error {
        let is_labs = self.status.is_server_error() || self.retry_in_seconds.is_some();
        Error::new(if is_labs { Code::LabFault } else { Code::BadInput }, self.message)
    }
}

/// The cause of a lab's fault may name its files, so it stays in the log.
impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        if error.code != Code::BadInput {
            warn!("{error}");
            let message = "the lab cannot do that now; its log has the cause";
            return Self::new(StatusCode::SERVICE_UNAVAILABLE, message);
        }
        let status = if error.is_missing { StatusCode::NOT_FOUND } else { StatusCode::BAD_REQUEST };
        Self::new(status, error.message)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.status, axum::Extension(self)).into_response()
    }
}

/// For a lookup in which bad input can only mean that there is no such thing.
pub fn found<T>(looked_up: Result<T>) -> Answer<T> {
    looked_up.map_err(|error| match error.code {
        Code::BadInput => Refusal::new(StatusCode::NOT_FOUND, error.message),
        _ => error.into(),
    })
}
