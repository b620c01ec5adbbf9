//! Pages. Each works without a script, and loads nothing but the lab's own three files.
//!
//! Their links are relative to the lab's top, so a proxy may put it under any path.

mod charts;
mod comparison;
mod feed;
mod finding;
mod findings;
mod frame;
mod history;
mod home;
mod imports;
mod login;
mod machine;
mod machines;
mod outbox;
mod parts;
mod releases;
mod request;
mod requests;
mod rerun;
mod submission;
mod submissions;
mod typed;

use std::sync::Arc;

use axum::Router;
use axum::http::header;
use axum::routing::{MethodRouter, get, post};
use slowhound_report::document::STYLE;

pub use frame::refused;

use super::api;
use super::server::Server;

fn asset(kind: &'static str, parts: &'static [&'static str]) -> MethodRouter<Arc<Server>> {
    let headers = [(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "max-age=3600")];
    get(move || std::future::ready((headers.clone(), parts.concat())))
}

pub(super) fn routes() -> Router<Arc<Server>> {
    Router::new()
        .route("/", get(home::page))
        .route("/findings", get(findings::page))
        .route("/findings.atom", get(feed::atom))
        .route("/findings/{id}", get(finding::page))
        .route("/findings/{id}/state", post(finding::settle))
        .route("/findings/{id}/rerun", post(rerun::ask))
        .route("/findings/{id}/reproducer.c", get(finding::reproducer))
        .route("/findings/{id}/report", get(finding::report))
        .route("/findings/{id}/bundle", get(api::findings::get_bundle))
        .route("/findings/{id}/config", get(finding::config))
        .route("/findings/{id}/build.log", get(finding::build_log))
        .route("/series", get(history::list))
        .route("/series/{key}", get(history::page))
        .route("/comparison", get(comparison::page))
        .route("/imports", get(imports::page))
        .route("/releases", get(releases::list))
        .route("/releases/{tag}", get(releases::page))
        .route("/requests", get(requests::page))
        .route("/requests/{id}", get(request::page))
        .route("/requests/{id}/cancel", post(request::cancel))
        .route("/requests/{id}/logs", get(request::logs))
        .route("/requests/{id}/logs/{*name}", get(request::log))
        .route("/submissions", get(submissions::page))
        .route("/submissions/{id}", get(submission::page))
        .route("/machines", get(machines::page))
        .route("/machines/{name}", get(machine::page))
        .route("/machines/{name}/state", post(machine::act))
        .route("/outbox", get(outbox::list))
        .route("/outbox/{id}", get(outbox::page))
        .route("/outbox/{id}/{decision}", post(outbox::decide_on_mail))
        .route("/inbox/{id}", get(outbox::reply))
        .route("/inbox/{id}/{decision}", post(outbox::decide_on_reply))
        .route("/login", get(login::page).post(login::enter))
        .route("/logout", post(login::leave))
        .route("/site.css", asset("text/css; charset=utf-8", &[STYLE, include_str!("site.css")]))
        .route("/site.js", asset("text/javascript; charset=utf-8", &[include_str!("site.js")]))
        .route("/icon.svg", asset("image/svg+xml", &[include_str!("icon.svg")]))
}
