//! How likely each commit is to be the culprit, or none, given the boots so far.
//!
//! Candidates that the booted kernels cannot tell apart form a group. For each group and each
//! kind of noise, a tracker follows the step and the levels, and says how well they fit.

use wide::f32x8;

use super::graph::Graph;
use super::noise::{LANES, Noises, kinds_of_noise};
use super::tracker::{Level, StepEstimate};
use crate::evidence::Forecast;

/// Drift turns back in the end, so a level grows no more doubtful after this many boots.
const MAX_IDLE: usize = 40;

/// No account is ever ruled out, so that the search can return to it.
const MIN_FIT: f64 = 1e-60;

pub struct Prior {
    /// By commit, in any unit. Zero rules a commit out.
    pub weights: Vec<f64>,
    /// The chance that no commit is the culprit.
    pub none: f64,
    /// A guess at the deviation of one boot.
    pub noise: f64,
    /// By commit. Kernels of different strata differ for other reasons, so each has its own level.
    pub strata: Vec<usize>,
}

#[derive(Clone, Copy, Debug)]
pub enum Source {
    Commit(usize),
    /// A commit with a known cause taken out, which puts it in this stratum.
    Reverted {
        commit: usize,
        stratum: usize,
    },
    /// A kernel, by any number, whose boots tell only of the noise.
    Elsewhere(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub source: Source,
    pub machine: usize,
    pub value: f64,
}

pub struct Posterior {
    noises: Vec<Noises>,
    priors: Vec<f64>,
    pub(super) strata: Vec<usize>,
    /// The first is "no culprit", and holds the commits that are ruled out.
    groups: Vec<Group>,
    group_of: Vec<usize>,
    /// The commits that have given a sample.
    pub(super) booted: Vec<usize>,
    baselines: Vec<Baseline>,
    /// The boots so far, by machine.
    clocks: Vec<usize>,
}

#[derive(Clone)]
struct Group {
    prior: f64,
    chance: f64,
    /// For each booted commit, whether it contains this group.
    is_in: Vec<bool>,
    /// By kind of noise: the likelihood of the boots, up to a common factor, and the step.
    fits: Vec<([f64; LANES], StepEstimate)>,
    /// By baseline, then by kind of noise.
    levels: Vec<Level>,
}

/// What has a level of its own.
struct Baseline {
    machine: usize,
    stratum: usize,
    seen_at: usize,
    /// The value of its first boot, from which its levels count.
    origin: f64,
}

/// What the next boot in one stratum on one machine is expected to give.
pub(super) struct Prediction<'a> {
    /// For each likely group: its chance, which booted commits contain it, and the value of a
    /// kernel without and with it.
    pub groups: Vec<(f64, &'a [bool], [f64; 2])>,
    /// The variance of those values.
    pub doubt: f64,
}

impl Posterior {
    pub fn new(Prior { weights: mut priors, none, noise, strata }: Prior) -> Self {
        let total: f64 = priors.iter().sum();
        let none = if total > 0.0 { none } else { 1.0 };
        priors.iter_mut().for_each(|prior| *prior *= (1.0 - none) / total.max(f64::MIN_POSITIVE));
        let noises = kinds_of_noise(noise);
        let fits = Vec::from_iter(noises.iter().map(|it| (it.prior, StepEstimate::EXPECTED)));
        let group = |prior: f64| Group {
            prior,
            chance: prior,
            is_in: Vec::new(),
            fits: fits.clone(),
            levels: Vec::new(),
        };
        let mut posterior = Self {
            group_of: priors.iter().map(|&prior| usize::from(prior > 0.0)).collect(),
            groups: vec![group(none), group(1.0 - none)],
            noises,
            priors,
            strata,
            booted: Vec::new(),
            baselines: Vec::new(),
            clocks: Vec::new(),
        };
        posterior.normalise();
        posterior
    }

    /// A machine's samples must come in the order of its boots.
    pub fn observe(&mut self, graph: &Graph, Sample { source, machine, value }: Sample) {
        let (kernel, stratum) = match source {
            Source::Commit(commit) => (Some(self.place_of(graph, commit)), self.strata[commit]),
            Source::Reverted { commit, stratum } => (Some(self.place_of(graph, commit)), stratum),
            Source::Elsewhere(number) => (None, usize::MAX - number),
        };
        self.clocks.resize(self.clocks.len().max(machine + 1), 0);
        let known = self.baseline(machine, stratum);
        self.clocks[machine] += 1;
        let seen_at = self.clocks[machine];
        for group in &mut self.groups {
            let has_culprit = kernel.is_some_and(|kernel| group.is_in[kernel]);
            let Some((baseline, idle)) = known else {
                let first = |noises: &Noises| Level::first(has_culprit, noises);
                group.levels.extend(self.noises.iter().map(first));
                continue;
            };
            let levels = &mut group.levels[baseline * self.noises.len()..];
            let boot = (value - self.baselines[baseline].origin, has_culprit);
            for ((noises, (fits, step)), level) in
                self.noises.iter().zip(&mut group.fits).zip(levels)
            {
                let likelihoods = level.update(step, boot, noises, idle).to_array();
                fits.iter_mut().zip(likelihoods).for_each(|(fit, it)| *fit *= f64::from(it));
            }
        }
        match known {
            Some((baseline, _)) => self.baselines[baseline].seen_at = seen_at,
            None => self.baselines.push(Baseline { machine, stratum, seen_at, origin: value }),
        }
        self.normalise();
    }

