//! Which change to search for next, if any.

use slowhound_model::error::Error;
use slowhound_model::request::{
    Branch, CheckKind, CheckResult, Decision, Facts, Goal, MetricResult, Obstacle, Question,
    Ruling, Scope, Target,
};
use slowhound_stats::bisect::Graph;
use slowhound_stats::{Verdict, log_of};

use super::brief::{comparison, leaves_no_doubt};
use super::causes::causes;
use super::change::{self, Change, OVERSHOOT_ERRORS};
use super::dispatch::Dispatch;
use super::leads;

/// Between two releases, every metric may have several culprits. This bounds the bill. A
/// search that shows that there is none does not count.
const MAX_SEARCHES: usize = 16;

/// A watched branch's request ends after this many, so that the losses which its probes have shown
/// come before further gains.
const MAX_GAINS: usize = 2;

/// A goal ends after this many suspects that were cleared, or this many shown innocent.
const MAX_CLEARED: usize = 8;
const MAX_INNOCENT: usize = 3;

/// The chance that no commit is behind a change, by what we know of the change.
const NONE_IF_FIRM: f64 = 0.02;
const NONE_IF_LAYOUT_MAY_BE: f64 = 0.3;
const NONE_IF_UNPROVEN: f64 = 0.3;
const NONE_IF_REMAINDER: f64 = 0.6;

/// How likely it must become that there is none, to end a search. Less is asked where nobody has
/// claimed a change.
const DISMISS_AT: f64 = 0.997;
const DISMISS_REMAINDER_AT: f64 = 0.93;
const DISMISS_HUNCH_AT: f64 = 0.95;

/// In comparisons.
const BUDGET: usize = 10;
const BUDGET_OF_HUNCH: usize = 5;

/// Layout may have made up this much of the change between the ends.
const SHARE_OF_LAYOUT: f64 = 0.5;

/// A branch is not searched if known causes in it leave less than this share of its step.
const MIN_OF_A_BRANCH: f64 = 0.3;

pub fn next(dispatch: Dispatch, graph: &Graph, scope: Scope) -> Decision {
    let Dispatch { request, facts } = dispatch;
    if let Some((since, goal)) = facts.goal() {
        return resume(&facts.decisions[since..], goal);
    }
    // For a watched branch, equal sizes are not enough to tie a gain to a loss.
    if let Some(undo) =
        undo(facts, graph, request.limits.min_effect_pct).filter(|_| request.origin.is_none())
    {
        return undo;
    }
    let closed = closed_goals(facts);

    let Some(ends) = facts.ends_compared().filter(|_| has_room(facts)) else {
        return Decision::Finish;
    };
    if let (Some(_), [first, second, ..]) = (request.alert(), &ends.results[..]) {
        let error = Error::input(format!(
            "an expected change must be of one metric, but there are {} and {}",
            first.metric, second.metric
        ));
        return Decision::Abandon { error: error.hint("name one with --metric") };
    }
    if let Some(goal) = closed.last().and_then(|last| within_branch(facts, graph, *last)) {
        return Decision::Search { goal };
    }
    let changes = Change::all_in(dispatch, ends);
    if let (Some(_), [change], Some(ends)) = (dispatch.alert(), &changes[..], request.ends())
        && !closed.is_empty()
        && facts.blamed().next().is_none()
        && goal(dispatch, change).is_none()
        && change.ends_plainly_differ(dispatch)
    {
        return Decision::Compare { ends: ends.clone(), experiment: None };
    }
    let leads = leads::goals(dispatch, graph);
    if let Some((goal, _)) = leads.iter().find(|(_, is_loss)| *is_loss) {
        return Decision::Search { goal: goal.clone() };
    }
    let open = within_scope(&changes, scope);
    let rank = |change: &Change| {
        (change.is_loss, change.is_firm, causes(facts, &change.target).is_empty())
    };
    let goals = open.filter_map(|change| Some((rank(change), goal(dispatch, change)?)));
    let first = goals.max_by(|a, b| a.0.cmp(&b.0).then(a.1.step.abs().total_cmp(&b.1.step.abs())));
    let gains = facts.blamed().filter(|it| it.result.judgement.verdict == Verdict::Improvement);
    let has_had_its_gains = request.origin.is_some() && gains.count() >= MAX_GAINS;
    match first {
        Some(((false, ..), _)) if has_had_its_gains => Decision::Finish,
        Some((_, goal)) => {
            let fits = |it: &Goal| it.target == goal.target && it.step * goal.step > 0.0;
            Decision::Search { goal: leads.into_iter().map(|it| it.0).find(fits).unwrap_or(goal) }
        }
        None => Decision::Finish,
    }
}

