//! The part of a finding's page about measuring it again.

use axum::body::Body;
use axum::extract::Path;
use axum::response::Response;
use maud::{Markup, html};
use slowhound_model::error::Error;
use slowhound_model::finding::StoredFinding;
use slowhound_model::id::FindingId;
use slowhound_model::variation::Variation;
use slowhound_store::Role;

use super::finding;
use super::frame::redirect;
use super::parts::{badge, choice, field, form, owners_only};
use super::typed::Typed;
use crate::web::refusal::Answer;
use crate::web::visitor::Visitor;

pub async fn section(visitor: &Visitor, stored: &StoredFinding, typed: &Typed) -> Answer<Markup> {
    let (view, finding) = (&visitor.view, &stored.finding);
    let (how, reruns) = (view.reproduction(stored).await?, view.reruns_of(stored.id).await?);
    let (sentence, command) = how.split_once("\n\n").unwrap_or_default();
    let machine = typed.all("machine").pop().unwrap_or(&finding.machine.name);
    let can_be_rerun = finding.shown.result().is_some() && finding.command.is_none();
    Ok(html! { div.columns #again {
        section { h2 { "Reproduce it" } p { (sentence) } pre { (textwrap::dedent(command)) } }
        @if can_be_rerun { section {
            h2 { "Measure it again" }
            @if !reruns.is_empty() { ul { @for it in &reruns { li {
                (badge(it["outcome"].as_str().unwrap_or("unfinished"))) " "
                @let title = it["title"].as_str().unwrap_or_default();
                a href={ "submissions/" (it["submission"]) } { (title) }
            } } } }
            @if visitor.is_owner() {
                @if typed.get("state").is_empty() { (typed.alert()) }
                div.actions { (form(visitor, &format!("findings/{}/rerun#again", stored.id), html! {
                    (choice("Machine", "machine", machine, view.machines_for_a_rerun()))
                    (field("Parameters", "parameters", typed.get("parameters"), "nr_task=8"))
                    (field("Config options", "options", typed.get("options"), "CONFIG_PSI=n"))
                    button { "Measure the same two kernels" }
                })) }
            } @else {
                (owners_only(visitor, "have it measured on another machine, or with other parameters or options"))
            }
        } }
    } })
}

pub async fn ask(visitor: Visitor, Path(id): Path<FindingId>, body: Body) -> Answer<Response> {
    let typed = Typed::posted(&visitor, Role::Owner, body).await?;
    let (actions, own) =
        (visitor.actions(Role::Owner)?, visitor.view.finding(id).await?.finding.machine.name);
    let filing = async {
        let mut variation =
            Variation::parse(&format!("{} {}", typed.get("parameters"), typed.get("options")))
                .map_err(Error::input)?;
        let chosen =
            Some(typed.get("machine").to_owned()).filter(|it| !it.is_empty() && *it != own);
        variation.machine = variation.machine.or(chosen);
        actions.rerun(id, variation).await
    };
    match filing.await {
        Ok(filed) => Ok(redirect(&visitor, &format!("submissions/{}", filed["submission"]))),
        Err(error) => finding::page_with(visitor, id, &typed.refused(error.into())?).await,
    }
}
