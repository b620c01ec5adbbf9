//! Between a bisection's phases: the gate that a suspect must pass, and what comes after it.

use super::{
    Comparison, Culprit, Decision, Ends, Facts, Kernel, Scope, Suspect, Target, remainder,
};
use crate::bisect::Graph;
use crate::stats::{Verdict, log_of};
use crate::text::short_hash;

pub fn proceed(facts: &Facts, graph: &Graph, scope: Scope, min_effect_pct: f64) -> Decision {
    let mut comparisons = Vec::new();
    for decision in facts.decisions.iter().rev() {
        match decision {
            Decision::Judge { comparison } => comparisons.insert(0, comparison),
            Decision::Compare { .. } | Decision::Halt { .. } => {}
            Decision::Nominate { target, suspect, undoes } => {
                return try_suspect(facts, target, suspect, undoes.as_ref(), &comparisons);
            }
            Decision::Blame { culprit } => match follow_up(facts, graph, culprit, min_effect_pct) {
                Some(decision) => return decision,
                None => break,
            },
            _ => break,
        }
    }
    let target = remainder::next_target(facts, scope, min_effect_pct);
    target.map_or(Decision::Finish, |target| Decision::Search { target })
}

/// `comparisons` are those made so far, one for each of the suspect's bases in turn.
fn try_suspect(
    facts: &Facts,
    target: &Target,
    suspect: &Suspect,
    undoes: Option<&String>,
    comparisons: &[&Comparison],
) -> Decision {
    let clear = |acquitted: bool, reason: String| match undoes {
        // A revert that cannot be shown idle leaves too much doubt for a blame.
        Some(commit) if !acquitted => {
            Decision::Undo { commit: commit.clone(), by: suspect.head.clone() }
        }
        _ => {
            Decision::Clear { target: target.clone(), suspect: suspect.clone(), acquitted, reason }
        }
    };
    let image = |commit: &String| facts.built.get(commit).map(|built| &built.image);
    let is_twin = |base: &&String| image(base).is_some() && image(base) == image(&suspect.head);
    if let Some(twin) = suspect.bases.iter().find(is_twin) {
        return clear(true, format!("its image is identical to that of {}", short_hash(twin)));
    }
    let Some(at_ends) = facts.ends_compared().and_then(|ends| target.among(&ends.results)) else {
        return clear(false, "the ends were not compared".to_owned());
    };

    let ends_change_pct = at_ends.judgement.change_pct;
    let direction =
        if undoes.is_some() { -ends_change_pct } else { remainder::unexplained(facts, at_ends) };
    for (comparison, base) in comparisons.iter().zip(&suspect.bases) {
        let judgement = target.among(&comparison.results).map(|result| &result.judgement);
        if !judgement
            .is_some_and(|found| found.verdict.is_change() && found.change_pct * direction > 0.0)
        {
            let verdict = judgement.map_or(Verdict::Inconclusive, |found| found.verdict);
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
    let culprit =
        Culprit { suspect: suspect.clone(), result: result.clone(), others, ends_change_pct };
    Decision::Blame { culprit: Box::new(culprit) }
}

/// A commit that was slower than its parent does not explain the head if it was undone since.
fn follow_up(
    facts: &Facts,
    graph: &Graph,
    latest: &Culprit,
    min_effect_pct: f64,
) -> Option<Decision> {
    let (target, head) = (Target::of(&latest.result), &latest.suspect.head);
    let contains = |newer: &str, older: &str| {
        graph
            .find(newer)
            .zip(graph.find(older))
            .is_some_and(|(newer, older)| graph.contained_in(newer)[older])
    };
    if latest.offsets() {
        let (undone, _) = remainder::known_causes(facts, &target).find(|(suspect, result)| {
            let net =
                log_of(result.judgement.change_pct) + log_of(latest.result.judgement.change_pct);
            let doubt = remainder::doubt([*result, &latest.result]).max(log_of(min_effect_pct));
            net.abs() < doubt && contains(head, &suspect.head) && !facts.is_undone(&suspect.head)
        })?;
        return Some(Decision::Undo { commit: undone.head.clone(), by: head.clone() });
    }
    // The patch may only have moved to another file, so its revert is measured too.
    let revert = facts.revert.clone()?;
    let mut parents =
        graph.parents_of(graph.find(&revert)?).iter().map(|&parent| graph.hash(parent));
    let bases = vec![parents.find(|parent| contains(parent, head))?.to_owned()];
    let suspect = Suspect { head: revert.clone(), bases, candidates: vec![revert] };
    Some(Decision::Nominate { target, suspect, undoes: Some(head.clone()) })
}
