//! Stores a submission, gives it a ticket on each machine, and drops the versions before it.

use slowhound_model::digest;
use slowhound_model::error::{Code, Error, Result};
use slowhound_model::finding::{Event, State};
use slowhound_model::id::SubmissionId;
use slowhound_model::message::{Patch, PatchSet};
use slowhound_model::submission::{Base, Conclusion, Submission, SubmissionOutcome, Submitted};
use slowhound_model::text::short_hash;
use slowhound_model::ticket::{Ticket, TicketOutcome};
use slowhound_os::clock;
use slowhound_runner::build::Sandbox;
use slowhound_stats::CommitId;
use tracing::info;

use crate::app::App;
use crate::watch;

const MAX_COMMITS: usize = 2000;

/// Before anything is fetched.
pub async fn require_place_for(app: &App, machines: &[String], is_trusted: bool) -> Result<()> {
    for name in machines {
        let machine = app.lab.machine(name)?;
        if !is_trusted {
            machine.require_fit_for_untrusted()?;
        }
    }
    if is_trusted { Ok(()) } else { Sandbox::require().await }
}

pub fn source_of(set: &PatchSet) -> String {
    let first = set.first();
    let version = if set.version > 1 { format!("v{}, ", set.version) } else { String::new() };
    let borrowed = match set.count_borrowed() {
        0 => String::new(),
        count => format!(", with {count} of its patches from the posting before"),
    };
    version + if first.has_own_id() { &first.id } else { "patches" } + &borrowed
}

/// `patches` are those that the commits were made of, if any.
pub async fn commits_of(
    app: &App,
    base: &Base,
    head: &CommitId,
    patches: &[Patch],
) -> Result<Vec<Submitted>> {
    let from = format!("{} ({})", short_hash(&base.commit), base.reason);
    let mut commits =
        app.mirror.commits_between(&base.commit, head, MAX_COMMITS).await?.ok_or_else(|| {
            Error::input(format!("it has over {MAX_COMMITS} commits since {from}"))
                .hint("name a nearer base")
        })?;
    if commits.is_empty() {
        return Err(Error::input(format!("it has no commit beyond {from}")));
    }
    for (commit, patch) in commits.iter_mut().zip(patches) {
        commit.mail = Some((patch.subject.clone(), patch.thread.clone()));
    }
    Ok(commits)
}

/// `tree` pays for it from its budget.
pub async fn file(app: &App, mut submission: Submission, tree: Option<&str>) -> Result<Submission> {
    let (store, _one_at_a_time) = (&app.store, app.leases.take("submit").await?);
    let key = digest::of_value(&(
        &submission.head,
        &submission.base.commit,
        &submission.aim,
        &submission.machines,
        &submission.answer_to,
    ));
    // A person may ask again. A mail that is read twice has asked once.
    let is_by_mail = submission.channel.is_mail();
    let latest = store.latest_submission(&submission.line, &key).await?;
    match latest.filter(|it| is_by_mail || it.conclusion.is_none()) {
        Some(earlier) => submission = earlier,
        None => submission.id = store.add_submission(&key, &submission).await?,
    }
    if submission.conclusion.is_some() || !store.tickets_of(&submission).await?.is_empty() {
        return Ok(submission);
    }
    app.mirror.pin(&submission.base.commit).await?;
    let ends = vec![submission.base.commit.clone(), submission.head.clone()];
    app.artifacts().share_commits(ends).await?;
    let mut tickets = Vec::new();
    for machine in &submission.machines {
        let ticket = Ticket::of_submission(&submission, tree, machine, clock::now());
        match watch::first_request(app, ticket).await {
            Ok(first) => tickets.push(first),
            Err(error) if error.code == Code::BadInput => {
                let (outcome, text) = (SubmissionOutcome::Failed, error.message.clone());
                let conclusion = Conclusion { outcome, text, json: serde_json::json!({}) };
                store.conclude(submission.id, &conclusion).await?;
                return Err(error);
            }
            Err(error) => return Err(error),
        }
    }
    store.file_with_requests(&tickets).await?;
    info!("{} waits for {}", submission.title, submission.machines.join(", "));
    supersede(app, &submission.line).await.map(|()| submission)
}

async fn supersede(app: &App, line: &str) -> Result<()> {
    let mut all = app.store.submissions_in(line).await?;
    let mut others = all.clone();
    // One that could not be put together takes the place of nothing.
    others.retain(|it| !it.commits.is_empty());
    all.retain(|old| others.iter().any(|other| other.replaces(old)));
    for old in &all {
        for ticket in app.store.tickets_of(old).await?.iter().filter(|it| it.outcome.is_none()) {
            app.store.close_ticket(ticket, TicketOutcome::Superseded, None).await?;
            info!("{} on {}: superseded", ticket.title, ticket.machine);
        }
    }
    for stored in app.store.followed_findings().await? {
        let is_old = |id: Option<SubmissionId>| all.iter().any(|old| Some(old.id) == id);
        if stored.lifecycle.state == State::Open
            && stored.sightings().all(|seen| is_old(seen.submission))
        {
            let reason = "a newer version was submitted".to_owned();
            app.store.add_event(stored.id, &Event::move_to(State::Dropped, reason, None)).await?;
        }
    }
    Ok(())
}
