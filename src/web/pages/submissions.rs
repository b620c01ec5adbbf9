//! The list of submissions.

use axum::response::Response;
use maud::html;
use slowhound_model::text::format;
use slowhound_service::view::Paging;
use slowhound_store::Role;

use super::frame::frame;
use super::parts::{badge, empty, hash, pager, table, time};
use crate::web::input::Params;
use crate::web::refusal::Answer;
use crate::web::visitor::Visitor;

pub async fn page(visitor: Visitor, Params(paging): Params<Paging>) -> Answer<Response> {
    visitor.require(Role::Submitter)?;
    let (page, next) = visitor.view.submissions(paging).await?;
    let content = html! {
        h1 { "Submissions" }
        @if page.is_empty() {
            (empty("Nothing has been submitted.", html! { code { "slowhound submit" } " tests a branch or a series before it is merged." }))
        } @else {
            (table("stack", &[">No.", "Outcome", "What", "From", "Filed"], html! {
                @for it in &page { tr {
                    td.number.faint { "#" (it.id) }
                    td { (badge(it.outcome.map_or("unfinished", |it| it.word()))) }
                    td.main { a href={ "submissions/" (it.id) } { (it.title) } small { (format::count(it.patches, "commit")) " up to " (hash(&it.head)) } }
                    td.long { (it.submitter) }
                    td.faint { (time(it.filed_at)) }
                } }
            }))
            (pager(&visitor, paging.cursor, next))
        }
    };
    Ok(frame(&visitor, "Submissions", content))
}
