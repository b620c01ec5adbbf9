//! Signing in and out. The cookie holds the id of a session, and never a token.

use axum::body::Body;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use maud::html;
use serde::Deserialize;
use slowhound_store::{Role, SESSION_LASTS};

use super::frame::{frame, redirect};
use crate::web::input::{Params, Pressed, SMALL, bytes_of, fields_in, form_in};
use crate::web::refusal::Answer;
use crate::web::visitor::{COOKIE, NO_TOKEN, Visitor, cookie_in, header_in};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Entering {
    token: String,
    /// Of a link that the lab has printed.
    code: String,
    /// The page to go on to.
    next: String,
}

fn login_page(visitor: &Visitor, next: &str, refusal: Option<&str>) -> Response {
    let content = html! {
        h1 { "Sign in" }
        @if let Some(refusal) = refusal { p.warning.sentence role="alert" { (refusal) "." } }
        form.filters.narrow method="post" action="login" {
            input type="hidden" name="next" value=(next);
            label.wide { span { "Token" } input type="password" name="token" required autofocus autocomplete="current-password"; }
            button.primary { "Sign in" }
        }
        p.faint { "A token shows the private trees. The lab's owner makes one with " code { "slowhound tokens add NAME" } "; with " code.whole { "--role owner" } " it also settles findings, mail and machines." }
        p.faint { "On the lab's host, " code.whole { "slowhound tokens link" } " prints a link that signs the owner in." }
    };
    frame(visitor, "Sign in", content)
}

pub async fn page(
    visitor: Visitor,
    Params(entering): Params<Entering>,
    parts: Parts,
) -> Answer<Response> {
    let Entering { code, next, .. } = entering;
    if code.is_empty() {
        return Ok(login_page(&visitor, &next, None));
    }
    let client = visitor.client(&parts).await;
    Ok(match visitor.view.auth().sign_in_by_link(&code, &client).await? {
        Some(session) => signed_in(&visitor, &parts.headers, &session, &next),
        None if visitor.is_owner() => onwards(&visitor, &next),
        None => refused(&visitor, &next, "that link has been used, or is over a day old"),
    })
}

fn refused(visitor: &Visitor, next: &str, reason: &str) -> Response {
    (StatusCode::UNAUTHORIZED, login_page(visitor, next, Some(reason))).into_response()
}

fn onwards(visitor: &Visitor, next: &str) -> Response {
    let path = next.split('?').next().unwrap_or_default();
    let is_own = next.chars().all(|c| c.is_ascii_graphic())
        && !path.contains([':', '\\', '%'])
        && !path.contains("..");
    redirect(visitor, if is_own { next.trim_start_matches('/') } else { "" })
}

fn signed_in(visitor: &Visitor, headers: &HeaderMap, session: &str, next: &str) -> Response {
    with_cookie(session, SESSION_LASTS, headers, onwards(visitor, next))
}

/// Without a path, it holds for all below the directory of `login`, wherever a proxy has put that.
fn with_cookie(value: &str, seconds: i64, headers: &HeaderMap, response: Response) -> Response {
    let is_https = |name| header_in(headers, name).is_some_and(|it| it.starts_with("https"));
    let secure = if is_https("origin") || is_https("x-forwarded-proto") { "; Secure" } else { "" };
    let cookie = format!("{COOKIE}={value}; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
    ([(header::SET_COOKIE, cookie)], response).into_response()
}

pub async fn enter(visitor: Visitor, parts: Parts, body: Body) -> Answer<Response> {
    let Entering { token, next, .. } = fields_in(&bytes_of(body, SMALL).await?)?;
    let client = visitor.client(&parts).await;
    Ok(match visitor.view.auth().sign_in(token.trim(), &client).await? {
        Some(session) => signed_in(&visitor, &parts.headers, &session, &next),
        None => refused(&visitor, &next, NO_TOKEN),
    })
}

pub async fn leave(visitor: Visitor, headers: HeaderMap, body: Body) -> Answer<Response> {
    if visitor.token.is_some() {
        form_in::<Pressed>(&visitor, Role::Submitter, body).await?;
        visitor.view.auth().sign_out(cookie_in(&headers).unwrap_or_default()).await?;
    }
    // Chromium keeps pages for its Back button despite `no-store`.
    let leaving = ([("clear-site-data", "\"cache\"")], redirect(&visitor, "")).into_response();
    Ok(with_cookie("", 0, &headers, leaving))
}
