//! The comparisons that show how much of a loss a tip has.
//!
//! A revert on the tip, with the culprit's follow-ups if need be, shows what the culprit costs now.
//! The tip's level against the culprit's parent shows what is lost in all, from which the other
//! findings are taken out. A revert of a fix shows whether that still works. Where the culprit
//! cannot be reverted, the later commits are replayed with and without it.

use std::collections::BTreeSet;
use std::ops::ControlFlow::Continue;

use slowhound_model::finding::{Backout, Kind, MAX_LEFT, MAX_LEFT_IF_SMALL, Patch};
use slowhound_model::id::RequestId;
use slowhound_model::request::Target;
use slowhound_stats::CommitId;

use super::follow_ups::Subject;
use super::pairs::{MAX_ROUNDS, Paired, Pooled, Tried};
use super::subject::Difference;
use super::{Flow, TicketPlanner};
use crate::triage::known::{Effect, expected, in_force};
use crate::triage::share::{Share, is_well_known};

/// A revert can tell in the end, however small the loss. The level cannot, since it rests on the
/// other findings' pairs too.
const MAX_ROUNDS_OF_A_REVERT: usize = 3 * MAX_ROUNDS;

/// As a share of the loss. A tip that is further above the culprit's parent has gains of its own.
const MAX_OVERSHOOT: f64 = 1.0;

/// The tip against the culprit's parent.
pub(super) struct Levelled<'a> {
    pub paired: Paired<'a>,
    /// Those of the other findings.
    pub effects: Vec<Effect>,
    pub difference: Difference,
}

#[derive(Clone, Copy)]
pub(super) struct TipVerdict {
    pub request: RequestId,
    pub left: f64,
    pub is_gone: bool,
}

impl<'a> TicketPlanner<'a> {
    /// It `may_be_mended` by a commit that could not be measured.
    pub(super) fn judge_tip(&self, it: &Subject, may_be_mended: bool) -> Flow<Tried<TipVerdict>> {
        let seems_gone = it.stored.finding.is_recovered(it.presumed, self.min_effect_pct());
        let backout = self.lab.facts.backout(it.tip, &it.parent, it.culprit)?;
        let reverted = self.by_revert(it)?;
        let is_contradicted = matches!(reverted, Ok(TipVerdict { is_gone: false, .. }));
        let reverted = match is_contradicted && self.is_mended_within(it, backout.follow_ups()) {
            true => Err("another of its follow-ups may have a loss of its own".to_owned()),
            false => reverted,
        };
        let claimed = it.patches.iter().map(|it| it.0).filter(|it| !it.is_silent);
        let claimed = Patch::share_left(claimed);
        match reverted {
            Ok(verdict) if verdict.is_gone => return Continue(Ok(verdict)),
            // A fix elsewhere that names the culprit may make up for what that still costs. One that
            // does not was tied by just such a revert, so the newer counts.
            Ok(verdict) if claimed > MAX_LEFT => {
                return Continue(Ok(TipVerdict { left: verdict.left.min(claimed), ..verdict }));
            }
            _ => {}
        }
        let is_absent = *backout == Backout::ChangesNothing;
        // Unknown gains could make up for what a partial fix leaves.
        let overshoots = |verdict: TipVerdict| {
            verdict.left < -MAX_OVERSHOOT && it.presumed > MAX_LEFT && !is_absent
        };
        // It takes no build, and the mail wants its numbers anyway.
        if seems_gone
            && !is_contradicted
            && let Ok(verdict @ TipVerdict { is_gone: true, .. }) = self.by_level(it, 1)?
            && !overshoots(verdict)
            && (is_absent || self.fixes_suffice(it, false)?)
        {
            return Continue(Ok(verdict));
        }
        if let Some(verdict) = self.by_fixes(it, is_absent)? {
            return Continue(Ok(verdict));
        }
        let level = match self.by_level(it, MAX_ROUNDS)? {
            // Unrelated gains could bring the level back as well, so they are searched for first.
            Ok(TipVerdict { is_gone: true, .. })
                if !is_absent && !may_be_mended && !self.fixes_suffice(it, is_contradicted)? =>
            {
                Err("its level is back, but no commit is known that has mended it".to_owned())
            }
            Ok(verdict) if overshoots(verdict) => {
                Err("the tip has gained more than its known fixes explain".to_owned())
            }
            // Other commits may have slowed the tip since.
            Ok(verdict) if !verdict.is_gone && (seems_gone || is_absent) && reverted.is_err() => {
                Err("the tip is not back at the level before the culprit".to_owned())
            }
            level => level,
        };
        match reverted.is_ok() || is_absent || level.as_ref().is_ok_and(|it| it.is_gone) {
            true => Continue(level),
            false => Continue(self.without_a_revert(it)?.map_or(level, Ok)),
        }
    }

