//! From a request's boots to a posterior over its commits.

use std::collections::{BTreeSet, HashMap};

use slowhound_model::costs::{Hints, is_counted, log_level};
use slowhound_model::request::{
    Decision, Facts, Goal, Kernel, Known, Question, Ruling, Suspect, TaskEnd,
};
use slowhound_stats::CommitId;
use slowhound_stats::bisect::{Graph, Posterior, Prior, Sample, Source};

use super::build_times::Versions;
use super::causes::causes;
use super::dispatch::Dispatch;

use super::strata::Strata;

/// Prior weights, beside 1 for an ordinary commit.
const IDLE: f64 = 0.02;
const MERGE: f64 = 0.2;
/// If the search returns to a commit that pairs speak against, its model is off.
const DOUBTED_AGAIN: f64 = 0.01;

/// The odds of a counted machine's leads against all other commits.
const LEADS: f64 = 19.0;

/// The odds of the commits that touch lines which ran, and the weight of one that is nowhere near any.
const ON_PATH: f64 = 3.0;
const OFF_PATH: f64 = 0.1;

/// Layouts add noise that repeated boots of one kernel do not show. This is a first guess.
const WITH_LAYOUTS: f64 = 1.15;

/// The posterior so far, so that each boot is worked in only once.
#[derive(Default)]
pub struct Memory {
    memo: Option<Memo>,
    versions: Option<Versions>,
}

struct Memo {
    premises: Premises,
    posterior: Posterior,
    /// By commit: whether its boots bear on the goal, which may be of one branch.
    is_inside: Vec<bool>,
    reverts: HashMap<CommitId, usize>,
    entrances: Vec<usize>,
    /// By task.
    is_observed: Vec<bool>,
    /// Commits with their layouts.
    seen: BTreeSet<(CommitId, u32)>,
}

/// What the prior depends on.
#[derive(PartialEq)]
struct Premises {
    goal_since: usize,
    cleared: Vec<(usize, f64)>,
    booted_forks: BTreeSet<usize>,
    is_surveyed: bool,
}

#[derive(Clone, Copy)]
pub struct Belief<'a> {
    pub graph: &'a Graph,
    pub goal: &'a Goal,
    pub posterior: &'a Posterior,
    /// The commit that the others are held against: the good end, or where the ends diverged.
    pub anchor: Option<usize>,
    pub is_inside: &'a [bool],
    /// Commits that must be booted before the others tell anything.
    pub entrances: &'a [usize],
}

impl Belief<'_> {
    pub fn chance_of(&self, suspect: &Suspect) -> f64 {
        self.posterior.chance_of(suspect.candidates.iter().filter_map(|hash| self.graph.find(hash)))
    }
}

impl Memory {
    /// In seconds, by commit. None if they cannot be told apart.
    pub fn build_times(&mut self, Dispatch { request, facts }: Dispatch) -> Option<Vec<f64>> {
        let Question::Bisect { graph, .. } = &request.question else {
            return None;
        };
        self.versions = self.versions.take().or_else(|| Versions::of(facts, graph));
        Some(self.versions.as_ref()?.build_times(facts, graph))
    }

