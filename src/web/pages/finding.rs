//! One finding, with all that stands behind it.

use axum::body::Body;
use axum::extract::Path;
use axum::response::Response;
use maud::{Markup, html};
use slowhound_model::finding::{Finding, Kind, Shown, State, StoredFinding};
use slowhound_model::id::FindingId;
use slowhound_model::request::{MetricResult, caveat};
use slowhound_model::text::{self, format};
use slowhound_report::letter::{reproducer_of, view_of};
use slowhound_service::view::{Evidence, SeriesView};
use slowhound_store::Role;

use super::frame::{frame, redirect};
use super::parts::{
    address, badge, change, fact, field, form, hash, machine_link, owners_only, table, time,
};
use super::typed::Typed;
use super::{charts, rerun};
use crate::web::api::findings::Ruling;
use crate::web::download;
use crate::web::refusal::{Answer, found};
use crate::web::visitor::Visitor;

pub async fn page(visitor: Visitor, Path(id): Path<FindingId>) -> Answer<Response> {
    page_with(visitor, id, &Typed::default()).await
}

pub(super) async fn page_with(visitor: Visitor, id: FindingId, typed: &Typed) -> Answer<Response> {
    let stored = visitor.view.finding(id).await?;
    let (evidence, it, finding) =
        (visitor.view.evidence(&stored).await?, view_of(&stored), &stored.finding);
    let (result, subject) =
        (finding.shown.result(), it.subject.clone().unwrap_or_else(|| it.suspects()));
    let content = html! {
        p.eyebrow {
            "Finding " (id) " " (badge(it.state.word()))
            @if it.partial { " " (it.recovered_pct) "% recovered" }
            @if let Some(reason) = it.reason.as_ref().filter(|_| it.state != State::Open) { " " (reason) }
        }
        h1 { (subject) }
        p.lead {
            @if let Some(metric) = &it.metric { (change(it.kind, it.change_pct)) " " (it.kind.word()) " in " code { (metric) } }
            @else if it.kind == Kind::Test { span.regression { "A case fails" } }
            @else if it.kind == Kind::Build { span.regression { "The build fails" } }
            @else { span.regression { "The kernel crashes or hangs" } }
        }
        dl.facts { (facts(&visitor, &stored)) }
        p.links { (links(&visitor, &stored, &evidence).await?) }
        @if let Some(caveat) = caveat(it.layout_dependent, it.state_dependent) { p.warning { (caveat) } }
        @if let Some(failure) = &it.failure { h2 { "The failure" } @if !failure.excerpt.contains(&failure.summary) { p { (failure.summary) } } pre { (text::printable(&failure.excerpt)) } }
        @if it.commit.is_none() { (candidates(finding)) }
        div.columns {
            @if let Some(result) = result { section { h2 { "Every boot" } (measurement(finding, result, &evidence)) } }
            @if !it.checks.is_empty() { section {
                h2 { "Checks" }
                (table("checks", &["Check", "Result", "What it showed"], html! {
                    @for check in &it.checks { tr {
                        td { (check.kind.word()) } td { (badge(check.result.word())) } td.long { (check.detail) }
                    } }
                }))
            } }
        }
        @if let Some(profile) = it.profile.as_ref().filter(|it| !it.lines.is_empty()) {
            h2 { "Cache lines" } div.columns { (charts::cache_lines(&profile.lines)) }
        }
        div.columns {
            @if !evidence.searches.is_empty() { section { h2 { "The bisection" } @for search in &evidence.searches { (charts::search(search)) } } }
            @if it.profile.is_some() || !it.counters.is_empty() { section {
                h2 { "Where the time went" }
                @if let Some(profile) = &it.profile { (charts::profile(profile)) }
                @if !it.counters.is_empty() { (charts::counters(&it.counters)) }
            } }
        }
        @if let Some(costs) = evidence.costs.as_ref().filter(|it| !it.stacks.is_empty()) {
            h2 { "Flame graph" } (charts::flames(costs, finding.request))
        }
        (elsewhere(&stored))
        (rerun::section(&visitor, &stored, typed).await?)
        div.columns {
            section { h2 { "Mail" } (thread(&visitor, &evidence)) }
            section {
                h2 { "History" }
                ol.events { @for event in &it.history { li { (time(event.at)) span.sentence { (event.text) } } } }
                (rulings(&visitor, &stored, typed))
            }
        }
    };
    Ok(typed.mark(frame(&visitor, &format!("Finding {id}: {subject}"), content)))
}