    /// Time has passed, in which the machines may have drifted.
    pub fn pause(&mut self) {
        self.clocks.iter_mut().for_each(|clock| *clock += MAX_IDLE);
    }

    /// Its index, and the boots from its last sample to the machine's next.
    fn baseline(&self, machine: usize, stratum: usize) -> Option<(usize, f32)> {
        let is_it = |known: &Baseline| (known.machine, known.stratum) == (machine, stratum);
        let index = self.baselines.iter().position(is_it)?;
        let idle = self.clocks[machine] + 1 - self.baselines[index].seen_at;
        Some((index, idle.min(MAX_IDLE) as f32))
    }

    /// The commit's place among the booted ones. A new one splits the groups that it cuts.
    fn place_of(&mut self, graph: &Graph, commit: usize) -> usize {
        if let Some(place) = self.booted.iter().position(|&booted| booted == commit) {
            return place;
        }
        self.groups.iter_mut().for_each(|group| group.is_in.push(false));
        let mut twins: Vec<Option<usize>> = vec![None; self.groups.len()];
        for inside in graph.contained_in(commit).flatten().filter(|&c| self.priors[c] > 0.0) {
            let old = self.group_of[inside];
            self.group_of[inside] = *twins[old].get_or_insert_with(|| {
                let mut twin = self.groups[old].clone();
                twin.is_in[self.booted.len()] = true;
                self.groups.push(twin);
                self.groups.len() - 1
            });
        }
        self.booted.push(commit);
        self.drop_empty_groups();
        self.booted.len() - 1
    }

    fn drop_empty_groups(&mut self) {
        self.groups[1..].iter_mut().for_each(|group| group.prior = 0.0);
        for (&group, prior) in self.group_of.iter().zip(&self.priors) {
            self.groups[group].prior += prior;
        }
        let mut renumbered = vec![0; self.groups.len()];
        let kept = (0..self.groups.len()).filter(|&group| self.groups[group].prior > 0.0);
        kept.zip(0..).for_each(|(old, new)| renumbered[old] = new);
        self.group_of.iter_mut().for_each(|group| *group = renumbered[*group]);
        self.groups.retain(|group| group.prior > 0.0);
    }

    fn normalise(&mut self) {
        for group in &mut self.groups {
            group.chance =
                group.prior * group.fits.iter().map(|it| it.0.iter().sum::<f64>()).sum::<f64>();
        }
        let scale = 1.0 / self.groups.iter().map(|group| group.chance).sum::<f64>();
        for group in &mut self.groups {
            group.chance *= scale;
            for (fits, _) in &mut group.fits {
                *fits = fits.map(|fit| (fit * scale).max(MIN_FIT));
            }
        }
    }

    pub fn chance_of_none(&self) -> f64 {
        self.groups[0].chance
    }

    /// By commit.
    pub fn chances(&self) -> impl Iterator<Item = f64> {
        let factor = |group: &Group| group.chance / group.prior.max(f64::MIN_POSITIVE);
        let factors: Vec<f64> = self.groups.iter().map(factor).collect();
        self.group_of.iter().zip(&self.priors).map(move |(&group, prior)| factors[group] * prior)
    }

    /// That the culprit is one of these.
    pub fn chance_of(&self, commits: impl IntoIterator<Item = usize>) -> f64 {
        let possible = commits.into_iter().filter(|&commit| self.priors[commit] > 0.0);
        let chance = |commit: usize| {
            let group = &self.groups[self.group_of[commit]];
            group.chance * self.priors[commit] / group.prior
        };
        possible.map(chance).sum()
    }

    /// The likeliest commit of the likeliest group.
    pub fn favourite(&self) -> Option<usize> {
        let chance = |group: &usize| self.groups[*group].chance;
        let group = (1..self.groups.len()).max_by(|a, b| chance(a).total_cmp(&chance(b)))?;
        let members = (0..self.priors.len()).filter(|&commit| self.group_of[commit] == group);
        members.max_by(|&a, &b| self.priors[a].total_cmp(&self.priors[b]))
    }

    /// The fewest commits that hold `share` of the chance that there is a culprit, in order.
    pub fn likeliest(&self, share: f64) -> Vec<usize> {
        let mut commits: Vec<(usize, f64)> = self.chances().enumerate().collect();
        commits.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut wanted = share * commits.iter().map(|commit| commit.1).sum::<f64>();
        commits.retain(|&(_, chance)| {
            wanted -= chance;
            chance > 0.0 && wanted + chance > 0.0
        });
        commits.sort_by_key(|commit| commit.0);
        commits.into_iter().map(|commit| commit.0).collect()
    }

