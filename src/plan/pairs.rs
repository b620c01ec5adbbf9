//! A phase of fresh pairs: which cases the next one runs, and when there are enough.

use rand::{Rng, RngExt};

use super::belief::Memory;
use super::crew::Crew;
use super::gate::{self, Hearing};
use super::tally::{Score, Tally, both_fail};
use super::{
    CheckKind, Decision, Ends, Kernel, MetricResult, Planned, Purpose, Step, Trial, agenda, wait,
};
use crate::stats::{Verdict, fewest_pairs};

/// With an alert, the ends get only the pairs that show that they run, and how noisy they are.
const PAIRS_WITH_HISTORY: usize = 1;
const PAIRS_WITHOUT_HISTORY: usize = 4;
const ENOUGH_HISTORY: usize = 8;

/// A trial may take this many times the boots of a comparison, since a search is at stake.
const TRIAL_BUDGET: usize = 3;

/// A suspect passes only when all the boots together leave this little doubt, or when its own
/// pairs have this many times the evidence that they need.
const SURE: f64 = 0.9997;
const OVERWHELMING: f64 = 100.0;

/// Its pairs are broken off when its chance and their evidence are below these.
const UNLIKELY: f64 = 0.15;
const FEEBLE: f64 = 3.0;

/// Other metrics prolong a suspect's pairs up to this many, while their evidence grows by this
/// factor a pair.
const MOST_PAIRS_FOR_OTHERS: usize = 16;
const PROMISING: f64 = 1.35;

#[derive(Clone, Copy)]
pub struct Phase<'a> {
    pub number: usize,
    pub ends: &'a Ends,
    pub trial: Option<&'a Trial>,
}

/// What is left to do. The phase is over when no case is.
#[derive(Default)]
pub struct Remaining {
    pub cases: Vec<String>,
    /// It takes at least this many more pairs.
    pub pairs: usize,
}

pub fn compare(
    crew: Crew,
    phase: Phase,
    memory: &mut Memory,
    rng: &mut impl Rng,
) -> Planned<Decision> {
    let purpose = if phase.trial.is_some() { crew.purpose_for_evidence() } else { Purpose::End };
    let as_built = [phase.ends.base.clone(), phase.ends.head.clone()];
    let unbuilt = crew.obtain_all(&as_built, purpose)?;
    if let [base, _] = &unbuilt[..] {
        return Ok(crew.facts.halt(both_fail("builds", base)));
    }
    let mut tally = Tally::of(crew, phase);
    if !unbuilt.is_empty() {
        tally.failures.extend(unbuilt);
        return Ok(tally.close(crew));
    }
    let Remaining { cases, pairs } = phase.remaining(crew, &tally, memory);
    if cases.is_empty() {
        return Ok(tally.close(crew));
    }
    // Pairs behind one that is still running are not in the tally yet.
    let own = crew.facts.tasks.iter().filter(|task| task.is_in(phase.number));
    let wanted = pairs.saturating_sub(own.skip_while(|task| task.end.is_some()).count());
    let mut kernels = match (phase.trial, as_built[0].commit().zip(as_built[1].commit())) {
        _ if wanted == 0 => return wait(),
        (Some(Trial { layouts: true, .. }), Some(commits)) => relinked(crew, commits, wanted)?,
        _ => as_built.into(),
    };
    if rng.random() {
        kernels.reverse();
    }
    crew.boot(phase.number, kernels, cases, None, rng)
}

/// Both commits in layouts of their own. Idle builders work ahead for the `wanted` pairs.
fn relinked(crew: Crew, (base, head): (&str, &str), wanted: usize) -> Planned<Vec<Kernel>> {
    let unused = crew.unused_layouts(base).zip(crew.unused_layouts(head));
    for (ahead, (base, head)) in unused.take(wanted).enumerate() {
        let kernels = vec![base, head];
        match crew.obtain_all(&kernels, crew.purpose_for_evidence()) {
            Ok(_) if ahead == 0 && crew.free_machine() != wait() => return Ok(kernels),
            Err(step) if *step != Step::Wait => return Err(step),
            _ => {}
        }
    }
    wait()
}

