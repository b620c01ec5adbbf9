//! What needs attention now, and then the lab at a glance.

use axum::response::Response;
use maud::{Markup, html};
use slowhound_model::account::Owed;
use slowhound_model::finding::State;
use slowhound_model::text::{self, format};
use slowhound_os::clock;
use slowhound_service::queries::{QueueState, Workload};
use slowhound_service::view::{FindingRow, Paging};
use slowhound_store::MailState;

use super::frame::frame;
use super::parts::{address, badge, empty, table, time};
use super::{findings, machines, requests};
use crate::web::refusal::Answer;
use crate::web::visitor::Visitor;

const MAX_ROWS: usize = 8;
const SLOW_FETCH: i64 = 5 * clock::MINUTE;

pub async fn page(visitor: Visitor) -> Answer<Response> {
    let view = &visitor.view;
    let (rows, workload) = (view.finding_rows().await?, view.workload().await?);
    let (latest, troubles) =
        (view.requests(Paging::first(5)).await?.0, troubles(&visitor, &workload).await?);
    let mut open: Vec<_> = rows.iter().filter(|it| it.needs_attention()).cloned().collect();
    let rank = |it: &FindingRow| {
        (it.merged_in.is_some(), it.change_pct.map_or(u64::MAX, |pct| (1e3 * pct.abs()) as u64))
    };
    open.sort_by_key(|it| std::cmp::Reverse(rank(it)));
    let with = |state: State| rows.iter().filter(|it| it.state == state).count();
    let running = workload.queue.iter().filter(|it| it.state == QueueState::Running).count();
    let figures = [
        (with(State::Open), "open", address("findings", &[("state", "open")])),
        (with(State::Fixed), "fixed", address("findings", &[("state", "fixed")])),
        (rows.len(), "found in all", "findings".to_owned()),
        (running, "running", "requests".to_owned()),
        (workload.queue.len() - running, "waiting", "requests".to_owned()),
    ];
    let content = html! {
        h1 { "Needs attention" }
        @if !troubles.is_empty() { ul.troubles { @for trouble in troubles.iter().take(MAX_ROWS) { li { (trouble) } } } }
        @if !open.is_empty() {
            (findings::rows(&open[..open.len().min(MAX_ROWS)]))
            p.faint {
                "Open regressions and breakages: the merged ones first, and then the worst. "
                @if open.len() > MAX_ROWS { a href=(figures[0].2) { (open.len() - MAX_ROWS) " more" } }
            }
        } @else if troubles.is_empty() && workload.owed.is_empty() {
            (empty("Nothing does.", html! { "Open regressions, held or stuck mail, sick machines and trees that cannot be fetched appear here." }))
        }
        @if !workload.owed.is_empty() { (owed(&workload.owed)) }
        h2 { "The lab" }
        div.figures { @for (number, name, link) in &figures { a href=(link) { b { (number) } " " (name) } } }
        div.columns {
            section { h3 { "Trees" } (trees(&visitor, &workload)) }
            section { h3 { a href="machines" { "Machines" } } (machines::loads(&workload.machines[..workload.machines.len().min(MAX_ROWS)])) }
        }
        h3 { a href="requests" { "Queue" } }
        (requests::queue(&workload.queue, MAX_ROWS))
        @if !latest.is_empty() { h3 { a href="requests" { "Latest requests" } } (requests::rows(&latest)) }
    };
    Ok(frame(&visitor, "Home", content))
}

async fn troubles(visitor: &Visitor, workload: &Workload) -> Answer<Vec<Markup>> {
    let mut all = Vec::new();
    let cause = |text: &str| text::short_line(text, 200);
    if visitor.view.reads_mail() {
        let (_, by_state) = visitor.view.totals().await?.unwrap_or_default();
        let mails = by_state.iter().find(|it| it.0 == MailState::Held.word()).map_or(0, |it| it.1);
        let commands = visitor.view.held_replies().await?.len();
        for (number, noun) in [(mails as usize, "mail"), (commands, "mailed command")] {
            let link = html! { (badge("held")) " " a href="outbox?state=held" { (format::count(number, noun)) } " to approve or drop" };
            all.extend((number > 0).then_some(link));
        }
        let stuck = visitor.view.stuck_mails().await?;
        all.extend(stuck.first().map(|why| {
            html! { (badge("stalled")) " " a href="outbox?state=queued" { (format::count(stuck.len(), "mail")) } " cannot leave: " (cause(why)) }
        }));
    }
    for machine in workload.machines.iter().filter(|it| it.quarantined) {
        all.push(html! { (badge("quarantined")) " " a href={ "machines/" (machine.name) } { (machine.name) } " gets no work" });
    }
    for tree in &workload.trees {
        all.extend(tree.error.iter().map(
            |it| html! { (badge("failed")) " The last poll of " (tree.name) ": " (cause(it)) },
        ));
    }
    for tree in &workload.trees {
        let since = tree.fetching_since.filter(|since| clock::now() - since > SLOW_FETCH);
        all.extend(since.map(|it| html! { (badge("stalled")) " The remote of " (tree.name) " has been slow to answer since " (time(it)) }));
    }
    for entry in &workload.queue {
        all.extend(entry.error.iter().map(
            |it| html! { (badge("stalled")) " " (requests::title_of(entry)) ": " (cause(it)) },
        ));
    }
    Ok(all)
}

fn owed(all: &[Owed]) -> Markup {
    let rows = html! {
        @for it in all.iter().take(MAX_ROWS) { tr {
            td.number { (it.id) }
            td.number { span.regression[it.may_be_loss] { (it.change()) } }
            td { (it.case) }
            td { (it.machine) }
            td { (it.range()) }
            td { (time(it.retry_at)) }
        } }
    };
    html! {
        h3 { "Owed" }
        (table("", &[">Id", ">Unexplained", "Case", "Machine", "Where", "Next search"], rows))
        p.faint {
            "Differences that no finding explains. Each is searched again until it is explained, gone or accepted."
            @if all.len() > MAX_ROWS { " " code { "slowhound owed" } " lists " (all.len() - MAX_ROWS) " more." }
        }
    }
}

fn trees(visitor: &Visitor, workload: &Workload) -> Markup {
    if workload.trees.is_empty() {
        return match visitor.view.sees_all() {
            true => empty(
                "No tree is watched.",
                html! { "List one under " code { "trees:" } " in " code { "slowhound.yaml" } ", and send " code { "serve" } " a SIGHUP." },
            ),
            false => empty(
                "No tree is public.",
                html! { a href="login" { "Sign in" } " with a token from the lab's owner." },
            ),
        };
    }
    let rows = html! {
        @for tree in &workload.trees { tr {
            td { a href=(address("findings", &[("tree", &tree.name)])) { (tree.name) } }
            td { @if let Some(at) = tree.fetched_at { (time(at)) } @else { "not yet" } }
            td.number {
                (format::hours(tree.used_hours))
                @if let Some(budget) = tree.budget_hours { span.faint { " of " (format::hours(budget)) } }
            }
        } }
    };
    table("", &["Tree", "Fetched", ">Last day"], rows)
}
