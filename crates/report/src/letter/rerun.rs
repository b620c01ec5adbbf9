//! The answer to `#slowhound rerun`: a finding's two kernels in other circumstances.

use serde_json::json;
use slowhound_model::finding::Finding;
use slowhound_model::request::{Comparison, MetricResult};
use slowhound_model::submission::{Conclusion, Submission, SubmissionOutcome};
use slowhound_model::text::prose::{field, item, joined, paragraph};
use slowhound_model::text::{format, short_hash};
use slowhound_model::variation::Variation;
use slowhound_stats::Verdict;

use super::evidence::{and_more, change_with_interval};
use super::tested::{Tested, failure_text};

const MAX_RESULTS: usize = 6;

pub fn rerun(
    submission: &Submission,
    finding: &Finding,
    variation: &Variation,
    tested: &Tested,
) -> Conclusion {
    use SubmissionOutcome::{Failed, Improvement, Inconclusive, NotCovered, Regression, Unchanged};
    let (base, head, nothing) = (&submission.base.commit, &submission.head, Comparison::default());
    let Comparison { results, gaps, .. } = tested.comparison(base, head).unwrap_or(&nothing);
    let has = |verdict| results.iter().any(|it| it.judgement.verdict == verdict);
    let kernels = [("The kernel before", base), ("The kernel after", head)].into_iter();
    let failure =
        kernels.filter_map(|(whose, it)| Some(failure_text(whose, tested.failure_of(it)?))).next();
    let how = Some(variation.to_string()).filter(|it| !it.is_empty());
    let how = how.map_or("As it was".to_owned(), |it| format!("With {it}"));
    let says = |words: &str| paragraph(&format!("{how}, {words}."));
    let (outcome, opening) = match (&tested.stop, failure) {
        (Some((outcome, reason)), _) => (*outcome, paragraph(reason)),
        (_, Some(failure)) => (Failed, says("it could not be measured") + &failure),
        _ if results.is_empty() => (NotCovered, says("the case gave no result")),
        _ if has(Verdict::Regression) => (Regression, says("the result gets worse")),
        _ if has(Verdict::Inconclusive) => {
            (Inconclusive, says("the noise hides whether the result changes"))
        }
        _ if has(Verdict::Improvement) => (Improvement, says("the result gets better")),
        _ => (Unchanged, says("the result does not change")),
    };
    let figures = |MetricResult { case, metric, unit, better, judgement }: &MetricResult| {
        paragraph(&format!("{metric} in {case} (medians; {} is better):", better.word()))
            + &field("before", &format!("{} {unit}", format::value(judgement.base)))
            + &field("after", &format!("{} {unit}", format::value(judgement.head)))
            + &field(
                "change",
                &format!("{}, {} boots", change_with_interval(judgement), judgement.boots),
            )
    };
    let reported = finding.shown.result().map(|it| {
        let (change, machine) = (change_with_interval(&it.judgement), &finding.machine.name);
        paragraph(&format!(
            "The report had {change} for {} in {} on {machine}.",
            it.metric, it.case
        ))
    });
    let mut sections = vec![opening];
    sections.extend(results.iter().take(MAX_RESULTS).map(figures));
    sections.extend([
        and_more(results.len(), MAX_RESULTS),
        gaps.iter().map(|gap| item(&format!("{}: {}", gap.case, gap.reason))).collect(),
        reported.unwrap_or_default(),
        paragraph("What was measured:")
            + &field("before", short_hash(base))
            + &field("after", short_hash(head))
            + &tested.setting(),
        tested.request.machine.caveat().map(paragraph).unwrap_or_default(),
    ]);
    Conclusion {
        outcome,
        text: joined(&sections),
        json: json!({ "results": results, "not_covered": gaps }),
    }
}
