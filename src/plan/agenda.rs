//! What the culprits so far leave unexplained, and which change to search for next.

use super::causes::{Cause, causes};
use super::crew::Crew;
use super::{
    CheckKind, CheckResult, Comparison, Decision, Facts, Inquiry, MetricResult, Obstacle, Ruling,
    Scope, Target,
};
use crate::bisect::Graph;
use crate::error::Error;
use crate::stats::{Spread, log_of, percent_of};
use crate::suite::Better;

/// Between two releases, every metric may have several culprits. This bounds the bill.
const MOST_INQUIRIES: usize = 12;

/// An inquiry ends after this many suspects that were cleared, or this many shown innocent.
const MOST_CLEARED: usize = 8;
const MOST_INNOCENT: usize = 3;

/// The evidence, for each metric that was compared, that makes a search worth its cost. Its boots
/// go on testing the ends' difference, and blame rests on other pairs anyway.
const SUGGESTIVE: f64 = 3.0;

/// The chance that no commit is behind a change, by what we know of the change.
const NONE_IF_FIRM: f64 = 0.02;
const NONE_IF_LAYOUT_MAY_BE: f64 = 0.3;
const NONE_IF_UNPROVEN: f64 = 0.3;
const NONE_IF_REMAINDER: f64 = 0.6;

/// How likely it must become that there is none, to end a search. Less is asked where nobody has
/// claimed a change.
const DISMISS_AT: f64 = 0.997;
const DISMISS_REMAINDER_AT: f64 = 0.93;
const DISMISS_HUNCH_AT: f64 = 0.95;

/// How far off an alert's size may be, as a standard deviation in shares of it.
const ALERT_DOUBT: f64 = 0.15;

/// A further culprit is searched for even if none seems missing, up to this many standard errors:
/// the boots so far mostly settle that for nothing.
const REMAINDER_ERRORS: f64 = -1.5;

/// Its step is taken to be at least this many noise widths, since a fainter one is dear to dismiss;
/// but within these numbers of standard errors.
const FAINTEST_REMAINDER: f64 = 1.55;
const FAINTEST_IN_ERRORS: (f64, f64) = (1.7, 3.0);

/// Culprits that overshoot are taken as they are, unless it is by this many errors and by this
/// share of the whole.
const OVERSHOOT_ERRORS: f64 = 3.0;
const OVERSHOOT: f64 = 0.25;

/// A change between the ends, as log ratios.
struct Claim {
    target: Target,
    step: f64,
    variance: f64,
    noise: f64,
    is_loss: bool,
    is_firm: bool,
}

pub fn next(crew: Crew, graph: &Graph, scope: Scope) -> Decision {
    let Crew { request, facts } = crew;
    if let Some((since, inquiry)) = facts.inquiry() {
        return resume(&facts.decisions[since..], inquiry);
    }
    if let Some(undo) = undo(facts, graph, request.limits.min_effect_pct) {
        return undo;
    }
    let Some(ends) =
        facts.ends_compared().filter(|_| closed_inquiries(facts).len() < MOST_INQUIRIES)
    else {
        return Decision::Finish;
    };
    if let (Some(_), [first, second, ..]) = (request.alert(), &ends.results[..]) {
        let error = Error::input(format!(
            "an expected change must be of one metric, but there are {} and {}",
            first.metric, second.metric
        ));
        return Decision::Abandon { error: error.hint("name one with --metric") };
    }
    let claims: Vec<Claim> = ends.results.iter().filter_map(|it| claim(crew, it, ends)).collect();
    let only_losses = scope == Scope::Worst && claims.iter().any(|it| it.is_loss && it.is_firm);
    let open = claims.iter().filter(|claim| claim.is_loss || !only_losses);
    let inquiries =
        open.filter_map(|claim| Some(((claim.is_loss, claim.is_firm), inquiry(crew, claim)?)));
    let first =
        inquiries.max_by(|a, b| a.0.cmp(&b.0).then(a.1.step.abs().total_cmp(&b.1.step.abs())));
    first.map_or(Decision::Finish, |(_, inquiry)| Decision::Search { inquiry })
}

pub fn seems_changed(MetricResult { judgement, .. }: &MetricResult, ends: &Comparison) -> bool {
    judgement.verdict.is_change()
        || (judgement.verdict == crate::stats::Verdict::Inconclusive
            && judgement.evidence >= SUGGESTIVE * ends.results.len() as f64)
}

/// After a suspect was cleared.
fn resume(decisions: &[Decision], inquiry: &Inquiry) -> Decision {
    let cleared = decisions.iter().filter_map(|decision| match decision {
        Decision::Clear { suspect, ruling, .. } => Some((*ruling, suspect)),
        _ => None,
    });
    let innocent = cleared.clone().filter(|cleared| cleared.0 == Ruling::Innocent).count();
    let candidates = match cleared.clone().next_back() {
        Some((Ruling::Unproven, suspect)) => suspect.candidates.clone(),
        _ if innocent >= MOST_INNOCENT || cleared.count() >= MOST_CLEARED => Vec::new(),
        _ => return Decision::Search { inquiry: inquiry.clone() },
    };
    Decision::GiveUp { target: inquiry.target.clone(), obstacle: Obstacle::Unconfirmed, candidates }
}