    /// The commits before and after it each hold at most a fortieth of the chance of a culprit.
    pub fn span(&self) -> Option<[usize; 2]> {
        let some = 1.0 - self.chance_of_none();
        let reaching = |share: f64| {
            let mut sum = 0.0;
            self.chances().position(|chance| {
                sum += chance;
                sum > share * some
            })
        };
        Some([reaching(0.025)?, reaching(0.975)?])
    }

    /// As many equally likely commits would leave the search as much to do.
    pub fn commits_left(&self) -> f64 {
        let some = 1.0 - self.chance_of_none();
        let squares: f64 = self.chances().map(|chance| chance * chance).sum();
        if squares > 0.0 { some * some / squares } else { 0.0 }
    }

    /// What pairs across the culprit should show, if there is one.
    pub fn forecast(&self) -> Forecast {
        let (mut total, mut step, mut variance, mut wild) = (f64::MIN_POSITIVE, 0.0, 0.0, 0.0);
        for group in &self.groups[1..] {
            for (noises, (fits, tracked)) in self.noises.iter().zip(&group.fits) {
                total += group.prior * weighted(fits, f32x8::ONE);
                step += group.prior * weighted(fits, tracked.mean);
                variance += group.prior * weighted(fits, noises.variance);
                wild += group.prior * weighted(fits, noises.wild);
            }
        }
        Forecast { step: step / total, noise: (variance / total).sqrt(), wild: wild / total }
    }

    /// None if the machine has given no sample in that stratum.
    pub(super) fn predict(&self, machine: usize, stratum: usize) -> Option<Prediction<'_>> {
        let (baseline, idle) = self.baseline(machine, stratum)?;
        let mut prediction = Prediction { groups: Vec::new(), doubt: 0.0 };
        for group in self.groups.iter().filter(|group| group.chance > 1e-7) {
            let levels = &group.levels[baseline * self.noises.len()..];
            let mut values = [0.0; 2];
            for ((noises, (fits, step)), level) in self.noises.iter().zip(&group.fits).zip(levels) {
                for (value, has_culprit) in values.iter_mut().zip([false, true]) {
                    let (mean, variance) = level.predict(*step, has_culprit, noises, idle);
                    *value += group.prior * weighted(fits, mean);
                    prediction.doubt += group.prior * weighted(fits, variance) / 2.0;
                }
            }
            let values = values.map(|it| self.baselines[baseline].origin + it / group.chance);
            prediction.groups.push((group.chance, &group.is_in, values));
        }
        Some(prediction)
    }
}

fn weighted(weights: &[f64; LANES], values: f32x8) -> f64 {
    weights.iter().zip(values.to_array()).map(|(weight, it)| weight * f64::from(it)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// On a line of eight commits, with noise of a fifth of the step.
    fn after(boots: &[(usize, f64)]) -> Posterior {
        let graph = Graph::sketch("1:0 2:1 3:2 4:3 5:4 6:5 7:6 8:7");
        let weights = (0..9).map(|commit| f64::from(commit > 0)).collect();
        let mut posterior =
            Posterior::new(Prior { weights, none: 0.5, noise: 0.2, strata: vec![0; 9] });
        for &(commit, value) in boots {
            posterior.observe(&graph, Sample { source: Source::Commit(commit), machine: 0, value });
        }
        assert!((posterior.chances().sum::<f64>() + posterior.chance_of_none() - 1.0).abs() < 1e-9);
        posterior
    }

    #[test]
    fn ends_that_agree_mean_no_culprit() {
        assert!(after(&[(0, 5.0), (8, 5.1), (0, 5.1), (8, 4.9)]).chance_of_none() > 0.99);
        assert!(after(&[(0, 5.0), (8, 6.1), (0, 5.1), (8, 5.9)]).chance_of_none() < 0.01);
    }

    #[test]
    fn a_misleading_boot_is_outweighed_by_later_ones() {
        let misled = [(0, 0.0), (8, 1.0), (0, 0.1), (8, 1.1), (4, 1.0)];
        assert_eq!(after(&misled).likeliest(0.9), [1, 2, 3, 4]);
        let corrected = [&misled[..], &[(3, 0.0), (4, -0.1), (4, 0.1), (4, 0.0)]].concat();
        assert_eq!(after(&corrected).likeliest(0.9), [5, 6, 7, 8]);
    }

    #[test]
    fn a_boot_beyond_all_reason_changes_nothing() {
        let boots = [(0, 0.0), (8, 1.0), (0, 0.1), (8, 1.1), (4, 1e9)];
        assert!(
            (after(&boots).chance_of(1..=4) - after(&boots[..4]).chance_of(1..=4)).abs() < 1e-6
        );
    }
}
