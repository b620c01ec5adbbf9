//! A submission's answer, for those who follow the link in a check or a comment.

use axum::extract::Path;
use axum::response::Response;
use maud::html;
use serde::Deserialize;
use slowhound_model::id::SubmissionId;
use slowhound_model::submission::PatchVerdict;
use slowhound_model::text;

use super::frame::frame;
use super::parts::{badge, hash, table};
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
    let content = html! {
        p.eyebrow { "Submission " (id) " " (badge(answer["outcome"].as_str().unwrap_or("unfinished"))) }
        h1 { (title) }
        @if let Some(request) = answer["request"].as_i64().filter(|_| visitor.view.sees_all()) {
            p.links { a href={ "requests/" (request) } { "Request " (request) } }
        }
        @if !verdicts.is_empty() {
            (table("stack", &["Patch", "Commit", "Subject", "Outcome", "What it showed"], html! {
                @for it in &verdicts { tr {
                    td { (it.patch) } td { (hash(&it.commit)) } td.main { (it.subject) }
                    td { (badge(it.outcome.word())) } td.long { (it.summary) }
                } }
            }))
        }
        pre { (text::printable(answer["text"].as_str().unwrap_or_default())) }
    };
    Ok(frame(&visitor, title, content))
}
