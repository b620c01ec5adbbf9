//! The answer to a submission, and the reports on its patches.

use slowhound_model::error::Result;
use slowhound_model::submission::{Addressee, Conclusion, Submission};
use slowhound_report::letter::{Letter, Tested};
use slowhound_store::Topic;

use super::mailer::Mailer;
use super::{report, write};

/// The answer goes under the cover letter, and each report under its patch.
pub(super) async fn answer_submission(
    mailer: Mailer<'_>,
    submission: &Submission,
    addressee: &Addressee,
    conclusion: &Conclusion,
    all: &[Tested],
) -> Result<()> {
    for stored in
        mailer.store.followed_findings().await?.iter().filter(|it| !it.lifecycle.is_owners_word)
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
    let topic = Topic {
        key: format!("submission {}", submission.id),
        finding: submission.finding(),
        tree: None,
    };
    write::answer(mailer, &topic, addressee, letter, is_unconfirmed).await
}
