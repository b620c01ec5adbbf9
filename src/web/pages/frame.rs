//! What stands around every page.

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Redirect, Response};
use maud::{DOCTYPE, Markup, html};
use slowhound_model::text;

use super::parts::{button, own_address, sign_in_address};
use crate::web::refusal::Refusal;
use crate::web::visitor::Visitor;

const SECTIONS: [(&str, &str); 8] = [
    ("findings", "Findings"),
    ("series", "History"),
    ("comparison", "Compare"),
    ("releases", "Releases"),
    ("requests", "Requests"),
    ("submissions", "Submissions"),
    ("machines", "Machines"),
    ("outbox", "Outbox"),
];

/// From the visitor's page to the lab's top.
fn top(visitor: &Visitor) -> String {
    format!("./{}", "../".repeat(visitor.path.matches('/').count()))
}

pub fn redirect(visitor: &Visitor, to: &str) -> Response {
    Redirect::to(&format!("{}{to}", top(visitor))).into_response()
}

pub fn frame(visitor: &Visitor, title: &str, content: Markup) -> Response {
    let (section, own) = (visitor.path.split('/').next(), own_address(visitor));
    let sections = SECTIONS.iter().filter(|it| match it.0 {
        "outbox" => visitor.view.reads_mail(),
        "submissions" => visitor.view.sees_all(),
        _ => true,
    });
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                base href=(top(visitor));
                title { (text::one_line(title)) " · slowhound" }
                link rel="stylesheet" href="site.css";
                link rel="icon" href="icon.svg";
                link rel="alternate" type="application/atom+xml" title="Findings" href="findings.atom";
                script src="site.js" defer {}
            }
            body {
                a.skip href={ "./" (own) "#content" } { "Skip to the content" }
                header { div {
                    a.brand href="." { img src="icon.svg" alt="" width="20" height="20"; "slowhound" }
                    nav aria-label="Sections" {
                        @for (path, name) in sections {
                            a href=(path) aria-current=[(section == Some(path)).then_some("page")] { (name) }
                        }
                    }
                    div.who {
                        @if let Some(token) = &visitor.token {
                            span.faint title=(token.role.word()) { (token.name) }
                            (button(visitor, "logout", "Sign out"))
                        } @else {
                            a href=(sign_in_address(visitor)) { "Sign in" }
                        }
                    }
                } }
                main #content tabindex="-1" { (content) }
                footer {
                    span { "Times are in UTC." }
                    a href="findings.atom" { "Atom feed" }
                    a href="api/v1/openapi.json" { "API" }
                    span { "slowhound " (env!("CARGO_PKG_VERSION")) }
                }
            }
        }
    };
    Html(page.into_string()).into_response()
}

pub fn refused(visitor: &Visitor, refusal: &Refusal) -> Response {
    let title = refusal.status.canonical_reason().unwrap_or("Refused");
    let may_be_private = refusal.status == StatusCode::NOT_FOUND && !visitor.view.sees_all();
    let content = html! {
        h1 { (title) }
        @for line in refusal.message.lines() { p.sentence { (line) } }
        @if may_be_private || refusal.status == StatusCode::UNAUTHORIZED {
            p { @if may_be_private { "It may be private. " } a href=(sign_in_address(visitor)) { "Sign in with a token" } }
        }
        p { @if visitor.is_posting { a href={ "./" (own_address(visitor)) } { "Back to the page" } } @else { a href="." { "Back to the lab" } } }
    };
    frame(visitor, title, content)
}