    /// Whether its fixes suffice, and one of them is among several commits that a revert takes along.
    fn is_mended_within(&self, it: &Subject, follow_ups: &[CommitId]) -> bool {
        // A fix without a tag in other lines rests on such a revert, and cannot excuse a newer one.
        let apart = it.fixes().filter(|own| own.0.is_silent && !follow_ups.contains(own.1));
        let rest = it.presumed - apart.map(|own| own.0.presumed_share()).sum::<f64>();
        follow_ups.len() > 1
            && it.fixes().any(|own| follow_ups.contains(own.1))
            && it.stored.finding.is_recovered(rest, self.min_effect_pct())
    }

    /// Some only if it is gone.
    fn without_a_revert(&self, it: &Subject) -> Flow<Option<TipVerdict>> {
        // A new loss may have taken the place of this one, which the level does not show.
        if it.presumed <= MAX_LEFT_IF_SMALL
            && let Ok(verdict @ TipVerdict { is_gone: true, .. }) = self.by_parts(it)?
        {
            return Continue(Some(verdict));
        }
        // Against a level that shows the loss, a replay may only have copied the slow code.
        if self.level(it)?.is_err() || self.by_level(it, MAX_ROUNDS)?.is_ok_and(|it| !it.is_gone) {
            return Continue(None);
        }
        let replayed =
            self.verdict_by(it, MAX_ROUNDS_OF_A_REVERT, |rounds| self.replayed_cost(it, rounds))?;
        Continue(replayed.ok().filter(|it| it.is_gone))
    }

    /// Whether the known fixes take back most of the loss. They are measured again if that is in
    /// doubt, or `is_contradicted` by a revert.
    fn fixes_suffice(&self, it: &Subject, is_contradicted: bool) -> Flow<bool> {
        let is_sure = is_well_known(it.original)
            && (it.fixes().count() == 0 || (it.presumed <= MAX_LEFT && !is_contradicted));
        Continue(match is_sure || it.fixes().any(|own| own.0.is_range) {
            true => it.presumed <= MAX_LEFT_IF_SMALL,
            false => self.by_parts(it)?.is_ok_and(|own| own.is_gone),
        })
    }

    /// The sum of the culprit, its fixes and its follow-ups, each measured by itself. A follow-up
    /// may be a fix that was too small to be called one.
    fn by_parts(&self, it: &Subject) -> Flow<Tried<TipVerdict>> {
        let backout = self.lab.facts.backout(it.tip, &it.parent, it.culprit)?;
        let commits = BTreeSet::from_iter(it.fixes().map(|own| own.1).chain(backout.follow_ups()));
        if commits.is_empty() || it.fixes().any(|own| own.0.is_range) {
            return Continue(Err("it has no fix that can be measured alone".to_owned()));
        }
        self.verdict_by(it, MAX_ROUNDS_OF_A_REVERT, |rounds| {
            let mut sum = self.pooled(it.stored, (&it.parent, it.culprit), rounds)?;
            for commit in &commits {
                let Ok(Pooled { shift, .. }) = sum else { break };
                let own = self.effect_of(it.stored, it.culprit, commit, it.tip, rounds)?;
                sum = own.map(|own| Pooled { shift: shift.plus(own.shift), ..own });
            }
            Continue(sum)
        })
    }

    /// Has more rounds of pairs measured until they tell.
    fn verdict_by(
        &self,
        it: &Subject,
        max: usize,
        left_after: impl Fn(usize) -> Flow<Tried<Pooled>>,
    ) -> Flow<Tried<TipVerdict>> {
        for rounds in 1..=max {
            let (request, left) = match left_after(rounds)? {
                Ok(Pooled { request, shift }) => (request, Share::of(shift, it.original)),
                Err(reason) => return Continue(Err(reason)),
            };
            let is_final = rounds == max.max(MAX_ROUNDS);
            let is_gone = left.is_gone(it.original, self.min_effect_pct(), is_final);
            // One comparison in two hundred finds a small change where there is none.
            let is_early =
                rounds == 1 && max > 1 && !is_well_known(it.original) && !left.is_sharp();
            if let Some(is_gone) = is_gone.filter(|_| !is_early) {
                return Continue(Ok(TipVerdict { request, left: left.value, is_gone }));
            }
        }
        Continue(Err("its pairs were inconclusive".to_owned()))
    }

    pub(super) fn by_revert(&self, it: &Subject) -> Flow<Tried<TipVerdict>> {
        self.verdict_by(it, MAX_ROUNDS_OF_A_REVERT, |rounds| {
            self.cost_by_revert(it, it.tip, rounds)
        })
    }

