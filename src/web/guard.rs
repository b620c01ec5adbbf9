//! What every request passes: the limits, the token, and one shape for whatever is refused.

use std::time::Duration;

use axum::Json;
use axum::body::to_bytes;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use percent_encoding::percent_decode_str;
use slowhound_os::clock;
use tokio::time::timeout;

use super::api::Failure;
use super::limiter::Permit;
use super::listener::MAX_HEAD_BYTES;
use super::pages;
use super::refusal::{Answer, Refusal};
use super::server::{Server, Shared};
use super::visitor::{Visitor, address_of, bearer_in, header_in};

const LONGEST_ADDRESS: usize = 4096;
const READING_DEADLINE: Duration = Duration::from_secs(60);

/// A submission's branch is fetched before the answer.
const WRITING_DEADLINE: Duration = Duration::from_secs(30 * 60);

const POLICY: &str = "default-src 'none'; style-src 'self'; style-src-attr 'unsafe-inline'; script-src 'self'; \
    img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'self'; frame-ancestors 'none'";

pub async fn guard(State(server): Shared, request: Request, next: Next) -> Response {
    let (mut parts, body) = request.into_parts();
    let mut visitor = Visitor::of(&server, &parts);
    let is_reading = parts.method.is_safe();
    let answering = async {
        let _permit = admit(&server, &parts, &visitor)?;
        visitor.identify(&parts).await?;
        parts.extensions.insert(visitor.clone());
        Answer::Ok(next.run(Request::from_parts(parts, body)).await)
    };
    let answer =
        timeout(if is_reading { READING_DEADLINE } else { WRITING_DEADLINE }, answering).await;
    let too_slow = || Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "that took too long");
    let mut response = answer.unwrap_or_else(|_| Err(too_slow())).into_response();
    // A page that shows its own error keeps its form, to be corrected.
    let is_page =
        header_in(response.headers(), "content-type").is_some_and(|it| it.starts_with("text/html"));
    if response.status().as_u16() >= 400 && !is_page {
        response = dress(response, &visitor).await;
    } else if !is_reading && visitor.token.is_some() {
        visitor.view.forget();
    }
    // A browser's Back button shows even what it should have asked for again.
    let caching = if visitor.token.is_some() { "no-store" } else { "private, no-cache" };
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, caching),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

fn admit(server: &Server, parts: &Parts, visitor: &Visitor) -> Answer<Permit> {
    let settings = visitor.view.settings();
    let client = address_of(parts, settings.is_proxied);
    if let Some(address) = client {
        let max = settings.requests_per_minute;
        let too_many = |seconds| {
            Refusal::for_now(format!("that is more than {max} requests in a minute"), seconds)
        };
        server.rate.admit(address, max, clock::now()).map_err(too_many)?;
    }
    let address = parts.uri.path_and_query().map_or("", |it| it.as_str());
    if address.len() > LONGEST_ADDRESS {
        let message = format!("the address is longer than {LONGEST_ADDRESS} bytes");
        return Err(Refusal::new(StatusCode::URI_TOO_LONG, message));
    }
    // The listener's own bound is loose: it takes whatever one read has brought.
    let header_sizes = parts.headers.iter().map(|(name, value)| name.as_str().len() + value.len());
    if header_sizes.sum::<usize>() > MAX_HEAD_BYTES {
        let message = format!("the headers are longer than {MAX_HEAD_BYTES} bytes");
        return Err(Refusal::new(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, message));
    }
    if percent_decode_str(address).any(|byte| byte.is_ascii_control()) {
        return Err(Refusal::new(StatusCode::BAD_REQUEST, "the address has a control character"));
    }
    let is_form = !parts.method.is_safe() && bearer_in(&parts.headers).is_none();
    if is_form && is_cross_site(parts, visitor) {
        return Err(Refusal::new(StatusCode::FORBIDDEN, "the form came from another site"));
    }
    let busy = || Refusal::for_now("the lab is busy with other requests", 1);
    server.limiter.take(client).ok_or_else(busy)
}

fn is_cross_site(parts: &Parts, visitor: &Visitor) -> bool {
    let header = |name| header_in(&parts.headers, name);
    if let Some(source) = header("sec-fetch-site") {
        return !matches!(source, "same-origin" | "none");
    }
    let public = visitor.view.settings().public_url.as_ref().and_then(|it| it.split('/').nth(2));
    let is_own = |host| [header("host"), public].contains(&Some(host));
    header("origin").is_some_and(|it| !it.split_once("://").is_some_and(|(_, host)| is_own(host)))
}

/// Also what the router has refused by itself.
async fn dress(response: Response, visitor: &Visitor) -> Response {
    let (mut parts, body) = response.into_parts();
    let refusal = match parts.extensions.remove::<Refusal>() {
        Some(refusal) => refusal,
        None => {
            let said = to_bytes(body, 2 * LONGEST_ADDRESS).await.unwrap_or_default();
            let said = Some(String::from_utf8_lossy(&said).replace("to a `i64`", "as a number"))
                .filter(|it| !it.is_empty());
            let usual = || parts.status.canonical_reason().unwrap_or_default().to_lowercase();
            Refusal::new(parts.status, said.unwrap_or_else(usual))
        }
    };
    parts.headers.remove(header::CONTENT_TYPE);
    parts.headers.remove(header::CONTENT_LENGTH);
    parts.headers.extend(refusal.retry_in_seconds.map(|it| (header::RETRY_AFTER, it.into())));
    if refusal.status == StatusCode::UNAUTHORIZED {
        parts.headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    match visitor.is_program() {
        true => (parts, Json(Failure { error: refusal.error() })).into_response(),
        false => (parts, pages::refused(visitor, &refusal)).into_response(),
    }
}
