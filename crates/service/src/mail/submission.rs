//! The answer to a submission, and the reports on its patches.

use slowhound_model::error::Result;
use slowhound_model::submission::{Conclusion, Submission};
use slowhound_report::letter::{Letter, Tested};
use slowhound_store::Topic;

use super::Mailer;
use super::{report, write};

/// The answer goes under the cover letter, and each report under its patch.
pub(super) async fn answer_submission(
    mailer: Mailer<'_>,
    submission: &Submission,
    conclusion: &Conclusion,
    all: &[Tested],
) -> Result<()> {
    let Some(addressee) = &submission.answer_to else { return Ok(()) };
    let findings = mailer.store.followed_findings().await?;
    for stored in findings.iter().filter(|it| !it.lifecycle.is_owners_word) {
        let own = stored.sightings().find(|seen| seen.submission == Some(submission.id));
        let Some(finding) = own.filter(|it| !it.is_incidental()) else { continue };
        let Some(commit) = finding.commit() else { continue };
        let patch = submission.commits.iter().find(|it| it.hash == commit.hash);
        let mut under_patch = addressee.clone();
        if let Some((subject, thread)) = patch.and_then(|it| it.mail.clone())
            && !addressee.thread.is_empty()
        {
            (under_patch.subject, under_patch.thread) = (Some(subject), thread);
        }
        report::report_to_submitter(mailer, stored, finding, &under_patch).await?;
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
    let key = format!("submission {}", submission.id);
    let topic = Topic::new(key, submission.finding(), None);
    write::answer(mailer, &topic, addressee, letter, is_unconfirmed).await
}
