//! Once all of a submission's tickets are closed, gathers what they showed and answers.

use futures::future::BoxFuture;
use serde_json::{Value, json};
use slowhound_model::digest;
use slowhound_model::error::{Code, Result};
use slowhound_model::id::{RequestId, SubmissionId, TicketId};
use slowhound_model::request::{CodeChange, Question, Request};
use slowhound_model::submission::{Aim, Conclusion, Submission, SubmissionOutcome};
use slowhound_model::text::prose::paragraph;
use slowhound_model::text::{format, short_hash};
use slowhound_model::ticket::{Ticket, TicketOutcome};
use slowhound_planner::plan::answer_of;
use slowhound_report::letter::{Tested, rerun, retest, review};
use slowhound_store::RequestState;

use crate::app::App;
use crate::notify::Notification;
use crate::queries::Audience;

/// The first request on each machine. People know a submission by the first of these.
pub async fn requests_of(app: &App, submission: &Submission) -> Result<Vec<RequestId>> {
    let mut requests = Vec::new();
    for ticket in app.store.tickets_of(submission).await? {
        requests.extend(app.store.requests_of(ticket.id).await?.first().map(|row| row.id));
    }
    Ok(requests)
}

/// With its conclusion, if that is due. None for a request of another kind.
pub async fn submission_behind(app: &App, request: RequestId) -> Result<Option<Submission>> {
    let Some(id) = app.store.request(request).await?.submission else {
        return Ok(None);
    };
    concluded(app, id).await.map(Some)
}

/// With its conclusion, if that is due.
pub async fn concluded(app: &App, id: SubmissionId) -> Result<Submission> {
    conclude(app, &app.store.submission(id).await?).await?;
    app.store.submission(id).await
}

pub fn answer_finished(app: &App) -> BoxFuture<'_, Result<()>> {
    Box::pin(async move {
        let mut outcome = Ok(());
        for submission in app.store.open_submissions().await? {
            outcome = outcome.and(conclude(app, &submission).await);
        }
        outcome
    })
}

/// For a series that cannot be put together. It gets its answer at once, and no ticket.
pub(super) async fn leave_uncovered(
    app: &App,
    mut submission: Submission,
    why: &str,
) -> Result<Submission> {
    let text = paragraph(&format!(
        "\"{}\" is not covered, and nothing was built: {why}. Submit a branch that has them all, or name a base that has the prerequisites.",
        submission.title
    ));
    let conclusion =
        Conclusion { outcome: SubmissionOutcome::NotCovered, text, json: json!({ "reason": why }) };
    let key = digest::of_value(&(&submission.source, &submission.answer_to, why));
    submission.id = match app.store.latest_submission(&submission.line, &key).await? {
        Some(earlier) => earlier.id,
        None => app.store.add_submission(&key, &submission).await?,
    };
    let answer =
        Notification::Submission { submission: &submission, conclusion: &conclusion, tested: &[] };
    app.notifier().notify(answer).await?;
    app.store.conclude(submission.id, &conclusion).await?;
    Ok(Submission { conclusion: Some(conclusion), ..submission })
}

/// Safe to repeat, also from two processes.
fn conclude<'a>(app: &'a App, submission: &'a Submission) -> BoxFuture<'a, Result<()>> {
    Box::pin(async move {
        let tickets = app.store.tickets_of(submission).await?;
        if submission.conclusion.is_some()
            || tickets.is_empty()
            || tickets.iter().any(|it| it.outcome.is_none())
        {
            return Ok(());
        }
        let mut all = Vec::new();
        for ticket in &tickets {
            all.extend(tested_by(app, submission, ticket).await?);
        }
        let conclusion = match (&submission.aim, all.first()) {
            (Aim::Fix { finding, good, bad }, Some(tested)) => {
                retest(submission, &app.store.finding(*finding).await?.finding, [good, bad], tested)
            }
            (Aim::Rerun { finding, variation }, Some(tested)) => {
                rerun(submission, &app.store.finding(*finding).await?.finding, variation, tested)
            }
            _ => review(submission, &all),
        };
        if conclusion.outcome != SubmissionOutcome::Superseded {
            let answer =
                Notification::Submission { submission, conclusion: &conclusion, tested: &all };
            app.notifier().notify(answer).await?;
        }
        app.store.conclude(submission.id, &conclusion).await?;
        for tested in &all {
            app.artifacts().clear_sandboxes(&tested.request).await?;
        }
        Ok(())
    })
}

