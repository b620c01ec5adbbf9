//! A kernel that shows only part of a change proves that there are several culprits. The search
//! looks for one step, so it then goes on up to that kernel, and comes back for the rest. If that
//! was in vain, the change may creep over many commits, and it goes to where most is lost.

use std::collections::BTreeMap;

use slowhound_model::request::{Branch, Decision, Goal};
use slowhound_stats::{log_of, median};

use super::agenda::within;
use super::belief::Belief;
use super::causes::causes;
use super::dispatch::Dispatch;

/// A kernel needs this many boots, and must lie this many standard errors from either level.
const MIN_BOOTS: usize = 3;
const ERRORS: f64 = 4.0;

/// As shares of the step. An alert may overstate that by a quarter.
const PARTIAL: std::ops::Range<f64> = 0.08..0.72;

/// It is not tried again after this many narrowed searches that found nothing.
const MAX_IN_VAIN: usize = 2;

pub fn narrowed(Dispatch { request, facts }: Dispatch, belief: Belief) -> Option<Goal> {
    let Belief { graph, goal, posterior, anchor, is_inside, .. } = belief;
    let (anchor, target) = (anchor?, &goal.target);
    let mut logs: BTreeMap<usize, BTreeMap<usize, Vec<f64>>> = BTreeMap::new();
    for (task, boot) in
        facts.tasks.iter().flat_map(|task| task.boots.iter().map(move |it| (task, it)))
    {
        // Where the layout is the sample, the repeated boots of layout 0 are not.
        if goal.layouts == (boot.kernel.layout() == 0)
            || !task.is_in_state(request, &target.case, goal.state)
        {
            continue;
        }
        let commit = boot.kernel.commit().and_then(|hash| graph.find(hash));
        if let (Some(commit), Some(machine)) = (commit.filter(|&it| is_inside[it]), task.machine())
        {
            let value = boot.log_level(&target.case, &target.metric);
            logs.entry(commit).or_default().entry(machine).or_default().extend(value);
        }
    }
    let at_anchor = logs.remove(&anchor)?;
    let noise = goal.noise.max(posterior.forecast().noise * goal.step.abs());
    let causes = causes(facts, target);
    let partial = |(commit, by_machine): (usize, BTreeMap<usize, Vec<f64>>)| {
        // On the one machine that has booted both most often.
        let both =
            by_machine.iter().filter_map(|(machine, own)| Some((own, at_anchor.get(machine)?)));
        let (own, base) = both.max_by_key(|(own, base)| own.len().min(base.len()))?;
        if own.len().min(base.len()) < MIN_BOOTS || !graph.contains(commit, anchor) {
            return None;
        }
        let lies_between =
            |head: usize| graph.contains(commit, head) && !graph.contains(anchor, head);
        let known =
            causes.iter().filter(|it| graph.find(&it.suspect.head).is_some_and(lies_between));
        // Between a reverted commit and its revert, the level is not known.
        if known.clone().any(|cause| !cause.is_blamed) {
            return None;
        }
        let earlier = request.known_of(target);
        let earlier = earlier.filter(|it| graph.find(&it.commit).is_some_and(lies_between));
        let step = median(own.clone())
            - earlier.clone().map(|it| it.step).sum::<f64>()
            - median(base.clone())
            - known.clone().map(|it| it.step).sum::<f64>();
        let variance = 1.4 * noise.powi(2) * (1.0 / own.len() as f64 + 1.0 / base.len() as f64);
        let variance = variance + earlier.map(|it| it.variance).sum::<f64>();
        let error = (variance + known.map(|cause| cause.variance).sum::<f64>()).sqrt();
        let least = (ERRORS * error).max(log_of(request.limits.min_effect_pct));
        let is_apart = step.abs().min((goal.step - step).abs()) > least;
        (is_apart && PARTIAL.contains(&(step / goal.step))).then_some((commit, step))
    };
    let mut levels = vec![(anchor, 0.0)];
    for level in logs.into_iter().filter_map(partial) {
        if graph.contains(level.0, levels[levels.len() - 1].0) {
            levels.push(level);
        }
    }
    let (from, to) = match in_vain(&facts.decisions) {
        0 => (levels[0], *levels.get(1)?),
        1..MAX_IN_VAIN if levels.len() > 1 => {
            let head = match &goal.within {
                Some(branch) => &branch.head,
                None => request.ends()?.head.commit()?,
            };
            levels.push((graph.find(head)?, goal.step));
            let share = |pair: &[(usize, f64)]| (pair[1].1 - pair[0].1) / goal.step;
            let steepest = levels.windows(2).max_by(|a, b| share(a).total_cmp(&share(b)))?;
            (steepest[0], steepest[1])
        }
        _ => return None,
    };
    let branch = Branch { fork: graph.hash(from.0).to_owned(), head: graph.hash(to.0).to_owned() };
    (from.0 != to.0).then(|| within(goal, branch, to.1 - from.1))
}

fn in_vain(decisions: &[Decision]) -> usize {
    let mut is_narrowed = false;
    let has_failed = |decision: &&Decision| {
        if let Decision::Search { goal } = decision {
            is_narrowed = goal.within.is_some() && !goal.is_lead;
        }
        is_narrowed && matches!(decision, Decision::GiveUp { .. })
    };
    decisions.iter().filter(has_failed).count()
}
