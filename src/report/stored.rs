//! A finding with all its sightings and its history.

use super::Finding;
use crate::life::{Event, Life, Recheck, State};

#[derive(Clone)]
pub struct StoredFinding {
    pub id: i64,
    /// The request that first confirmed it, and what that saw.
    pub request: i64,
    pub finding: Finding,
    /// What later requests saw, on other machines or branches.
    pub seen_again: Vec<Finding>,
    /// Each with its time.
    pub history: Vec<(i64, Event)>,
    pub life: Life,
}

impl StoredFinding {
    /// Its own, and then the others from the oldest on.
    pub fn sightings(&self) -> impl DoubleEndedIterator<Item = &Finding> {
        [&self.finding].into_iter().chain(&self.seen_again)
    }

    /// As the readers of one tree may know it. Until it is merged, a fix counts only where it was first found.
    pub fn life_in(&self, tree: Option<&str>) -> Life {
        let mut life = self.life.clone();
        let is_elsewhere =
            !life.is_merged && self.finding.origin.as_ref().map(|it| &*it.tree) != tree;
        if is_elsewhere && matches!(life.state, State::Open | State::Fixed) {
            (life.state, life.reason, life.recovered_pct) = (State::Open, None, 0);
        }
        life
    }

    /// Whether it rests on an outdated benchmark alone. Then no mail about it may leave, but for
    /// its retraction.
    pub fn is_outdated(&self) -> bool {
        self.sightings().all(Finding::is_outdated) && self.life.recheck != Some(Recheck::Confirmed)
    }

    pub fn awaits_recheck(&self) -> bool {
        self.is_outdated() && self.life.recheck.is_none()
    }

    pub fn is_only_submitted(&self) -> bool {
        self.sightings().all(|seen| seen.submission.is_some())
    }

    pub fn has(&self, event: &Event) -> bool {
        self.history.iter().any(|entry| entry.1 == *event)
    }
}
