//! A phase of fresh pairs: which cases the next one runs, and when there are enough.

use rand::{Rng, RngExt};
use slowhound_model::request::{Conclusion, Decision, Experiment, Failure, Kernel, Purpose};
use slowhound_stats::{CommitId, EVIDENCE, Verdict, fewest_pairs};

use super::belief::Memory;
use super::brief::{self, PAIRS};
use super::dispatch::Dispatch;
use super::experiment::conclusion;
use super::step::{Planned, Step, wait};
use super::tally::{Phase, Score, Tally, both_fail};

/// With an alert, the ends get only the pairs that show that they run, and how noisy they are.
const PAIRS_WITH_HISTORY: usize = 1;
const PAIRS_WITHOUT_HISTORY: usize = 4;
const ENOUGH_HISTORY: usize = 8;

/// An experiment may take this many times the boots of a comparison, since a search is at stake.
const EXPERIMENT_BUDGET: usize = 3;

/// Other metrics prolong a suspect's pairs up to this many, while their evidence grows by this
/// factor a pair.
const MAX_PAIRS_FOR_OTHERS: usize = 16;
const PROMISING: f64 = 1.35;

/// What is left to do. The phase is over when no case is.
#[derive(Default)]
pub struct Remaining {
    pub cases: Vec<String>,
    /// It takes at least this many more pairs.
    pub pairs: usize,
}

pub fn compare(
    dispatch: Dispatch,
    phase: Phase,
    memory: &mut Memory,
    rng: &mut impl Rng,
) -> Planned<Decision> {
    let purpose =
        if phase.experiment.is_some() { dispatch.purpose_for_evidence() } else { Purpose::End };
    let as_built = [phase.ends.base.clone(), phase.ends.head.clone()];
    let mut unbuilt = dispatch.obtain_all(&as_built, purpose)?;
    if unbuilt.is_empty() && purpose == Purpose::End && dispatch.facts.has_ends_built_apart {
        unbuilt = dispatch.obtain_all(&as_built, Purpose::Fresh)?;
    }
    if let ([base, _], false) = (&unbuilt[..], dispatch.request.may_be_broken) {
        return Ok(dispatch.facts.halt(both_fail("builds", base)));
    }
    // Whoever asks for a comparison gets one, since it may be a test of the machine.
    let Dispatch { request, facts } = dispatch;
    if phase.experiment.is_none()
        && request.may_blame()
        && request.command.is_none()
        && let Some(twin) = facts.twin_among(&phase.ends.head, phase.ends.base.commit())
    {
        return Ok(Decision::Spare { twin });
    }
    let tally = Tally::of(dispatch, phase);
    let Remaining { cases, pairs } = phase.remaining(dispatch, &tally, memory);
    if cases.is_empty() || !unbuilt.is_empty() {
        return Ok(phase.close(dispatch, tally, unbuilt, memory));
    }
    // Pairs behind one that is still running are not in the tally yet.
    let own = dispatch.facts.tasks.iter().filter(|task| task.is_in(phase.number));
    let wanted = pairs.saturating_sub(own.skip_while(|task| task.end.is_some()).count());
    let mut kernels = match (phase.experiment, as_built[0].commit().zip(as_built[1].commit())) {
        _ if wanted == 0 => return wait(),
        (Some(Experiment { layouts: true, .. }), Some(commits)) => {
            match relinked(dispatch, commits, wanted)? {
                Ok(kernels) => kernels,
                Err(unbuilt) => return Ok(phase.close(dispatch, tally, unbuilt, memory)),
            }
        }
        _ => as_built.into(),
    };
    if rng.random() {
        kernels.reverse();
    }
    dispatch.boot(phase.number, kernels, cases, None, rng)
}

/// Both commits in layouts of their own, or why they do not build. Idle builders work ahead for the
/// `wanted` pairs.
fn relinked(
    dispatch: Dispatch,
    (base, head): (&CommitId, &CommitId),
    wanted: usize,
) -> Planned<Result<Vec<Kernel>, Vec<Failure>>> {
    let unused = dispatch.unused_layouts(base).zip(dispatch.unused_layouts(head));
    for (ahead, (base, head)) in unused.take(wanted).enumerate() {
        let kernels = vec![base, head];
        match dispatch.obtain_all(&kernels, dispatch.purpose_for_evidence()) {
            Ok(unbuilt) if !unbuilt.is_empty() => return Ok(Err(unbuilt)),
            Ok(_) if ahead == 0 && dispatch.free_machine() != wait() => return Ok(Ok(kernels)),
            Err(step) if *step != Step::Wait => return Err(step),
            _ => {}
        }
    }
    wait()
}

