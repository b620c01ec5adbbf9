//! The answer to `#slowhound test`: good, bad and fixed, side by side.

use serde_json::json;
use slowhound_model::finding::{Finding, share_of};
use slowhound_model::request::{CONFIRMING_PAIRS, MetricResult, Target};
use slowhound_model::submission::{Conclusion, Submission, SubmissionOutcome};
use slowhound_model::text::prose::{field, item, joined, paragraph, table};
use slowhound_model::text::table::Table;
use slowhound_model::text::{format, short_hash};
use slowhound_stats::{CommitId, Verdict};

use super::evidence::change_with_interval;
use super::tested::{Tested, failure_text, what_was_built};

const MAX_COMMITS_NAMED: usize = 10;

const WITHOUT_CULPRIT: &str = "The base of this kernel does not have the culprit, so this test \
    cannot say that these commits fix it.";

const APART: &str = "The bad kernel is not the culprit itself, so other commits may have a share in \
    how it differs from the good one.";

/// `good` is the culprit's parent, and `bad` has the culprit without the fix.
pub fn retest(
    submission: &Submission,
    finding: &Finding,
    [good, bad]: [&CommitId; 2],
    tested: &Tested,
) -> Conclusion {
    let (fixed, original) = (&submission.head, finding.shown.result());
    let against = |base| Target::of(original?).among(&tested.comparison(base, fixed)?.results);
    let failures =
        [("The kernel under test", fixed), ("The bad kernel", bad), ("The good kernel", good)];
    let failure = failures.into_iter().find_map(|(whose, commit)| {
        Some((commit, failure_text(whose, tested.failure_of(commit)?)))
    });
    let mut json = json!({ "recovered_pct": null });
    let results = original.zip(against(bad).zip(against(good)));
    let (outcome, verdict) = match (&tested.stop, failure, results) {
        (Some((outcome, reason)), ..) => (*outcome, paragraph(reason)),
        (None, _, Some((original, (gain, left)))) => {
            let own = share_of(&gain.judgement, &original.judgement);
            let share = own.map(|share| finding.recovered_pct(share) / 100.0);
            json = json!({ "recovered_pct": share.map(|it| 100.0 * it), "good": left.judgement.base, "bad": gain.judgement.base, "fixed": gain.judgement.head });
            let least = tested.request.limits.min_effect_pct;
            let is_whole = own.is_some_and(|share| finding.is_recovered(1.0 + share, least));
            let (outcome, mut words) = judged(share, is_whole, gain.judgement.verdict);
            if submission.base.commit == good {
                words += " It is built on the culprit's parent, so it counts as a new version of the culprit.";
            } else if submission.base.commit != bad {
                words = format!(
                    "{WITHOUT_CULPRIT} It takes back {:.0}% of the loss.",
                    100.0 * share.unwrap_or(0.0)
                );
            }
            (outcome, paragraph(&words) + &side_by_side([good, bad, fixed], gain, left))
        }
        (None, Some((commit, text)), None) if commit == fixed => (SubmissionOutcome::Broken, text),
        (None, Some((_, text)), None) => (SubmissionOutcome::Failed, text),
        (None, None, None) if original.is_none() => (
            SubmissionOutcome::Improvement,
            paragraph(&format!(
                "With it, the kernel builds, and ran the cases in {CONFIRMING_PAIRS} boots without a failure."
            )),
        ),
        (None, None, None) => {
            (SubmissionOutcome::NotCovered, paragraph("The finding's case gave no result with it."))
        }
    };
    let commits = submission.commits.iter().take(MAX_COMMITS_NAMED);
    let commits: String =
        commits.map(|it| item(&format!("{} (\"{}\")", short_hash(&it.hash), it.title))).collect();
    let is_apart = bad != finding.shown.suspect().head && original.is_some();
    let caveats = [is_apart.then_some(APART), original.and(tested.request.machine.caveat())];
    let sections = [
        verdict,
        paragraph("What was built:") + &what_was_built(submission) + &tested.setting() + &commits,
        caveats.into_iter().flatten().map(paragraph).collect(),
    ];
    Conclusion { outcome, text: joined(&sections), json }
}

fn judged(share: Option<f64>, is_whole: bool, verdict: Verdict) -> (SubmissionOutcome, String) {
    use SubmissionOutcome::{Improvement, Inconclusive, Regression, Unchanged};
    let recovers = format!("it recovers {:.0}% of the loss", 100.0 * share.unwrap_or(0.0));
    match verdict {
        Verdict::Inconclusive => (Inconclusive, "The noise hides whether this helps.".into()),
        Verdict::Unchanged => (Unchanged, "This does not help: it recovers 0% of the loss.".into()),
        Verdict::Regression => {
            (Regression, "This makes it worse: it recovers none of the loss.".into())
        }
        Verdict::Improvement if is_whole => (Improvement, format!("This fixes it: {recovers}.")),
        Verdict::Improvement => (Improvement, format!("This helps in part: {recovers}.")),
    }
}

/// `gain` is fixed against bad, and `left` fixed against good.
fn side_by_side(commits: [&CommitId; 3], gain: &MetricResult, left: &MetricResult) -> String {
    let mut rows = Table::new(&["", ">good", ">bad", ">fixed"]);
    let [good, bad, fixed] = commits.map(short_hash);
    rows.row(&["commit", good, bad, fixed]);
    let [good, bad, fixed] =
        [left.judgement.base, gain.judgement.base, gain.judgement.head].map(format::value);
    rows.row(&[&gain.unit, &good, &bad, &fixed]);
    let line = |result: &MetricResult| {
        format!("{}, {} boots", change_with_interval(&result.judgement), result.judgement.boots)
    };
    let MetricResult { metric, case, better, .. } = gain;
    paragraph(&format!("{metric} in {case} (medians; {} is better):", better.word()))
        + &table(&rows)
        + "\n"
        + &field("vs bad", &line(gain))
        + &field("vs good", &line(left))
}
