//! The machines, with their health and use.

use axum::body::Body;
use axum::extract::Path;
use axum::response::Response;
use maud::{Markup, html};
use slowhound_model::text::format::hours;
use slowhound_service::queries::{MachineLoad, QueueState};
use slowhound_service::view::{Condition, MachineView};
use slowhound_store::Role;

use super::frame::{frame, redirect};
use super::parts::{badge, empty, form, meter, owners_only, table, time};
use super::requests::title_of;
use crate::web::api::machines::MachineAction;
use crate::web::input::form_in;
use crate::web::refusal::Answer;
use crate::web::visitor::Visitor;

fn usage(load: &MachineLoad) -> Markup {
    let is_short = load.wanted_hours > load.available_hours;
    html! { (hours(load.used_hours)) (meter(if is_short { "regression" } else { "" }, load.used_hours / 24.0)) }
}

pub fn loads(loads: &[MachineLoad]) -> Markup {
    html! {
        @if loads.is_empty() { p.faint { "No machine has had work in the last day." } } @else {
            (table("", &["Machine", "Used in the last day", ">Wanted"], html! {
                @for load in loads { tr { td { (load.name) } td.gauge { (usage(load)) } td.number { (hours(load.wanted_hours)) } } }
            }))
        }
    }
}

pub async fn page(visitor: Visitor) -> Answer<Response> {
    let (mut machines, workload) =
        (visitor.view.machines(None).await?, visitor.view.workload().await?);
    let load_of = |it: &MachineView| workload.machines.iter().find(|load| load.name == it.name);
    machines.sort_by_cached_key(|it| load_of(it).is_none());
    let rows = html! {
        @for it in &machines {
            @let (running, waiting): (Vec<_>, Vec<_>) =
                workload.queue.iter().filter(|entry| entry.machine == it.name).partition(|entry| entry.state == QueueState::Running);
            tr {
                td.main {
                    b { (it.name) }
                    @for part in it.pool.iter().map(|pool| format!("pool {pool}")).chain(it.worker.iter().map(|host| format!("driven by {host}"))) { span.faint { " · " (part) } }
                    small { @if let Some(problem) = &it.problem { "Not usable: " (problem) } @else { (it.description.as_deref().unwrap_or_default()) } }
                }
                td.long {
                    (badge(it.state.word()))
                    @if let Some(reason) = &it.reason { small { (reason) } }
                    @if let Some(person) = &it.reserved_for { small { "for " (person) } }
                    @if let Some(at) = it.reserved_at.or(it.quarantined_at) { small { "since " (time(at)) } }
                    @else if let Some(at) = it.checked_at { small { "checked " (time(at)) } }
                }
                td.number data-before="noise " { @if let Some(noise) = it.noise_pct { (format!("{noise:.2}%")) } }
                td.gauge data-before="used " { @if let Some(load) = load_of(it) { (usage(load)) small { (hours(load.wanted_hours)) " wanted" } } }
                td.long {
                    @if let Some(entry) = running.first() { (title_of(entry)) } @else { span.faint { "idle" } }
                    @if !waiting.is_empty() { small { (waiting.len()) " waiting" } }
                }
                @if visitor.is_owner() { td { (controls(&visitor, it)) } }
            }
        }
    };
    let headings = ["Machine", "Health", ">Noise", "Last day", "Now", "Owner"];
    let content = html! {
        h1 { "Machines" }
        @if machines.is_empty() {
            (empty("No machine works for a public tree.", html! { a href="login?next=machines" { "Sign in" } " to see the others." }))
        } @else {
            (table("stack", &headings[..headings.len() - usize::from(!visitor.is_owner())], rows))
            p.faint { "Noise is the standard deviation between boots of a machine's reference kernel. It gets one once it has screened a push." }
            @if !visitor.is_owner() { (owners_only(&visitor, "reserve, quarantine or release a machine")) }
        }
    };
    Ok(frame(&visitor, "Machines", content))
}

fn controls(visitor: &Visitor, it: &MachineView) -> Markup {
    let actions: &[&str] = match it.state {
        Condition::Quarantined | Condition::Reserved => &["release"],
        Condition::Healthy | Condition::Unchecked => &["reserve", "quarantine"],
    };
    let buttons = html! {
        @for action in actions { button.sentence name="action" value=(action) aria-label={ (action) " " (it.name) } { (action) } }
    };
    form(visitor, &format!("machines/{}/state", it.name), buttons)
}

pub async fn act(visitor: Visitor, Path(name): Path<String>, body: Body) -> Answer<Response> {
    form_in::<MachineAction>(&visitor, Role::Owner, body).await?.apply(&visitor, &name).await?;
    Ok(redirect(&visitor, "machines"))
}