impl Phase<'_> {
    fn budget(self, dispatch: Dispatch) -> usize {
        let limit = dispatch.request.limits.max_pairs();
        let history =
            dispatch.alert().map(|alert| alert.earlier.iter().flat_map(|it| &it.1).count());
        match (self.experiment, history) {
            (Some(_), _) => EXPERIMENT_BUDGET * limit,
            (None, Some(ENOUGH_HISTORY..)) => PAIRS_WITH_HISTORY,
            (None, Some(_)) => PAIRS_WITHOUT_HISTORY.min(limit),
            (None, None) => limit,
        }
    }

    fn may_stay_brief(self, Dispatch { request, facts }: Dispatch, tally: &Tally) -> bool {
        self.experiment.is_none()
            && tally.pairs == PAIRS
            && tally.unmeasured.is_empty()
            && brief::will_do(request, facts, &tally.results())
    }

    pub fn remaining(self, dispatch: Dispatch, tally: &Tally, memory: &mut Memory) -> Remaining {
        let room = self.budget(dispatch).saturating_sub(tally.pairs);
        if room == 0 || tally.is_stuck || self.may_stay_brief(dispatch, tally) {
            return Remaining::default();
        }
        let undecided = tally.scores.iter().filter(|score| score.verdict == Verdict::Inconclusive);
        let mut open: Vec<&Score> = undecided.filter(|s| !tally.has_given_up(s.case)).collect();
        let mut unmeasured = &tally.unmeasured[..];
        let mut leader = None;
        if let Some(experiment) = self.experiment {
            leader = tally.score(&experiment.target);
            match leader.map(|score| conclusion(experiment, dispatch, self.ends, score, memory)) {
                _ if tally.has_given_up(&experiment.target.case) => return Remaining::default(),
                None if !unmeasured.contains(&&*experiment.target.case) => {
                    return Remaining::default();
                }
                Some(Some(Conclusion::Passed)) => {
                    let grown = PROMISING.powi(tally.pairs as i32);
                    open.retain(|score| !score.is_of(&experiment.target));
                    open.retain(|score| score.pairs.evidence() >= grown && !is_small(score));
                    open.retain(|_| tally.pairs < MAX_PAIRS_FOR_OTHERS);
                    (unmeasured, leader) = (&[], None);
                }
                Some(Some(_)) => return Remaining::default(),
                Some(None) | None => open.extend(leader),
            }
        }
        let needed =
            |score: &Score| fewest_pairs(score.standard.threshold / score.pairs.evidence());
        let pairs = leader.map(needed).or(open.iter().map(|score| needed(score)).max());
        let is_open = |case: &&String| {
            unmeasured.contains(&case.as_str()) || open.iter().any(|score| score.case == **case)
        };
        let names = dispatch.request.cases.iter().map(|case| &case.name);
        Remaining {
            cases: names.filter(is_open).cloned().collect(),
            pairs: pairs.unwrap_or(fewest_pairs(EVIDENCE)).clamp(1, room),
        }
    }

    fn close(
        self,
        dispatch: Dispatch,
        mut tally: Tally,
        unbuilt: Vec<Failure>,
        memory: &mut Memory,
    ) -> Decision {
        let is_spent = tally.pairs >= self.budget(dispatch);
        let conclusion = self.experiment.map(|experiment| {
            let score = tally.score(&experiment.target);
            let reached =
                score.and_then(|score| conclusion(experiment, dispatch, self.ends, score, memory));
            reached.unwrap_or(if is_spent { Conclusion::Spent } else { Conclusion::CutShort })
        });
        tally.failures.extend(unbuilt);
        tally.close(dispatch, conclusion)
    }
}

fn is_small(score: &Score) -> bool {
    score.pairs.size_pct().abs() < score.standard.min_effect_pct
}
