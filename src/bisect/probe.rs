//! Which commit to boot next: the one that tells most per second.

use super::{Graph, Posterior};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Unbuilt,
    Built,
    /// It has given a sample.
    Works,
    Untestable,
}

/// In seconds.
#[derive(Clone, Copy, Debug)]
pub struct Costs {
    pub build: f64,
    pub boot: f64,
}

/// The chance that a commit works when its nearest tried neighbours both did not.
const CHANCE_AMID_BROKEN: f64 = 0.15;

/// After this many untestable commits, a broken stretch is no longer searched for a gap.
const MOST_UNTESTABLE: usize = 24;

/// None if no testable commit would tell anything.
pub fn best_probe(
    graph: &Graph,
    posterior: &Posterior,
    standings: &[Standing],
    costs: Costs,
) -> Option<usize> {
    let chances_bad = graph.contained_weights(&posterior.weights);
    let chances_works = chances_to_work(standings);
    let bits_per_second = |commit: usize| {
        let build = if standings[commit] == Standing::Unbuilt { costs.build } else { 0.0 };
        // A build pays off over all the boots that may follow it.
        let rate = |boots: f64| {
            let separation = boots.sqrt() / posterior.noise;
            information(chances_bad[commit], separation) / (build + boots * costs.boot)
        };
        let best = [1.0, 2.0, 4.0, 8.0, 16.0].map(rate).into_iter().fold(0.0, f64::max);
        best * chances_works[commit]
    };
    graph
        .candidates()
        .filter(|&commit| standings[commit] != Standing::Untestable)
        .filter(|&commit| (0.001..0.999).contains(&chances_bad[commit]))
        .map(|commit| (commit, bits_per_second(commit)))
        .max_by(|a, b| a.1.total_cmp(&b.1))
        .map(|best| best.0)
}

/// About what a reading tells of a yes-or-no question, when the two answers lie `separation`
/// noise widths apart. It is exact for very little and for very much noise.
fn information(chance: f64, separation: f64) -> f64 {
    let entropy = -chance * chance.ln() - (1.0 - chance) * (1.0 - chance).ln();
    let faint_signal = chance * (1.0 - chance) * separation * separation / 2.0;
    -entropy * (-faint_signal / entropy).exp_m1()
}

/// Breakage comes in stretches, so the chance runs between those of the nearest tried commits.
fn chances_to_work(standings: &[Standing]) -> Vec<f64> {
    let known = standings.iter().enumerate().filter_map(|(commit, standing)| match standing {
        Standing::Works => Some((commit, 1.0)),
        Standing::Untestable => Some((commit, CHANCE_AMID_BROKEN)),
        Standing::Unbuilt | Standing::Built => None,
    });
    let mut chances = vec![1.0; standings.len()];
    let mut previous = (0, 1.0);
    for next in known.chain([(standings.len(), 1.0)]) {
        let span = (next.0 - previous.0) as f64;
        for (step, chance) in chances[previous.0..next.0].iter_mut().enumerate() {
            *chance = previous.1 + (next.1 - previous.1) * step as f64 / span;
        }
        previous = next;
    }
    chances
}

/// Bounds what a long broken stretch can cost, at the price of a wider range.
pub fn presume_broken_stretches(standings: &mut [Standing]) {
    if standings.iter().filter(|&&s| s == Standing::Untestable).count() < MOST_UNTESTABLE {
        return;
    }
    let chances = chances_to_work(standings);
    for (standing, chance) in standings.iter_mut().zip(chances) {
        if chance <= CHANCE_AMID_BROKEN {
            *standing = Standing::Untestable;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_built_commit_near_the_middle_beats_building_the_middle() {
        let line: String = (1..=100).map(|n| format!("{n}:{} ", n - 1)).collect();
        let graph = Graph::sketch(&line);
        let posterior = Posterior::new(&graph, &[], 0.1, &[]);
        let mut standings = vec![Standing::Unbuilt; graph.size()];
        let costs = Costs { build: 10.0, boot: 1.0 };
        assert_eq!(best_probe(&graph, &posterior, &standings, costs), Some(50));
        standings[30] = Standing::Built;
        assert_eq!(best_probe(&graph, &posterior, &standings, costs), Some(30));
    }
}
