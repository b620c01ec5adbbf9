//! Once all of a submission's tickets are closed, gathers what they showed and answers.

use serde_json::{Value, json};
use slowhound_model::digest;
use slowhound_model::error::{Code, Result};
use slowhound_model::request::{CodeChange, Question};
use slowhound_model::submission::{Addressee, Aim, Conclusion, Submission, SubmissionOutcome};
use slowhound_model::text::prose::paragraph;
use slowhound_model::text::{format, short_hash};
use slowhound_model::ticket::{self, Ticket};
use slowhound_planner::plan::answer_of;
use slowhound_report::letter::{Letter, Tested};
use slowhound_store::{RequestState, Topic};

use crate::mail;
use crate::work::{Audience, Site};

/// The first request on each machine. People know a submission by the first of these.
pub async fn requests_of(site: &Site, submission: &Submission) -> Result<Vec<i64>> {
    let mut requests = Vec::new();
    for ticket in site.store.tickets_of(submission).await? {
        requests.extend(site.store.requests_of(ticket.id).await?.first().map(|row| row.id));
    }
    Ok(requests)
}

/// With its conclusion, if that is due. None for a request of another kind.
pub async fn submission_behind(site: &Site, request: i64) -> Result<Option<Submission>> {
    let Some(id) = site.store.request(request).await?.submission else {
        return Ok(None);
    };
    conclude(site, &site.store.submission(id).await?).await?;
    site.store.submission(id).await.map(Some)
}

pub async fn answer_finished(site: &Site) -> Result<()> {
    let mut outcome = Ok(());
    for submission in site.store.open_submissions().await? {
        outcome = outcome.and(conclude(site, &submission).await);
    }
    outcome
}

/// For a series that cannot be put together. It gets its answer at once, and no ticket.
pub(super) async fn leave_uncovered(
    site: &Site,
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
    submission.id = match site.store.latest_submission(&submission.line, &key).await? {
        Some(earlier) => earlier.id,
        None => site.store.add_submission(&key, &submission).await?,
    };
    if let Some(addressee) = &submission.answer_to {
        write_mails(site, &submission, addressee, &conclusion, &[]).await?;
    }
    site.store.conclude(submission.id, &conclusion).await?;
    Ok(Submission { conclusion: Some(conclusion), ..submission })
}

/// Safe to repeat, also from two processes.
async fn conclude(site: &Site, submission: &Submission) -> Result<()> {
    let tickets = site.store.tickets_of(submission).await?;
    if submission.conclusion.is_some()
        || tickets.is_empty()
        || tickets.iter().any(|it| it.outcome.is_none())
    {
        return Ok(());
    }
    let mut all = Vec::new();
    for ticket in &tickets {
        all.extend(tested_by(site, submission, ticket).await?);
    }
    let conclusion = match (&submission.aim, all.first()) {
        (Aim::Fix { finding, good, bad }, Some(tested)) => slowhound_report::letter::retest(
            submission,
            &site.store.finding(*finding).await?.finding,
            [good, bad],
            tested,
        ),
        _ => slowhound_report::letter::review(submission, &all),
    };
    if let Some(addressee) = submission
        .answer_to
        .as_ref()
        .filter(|_| conclusion.outcome != SubmissionOutcome::Superseded)
    {
        write_mails(site, submission, addressee, &conclusion, &all).await?;
    }
    site.store.conclude(submission.id, &conclusion).await?;
    for tested in &all {
        site.clear_sandboxes(&tested.request).await?;
    }
    Ok(())
}