impl Phase<'_> {
    /// Whether the phase looks at the case, or at this metric of it. A suspect is tried on all
    /// that moved between the ends, so that one commit that moves several is one finding.
    pub fn tries(self, crew: Crew, case: &str, metric: Option<&str>) -> bool {
        let (Some(trial), Some(ends)) = (self.trial, crew.facts.ends_compared()) else {
            return true;
        };
        let is_it = |name: &str, its: &str| name == case && metric.is_none_or(|own| own == its);
        let has_moved = |result: &MetricResult| {
            is_it(&result.case, &result.metric) && agenda::seems_changed(result, ends)
        };
        is_it(&trial.target.case, &trial.target.metric)
            || (trial.check == CheckKind::Pairs && ends.results.iter().any(has_moved))
    }

    pub fn budget(self, crew: Crew) -> usize {
        let limit = crew.request.limits.max_pairs();
        let history =
            crew.request.alert().map(|alert| alert.earlier.iter().flat_map(|it| &it.1).count());
        match (self.trial, history) {
            (Some(_), _) => TRIAL_BUDGET * limit,
            (None, Some(ENOUGH_HISTORY..)) => PAIRS_WITH_HISTORY,
            (None, Some(_)) => PAIRS_WITHOUT_HISTORY.min(limit),
            (None, None) => limit,
        }
    }

    pub fn remaining(self, crew: Crew, tally: &Tally, memory: &mut Memory) -> Remaining {
        let room = self.budget(crew).saturating_sub(tally.pairs);
        if room == 0 || tally.is_stuck {
            return Remaining::default();
        }
        let undecided = tally.scores.iter().filter(|score| score.verdict == Verdict::Inconclusive);
        let mut open: Vec<&Score> = undecided.filter(|s| !tally.has_given_up(s.case)).collect();
        let mut unmeasured = &tally.unmeasured[..];
        let mut leader = None;
        if let Some(trial) = self.trial {
            leader = tally.score(&trial.target);
            match leader.map(|score| self.progress(crew, trial, score, memory)) {
                _ if tally.has_given_up(&trial.target.case) => return Remaining::default(),
                None if !unmeasured.contains(&&*trial.target.case) => return Remaining::default(),
                Some(Progress::Failed) => return Remaining::default(),
                Some(Progress::Passed) => {
                    let grown = PROMISING.powi(tally.pairs as i32);
                    open.retain(|score| score.pairs.evidence() >= grown && !is_small(score));
                    open.retain(|_| tally.pairs < MOST_PAIRS_FOR_OTHERS);
                    (unmeasured, leader) = (&[], None);
                }
                Some(Progress::Open) | None => open.extend(leader),
            }
        }
        let needed =
            |score: &Score| fewest_pairs(score.standard.threshold / score.pairs.evidence());
        let pairs = leader.map(needed).or(open.iter().map(|score| needed(score)).max());
        let is_open = |case: &&String| {
            unmeasured.contains(&case.as_str()) || open.iter().any(|score| score.case == **case)
        };
        let names = crew.request.cases.iter().map(|case| &case.name);
        Remaining {
            cases: names.filter(is_open).cloned().collect(),
            pairs: pairs.unwrap_or(fewest_pairs(crate::stats::EVIDENCE)).clamp(1, room),
        }
    }

    fn progress(self, crew: Crew, trial: &Trial, score: &Score, memory: &mut Memory) -> Progress {
        let step = trial.forecast.step;
        let shows = gate::shows(trial, score.verdict, score.pairs.change_pct());
        if score.verdict != Verdict::Inconclusive && !gate::agrees(trial, score.pairs.change_pct())
            || score.verdict == Verdict::Unchanged
        {
            return Progress::Failed;
        }
        let hearing = Hearing::open(crew).filter(|_| trial.check == CheckKind::Pairs);
        let Some((hearing, belief)) = hearing.zip(memory.belief(crew)) else {
            let falls_short = score.pairs.evidence_beyond(gate::LEAST_SHARE * step, -step);
            return match (shows, falls_short >= crate::stats::EVIDENCE) {
                (true, _) => Progress::Passed,
                (false, true) => Progress::Failed,
                (false, false) => Progress::Open,
            };
        };
        let chance = belief.chance_of(hearing.suspect);
        let evidence = score.pairs.evidence_beyond(0.0, step);
        // Until a merge has met its last parent, that parent's side remains possible.
        let is_last = hearing.suspect.bases.last().map(String::as_str) == self.ends.base.commit();
        let is_sure = !is_last || chance >= SURE || evidence >= OVERWHELMING * trial.threshold;
        match (shows && is_sure, chance < UNLIKELY && evidence < FEEBLE) {
            (true, _) => Progress::Passed,
            (false, true) => Progress::Failed,
            (false, false) => Progress::Open,
        }
    }
}

enum Progress {
    Open,
    Passed,
    Failed,
}

fn is_small(score: &Score) -> bool {
    score.pairs.change_pct().abs() < score.standard.min_effect_pct
}
