//! Looks for the commit, in other lines, from which on a culprit costs nothing.
//!
//! The commits since are cherry-picked onto the kernels with and without the culprit, except those
//! that conflict. If a fix is among them, the two then run alike. But so they do if the slow code
//! was copied, so the commit that makes them alike must also gain by itself.

use std::ops::ControlFlow::Continue;

use slowhound_model::finding::{Event, MAX_LEFT};
use slowhound_stats::CommitId;
use slowhound_stats::bisect::Graph;

use super::follow_ups::Subject;
use super::pairs::{MAX_ROUNDS, Pooled, Tried};
use super::{Flow, TicketPlanner};
use crate::triage::share::Share;

/// Across more commits, or with more halvings around conflicts, little is left that would build.
const MAX_COMMITS: usize = 3000;
const MAX_STEPS: usize = 128;

/// Without the culprit, and with it.
type Kernels<'k> = (&'k CommitId, &'k CommitId);

pub(super) enum Replay {
    /// With the events that say so.
    Fix(Vec<Event>),
    /// A commit has taken over the culprit's cost, and gains nothing.
    Copy,
    Nothing,
}

enum Step {
    Take,
    /// As if it conflicted.
    Leave,
    /// It has what is looked for.
    Narrow,
}

enum Replayed<'k> {
    Whole(Kernels<'k>),
    UpTo(&'k CommitId),
    TooLong,
}

impl<'a> TicketPlanner<'a> {
    /// What the culprit costs with the later commits, but without its known fixes.
    pub(super) fn replayed_cost(&self, it: &Subject, rounds: usize) -> Flow<Tried<Pooled>> {
        match self.replay(it, |_| Continue(Step::Take))? {
            Replayed::Whole(kernels) if kernels.1 != it.culprit => {
                self.pooled_if_sound(it.stored, kernels, rounds)
            }
            _ => Continue(Err("the later commits do not apply without it".to_owned())),
        }
    }

    pub(super) fn search_by_replay(&self, it: &Subject) -> Flow<Replay> {
        if has_shrunk(it, |rounds| self.replayed_cost(it, rounds))? != Some(true) {
            return Continue(Replay::Nothing);
        }
        let judge = |kernels: Kernels| {
            let cost = |rounds| self.pooled_if_sound(it.stored, kernels, rounds);
            Continue(match has_shrunk(it, cost)? {
                Some(true) => Step::Narrow,
                Some(false) => Step::Take,
                None => Step::Leave,
            })
        };
        let Replayed::UpTo(commit) = self.replay(it, judge)? else {
            return Continue(Replay::Nothing);
        };
        let is_known = it.stored.lifecycle.patch_of(commit).is_some_and(|own| own.share.is_some());
        if is_known || self.is_in_a_fix(it.stored, commit)? {
            return Continue(Replay::Nothing);
        }
        let gain = self.gain_of_follow_up((it.stored, it.original), it.culprit, commit, it.tip)?;
        if let Ok(Some(pairs)) = gain {
            return self.silent_fix(commit, pairs, it.original).map_continue(Replay::Fix);
        }
        let effect = self.effect_of(it.stored, it.culprit, commit, it.tip, 2)?;
        let is_idle = effect.is_ok_and(|own| Share::of(own.shift, it.original).is_above(-MAX_LEFT));
        Continue(if is_idle { Replay::Copy } else { Replay::Nothing })
    }

    /// Picks as many commits at once as apply and as `judge` takes, and halves the rest.
    fn replay<'k>(
        &self,
        it: &'k Subject,
        judge: impl Fn(Kernels) -> Flow<Step>,
    ) -> Flow<Replayed<'k>>
    where
        'a: 'k,
    {
        let facts = self.lab.facts;
        let graph = facts.graph(&it.parent, it.tip)?.as_ref().ok();
        let Some((graph, culprit, tip)) = graph
            .filter(|own| own.size() <= MAX_COMMITS)
            .and_then(|own| Some((own, own.find(it.culprit)?, own.find(it.tip)?)))
        else {
            return Continue(Replayed::TooLong);
        };
        let mut kernels = (&it.parent, it.culprit);
        let mut pending = vec![line_to(tip, |commit| graph.parent_with(commit, culprit))];
        for _ in 0..MAX_STEPS {
            let Some(line) = pending.pop() else { return Continue(Replayed::Whole(kernels)) };
            let [first, .., last] = line[..] else { continue };
            let [base, head] = [first, last].map(|commit| graph.hash(commit));
            let pick = |onto: &CommitId| match onto == base {
                true => Flow::Continue(Some(head)),
                false => Continue(facts.pick(onto, base, head)?.as_ref().ok()),
            };
            let has_fix = it.fixes().any(|own| graph.has(head, own.1) && !graph.has(base, own.1));
            if !has_fix
                && let Some(without) = pick(kernels.0)?
                && let Some(with) = pick(kernels.1)?
            {
                let is_one_commit = line.len() == 2 && graph.parents_of(last).len() == 1;
                match judge((without, with))? {
                    Step::Take => {
                        kernels = (without, with);
                        continue;
                    }
                    Step::Narrow if is_one_commit => return Continue(Replayed::UpTo(head)),
                    Step::Narrow | Step::Leave => {}
                }
            }
            let middle = line.len() / 2;
            match line.len() {
                2 => pending.extend(branches_of(graph, last, first)),
                _ => pending.extend([line[middle..].to_vec(), line[..=middle].to_vec()]),
            }
        }
        Continue(Replayed::TooLong)
    }
}

/// Whether the culprit's cost has fallen by half of what its known fixes leave. None if it cannot
/// be measured.
fn has_shrunk(
    it: &Subject,
    cost_after: impl Fn(usize) -> Flow<Tried<Pooled>>,
) -> Flow<Option<bool>> {
    let halfway = 1.0 - it.presumed.clamp(0.25, 1.0) / 2.0;
    let mut rounds = 1;
    loop {
        let Ok(Pooled { shift, .. }) = cost_after(rounds)? else { return Continue(None) };
        let share = Share::of(shift, it.original);
        if share.is_above(halfway) || share.is_below(halfway) || rounds == MAX_ROUNDS {
            return Continue(Some(share.value < halfway));
        }
        rounds += 1;
    }
}

/// Oldest first.
fn line_to(head: usize, parent_of: impl Fn(usize) -> Option<usize>) -> Vec<usize> {
    let mut line = Vec::from_iter(std::iter::successors(Some(head), |&it| parent_of(it)));
    line.reverse();
    line
}

/// What a merge adds to one of its parents, each branch from its fork on.
fn branches_of(graph: &Graph, merge: usize, parent: usize) -> impl Iterator<Item = Vec<usize>> {
    let before = move |commit: usize| {
        graph.parents_of(commit).first().copied().filter(|_| !graph.contains(parent, commit))
    };
    graph.parents_of(merge).iter().map(move |&head| line_to(head, before))
}
