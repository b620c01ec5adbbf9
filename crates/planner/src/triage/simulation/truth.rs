//! What the commits of a finding really do.

use slowhound_model::finding::{Finding, Shown};
use slowhound_stats::CommitId;

use super::history::{Deed, place};
use super::lab::Model;
use super::year::CASES;

pub fn case_of(finding: &Finding) -> usize {
    CASES.iter().position(|it| *it == finding.case.name).unwrap()
}

impl Model {
    /// The patch among its candidates that does most of what it says.
    pub fn culprit_of(&self, finding: &Finding) -> Option<usize> {
        self.culprits_of(finding).pop()
    }

    /// Those that do any of it, from the least on.
    pub fn culprits_of(&self, finding: &Finding) -> Vec<usize> {
        let (history, case) = (&self.history, case_of(finding));
        let share = |commit: usize| match (&finding.shown, history.deed_of(commit)) {
            (Shown::Breakage(it), Deed::Break { kind, .. }) => {
                f64::from(kind == it.failure.kind)
                    * history.share_in(place(&it.suspect.head), history.commits[commit].patch)
            }
            (Shown::Culprit(it), deed @ (Deed::Step { .. } | Deed::Mend { .. })) => {
                let own = &history.commits[commit];
                // A range may hold a loss together with its mend.
                let left = match deed.mends() {
                    Some(of) => f64::from(
                        it.suspect.bases.iter().any(|it| history.has_patch(place(it), of)),
                    ),
                    None => history.share_in(place(&it.suspect.head), own.patch),
                };
                left * (history.level(commit, case) - history.level(own.parents[0], case))
                    / it.result.judgement.step().0
            }
            _ => 0.0,
        };
        let candidates =
            finding.shown.suspect().candidates.iter().map(place).filter(|&it| share(it) > 0.0);
        let mut candidates = Vec::from_iter(candidates);
        candidates.sort_by(|&a, &b| share(a).total_cmp(&share(b)));
        candidates.into_iter().map(|it| history.commits[it].patch).collect()
    }

    /// The patches among its candidates that its head is slower for. A range may have several.
    pub fn losses_of(&self, finding: &Finding) -> Vec<(usize, f64)> {
        let (history, suspect) = (&self.history, finding.shown.suspect());
        let loss = |hash: &CommitId| {
            let patch = history.patch_of(hash);
            let Deed::Step { case, step } = history.deeds[patch] else { return None };
            (case == case_of(finding) && step * history.share_in(place(&suspect.head), patch) < 0.0)
                .then_some((patch, -step))
        };
        suspect.candidates.iter().filter_map(loss).collect()
    }

    /// As a log ratio, what the tip has of them.
    pub fn loss_in(&self, finding: &Finding, tip: usize) -> f64 {
        self.losses_of(finding)
            .iter()
            .map(|&(patch, size)| size * self.history.share_in(tip, patch))
            .sum()
    }

    /// What its candidates cost the tip together. A range may have gains too, and its finding speaks
    /// only of the sum.
    pub fn cost_in(&self, finding: &Finding, tip: usize) -> f64 {
        let history = &self.history;
        let step_of = |patch: usize| match history.deeds[patch] {
            Deed::Step { case, step } if case == case_of(finding) => step,
            _ => 0.0,
        };
        let candidates = finding.shown.suspect().candidates.iter();
        let patches = Vec::from_iter(candidates.map(|it| history.patch_of(it)));
        let cost = |&patch: &usize| match history.deeds[patch] {
            Deed::Mend { of, share, .. } if !patches.contains(&of) => share * step_of(of),
            _ => -step_of(patch) * history.share_in(tip, patch),
        };
        patches.iter().map(cost).sum()
    }

    pub fn share_left(&self, finding: &Finding, tip: usize) -> f64 {
        self.cost_in(finding, tip) / self.cost_in(finding, place(&finding.shown.suspect().head))
    }
}
