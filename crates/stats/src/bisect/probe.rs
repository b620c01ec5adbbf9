//! Which commit to boot next: the one that tells most per second.
//!
//! A kernel that was booted before is worth what the likely culprits disagree about its next
//! value. So a kernel whose side is known is booted again when the machine's level is in doubt.

use super::graph::Graph;
use super::posterior::{Posterior, Prediction};
use super::testability::{Testability, chances_to_work};

/// In seconds.
#[derive(Clone, Copy, Debug)]
pub struct Costs {
    pub build: f64,
    /// Of another layout of a commit that is built.
    pub relink: f64,
    pub boot: f64,
}

pub struct Situation<'a> {
    pub standings: &'a [Testability],
    /// By commit, whether it may be probed.
    pub is_inside: &'a [bool],
    /// The commits that are being built or booted, once for each task.
    pub pending: &'a [usize],
    /// The one that is to boot the probe.
    pub machine: usize,
    pub may_build: bool,
    /// The seconds until a commit that is not built could be booted, and those of each boot.
    pub build: f64,
    pub boot: f64,
    /// By commit, where they can be told apart: what `build` is for that one.
    pub builds: Option<&'a [f64]>,
}

/// Less than this, in nats, is not worth a boot.
const NEGLIGIBLE: f64 = 2e-4;

/// While other probes are under way, a machine stays idle rather than learn this much more
/// slowly than a probe that halves the candidates.
const IDLE_BELOW: f64 = 0.3;

/// A new kernel is worth more than its next boots tell, since the search can come back to it.
const LASTING: f64 = 1.25;

/// A commit whose chance to have the culprit is nearer than this to a booted one's adds little.
const DISTINCT: f64 = 0.25;

/// None if no probe is worth starting now.
pub fn best_probe(graph: &Graph, posterior: &Posterior, now: &Situation) -> Option<usize> {
    let appraisal = Appraisal::of(graph, posterior, now);
    let offers = appraisal.offers_of_booted().into_iter().chain(appraisal.offers_of_new(graph));
    let (commit, rate) = offers.max_by(|a, b| a.1.total_cmp(&b.1))?;
    let least = match now.pending {
        [] => NEGLIGIBLE / (now.build + now.boot),
        _ => IDLE_BELOW * appraisal.rate_of_new(0.5, now.build),
    };
    (rate > least).then_some(commit)
}

struct Appraisal<'a> {
    posterior: &'a Posterior,
    now: &'a Situation<'a>,
    /// By commit, that it has the culprit.
    chances: Vec<f64>,
    /// By stratum.
    predictions: Vec<Option<Prediction<'a>>>,
    step: f64,
    /// Of one boot, and of the level that it is held against.
    variance: f64,
    doubt: f64,
}

impl<'a> Appraisal<'a> {
    fn of(graph: &Graph, posterior: &'a Posterior, now: &'a Situation) -> Self {
        let strata = posterior.booted.iter().map(|&commit| posterior.strata[commit] + 1).max();
        let predict = |stratum: usize| posterior.predict(now.machine, stratum);
        let predictions: Vec<Option<Prediction>> = (0..strata.unwrap_or(0)).map(predict).collect();
        let forecast = posterior.forecast();
        let variance = forecast.noise.powi(2) * (1.0 + 4.0 * forecast.wild);
        let doubts = predictions.iter().flatten().map(|prediction| prediction.doubt);
        Self {
            chances: graph.contained_weights(posterior.chances()),
            doubt: doubts.fold(variance, f64::min),
            step: forecast.step,
            posterior,
            now,
            predictions,
            variance,
        }
    }

    /// Commits with their nats per second.
    fn offers_of_booted(&self) -> Vec<(usize, f64)> {
        let offer = |(place, &commit): (usize, &usize)| {
            let told = match &self.predictions[self.posterior.strata[commit]] {
                Some(prediction) => self.disagreement(prediction, place),
                // A machine's first boot tells nothing until its second.
                None => information(self.chances[commit], self.step.powi(2) / self.variance) / 2.0,
            };
            let twins = self.now.pending.iter().filter(|&&pending| pending == commit).count();
            let overlap = 1.0 + twins as f64 * self.step.powi(2) / (8.0 * self.variance);
            (commit, told / overlap / self.now.boot)
        };
        let offers = self.posterior.booted.iter().enumerate().map(offer);
        offers.filter(|offer| self.now.standings[offer.0] != Testability::Untestable).collect()
    }

    /// What one more boot tells of whether the culprit is among those that expect a high value.
    fn disagreement(&self, prediction: &Prediction, place: usize) -> f64 {
        let expected = prediction.groups.iter();
        let expected =
            expected.map(|(chance, is_in, values)| (chance, values[usize::from(is_in[place])]));
        let total: f64 = expected.clone().map(|group| group.0).sum();
        let mean = expected.clone().map(|(chance, value)| chance * value).sum::<f64>() / total;
        let (mut above, mut spread) = (0.0, 0.0);
        for (chance, value) in expected {
            above += if value > mean { chance / total } else { 0.0 };
            spread += chance / total * (value - mean).powi(2);
        }
        information(above, spread / (above * (1.0 - above)) / (self.variance + prediction.doubt))
    }