fn facts(visitor: &Visitor, StoredFinding { finding, lifecycle, .. }: &StoredFinding) -> Markup {
    html! {
        @if let Some(commit) = finding.commit() {
            (fact("Commit", html! { code { (commit.hash) } }))
            (fact("Author", html! { a href=(address("findings", &[("author", &commit.author_email)])) { (commit.author_name) } }))
        }
        @if let Some(origin) = &finding.origin {
            (fact("Branch", html! { (origin.tree) ":" (origin.branch) ", against " (origin.base_release) }))
        }
        @if let Some(tag) = &lifecycle.merged_in { (fact("Merged", html! { a href={ "releases/" (tag) } { (tag) } })) }
        @else if lifecycle.is_merged { (fact("Merged", html! { "upstream, and in no release yet" })) }
        (fact("Case", html! { (finding.case.name) }))
        (fact("Machine", html! { (machine_link(visitor, &finding.machine.name)) ": " (finding.machine.description) }))
        @if let Some(build) = &finding.build {
            (fact("Build", html! { (build.config_name()) @if let Some(compiler) = &build.compiler { "; " (compiler) } }))
        }
    }
}

async fn links(
    visitor: &Visitor,
    StoredFinding { id, finding, .. }: &StoredFinding,
    evidence: &Evidence,
) -> Answer<Markup> {
    let view = &visitor.view;
    let is_own =
        |it: &SeriesView| it.machine == finding.machine.name && it.case == finding.case.name;
    let series = view.series().await?.into_iter().find(is_own);
    let metric = finding.shown.result().map(|it| &*it.metric);
    Ok(html! {
        a href={ "findings/" (id) "/report" } { "Report" }
        @if evidence.has_bundle { a href={ "findings/" (id) "/bundle" } download={ "finding-" (id) ".json" } { "Bundle to reproduce it" } }
        @if reproducer_of(finding).is_some() { a href={ "findings/" (id) "/reproducer.c" } { "Reproducer in C" } }
        @if evidence.has_config { a href={ "findings/" (id) "/config" } { "Config" } }
        @if evidence.has_build_log { a href={ "findings/" (id) "/build.log" } { "Build log" } }
        @if let Some(id) = finding.submission { a href={ "submissions/" (id) } { "Submission " (id) } }
        a href={ "requests/" (finding.request) "/logs" } { "Boot logs" }
        a href={ "requests/" (finding.request) } { "Request " (finding.request) }
        @if let Some((series, metric)) = series.zip(metric) {
            @let branch = view.branch_named(finding.origin.as_ref()).await?.unwrap_or_default();
            a href=(address(&format!("series/{}", series.key), &[("metric", metric), ("branch", &branch)])) { "The metric's history" }
        }
    })
}

fn candidates(finding: &Finding) -> Markup {
    let more = finding.shown.suspect().candidates.len().saturating_sub(finding.commits.len());
    html! {
        h2 { "Still possible" }
        @if let Shown::Loss(loss) = &finding.shown { p { "Nobody is blamed: " (loss.reason) "." } }
        ul {
            @for commit in &finding.commits { li { (hash(&commit.hash)) " " (commit.subject) } }
            @if more > 0 { li { "and " (more) " more" } }
        }
    }
}

fn measurement(finding: &Finding, result: &MetricResult, evidence: &Evidence) -> Markup {
    let judgement = &result.judgement;
    let names = match finding.culprit().filter(|_| finding.commit().is_some()) {
        Some(culprit) if culprit.pick.is_none() => ["Parent", "Culprit"],
        _ => ["Before", "After"],
    };
    html! {
        (charts::boots(names, [&evidence.base_boots, &evidence.head_boots], result))
        p {
            (format::change(judgement.change_pct)) ", with a " (format!("{:.0}", 100.0 * judgement.confidence)) "% interval of "
            span.whole { (format::interval(judgement.interval_pct)) } ", from " (judgement.boots) " boots in fresh pairs. "
            (finding.case_facts.about)
        }
        @if let Some(caveat) = finding.machine.caveat() { p.faint { (caveat) } }
    }
}

