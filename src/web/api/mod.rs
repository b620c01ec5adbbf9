//! JSON under `/api/v1/`. The routes and the OpenAPI document are made from the same handlers.

pub mod findings;
pub mod machines;
pub mod mails;
mod owed;
pub mod requests;
mod results;
mod shapes;
mod webhook;

use std::sync::{Arc, LazyLock};

use axum::extract::{MatchedPath, Request};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::get;
use axum::{Json, Router};
use serde::Serialize;
use serde_json::{Value, json};
use slowhound_model::error::Error;
use slowhound_model::text;
use url::form_urlencoded;
use utoipa::{OpenApi, ToSchema};

use super::refusal::Answer;
use super::server::{Routes, Server};

const TOP: &str = "/api/v1";

#[derive(OpenApi)]
#[openapi(
    info(
        title = "slowhound",
        description = "A lab's findings, requests, machines, mail and results. Times are seconds since 1970."
    ),
    components(schemas(Failure))
)]
struct Api;

/// The body of every answer with a status of 400 or more.
#[derive(Serialize, ToSchema)]
pub struct Failure {
    pub error: Error,
}

fn described() -> Routes {
    let routes = findings::routes()
        .merge(owed::routes())
        .merge(requests::routes())
        .merge(machines::routes())
        .merge(mails::routes())
        .merge(results::routes())
        .merge(webhook::routes());
    Routes::with_openapi(Api::openapi()).nest(TOP, routes)
}

/// With what holds for every operation.
pub fn openapi() -> &'static Value {
    static DOCUMENT: LazyLock<Value> = LazyLock::new(|| {
        let mut document = json!(described().into_openapi());
        document["components"]["securitySchemes"] =
            json!({ "token": { "type": "http", "scheme": "bearer" } });
        document["components"]["schemas"]["RequestView"]["properties"]["submission"] =
            json!({ "$ref": "#/components/schemas/Submission" });
        let failure = json!({
            "description": "Refused, or failed",
            "content": { "application/json": { "schema": { "$ref": "#/components/schemas/Failure" } } },
        });
        let paths = document["paths"].as_object_mut().into_iter().flat_map(|it| it.values_mut());
        for (method, operation) in paths.filter_map(Value::as_object_mut).flatten() {
            operation["responses"]["default"] = failure.clone();
            operation["security"] = match method.as_str() {
                "get" => json!([{}, { "token": [] }]),
                _ => json!([{ "token": [] }]),
            };
        }
        document
    });
    &DOCUMENT
}

pub(super) fn routes() -> Router<Arc<Server>> {
    let routes =
        Router::from(described()).route_layer(middleware::from_fn(refuse_unknown_parameters));
    routes.route(&format!("{TOP}/openapi.json"), get(async || Json(openapi())))
}

/// A misspelt filter would otherwise select everything.
async fn refuse_unknown_parameters(
    route: MatchedPath,
    request: Request,
    next: Next,
) -> Answer<Response> {
    let method = if request.method().is_safe() { "get" } else { "post" };
    let parameters =
        openapi()["paths"][route.as_str()][method]["parameters"].as_array().into_iter().flatten();
    let known: Vec<&str> =
        parameters.filter(|it| it["in"] == "query").filter_map(|it| it["name"].as_str()).collect();
    let query = request.uri().query().unwrap_or_default();
    let unknown = form_urlencoded::parse(query.as_bytes()).find(|it| !known.contains(&&*it.0));
    let Some((name, _)) = unknown else {
        return Ok(next.run(request).await);
    };
    let advice = match known.is_empty() {
        true => "this address takes none".to_owned(),
        false => text::suggest(&name, known),
    };
    Err(Error::input(format!("unknown parameter `{}`; {advice}", text::one_line(&name))).into())
}
