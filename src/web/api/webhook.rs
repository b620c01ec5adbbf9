//! A forge's word that a tree or a pull request has changed. It only brings the next look forward.

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use hmac::{Hmac, KeyInit, Mac};
use serde::Serialize;
use serde_json::Value;
use sha2::Sha256;
use slowhound_model::digest;
use slowhound_model::error::Error;
use slowhound_service::serve::Nudge;
use slowhound_store::Role;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::web::input::{LARGE, bytes_of};
use crate::web::refusal::{Answer, Refusal};
use crate::web::server::{Routes, Server, Shared};
use crate::web::visitor::{Visitor, bearer_in, header_in};

const SIGNATURE: &str = "x-hub-signature-256";

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(poll_tree)).routes(routes!(hear_forge))
}

#[derive(Serialize, ToSchema)]
struct Polled {
    tree: String,
}

/// Poll a tree now (owner, or the webhook's secret)
#[utoipa::path(post, path = "/trees/{tree}/poll", responses((status = ACCEPTED, body = Polled)))]
async fn poll_tree(
    State(server): Shared,
    visitor: Visitor,
    Path(tree): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Answer<(StatusCode, Json<Polled>)> {
    let settings = visitor.view.settings();
    match &settings.webhook_secret {
        Some(secret) if visitor.token.is_none() => {
            drop(proven_body(&server, Some(secret), &headers, body).await?)
        }
        _ => visitor.require(Role::Owner).map(drop)?,
    }
    if !settings.trees.iter().any(|it| it.name == tree) {
        return Err(Error::missing("tree", tree.escape_debug()).into());
    }
    match server.nudge(Nudge::Poll(tree.clone())) {
        true => Ok((StatusCode::ACCEPTED, Json(Polled { tree }))),
        false => Err(Refusal::for_now("too many polls are waiting", 60)),
    }
}

#[derive(Serialize, ToSchema)]
struct Heard {
    /// Null for another kind of event.
    pull_request: Option<u64>,
}

/// Have a pull request looked at now (the forge's webhook secret)
#[utoipa::path(post, path = "/forges/{forge}/webhook", responses((status = ACCEPTED, body = Heard)))]
async fn hear_forge(
    State(server): Shared,
    visitor: Visitor,
    Path(forge): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Answer<(StatusCode, Json<Heard>)> {
    let known = visitor.view.settings().submissions.forges.iter().find(|it| it.name == forge);
    let body = proven_body(
        &server,
        known.and_then(|it| it.webhook_secret.as_ref()?.as_ref().ok()),
        &headers,
        body,
    )
    .await?;
    // GitHub's default is a form with the JSON in it.
    let in_form = url::form_urlencoded::parse(&body)
        .find(|it| it.0 == "payload")
        .filter(|_| !body.starts_with(b"{"));
    let event: Value = serde_json::from_slice(in_form.as_ref().map_or(&body, |it| it.1.as_bytes()))
        .unwrap_or_default();
    let of_gitlab = event["object_attributes"]["iid"]
        .as_u64()
        .filter(|_| event["object_kind"] == "merge_request");
    let pull_request = event["pull_request"]["number"].as_u64().or(of_gitlab);
    if let Some(number) = pull_request {
        visitor.view.hear_of_pull_request(&forge, number).await?;
        // It is stored, so a nudge that finds no room only makes it wait.
        server.nudge(Nudge::Forge(forge));
    }
    Ok((StatusCode::ACCEPTED, Json(Heard { pull_request })))
}

/// A body is read only if it may be signed, or comes with the secret itself.
async fn proven_body(
    server: &Server,
    secret: Option<&String>,
    headers: &HeaderMap,
    body: Body,
) -> Answer<Bytes> {
    let wrong = || Refusal::new(StatusCode::UNAUTHORIZED, "the secret is missing or wrong");
    let secret = secret
        .filter(|it| headers.contains_key(SIGNATURE) || knows(it, headers, &[]))
        .ok_or_else(wrong)?;
    let busy = || Refusal::for_now("too many pushes are being read", 5);
    let _permit = server.unproven.take(None).ok_or_else(busy)?;
    Some(bytes_of(body, LARGE).await?).filter(|body| knows(secret, headers, body)).ok_or_else(wrong)
}

/// As a bearer token, as GitLab's token, or as the signature that GitHub and Forgejo make.
fn knows(secret: &str, headers: &HeaderMap, body: &[u8]) -> bool {
    let header = |name: &str| header_in(headers, name);
    let tokens = [bearer_in(headers), header("x-gitlab-token")];
    // Digests, so that the time that a comparison takes tells nothing of the secret.
    let is_secret =
        |token: &str| digest::of_bytes(token.as_bytes()) == digest::of_bytes(secret.as_bytes());
    let signature = header(SIGNATURE).and_then(|it| hex::decode(it.strip_prefix("sha256=")?).ok());
    let is_signed = |signature: Vec<u8>| {
        Hmac::<Sha256>::new_from_slice(secret.as_bytes())
            .is_ok_and(|mac| mac.chain_update(body).verify_slice(&signature).is_ok())
    };
    tokens.into_iter().flatten().any(is_secret) || signature.is_some_and(is_signed)
}
