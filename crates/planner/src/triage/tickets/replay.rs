//! What a culprit still costs if it cannot be backed out of the tip.
//!
//! The commits since are cherry-picked onto the kernels with and without it, except those that
//! conflict. A fix in other lines is among them, so the two then run alike.

use std::ops::ControlFlow::Continue;

use slowhound_stats::CommitId;
use slowhound_stats::bisect::Graph;

use super::follow_ups::Subject;
use super::{Flow, TicketPlanner};

/// Each conflict is found by halving. With more, the kernels have little in common with the tip.
const MAX_PICKS: usize = 128;

pub(super) struct Replay {
    /// Without the culprit, and with it.
    pub kernels: [CommitId; 2],
    pub skipped: Vec<CommitId>,
}

impl TicketPlanner<'_> {
    /// None if nothing since applies, or too much conflicts.
    pub(super) fn replay(&self, it: &Subject) -> Flow<Option<Replay>> {
        let facts = self.lab.facts;
        let Ok(graph) = facts.graph(&it.parent, it.tip)? else { return Continue(None) };
        let Some((culprit, tip)) = graph.find(it.culprit).zip(graph.find(it.tip)) else {
            return Continue(None);
        };
        let (mut without, mut with, mut skipped) = (&it.parent, it.culprit, Vec::new());
        let mut pending = vec![line_to(tip, |commit| graph.parent_with(commit, culprit))];
        for _ in 0..MAX_PICKS {
            let Some(line) = pending.pop() else {
                let kernels = [without.clone(), with.clone()];
                return Continue((with != it.culprit).then_some(Replay { kernels, skipped }));
            };
            let [first, .., last] = line[..] else { continue };
            let [base, head] = [first, last].map(|commit| graph.hash(commit));
            let pick = |onto: &CommitId| match onto == base {
                true => Flow::Continue(Some(head)),
                false => Continue(facts.pick(onto, base, head)?.as_ref().ok()),
            };
            if let Some(one) = pick(without)?
                && let Some(other) = pick(with)?
            {
                (without, with) = (one, other);
            } else if line.len() > 2 {
                let middle = line.len() / 2;
                pending.extend([line[middle..].to_vec(), line[..=middle].to_vec()]);
            } else {
                skipped.push(head.clone());
                pending.extend(branches_of(graph, last, first));
            }
        }
        Continue(None)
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
