//! Commits that the exact counts of the ends point to. Each is tried before any search, and also
//! where a gain keeps the total level. One that is not confirmed leaves the search as it was.

use rand::Rng;
use slowhound_model::costs::{Hints, Lead};
use slowhound_model::request::{
    Branch, CheckKind, Decision, Goal, Kernel, MetricResult, Obstacle, Purpose, Question, Reversal,
    Suspect, Target, TaskEnd, Work,
};
use slowhound_stats::bisect::Graph;
use slowhound_stats::{CommitId, Forecast, Judgement, log_of, median};

use super::belief::Memory;
use super::causes::causes;
use super::dispatch::{ATTEMPTS, Dispatch};
use super::experiment::MIN_SHARE;
use super::step::{Planned, wait};

/// In one case, after this many that were not confirmed, the counts are no guide.
const MAX_IN_VAIN: usize = 2;

/// A lead is tried on the ends if its own build would take this many times as long as one there.
const DEAR: f64 = 3.0;

/// For each lead that has yet to be tried, the largest first, with whether it is a loss.
pub fn goals(dispatch: Dispatch, graph: &Graph) -> Vec<(Goal, bool)> {
    let Dispatch { request, facts } = dispatch;
    let (Some(attribution), Some(ends), None) =
        (facts.attribution_of_ends(request), facts.ends_compared(), request.alert())
    else {
        return Vec::new();
    };
    let mut goals = Vec::new();
    for Hints { case, leads, .. } in &attribution.hints {
        let in_vain = facts.decisions.iter().filter(|decision| {
            matches!(decision, Decision::GiveUp { obstacle: Obstacle::Lead, target, .. } if target.case == *case)
        });
        let size = |it: &&MetricResult| it.judgement.change_pct.abs();
        let own = |lead: &Lead| {
            // Instructions say nothing of sharing, unless that has changed with them.
            let may_follow = |it: &Judgement| {
                !it.floor.is_absolute()
                    || (it.is_large(request.limits.min_effect_pct)
                        && it.change_pct * lead.growth > 0.0)
            };
            let results =
                ends.results.iter().filter(|it| it.case == *case && may_follow(&it.judgement));
            let result = results.max_by(|a, b| size(a).total_cmp(&size(b)))?;
            Some((goal(graph, result, lead)?, lead.growth > 0.0))
        };
        if in_vain.count() < MAX_IN_VAIN {
            goals.extend(leads.iter().filter_map(own).filter(|it| is_new(dispatch, &it.0)));
        }
    }
    goals.sort_by(|a, b| b.0.step.abs().total_cmp(&a.0.step.abs()));
    goals
}

fn goal(graph: &Graph, result: &MetricResult, lead: &Lead) -> Option<Goal> {
    let &[parent] = graph.parents_of(lead.commit) else { return None };
    let [fork, head] = [parent, lead.commit].map(|it| graph.hash(it).to_owned());
    Some(Goal {
        target: Target::of(result),
        step: match result.judgement.floor.is_absolute() {
            true => result.judgement.step().0,
            false => -result.better.sign() * lead.growth.max(-0.99).ln_1p(),
        },
        noise: log_of(result.judgement.spread_pct()),
        no_culprit: 0.0,
        dismiss_at: 1.0,
        budget: 1,
        layouts: false,
        state: None,
        within: Some(Branch { fork, head }),
        ends_change_pct: result.judgement.change_pct,
        is_lead: true,
    })
}

fn is_new(Dispatch { request, facts }: Dispatch, goal: &Goal) -> bool {
    let is_it = |commit: &CommitId| goal.within.as_ref().is_some_and(|it| it.head == *commit);
    let was_tried = facts.decisions.iter().any(|decision| {
        matches!(decision, Decision::Search { goal: then }
            if then.within == goal.within && then.target.case == goal.target.case)
    });
    !was_tried
        && !request.known_of(&goal.target).any(|it| is_it(&it.commit))
        && !causes(facts, &goal.target).iter().any(|it| it.suspect.candidates.iter().any(is_it))
}

