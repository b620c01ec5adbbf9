//! The series, and one metric over history.

use axum::extract::Path;
use axum::response::Response;
use maud::{Markup, html};
use serde::Deserialize;
use slowhound_model::id::FindingId;
use slowhound_model::text::{self, format, short_hash};
use slowhound_service::view::{History, Paging, Point, SeriesFilter, Window};
use slowhound_stats::{CommitId, Shape};

use super::frame::{frame, redirect};
use super::parts::{address, choice, empty, field, hash, pager, table};
use super::{charts, findings};
use crate::web::input::Params;
use crate::web::refusal::Answer;
use crate::web::visitor::Visitor;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Picking {
    /// The first of two points.
    pick: String,
    /// The window's ends are the two points.
    compare: bool,
}

pub async fn list(
    visitor: Visitor,
    Params(filter): Params<SeriesFilter>,
    Params(paging): Params<Paging>,
) -> Answer<Response> {
    let (page, next) = paging.by_place(filter.apply(visitor.view.series().await?))?;
    let content = html! {
        h1 { "History" }
        p.faint { "A series is one case on one machine, with one config, compiler and benchmark program. Only its own samples are comparable." }
        form.filters action="series" role="search" { div.wide { (field("Search", "q", &filter.q, "case, machine or tree")) } button.primary { "Filter" } }
        @if !page.is_empty() {
            (table("stack", &["Case", "Machine", "Build", "Trees", ">One run", ">Runs"], html! {
                @for it in &page { tr {
                    td.main { a href={ "series/" (it.key) } { (it.case) } }
                    td { (it.machine) }
                    td.long title=[&it.compiler] { (it.config.as_deref().unwrap_or_default()) }
                    td.long { (it.trees.join(", ")) }
                    td.number.faint { @if it.seconds >= 0.05 { (format!("{:.1} s", it.seconds)) } }
                    td.number data-after=" runs" { (it.runs) }
                } }
            }))
            (pager(&visitor, paging.cursor, next))
        } @else if filter.q.is_empty() {
            (empty("Nothing has been measured yet.", html! { "Each push to a watched tree adds a point. " code { "slowhound backfill" } " measures past releases." }))
        } @else {
            (empty("No series matches.", html! { "Use fewer words, or " a href="series" { "show all" } "." }))
        }
    };
    Ok(frame(&visitor, "History", content))
}

fn comparison_of(history: &History, one: &str, other: &str) -> String {
    let mut both = [one, other];
    both.sort_by_key(|it| history.points.iter().position(|point| point.commit == *it));
    let (series, metric) = (("series", &*history.series.key), ("metric", &*history.metric));
    address("comparison", &[series, metric, ("kernel", both[0]), ("kernel", both[1])])
}

pub async fn page(
    visitor: Visitor,
    Path(key): Path<String>,
    Params(window): Params<Window>,
    Params(picking): Params<Picking>,
) -> Answer<Response> {
    let history = visitor.view.history(&key, &window).await?;
    let History { series, metric, points, .. } = &history;
    if picking.compare {
        return Ok(redirect(&visitor, &comparison_of(&history, &window.from, &window.to)));
    }
    let (path, branch) = (format!("series/{key}"), history.branch.as_deref().unwrap_or_default());
    let at = |from: &str, to: &str, pick: &str| {
        let (metric, branch) = (("metric", &*window.metric), ("branch", &*window.branch));
        address(&path, &[metric, branch, ("from", from), ("to", to), ("pick", pick)])
    };
    let link = |point: &Point| match &*picking.pick {
        "" => at(&window.from, &window.to, &point.commit),
        first if point.commit == first => at(&window.from, &window.to, ""),
        first => comparison_of(&history, first, &point.commit),
    };
    let mut rows = visitor.view.finding_rows().await?;
    let marked: Vec<FindingId> = history.steps.iter().map(|it| it.finding).collect();
    rows.retain(|row| marked.contains(&row.id));
    let content = html! {
        p.eyebrow { (series.case) " on " (series.machine) }
        h1 { (metric) }
        p.faint { (series.about) }
        form.filters action=(path) {
            (choice("Metric", "metric", metric, &history.metrics))
            @if !history.branches.is_empty() { (choice("Branch", "branch", branch, &history.branches)) }
            button { "Show" }
        }
        @if points.is_empty() {
            (empty("No commit in this stretch has a sample.", html! { "Choose another branch, or " a href=(at("", "", "")) { "show the latest" } "." }))
        } @else {
            p.links {
                span { (format::count(points.len(), "commit")) }
                @if let Some(earlier) = &history.earlier { a href=(at("", earlier, "")) { "← Earlier" } }
                @if !(window.from.is_empty() && window.to.is_empty()) { a href=(at("", "", "")) { "Zoom out to the latest" } }
                @if !picking.pick.is_empty() { strong { "Picked " (hash(&picking.pick)) ". Now pick a second point." } }
            }
            (charts::history(&history, &picking.pick, link))
            form.filters #window action=(path) {
                input type="hidden" name="metric" value=(window.metric);
                input type="hidden" name="branch" value=(window.branch);
                (commit_choice("From", "from", points, 0))
                (commit_choice("To", "to", points, points.len() - 1))
                button { "Zoom" }
                button name="compare" value="true" { "Compare these two" }
            }
            (changes(&history))
            @if !rows.is_empty() { h2 { "Findings" } (findings::rows(&rows[..rows.len().min(50)])) }
        }
    };
    Ok(frame(&visitor, &format!("{metric} on {}", series.machine), content))
}

fn commit_choice(label: &str, name: &str, points: &[Point], chosen: usize) -> Markup {
    html! {
        label.wide { span { (label) } select name=(name) {
            @for (place, it) in points.iter().enumerate() {
                option value=(it.commit) selected[place == chosen] { (short_hash(&it.commit)) " " (format::value(it.value)) " " (text::shorten(&it.subject, 40)) }
            }
        } }
    }
}

fn changes(history: &History) -> Markup {
    let subject = |commit: &CommitId| {
        history.points.iter().find(|it| it.commit == *commit).map_or("", |it| &it.subject)
    };
    html! {
        @if !history.change_points.is_empty() {
            h2 { "Change points" }
            (table("stack", &[">Change", "Shape", "First at the new level", "Last at the old", "Results"], html! {
                @for it in &history.change_points { tr {
                    td class={ "number " (if it.worse { "regression" } else { "improvement" }) } { (format::change(it.change_pct)) }
                    td { @if it.shape == Shape::Step { "step" } @else { "creep" } }
                    td.main { (hash(&it.bad)) " " (subject(&it.bad)) }
                    td { (hash(&it.good)) }
                    td { a href=(comparison_of(history, &it.good, &it.bad)) { "Compare" } }
                } }
            }))
            p.faint { "History is not paired, so these blame nobody until a bisection confirms them." }
        }
    }
}
