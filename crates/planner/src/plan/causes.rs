//! The commits that were shown to move a metric, blamed or not.

use slowhound_model::request::{Decision, Facts, Suspect, Target};
use slowhound_stats::CommitId;

pub struct Cause<'a> {
    pub suspect: &'a Suspect,
    pub is_blamed: bool,
    /// Whether it was found through this metric.
    pub was_target: bool,
    /// Else a cherry-pick stood in for it.
    pub was_booted: bool,
    /// The later commit that reverts it.
    pub undone_by: Option<&'a CommitId>,
    /// What is left of its effect at the tip, as a log ratio, and the variance of that.
    pub step: f64,
    pub variance: f64,
}

/// Each once. A commit whose effect on this metric was left open is not among them: a search of
/// its own will settle that.
pub fn causes<'a>(facts: &'a Facts, target: &Target) -> Vec<Cause<'a>> {
    let mut causes: Vec<Cause> = Vec::new();
    for decision in &facts.decisions {
        let (culprit, undone_by) = match decision {
            Decision::Blame { culprit } => (culprit, None),
            Decision::Excuse { culprit, undone_by } => (culprit, undone_by.as_ref()),
            _ => continue,
        };
        // What depends on layout or state in one case says nothing of another.
        if culprit.is_incidental() && culprit.result.case != target.case {
            continue;
        }
        let effect = target.among(culprit.results()).map(|result| &result.judgement);
        let Some(effect) = effect.filter(|effect| effect.verdict.is_change()) else {
            continue;
        };
        if causes.iter().all(|known| known.suspect.head != culprit.suspect.head) {
            // The ends were compared over many states, so a step in one has no share in their change.
            let counts = undone_by.is_none() && !culprit.is_state_dependent();
            let (step, variance) = if counts { effect.step() } else { (0.0, 0.0) };
            let was_target = Target::of(&culprit.result) == *target;
            let is_blamed =
                matches!(decision, Decision::Blame { .. }) && !culprit.is_state_dependent();
            causes.push(Cause {
                suspect: &culprit.suspect,
                is_blamed,
                was_target,
                was_booted: culprit.pick.is_none(),
                undone_by,
                step,
                variance,
            });
        }
    }
    causes
}
