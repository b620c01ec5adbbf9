//! A kind of bisection problem, and one problem of that kind with its costs.

use std::collections::{HashMap, HashSet};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use slowhound_stats::bisect::Graph;

use crate::noise::{Machine, Noise};

pub const RELINK: f64 = 0.5;
const EARLIER_BOOTS: usize = 20;

/// The good end is commit 0, and the bad end is the last.
#[derive(Clone, Copy)]
pub struct Scenario<'a> {
    pub graph: &'a Graph,
    /// What each planted commit adds, oldest first, in noise widths. None: the alert is false.
    pub steps: &'a [f64],
    pub planted_in: Kind,
    pub noise: Noise<'a>,
    /// The deviation between layouts.
    pub layout_noise: f64,
    pub varies_layouts: bool,
    pub reverts_apply: bool,
    pub build: f64,
    pub unbuildable: f64,
    /// The share of commits that seem to touch nothing compiled.
    pub idle: f64,
    pub machines: usize,
    /// No alert and no earlier boots.
    pub is_cold: bool,
    /// What a counted machine's exact costs point to. None for another machine.
    pub leads: Option<Leads>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Leads {
    Right,
    /// Two innocent commits, of which one is the culprit's neighbour. The culprit seems to be off the path.
    Misleading,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Plain,
    Merge,
    Idle,
}

pub struct Problem<'a> {
    pub scenario: Scenario<'a>,
    pub planted: Vec<(usize, f64)>,
    pub is_broken: Vec<bool>,
    pub idle: Vec<usize>,
    /// The alert's step, and boots of the good end before it.
    pub claimed: f64,
    pub earlier: Vec<f64>,
    machines: Vec<(f64, Machine<'a>)>,
    layouts: HashMap<(usize, u32), f64>,
    built: HashSet<usize>,
    pub cost: f64,
    pub rng: StdRng,
}

/// How one method did on one problem.
#[derive(Default)]
pub struct Outcome {
    pub is_right: bool,
    pub is_wrong: bool,
    pub cost: f64,
}

impl<'a> Problem<'a> {
    pub fn new(scenario: Scenario<'a>, mut rng: StdRng) -> Self {
        let Scenario { graph, steps, .. } = scenario;
        let idle: Vec<usize> =
            graph.candidates().filter(|_| rng.random_bool(scenario.idle)).collect();
        let kind_of = |commit: usize| match idle.binary_search(&commit) {
            _ if graph.parents_of(commit).len() > 1 => Kind::Merge,
            Ok(_) => Kind::Idle,
            Err(_) => Kind::Plain,
        };
        let fitting: Vec<usize> =
            graph.candidates().filter(|&it| kind_of(it) == scenario.planted_in).collect();
        let mut commits: Vec<usize> = fitting.sample(&mut rng, steps.len()).copied().collect();
        commits.sort_unstable();

        let mut is_broken = vec![false; graph.size()];
        let wanted = (scenario.unbuildable * graph.size() as f64) as usize;
        while is_broken.iter().filter(|&&broken| broken).count() < wanted {
            let length = rng.random_range(1..=20);
            let start = rng.random_range(1..graph.size() - length);
            is_broken[start..start + length].fill(true);
        }
        let machine = |number: usize| {
            let offset = if number == 0 { 0.0 } else { 2.0 * rng.sample::<f64, _>(StandardNormal) };
            (offset, Machine::new(scenario.noise, &mut rng))
        };
        let mut problem = Self {
            machines: (0..scenario.machines).map(machine).collect(),
            planted: commits.into_iter().zip(steps.iter().copied()).collect(),
            claimed: 0.0,
            earlier: Vec::new(),
            layouts: HashMap::new(),
            built: HashSet::new(),
            cost: 0.0,
            rng: StdRng::from_rng(&mut rng),
            scenario,
            is_broken,
            idle,
        };
        problem.claimed = problem.step() * rng.random_range(0.75..1.25);
        problem.earlier = (0..EARLIER_BOOTS).map(|_| problem.boot(0, 0, 0)).collect();
        problem.cost = 0.0;
        problem
    }

    /// Between the ends, or what a false alert claims.
    pub fn step(&self) -> f64 {
        if self.planted.is_empty() { 2.0 } else { self.scenario.steps.iter().sum() }
    }

    pub fn tip(&self) -> usize {
        self.scenario.graph.size() - 1
    }

    /// Returns whether it builds. Only the first try costs.
    pub fn build(&mut self, commit: usize) -> bool {
        if self.built.insert(commit) {
            self.cost += self.scenario.build;
        }
        !self.is_broken[commit]
    }

    /// Beyond the graph are the reverts on the tip: its size plus `c` is the one of commit `c`.
    pub fn boot(&mut self, commit: usize, layout: u32, machine: usize) -> f64 {
        let Scenario { graph, layout_noise, .. } = self.scenario;
        let has = |planted: usize| match commit.checked_sub(graph.size()) {
            Some(reverted) => reverted != planted,
            None => graph.contains(commit, planted),
        };
        let level: f64 = self.planted.iter().filter(|it| has(it.0)).map(|it| it.1).sum();
        let layout =
            self.layouts.entry((commit, layout)).or_insert_with(|| self.rng.sample(StandardNormal));
        self.cost += 1.0;
        let (offset, machine) = &mut self.machines[machine];
        level + layout_noise * *layout + *offset + machine.boot()
    }

    /// For a peer, which has one machine and one layout.
    pub fn boots(&mut self, commit: usize, count: usize) -> Vec<f64> {
        self.build(commit);
        (0..count).map(|_| self.boot(commit, 0, 0)).collect()
    }

    /// `named` are the commits or ranges that a method accuses. A range is right only if no
    /// boot could split it, and wrong only if it has no planted commit.
    pub fn outcome(&self, named: &[Vec<usize>]) -> Outcome {
        let is_tight =
            |range: &Vec<usize>| range[..range.len() - 1].iter().all(|&it| self.is_broken[it]);
        let is_found =
            |commit: usize| named.iter().any(|range| range.contains(&commit) && is_tight(range));
        let is_wrong =
            named.iter().any(|range| self.planted.iter().all(|it| !range.contains(&it.0)));
        let is_right = !is_wrong && self.planted.iter().all(|it| it.1 < 0.0 || is_found(it.0));
        Outcome { is_right, is_wrong, cost: self.cost }
    }
}
