//! A change between the ends, and what of it the known causes leave unexplained.

use slowhound_model::costs::log_level;
use slowhound_model::request::{
    Comparison, Decision, Facts, Kernel, Known, Loss, MetricResult, OVERSHOOT, Obstacle, Question,
    Request, States, Suspect, Target, Task,
};
use slowhound_stats::{Better, CommitId, Floor, Shift, Spread, Verdict, log_of, median};

use super::brief;
use super::causes::{Cause, causes};
use super::dispatch::Dispatch;

/// The evidence, for each metric that was compared, that makes a search worth its cost. Its boots
/// go on testing the ends' difference, and blame rests on other pairs anyway.
const SUGGESTIVE: f64 = 3.0;

/// How far off an alert's size may be, as a standard deviation in shares of it.
const ALERT_DOUBT: f64 = 0.15;

/// A further culprit is searched for even if none seems missing, up to this many standard errors:
/// the boots so far mostly settle that for nothing.
const REMAINDER_ERRORS: f64 = -1.5;

/// For a metric that only moved along with another, this many must be missing.
const PLAIN_ERRORS: f64 = 2.5;

/// Its step is taken to be at least this many noise widths, since a fainter one is dear to dismiss;
/// but within these numbers of standard errors.
const FAINTEST_REMAINDER: f64 = 1.55;
const FAINTEST_IN_ERRORS: (f64, f64) = (1.7, 3.0);

/// Culprits that overshoot are taken as they are, unless it is by this many errors and by this
/// share of the whole.
pub const OVERSHOOT_ERRORS: f64 = 3.0;

/// As log ratios.
pub struct Change {
    pub target: Target,
    pub step: f64,
    variance: f64,
    pub noise: f64,
    pub is_loss: bool,
    pub is_firm: bool,
    /// As a `Shift` has it.
    floor: Floor,
}

/// Whether what is left of the ends' change counts, by `min_effect` and by the metric's floor.
pub fn counts(request: &Request, at_ends: &MetricResult, left_pct: f64) -> bool {
    let left = Shift::of(&at_ends.judgement).with_percent(left_pct);
    left_pct.abs() >= request.limits.min_effect_pct && left.step.abs() >= left.least(0.0)
}

fn is_briefly_seen(Dispatch { request, facts }: Dispatch, result: &MetricResult) -> bool {
    brief::shows_change(request, result) && brief::comparison(request, facts).is_some()
}

/// By a verdict, or plainly in a brief comparison.
fn has_changed(dispatch: Dispatch, result: &MetricResult) -> bool {
    result.judgement.verdict.is_change()
        || (is_briefly_seen(dispatch, result) && brief::leaves_no_doubt(dispatch.request, result))
}

pub fn seems_changed(dispatch: Dispatch, result: &MetricResult, ends: &Comparison) -> bool {
    let judgement = &result.judgement;
    judgement.verdict.is_change()
        || is_briefly_seen(dispatch, result)
        || (judgement.verdict == Verdict::Inconclusive
            && judgement.evidence >= SUGGESTIVE * ends.results.len() as f64)
}

/// In percent. None if no cause is known, or if the known ones account for the change.
pub fn unexplained(request: &Request, facts: &Facts, at_ends: &MetricResult) -> Option<f64> {
    let is_partly_explained = !causes(facts, &Target::of(at_ends)).is_empty();
    let is_small =
        |left: f64| !at_ends.judgement.floor.is_none() && !counts(request, at_ends, left);
    missing(request, facts, at_ends).filter(|&it| is_partly_explained && !is_small(it))
}

pub fn missing(request: &Request, facts: &Facts, at_ends: &MetricResult) -> Option<f64> {
    let (whole, variance) = beyond_known(request, at_ends);
    let (left, error) = left_by(&causes(facts, &Target::of(at_ends)), whole, variance);
    (left * whole.signum() > OVERSHOOT_ERRORS * error).then(|| percent_at(at_ends, left))
}

fn percent_at(at_ends: &MetricResult, step: f64) -> f64 {
    Shift { step, ..Shift::of(&at_ends.judgement) }.percent()
}

/// The step that earlier findings leave, and its variance.
fn beyond_known(request: &Request, at_ends: &MetricResult) -> (f64, f64) {
    let known = Known::sum(&request.known, &Target::of(at_ends));
    let (step, variance) = at_ends.judgement.step();
    (step - known.0, variance + known.1)
}

