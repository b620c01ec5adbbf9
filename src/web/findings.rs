//! What a report links to. A private finding is not there without a token.

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::{answer, failure, refusal, token_in};
use crate::error::{Code, Result};
use crate::report::{self, BundlePlace, Finding};
use crate::store::StoredFinding;
use crate::watch::Remote;
use crate::work::Site;
use crate::{mail, text};

/// With the first of its sightings that the visitor may see.
async fn visible(
    site: &Site,
    id: &str,
    headers: &HeaderMap,
) -> Result<Option<(StoredFinding, Finding)>> {
    let has_token = token_in(site, headers).await?.is_some();
    let is_public = |seen: &&Finding| {
        seen.origin
            .as_ref()
            .is_some_and(|it| site.lab.tree(&it.tree).is_ok_and(|tree| tree.is_public))
    };
    match site.store.finding(id.parse().unwrap_or(0)).await {
        Ok(stored) => {
            let seen = stored.sightings().find(|seen| has_token || is_public(seen)).cloned();
            Ok(seen.map(|seen| (stored, seen)))
        }
        Err(error) if error.code == Code::BadInput => Ok(None),
        Err(error) => Err(error),
    }
}

fn or_missing(found: Result<Option<Response>>) -> Response {
    match found {
        Ok(response) => response.unwrap_or_else(|| {
            refusal(StatusCode::NOT_FOUND, "there is no such finding, or it is private")
        }),
        Err(error) => failure(&error),
    }
}

pub async fn page(
    State(remote): State<Remote>,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Response {
    let site = remote.site.borrow().clone();
    let writing = async {
        let Some((stored, finding)) = visible(&site, &id, &headers).await? else { return Ok(None) };
        let mut today = mail::today_of(&site, &stored, &finding).await?;
        today.takes_replies = false;
        if today.page.is_some() && today.bundle != BundlePlace::Nowhere {
            today.bundle = BundlePlace::OnPage;
        }
        let (state, subject) = (today.life.state.word(), report::subject(&finding, &today));
        let page = format!(
            "Finding {} ({state}): {subject}\n\n{}",
            stored.id,
            report::body(&finding, &today)
        );
        let kind = [
            (header::CONTENT_TYPE, "text/plain; charset=utf-8"),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        Ok(Some((kind, text::printable(&page)).into_response()))
    };
    or_missing(writing.await)
}

pub async fn bundle(
    State(remote): State<Remote>,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Response {
    let site = remote.site.borrow().clone();
    let bundling = async {
        let Some((stored, finding)) = visible(&site, &id, &headers).await? else { return Ok(None) };
        Ok(site
            .bundle_of(&stored, &finding)
            .await?
            .map(|bundle| answer(StatusCode::OK, &json!(bundle))))
    };
    or_missing(bundling.await)
}
