//! Bisectors that halve the candidates as `git bisect` does, and never look back.

use std::collections::HashMap;

use slowhound_stats::median;

use crate::scenario::{Outcome, Problem};

/// The choices for a fixed number of boots. The last makes about 600 in all.
pub const FIXED_BOOTS: [usize; 9] = [1, 2, 3, 5, 8, 13, 20, 32, 50];

/// The commits that are left, and the last good commit that was tried.
fn halve(
    problem: &mut Problem,
    mut is_bad: impl FnMut(&mut Problem, usize) -> bool,
) -> (Vec<usize>, usize) {
    let graph = problem.scenario.graph;
    let (mut left, mut skipped, mut good): (Vec<usize>, Vec<usize>, usize) =
        (graph.candidates().collect(), Vec::new(), 0);
    loop {
        let mut weights = vec![0.0; graph.size()];
        left.iter().for_each(|&commit| weights[commit] = 1.0);
        let (below, all) = (graph.contained_weights(weights.into_iter()), left.len() as f64);
        let worth = |commit: usize| below[commit].min(all - below[commit]) as usize;
        let probes = left.iter().copied().filter(|&it| worth(it) > 0 && !skipped.contains(&it));
        let Some(probe) = probes.max_by_key(|&commit| worth(commit)) else {
            return (left, good);
        };
        if !problem.build(probe) {
            skipped.push(probe);
            continue;
        }
        let is_bad = is_bad(problem, probe);
        let mut is_inside = vec![false; graph.size()];
        graph.contained_in(probe).for_each(|run| is_inside[run].fill(true));
        left.retain(|&commit| is_inside[commit] == is_bad);
        good = if is_bad { good } else { probe };
    }
}

/// A commit is bad if its median is nearer to the bad end's.
pub fn fixed(mut problem: Problem, boots: usize) -> Outcome {
    let middle =
        [0, problem.tip()].map(|end| median(problem.boots(end, boots))).iter().sum::<f64>() / 2.0;
    let (left, _) =
        halve(&mut problem, |problem, commit| median(problem.boots(commit, boots)) > middle);
    problem.outcome(&[left])
}

/// Wald's test at each step, the bad end first. It is told the true step and noise, takes the
/// good level from the earlier boots, and lets no one boot decide.
pub fn sequential(mut problem: Problem) -> Outcome {
    const MAX_BOOTS: usize = 60;
    let enough = 1000_f64.ln();
    let (step, good, tip) = (problem.step(), median(problem.earlier.clone()), problem.tip());
    let is_bad = |problem: &mut Problem, commit: usize| {
        let mut log_odds: f64 = 0.0;
        for _ in 0..MAX_BOOTS {
            let ratio = step * (problem.boots(commit, 1)[0] - good - step / 2.0);
            log_odds += ratio.clamp(-enough / 2.0, enough / 2.0);
            if log_odds.abs() >= enough {
                break;
            }
        }
        log_odds > 0.0
    };
    problem.build(0);
    let named = is_bad(&mut problem, tip).then(|| halve(&mut problem, is_bad).0);
    problem.outcome(named.as_slice())
}

/// LKP's rule for a change that it would bisect. Its median is the upper one.
pub fn is_distant(low: &[f64], high: &[f64]) -> bool {
    let ([_, low_median, low_max], [high_min, high_median, _]) = (spread(low), spread(high));
    high_min - low_max > (high_median - low_median) / 2.0 && high_min > low_max
}

/// LKP's rule for a change that it shows.
pub fn stands_out(low: &[f64], high: &[f64]) -> bool {
    let ([_, low_median, low_max], [high_min, high_median, _]) = (spread(low), spread(high));
    high_min > low_median && high_median > low_max
}

fn spread(values: &[f64]) -> [f64; 3] {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    [sorted[0], sorted[sorted.len() / 2], sorted[sorted.len() - 1]]
}

/// Its own bisector is not public. This one takes three boots a commit and goes by the nearer
/// median, as if the alert had passed its rule, and names a commit if the rule sets it apart from
/// the last good one.
pub fn lkp(mut problem: Problem) -> Outcome {
    let mut samples: HashMap<usize, Vec<f64>> =
        [0, problem.tip()].map(|end| (end, problem.boots(end, 3))).into();
    let middle = samples.values().map(|boots| median(boots.clone())).sum::<f64>() / 2.0;
    let (left, good) = halve(&mut problem, |problem, commit| {
        median(samples.entry(commit).or_insert_with(|| problem.boots(commit, 3)).clone()) > middle
    });
    let is_named = is_distant(&samples[&good], &samples[&left[left.len() - 1]]);
    problem.outcome(is_named.then_some(left).as_slice())
}
