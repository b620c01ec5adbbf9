//! Between a bisection's phases: the gate that a suspect must pass, and what to search for next.

use super::{
    Comparison, Culprit, Decision, Ends, Facts, Kernel, MetricResult, Scope, Suspect, Target,
};
use crate::stats::{Verdict, log_of};
use crate::text::short_hash;

/// Each trial can wrongly pass with a chance of 1%, so their number bounds the chance of a
/// wrong blame.
const TRIALS_PER_CASE: usize = 3;

/// Between two releases, every metric may have several culprits. This bounds the bill.
const MOST_SEARCHES: usize = 12;

pub fn proceed(facts: &Facts, scope: Scope, min_effect_pct: f64) -> Decision {
    let mut comparisons = Vec::new();
    for decision in facts.decisions.iter().rev() {
        match decision {
            Decision::Judge { comparison } => comparisons.insert(0, comparison),
            Decision::Compare { .. } | Decision::Halt { .. } => {}
            Decision::Nominate { target, suspect } => {
                return try_suspect(facts, target, suspect, &comparisons);
            }
            _ => break,
        }
    }
    next_target(facts, scope, min_effect_pct)
        .map_or(Decision::Finish, |target| Decision::Search { target })
}

/// `comparisons` are those made so far, one for each of the suspect's bases in turn.
fn try_suspect(
    facts: &Facts,
    target: &Target,
    suspect: &Suspect,
    comparisons: &[&Comparison],
) -> Decision {
    let clear = |acquitted: bool, reason: String| Decision::Clear {
        target: target.clone(),
        suspect: suspect.clone(),
        acquitted,
        reason,
    };
    let image = |commit: &String| facts.built.get(commit).map(|built| &built.image);
    let is_twin = |base: &&String| image(base).is_some() && image(base) == image(&suspect.head);
    if let Some(twin) = suspect.bases.iter().find(is_twin) {
        return clear(true, format!("its image is identical to that of {}", short_hash(twin)));
    }

    let verdict_in = |comparison: &Comparison| {
        target.among(&comparison.results).map_or(Verdict::Inconclusive, |r| r.judgement.verdict)
    };
    let expected = facts.ends_compared().map(verdict_in);
    for (comparison, base) in comparisons.iter().zip(&suspect.bases) {
        let verdict = verdict_in(comparison);
        if Some(verdict) != expected {
            let reason =
                format!("fresh pairs against {} say: {}", short_hash(base), verdict.word());
            return clear(verdict != Verdict::Inconclusive, reason);
        }
    }
    if let Some(base) = suspect.bases.get(comparisons.len()) {
        let ends =
            Ends { base: Kernel::Commit(base.clone()), head: Kernel::Commit(suspect.head.clone()) };
        return Decision::Compare { ends, target: Some(target.clone()) };
    }

    let results = comparisons.first().map_or(&[][..], |first| &first.results);
    let Some(result) = target.among(results) else {
        return clear(false, "it has no parent to be compared with".to_owned());
    };
    let others = results.iter().filter(|other| *other != result).cloned().collect();
    let culprit = Culprit { suspect: suspect.clone(), result: result.clone(), others };
    Decision::Blame { culprit }
}

/// The culprits that were shown to move the metric, each once, with its effect. One whose effect
/// on it was left open is not among them: a search of its own will settle that.
pub fn known_causes<'a>(
    facts: &'a Facts,
    target: &Target,
) -> impl Iterator<Item = (&'a Suspect, &'a MetricResult)> {
    let mut seen = std::collections::BTreeSet::new();
    let effects = facts
        .culprits()
        .filter_map(|culprit| Some((&culprit.suspect, target.among(culprit.results())?)));
    effects.filter(move |(suspect, result)| {
        result.judgement.verdict.is_change() && seen.insert(&suspect.head)
    })
}

fn results_of_culprits<'a>(facts: &'a Facts, at_ends: &MetricResult) -> Vec<&'a MetricResult> {
    known_causes(facts, &Target::of(at_ends)).map(|cause| cause.1).collect()
}

/// The part of a change between the ends that no culprit accounts for, as a log ratio.
pub fn unexplained(facts: &Facts, at_ends: &MetricResult) -> f64 {
    let change = |result: &MetricResult| log_of(result.judgement.change_pct);
    change(at_ends) - results_of_culprits(facts, at_ends).into_iter().map(change).sum::<f64>()
}

/// Whether more is left of a change than the noise in its measured parts could make up.
fn has_remainder(facts: &Facts, at_ends: &MetricResult) -> bool {
    let parts = results_of_culprits(facts, at_ends);
    if parts.is_empty() {
        return true;
    }
    let variance = |result: &MetricResult| {
        // Of the difference of two medians, each over half of the boots.
        std::f64::consts::TAU * log_of(result.judgement.noise_pct).powi(2)
            / result.judgement.boots as f64
    };
    let doubt = 3.0 * parts.into_iter().chain([at_ends]).map(variance).sum::<f64>().sqrt();
    let whole = log_of(at_ends.judgement.change_pct);
    let left = unexplained(facts, at_ends) * whole.signum();
    left > doubt
}

/// The largest unexplained change, regressions first.
fn next_target(facts: &Facts, scope: Scope, min_effect_pct: f64) -> Option<Target> {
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
        .filter(|result| left(result) >= log_of(min_effect_pct) && has_remainder(facts, result))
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
