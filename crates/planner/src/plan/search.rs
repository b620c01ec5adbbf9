//! A phase of single boots that narrows a change down to a suspect.

use rand::Rng;
use slowhound_model::request::{Decision, Kernel, Obstacle, Odds, Purpose, Suspect, Task, Work};
use slowhound_stats::Forecast;
use slowhound_stats::bisect::{Region, Situation, Testability, best_probe};

use super::agenda;
use super::belief::{Belief, Memory};
use super::dispatch::{ATTEMPTS, Dispatch};
use super::narrowing::narrowed;
use super::step::{Planned, Step, wait};
use super::testability::standings;

/// How likely a suspect must be before fresh pairs are spent on it. It need not be sure: pairs
/// across it are also the search's best next boots, and they are broken off if it fades.
const NOMINATE_AT: f64 = 0.7;
const NOMINATE_FOR_WANT_OF_PROBES_AT: f64 = 0.3;

/// In seconds. A longer case would cost more than the boot that it may save.
const LONGEST_RIDER: f64 = 60.0;

struct Search<'a> {
    dispatch: Dispatch<'a>,
    phase: usize,
    belief: Belief<'a>,
    standings: Vec<Testability>,
    /// The commits of the tasks under way.
    pending: Vec<usize>,
    /// In seconds, by commit.
    build_times: Option<Vec<f64>>,
}

pub fn search(
    dispatch: Dispatch,
    phase: usize,
    memory: &mut Memory,
    rng: &mut impl Rng,
) -> Planned<Decision> {
    dispatch.result_of(Work::Survey)?;
    let build_times = memory.build_times(dispatch);
    let Some(belief) = memory.belief(dispatch) else {
        return Ok(Decision::Finish);
    };
    let commit_of = |task: &Task| match &task.work {
        Work::Build { commit, .. } => belief.graph.find(commit),
        _ => belief.graph.find(task.kernels().first()?.commit()?),
    };
    let search = Search {
        standings: standings(dispatch, belief.graph, belief.goal),
        pending: dispatch.facts.open_tasks().filter_map(commit_of).collect(),
        build_times,
        dispatch,
        phase,
        belief,
    };
    search.proceed(rng)
}