async fn tested_by(app: &App, submission: &Submission, ticket: &Ticket) -> Result<Option<Tested>> {
    let (mut first, mut answers) = (None, Vec::new());
    for row in app.store.requests_of(ticket.id).await? {
        let request = app.store.request(row.id).await?;
        if row.state == RequestState::Finished {
            answers.push((request.clone(), answer_of(&request, &app.store.facts(row.id).await?)));
        }
        // After a change of the lab's settings, the latest of them has the kernels.
        let is_whole = |first: &Request| first.ends() == request.ends();
        if first
            .as_ref()
            .is_none_or(|it| is_whole(it) && matches!(request.question, Question::Bisect { .. }))
        {
            first = Some(request);
        }
    }
    let Some(request) = first else {
        return Ok(None);
    };
    let stop = stop_of(ticket, submission.channel.has_link());
    // Anybody may read such an answer, and a machine's errors name the lab's hosts and paths.
    let gaps = answers.iter_mut().flat_map(|it| &mut it.1.comparison.gaps);
    for gap in gaps.filter(|it| submission.channel.has_link() && !it.reason.starts_with("crashed"))
    {
        gap.reason = format!("it gave no result, and {}", Audience::WITHHELD);
    }
    let (uncompiled, unrun) = Default::default();
    let mut tested = Tested { request, answers, uncompiled, unrun, is_same_code: false, stop };
    if tested.bisection().is_some_and(|it| it.twin.is_some() || !it.comparison.results.is_empty()) {
        tested.uncompiled = app.artifacts().uncompiled(&tested.request).await?;
        let (base, head) = (&submission.base.commit, &submission.head);
        let code = app.artifacts().code_change(&tested.request, base, head).await;
        tested.is_same_code = code == Ok(CodeChange::Same);
        if let Some(answer) = tested.bisection() {
            tested.unrun = app.artifacts().unrun(&tested.request, &answer.attribution).await?;
        }
    }
    Ok(Some(tested))
}

/// Why the ticket has ended before it was done.
fn stop_of(ticket: &Ticket, is_public: bool) -> Option<(SubmissionOutcome, String)> {
    use SubmissionOutcome::{Cancelled, Failed, Superseded};
    let (outcome, why) = match (ticket.outcome, &ticket.notes.failure) {
        (Some(TicketOutcome::Done), _) => return None,
        (Some(TicketOutcome::Superseded), _) => (Superseded, "It was not finished."),
        (Some(TicketOutcome::Cancelled), _) => (Cancelled, "The test was cancelled."),
        (_, Some(error)) if error.code == Code::BadInput && !is_public => {
            let (problem, _) = error.parts();
            return Some((Failed, format!("It cannot be tested here: {problem}")));
        }
        _ => {
            (Failed, "The lab kept failing, which says nothing of the code. Its log has the cause.")
        }
    };
    Some((outcome, why.to_owned()))
}

/// For `submit`, `status` and HTTP alike. `text` is for people.
pub async fn submission_json(app: &App, submission: &Submission) -> Result<Value> {
    let Submission { title, base, head, commits, conclusion, .. } = submission;
    let requests = requests_of(app, submission).await?;
    let mut json = conclusion.as_ref().map_or_else(|| json!({}), |it| it.json.clone());
    let (mut queue, mut text) = (Vec::new(), conclusion.as_ref().map(|it| it.text.clone()));
    if conclusion.is_none() {
        let tickets: Vec<TicketId> =
            app.store.tickets_of(submission).await?.iter().map(|ticket| ticket.id).collect();
        queue = app.queries().workload(&Audience::Lab).await?.queue;
        queue.retain(|entry| entry.ticket.is_some_and(|ticket| tickets.contains(&ticket)));
        let guess = if base.is_guessed { "GUESSED: " } else { "" };
        let mut lines = format!(
            "request  {}: {title}, {}\nbase     {}, {guess}{}\n",
            requests.first().copied().unwrap_or_default(),
            format::count(commits.len(), "commit"),
            short_hash(&base.commit),
            base.reason
        );
        lines.extend(
            queue.iter().map(|it| format!("queue    place {} on {}\n", it.position, it.machine)),
        );
        text = Some(lines);
    }
    let places = queue.iter().map(|it| json!({ "machine": it.machine, "position": it.position, "ends_in_seconds": it.ends_in_seconds }));
    let patches = commits.iter().map(|it| json!({ "commit": it.hash, "subject": it.title }));
    let own = json!({
        "submission": submission.id,
        "request": requests.first(),
        "requests": requests,
        "state": if conclusion.is_some() { "finished" } else { "unfinished" },
        "outcome": conclusion.as_ref().map(|it| it.outcome),
        "title": title,
        "base": base.commit,
        "base_guessed": base.is_guessed,
        "head": head,
        "patches": patches.collect::<Vec<_>>(),
        "sandboxed": submission.sandbox.is_some(),
        "queue": places.collect::<Vec<_>>(),
        "text": text,
    });
    for (key, value) in own.as_object().into_iter().flatten() {
        json[key] = value.clone();
    }
    Ok(json)
}
