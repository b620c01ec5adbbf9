//! The machines, with their health and use.

use axum::response::Response;
use maud::{Markup, html};
use slowhound_model::text::format::hours;
use slowhound_service::queries::{MachineLoad, QueueState};
use slowhound_service::view::MachineView;

use super::frame::frame;
use super::parts::{badge, empty, meter, table, time};
use super::requests::title_of;
use crate::web::refusal::Answer;
use crate::web::visitor::Visitor;

pub fn usage(load: &MachineLoad) -> Markup {
    let is_short = load.wanted_hours > load.available_hours;
    html! { (hours(load.used_hours)) (meter(if is_short { "regression" } else { "" }, load.used_hours / 24.0)) }
}

pub fn loads(loads: &[MachineLoad]) -> Markup {
    html! {
        @if loads.is_empty() { p.faint { "No machine has had work in the last day." } } @else {
            (table("", &["Machine", "Used in the last day", ">Wanted"], html! {
                @for load in loads { tr { td { a href={ "machines/" (load.name) } { (load.name) } } td.gauge { (usage(load)) } td.number { (hours(load.wanted_hours)) } } }
            }))
        }
    }
}

pub async fn page(visitor: Visitor) -> Answer<Response> {
    let (mut machines, workload) =
        (visitor.view.machines(None).await?, visitor.view.workload().await?);
    let load_of = |it: &MachineView| workload.machines.iter().find(|load| load.name == it.name);
    // By the settings alone, so that no action moves a row.
    let trees = visitor.view.trees();
    machines.sort_by_cached_key(|it| trees.iter().all(|tree| !tree.machines.contains(&it.name)));
    let rows = html! {
        @for it in &machines {
            @let (running, waiting): (Vec<_>, Vec<_>) =
                workload.queue.iter().filter(|entry| entry.machine == it.name).partition(|entry| entry.state == QueueState::Running);
            tr {
                td.main {
                    a href={ "machines/" (it.name) } { b { (it.name) } }
                    @for part in it.pool.iter().map(|pool| format!("pool {pool}")).chain(it.worker.iter().map(|host| format!("driven by {host}"))) { span.faint { " · " (part) } }
                    small { @if let Some(problem) = &it.problem { "Not usable: " (problem) } @else { (it.description.as_deref().unwrap_or_default()) } }
                }
                td.long {
                    @if it.reserved_at.and(it.quarantined_at).is_some() { (badge("quarantined")) " " }
                    (badge(it.state.word()))
                    @if let Some(reason) = &it.reason { small { (reason) } }
                    @if let Some(person) = &it.reserved_for { small { "for " (person) @if let Some(why) = &it.reservation_reason { ": " (why) } } }
                    @if let Some(at) = it.reserved_at.or(it.quarantined_at) { small { "since " (time(at)) } }
                    @else if let Some(at) = it.checked_at { small { "checked " (time(at)) } }
                }
                td.number data-before="noise " { @if let Some(noise) = it.noise_pct { (format!("{noise:.2}%")) } }
                td.gauge data-before="used " { @if let Some(load) = load_of(it) { (usage(load)) small { (hours(load.wanted_hours)) " wanted" } } }
                td.long {
                    @if let Some(entry) = running.first() { (title_of(entry)) } @else { span.faint { "idle" } }
                    @if !waiting.is_empty() { small { (waiting.len()) " waiting" } }
                }
            }
        }
    };
    let headings = ["Machine", "Health", ">Noise", "Last day", "Now"];
    let content = html! {
        h1 { "Machines" }
        @if machines.is_empty() {
            (empty("No machine works for a public tree.", html! { a href="login?next=machines" { "Sign in" } " to see the others." }))
        } @else {
            (table("stack", &headings, rows))
            p.faint { "Noise is the standard deviation between boots of a machine's reference kernel. It gets one once it has screened a push. The owner reserves and quarantines a machine on its own page." }
        }
    };
    Ok(frame(&visitor, "Machines", content))
}
