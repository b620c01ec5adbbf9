//! What the culprits so far leave unexplained, and which metric to search next.

use std::collections::BTreeSet;

use super::{Decision, Facts, MetricResult, Scope, Suspect, Target};
use crate::stats::{Verdict, log_of};

/// Each trial can wrongly pass with a chance of 1%, so their number bounds the chance of a
/// wrong blame.
const TRIALS_PER_CASE: usize = 3;

/// Between two releases, every metric may have several culprits. This bounds the bill.
const MOST_SEARCHES: usize = 12;

/// Culprits that overshoot the ends' change by less than this share of it are taken as they are.
const OVERSHOOT: f64 = 0.25;

/// The commits that were shown to move the metric, each once, with its effect. One whose effect
/// on it was left open is not among them: a search of its own will settle that.
pub fn known_causes<'a>(
    facts: &'a Facts,
    target: &Target,
) -> impl Iterator<Item = (&'a Suspect, &'a MetricResult)> {
    let mut seen = BTreeSet::new();
    let effects = facts
        .culprits()
        .filter_map(|culprit| Some((&culprit.suspect, target.among(culprit.results())?)));
    effects.filter(move |(suspect, result)| {
        result.judgement.verdict.is_change() && seen.insert(&suspect.head)
    })
}

/// The part of a change between the ends that no commit accounts for, as a log ratio.
pub fn unexplained(facts: &Facts, at_ends: &MetricResult) -> f64 {
    let change = |result: &MetricResult| log_of(result.judgement.change_pct);
    change(at_ends)
        - known_causes(facts, &Target::of(at_ends)).map(|cause| change(cause.1)).sum::<f64>()
}

/// Three standard errors of a sum of these changes, as a log ratio.
pub fn doubt<'a>(results: impl IntoIterator<Item = &'a MetricResult>) -> f64 {
    // Of the difference of two medians, each over half of the boots.
    let variance = |MetricResult { judgement, .. }: &MetricResult| {
        std::f64::consts::TAU * log_of(judgement.noise_pct).powi(2) / judgement.boots as f64
    };
    3.0 * results.into_iter().map(variance).sum::<f64>().sqrt()
}

/// Whether more is left than noise could make up. Too much explained counts as well: something
/// has then taken part of it back, and may hide the real culprit.
fn is_worth_a_search(facts: &Facts, at_ends: &MetricResult, min_effect_pct: f64) -> bool {
    let parts: Vec<&MetricResult> =
        known_causes(facts, &Target::of(at_ends)).map(|cause| cause.1).collect();
    if parts.is_empty() {
        return true;
    }
    let (whole, left) = (log_of(at_ends.judgement.change_pct), unexplained(facts, at_ends));
    let least = doubt(parts.into_iter().chain([at_ends])).max(log_of(min_effect_pct));
    let overshoots = left / whole < 0.0;
    left.abs() > if overshoots { least.max(OVERSHOOT * whole.abs()) } else { least }
}

/// The largest unexplained change, regressions first.
pub fn next_target(facts: &Facts, scope: Scope, min_effect_pct: f64) -> Option<Target> {
    let is_search = |decision: &&Decision| matches!(decision, Decision::Search { .. });
    if facts.decisions.iter().filter(is_search).count() >= MOST_SEARCHES {
        return None;
    }
    let results = &facts.ends_compared()?.results;
    let regressed = |result: &MetricResult| result.judgement.verdict == Verdict::Regression;
    let only_regressions = scope == Scope::Worst && results.iter().any(regressed);
    let left = |result: &MetricResult| unexplained(facts, result).abs();
    results
        .iter()
        .filter(|result| result.judgement.verdict.is_change())
        .filter(|result| regressed(result) || !only_regressions)
        .filter(|result| is_worth_a_search(facts, result, min_effect_pct))
        .filter(|result| !is_given_up(facts, &result.case))
        .max_by(|a, b| regressed(a).cmp(&regressed(b)).then(left(a).total_cmp(&left(b))))
        .map(Target::of)
}

/// By case, since the metrics of one case mostly tell the same story.
fn is_given_up(facts: &Facts, case: &str) -> bool {
    let strikes = facts.decisions.iter().map(|decision| match decision {
        Decision::GiveUp { target, .. } if target.case == case => TRIALS_PER_CASE,
        Decision::Clear { target, .. } if target.case == case => 1,
        _ => 0,
    });
    strikes.sum::<usize>() >= TRIALS_PER_CASE
}
