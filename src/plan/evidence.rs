//! From a request's boots to a posterior over its commits.

use super::{Decision, Ends, Facts, Target, remainder};
use crate::bisect::{Graph, Observation, Posterior};
use crate::stats::{log_of, median};

/// Takes out what known culprits did, and scales the rest to the change that is left.
pub fn posterior(facts: &Facts, graph: &Graph, ends: &Ends, target: &Target) -> Posterior {
    let at_ends = facts.ends_compared().and_then(|ends| target.among(&ends.results));
    let (good, step, noise) = at_ends.map_or((1.0, 1.0, 0.0), |result| {
        let judgement = &result.judgement;
        (judgement.base, remainder::unexplained(facts, result), log_of(judgement.noise_pct))
    });
    let noise = noise / step.abs();
    let mut explained = vec![0.0; graph.size()];
    for (suspect, result) in remainder::known_causes(facts, target) {
        let affected =
            graph.find(&suspect.head).into_iter().flat_map(|head| graph.descendants_of(head));
        affected.for_each(|commit| explained[commit] += log_of(result.judgement.change_pct));
    }
    let observations = facts.boots().filter_map(|boot| {
        let value = boot.value(&target.case, &target.metric)?;
        let commit = graph.find(boot.kernel.commit()?)?;
        Some(Observation { commit, level: ((value / good).ln() - explained[commit]) / step })
    });
    let mut observations: Vec<Observation> = observations.collect();
    let good_end = ends.base.commit().and_then(|hash| graph.find(hash));
    measure_from_fork_points(&mut observations, graph, good_end, noise);

    let acquitted = facts.decisions.iter().filter_map(|decision| match decision {
        Decision::Clear { target: of, suspect, acquitted: true, .. } if of == target => {
            Some(suspect)
        }
        _ => None,
    });
    let settled = remainder::known_causes(facts, target).map(|cause| cause.0).chain(acquitted);
    let settled =
        settled.flat_map(|suspect| &suspect.candidates).filter_map(|hash| graph.find(hash));
    Posterior::new(graph, &observations, noise, &settled.collect::<Vec<_>>())
}

/// A side branch that forked before the good end lacks whatever was gained or lost since. It
/// draws the search to its first commit, whose parent is then booted and shows as much.
fn measure_from_fork_points(
    observations: &mut [Observation],
    graph: &Graph,
    good_end: Option<usize>,
    noise: f64,
) {
    const NEGLIGIBLE: f64 = 0.25;
    let offset_of = |fork: usize| {
        let boots = observations.iter().filter(|boot| boot.commit == fork);
        let level = median(boots.clone().map(|boot| boot.level));
        let doubt = 2.0 * noise / (boots.count() as f64).sqrt();
        (level.abs() > doubt.max(NEGLIGIBLE)).then_some((fork, level))
    };
    let forks = (0..graph.candidates().start).filter(|&fork| Some(fork) != good_end);
    let offsets: Vec<(usize, f64)> = forks.filter_map(offset_of).collect();
    for boot in observations.iter_mut().filter(|_| !offsets.is_empty()) {
        let contained = graph.contained_in(boot.commit);
        let own: Vec<f64> =
            offsets.iter().filter(|fork| contained[fork.0]).map(|fork| fork.1).collect();
        if !own.is_empty() && good_end.is_none_or(|good| !contained[good]) {
            boot.level -= median(own);
        }
    }
}