/// The ends were compared in one layout each, and the search in other layouts showed nothing.
pub fn is_put_down_to_layout(request: &Request, facts: &Facts, wanted: &Target) -> bool {
    matches!(last_give_up(facts, &wanted.case), Some((Obstacle::NoCulprit, _)))
        && request.varies_layouts()
}

/// With its candidates.
fn last_give_up<'a>(facts: &'a Facts, case: &str) -> Option<(Obstacle, &'a [CommitId])> {
    facts.decisions.iter().rev().find_map(|decision| match decision {
        Decision::GiveUp { target, obstacle, candidates } if target.case == case => {
            Some((*obstacle, &candidates[..]))
        }
        _ => None,
    })
}

/// The largest of each case.
pub fn losses_without_culprit(request: &Request, facts: &Facts) -> Vec<Loss> {
    let Question::Bisect { ends, graph, alert: None, .. } = &request.question else {
        return Vec::new();
    };
    let loss_in = |result: &MetricResult| {
        let is_loss =
            |left: &f64| left * result.judgement.change_pct > 0.0 && counts(request, result, *left);
        let left_pct = missing(request, facts, result).filter(is_loss)?;
        let (obstacle, candidates) = last_give_up(facts, &result.case)?;
        if is_put_down_to_layout(request, facts, &Target::of(result)) {
            return None;
        }
        let suspect = Suspect {
            head: ends.head.commit()?.to_owned(),
            bases: vec![ends.base.commit()?.to_owned()],
            candidates: match candidates.is_empty() {
                true => graph.hashes(&graph.candidates().collect::<Vec<_>>()),
                false => candidates.to_vec(),
            },
        };
        Some(Loss { suspect, result: result.clone(), left_pct, reason: obstacle.reason().into() })
    };
    let results = facts.ends_compared().into_iter().flat_map(|ends| &ends.results);
    let losses =
        results.filter(|it| it.judgement.verdict == Verdict::Regression).filter_map(loss_in);
    let mut losses: Vec<Loss> = losses.collect();
    losses.sort_by(|a, b| {
        a.result.case.cmp(&b.result.case).then(b.left_pct.abs().total_cmp(&a.left_pct.abs()))
    });
    losses.dedup_by(|a, b| a.result.case == b.result.case);
    losses
}

/// With its standard error.
fn left_by(causes: &[Cause], step: f64, variance: f64) -> (f64, f64) {
    let error = (variance + causes.iter().map(|cause| cause.variance).sum::<f64>()).sqrt();
    (step - causes.iter().map(|cause| cause.step).sum::<f64>(), error)
}

impl Change {
    pub fn all_in(dispatch: Dispatch, ends: &Comparison) -> Vec<Self> {
        ends.results.iter().filter_map(|it| Self::of(dispatch, it, ends)).collect()
    }

    fn of(dispatch: Dispatch, result: &MetricResult, ends: &Comparison) -> Option<Self> {
        let judgement = &result.judgement;
        let (mut step, mut variance) = beyond_known(dispatch.request, result);
        let mut is_firm = has_changed(dispatch, result);
        let mut noise = log_of(judgement.spread_pct());
        if let Some(alert) = dispatch.alert() {
            step = Shift::of(judgement).with_percent(alert.change_pct).step;
            variance = (ALERT_DOUBT * step).powi(2);
            let earlier = Spread::within(
                alert
                    .earlier
                    .iter()
                    .map(|own| own.1.iter().map(|&it| log_level(&result.metric, it))),
            );
            let width =
                earlier.width().filter(|_| earlier.gaps() >= judgement.boots.saturating_sub(2));
            noise = width.unwrap_or(noise);
        } else if dispatch.request.known_of(&Target::of(result)).next().is_some() {
            // The verdict is on the whole change, and says nothing of what is new in it.
            let is_large = counts(dispatch.request, result, percent_at(result, step));
            (is_large && step.abs() > PLAIN_ERRORS * variance.sqrt()).then_some(())?;
            is_firm = step.abs() > 2.0 * PLAIN_ERRORS * variance.sqrt();
        } else if !seems_changed(dispatch, result, ends)
            || !counts(dispatch.request, result, percent_at(result, step))
        {
            // The two estimates of a change that just passes `min_effect` may lie on either side of it.
            step = log_of(judgement.verdict.is_change().then_some(judgement.size_pct())?);
        }
        Some(Self {
            target: Target::of(result),
            is_loss: (step < 0.0) == (result.better == Better::Higher),
            is_firm,
            step,
            variance,
            noise,
            floor: Shift::of(judgement).floor,
        })
    }