impl Search<'_> {
    fn proceed(&self, rng: &mut impl Rng) -> Planned<Decision> {
        let Belief { graph, posterior, anchor, .. } = self.belief;
        let machine = self.dispatch.free_machine();
        if let (Ok(machine), Some(ends)) = (&machine, self.dispatch.request.ends())
            && self.is_in_doubt(*machine)
        {
            return self.boot(ends.base.clone(), None, rng);
        }
        if let Some(obstacle) = self.obstacle() {
            return Ok(self.give_up(obstacle));
        }
        if let Some(goal) = narrowed(self.dispatch, self.belief) {
            return Ok(Decision::Search { goal });
        }
        let anchors = anchor.into_iter().chain(self.belief.entrances.iter().copied());
        if let Some(anchor) = self.first_untried(anchors) {
            return self.probe(anchor, rng);
        }
        let testable = |commit: usize| self.standings[commit] != Testability::Untestable;
        let region = posterior.favourite().and_then(|top| graph.region_of(top, testable));
        let chance =
            region.as_ref().map_or(0.0, |it| posterior.chance_of(it.members.iter().copied()));
        if let Some(region) = region.as_ref().filter(|_| chance >= NOMINATE_AT) {
            return self.nominate(region, chance, rng);
        }
        let costs = self.dispatch.facts.costs(self.dispatch.request);
        let relink = if self.belief.goal.layouts { costs.relink } else { 0.0 };
        let situation = Situation {
            standings: &self.standings,
            is_inside: self.belief.is_inside,
            pending: &self.pending,
            machine: match machine {
                Err(step) if *step == Step::Wait => 0,
                machine => machine?,
            },
            may_build: self.dispatch.free_builder().is_some(),
            build: (costs.build - relink).max(0.001 * costs.boot),
            boot: costs.boot + relink,
            builds: self.build_times.as_deref(),
        };
        match (best_probe(graph, posterior, &situation), region) {
            (Some(commit), _) => self.probe(commit, rng),
            _ if self.dispatch.facts.open_tasks().next().is_some() => wait(),
            (None, Some(region)) if chance >= NOMINATE_FOR_WANT_OF_PROBES_AT => {
                self.nominate(&region, chance, rng)
            }
            _ if posterior.chance_of_none() > 0.5 => Ok(self.give_up(self.absence())),
            _ => Ok(self.give_up(Obstacle::Untestable)),
        }
    }

    /// When boots give nothing, the good end tells whether the commits or the lab are at fault.
    fn is_in_doubt(&self, machine: usize) -> bool {
        let own = self.dispatch.ended_on(machine).filter(|task| task.is_in(self.phase));
        let misses = own.take_while(|task| !task.gave_sample(&self.belief.goal.target));
        misses.count() >= ATTEMPTS
    }

    fn obstacle(&self) -> Option<Obstacle> {
        let (facts, target) = (self.dispatch.facts, &self.belief.goal.target);
        if self.belief.posterior.chance_of_none() >= self.belief.goal.dismiss_at {
            return Some(self.absence());
        }
        // Boots that told nothing are not counted: an outage must not use up the search.
        let since = facts.goal()?.0;
        let is_own = |task: &&Task| matches!(task.work, Work::Boot { phase, .. } if phase >= since);
        let own = facts.tasks.iter().filter(is_own).filter(|task| task.gave_sample(target));
        let boots: usize = own.map(|task| task.boots.len()).sum();
        (boots >= self.belief.goal.budget * self.dispatch.request.limits.max_boots)
            .then_some(Obstacle::Spent)
    }

    fn absence(&self) -> Obstacle {
        let good = self.dispatch.request.ends().and_then(|ends| ends.base.commit());
        match good.and_then(|hash| self.belief.graph.find(hash)) {
            None if self.dispatch.facts.blamed().next().is_none() => Obstacle::Diverged,
            _ => Obstacle::NoCulprit,
        }
    }

    fn give_up(&self, obstacle: Obstacle) -> Decision {
        let Belief { graph, goal, posterior, .. } = self.belief;
        let candidates = match posterior.chance_of_none() > 0.5 {
            true => Vec::new(),
            false => graph.hashes(&posterior.likeliest(0.95)),
        };
        Decision::GiveUp { target: goal.target.clone(), obstacle, candidates }
    }

    fn is_untried(&self, commit: usize) -> bool {
        matches!(self.standings[commit], Testability::Unbuilt | Testability::Built)
    }

    fn first_untried(&self, commits: impl IntoIterator<Item = usize>) -> Option<usize> {
        commits
            .into_iter()
            .find(|&commit| self.is_untried(commit) && !self.pending.contains(&commit))
    }

    fn nominate(&self, region: &Region, chance: f64, rng: &mut impl Rng) -> Planned<Decision> {
        let Belief { graph, goal, posterior, anchor, .. } = self.belief;
        // Better to learn here that one side cannot be tested, than among the pairs. And an old
        // side branch may hide its culprit behind a loss that it lacks, which its fork shows.
        let sides = || region.bases.iter().copied().chain([region.head]);
        let is_old = |base: &usize| anchor.is_some_and(|anchor| !graph.contains(*base, anchor));
        let merged =
            region.bases.iter().copied().filter(|base| region.bases.len() > 1 && is_old(base));
        let needed: Vec<usize> = sides().chain(merged.filter_map(|it| graph.fork_of(it))).collect();
        if let Some(untried) = self.first_untried(needed.iter().copied()) {
            return self.probe(untried, rng);
        }
        if needed.into_iter().any(|commit| self.is_untried(commit)) {
            return wait();
        }
        let kernels: Vec<Kernel> = sides().map(|side| Kernel::of(graph.hash(side), 0)).collect();
        self.dispatch.obtain_all(&kernels, self.dispatch.purpose_for_evidence())?;
        let suspect = Suspect {
            head: graph.hash(region.head).to_owned(),
            bases: graph.hashes(&region.bases),
            candidates: graph.hashes(&region.members),
        };
        let Forecast { step, noise, wild } = posterior.forecast();
        let (step, noise) = (step.max(0.1) * goal.step, noise * goal.step.abs());
        Ok(Decision::Nominate {
            suspect,
            chance,
            forecast: Forecast { step, noise, wild },
            pick: None,
        })
    }

    fn probe(&self, commit: usize, rng: &mut impl Rng) -> Planned<Decision> {
        let Belief { graph, goal, posterior, .. } = self.belief;
        let mut kernel = Kernel::of(graph.hash(commit), 0);
        if self.dispatch.obtain(&kernel, Purpose::Probe)?.is_some() {
            return Ok(self.give_up(Obstacle::Untestable));
        }
        if goal.layouts {
            kernel = self.dispatch.unused_layouts(graph.hash(commit)).next().unwrap_or(kernel);
            if self.dispatch.obtain(&kernel, Purpose::Probe)?.is_some() {
                return Ok(self.give_up(Obstacle::Untestable));
            }
        }
        let odds = Odds {
            has_culprit: posterior.chance_of(graph.contained_in(commit).flatten()),
            no_culprit: posterior.chance_of_none(),
            commits_left: posterior.commits_left(),
            span: posterior.span(),
        };
        self.boot(kernel, Some(odds), rng)
    }

    fn boot(&self, kernel: Kernel, odds: Option<Odds>, rng: &mut impl Rng) -> Planned<Decision> {
        let cases = self.cases_for(&kernel);
        self.dispatch.boot(self.phase, vec![kernel], cases, odds, rng)
    }

    /// A kernel's first boot also serves the searches that are still to come.
    fn cases_for(&self, kernel: &Kernel) -> Vec<String> {
        let Dispatch { request, facts } = self.dispatch;
        let is_first = !facts.tasks.iter().any(|task| task.kernels().contains(kernel));
        let mut later = agenda::cases_to_search(self.dispatch);
        later.retain(|case| {
            is_first && request.case_facts.get(case).is_some_and(|it| it.seconds <= LONGEST_RIDER)
        });
        let names = request.cases.iter().map(|case| &case.name);
        names
            .filter(|&it| *it == self.belief.goal.target.case || later.contains(it))
            .cloned()
            .collect()
    }
}