async fn tested_by(
    site: &Site,
    submission: &Submission,
    ticket: &Ticket,
) -> Result<Option<Tested>> {
    let (mut first, mut answers) = (None, Vec::new());
    for row in site.store.requests_of(ticket.id).await? {
        let request = site.store.request(row.id).await?;
        if row.state == RequestState::Finished {
            answers.push((request.clone(), answer_of(&request, &site.store.facts(row.id).await?)));
        }
        // After a change of the lab's settings, the latest of them has the kernels.
        if first.is_none() || matches!(request.question, Question::Bisect { .. }) {
            first = Some(request);
        }
    }
    let Some(request) = first else {
        return Ok(None);
    };
    let stop = match (ticket.outcome, &ticket.notes.failure) {
        (Some(ticket::TicketOutcome::Done), _) => None,
        (Some(ticket::TicketOutcome::Superseded), _) => {
            Some((SubmissionOutcome::Superseded, "It was not finished.".to_owned()))
        }
        (Some(ticket::TicketOutcome::Cancelled), _) => {
            Some((SubmissionOutcome::Cancelled, "The lab's owner cancelled the test.".to_owned()))
        }
        (_, Some(error)) if error.code == Code::BadInput => Some((
            SubmissionOutcome::Failed,
            format!(
                "It cannot be tested here: {}",
                error.message.split("\nhint: ").next().unwrap_or_default()
            ),
        )),
        _ => Some((
            SubmissionOutcome::Failed,
            "The lab kept failing, which says nothing of the code. Its log has the cause."
                .to_owned(),
        )),
    };
    let mut tested =
        Tested { request, answers, uncompiled: Default::default(), is_same_code: false, stop };
    if tested.bisection().is_some_and(|it| it.twin.is_some() || !it.comparison.results.is_empty()) {
        tested.uncompiled = site.uncompiled(&tested.request).await?;
        let code =
            site.code_change(&tested.request, &submission.base.commit, &submission.head).await;
        tested.is_same_code = code == Ok(CodeChange::Same);
    }
    Ok(Some(tested))
}

/// The answer goes under the cover letter, and each report under its patch.
async fn write_mails(
    site: &Site,
    submission: &Submission,
    addressee: &Addressee,
    conclusion: &Conclusion,
    all: &[Tested],
) -> Result<()> {
    for stored in site.store.followed_findings().await?.iter().filter(|it| !it.life.is_owners_word)
    {
        let Some(finding) = stored.sightings().find(|seen| seen.submission == Some(submission.id))
        else {
            continue;
        };
        let Some(commit) = finding.commit().filter(|_| !finding.is_incidental()) else {
            continue;
        };
        let mail = submission
            .commits
            .iter()
            .find(|it| it.hash == commit.hash)
            .and_then(|it| it.mail.clone());
        let under_patch = match mail.filter(|_| !addressee.thread.is_empty()) {
            Some((subject, thread)) => {
                Addressee { subject: Some(subject), thread, ..addressee.clone() }
            }
            None => addressee.clone(),
        };
        mail::report_to_submitter(site.desk(), stored, finding, &under_patch).await?;
    }
    let changes = |is_emulated: bool| {
        let own = all.iter().filter(move |it| it.is_emulated() == is_emulated);
        let results = own.flat_map(|it| &it.answers).flat_map(|it| &it.1.comparison.results);
        results
            .filter(|it| it.judgement.verdict.is_change())
            .map(|it| (&it.metric, it.judgement.verdict))
    };
    let is_unconfirmed = changes(true).any(|emulated| changes(false).all(|real| real != emulated));
    let letter = match &addressee.subject {
        Some(subject) => Letter::in_reply_to(subject, conclusion.text.clone()),
        None => Letter::new(
            &format!("[slowhound] {}: {}", submission.title, conclusion.outcome.word()),
            std::slice::from_ref(&conclusion.text),
        ),
    };
    let topic = Topic {
        key: format!("submission {}", submission.id),
        finding: submission.finding(),
        tree: None,
    };
    mail::answer(site.desk(), &topic, addressee, letter, is_unconfirmed).await
}

/// For `submit`, `status` and HTTP alike. `text` is for people.
pub async fn view(site: &Site, submission: &Submission) -> Result<Value> {
    let Submission { title, base, head, commits, conclusion, .. } = submission;
    let requests = requests_of(site, submission).await?;
    let mut json = conclusion.as_ref().map_or_else(|| json!({}), |it| it.json.clone());
    let (mut queue, mut text) = (Vec::new(), conclusion.as_ref().map(|it| it.text.clone()));
    if conclusion.is_none() {
        let tickets: Vec<i64> =
            site.store.tickets_of(submission).await?.iter().map(|ticket| ticket.id).collect();
        queue = site.workload(&Audience::Lab).await?.queue;
        queue.retain(|entry| entry.ticket.is_some_and(|ticket| tickets.contains(&ticket)));
        let guess = if base.is_guessed { "GUESSED: " } else { "" };
        let mut lines = format!(
            "request  {}: {title}, {}\nbase     {}, {guess}{}\n",
            requests.first().unwrap_or(&0),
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
