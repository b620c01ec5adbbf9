//! Whether a gain that names no commit is the fix of a loss in its series.
//!
//! It is if the culprit's cost shrinks across it, or if it gains nothing without the culprit.
//! Where neither can be built, it is if it rewrites the culprit's own lines.

use std::ops::ControlFlow::Continue;

use slowhound_model::finding::{Backout, Event, Finding, FixSource, StoredFinding};
use slowhound_model::id::FindingId;
use slowhound_stats::{CommitId, Judgement, Shift};

use super::pairs::{MAX_ROUNDS, is_plain_change};
use super::{Flow, TicketPlanner};
use crate::triage::filing::{fix_seen, measured_as_fix};
use crate::triage::share::{Share, is_well_known};
use crate::triage::ties::{result_against, untied};

/// Of the gain, what must be owed to the culprit.
const MIN_SHARE: f64 = 0.5;

/// What cannot be measured ties nothing smaller than this share of the loss.
pub(super) const MIN_OF_A_REWRITE: f64 = 0.25;

/// From a range, by a rebase.
const MAX_DROPPED: usize = 8;

enum Tie {
    Holds,
    /// One commit of a range is the fix by itself, and these events say so.
    HoldsWithin(Vec<Event>),
    /// Each with its reason.
    Refuted(&'static str),
    Undecided(&'static str),
}

impl TicketPlanner<'_> {
    pub(super) fn measure_tie(&mut self, loss: FindingId, gain: FindingId) -> Flow<()> {
        self.await_following()?;
        let (loss, gain) = (self.lab.facts.finding(loss)?, self.lab.facts.finding(gain)?);
        let Some(seen) = self.lab.awaits_tie(loss, gain)? else {
            return Continue(());
        };
        let (commit, print) = (&seen.shown.suspect().head, &seen.fingerprint);
        let Some((lost, gained)) =
            loss.finding.shown.result().zip(result_against(seen, &loss.finding))
        else {
            return Continue(());
        };
        let tie = self.tie(loss, seen, [&lost.judgement, &gained.judgement])?;
        if let Tie::Refuted(reason) | Tie::Undecided(reason) = tie {
            return self.conclude(gain, untied(loss, matches!(tie, Tie::Undecided(_)), reason));
        }
        if let Tie::HoldsWithin(events) = tie {
            self.record(loss.id, events);
            return self.conclude(gain, untied(loss, true, "one of its commits is, by itself"));
        }
        let by = seen.commit().map_or(FixSource::MeasuredRange, |_| FixSource::Measured);
        self.record(loss.id, [fix_seen(commit, print, by)]);
        self.record(loss.id, measured_as_fix(&loss.finding, seen, &print.patch));
        Continue(())
    }

    fn tie(
        &self,
        loss: &StoredFinding,
        gain: &Finding,
        [lost, gained]: [&Judgement; 2],
    ) -> Flow<Tie> {
        let (suspect, culprits) = (gain.shown.suspect(), loss.lifecycle.culprits());
        let base = self.before(gain)?;
        let (Some(culprit), Some(base)) =
            (self.lab.first_in(&culprits, &suspect.head)?, base.as_ref())
        else {
            return Continue(Tie::Refuted("it does not follow the culprit"));
        };
        // Below a merge, only one side may have the culprit.
        let mut before = base;
        for base in [base].into_iter().chain(&suspect.bases).rev() {
            if self.lab.has(base, culprit)? {
                before = base;
            }
        }
        let Some(parent) = self.before_culprit(loss, culprit)? else {
            return Continue(Tie::Undecided("the culprit has no parent"));
        };
        let size = (gained.step().0 / lost.step().0).abs().min(1.0);
        let tied = |rewrites: bool, why| {
            let holds = rewrites && size >= MIN_OF_A_REWRITE;
            Continue(if holds { Tie::Holds } else { Tie::Undecided(why) })
        };
        let cost_at = |tip: &CommitId, rounds: usize| {
            let cost = self.cost_at(loss, tip, (&parent, culprit), rounds)?.ok();
            let shift = cost.map(|it| it.map_or(Shift::default(), |pooled| pooled.shift));
            Flow::Continue(shift.map(|it| Share::of(it, lost)))
        };
        let is_range = gain.commit().is_none();
        let candidates = suspect.candidates.iter().filter(|_| is_range);
        let mut patches = candidates.filter_map(|it| loss.lifecycle.patch_of(it).zip(Some(it)));
        // The range may have other gains too.
        if let Some((fix, commit)) = patches.find(|it| it.0.is_fix && it.0.share.is_none()) {
            let measured = self.measurement_of(loss, &fix.id, commit, &suspect.head)?;
            return Continue(measured.map_or(Tie::Holds, |it| Tie::HoldsWithin(vec![it])));
        }
        let shrinks = by_share(size, "the culprit costs as much after it as before", |rounds| {
            let Some(after) = cost_at(&suspect.head, rounds)? else { return Continue(None) };
            Continue(cost_at(before, rounds)?.map(|earlier| earlier.less(after)))
        })?;
        if let Some(tie) = shrinks {
            let without = |tip: &'_ CommitId| match self.lab.facts.backout(tip, &parent, culprit)? {
                _ if tip == culprit => Flow::Continue(parent.clone()),
                Backout::Made { commit, .. } => Continue(commit.clone()),
                _ => Continue(tip.clone()),
            };
            let ends = (&without(before)?, &without(&suspect.head)?);
            return self.unless_fluke(tie, loss, ends, gained);
        }
        let with_culprit = self.lab.facts.pick(culprit, base, &suspect.head)?;
        let alone = self.lab.facts.pick(&parent, base, &suspect.head)?;
        if is_range && (with_culprit.is_err() || alone.is_err()) {
            let backout = self.lab.facts.backout(&suspect.head, &parent, culprit)?;
            // The range's gain may be that of another commit, so its rewrites are tried alone.
            let (why, tip) =
                ("neither it nor the culprit can be tried without the other", &suspect.head);
            let within = backout.follow_ups().iter().filter(|it| suspect.candidates.contains(it));
            for commit in within.filter(|_| loss.finding.commit().is_some()) {
                if let Ok(Some(pairs)) =
                    self.gain_of_follow_up((loss, lost), culprit, commit, tip)?
                {
                    return Continue(Tie::HoldsWithin(self.silent_fix(commit, pairs, lost)?));
                }
            }
            return tied(false, why);
        }
        let Ok(alone) = alone else {
            let [own, other] = [gain, &loss.finding].map(|it| &it.fingerprint.paths);
            let rewrites = with_culprit.is_ok() || own.iter().any(|path| other.contains(path));
            return tied(
                rewrites,
                "it does not rewrite the culprit, and cannot be tried without it",
            );
        };
        // A range may hold other gains beside the fix.
        let whole = if is_range { (lost.step().0 / gained.step().0).abs().min(1.0) } else { 1.0 };
        // It may need a later commit instead, so it has to gain on the culprit itself.
        let needs_it = by_share(whole, "it does not need the culprit for its gain", |rounds| {
            let Ok(with_culprit) = with_culprit else { return Continue(None) };
            let gain_on = |ends| {
                Flow::Continue(
                    self.pooled(loss, ends, rounds)?.ok().map(|it| Share::of(it.shift, gained)),
                )
            };
            let (with, without) = (gain_on((culprit, with_culprit))?, gain_on((&parent, alone))?);
            Continue(with.zip(without).map(|(with, without)| with.less(without)))
        })?;
        let tie = needs_it.unwrap_or(Tie::Undecided("it cannot be measured without the culprit"));
        self.unless_fluke(tie, loss, (&parent, alone), gained)
    }

