//! When the pairs for a check have shown what they were to show, or that they will not.

use slowhound_model::request::{CheckKind, Conclusion, Ends, Experiment};
use slowhound_stats::{EVIDENCE, Judgement, Verdict, log_of};

use super::belief::Memory;
use super::dispatch::Dispatch;
use super::tally::Score;
use super::verification::{CORROBORATION, Verification};

/// A suspect passes only when all the boots together leave this little doubt, or when its own
/// pairs have this many times the evidence that they need.
const SURE: f64 = 0.9997;
const OVERWHELMING: f64 = 100.0;

/// Its pairs are broken off when its chance and their evidence are below these.
const UNLIKELY: f64 = 0.15;
const FEEBLE: f64 = 3.0;

/// What must be left of the effect in other layouts or states, and what a revert must recover of it.
pub const MIN_SHARE: f64 = 1.0 / 3.0;

/// A merged branch must be shown to have less than the first share of the merge's effect. It is
/// searched once it has more than the second. They overlap, so that one of the two is soon shown.
const SHARES_OF_A_BRANCH: (f64, f64) = (0.5, 0.25);

/// An effect dwarfs the noise if it is this many times as large.
pub const FAR_ABOVE_NOISE: f64 = 10.0;

pub fn dwarfs_noise(pairs: &Judgement) -> bool {
    log_of(pairs.size_pct()).abs() >= FAR_ABOVE_NOISE * log_of(pairs.spread_pct())
}

/// None while more pairs could tell. `score` is the target's.
pub(super) fn conclusion(
    experiment: &Experiment,
    dispatch: Dispatch,
    ends: &Ends,
    score: &Score,
    memory: &mut Memory,
) -> Option<Conclusion> {
    let step = experiment.forecast.step;
    let above = |share: f64| score.pairs.evidence_beyond(experiment.offset + share * step, step);
    let below = |share: f64| score.pairs.evidence_beyond(experiment.offset + share * step, -step);
    let share = (log_of(score.pairs.size_pct()) - experiment.offset) / step;
    let shows = score.verdict.is_change() && share > 0.0;
    let is_refuted = !shows && score.verdict != Verdict::Inconclusive;
    let (has_passed, has_failed) = match experiment.check {
        CheckKind::Branch => (
            below(SHARES_OF_A_BRANCH.0) >= experiment.threshold,
            above(SHARES_OF_A_BRANCH.1) >= CORROBORATION,
        ),
        CheckKind::Layouts | CheckKind::States | CheckKind::Revert => {
            (share >= MIN_SHARE && above(0.0) >= experiment.threshold, below(MIN_SHARE) >= EVIDENCE)
        }
        // The expected step is that of a whole recovery.
        CheckKind::Tip => (
            below(1.0 - MIN_SHARE) >= experiment.threshold,
            share >= 1.0 - MIN_SHARE && above(0.0) >= experiment.threshold,
        ),
        // No search vouches for it, so only an effect far above the noise passes on the verdict alone.
        CheckKind::Pairs if dispatch.facts.goal().is_some_and(|it| it.1.is_lead) => {
            let is_faded = share < MIN_SHARE
                && log_of(score.pairs.size_pct()) * step.signum()
                    < log_of(score.standard.min_effect_pct);
            let is_sure = || {
                dwarfs_noise(&score.pairs.judge(score.standard))
                    || above(0.0) >= OVERWHELMING * experiment.threshold
            };
            (shows && is_sure(), is_faded || is_refuted)
        }
        CheckKind::Pairs | CheckKind::Code => {
            let (suspect, evidence) = (Verification::open(dispatch)?.suspect, above(0.0));
            let chance = memory.belief(dispatch)?.chance_of(suspect);
            // Until a merge has met its last parent, that parent's side remains possible.
            let mut earlier = suspect.bases.iter().rev().skip(1);
            let is_last = earlier.all(|it| Some(it) != ends.base.commit());
            let is_sure =
                !is_last || chance >= SURE || evidence >= OVERWHELMING * experiment.threshold;

            (shows && is_sure, is_refuted || (chance < UNLIKELY && evidence < FEEBLE))
        }
    };
    has_passed.then_some(Conclusion::Passed).or(has_failed.then_some(Conclusion::Failed))
}