fn within_scope(changes: &[Change], scope: Scope) -> impl Iterator<Item = &Change> {
    let only_losses = scope == Scope::Regressions
        || (scope == Scope::Worst && changes.iter().any(|it| it.is_loss && it.is_firm));
    changes.iter().filter(move |change| change.is_loss || !only_losses)
}

/// Those with a change between the ends that no commit is known for yet.
pub fn cases_to_search(dispatch: Dispatch) -> Vec<String> {
    let (Question::Bisect { scope, .. }, Some(ends)) =
        (&dispatch.request.question, dispatch.facts.ends_compared())
    else {
        return Vec::new();
    };
    let changes = Change::all_in(dispatch, ends);
    let open =
        within_scope(&changes, *scope).filter(|it| causes(dispatch.facts, &it.target).is_empty());
    open.map(|change| change.target.case.clone()).collect()
}

fn has_room(facts: &Facts) -> bool {
    closed_goals(facts).iter().filter(|(_, end)| !is_dismissal(end)).count() < MAX_SEARCHES
}

/// After a suspect was cleared.
fn resume(decisions: &[Decision], goal: &Goal) -> Decision {
    let cleared = decisions.iter().filter_map(|decision| match decision {
        Decision::Clear { suspect, ruling, .. } => Some((ruling, suspect)),
        _ => None,
    });
    let innocent = cleared.clone().filter(|cleared| *cleared.0 == Ruling::Innocent).count();
    if goal.is_lead {
        let (target, obstacle) = (goal.target.clone(), Obstacle::Lead);
        return Decision::GiveUp { target, obstacle, candidates: Vec::new() };
    }
    let candidates = match cleared.clone().next_back() {
        Some((Ruling::Unproven, suspect)) => suspect.candidates.clone(),
        _ if innocent >= MAX_INNOCENT || cleared.count() >= MAX_CLEARED => Vec::new(),
        _ => return Decision::Search { goal: goal.clone() },
    };
    Decision::GiveUp { target: goal.target.clone(), obstacle: Obstacle::Unconfirmed, candidates }
}

/// After a merge was found to carry its branch's change.
fn within_branch(facts: &Facts, graph: &Graph, (last, end): (&Goal, &Decision)) -> Option<Goal> {
    let Decision::Clear { ruling: Ruling::Carrier { branch, step }, .. } = end else {
        return None;
    };
    let mut known = causes(facts, &last.target);
    known.retain(|it| graph.has(&branch.head, &it.suspect.head));
    known.retain(|it| !graph.has(&branch.fork, &it.suspect.head));
    let left = step - known.iter().map(|cause| cause.step).sum::<f64>();
    (left / step > MIN_OF_A_BRANCH).then(|| within(last, branch.clone(), left))
}

pub(super) fn within(goal: &Goal, branch: Branch, step: f64) -> Goal {
    let (no_culprit, dismiss_at) = (NONE_IF_UNPROVEN, DISMISS_HUNCH_AT);
    Goal { step, no_culprit, dismiss_at, within: Some(branch), ..goal.clone() }
}

