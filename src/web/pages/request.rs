//! One request as it runs, and its logs.

use axum::body::Body;
use axum::extract::Path;
use axum::response::Response;
use maud::{Markup, html};
use slowhound_model::error::Code;
use slowhound_model::id::RequestId;
use slowhound_model::request::MetricResult;
use slowhound_model::text::{self, format};
use slowhound_service::queries::{Entry, QueueState};
use slowhound_service::view::{MAX_IN_A_PAGE, Paging, RequestView};
use slowhound_store::{RequestState, Role};

use super::frame::{frame, redirect};
use super::parts::{badge, button, empty, fact, machine_link, pager, table, time};
use super::{charts, findings};
use crate::web::api::requests::actions_to_cancel;
use crate::web::download;
use crate::web::input::{Params, Pressed, form_in};
use crate::web::refusal::Answer;
use crate::web::visitor::Visitor;

/// Each has a flame graph of some hundred frames.
const MAX_PROFILES: usize = 20;

pub async fn page(visitor: Visitor, Path(id): Path<RequestId>) -> Answer<Response> {
    let (it, mut rows) = (visitor.view.request(id).await?, visitor.view.finding_rows().await?);
    rows.retain(|row| row.requests.contains(&id));
    let submission = it.submission.as_ref();
    let is_live = it.state == RequestState::Unfinished
        || submission.is_some_and(|own| own["state"] == "unfinished");
    let may_cancel = is_live && actions_to_cancel(&visitor, id).await.is_ok();
    let content = html! { div #request data-live[is_live] {
        p.eyebrow { "Request " (id) " " (badge(it.queue.as_ref().map_or(it.state.word(), |entry| entry.state.word()))) }
        h1 { (it.title) }
        @if let Some(entry) = &it.queue { (place(entry)) }
        dl.facts {
            (fact("Machine", machine_link(&visitor, &it.machine)))
            (fact("Asked", time(it.created_at)))
            (fact(if is_live { "So far" } else { "It took" }, html! { (format::count(it.builds, "build")) " and " (format::count(it.boots, "boot")) }))
        }
        div.links {
            @if let Some(own) = submission { a href={ "submissions/" (own["submission"]) } { "Part of submission " (own["submission"]) } }
            @if it.boots > 0 { a href={ "comparison?request=" (id) } { "Compare its kernels" } a href={ "requests/" (id) "/logs" } { "Boot logs" } }
            a href={ "api/v1/requests/" (id) } { "JSON" }
            @if is_live { noscript { a href={ "requests/" (id) } { "Refresh" } } }
            @if may_cancel { (button(&visitor, &format!("requests/{id}/cancel"), &format!("Cancel request {id}"))) }
        }
        @if let Some(answer) = submission.and_then(|own| own["text"].as_str()) { h2 { "The submission" } pre { (text::printable(answer)) } }
        @if !rows.is_empty() { h2 { "Findings" } (findings::rows(&rows[..rows.len().min(50)])) }
        (results(&it))
        @if !it.costs.is_empty() { h2 { "Where the instructions went" } }
        @for costs in it.costs.iter().take(MAX_PROFILES) { details open[it.costs.len() == 1] {
            summary { (costs.case) } (charts::cache_lines(&costs.profile.lines)) (charts::profile(&costs.profile)) (charts::flames(costs, id))
        } }
        @if !it.searches.is_empty() { h2 { "The bisection" } div.columns { @for search in &it.searches { (charts::search(search)) } } }
        @if !it.log.is_empty() { h2 { "Log" } pre tabindex="0" { (text::printable(&it.log.join("\n"))) } }
    } };
    Ok(frame(&visitor, &format!("Request {id}"), content))
}

fn place(entry: &Entry) -> Markup {
    html! {
        p.lead {
            "Place " (entry.position) " in the queue"
            @if let Some(activity) = &entry.activity { ": " (activity) } ". "
            span.faint {
                @if let Some(seconds) = entry.starts_in_seconds.filter(|_| entry.state != QueueState::Running) { "It starts in about " (format::seconds(seconds)) ". " }
                @if let Some(seconds) = entry.ends_in_seconds { "Done in about " (format::seconds(seconds)) "." }
            }
        }
        @if let Some(error) = &entry.error { pre { (text::printable(error)) } }
    }
}

