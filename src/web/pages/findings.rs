//! The list of findings.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::response::Response;
use maud::{Markup, html};
use slowhound_model::finding::{Kind, State};
use slowhound_model::text::format;
use slowhound_service::view::{FindingFilter, FindingRow, Paging};

use super::frame::frame;
use super::parts::{address, badge, change, choice, empty, field, hash, pager, table};
use crate::web::input::Params;
use crate::web::refusal::Answer;
use crate::web::visitor::Visitor;

pub async fn page(
    visitor: Visitor,
    Params(filter): Params<FindingFilter>,
    Params(paging): Params<Paging>,
) -> Answer<Response> {
    let all = visitor.view.finding_rows().await?;
    let selected = visitor.view.findings_matching(&filter).await?;
    let total = selected.len();
    let (page, next) = paging.by_id(selected, |row| row.id.0)?;
    let trees: BTreeSet<&str> =
        all.iter().flat_map(|it| &it.trees).map(String::as_str).chain(["", &filter.tree]).collect();
    let suites: BTreeSet<&str> =
        all.iter().map(|it| &*it.suite).chain(["", &filter.suite]).collect();
    let is_filtered = filter.pairs().iter().any(|it| !it.1.is_empty());
    let content = html! {
        h1 { "Findings" }
        form.filters action="findings" role="search" {
            div.wide { (field("Search", "q", &filter.q, "subject, hash, path, branch, metric, #number")) }
            (choice("State", "state", &filter.state, [""].into_iter().chain(State::ALL.map(State::word))))
            (choice("Kind", "kind", &filter.kind, [""].into_iter().chain(Kind::ALL.map(Kind::word))))
            (choice("Tree", "tree", &filter.tree, trees))
            (choice("Suite", "suite", &filter.suite, suites))
            (field("Subsystem", "subsystem", &filter.subsystem, ""))
            (field("Author", "author", &filter.author, ""))
            button.primary { "Filter" }
        }
        @if all.is_empty() {
            (empty("No findings yet.", html! {
                "A finding is a change that fresh boots have confirmed. They come from the trees that the lab watches, and from "
                code { "slowhound bisect" } "."
            }))
        } @else if page.is_empty() {
            (empty("No finding matches.", html! { "Use fewer words, or " a href="findings" { "clear the filters" } "." }))
        } @else {
            p.links {
                span #total { (format::count(total, "finding")) }
                @if is_filtered { a href="findings" { "Clear the filters" } }
                a href=(address("findings.atom", &filter.pairs())) { "Feed of these" }
            }
            (rows(&page))
            (pager(&visitor, paging.cursor, next))
        }
    };
    Ok(frame(&visitor, "Findings", content))
}

pub fn rows(rows: &[Arc<FindingRow>]) -> Markup {
    let rows = html! {
        @for row in rows { tr {
            td.number.faint { "#" (row.id) }
            td.number { (change(row.kind, row.change_pct)) }
            td.main {
                a href={ "findings/" (row.id) } { (row.subject) }
                small {
                    @if let Some(commit) = &row.commit { (hash(commit)) " " }
                    (row.author.split(" <").next().unwrap_or_default())
                }
            }
            td.long { @if row.metric.is_empty() { "fails" } @else { (row.metric) } small { (row.machine) } }
            td { (row.trees.first().map_or("", String::as_str)) @if let Some(tag) = &row.merged_in { small { "merged: " (tag) } } }
            td { (badge(row.state.word())) @if row.has_response { small { "answered" } } }
            td.faint { time { (format::time(row.found_at).split(' ').next().unwrap_or_default()) } }
        } }
    };
    table("stack", &[">No.", ">Change", "Commit", "Metric", "Tree", "State", "Found"], rows)
}
