//! How likely each commit is to be the culprit, given the boots so far.

use super::Graph;

/// One boot. Its level is 0 at the good end's value and 1 at the bad end's.
pub struct Observation {
    pub commit: usize,
    pub level: f64,
}

/// The levels that a kernel without and with the culprit may show, with their shares. The
/// levels between allow for a change that several commits made together.
const WITHOUT_CULPRIT: [(f64, f64); 2] = [(0.0, 0.95), (0.15, 0.05)];
const WITH_CULPRIT: [(f64, f64); 4] = [(1.0, 0.85), (0.75, 0.05), (0.5, 0.05), (0.35, 0.05)];

/// Unrelated commits move the level a little even where boots repeat exactly.
const LEAST_NOISE: f64 = 0.05;

pub struct Posterior {
    /// By commit. They sum to 1, or are all 0 if no candidate is left.
    pub weights: Vec<f64>,
    /// The spread of one boot's level.
    pub noise: f64,
}

impl Posterior {
    pub fn new(
        graph: &Graph,
        observations: &[Observation],
        noise: f64,
        excluded: &[usize],
    ) -> Self {
        let noise = noise.max(LEAST_NOISE);
        let mut log_odds = std::collections::BTreeMap::<usize, f64>::new();
        for &Observation { commit, level } in observations {
            let likelihood = |levels: &[(f64, f64)]| -> f64 {
                let term = |(mean, share): &(f64, f64)| share * student_t((level - mean) / noise);
                levels.iter().map(term).sum()
            };
            *log_odds.entry(commit).or_default() +=
                (likelihood(&WITH_CULPRIT) / likelihood(&WITHOUT_CULPRIT)).ln();
        }

        let mut logs = vec![f64::NEG_INFINITY; graph.size()];
        logs[graph.candidates()].fill(0.0);
        excluded.iter().for_each(|&commit| logs[commit] = f64::NEG_INFINITY);
        for (probe, odds) in log_odds {
            let contained = logs.iter_mut().zip(graph.contained_in(probe));
            contained.filter(|entry| entry.1).for_each(|(log, _)| *log += odds);
        }
        let highest = logs.iter().copied().fold(f64::MIN, f64::max);
        let mut weights: Vec<f64> = logs.iter().map(|log| (log - highest).exp()).collect();
        let total = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        weights.iter_mut().for_each(|weight| *weight /= total);
        Self { weights, noise }
    }

    /// Likeliest first, until they hold `share` of the weight.
    pub fn likeliest(&self, share: f64) -> Vec<usize> {
        let possible = (0..self.weights.len()).filter(|&commit| self.weights[commit] > 0.0);
        let mut commits: Vec<usize> = possible.collect();
        commits.sort_by(|&a, &b| self.weights[b].total_cmp(&self.weights[a]));
        let mut held = 0.0;
        commits.retain(|&commit| {
            let wanted = held < share;
            held += self.weights[commit];
            wanted
        });
        commits
    }

    /// The halvings that are still to come.
    pub fn bits_left(&self) -> f64 {
        let possible = self.weights.iter().filter(|&&weight| weight > 0.0);
        possible.map(|weight| -weight * weight.log2()).sum()
    }
}

/// The density with four degrees of freedom, up to a constant: one wild boot proves little.
fn student_t(deviations: f64) -> f64 {
    (1.0 + deviations * deviations / 4.0).powf(-2.5)
}