    pub fn percent(&self) -> f64 {
        Shift { step: self.step, error: 0.0, floor: self.floor }.percent()
    }

    /// The step to search for, if what the causes leave is worth a search. Too much explained counts
    /// as well: something has then taken part of it back, and may hide the real culprit.
    pub fn remainder(&self, causes: &[Cause], min_effect_pct: f64) -> Option<f64> {
        let (left, error) = left_by(causes, self.step, self.variance);
        let least = Shift { step: left, error, floor: self.floor }.least(min_effect_pct).max(1e-9);
        // Above zero if part of the change is missing.
        let missing = left * self.step.signum();
        if -missing > (OVERSHOOT_ERRORS * error).max(OVERSHOOT * self.step.abs()).max(least) {
            return Some(left);
        }
        let (low, high) = (FAINTEST_IN_ERRORS.0 * error, FAINTEST_IN_ERRORS.1 * error);
        let size = missing.max((FAINTEST_REMAINDER * self.noise).max(low).min(high));
        let errors =
            if causes.iter().any(|it| it.was_target) { REMAINDER_ERRORS } else { PLAIN_ERRORS };
        (missing > errors * error && size > least).then(|| size.copysign(self.step))
    }

    /// Whether the ends' boots so far show a change, be it of another size or sign.
    pub fn ends_plainly_differ(&self, dispatch: Dispatch) -> bool {
        let [base, head] = self.logs_at_ends(dispatch, 0, None);
        let error = self.noise * (1.6 / base.len() as f64 + 1.6 / head.len() as f64).sqrt();
        let shift = Shift { step: median(head) - median(base), error, floor: self.floor };
        shift.step.abs()
            > (PLAIN_ERRORS * error).max(shift.least(dispatch.request.limits.min_effect_pct))
    }

    /// The change between the ends' relinked kernels. Not a number if one has none.
    pub fn in_other_layouts(&self, dispatch: Dispatch, state: Option<u32>) -> f64 {
        let [base, head] = self.logs_at_ends(dispatch, 1, state);
        median(head) - median(base)
    }

    /// Of the other states in which the ends were paired, the one with the median change. None
    /// unless part of the change is plainly missing.
    pub fn typical_state(&self, dispatch: Dispatch, causes: &[Cause]) -> Option<u32> {
        let (Dispatch { request, facts }, Target { case, metric }) = (dispatch, &self.target);
        let (left, error) = left_by(causes, self.step, self.variance);
        let least = (PLAIN_ERRORS * error).max(log_of(request.limits.min_effect_pct));
        let is_missing = self.is_firm && (causes.is_empty() || left * self.step.signum() > least);
        let ends =
            request.ends().filter(|_| is_missing && request.states_of(case) == States::ByPair)?;
        let change = |task: &Task| {
            let value =
                |end: &Kernel| task.boots.iter().find(|it| it.kernel == *end)?.value(case, metric);
            Some((value(&ends.head)? / value(&ends.base)?, task.work.state()?))
        };
        let mut changes: Vec<(f64, u32)> = facts.tasks.iter().filter_map(change).collect();
        changes.sort_by(|a, b| a.0.total_cmp(&b.0));
        Some(changes.get(changes.len() / 2)?.1)
    }

    fn logs_at_ends(
        &self,
        Dispatch { request, facts }: Dispatch,
        first_layout: u32,
        state: Option<u32>,
    ) -> [Vec<f64>; 2] {
        let logs_of = |end: &Kernel| {
            let (Target { case, metric }, tasks) = (&self.target, facts.tasks.iter());
            let tasks = tasks.filter(|task| task.is_in_state(request, case, state));
            let own = tasks
                .flat_map(|task| &task.boots)
                .filter(|it| it.kernel.has_code_of(end) && it.kernel.layout() >= first_layout);
            own.filter_map(|boot| boot.log_level(case, metric)).collect()
        };
        request.ends().map(|ends| [&ends.base, &ends.head].map(logs_of)).unwrap_or_default()
    }
}
