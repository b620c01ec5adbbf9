//! Stored results held against each other, with the filters of `analyze`.

use axum::response::Response;
use maud::{Markup, PreEscaped, html};
use slowhound_report::document::html_body;
use slowhound_service::view::{Filters, Sources};

use super::frame::frame;
use super::parts::{changed, downloads, empty, field, own_address};
use super::typed::Typed;
use crate::web::refusal::Answer;
use crate::web::visitor::Visitor;

fn choices(visitor: &Visitor, typed: &Typed) -> Markup {
    // One for each value, and empty ones up to `least`.
    let several = |label: &str, name: &str, least: usize, example: &str| {
        let values = typed.all(name);
        html! { @for place in 0..values.len().max(least) { (field(label, name, values.get(place).unwrap_or(&""), example)) } }
    };
    let one = |label, name, example| several(label, name, 1, example);
    let tick = |label: &str, name: &str| {
        html! { label.tick { input type="checkbox" name=(name) value="true" checked[typed.get(name) == "true"]; " " (label) } }
    };
    let is_filtered = !typed.read().is_ok_and(|it: Filters| it.is_empty());
    html! {
        form action="comparison" {
            div.filters {
                div.wide.several { (several("Kernel", "kernel", 2, "a tag or a commit")) }
                @if typed.get("series").is_empty() {
                    (one("Requests", "request", "3, 4"))
                    @if visitor.view.sees_all() { (one("Imports", "import", "1, 2")) }
                } @else {
                    input type="hidden" name="series" value=(typed.get("series"));
                    (one("Metric", "metric", ""))
                }
                button.primary { "Compare" }
            }
            details open[is_filtered || !typed.get("all_metrics").is_empty()] {
                summary { "Filters" }
                div.filters {
                    (one("Base system", "base", "the first"))
                    (one("Systems with", "system", ""))
                    (one("Benchmarks with", "only", ""))
                    (one("But none with", "except", ""))
                    (one("Under test", "under_test", "kernel"))
                    (several("Cost", "cost", typed.all("cost").len() + 1, "SYSTEM=PRICE"))
                }
                div.filters {
                    (one("Least effect, %", "min_effect", "1"))
                    (one("False share, %", "false_share", "5"))
                    (one("Hide noise above, %", "hide_noisy", ""))
                    (one("Hide changes below, %", "hide_little_changed", ""))
                }
                div.filters {
                    (tick("Hide incomplete", "hide_incomplete"))
                    (tick("Drop outliers", "drop_outliers"))
                    (tick("Across machines", "across"))
                    (tick("All metrics", "all_metrics"))
                    button { "Apply" }
                }
            }
        }
    }
}

pub async fn page(visitor: Visitor) -> Answer<Response> {
    let typed = Typed::of(&visitor.query);
    let analysing = async {
        let (sources, filters): (Sources, Filters) = (typed.read()?, typed.read()?);
        match sources.count() {
            0 => Ok(None),
            _ => Answer::Ok(Some(visitor.view.analysis(&sources, &filters).await?.0)),
        }
    };
    let (document, typed) = match analysing.await {
        Ok(document) => (document, typed),
        Err(refusal) => (None, typed.refused(refusal)?),
    };
    let title = document.as_ref().map_or("Compare", |it| &it.title);
    let content = html! {
        h1 { (title) }
        (choices(&visitor, &typed))
        (typed.alert())
        @if let Some(document) = &document {
            @if let [series] = typed.all("series")[..] {
                p.faint { "These are the samples of one series. " a href=(changed(&visitor, "comparison", &[("series", ""), ("metric", "")])) { "Compare all that the lab has of these kernels" }
                    ", or go back to " a href={ "series/" (series) } { "its history" } "." }
            }
            p.links {
                span { "Download" } (downloads(&visitor, "api/v1/comparison"))
                span { "The samples" }
                @for (format, name) in [("csv", "CSV"), ("phoronix", "Phoronix"), ("kcidb", "KCIDB")] {
                    a href=(changed(&visitor, "api/v1/export", &[("format", format)])) { (name) }
                }
            }
            article { (PreEscaped(html_body(document, &own_address(&visitor)))) }
        } @else {
            (empty("Name what to compare.", html! {
                "Give two kernels that the lab has measured, or some " a href="requests" { "requests" }
                @if visitor.view.sees_all() { " or " a href="imports" { "imports" } }
                "; or pick two points in a metric's " a href="series" { "history" } ". Nothing is booted for it."
            }))
        }
    };
    Ok(typed.mark(frame(&visitor, title, content)))
}