    /// Of the commits that were not booted yet: those that are built, and the best of the rest.
    fn offers_of_new(&self, graph: &Graph) -> Vec<(usize, f64)> {
        let Self { posterior, now, chances, .. } = self;
        // What every booted kernel of a stratum contains, no boot in that stratum can show.
        let mut floors = vec![f64::INFINITY; self.predictions.len()];
        for &commit in &posterior.booted {
            let floor = &mut floors[posterior.strata[commit]];
            *floor = floor.min(chances[commit]);
        }
        let floor_of = |commit: usize| {
            let floor = floors.get(posterior.strata[commit]).copied().unwrap_or(0.0);
            if floor.is_finite() { floor } else { 0.0 }
        };
        // A probe is to split one of the gaps that the probes under way will leave.
        let gap_of = |commit: usize| {
            let (chance, floor) = (chances[commit], floor_of(commit));
            let (mut low, mut high) = (floor.min(chance), (1.0 + floor).max(chance));
            for other in now.pending.iter().map(|&pending| chances[pending]) {
                if other <= chance { low = low.max(other) } else { high = high.min(other) }
            }
            (chance - low, high - chance)
        };
        let works = chances_to_work(now.standings);
        let works = |commit: usize| works.as_ref().map_or(1.0, |works| works[commit]);

        let build_of = |commit: usize| now.builds.map_or(now.build, |builds| builds[commit]);

        let (mut built, mut best) = (Vec::new(), None::<(usize, f64)>);
        for commit in graph.candidates().filter(|&commit| now.is_inside[commit]) {
            match now.standings[commit] {
                Testability::Unbuilt if now.may_build => {
                    let (below, above) = gap_of(commit);
                    let worth = works(commit) * below * above / (build_of(commit) + now.boot);
                    if worth > best.map_or(0.0, |best| best.1) * (below + above) {
                        best = Some((commit, worth / (below + above)));
                    }
                }
                Testability::Built | Testability::Works if !posterior.booted.contains(&commit) => {
                    built.push((commit, 0.0));
                }
                _ => {}
            }
        }
        let offer = |(commit, build): (usize, f64)| {
            let (below, above) = gap_of(commit);
            let rate = (below + above) * self.rate_of_new(below / (below + above), build);
            let novelty = if build > 0.0 { self.novelty(commit, below.min(above)) } else { 1.0 };
            (commit, rate * works(commit) * novelty * LASTING)
        };
        built.into_iter().chain(best.map(|best| (best.0, build_of(best.0)))).map(offer).collect()
    }

    /// Near 0 if a booted kernel splits the candidates much as this one would.
    fn novelty(&self, commit: usize, smaller_side: f64) -> f64 {
        let strata = &self.posterior.strata;
        let rivals = self.posterior.booted.iter().filter(|&&other| {
            strata[other] == strata[commit] && self.now.standings[other] != Testability::Untestable
        });
        let distances = rivals.map(|&other| (self.chances[other] - self.chances[commit]).abs());
        (distances.fold(1.0, f64::min) / DISTINCT.min(smaller_side)).min(1.0)
    }

    /// A build pays off over all the boots that may follow it.
    fn rate_of_new(&self, chance: f64, build: f64) -> f64 {
        let rate = |boots: f64| {
            let clarity = self.step.powi(2) / (self.variance / boots + self.doubt);
            information(chance, clarity) / (build + boots * self.now.boot)
        };
        [1.0, 2.0, 3.0, 5.0, 8.0, 16.0].map(rate).into_iter().fold(0.0, f64::max)
    }
}

/// About what a reading tells of a yes-or-no question, in nats. `clarity` is the square of the
/// noise widths between the two answers. It is exact for very little and for very much noise.
fn information(chance: f64, clarity: f64) -> f64 {
    if !(1e-9..1.0 - 1e-9).contains(&chance) {
        return 0.0;
    }
    let entropy = -chance * chance.ln() - (1.0 - chance) * (1.0 - chance).ln();
    let faint_signal = chance * (1.0 - chance) * clarity / 2.0;
    -entropy * (-faint_signal / entropy).exp_m1()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bisect::posterior::{Prior, Sample, Source};

    /// On a line of a hundred commits whose ends plainly differ.
    fn probe(weight: fn(usize) -> f64, built: &[usize], pending: &[usize]) -> usize {
        let line: String = (1..=100).map(|n| format!("{n}:{} ", n - 1)).collect();
        let graph = Graph::sketch(&line);
        let weights = (0..=100).map(|commit| f64::from(commit > 0) * weight(commit)).collect();
        let mut posterior =
            Posterior::new(Prior { weights, none: 0.01, noise: 0.1, strata: vec![0; 101] });
        let mut standings = vec![Testability::Unbuilt; graph.size()];
        for (commit, value) in [(0, 0.0), (100, 1.0), (0, 0.1), (100, 1.1)] {
            posterior.observe(&graph, Sample { source: Source::Commit(commit), machine: 0, value });
            standings[commit] = Testability::Works;
        }
        built.iter().for_each(|&commit| standings[commit] = Testability::Built);
        let standings = &standings;
        let now = Situation {
            standings,
            is_inside: &[true; 101],
            pending,
            machine: 0,
            may_build: true,
            build: 10.0,
            builds: None,
            boot: 1.0,
        };
        best_probe(&graph, &posterior, &now).unwrap()
    }

    #[test]
    fn a_built_commit_near_the_middle_beats_building_the_middle() {
        assert_eq!(probe(|_| 1.0, &[], &[]), 50);
        assert_eq!(probe(|_| 1.0, &[30], &[]), 30);
    }

    #[test]
    fn the_middle_is_that_of_the_weights_and_of_what_other_probes_leave() {
        assert_eq!(probe(|commit| if commit > 80 { 1.0 } else { 0.001 }, &[], &[]), 90);
        assert_eq!(probe(|_| 1.0, &[], &[20, 40]), 70);
    }
}
