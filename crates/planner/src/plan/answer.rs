//! Gathers a request's decisions into its answer.

use slowhound_model::request::{
    Answer, Decision, Facts, Obstacle, Profile, Request, Target, TaskEnd,
};
use slowhound_stats::CommitId;

use super::brief;
use super::change::unexplained;
use super::dispatch::Dispatch;
use super::tally::{Phase, Tally};

fn kernels_in(profiles: &[Profile]) -> usize {
    profiles.chunk_by(|one, other| one.kernel == other.kernel).count()
}

pub fn answer_of(request: &Request, facts: &Facts) -> Answer {
    let is_build = |end: &&TaskEnd| matches!(end, TaskEnd::Built | TaskEnd::DidNotBuild { .. });
    let mut answer = Answer {
        comparison: facts.ends_compared().cloned().unwrap_or_default(),
        attribution: facts.attribution_of_ends(request).cloned().unwrap_or_default(),
        culprits: facts.standing_culprits(),
        breakage: facts.breakage().cloned(),
        builds: facts.tasks.iter().flat_map(|task| &task.end).filter(is_build).count(),
        boots: facts.boots().count() + facts.profiles().map(kernels_in).sum::<usize>(),
        has_dropped_alert: facts.has_compared_twice(),
        is_brief: brief::comparison(request, facts).is_some(),
        has_unconfirmed_kernel: facts.has_unconfirmed_kernel,
        has_emulated_cpu: facts.has_emulated_cpu,
        ..Answer::default()
    };
    let mut suspected: &[CommitId] = &[];
    for decision in &facts.decisions {
        match decision {
            Decision::Measure { levels, gaps, failures } => {
                answer.levels.clone_from(levels);
                answer.comparison.gaps.clone_from(gaps);
                answer.comparison.failures.clone_from(failures);
            }
            Decision::Spare { twin } => answer.twin = Some(twin.clone()),
            Decision::Compare { experiment: None, .. } => {
                answer.dismissals.clear();
                (suspected, answer.obstacle) = (&[], None);
            }
            Decision::GiveUp { obstacle: Obstacle::Lead, .. } => {}
            Decision::GiveUp { candidates, obstacle, .. } => {
                let is_dismissal = *obstacle == Obstacle::NoCulprit;
                answer.dismissals.push(is_dismissal);
                // That there is no further culprit is no obstacle.
                if !is_dismissal || answer.dismissals.iter().all(|&all| all) {
                    suspected = candidates;
                    answer.obstacle = Some(obstacle.reason().to_owned());
                }
            }
            Decision::Undo { .. } | Decision::Excuse { .. } => {
                answer.dismissals.push(false);
                let why = "a commit was found, but its effect does not last until the tip";
                answer.obstacle = Some(why.to_owned());
            }
            Decision::Blame { culprit } if !culprit.offsets() => {
                answer.dismissals.push(false);
                (suspected, answer.obstacle) = (&[], None);
            }
            _ => {}
        }
    }
    answer.comparison.gaps.extend(request.left_out.iter().cloned());
    let changed = answer.comparison.results.iter().filter(|it| it.judgement.verdict.is_change());
    let unexplained =
        changed.filter_map(|it| Some((Target::of(it), unexplained(request, facts, it)?)));
    answer.unexplained = unexplained.collect();
    let ranges = answer.culprits.iter().filter(|culprit| culprit.suspect.commit().is_none());
    answer.candidates = ranges.flat_map(|range| range.suspect.candidates.clone()).collect();
    if answer.candidates.is_empty() {
        answer.candidates = suspected.to_vec();
    }
    answer
}

/// With the pairs that have ended, if the ends are still being compared.
pub fn answer_so_far(request: &Request, facts: &Facts) -> Answer {
    let mut answer = answer_of(request, facts);
    if let Some((number, Decision::Compare { ends, experiment: None })) = facts.latest_decision() {
        let phase = Phase { number, ends, experiment: None };
        answer.comparison.results = Tally::of(Dispatch { request, facts }, phase).results();
    }
    answer
}