    /// Chance may have overstated a small gain, and a fix then seems to be refuted. So the gain must
    /// also show between these two kernels, which lack the culprit.
    fn unless_fluke(
        &self,
        tie: Tie,
        loss: &StoredFinding,
        ends: (&CommitId, &CommitId),
        gained: &Judgement,
    ) -> Flow<Tie> {
        let shift_after =
            |rounds| Continue(self.pooled(loss, ends, rounds)?.ok().map(|it| it.shift));
        let is_fluke = matches!(tie, Tie::Refuted(_))
            && !is_well_known(gained)
            && !is_plain_change(gained.step().0, shift_after)?;
        Continue(if is_fluke { Tie::Undecided("it gains little without the culprit") } else { tie })
    }

    /// A merge of the lab's own is made again, since the mirror may have dropped it.
    pub(super) fn before(&self, seen: &Finding) -> Flow<Option<CommitId>> {
        Continue(match seen.culprit().filter(|it| it.has_merged_bases()) {
            Some(culprit) => self.lab.facts.merge(culprit.suspect.bases.clone())?.clone(),
            None => seen.base().cloned(),
        })
    }

    /// For this copy of it.
    pub(super) fn before_culprit(
        &self,
        stored: &StoredFinding,
        culprit: &CommitId,
    ) -> Flow<Option<CommitId>> {
        if let Some(seen) = stored.sightings().find(|it| it.shown.suspect().head == culprit) {
            return self.before(seen);
        }
        // The copy of a range begins with that of its oldest commit.
        let (facts, candidates) = (self.lab.facts, &stored.finding.shown.suspect().candidates);
        let line = facts.line(culprit, candidates.len() + 1)?;
        if let [oldest, _, ..] = &candidates[..]
            && let Some((print, _)) = facts.fingerprint(oldest)?
        {
            for pair in line.windows(2).rev().take(MAX_DROPPED) {
                if facts.fingerprint(&pair[0])?.as_ref().is_some_and(|it| it.0.patch == print.patch)
                {
                    return Continue(Some(pair[1].clone()));
                }
            }
        }
        Continue(line.get(1..).and_then(<[CommitId]>::last).cloned())
    }
}

/// It holds if what is measured is most of `whole`, in as many rounds as that takes. None if that
/// cannot be measured.
fn by_share(
    whole: f64,
    refutation: &'static str,
    after: impl Fn(usize) -> Flow<Option<Share>>,
) -> Flow<Option<Tie>> {
    for rounds in 1..=2 * MAX_ROUNDS {
        let Some(share) = after(rounds)? else { return Continue(None) };
        let (is_most, is_final) = (share.value >= MIN_SHARE * whole, rounds == 2 * MAX_ROUNDS);
        // A first round may end after a few pairs, which can understate their noise.
        if is_most && rounds > 1 && share.is_above(if is_final { 0.0 } else { 0.3 * whole }) {
            return Continue(Some(Tie::Holds));
        } else if !is_most && share.is_below(0.6 * whole) {
            return Continue(Some(Tie::Refuted(refutation)));
        } else if rounds == MAX_ROUNDS && !(is_most && share.is_above(0.0)) {
            // Most gains are no fix, so one that only just seems to be gets as many rounds again.
            break;
        }
    }
    Continue(Some(Tie::Undecided("its pairs were inconclusive")))
}