fn goal(dispatch: Dispatch, change: &Change) -> Option<Goal> {
    let Dispatch { request, facts } = dispatch;
    let causes = causes(facts, &change.target);
    let is_remainder = causes.iter().any(|cause| cause.is_blamed);
    let mut step = match change.remainder(&causes, request.limits.min_effect_pct) {
        // What only an excused commit explains has yet to be explained.
        rest if !is_remainder => {
            rest.filter(|rest| rest * change.step < 0.0).unwrap_or(change.step)
        }
        rest => rest?,
    };
    // What varied layouts do not show is searched for again at half the size, if they hint at
    // that, and then in the kernels as they are built.
    let may_be_layout = !is_remainder && (change.is_firm || dispatch.alert().is_some());
    let (mut layouts, mut state) = (request.varies_layouts(), None);
    for (goal, end) in closed_goals(facts) {
        // What obstructs one metric of a case obstructs the others.
        let bears = match is_dismissal(end) {
            true => goal.target == change.target,
            false => goal.target.case == change.target.case,
        };
        match end {
            _ if !bears => {}
            Decision::GiveUp { obstacle: Obstacle::Lead, .. } => {}
            Decision::GiveUp { obstacle: Obstacle::Untestable, .. } => return None,
            Decision::GiveUp { .. } if goal.within.is_some() => {}
            Decision::GiveUp { .. } if goal.layouts && may_be_layout => {
                let rest = (1.0 - SHARE_OF_LAYOUT) * step;
                layouts = is_dismissal(end)
                    && goal.step == change.step
                    && rest.abs() > log_of(request.limits.min_effect_pct)
                    && change.in_other_layouts(dispatch, state) / rest > 0.5;
                step = if layouts { rest } else { change.step };
            }
            // The ends were compared over many states, and the usual one may be the exception.
            Decision::GiveUp { obstacle: Obstacle::NoCulprit | Obstacle::Unconfirmed, .. }
                if state.is_none() && goal.target == change.target =>
            {
                state = Some(change.typical_state(dispatch, &causes)?);
                layouts = request.varies_layouts();
            }
            Decision::GiveUp { .. } => return None,
            Decision::Blame { culprit } if culprit.is_layout_dependent() => return None,
            // It explains an alert, which saw only the usual state, but no change between the ends.
            Decision::Blame { culprit }
                if culprit.is_state_dependent() && dispatch.alert().is_some() =>
            {
                return None;
            }
            _ => {}
        }
    }
    let (no_culprit, dismiss_at) = match (change.is_firm, dispatch.alert()) {
        _ if is_remainder => (NONE_IF_REMAINDER, DISMISS_REMAINDER_AT),
        (false, None) => (NONE_IF_UNPROVEN, DISMISS_HUNCH_AT),
        (false, Some(_)) => (NONE_IF_UNPROVEN, DISMISS_AT),
        (true, _) if layouts => (NONE_IF_LAYOUT_MAY_BE, DISMISS_AT),
        (true, _) => (NONE_IF_FIRM, DISMISS_AT),
    };
    let is_hunch = !change.is_firm && dispatch.alert().is_none();
    let budget = if is_hunch { BUDGET_OF_HUNCH } else { BUDGET };
    let (target, noise, ends_change_pct) = (change.target.clone(), change.noise, change.percent());
    Some(Goal {
        target,
        step,
        noise,
        no_culprit,
        dismiss_at,
        budget,
        layouts,
        state,
        within: None,
        ends_change_pct,
        is_lead: false,
    })
}

fn is_dismissal(end: &Decision) -> bool {
    matches!(end, Decision::GiveUp { obstacle: Obstacle::NoCulprit, .. })
}

/// Since the ends were last compared, each with the decision that ended it.
fn closed_goals(facts: &Facts) -> Vec<(&Goal, &Decision)> {
    let (mut open, mut closed) = (None, Vec::new());
    for decision in &facts.decisions {
        match decision {
            Decision::Compare { experiment: None, .. } => closed.clear(),
            Decision::Search { goal } => open = Some(goal),
            _ if decision.ends_goal() => closed.extend(open.take().zip(Some(decision))),
            _ => {}
        }
    }
    closed
}

/// A commit whose revert could not be tried does not explain the tip if a later one cancels it.
fn undo(facts: &Facts, graph: &Graph, min_effect_pct: f64) -> Option<Decision> {
    let (_, Decision::Blame { culprit: latest }) = facts.latest_decision()? else {
        return None;
    };
    let (target, later) = (Target::of(&latest.result), graph.find(&latest.suspect.head)?);
    let (step, variance) = latest.result.judgement.step();
    let undone = facts.blamed().filter(|_| latest.offsets()).find(|culprit| {
        let cancels = |result: &MetricResult| {
            let own = result.judgement.step();
            let doubt = OVERSHOOT_ERRORS * (variance + own.1).sqrt();
            (step + own.0).abs() < doubt.max(log_of(min_effect_pct))
        };
        !culprit.offsets()
            && target.among(culprit.results()).is_some_and(cancels)
            && graph.find(&culprit.suspect.head).is_some_and(|own| graph.contains(later, own))
            && !culprit.has_check(CheckKind::Revert, CheckResult::Passed)
            && !facts.is_undone(&culprit.suspect.head)
    })?;
    Some(Decision::Undo { commit: undone.suspect.head.clone(), by: latest.suspect.head.clone() })
}

/// For a request that would otherwise finish.
pub fn sequel(Dispatch { request, facts }: Dispatch) -> Option<Decision> {
    let is_open = |result: &MetricResult| {
        let left_pct = change::missing(request, facts, result);
        left_pct.is_some_and(|left| change::counts(request, result, left))
            || (!leaves_no_doubt(request, result) && causes(facts, &Target::of(result)).is_empty())
    };
    let is_explained = !comparison(request, facts)?.results.iter().any(is_open)
        && !facts.standing_culprits().is_empty();
    // A scout's word is only a lead, so it has nothing to prove.
    let is_done = is_explained || request.scouts_for.is_some();
    request
        .ends()
        .filter(|_| !is_done)
        .map(|ends| Decision::Compare { ends: ends.clone(), experiment: None })
}
