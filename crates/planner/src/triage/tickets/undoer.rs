//! Looks for the commit from which on a culprit costs nothing.
//!
//! That may be a fix. But a commit that copies the slow code elsewhere does the same, so a fix must
//! also gain by itself.

use std::ops::ControlFlow::Continue;

use slowhound_model::finding::{Backout, Event, MAX_LEFT_IF_SMALL};
use slowhound_model::request::Target;
use slowhound_stats::{CommitId, Shift};

use super::follow_ups::Subject;
use super::pairs::{MAX_ROUNDS, Pooled, Tried};
use super::{Flow, TicketPlanner};
use crate::triage::known::expected;
use crate::triage::share::{Share, is_well_known};

/// Commits at which the culprit cannot be reverted or measured.
const MAX_SKIPS: usize = 6;

pub(super) enum Undoer {
    /// With the events that say so.
    NewFix(Vec<Event>),
    /// One that is known already, or a range, which takes back most of the loss.
    Fix,
    /// It has taken over the culprit's cost, and gains too little for a fix.
    Copy,
    Unknown,
}

struct Range<'a> {
    base: &'a CommitId,
    head: &'a CommitId,
    is_one_commit: bool,
}

impl<'a> TicketPlanner<'a> {
    pub(super) fn undoer(&self, it: &Subject) -> Flow<Undoer> {
        let mut range = None;
        if self.by_revert(it)?.is_ok() {
            // They were reverted with it, and a replay would leave them out.
            for commit in self.lab.facts.backout(it.tip, &it.parent, it.culprit)?.follow_ups() {
                if let Some(fix) = self.as_new_fix(it, commit)? {
                    return Continue(fix);
                } else if self.is_in_a_fix(it.stored, commit)?
                    && let Undoer::Fix = self.judge_undoer(it, commit)?
                {
                    return Continue(Undoer::Fix);
                }
            }
            range = self.bisect_reverts(it)?;
        }
        // Only a replay reaches into broken commits, and into a merged branch that lacks the culprit.
        let commit = match &range {
            Some(Range { head, is_one_commit: true, .. }) => Some(*head),
            _ => self.bisect_replays(it)?,
        };
        match (commit, range) {
            (Some(commit), _) if let Some(fix) = self.as_new_fix(it, commit)? => Continue(fix),
            (Some(commit), _) => self.judge_undoer(it, commit),
            (None, Some(range)) => {
                let left =
                    self.unexplained_in(it, &range)?.map(|own| left_by(own, it, it.presumed));
                let is_fix = left.is_ok_and(|own| own.is_below(MAX_LEFT_IF_SMALL));
                Continue(if is_fix { Undoer::Fix } else { Undoer::Unknown })
            }
            (None, None) => Continue(Undoer::Unknown),
        }
    }

    /// What it has taken from the culprit and not given back, it has copied.
    fn judge_undoer(&self, it: &Subject, commit: &CommitId) -> Flow<Undoer> {
        let is_in_a_fix = self.is_in_a_fix(it.stored, commit)?;
        let counted = it.fixes().filter(|own| own.1 == commit || (is_in_a_fix && own.0.is_range));
        let before = it.presumed - counted.map(|own| own.0.presumed_share()).sum::<f64>();
        let gain = self.effect_of(it.stored, it.culprit, commit, it.tip, 2)?;
        Continue(match gain.map(|own| left_by(own, it, before)) {
            Ok(left) if left.is_below(MAX_LEFT_IF_SMALL) => Undoer::Fix,
            Ok(left) if left.is_above(MAX_LEFT_IF_SMALL) => Undoer::Copy,
            _ => Undoer::Unknown,
        })
    }

    /// None unless it takes back a good part of the loss, and that is news.
    fn as_new_fix(&self, it: &Subject, commit: &CommitId) -> Flow<Option<Undoer>> {
        let is_known = it.stored.lifecycle.patch_of(commit).is_some_and(|own| own.share.is_some());
        if is_known || self.is_in_a_fix(it.stored, commit)? {
            return Continue(None);
        }
        let gain = self.gain_of_follow_up((it.stored, it.original), it.culprit, commit, it.tip)?;
        let Ok(Some(pairs)) = gain else { return Continue(None) };
        Continue(Some(Undoer::NewFix(self.silent_fix(commit, pairs, it.original)?)))
    }

