//! The stretch of history that a summary covers.

use std::collections::HashMap;

use slowhound_model::finding::{Lifecycle, Patch, TipCheck};
use slowhound_stats::CommitId;

#[derive(Clone, Debug)]
pub struct Tag {
    pub name: String,
    pub commit: CommitId,
    /// Of its commit.
    pub time: i64,
    pub is_candidate: bool,
}

/// 0 is the base, then come the cycle's tags, and then what no tag has yet.
pub type Stage = usize;

pub struct Cycle {
    pub release: String,
    pub tree: String,
    /// The release's commit, or mainline's head while there is no such tag.
    pub tip: CommitId,
    pub is_tagged: bool,
    pub is_stable: bool,
    /// Releases before the base, oldest first.
    pub earlier: Vec<Tag>,
    pub base: Tag,
    /// Those after the base, oldest first. A tagged release is the last.
    pub tags: Vec<Tag>,
    /// For the commits that the tip has, as far as findings name them.
    pub arrivals: HashMap<CommitId, Stage>,
}

impl Cycle {
    /// None after the last.
    pub fn tag_at(&self, stage: Stage) -> Option<&Tag> {
        stage.checked_sub(1).map_or(Some(&self.base), |place| self.tags.get(place))
    }

    pub fn tip_stage(&self) -> Stage {
        self.tags.len() + 1
    }

    /// Of the last tag that is not the tip itself.
    pub fn previous_stage(&self) -> Stage {
        self.tags.iter().rposition(|tag| tag.commit != self.tip).map_or(0, |place| place + 1)
    }

    /// Such as "at v6.13-rc3".
    pub fn when(&self, stage: Stage) -> String {
        match self.tag_at(stage) {
            Some(tag) if stage == 0 => format!("by {}", tag.name),
            Some(tag) => format!("at {}", tag.name),
            None => format!("after {}", self.tags.last().unwrap_or(&self.base).name),
        }
    }

    /// When it first came in, and as which commit.
    pub fn arrival<'a>(&self, patch: &'a Patch) -> Option<(Stage, &'a CommitId)> {
        patch.commits.iter().filter_map(|it| Some((*self.arrivals.get(it)?, it))).min()
    }

    pub fn arrival_of_culprit<'a>(
        &self,
        lifecycle: &'a Lifecycle,
    ) -> Option<(Stage, &'a CommitId)> {
        lifecycle.patches.iter().filter(|it| !it.is_fix).filter_map(|it| self.arrival(it)).min()
    }

    /// The share of the culprit's effect that a stage has.
    pub fn share_at(&self, stage: Stage, lifecycle: &Lifecycle) -> f64 {
        let has = |patch: &&Patch| self.arrival(patch).is_some_and(|it| it.0 <= stage);
        let is_there =
            |it: &&TipCheck| self.arrivals.get(&it.commit).is_some_and(|own| *own <= stage);
        match lifecycle.tip_checks.iter().rfind(is_there) {
            Some(check) if check.is_unexplained(lifecycle) => 0.0,
            _ => Patch::share_left(lifecycle.patches.iter().filter(has)),
        }
    }

    /// Whether the cycle was under way while this was mainline's newest tag.
    pub fn went_on_after(&self, tag: &str) -> bool {
        let is_end = self.is_tagged && tag == self.release;
        !is_end && [&self.base].into_iter().chain(&self.tags).any(|own| own.name == tag)
    }
}
