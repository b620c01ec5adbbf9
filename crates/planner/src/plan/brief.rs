//! On a counted machine, two pairs mostly leave no doubt of what has changed between the ends. A
//! search then starts without their verdicts, since a blame rests on other pairs anyway. The ends
//! are compared in full only if culprits do not account for it all.

use slowhound_model::request::{Comparison, Facts, MetricResult, Question, Request};

pub const PAIRS: usize = 2;

/// A result leaves no doubt if its change, or else `min_effect`, is this many times the noise.
const BEYOND_DOUBT: f64 = 5.0;

/// Where a person has asked, the ends' verdicts are part of the answer.
fn is_allowed(request: &Request, facts: &Facts) -> bool {
    let is_the_labs_own = request.origin.is_some() || request.scouts_for.is_some();
    matches!(request.question, Question::Bisect { alert: None, .. })
        && request.machine.counted
        && is_the_labs_own
        && !facts.has_compared_twice()
}

pub fn shows_change(request: &Request, result: &MetricResult) -> bool {
    result.judgement.is_large(request.limits.min_effect_pct)
}

pub fn leaves_no_doubt(request: &Request, MetricResult { judgement, .. }: &MetricResult) -> bool {
    judgement.change_pct.abs().max(judgement.least_pct(request.limits.min_effect_pct))
        >= BEYOND_DOUBT * judgement.noise_pct
}

/// Whether these results of the ends are enough for now. One that is in some doubt does not hold
/// up the search for a plain one, whose culprit will mostly explain both.
pub fn will_do(request: &Request, facts: &Facts, results: &[MetricResult]) -> bool {
    let can_wait = |result: &MetricResult| {
        let least = result.judgement.least_pct(request.limits.min_effect_pct);
        let is_quiet = result.judgement.noise_pct <= least;
        result.judgement.boots == 2 * PAIRS && (is_quiet || leaves_no_doubt(request, result))
    };
    is_allowed(request, facts)
        && results.iter().all(can_wait)
        && results
            .iter()
            .any(|result| shows_change(request, result) && leaves_no_doubt(request, result))
}

/// The ends' comparison, if it has been only brief.
pub fn comparison<'a>(request: &Request, facts: &'a Facts) -> Option<&'a Comparison> {
    facts.ends_compared().filter(|ends| will_do(request, facts, &ends.results))
}
