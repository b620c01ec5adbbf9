//! A forge's word that a tree has changed. It only brings the next poll forward.

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::json;
use sha2::Sha256;

use super::{answer, bearer_in, refusal};
use crate::digest;
use crate::watch::{Nudge, Remote};

pub async fn poll(
    State(remote): State<Remote>,
    Path(tree): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let lab = remote.site.borrow().lab.clone();
    match &lab.settings.serving.webhook_secret {
        None => refusal(StatusCode::FORBIDDEN, "the lab has no `webhook_secret_file`"),
        Some(secret) if !knows(secret, &headers, &body) => {
            refusal(StatusCode::UNAUTHORIZED, "the secret is missing or wrong")
        }
        Some(_) if lab.tree(&tree).is_err() => {
            refusal(StatusCode::NOT_FOUND, "there is no such tree")
        }
        Some(_) => match remote.nudges.try_send(Nudge::Poll(tree.clone())) {
            Ok(()) => answer(StatusCode::ACCEPTED, &json!({ "tree": tree })),
            Err(_) => refusal(StatusCode::TOO_MANY_REQUESTS, "too many polls are waiting"),
        },
    }
}

/// As a bearer token, as GitLab's token, or as the signature that GitHub and Forgejo make.
fn knows(secret: &str, headers: &HeaderMap, body: &[u8]) -> bool {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let tokens = [bearer_in(headers), header("x-gitlab-token")];
    // Digests, so that the time that a comparison takes tells nothing of the secret.
    let is_secret =
        |token: &str| digest::of_bytes(token.as_bytes()) == digest::of_bytes(secret.as_bytes());
    let signature =
        header("x-hub-signature-256").and_then(|it| hex::decode(it.strip_prefix("sha256=")?).ok());
    let is_signed = |signature: Vec<u8>| {
        Hmac::<Sha256>::new_from_slice(secret.as_bytes())
            .is_ok_and(|mac| mac.chain_update(body).verify_slice(&signature).is_ok())
    };
    tokens.into_iter().flatten().any(is_secret) || signature.is_some_and(is_signed)
}