/// What else the same commit does, in its own pairs and in later requests.
fn elsewhere(stored: &StoredFinding) -> Markup {
    let others = stored.finding.culprit().into_iter().flat_map(|it| &it.others);
    let others =
        others.filter(|it| it.judgement.verdict.is_change()).map(|it| (&stored.finding, it));
    let again = stored.seen_again.iter().filter_map(|seen| Some((seen, seen.shown.result()?)));
    let all: Vec<(&Finding, &MetricResult)> = others.chain(again).collect();
    html! {
        @if !all.is_empty() {
            h2 { "Also seen" }
            (table("stack", &[">Change", "Metric", "Case", "Machine", "Request"], html! {
                @for (seen, MetricResult { case, metric, judgement, .. }) in all.iter().take(40) { tr {
                    td class={ "number " (judgement.verdict.word()) } { (format::change(judgement.change_pct)) }
                    td.main { (metric) } td.long { (case) } td { (seen.machine.name) }
                    td { a href={ "requests/" (seen.request) } { (seen.request) } }
                } }
            }))
        }
    }
}

fn thread(visitor: &Visitor, Evidence { mails, replies, .. }: &Evidence) -> Markup {
    let (may_read, settings) = (visitor.view.reads_mail(), &visitor.view.settings().mail);
    let linked = |link: Option<String>, subject: &str| html! { @if let Some(link) = link { a href=(link) { (subject) } } @else { (subject) } };
    let ours = mails.iter().map(|mail| {
        let link = if may_read { Some(format!("outbox/{}", mail.id)) } else { mail.sent_at.and(settings.archived(&mail.message_id)) };
        let item = html! { (badge(mail.state.word())) " " (linked(link, &mail.subject)) @if !mail.to.is_empty() { small { "to " (mail.to.join(", ")) } } };
        (mail.sent_at.unwrap_or(mail.created_at), item)
    });
    let theirs = replies.iter().map(|reply| {
        let link = may_read.then(|| format!("inbox/{}", reply.id));
        (reply.received_at, html! { (badge("reply")) " " (linked(link, &reply.subject)) small { "from " (reply.from) } })
    });
    let mut all: Vec<(i64, Markup)> = ours.chain(theirs).collect();
    all.sort_by_key(|it| it.0);
    html! {
        @if all.is_empty() { p.faint { "No mail about it has been sent." } }
        ol.events { @for (at, item) in all { li { (time(at)) span { (item) } } } }
    }
}

fn rulings(visitor: &Visitor, stored: &StoredFinding, typed: &Typed) -> Markup {
    let action = format!("findings/{}/state#ruling", stored.id);
    // Each keeps its place, so that a second click finds the same one.
    let to = |state: State, label: &str| {
        let is_done = state == stored.lifecycle.state && state != State::Duplicate;
        html! { button name="state" value=(state.word()) disabled[is_done] { (label) } }
    };
    html! {
        @if visitor.is_owner() {
            div.actions #ruling {
                @if !typed.get("state").is_empty() { (typed.alert()) }
                (form(visitor, &action, html! {
                    label.wide { span { "Reason, which its readers will see" } input name="reason" value=(typed.get("reason")) required; }
                    // Enter presses the first button, and must not choose for the owner.
                    button disabled hidden {}
                    (to(State::Open, "Reopen"))
                    (to(State::Accepted, "Accept")) (to(State::Invalid, "Mark invalid"))
                }))
                (form(visitor, &action, html! { (field("Duplicate of finding", "of", typed.get("of"), "#12")) (to(State::Duplicate, "Mark duplicate")) }))
            }
        } @else {
            (owners_only(visitor, "accept it, or to mark it invalid or a duplicate"))
        }
    }
}

pub async fn settle(visitor: Visitor, Path(id): Path<FindingId>, body: Body) -> Answer<Response> {
    let typed = Typed::posted(&visitor, Role::Owner, body).await?;
    let ruling = async { typed.read::<Ruling>()?.apply(&visitor, id).await };
    match ruling.await {
        Ok(()) => Ok(redirect(&visitor, &format!("findings/{id}"))),
        Err(refusal) => page_with(visitor, id, &typed.refused(refusal)?).await,
    }
}

pub async fn report(Visitor { view, .. }: Visitor, Path(id): Path<FindingId>) -> Answer<Response> {
    let report = view.report(&view.finding(id).await?).await?;
    Ok(download::text(text::printable(&format!("Subject: {}\n\n{}", report.subject, report.body))))
}

pub async fn reproducer(visitor: Visitor, Path(id): Path<FindingId>) -> Answer<Response> {
    Ok(download::text(found(visitor.view.reproducer(id).await)?.source))
}

pub async fn config(visitor: Visitor, Path(id): Path<FindingId>) -> Answer<Response> {
    download::file(&found(visitor.view.kernel_file(id, "config").await)?).await
}

pub async fn build_log(visitor: Visitor, Path(id): Path<FindingId>) -> Answer<Response> {
    download::file(&found(visitor.view.kernel_file(id, "build.log").await)?).await
}
