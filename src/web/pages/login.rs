//! Handing a token to the browser, and taking it back.

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use maud::html;
use serde::Deserialize;

use super::frame::{frame, redirect};
use crate::clock::DAY;
use crate::store::Role;
use crate::web::input::{Params, Pressed, SMALL, bytes_of, fields_in, form_in};
use crate::web::refusal::Answer;
use crate::web::visitor::{COOKIE, NO_TOKEN, Visitor, header_in};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Entering {
    token: String,
    /// The page to go on to.
    next: String,
}

fn asking(visitor: &Visitor, next: &str, is_refused: bool) -> Response {
    let content = html! {
        h1 { "Sign in" }
        @if is_refused { p.warning.sentence role="alert" { (NO_TOKEN) "." } }
        form.filters.narrow method="post" action="login" {
            input type="hidden" name="next" value=(next);
            label.wide { span { "Token" } input type="password" name="token" required autofocus autocomplete="current-password"; }
            button.primary { "Sign in" }
        }
        p.faint { "A token shows the private trees. The lab's owner makes one with " code { "slowhound tokens add NAME" } "; with " code.whole { "--role owner" } " it also settles findings, mail and machines." }
    };
    frame(visitor, "Sign in", content)
}

pub async fn page(visitor: Visitor, Params(entering): Params<Entering>) -> Response {
    asking(&visitor, &entering.next, false)
}

/// Without a path, it holds for all below the directory of `login`, wherever a proxy has put that.
fn with_cookie(value: &str, seconds: i64, headers: &HeaderMap, response: Response) -> Response {
    let is_secure = header_in(headers, "origin").is_some_and(|it| it.starts_with("https:"));
    let cookie = format!(
        "{COOKIE}={value}; Max-Age={seconds}; HttpOnly; SameSite=Lax{}",
        if is_secure { "; Secure" } else { "" }
    );
    ([(header::SET_COOKIE, cookie)], response).into_response()
}

pub async fn enter(visitor: Visitor, headers: HeaderMap, body: Body) -> Answer<Response> {
    let Entering { token, next } = fields_in(&bytes_of(body, SMALL).await?)?;
    if visitor.view.site.store.valid_token(token.trim()).await?.is_none() {
        return Ok((StatusCode::UNAUTHORIZED, asking(&visitor, &next, true)).into_response());
    }
    let path = next.split('?').next().unwrap_or_default();
    let is_own = next.chars().all(|c| c.is_ascii_graphic())
        && !path.contains([':', '\\', '%'])
        && !path.contains("..");
    let onwards = redirect(&visitor, if is_own { next.trim_start_matches('/') } else { "" });
    Ok(with_cookie(token.trim(), 30 * DAY, &headers, onwards))
}

pub async fn leave(visitor: Visitor, headers: HeaderMap, body: Body) -> Answer<Response> {
    if visitor.token.is_some() {
        form_in::<Pressed>(&visitor, Role::Submitter, body).await?;
    }
    Ok(with_cookie("", 0, &headers, redirect(&visitor, "")))
}
