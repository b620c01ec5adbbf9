//! The releases, and the summary of one.

use axum::extract::Path;
use axum::response::Response;
use maud::{PreEscaped, html};
use serde::Deserialize;
use slowhound_report::document::html_body;
use slowhound_service::view::Paging;

use super::frame::frame;
use super::parts::{address, badge, downloads, empty, field, hash, own_address, pager, table};
use super::typed::Typed;
use crate::web::input::Params;
use crate::web::refusal::{Answer, found};
use crate::web::visitor::Visitor;

#[derive(Deserialize)]
pub struct Against {
    base: Option<String>,
}

pub async fn list(visitor: Visitor, Params(paging): Params<Paging>) -> Answer<Response> {
    let (page, next) = paging.by_place(visitor.view.releases().await?)?;
    let content = html! {
        h1 { "Releases" }
        @if page.is_empty() {
            (empty("There is no release to sum up yet.", html! {
                "A summary takes a tree with " code { "upstream: true" } " that has a release, and a later tag such as v6.13-rc1."
            }))
        } @else {
            (table("stack", &["Release", "Tree", "Commit", "Candidates"], html! {
                @for it in &page { tr {
                    td { a href={ "releases/" (it.tag) } { b { (it.tag) } } }
                    td { (it.tree) }
                    td { @if let Some(commit) = &it.commit { (hash(commit)) } @else { (badge("unfinished")) } }
                    td.main { @for tag in &it.candidates { a href={ "releases/" (tag) } { (tag.rsplit('-').next().unwrap_or(tag)) } " " } }
                } }
            }))
            (pager(&visitor, paging.cursor, next))
        }
    };
    Ok(frame(&visitor, "Releases", content))
}

pub async fn page(
    visitor: Visitor,
    Path(tag): Path<String>,
    Params(Against { base }): Params<Against>,
) -> Answer<Response> {
    let (mut written, mut typed) =
        (found(visitor.view.summary(&tag, base.as_deref()).await), Typed::default());
    if let Some(refusal) = written.as_ref().err().filter(|_| base.is_some()) {
        typed = typed.refused(refusal.clone())?;
        written = found(visitor.view.summary(&tag, None).await);
    }
    let written = written?;
    let (document, json) = (&written.document, &written.json);
    let [release, since] = ["release", "base"].map(|key| json[key].as_str().unwrap_or_default());
    let newest = json["tags"].as_array().and_then(|tags| tags.last()?.as_str());
    let content = html! {
        h1 { (document.title) }
        form.filters action={ "releases/" (release) } {
            (field("Against", "base", base.as_deref().unwrap_or_default(), since))
            button { "Show" }
            p.links {
                span { "Download" } (downloads(&visitor, &format!("api/v1/releases/{release}")))
                @if let Some(newest) = newest { a href=(address("comparison", &[("kernel", since), ("kernel", newest)])) { "Filter its results" } }
            }
        }
        (typed.alert())
        article { (PreEscaped(html_body(document, &own_address(&visitor)))) }
    };
    Ok(typed.mark(frame(&visitor, &document.title, content)))
}
