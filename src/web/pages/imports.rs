//! The imported results, to pick some for a comparison.

use axum::response::Response;
use maud::html;
use slowhound_service::view::Paging;
use slowhound_store::Role;

use super::frame::frame;
use super::parts::{empty, pager, table, time};
use crate::web::input::Params;
use crate::web::refusal::Answer;
use crate::web::visitor::Visitor;

pub async fn page(visitor: Visitor, Params(paging): Params<Paging>) -> Answer<Response> {
    visitor.require(Role::Submitter)?;
    let (mut page, next) = paging.by_id(visitor.view.imports().await?, |it| it.id.0)?;
    // A form sends its fields in their order, and the first is the base.
    page.reverse();
    let content = html! {
        h1 { "Imports" }
        @if page.is_empty() {
            (empty("Nothing has been imported.", html! { code { "slowhound import FILE" } " takes Phoronix's, LKP's and CSV results." }))
        } @else {
            form action="comparison" {
                (table("stack", &["Compare", "Source", ">Results", "Added"], html! {
                    @for it in &page { tr {
                        td { label.tick { input type="checkbox" name="import" value=(it.id); " #" (it.id) } }
                        td.main { a href={ "comparison?import=" (it.id) } { (it.source) } }
                        td.number data-after=" results" { (it.results) }
                        td.faint { (time(it.created_at)) }
                    } }
                }))
                button.primary { "Compare the ticked ones" }
            }
            (pager(&visitor, paging.cursor, next))
        }
    };
    Ok(frame(&visitor, "Imports", content))
}