fn claim(Crew { request, .. }: Crew, result: &MetricResult, ends: &Comparison) -> Option<Claim> {
    let judgement = &result.judgement;
    let (mut step, mut variance) = judgement.step();
    let mut noise = log_of(judgement.noise_pct);
    if let Some(alert) = request.alert() {
        step = log_of(alert.change_pct);
        variance = (ALERT_DOUBT * step).powi(2);
        let earlier = Spread::within(alert.earlier.iter().map(|own| own.1.iter().map(|v| v.ln())));
        let width = earlier.width().filter(|_| earlier.gaps() >= judgement.boots.saturating_sub(2));
        noise = width.unwrap_or(noise);
    } else if !seems_changed(result, ends) || percent_of(step).abs() < request.limits.min_effect_pct
    {
        // The two estimates of a change that just passes `min_effect` may lie on either side of it.
        step = log_of(judgement.verdict.is_change().then_some(judgement.change_pct)?);
    }
    Some(Claim {
        target: Target::of(result),
        is_loss: (step < 0.0) == (result.better == Better::Higher),
        is_firm: judgement.verdict.is_change(),
        step,
        variance,
        noise,
    })
}

fn inquiry(Crew { request, facts }: Crew, claim: &Claim) -> Option<Inquiry> {
    let causes = causes(facts, &claim.target);
    let left = claim.step - causes.iter().map(|cause| cause.step).sum::<f64>();
    let is_remainder = causes.iter().any(|cause| cause.is_blamed);
    let step = match remainder(claim, &causes, left, request.limits.min_effect_pct) {
        // What only an excused commit explains has yet to be explained.
        rest if !is_remainder => rest.filter(|rest| rest * claim.step < 0.0).unwrap_or(claim.step),
        rest => rest?,
    };
    // By case, since the metrics of one case mostly tell the same story. What varied layouts do
    // not show is searched for again in the kernels as they are built.
    let mut layouts = request.varies_layouts();
    for (inquiry, end) in closed_inquiries(facts) {
        match end {
            _ if inquiry.target.case != claim.target.case => {}
            Decision::GiveUp { obstacle: Obstacle::Untestable, .. } => return None,
            Decision::GiveUp { .. }
                if inquiry.layouts
                    && !is_remainder
                    && (claim.is_firm || request.alert().is_some()) =>
            {
                layouts = false
            }
            Decision::GiveUp { .. } => return None,
            Decision::Blame { culprit } if culprit.is_layout_dependent() => return None,
            _ => {}
        }
    }
    let (no_culprit, dismiss_at) = match (claim.is_firm, request.alert()) {
        _ if is_remainder => (NONE_IF_REMAINDER, DISMISS_REMAINDER_AT),
        (false, None) => (NONE_IF_UNPROVEN, DISMISS_HUNCH_AT),
        (false, Some(_)) => (NONE_IF_UNPROVEN, DISMISS_AT),
        (true, _) if layouts => (NONE_IF_LAYOUT_MAY_BE, DISMISS_AT),
        (true, _) => (NONE_IF_FIRM, DISMISS_AT),
    };
    let (target, noise, ends_change_pct) =
        (claim.target.clone(), claim.noise, percent_of(claim.step));
    Some(Inquiry { target, step, noise, no_culprit, dismiss_at, layouts, ends_change_pct })
}

/// The step to search for, if what is `left` is worth a search. Too much explained counts as well:
/// something has then taken part of it back, and may hide the real culprit.
fn remainder(claim: &Claim, causes: &[Cause], left: f64, min_effect_pct: f64) -> Option<f64> {
    let error = (claim.variance + causes.iter().map(|cause| cause.variance).sum::<f64>()).sqrt();
    let least = log_of(min_effect_pct).max(1e-9);
    // Above zero if part of the change is missing.
    let missing = left * claim.step.signum();
    if -missing > (OVERSHOOT_ERRORS * error).max(OVERSHOOT * claim.step.abs()).max(least) {
        return Some(left);
    }
    let (low, high) = (FAINTEST_IN_ERRORS.0 * error, FAINTEST_IN_ERRORS.1 * error);
    let size = missing.max((FAINTEST_REMAINDER * claim.noise).max(low).min(high));
    (missing > REMAINDER_ERRORS * error && size > least).then(|| size.copysign(claim.step))
}

/// Each with the decision that ended it.
fn closed_inquiries(facts: &Facts) -> Vec<(&Inquiry, &Decision)> {
    let (mut open, mut closed) = (None, Vec::new());
    for decision in &facts.decisions {
        match decision {
            Decision::Search { inquiry } => open = Some(inquiry),
            Decision::Blame { .. } | Decision::Excuse { .. } | Decision::GiveUp { .. } => {
                closed.extend(open.take().zip(Some(decision)));
            }
            _ => {}
        }
    }
    closed
}

/// A commit whose revert could not be tried does not explain the tip if a later one cancels it.
fn undo(facts: &Facts, graph: &Graph, min_effect_pct: f64) -> Option<Decision> {
    let (_, Decision::Blame { culprit: latest }) = facts.latest_decision()? else {
        return None;
    };
    let (target, later) = (Target::of(&latest.result), graph.find(&latest.suspect.head)?);
    let (step, variance) = latest.result.judgement.step();
    let undone = facts.blamed().filter(|_| latest.offsets()).find(|culprit| {
        let cancels = |result: &MetricResult| {
            let own = result.judgement.step();
            let doubt = OVERSHOOT_ERRORS * (variance + own.1).sqrt();
            (step + own.0).abs() < doubt.max(log_of(min_effect_pct))
        };
        !culprit.offsets()
            && target.among(culprit.results()).is_some_and(cancels)
            && graph.find(&culprit.suspect.head).is_some_and(|own| graph.contains(later, own))
            && !culprit.has_check(CheckKind::Revert, CheckResult::Passed)
            && !facts.is_undone(&culprit.suspect.head)
    })?;
    Some(Decision::Undo { commit: undone.suspect.head.clone(), by: latest.suspect.head.clone() })
}
