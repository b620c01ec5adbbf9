//! Which commits of a range can be tested, by what has happened to them.

use slowhound_model::request::{
    Conclusion, Decision, Facts, Failure, FailureKind, Goal, Kernel, Purpose, Target, TaskEnd, Work,
};
use slowhound_stats::bisect::{Graph, Testability, presume_broken_stretches};

use super::crashes::CRASHES;
use super::dispatch::{ATTEMPTS, Dispatch};

/// By commit.
pub fn standings(dispatch: Dispatch, graph: &Graph, goal: &Goal) -> Vec<Testability> {
    let (facts, target) = (dispatch.facts, &goal.target);
    let mut standings = vec![Testability::Unbuilt; graph.size()];
    for (hash, layouts) in &facts.built {
        if let Some(commit) = graph.find(hash).filter(|_| layouts.contains_key(&0)) {
            standings[commit] = Testability::Built;
        }
    }
    let place = |kernel: &Kernel| graph.find(kernel.commit()?);
    for commit in dispatch.sampled_for(goal).filter_map(place) {
        if standings[commit] == Testability::Built {
            standings[commit] = Testability::Works;
        }
    }
    let mut broken = Vec::new();
    for task in facts.recent_tasks() {
        match (&task.work, &task.end, task.kernels()) {
            (Work::Build { commit, layout, purpose, .. }, Some(TaskEnd::DidNotBuild { .. }), _) => {
                let kernel = Kernel::of(commit, *layout);
                if *purpose != Purpose::End
                    && facts.build_failures(&kernel).len() > usize::from(*layout > 0)
                {
                    broken.extend(place(&kernel));
                }
            }
            (_, Some(_), [kernel]) if !task.gave_sample(target) => {
                broken.extend(place(kernel).filter(|_| keeps_missing(facts, kernel, target)));
            }
            _ => {}
        }
    }
    // A kernel that survived the search and then broke off an experiment.
    for decision in &facts.decisions {
        if let Decision::Judge { comparison, conclusion: Some(Conclusion::CutShort) } = decision {
            broken.extend(comparison.failures.iter().filter_map(|failure| place(&failure.kernel)));
        }
    }
    if !broken.is_empty() {
        broken.into_iter().for_each(|commit| standings[commit] = Testability::Untestable);
        presume_broken_stretches(&mut standings, |one, other| {
            match [one, other].map(|it| failure_of(facts, &Kernel::of(graph.hash(it), 0))) {
                [Some(one), Some(other)] => one.is_like(&other),
                [one, other] => one.is_none() && other.is_none(),
            }
        });
    }
    standings
}

/// None if it builds and survives, so that only its case has failed.
fn failure_of(facts: &Facts, kernel: &Kernel) -> Option<Failure> {
    let boots = facts.recent_tasks().iter().rev().flat_map(|task| &task.boots);
    let crash = boots.filter(|it| it.kernel == *kernel).find_map(|it| it.failure.as_ref());
    let of_build = facts.build_failures(kernel).first().map(|it| it.of(kernel, FailureKind::Build));
    of_build.or(crash.map(|it| it.of(kernel, FailureKind::Boot)))
}

/// Whether the kernel's latest boots gave nothing, in a way that the lab cannot be behind.
fn keeps_missing(facts: &Facts, kernel: &Kernel, target: &Target) -> bool {
    let (mut misses, mut crashes, mut missed_since) = (0, 0, false);
    // The machines that missed, and whether each has worked since.
    let mut machines = std::collections::BTreeMap::new();
    for task in facts.recent_tasks().iter().filter(|task| task.end.is_some()) {
        let is_probe = matches!(&task.work, Work::Boot { kernels, cases, .. }
            if kernels.len() == 1 && kernels[0].has_code_of(kernel) && cases.contains(&target.case));
        // A case that only rode along says nothing of this one.
        let mut crashed_in = task.boots.iter().filter_map(|it| it.failure.as_ref()?.case.as_ref());
        let is_probe = is_probe && crashed_in.all(|case| *case == target.case);
        match (is_probe, task.gave_sample(target)) {
            (true, true) => {
                (misses, crashes, missed_since) = (0, 0, false);
                machines.clear();
            }
            (true, false) => {
                misses += 1;
                crashes += task.boots.iter().filter(|boot| boot.failure.is_some()).count();
                missed_since |= *machines.entry(task.machine()).or_insert(false);
            }
            (false, true) => {
                machines.get_mut(&task.machine()).into_iter().for_each(|it| *it = true)
            }
            (false, false) => {}
        }
    }
    crashes >= CRASHES || (misses >= ATTEMPTS && missed_since)
}