    /// None if no goal is under way.
    pub fn belief<'a>(&'a mut self, dispatch: Dispatch<'a>) -> Option<Belief<'a>> {
        let Question::Bisect { graph, ends, alert, .. } = &dispatch.request.question else {
            return None;
        };
        let (facts, (goal_since, goal)) = (dispatch.facts, dispatch.facts.goal()?);
        let (start, end) = match &goal.within {
            Some(branch) => (Some(&branch.fork), Some(&branch.head)),
            None => (ends.base.commit(), ends.head.commit()),
        };
        let [start, end] = [start, end].map(|hash| graph.find(hash?));
        let anchor = start.or_else(|| graph.fork_of(end?));
        let premises = Premises {
            goal_since,
            cleared: cleared(facts, graph, goal),
            booted_forks: booted_forks(dispatch, graph, goal, anchor),
            is_surveyed: idle(facts).is_some(),
        };
        self.memo.take_if(|memo| memo.premises != premises);
        let memo = self.memo.get_or_insert_with(|| {
            let strata = Strata::of(dispatch, graph, &goal.target, anchor, &premises.booted_forks);
            let mut is_inside = vec![goal.within.is_none(); graph.size()];
            if let (Some(_), Some(end)) = (&goal.within, end) {
                graph.contained_in(end).for_each(|run| is_inside[run].fill(true));
                let before = start.into_iter().flat_map(|start| graph.contained_in(start));
                before
                    .flatten()
                    .for_each(|commit| is_inside[commit] = graph.forks().contains(&commit));
                is_inside[anchor.unwrap_or(end)] = true;
            }
            let mut weights = weights(facts, graph, goal, &premises.cleared);
            if let Some(hints) = dispatch.hints_for(&goal.target.case) {
                weigh_by_path(&mut weights, hints);
            }
            // One that is known for another metric is a likely culprit of this one.
            favour(&mut weights, graph, &dispatch.request.known, 1.0);
            let leads = dispatch.request.leads.iter();
            let fitting = leads.filter(|it| fits(it, goal, facts));
            favour(&mut weights, graph, fitting, LEADS);
            let known = dispatch.request.known_of(&goal.target);
            known.filter_map(|it| graph.find(&it.commit)).for_each(|commit| weights[commit] = 0.0);
            let outside = (0..graph.size()).filter(|&it| !is_inside[it] || Some(it) == anchor);
            outside.for_each(|commit| weights[commit] = 0.0);
            let mut posterior = Posterior::new(Prior {
                weights,
                none: goal.no_culprit,
                noise: goal.noise / goal.step.abs() * if goal.layouts { WITH_LAYOUTS } else { 1.0 },
                strata: strata.by_commit,
            });
            let earlier = alert.iter().flat_map(|alert| &alert.earlier).filter(|_| !goal.layouts);
            for ((kernel, values), number) in earlier.zip(0..) {
                let own = start.filter(|&start| *kernel == Kernel::of(graph.hash(start), 0));
                let source = own.map_or(Source::Elsewhere(number), Source::Commit);
                for value in values.iter().map(|&it| log_level(&goal.target.metric, it) / goal.step)
                {
                    posterior.observe(graph, Sample { source, machine: 0, value });
                }
            }
            posterior.pause();
            Memo {
                premises,
                posterior,
                entrances: strata.entrances.into_iter().filter(|&it| is_inside[it]).collect(),
                is_inside,
                reverts: strata.by_revert,
                is_observed: Vec::new(),
                seen: BTreeSet::new(),
            }
        });
        memo.catch_up(dispatch, graph, goal);
        Some(Belief {
            graph,
            goal,
            posterior: &memo.posterior,
            anchor,
            is_inside: &memo.is_inside,
            entrances: &memo.entrances,
        })
    }
}

impl Memo {
    fn catch_up(&mut self, Dispatch { request, facts }: Dispatch, graph: &Graph, goal: &Goal) {
        self.is_observed.resize(facts.tasks.len(), false);
        for (number, task) in facts.tasks.iter().enumerate() {
            if task.end.is_none() || std::mem::replace(&mut self.is_observed[number], true) {
                continue;
            }
            if !task.is_in_state(request, &goal.target.case, goal.state) {
                continue;
            }
            for (boot, machine) in task.boots.iter().zip(task.machine().into_iter().cycle()) {
                let value = boot.log_level(&goal.target.case, &goal.target.metric);
                if let Some(value) = value.map(|it| it / goal.step)
                    && let Some(source) = self.source_of(&boot.kernel, graph, goal)
                {
                    self.posterior.observe(graph, Sample { source, machine, value });
                }
            }
        }
    }

    /// None if a boot of this kernel does not count.
    fn source_of(&mut self, kernel: &Kernel, graph: &Graph, goal: &Goal) -> Option<Source> {
        let (hash, layout) = (kernel.commit()?, kernel.layout());
        // Where the layout is the sample, a second boot of it is not another one.
        let counts =
            if goal.layouts { self.seen.insert((hash.to_owned(), layout)) } else { layout == 0 };
        match self.reverts.get(hash) {
            _ if !counts => None,
            Some(_) if goal.within.is_some() => None,
            Some(&stratum) => Some(Source::Reverted { commit: graph.size() - 1, stratum }),
            None => graph.find(hash).filter(|&it| self.is_inside[it]).map(Source::Commit),
        }
    }
}

/// Gives those of the commits that are still possible these odds, together, against the rest.
fn favour<'a>(
    weights: &mut [f64],
    graph: &Graph,
    commits: impl IntoIterator<Item = &'a Known>,
    odds: f64,
) {
    let commits = BTreeSet::from_iter(commits.into_iter().filter_map(|it| graph.find(&it.commit)));
    let share = odds * weights.iter().sum::<f64>() / commits.len().max(1) as f64;
    for commit in commits {
        weights[commit] += if weights[commit] > 0.0 { share } else { 0.0 };
    }
}

