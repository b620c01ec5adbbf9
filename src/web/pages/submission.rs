//! One submission. Whoever has only the link in a check or a comment gets its answer and no more.

use axum::extract::Path;
use axum::response::Response;
use maud::html;
use serde::Deserialize;
use slowhound_model::id::SubmissionId;
use slowhound_model::submission::PatchVerdict;
use slowhound_model::text;

use super::findings;
use super::frame::frame;
use super::parts::{badge, button, fact, hash, table, time};
use crate::web::api::requests::actions_to_cancel;
use crate::web::input::Params;
use crate::web::refusal::Answer;
use crate::web::visitor::Visitor;

#[derive(Deserialize)]
pub struct Link {
    key: Option<String>,
}

pub async fn page(
    visitor: Visitor,
    Path(id): Path<SubmissionId>,
    Params(link): Params<Link>,
) -> Answer<Response> {
    let answer = visitor.view.submission(id, link.key.as_deref()).await?;
    let (title, verdicts) =
        (answer["title"].as_str().unwrap_or_default(), PatchVerdict::all_in(&answer));
    let (origin, mut found) =
        (visitor.view.origin_of(id).await?, visitor.view.finding_rows().await?);
    let own = origin.as_ref().map_or(&[][..], |it| &it.1);
    found.retain(|row| own.iter().any(|it| row.requests.contains(&it.id)));
    let (is_live, first) = (answer["state"] == "unfinished", own.first().map(|it| it.id));
    let mut cancellable = first.filter(|_| is_live);
    if let Some(request) = cancellable
        && actions_to_cancel(&visitor, request).await.is_err()
    {
        cancellable = None;
    }
    let commit = |key: &str| hash(answer[key].as_str().unwrap_or_default());
    let content = html! { div #request data-live[is_live] {
        p.eyebrow { "Submission " (id) " " (badge(answer["outcome"].as_str().unwrap_or("unfinished"))) }
        h1 { (title) }
        dl.facts {
            (fact("Base", html! { (commit("base")) @if answer["base_guessed"] == true { ", guessed" } }))
            (fact("Head", commit("head")))
            @if let Some((it, _)) = &origin { (fact("From", html! { (it.submitter) })) (fact("Filed", time(it.filed_at))) }
        }
        @if let Some(request) = cancellable { (button(&visitor, &format!("requests/{request}/cancel"), &format!("Cancel submission {id}"))) }
        @if !verdicts.is_empty() {
            h2 { "Patches" }
            (table("stack", &["Patch", "Commit", "Subject", "Outcome", "What it showed"], html! {
                @for it in &verdicts { tr {
                    td { (it.patch) } td { (hash(&it.commit)) } td.long { (it.subject) }
                    td { (badge(it.outcome.word())) } td.long { (it.summary) }
                } }
            }))
        } @else if let Some(patches) = answer["patches"].as_array().filter(|it| !it.is_empty()) {
            h2 { "Patches" }
            ol { @for it in patches { li { (hash(it["commit"].as_str().unwrap_or_default())) " " (it["subject"].as_str().unwrap_or_default()) } } }
        }
        @if !found.is_empty() { h2 { "Findings" } (findings::rows(&found)) }
        h2 { "The answer" }
        pre tabindex="0" { (text::printable(answer["text"].as_str().unwrap_or_default())) }
        @if !own.is_empty() {
            h2 { "Requests and logs" }
            (table("stack", &[">No.", "State", "What", "Machine", "Logs"], html! {
                @for it in own { tr {
                    td.number.faint { "#" (it.id) } td { (badge(it.state.word())) }
                    td.main { a href={ "requests/" (it.id) } { (it.title) } } td { (it.machine) }
                    td { a href={ "requests/" (it.id) "/logs" } { "Boot logs" } }
                } }
            }))
        }
    } };
    Ok(frame(&visitor, title, content))
}
