//! What an audit is about.

use slowhound_model::request::{Known, MetricResult, Target};
use slowhound_stats::{Better, CommitId, Shift};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    /// Short boots of this head, which are not paired.
    Screening,
    /// This ticket's own pairs.
    Release,
    /// What history or an earlier ticket has shown.
    Earlier,
}

pub(super) struct Audit<'a> {
    /// What its findings name as their place: the branch, or the tag.
    pub label: &'a str,
    /// Whose account it is, and whose tip must still have a culprit's effect.
    pub branch: &'a str,
    pub base: &'a CommitId,
    pub head: &'a CommitId,
    pub cases: Vec<String>,
    /// What the findings leave of the differences that were seen.
    pub differences: Vec<Difference>,
    pub source: Source,
}

impl<'a> Audit<'a> {
    /// Of a branch, and so far of no case.
    pub fn new(source: Source, branch: &'a str, base: &'a CommitId, head: &'a CommitId) -> Self {
        let (cases, differences) = Default::default();
        Self { label: branch, branch, base, head, cases, differences, source }
    }
}

/// What the findings leave of one metric's difference.
#[derive(Clone)]
pub(super) struct Difference {
    pub target: Target,
    pub better: Better,
    pub left: Shift,
}

impl Difference {
    pub fn of(result: &MetricResult, known: &[Known]) -> Self {
        let target = Target::of(result);
        Self {
            left: Shift::of(&result.judgement).beyond(Known::sum(known, &target)),
            better: result.better,
            target,
        }
    }

    pub fn is_loss(&self) -> bool {
        self.left.step * self.better.sign() < 0.0
    }
}