/// Takes the place of a search.
pub fn nominate(
    dispatch: Dispatch,
    (phase, goal, branch): (usize, &Goal, &Branch),
    memory: &mut Memory,
    rng: &mut impl Rng,
) -> Planned<Decision> {
    dispatch.result_of(Work::Survey)?;
    let mut stand_in = None;
    if is_dear(dispatch, &branch.head, memory) == Some(true)
        && let TaskEnd::Picked { revert: Some(revert), pick } =
            dispatch.result_of(Work::Pick { lead: branch.clone() })?
        && dispatch.obtain(&Kernel::of(revert, 0), Purpose::Probe)?.is_none()
    {
        match recovers(dispatch, phase, goal, &Kernel::of(revert, 0), rng)? {
            // The machine that it scouts for needs the commit itself.
            Some(true) => {
                stand_in = pick.as_ref().filter(|_| dispatch.request.scouts_for.is_none())
            }
            Some(false) => return Ok(give_up(goal)),
            None => {}
        }
    }
    let pick = match stand_in {
        Some(pick) if builds(dispatch, [&pick.head, &pick.fork])? => Some(pick.clone()),
        _ if builds(dispatch, [&branch.head, &branch.fork])? => None,
        _ => return Ok(give_up(goal)),
    };
    let Branch { fork, head } = branch.clone();
    Ok(Decision::Nominate {
        suspect: Suspect { candidates: vec![head.clone()], head, bases: vec![fork] },
        chance: 1.0,
        forecast: Forecast { step: goal.step, noise: goal.noise, wild: 0.0 },
        pick,
    })
}

pub fn give_up(goal: &Goal) -> Decision {
    let (target, obstacle) = (goal.target.clone(), Obstacle::Lead);
    Decision::GiveUp { target, obstacle, candidates: Vec::new() }
}

/// Has both built, and tells whether they do build.
pub fn builds(dispatch: Dispatch, commits: [&CommitId; 2]) -> Planned<bool> {
    let kernels = commits.map(|it| Kernel::of(it, 0));
    Ok(dispatch.obtain_all(&kernels, dispatch.purpose_for_evidence())?.is_empty())
}

fn is_dear(dispatch: Dispatch, head: &CommitId, memory: &mut Memory) -> Option<bool> {
    let Question::Bisect { graph, ends, .. } = &dispatch.request.question else { return None };
    let (own, bad) = (graph.find(head)?, graph.find(ends.head.commit()?)?);
    let seconds = memory.build_times(dispatch)?;
    Some(seconds[own] > DEAR * seconds[bad])
}

/// By one boot, against those of the bad end. None if that cannot be told.
fn recovers(
    dispatch: Dispatch,
    phase: usize,
    Goal { target, step, .. }: &Goal,
    revert: &Kernel,
    rng: &mut impl Rng,
) -> Planned<Option<bool>> {
    let Dispatch { request, facts } = dispatch;
    let level = |kernel: &Kernel| {
        let tasks = facts.tasks.iter().filter(|it| it.is_in_state(request, &target.case, None));
        let boots = tasks.flat_map(|it| &it.boots).filter(|it| it.kernel == *kernel);
        median(boots.filter_map(|it| it.log_level(&target.case, &target.metric)))
    };
    let tries = Vec::from_iter(facts.tasks.iter().filter(|it| it.is_in(phase)));
    if tries.iter().any(|it| it.end.is_none()) {
        return wait();
    }
    if tries.len() < ATTEMPTS && tries.iter().all(|it| it.lab_fault().is_some()) {
        return dispatch.boot(phase, vec![revert.clone()], vec![target.case.clone()], None, rng);
    }
    let share = request.ends().map(|ends| (level(&ends.head) - level(revert)) / step);
    Ok(share.filter(|it| it.is_finite()).map(|it| it >= MIN_SHARE))
}

/// A lead is seldom wrong, so its revert is built while its pairs boot.
pub fn revert_ahead(dispatch: Dispatch) -> Option<Work> {
    let facts = dispatch.facts;
    let (phase, Decision::Compare { ends, experiment: Some(experiment) }) =
        facts.latest_decision()?
    else {
        return None;
    };
    let is_due =
        experiment.check == CheckKind::Pairs && facts.tasks.iter().any(|it| it.is_in(phase));
    (is_due && dispatch.builds_beside_a_lead() && dispatch.request.scouts_for.is_none())
        .then_some(())?;
    let commit = facts.tasks.iter().rev().find_map(|task| match (&task.work, &task.end) {
        (Work::Inspect { suspect, .. }, Some(TaskEnd::Inspected { inspection }))
            if let Reversal::AtTip { commit } = &inspection.reversal =>
        {
            (Some(&suspect.head) == ends.head.commit()).then_some(commit)
        }
        _ => None,
    })?;
    let kernel = Kernel::of(commit, 0);
    let is_new = facts.built(&kernel).is_none() && !facts.tasks.iter().any(|it| it.builds(&kernel));
    let (builder, purpose) = (dispatch.free_builder()?, dispatch.purpose_for_evidence());
    (is_new && ends.head.commit() != dispatch.request.tip()).then(|| Work::Build {
        commit: commit.clone(),
        layout: 0,
        purpose,
        builder,
    })
}