fn results(it: &RequestView) -> Markup {
    html! {
        @if !it.results.is_empty() {
            h2 { "Its ends, in pairs" }
            (table("", &["Metric", ">Change", "Verdict", ">Interval", ">Base", ">Head", "Unit", ">Boots"], html! {
                @for MetricResult { case, metric, unit, judgement, .. } in &it.results { tr {
                    td.long { (metric) small { (case) } }
                    td class={ "number " (judgement.verdict.word()) } { (format::change(judgement.change_pct)) }
                    td class=(judgement.verdict.word()) { (judgement.verdict.word()) }
                    td.number { (format::interval(judgement.interval_pct)) }
                    td.number { (format::value(judgement.base)) } td.number { (format::value(judgement.head)) }
                    td.faint { (unit) } td.number { (judgement.boots) }
                } }
            }))
        }
        @if !it.levels.is_empty() {
            h2 { "Measured" }
            (table("", &["Metric", ">Median", "Unit", ">Boots"], html! {
                @for level in &it.levels { tr {
                    td.long { (level.metric) small { (level.case) } }
                    td.number { (format::value(level.value)) } td.faint { (level.unit) } td.number { (level.boots) }
                } }
            }))
        }
        @if !it.not_covered.is_empty() { h2 { "Not covered" } ul { @for gap in &it.not_covered { li { (gap.case) ": " (gap.reason) } } } }
    }
}

pub async fn cancel(visitor: Visitor, Path(id): Path<RequestId>, body: Body) -> Answer<Response> {
    form_in::<Pressed>(&visitor, Role::Submitter, body).await?;
    let actions = actions_to_cancel(&visitor, id).await?;
    // A second click finds it ended, which its page then shows.
    actions
        .admin()
        .cancel_request(id)
        .await
        .map(drop)
        .or_else(|it| if it.code == Code::BadInput { Ok(()) } else { Err(it) })?;
    Ok(redirect(&visitor, &format!("requests/{id}")))
}

pub async fn logs(
    visitor: Visitor,
    Path(id): Path<RequestId>,
    Params(paging): Params<Paging>,
) -> Answer<Response> {
    let (logs, kernels) = visitor.view.logs_with_kernels(id).await?;
    let (page, next) = Paging { limit: Some(MAX_IN_A_PAGE), ..paging }.by_place(logs)?;
    let parts = page.iter().map(|path| (path.split_once('/').unwrap_or(("", path)), path));
    let parts = Vec::from_iter(parts.map(|((directory, name), path)| (directory, name, path)));
    let content = html! {
        p.eyebrow { a href={ "requests/" (id) } { "Request " (id) } }
        h1 { "Boot logs" }
        @if page.is_empty() {
            (empty("It has no logs, or they have been dropped to free the disk.", html! {
                "Each case's output is always kept, with " a href={ "api/v1/requests/" (id) "/boots" } { "what its boots recorded" } "."
            }))
        } @else {
            (table("stack", &["Task and boot", "Kernel", "Files"], html! {
                @for own in parts.chunk_by(|one, other| one.0 == other.0) { tr {
                    td { (own[0].0) }
                    td { @if let Some(kernel) = kernels.get(&format!("boots/{id}/{}", own[0].0)) { code { (kernel) } } }
                    td.main { div.links { @for (_, name, path) in own { a href={ "requests/" (id) "/logs/" (path) } { (name) } } } }
                } }
            }))
            (pager(&visitor, paging.cursor, next))
        }
    };
    Ok(frame(&visitor, &format!("Logs of request {id}"), content))
}

pub async fn log(
    Visitor { view, .. }: Visitor,
    Path((id, name)): Path<(RequestId, String)>,
) -> Answer<Response> {
    download::file(&view.log_file(id, &name).await?).await
}
