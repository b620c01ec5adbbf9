//! A phase of single boots that narrows a change down to a suspect.

use rand::{Rng, RngExt};

use super::facts::ATTEMPTS;
use super::pairs::CRASHES;
use super::{
    Decision, Ends, Facts, Kernel, Planned, Purpose, Request, Suspect, Target, Task, Work,
    evidence, start,
};
use crate::bisect::{self, Graph, Region, Standing};
use crate::error::Error;

/// How likely a suspect must be before fresh pairs are spent on it.
const NOMINATE_AT: f64 = 0.95;

/// A search may take this many times the boots of one comparison.
const BUDGET_IN_COMPARISONS: usize = 4;

pub fn search(
    request: &Request,
    facts: &Facts,
    phase: usize,
    graph: &Graph,
    ends: &Ends,
    target: &Target,
    rng: &mut impl Rng,
) -> Planned<Decision> {
    let mut boot = |kernel: Kernel| {
        let (kernels, cases) = (vec![kernel], vec![target.case.clone()]);
        start(Work::Boot { phase, kernels, cases, seed: rng.random() })
    };
    if lab_is_in_doubt(facts, phase, &ends.base, target)? {
        return boot(ends.base.clone());
    }
    let posterior = evidence::posterior(facts, graph, ends, target);
    let standings = standings(facts, graph, target);
    let likeliest = posterior.likeliest(NOMINATE_AT);
    let give_up = |reason: &str| {
        let mut candidates = likeliest.clone();
        candidates.sort_unstable();
        Ok(Decision::GiveUp {
            target: target.clone(),
            candidates: hashes(graph, &candidates),
            reason: reason.to_owned(),
        })
    };
    // Boots that told nothing are not counted: an outage must not use up the search.
    let boots =
        facts.tasks.iter().filter(|task| task.is_in(phase) && gave_sample(task, target)).count();
    if boots >= BUDGET_IN_COMPARISONS * request.limits.max_boots {
        return give_up("the search used up its boots");
    }

    let testable = |commit: usize| standings[commit] != Standing::Untestable;
    let region = likeliest.first().and_then(|&top| graph.region_of(top, testable));
    let weight_of = |region: &Region| region.members.iter().map(|&c| posterior.weights[c]).sum();
    let next = match region.filter(|region| NOMINATE_AT <= weight_of(region)) {
        Some(region) => {
            // Better to learn here that one side cannot be tested, than among the pairs.
            let sides: Vec<usize> = region.bases.iter().copied().chain([region.head]).collect();
            let Some(&untried) = sides.iter().find(|&&side| standings[side] != Standing::Works)
            else {
                // We cannot see the tools behind a lab's own build command. If they have changed,
                // a cached kernel differs from a new one through no fault of any commit.
                if request.build.as_ref().is_some_and(|build| build.compiler.is_none()) {
                    for hash in hashes(graph, &sides) {
                        facts.obtain(&Kernel::Commit(hash), Purpose::Fresh)?;
                    }
                }
                let suspect = Suspect {
                    head: graph.hash(region.head).to_owned(),
                    bases: hashes(graph, &region.bases),
                    candidates: hashes(graph, &region.members),
                };
                return Ok(Decision::Nominate { target: target.clone(), suspect, undoes: None });
            };
            untried
        }
        None => match bisect::best_probe(graph, &posterior, &standings, facts.costs()) {
            Some(probe) => probe,
            None => return give_up("no commit that could narrow it down can be tested"),
        },
    };
    let kernel = Kernel::Commit(graph.hash(next).to_owned());
    facts.obtain(&kernel, Purpose::Probe)?;
    boot(kernel)
}

fn hashes(graph: &Graph, commits: &[usize]) -> Vec<String> {
    commits.iter().map(|&commit| graph.hash(commit).to_owned()).collect()
}

fn gave_sample(task: &Task, target: &Target) -> bool {
    task.boots.iter().any(|boot| boot.value(&target.case, &target.metric).is_some())
}

/// When boots give nothing, the good end tells whether the commits or the lab are at fault.
fn lab_is_in_doubt(facts: &Facts, phase: usize, good: &Kernel, target: &Target) -> Planned<bool> {
    let latest_first = facts.recent_tasks().iter().rev().filter(|task| task.is_in(phase));
    let misses: Vec<&Task> = latest_first.take_while(|task| !gave_sample(task, target)).collect();
    let on_good_end = misses.iter().take_while(|task| task.kernels().contains(good)).count();
    if on_good_end < ATTEMPTS {
        return Ok(misses.len() >= ATTEMPTS);
    }
    let error = misses[0].lab_fault().cloned().unwrap_or_else(|| {
        let why =
            misses[0].boots.first().and_then(|boot| boot.trouble(&target.case)).unwrap_or_default();
        Error::lab(format!("{} no longer runs on {good}, where it ran before: {why}", target.case))
    });
    Err(Box::new(super::Step::Decide(facts.halt(error))))
}

fn standings(facts: &Facts, graph: &Graph, target: &Target) -> Vec<Standing> {
    let is_built = |commit: usize| facts.built.contains_key(graph.hash(commit));
    let mut standings: Vec<Standing> = (0..graph.size())
        .map(|commit| if is_built(commit) { Standing::Built } else { Standing::Unbuilt })
        .collect();
    let mut set = |hash: Option<&str>, standing: Standing| {
        if let Some(commit) = hash.and_then(|hash| graph.find(hash)) {
            standings[commit] = standing;
        }
    };
    for boot in facts.boots().filter(|boot| boot.value(&target.case, &target.metric).is_some()) {
        set(boot.kernel.commit().filter(|hash| facts.built.contains_key(*hash)), Standing::Works);
    }
    for task in facts.recent_tasks() {
        match (&task.work, task.kernels()) {
            (Work::Build { commit, purpose }, _)
                if *purpose != Purpose::End && !facts.build_failures(commit).is_empty() =>
            {
                set(Some(commit), Standing::Untestable);
            }
            (_, [kernel]) if !gave_sample(task, target) && keeps_missing(facts, kernel, target) => {
                set(kernel.commit(), Standing::Untestable);
            }
            _ => {}
        }
    }
    bisect::presume_broken_stretches(&mut standings);
    standings
}

/// Whether the kernel's latest boots gave nothing, in a way that the lab cannot be behind.
fn keeps_missing(facts: &Facts, kernel: &Kernel, target: &Target) -> bool {
    let (mut misses, mut crashes, mut lab_worked, mut missed_since) = (0, 0, false, false);
    for task in facts.recent_tasks() {
        let is_probe = matches!(&task.work, Work::Boot { kernels, cases, .. }
            if kernels[..] == [kernel.clone()] && cases.contains(&target.case));
        match (is_probe, gave_sample(task, target)) {
            (true, true) => (misses, crashes, lab_worked, missed_since) = (0, 0, false, false),
            (true, false) => {
                misses += 1;
                crashes += task.boots.iter().filter(|boot| boot.failure.is_some()).count();
                missed_since |= lab_worked;
            }
            (false, sampled) => lab_worked |= sampled && misses > 0,
        }
    }
    crashes >= CRASHES || (misses >= ATTEMPTS && missed_since)
}
