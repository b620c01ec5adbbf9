//! Stored results held against each other, with the filters of `analyze`.

use axum::response::Response;
use maud::{Markup, PreEscaped, html};
use slowhound_model::error::Code;
use slowhound_report::document::html_body;
use slowhound_service::view::{Filters, Sources};

use super::frame::frame;
use super::parts::{address, downloads, empty, field, own_address};
use crate::web::input::Params;
use crate::web::refusal::{Answer, Refusal};
use crate::web::visitor::Visitor;

/// One for each value, and empty ones up to `least`.
fn fields(
    label: &str,
    name: &str,
    values: &[impl ToString],
    least: usize,
    example: &str,
) -> Markup {
    html! { @for place in 0..values.len().max(least) { (field(label, name, &values.get(place).map(ToString::to_string).unwrap_or_default(), example)) } }
}

fn tick(label: &str, name: &str, is_on: bool) -> Markup {
    html! { label.tick { input type="checkbox" name=(name) value="true" checked[is_on]; " " (label) } }
}

fn choices(visitor: &Visitor, sources: &Sources, filters: &Filters) -> Markup {
    let number = |label, name, value: Option<f64>, example| {
        fields(label, name, value.as_slice(), 1, example)
    };
    let is_filtered = serde_json::json!(filters) != serde_json::json!(Filters::default());
    html! {
        form action="comparison" {
            div.filters {
                div.wide.several { (fields("Kernel", "kernel", &sources.kernel, 2, "a tag or a commit")) }
                (fields("Request", "request", &sources.request, 1, "number"))
                @if visitor.view.sees_all() { (fields("Import", "import", &sources.import, 1, "number")) }
                button.primary { "Compare" }
            }
            details open[is_filtered || sources.all_metrics] {
                summary { "Filters" }
                div.filters {
                    (field("Base system", "base", &filters.base, "the first"))
                    (fields("Systems with", "system", &filters.system, 1, ""))
                    (fields("Benchmarks with", "only", &filters.only, 1, ""))
                    (fields("But none with", "except", &filters.except, 1, ""))
                    (fields("Under test", "under_test", &filters.under_test, 1, "kernel"))
                    (fields("Cost", "cost", &filters.cost, filters.cost.len() + 1, "SYSTEM=PRICE"))
                }
                div.filters {
                    (number("Least effect, %", "min_effect", filters.min_effect, "1"))
                    (number("False share, %", "false_share", filters.false_share, "5"))
                    (number("Hide noise above, %", "hide_noisy", filters.hide_noisy, ""))
                    (number("Hide changes below, %", "hide_little_changed", filters.hide_little_changed, ""))
                }
                div.filters {
                    (tick("Hide incomplete", "hide_incomplete", filters.hide_incomplete))
                    (tick("Drop outliers", "drop_outliers", filters.drop_outliers))
                    (tick("Across machines", "across", filters.across))
                    (tick("All metrics", "all_metrics", sources.all_metrics))
                    button { "Apply" }
                }
            }
        }
    }
}

pub async fn page(
    visitor: Visitor,
    Params(sources): Params<Sources>,
    Params(filters): Params<Filters>,
) -> Answer<Response> {
    let choices = choices(&visitor, &sources, &filters);
    let without = |content: Markup| {
        frame(&visitor, "Compare", html! { h1 { "Compare" } (choices) (content) })
    };
    if sources.count() == 0 {
        return Ok(without(empty(
            "Name what to compare.",
            html! {
                "Give two kernels that the lab has measured, or a " a href="requests" { "request" } "; or pick two points in a metric's "
                a href="series" { "history" } ". Nothing is booted for it."
            },
        )));
    }
    let document = match visitor.view.analysis(&sources, &filters).await {
        Ok((document, _)) => document,
        // The form stays, to be corrected.
        Err(error) if error.code == Code::BadInput => {
            let mut page = without(html! { p.warning.sentence role="alert" { (error.message) } });
            *page.status_mut() = Refusal::from(error).status;
            return Ok(page);
        }
        Err(error) => return Err(error.into()),
    };
    let chosen = serde_html_form::to_string(&sources).unwrap_or_default();
    let content = html! {
        h1 { (document.title) }
        (choices)
        p.links {
            span { "Download" } (downloads(&visitor, "api/v1/comparison"))
            span { "The samples" }
            @for (format, name) in [("csv", "CSV"), ("phoronix", "Phoronix"), ("kcidb", "KCIDB")] {
                a href={ (address("api/v1/export", &[("format", format)])) "&" (chosen) } { (name) }
            }
        }
        article { (PreEscaped(html_body(&document, &own_address(&visitor)))) }
    };
    Ok(frame(&visitor, &document.title, content))
}
