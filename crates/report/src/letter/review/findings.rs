//! What the machines that tested a submission have found.

use slowhound_model::request::{Comparison, Culprit, MetricResult};
use slowhound_model::submission::Submitted;

use crate::letter::tested::Tested;

pub(super) fn results(tested: &Tested) -> &[MetricResult] {
    tested.bisection().map_or(&[], |answer| &answer.comparison.results)
}

pub(super) fn culprits(tested: &Tested) -> &[Culprit] {
    tested.bisection().map_or(&[], |answer| &answer.culprits)
}

/// The smallest change that none of these could have hidden. None if one has no bound.
pub(super) fn resolution_pct(tested: &Tested) -> Option<f64> {
    let still = results(tested).iter().filter(|it| !it.judgement.verdict.is_change());
    let mut bounds = still.flat_map(|it| it.judgement.interval_pct);
    let widest = bounds.try_fold(tested.request.limits.min_effect_pct, |widest, bound| {
        Some(widest.max(bound?.abs()))
    });
    widest.filter(|_| !results(tested).is_empty())
}

pub(super) fn own_comparison<'a>(tested: &'a Tested, commit: &Submitted) -> Option<&'a Comparison> {
    tested.comparison(&commit.parent, &commit.hash).filter(|_| !tested.is_uncovered(&commit.hash))
}