    /// The change across the range, less that of other findings.
    fn unexplained_in(&self, it: &Subject, range: &Range) -> Flow<Tried<Pooled>> {
        let others = self.effects_of_others(it.stored, range.base, range.head)?.unwrap_or_default();
        let target = it.stored.finding.shown.result().map(Target::of);
        let others = target.map_or((0.0, 0.0), |target| expected(&others, &target));
        let pooled = self.pooled(it.stored, (range.base, range.head), 2)?;
        Continue(pooled.map(|own| Pooled { shift: own.shift.beyond(others), ..own }))
    }

    /// Where a revert of the culprit ceases to gain anything.
    fn bisect_reverts(&self, it: &Subject) -> Flow<Option<Range<'a>>> {
        let graph = self.lab.facts.graph(&it.parent, it.tip)?.as_ref().ok();
        let Some((graph, culprit, mut head)) =
            graph.and_then(|own| Some((own, own.find(it.culprit)?, own.find(it.tip)?)))
        else {
            return Continue(None);
        };
        let mut suspects = Vec::from_iter(graph.descendants_of(culprit).skip(1));
        let (mut costly, mut skipped) = (vec![culprit], Vec::new());
        while skipped.len() < MAX_SKIPS {
            let is_suspect = |own: usize| suspects.binary_search(&own).is_ok();
            let depth = graph.contained_weights((0..graph.size()).map(|it| is_suspect(it).into()));
            // Broken commits come in runs, so a probe keeps as far from those as from the ends.
            let tried = skipped.iter().filter(|&&own| is_suspect(own)).map(|&own| depth[own]);
            let tried = Vec::from_iter(tried.chain([0.0, depth[head]]));
            let room = |own: usize| tried.iter().map(|it| (it - depth[own]).abs() as u64).min();
            let untried = suspects.iter().filter(|&own| *own != head && !skipped.contains(own));
            let Some(&probe) = untried.max_by_key(|&&own| room(own)) else { break };
            let cost = |rounds| self.revert_at(it, graph.hash(probe), rounds);
            match self.has_shrunk(it, it.presumed.min(1.0) / 2.0, cost)? {
                Some(true) => {
                    suspects.retain(|&own| graph.contains(probe, own));
                    head = probe;
                }
                Some(false) => {
                    suspects.retain(|&own| !graph.contains(probe, own));
                    costly.push(probe);
                }
                None => skipped.push(probe),
            }
        }
        let base = costly.into_iter().filter(|&own| graph.contains(head, own)).max();
        Continue(base.map(|base| Range {
            base: graph.hash(base),
            head: graph.hash(head),
            is_one_commit: graph.parents_of(head) == [base],
        }))
    }

    /// What the culprit costs a commit that may well be broken.
    fn revert_at(&self, it: &Subject, commit: &CommitId, rounds: usize) -> Flow<Tried<Pooled>> {
        if let Backout::Made { commit: without, .. } =
            self.lab.facts.backout(commit, &it.parent, it.culprit)?
            && let Err(reason) = self.pairs_if_sound(it.stored, (without, commit))?
        {
            return Continue(Err(reason));
        }
        self.cost_by_revert(it, commit, rounds)
    }

    /// Whether the culprit's cost has fallen below this share. None if it cannot be measured.
    pub(super) fn has_shrunk(
        &self,
        it: &Subject,
        limit: f64,
        cost_after: impl Fn(usize) -> Flow<Tried<Pooled>>,
    ) -> Flow<Option<bool>> {
        let mut rounds = 1;
        loop {
            let Ok(now) = cost_after(rounds)? else { return Continue(None) };
            // If chance has overstated the culprit, any later cost would seem to have fallen.
            let then = match is_well_known(it.original) {
                true => Shift::of(it.original),
                false => match self.pooled(it.stored, (&it.parent, it.culprit), rounds)? {
                    Ok(pooled) => pooled.shift,
                    Err(_) => Shift::of(it.original),
                },
            };
            let [now, then] = [now.shift, then].map(|own| Share::of(own, it.original));
            let excess = now.less(then.times(limit));
            if excess.is_above(0.0) || excess.is_below(0.0) || rounds == MAX_ROUNDS {
                return Continue(Some(excess.value < 0.0 && now.less(then).is_below(0.0)));
            }
            rounds += 1;
        }
    }
}

/// Of the loss, if this gain comes on top of the share `before`.
fn left_by(gain: Pooled, it: &Subject, before: f64) -> Share {
    Share::of(gain.shift, it.original).added_to(before, it.original)
}
