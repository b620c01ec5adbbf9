//! One machine: its health, its work, and the owner's say in it.

use axum::body::Body;
use axum::extract::Path;
use axum::response::Response;
use maud::{Markup, html};
use slowhound_model::error::Error;
use slowhound_model::text::format::hours;
use slowhound_service::view::MachineView;
use slowhound_store::Role;

use super::frame::{frame, redirect};
use super::parts::{address, badge, fact, form, owners_only, time};
use super::typed::Typed;
use super::{findings, machines, requests};
use crate::web::api::machines::MachineAction;
use crate::web::refusal::Answer;
use crate::web::visitor::Visitor;

const MAX_ROWS: usize = 20;

pub async fn page(visitor: Visitor, Path(name): Path<String>) -> Answer<Response> {
    page_with(&visitor, &name, &Typed::default()).await
}

async fn page_with(visitor: &Visitor, name: &String, typed: &Typed) -> Answer<Response> {
    let view = &visitor.view;
    view.require_machine(name)?;
    let it =
        view.machines(Some(name)).await?.pop().ok_or_else(|| Error::missing("machine", name))?;
    let (workload, mut found) = (view.workload().await?, view.finding_rows().await?);
    let queue = Vec::from_iter(workload.queue.iter().filter(|it| it.machine == *name).cloned());
    found.retain(|row| row.machine == *name);
    let content = html! {
        p.eyebrow { "Machine" }
        h1 { (name) }
        p.lead { @if let Some(problem) = &it.problem { "Not usable: " (problem) } @else { (it.description.as_deref().unwrap_or_default()) } }
        dl.facts {
            (fact("Kind", html! { (it.kind) @if let Some(pool) = &it.pool { ", in the pool " (pool) } }))
            (fact("Driven by", html! { (it.worker.as_deref().unwrap_or("no known host")) }))
            (fact("Noise", html! {
                @if let Some(noise) = it.noise_pct { (format!("{noise:.2}%")) " between boots of " (it.reference.as_deref().unwrap_or("its reference kernel")) }
                @else { "not known until it has screened a push" }
            }))
            (fact("Checked", html! { @if let Some(at) = it.checked_at { (time(at)) } @else { "not yet" } }))
        }
        div.columns { (absences(visitor, &it, typed)) }
        (typed.alert())
        @if !visitor.is_owner() { (owners_only(visitor, "reserve or quarantine it")) }
        h2 { "Queue" }
        (requests::queue(&queue, MAX_ROWS))
        @if let Some(load) = workload.machines.iter().find(|it| it.name == *name) {
            p.narrow { "Used in the last day, of " (hours(load.wanted_hours)) " wanted: " (machines::usage(load)) }
        }
        p.links { a href=(address("series", &[("q", name)])) { "The history of its metrics" } }
        @if !found.is_empty() { h2 { "Findings" } (findings::rows(&found[..found.len().min(MAX_ROWS)])) }
    };
    Ok(typed.mark(frame(visitor, name, content)))
}

/// Every button keeps its place, so that a second click finds the same one, disabled.
fn absences(visitor: &Visitor, it: &MachineView, typed: &Typed) -> Markup {
    let controls = |is_on: bool, [start, end]: [&str; 2], [starting, ending]: [&str; 2]| {
        let kept = if typed.get("action") == start { typed.get("reason") } else { "" };
        let fields = html! {
            label.wide { span { "Reason" } input name="reason" value=(kept) disabled[is_on]; }
            button name="action" value=(start) disabled[is_on] { (starting) " " (it.name) }
            button name="action" value=(end) disabled[!is_on] { (ending) }
        };
        html! { @if visitor.is_owner() { div.actions { (form(visitor, &format!("machines/{}/state", it.name), fields)) } } }
    };
    html! {
        section #reservation {
            h2 { "Reservation" }
            (controls(it.reserved_at.is_some(), ["reserve", "end-reservation"], ["Reserve", "End its reservation"]))
            @if let Some((at, person)) = it.reserved_at.zip(it.reserved_for.as_ref()) {
                p { (badge("reserved")) " for " (person) " since " (time(at)) @if let Some(why) = &it.reservation_reason { ": " (why) } }
            } @else { p.faint { "It is not reserved. A reservation keeps all work off it." } }
        }
        section #quarantine {
            h2 { "Quarantine" }
            (controls(it.quarantined_at.is_some(), ["quarantine", "end-quarantine"], ["Quarantine", "End its quarantine"]))
            @if let Some((at, why)) = it.quarantined_at.zip(it.reason.as_ref()) {
                p { (badge("quarantined")) " since " (time(at)) ": " (why) }
                p.faint { "When you end it, its present level and noise become the usual ones." }
            } @else { p.faint { "It is not quarantined. A quarantine keeps it from watched trees and bisections." } }
        }
    }
}

pub async fn act(visitor: Visitor, Path(name): Path<String>, body: Body) -> Answer<Response> {
    let typed = Typed::posted(&visitor, Role::Owner, body).await?;
    let acting = async { typed.read::<MachineAction>()?.apply(&visitor, &name).await };
    match acting.await {
        Ok(()) => Ok(redirect(&visitor, &format!("machines/{name}"))),
        Err(refusal) => page_with(&visitor, &name, &typed.refused(refusal)?).await,
    }
}
