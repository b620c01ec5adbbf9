//! What a culprit costs where it cannot be reverted.
//!
//! The commits since are cherry-picked onto the kernels with and without the culprit, except those
//! that conflict. If a fix is among them, the two then run alike.

use std::ops::ControlFlow::Continue;

use slowhound_stats::CommitId;
use slowhound_stats::bisect::Graph;

use super::follow_ups::Subject;
use super::pairs::{Pooled, Tried};
use super::{Flow, TicketPlanner};

/// Across more commits, or with more halvings around conflicts, little is left that would build.
const MAX_COMMITS: usize = 3000;
const MAX_STEPS: usize = 128;

/// Without the culprit, and with it.
type Kernels<'k> = (&'k CommitId, &'k CommitId);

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

    /// The commit that makes the two kernels alike.
    pub(super) fn bisect_replays<'k>(&self, it: &'k Subject) -> Flow<Option<&'k CommitId>>
    where
        'a: 'k,
    {
        // The known fixes are left out, so half of what they leave has to go.
        let limit = 1.0 - it.presumed.clamp(0.25, 1.0) / 2.0;
        if self.has_shrunk(it, limit, |rounds| self.replayed_cost(it, rounds))? != Some(true) {
            return Continue(None);
        }
        let judge = |kernels: Kernels| {
            let cost = |rounds| self.pooled_if_sound(it.stored, kernels, rounds);
            Continue(match self.has_shrunk(it, limit, cost)? {
                Some(true) => Step::Narrow,
                Some(false) => Step::Take,
                None => Step::Leave,
            })
        };
        Continue(match self.replay(it, judge)? {
            Replayed::UpTo(commit) => Some(commit),
            _ => None,
        })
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
            // The last commit of a range is seldom its fix, but often what makes it build again.
            let mut fixes = it.fixes().filter(|own| !own.0.is_range);
            let has_fix = fixes.any(|own| graph.has(head, own.1) && !graph.has(base, own.1));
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