/// None comes to nothing, since a change of state acts from afar.
fn weigh_by_path(weights: &mut [f64], Hints { on_path, near_path, .. }: &Hints) {
    let near = BTreeSet::from_iter(on_path.iter().chain(near_path));
    let far = weights.iter_mut().enumerate().filter(|it| !near.contains(&it.0));
    far.for_each(|it| *it.1 *= OFF_PATH);
    let own: f64 = on_path.iter().filter_map(|&it| weights.get(it)).sum();
    let factor = (ON_PATH * (weights.iter().sum::<f64>() - own) / own).clamp(1.0, 1.0 / OFF_PATH);
    for &commit in on_path.iter().filter(|_| own > 0.0) {
        weights.get_mut(commit).into_iter().for_each(|weight| *weight *= factor);
    }
}

fn idle(facts: &Facts) -> Option<&[usize]> {
    facts.tasks.iter().find_map(|task| match &task.end {
        Some(TaskEnd::Surveyed { idle, .. }) => Some(&idle[..]),
        _ => None,
    })
}

/// Commits, each with a factor on its weight. What varied layouts have cleared may still have an
/// effect as it is built.
fn cleared(facts: &Facts, graph: &Graph, goal: &Goal) -> Vec<(usize, f64)> {
    let (mut factors, mut doubted, mut counts) = (Vec::new(), BTreeSet::new(), false);
    for decision in &facts.decisions {
        let (suspect, factor) = match decision {
            Decision::Search { goal: then } => {
                counts = then.target == goal.target
                    && (then.layouts, then.state) == (goal.layouts, goal.state);
                continue;
            }
            Decision::Clear { suspect, ruling, .. } if counts => match ruling {
                Ruling::Innocent | Ruling::Carrier { .. } => (suspect, 0.0),
                Ruling::Doubted if !doubted.insert(&suspect.head) => (suspect, DOUBTED_AGAIN),
                Ruling::Doubted | Ruling::Unproven => continue,
            },
            _ => continue,
        };
        factors
            .extend(suspect.candidates.iter().filter_map(|hash| Some((graph.find(hash)?, factor))));
    }
    factors
}

fn booted_forks(
    dispatch: Dispatch,
    graph: &Graph,
    goal: &Goal,
    anchor: Option<usize>,
) -> BTreeSet<usize> {
    if graph.forks().len() < 2 {
        return BTreeSet::new();
    }
    let commits = dispatch.sampled_for(goal).filter_map(|it| graph.find(it.commit()?));
    commits.filter(|commit| graph.forks().contains(commit) && Some(*commit) != anchor).collect()
}

fn weights(facts: &Facts, graph: &Graph, goal: &Goal, cleared: &[(usize, f64)]) -> Vec<f64> {
    let mut weights = vec![0.0; graph.size()];
    for commit in graph.candidates() {
        weights[commit] = if graph.parents_of(commit).len() > 1 { MERGE } else { 1.0 };
    }
    for &commit in idle(facts).unwrap_or_default() {
        weights.get_mut(commit).into_iter().for_each(|weight| *weight *= IDLE);
    }
    // A commit that moved one metric is as likely as all the rest to have moved the next.
    let total: f64 = weights.iter().sum();
    let members = |suspect: &Suspect| -> Vec<usize> {
        suspect.candidates.iter().filter_map(|hash| graph.find(hash)).collect()
    };
    for culprit in facts.blamed() {
        let own = members(&culprit.suspect);
        own.iter().for_each(|&commit| weights[commit] += total / own.len() as f64);
    }
    let causes = causes(facts, &goal.target);
    let known = causes.iter().flat_map(|cause| members(cause.suspect));
    let reverts = causes.iter().filter_map(|cause| graph.find(cause.undone_by?));
    known.chain(reverts).for_each(|commit| weights[commit] = 0.0);
    cleared.iter().for_each(|&(commit, factor)| weights[commit] *= factor);
    weights
}

/// A scout with several CPUs has metrics of its own, in which lower is better.
fn fits(lead: &Known, goal: &Goal, facts: &Facts) -> bool {
    if !is_counted(&lead.target.metric) {
        return lead.target == goal.target && lead.step * goal.step > 0.0;
    }
    let at_ends = facts.ends_compared().and_then(|it| goal.target.among(&it.results));
    lead.target.case == goal.target.case
        && at_ends.is_some_and(|it| -lead.step * goal.step * it.better.sign() > 0.0)
}
