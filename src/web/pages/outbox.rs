//! Mail to approve or drop, and the replies whose commands wait likewise.

use axum::body::Body;
use axum::extract::{Path, State};
use axum::response::Response;
use maud::{Markup, html};
use slowhound_model::id::{FindingId, MailId, ReplyId};
use slowhound_model::text;
use slowhound_service::view::{MailView, Paging, ReplyView};
use slowhound_store::{MailState, ReplyState, Role};

use super::frame::{frame, redirect};
use super::parts::{address, badge, button, empty, pager, table, time};
use crate::web::api::mails::{Decision, MailFilter};
use crate::web::input::{Params, Pressed, form_in};
use crate::web::refusal::{Answer, found};
use crate::web::server::Shared;
use crate::web::visitor::Visitor;

fn decisions(visitor: &Visitor, path: &str, [may_approve, may_drop]: [bool; 2]) -> Markup {
    html! {
        div.buttons {
            @if may_approve { (button(visitor, &format!("{path}/approve"), "Approve")) }
            @if may_drop { (button(visitor, &format!("{path}/drop"), "Drop")) }
        }
    }
}

fn on_mail(visitor: &Visitor, mail: &MailView) -> Markup {
    let may_approve =
        matches!(mail.state, MailState::Held | MailState::Dropped) && !mail.to.is_empty();
    let may_drop = matches!(mail.state, MailState::Held | MailState::Queued);
    decisions(visitor, &format!("outbox/{}", mail.id), [may_approve, may_drop])
}

fn on_reply(visitor: &Visitor, reply: &ReplyView) -> Markup {
    decisions(visitor, &format!("inbox/{}", reply.id), [reply.state == ReplyState::Held; 2])
}

fn about(finding: Option<FindingId>) -> Markup {
    html! { @if let Some(id) = finding { a href={ "findings/" (id) } { "Finding " (id) } } }
}

pub async fn list(
    visitor: Visitor,
    Params(filter): Params<MailFilter>,
    Params(paging): Params<Paging>,
) -> Answer<Response> {
    visitor.require(Role::Owner)?;

    let (mails, next) = visitor.view.mails(filter.state, paging).await?;
    let held: Vec<ReplyView> =
        visitor.view.held_replies().await?.iter().take(50).map(ReplyView::of).collect();
    let states =
        [MailState::Held, MailState::Queued, MailState::Sent, MailState::Dropped].map(Some);
    let content = html! {
        h1 { "Outbox" }
        nav.tabs aria-label="States" {
            @for state in [None].into_iter().chain(states) {
                a.sentence href=(address("outbox", &[("state", state.map_or("", MailState::word))])) aria-current=[(state == filter.state).then_some("page")] { (state.map_or("all", MailState::word)) }
            }
        }
        @if visitor.view.settings().mail.smtp.is_none() { p.faint { code { "mail.smtp" } " is not set, so even approved mail stays here." } }
        @if mails.is_empty() {
            (empty("No such mail.", html! { "Reports wait here for your approval, until " code { "mail.send" } " is " code { "automatic" } "." }))
        } @else {
            (table("stack", &[">No.", "State", "Mail", "About", "Written", ""], html! {
                @for mail in &mails { tr {
                    td.number.faint { "#" (mail.id) }
                    td { (badge(mail.state.word())) }
                    td.main {
                        a href={ "outbox/" (mail.id) } { (mail.subject) }
                        small { @if mail.to.is_empty() { "It has no recipient." } @else { "to " (mail.to.join(", ")) } }
                        @for note in mail.notes() { small.sentence { (note) } }
                    }
                    td { (about(mail.finding)) }
                    td.faint { (time(mail.created_at)) }
                    td { (on_mail(&visitor, mail)) }
                } }
            }))
            (pager(&visitor, paging.cursor, next))
        }
        @if !held.is_empty() {
            h2 { "Commands that came by mail, and wait for you" }
            (table("stack", &["Reply", "About", "Received", ""], html! {
                @for reply in &held { tr {
                    td.main { a href={ "inbox/" (reply.id) } { (reply.subject) } small { "from " (reply.from) } small.sentence { (reply.note) } }
                    td { (about(reply.finding)) }
                    td.faint { (time(reply.received_at)) }
                    td { (on_reply(&visitor, reply)) }
                } }
            }))
        }

    };
    Ok(frame(&visitor, "Outbox", content))
}

pub async fn page(visitor: Visitor, Path(id): Path<MailId>) -> Answer<Response> {
    visitor.require(Role::Owner)?;
    let stored = found(visitor.view.mail(id).await)?;
    let (mail, message) = (visitor.view.mail_view(&stored), text::printable(&stored.mail.message));
    let (headers, body) = message.split_once("\n\n").unwrap_or(("", &message));
    let content = html! {
        p.eyebrow { "Mail " (id) " " (badge(mail.state.word())) " " (about(mail.finding)) }
        h1.long { (mail.subject) }
        p { "To " (mail.to.join(", ")) }
        @for note in mail.notes() { p.warning.sentence { (note) } }
        @if mail.state != MailState::Sent {
            (on_mail(&visitor, &mail))

            @if mail.finding.is_some() { p.faint { "A report is brought up to date when it leaves." } }
        }
        details { summary { "Headers" } pre { (headers) } }
        pre tabindex="0" { (body) }
    };
    Ok(frame(&visitor, &format!("Mail {id}"), content))
}

pub async fn reply(visitor: Visitor, Path(id): Path<ReplyId>) -> Answer<Response> {
    visitor.require(Role::Owner)?;
    let stored = found(visitor.view.reply(id).await)?;
    let reply = ReplyView::of(&stored);
    let content = html! {
        p.eyebrow { "Reply " (id) " " (badge(reply.state.word())) " " (about(reply.finding)) }
        h1.long { (reply.subject) }
        p { "From " (reply.from) ", proven by " (reply.proof.as_deref().unwrap_or("nothing")) }
        p.faint.sentence { (reply.note) }
        (on_reply(&visitor, &reply))
        pre tabindex="0" { (text::printable(&stored.message.with_attachments())) }
    };
    Ok(frame(&visitor, &format!("Reply {id}"), content))
}

pub async fn decide_on_mail(
    State(server): Shared,
    visitor: Visitor,
    Path(decision): Path<Decision>,
    body: Body,
) -> Answer<Response> {
    form_in::<Pressed>(&visitor, Role::Owner, body).await?;
    decision.on_mail(&server, &visitor).await?;
    Ok(redirect(&visitor, "outbox"))
}

pub async fn decide_on_reply(
    State(server): Shared,
    visitor: Visitor,
    Path(decision): Path<Decision>,
    body: Body,
) -> Answer<Response> {
    form_in::<Pressed>(&visitor, Role::Owner, body).await?;
    decision.on_reply(&server, &visitor).await?;
    Ok(redirect(&visitor, "outbox"))
}
