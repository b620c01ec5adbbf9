//! A forge's word that a tree has changed. It only brings the next poll forward.

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use hmac::{Hmac, KeyInit, Mac};
use serde::Serialize;
use sha2::Sha256;
use slowhound_model::digest;
use slowhound_model::error::Error;
use slowhound_service::serve::Nudge;
use slowhound_store::Role;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::web::input::{LARGE, bytes_of};
use crate::web::refusal::{Answer, Refusal};
use crate::web::server::{Routes, Shared};
use crate::web::visitor::{Visitor, bearer_in, header_in};

const SIGNATURE: &str = "x-hub-signature-256";

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(poll_tree))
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
            let busy = || Refusal::for_now("too many pushes are being read", 5);
            let _permit = server.unproven.take(None).ok_or_else(busy)?;
            let is_signed = headers.contains_key(SIGNATURE);
            let signed = if is_signed { bytes_of(body, LARGE).await? } else { Default::default() };
            if !knows(secret, &headers, &signed) {
                let message = "the secret is missing or wrong";
                return Err(Refusal::new(StatusCode::UNAUTHORIZED, message));
            }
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
