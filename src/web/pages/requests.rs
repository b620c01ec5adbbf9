//! The queue, and the list of requests.

use axum::response::Response;
use maud::{Markup, html};
use slowhound_model::text::format;
use slowhound_service::queries::Entry;
use slowhound_service::view::Paging;
use slowhound_store::RequestRow;

use super::frame::frame;
use super::parts::{badge, empty, pager, table, time};
use crate::web::input::Params;
use crate::web::refusal::Answer;
use crate::web::visitor::Visitor;

const MAX_QUEUED: usize = 100;

pub async fn page(visitor: Visitor, Params(paging): Params<Paging>) -> Answer<Response> {
    let ((page, next), workload) =
        (visitor.view.requests(paging).await?, visitor.view.workload().await?);
    let content = html! {
        h1 { "Requests" }
        @if paging.cursor.is_none() { h2 { "Queue" } (queue(&workload.queue, MAX_QUEUED)) }
        h2 { "All requests" }
        @if page.is_empty() {
            (empty("No requests yet.", html! { "A push to a watched tree makes one, and so do " code { "slowhound compare" } " and " code { "slowhound submit" } "." }))
        } @else {
            (rows(&page))
            (pager(&visitor, paging.cursor, next))
        }
    };
    Ok(frame(&visitor, "Requests", content))
}

pub fn title_of(entry: &Entry) -> Markup {
    html! { @if let Some(id) = entry.request { a href={ "requests/" (id) } { (entry.title) } } @else { (entry.title) } }
}

/// The first of each machine come first.
pub fn queue(entries: &[Entry], max: usize) -> Markup {
    let mut shown: Vec<&Entry> = entries.iter().collect();
    shown.sort_by_key(|it| it.position);
    html! {
        @if entries.is_empty() {
            p.faint { "Nothing is in the queue. The next push or submission goes straight to a machine." }
        } @else {
            (table("stack", &[">Place", "State", "What", "Machine", "Class", ">Done in"], html! {
                @for it in shown.iter().take(max) { tr {
                    td.number data-before="place " { (it.position) }
                    td { (badge(it.state.word())) }
                    td.main { (title_of(it)) @if let Some(activity) = &it.activity { small { (activity) } } }
                    td { (it.machine) }
                    td.faint { (it.class.word()) }
                    td.number { (it.ends_in_seconds.map(format::seconds).unwrap_or_default()) }
                } }
            }))
            @if entries.len() > max { p.faint { "And " (entries.len() - max) " more." } }
        }
    }
}

pub fn rows(rows: &[RequestRow]) -> Markup {
    let rows = html! {
        @for row in rows { tr {
            td.number.faint { "#" (row.id) }
            td { (badge(row.state.word())) }
            td.main { a href={ "requests/" (row.id) } { (row.title) } }
            td { (row.machine) }
            td.faint { (time(row.created_at)) }
        } }
    };
    table("stack", &[">No.", "State", "What", "Machine", "Asked"], rows)
}