    pub(super) fn cost_by_revert(
        &self,
        it: &Subject,
        commit: &CommitId,
        rounds: usize,
    ) -> Flow<Tried<Pooled>> {
        let cost = self.cost_at(it.stored, commit, (&it.parent, it.culprit), rounds)?;
        Continue(cost.and_then(|it| it.ok_or("a revert would change no file".to_owned())))
    }

    pub(super) fn by_level(&self, it: &Subject, max: usize) -> Flow<Tried<TipVerdict>> {
        let expected = match self.level(it)? {
            Ok(level) => expected(&level.effects, &Target::of(level.paired.result)),
            Err(reason) => return Continue(Err(reason)),
        };
        self.verdict_by(it, max, |rounds| {
            let pooled = self.pooled(it.stored, (&it.parent, it.tip), rounds)?;
            Continue(pooled.map(|own| Pooled { shift: own.shift.beyond(expected), ..own }))
        })
    }

    /// Some only if it is gone: the tip is slower without a fix, by all of the loss or, if the
    /// culprit `is_absent`, by a good part.
    fn by_fixes(&self, it: &Subject, is_absent: bool) -> Flow<Option<TipVerdict>> {
        // Near the noise, the first pairs of a revert may have missed its gain.
        let is_in_doubt = |fix: &Patch| is_absent && !fix.is_silent && !is_well_known(it.original);
        let may_help = |&&(fix, _): &&(&Patch, &CommitId)| {
            fix.is_fix
                && !fix.undoes_fix
                && (fix.share.is_none() || fix.helps() || is_in_doubt(fix))
        };
        for (fix, commit) in it.patches.iter().rev().filter(may_help) {
            let Some(parent) = self.before_fix(fix, commit, it.tip)? else { continue };
            let least = fix.share.filter(|_| fix.helps()).unwrap_or(-1.0).max(-1.0) / 3.0;
            for rounds in 1..=MAX_ROUNDS_OF_A_REVERT {
                let Ok(Some(Pooled { request, shift })) =
                    self.cost_at(it.stored, it.tip, (&parent, commit), rounds)?
                else {
                    break;
                };
                let share = Share::of(shift, it.original);
                let rest = it.presumed - fix.presumed_share();
                let mut left = share.added_to(rest, it.original);
                // More pairs of the fix alone would not shrink the error of the culprit's own.
                if !is_absent
                    && let Ok(own) = self.pooled(it.stored, (&it.parent, it.culprit), rounds - 1)?
                {
                    let own = Share::of(own.shift, it.original);
                    left = share.added_to(rest - 1.0, it.original).plus(own);
                }
                let is_final = rounds == MAX_ROUNDS_OF_A_REVERT;
                let is_gone = match is_absent {
                    true => (share.value < least && share.is_below(0.0)).then_some(true),
                    false => left.is_gone(it.original, self.min_effect_pct(), is_final),
                };
                match is_gone {
                    Some(true) => {
                        let left = if is_absent { 0.0 } else { left.value };
                        return Continue(Some(TipVerdict { request, left, is_gone: true }));
                    }
                    Some(false) => break,
                    None if rounds > 1 && share.is_above(2.0 * least) && share.value > least => {
                        break;
                    }
                    None => {}
                }
            }
        }
        Continue(None)
    }

    /// None for a range that the tip cannot be without, unless later commits go too.
    fn before_fix(&self, fix: &Patch, commit: &CommitId, tip: &CommitId) -> Flow<Option<CommitId>> {
        if !fix.is_range {
            return self.lab.parent_of(commit);
        }
        let mut sightings = self.lab.facts.findings()?.iter().flat_map(|it| it.sightings());
        let gain = sightings
            .find(|it| it.kind() == Kind::Improvement && it.shown.suspect().head == commit);
        let Some(base) = gain.map_or(Continue(None), |it| self.before(it))? else {
            return Continue(None);
        };
        Continue(
            self.lab.facts.backout(tip, &base, commit)?.follow_ups().is_empty().then_some(base),
        )
    }

    pub(super) fn level(&self, it: &Subject) -> Flow<Tried<Levelled<'a>>> {
        let effects = match self.effects_of_others(it.stored, &it.parent, it.tip)? {
            Ok(effects) => effects,
            Err(reason) => return Continue(Err(reason)),
        };
        Continue(self.pairs(it.stored, &it.parent, it.tip)?.map(|paired| {
            let difference = Difference::of(paired.result, &in_force(&effects));
            Levelled { paired, effects, difference }
        }))
    }
}
