//! What a search ends with: a culprit, a breakage, or a loss that no commit is behind.

use serde::{Deserialize, Serialize};
use slowhound_stats::{CommitId, Shift, log_of};

use super::check::{Branch, Check, CheckKind, CheckResult};
use super::comparison::MetricResult;
use super::failure::Failure;
use super::kernel::Kernel;

/// One commit, or a range that could not be split.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suspect {
    pub head: CommitId,
    /// The head must differ from every one of these: for a single commit, its parents.
    pub bases: Vec<CommitId>,
    pub candidates: Vec<CommitId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Culprit {
    pub suspect: Suspect,
    /// The target's result from fresh pairs against its `base`.
    pub result: MetricResult,
    /// The other metrics of those same pairs.
    pub others: Vec<MetricResult>,
    /// The target's change between the request's ends, less what was known. Other commits may have
    /// a share in it.
    pub ends_change_pct: f64,
    pub checks: Vec<Check>,
    /// The good end, and our cherry-pick of it onto that, if those stood in for its parent and itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pick: Option<Branch>,
}

impl Suspect {
    /// None for a range.
    pub fn commit(&self) -> Option<&CommitId> {
        (self.candidates.len() == 1).then_some(&self.head)
    }

    pub fn is_range_with_merge(&self) -> bool {
        self.commit().is_none() && self.bases.len() > 1
    }
}

pub fn caveat(is_layout_dependent: bool, is_state_dependent: bool) -> Option<&'static str> {
    let layout = "It depends on code layout: the commit may only have moved other code.";
    let state =
        "It depends on the benchmark's state: the commit may only have moved that across a step.";
    is_layout_dependent.then_some(layout).or(is_state_dependent.then_some(state))
}

impl Culprit {
    /// What its size is measured against: its first base, or the lab's merge of all its bases.
    pub fn base(&self) -> Option<&CommitId> {
        let is_pairs =
            |it: &&Check| (it.kind, it.result) == (CheckKind::Pairs, CheckResult::Passed);
        let against = self.checks.iter().find(is_pairs).and_then(|it| it.against.as_ref());
        against.filter(|_| self.pick.is_none()).or(self.suspect.bases.first())
    }

    pub fn has_merged_bases(&self) -> bool {
        self.base() != self.suspect.bases.first()
    }

    /// Whether it works against the change between the ends.
    pub fn offsets(&self) -> bool {
        self.result.judgement.change_pct * self.ends_change_pct < 0.0
    }

    pub fn has_check(&self, kind: CheckKind, result: CheckResult) -> bool {
        self.checks.iter().any(|check| (check.kind, check.result) == (kind, result))
    }

    /// Whether its effect was not shown to last until the tip.
    pub fn is_excused(&self) -> bool {
        self.has_check(CheckKind::Revert, CheckResult::Failed)
            || self.has_check(CheckKind::Tip, CheckResult::Failed)
    }

    /// Whether the tip was shown to have its effect, by a revert or because it is the tip.
    pub fn is_shown_at(&self, tip: &CommitId) -> bool {
        self.has_check(CheckKind::Revert, CheckResult::Passed) || self.suspect.head == tip
    }

    /// Whether it changes no more than the ends do. Else something may have undone it.
    pub fn fits_the_ends(&self) -> bool {
        let share = log_of(self.result.judgement.change_pct) / log_of(self.ends_change_pct);
        (0.0..1.0 + OVERSHOOT).contains(&share)
    }

    /// Whether the effect was seen only with the code where the build happened to put it.
    pub fn is_layout_dependent(&self) -> bool {
        self.has_check(CheckKind::Layouts, CheckResult::Failed)
    }

    /// Whether it was seen only in the state that the benchmark usually starts in.
    pub fn is_state_dependent(&self) -> bool {
        self.has_check(CheckKind::States, CheckResult::Failed)
    }

    /// Such an effect is not the author's doing.
    pub fn is_incidental(&self) -> bool {
        self.is_layout_dependent() || self.is_state_dependent()
    }

    /// One sentence on why it is incidental.
    pub fn caveat(&self) -> Option<&'static str> {
        caveat(self.is_layout_dependent(), self.is_state_dependent())
    }

    pub fn results(&self) -> impl Iterator<Item = &MetricResult> {
        [&self.result].into_iter().chain(&self.others)
    }

    /// Those of its pairs: without it, and with it.
    pub fn commits(&self) -> [&CommitId; 2] {
        match &self.pick {
            Some(Branch { fork, head }) => [fork, head],
            None => [self.base().unwrap_or(&self.suspect.head), &self.suspect.head],
        }
    }

    pub fn kernels(&self) -> [Kernel; 2] {
        self.commits().map(|it| Kernel::of(it, 0))
    }
}

/// If parent and suspect crash equally often, they part so in one search of a thousand at most.
pub const CONFIRMING_PAIRS: usize = 5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Breakage {
    pub suspect: Suspect,
    pub failure: Failure,
}

pub const OVERSHOOT: f64 = 0.25;

/// A regression between the ends that no commit was shown to be behind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loss {
    /// The ends, and the commits that the search left possible.
    pub suspect: Suspect,
    pub result: MetricResult,
    /// What culprits, old and new, leave of the change.
    pub left_pct: f64,
    /// Why the search failed.
    pub reason: String,
}

impl Loss {
    pub fn left(&self) -> Shift {
        Shift::of(&self.result.judgement).with_percent(self.left_pct)
    }
}
