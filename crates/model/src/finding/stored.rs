//! A finding with all its sightings and its history.

use super::event::{Event, Recheck};
use super::lifecycle::Lifecycle;
use super::state::State;
use super::tip::TipCheck;
use super::{Finding, Kind};
use crate::id::{FindingId, RequestId};

const CLOSED: [State; 3] = [State::Accepted, State::Duplicate, State::Dropped];
const IN_A_REPLY: &str = "the reason is in a reply, which is not public";

#[derive(Clone)]
pub struct StoredFinding {
    pub id: FindingId,
    /// The request that first confirmed it, and what that saw.
    pub request: RequestId,
    pub finding: Finding,
    /// What later requests saw, on other machines or branches.
    pub seen_again: Vec<Finding>,
    /// Each with its time.
    pub history: Vec<(i64, Event)>,
    pub lifecycle: Lifecycle,
}

/// A follow-up, with how often the finding has been in that state.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum News {
    Merged,
    Fixed(usize),
    Retracted(usize),
    Reinstated(usize),
    /// Accepted, a duplicate or dropped, and then open again. Only regzbot needs to be told.
    Closed(usize),
    Reopened(usize),
}

impl News {
    pub fn key(self) -> String {
        match self {
            Self::Merged => "merged 0".to_owned(),
            Self::Fixed(number) => format!("fixed {number}"),
            Self::Retracted(number) => format!("retracted {number}"),
            Self::Reinstated(number) => format!("reinstated {number}"),
            Self::Closed(number) => format!("closed {number}"),
            Self::Reopened(number) => format!("reopened {number}"),
        }
    }

    /// From the end of a mail's key.
    pub fn in_key(key: &str) -> Option<Self> {
        let number = key.rsplit(' ').next()?.parse().ok()?;
        let all = [
            Self::Merged,
            Self::Fixed(number),
            Self::Retracted(number),
            Self::Reinstated(number),
            Self::Closed(number),
            Self::Reopened(number),
        ];
        all.into_iter().find(|it| key.ends_with(&format!(" {}", it.key())))
    }
}

impl StoredFinding {
    /// Its own, and then the others from the oldest on.
    pub fn sightings(&self) -> impl DoubleEndedIterator<Item = &Finding> {
        [&self.finding].into_iter().chain(&self.seen_again)
    }

    /// As the readers of one tree may know it. Until it is merged, a fix counts only where it was first found.
    pub fn lifecycle_in(&self, tree: Option<&str>) -> Lifecycle {
        let mut lifecycle = self.lifecycle.clone();
        let is_elsewhere =
            !lifecycle.is_merged && self.finding.origin.as_ref().map(|it| &*it.tree) != tree;
        if is_elsewhere && matches!(lifecycle.state, State::Open | State::Fixed) {
            (lifecycle.state, lifecycle.reason, lifecycle.recovered_pct) = (State::Open, None, 0);
        }
        let upstream = self.history.iter().rev().find_map(|it| match &it.1 {
            Event::Merged { tree, .. } => Some(&**tree),
            _ => None,
        });
        let known = self.history.iter().filter_map(|it| match &it.1 {
            Event::AtTip { check, tree: own } if [tree, upstream].contains(&own.as_deref()) => {
                Some(check.clone())
            }
            _ => None,
        });
        lifecycle.tip_checks = known.collect();
        // A mail names the last of a patch's hashes, and another tree may have made that.
        if let Some(check) = lifecycle.tip_checks.last() {
            for patch in &mut lifecycle.patches {
                patch.commits.sort_by_key(|hash| check.hashes.contains(hash));
            }
        }
        lifecycle
    }

    /// For a reader who may not read the inbox. A reply may have been meant for the lab alone.
    pub fn withhold_replies(&mut self) {
        for (_, event) in &mut self.history {
            if let Event::Moved { state, reason, sender: Some(_), .. } = event
                && *state != State::Duplicate
            {
                if self.lifecycle.reason.as_ref() == Some(reason) {
                    self.lifecycle.reason = Some(IN_A_REPLY.to_owned());
                }
                *reason = IN_A_REPLY.to_owned();
            }
        }
    }

    /// Whether it rests on an outdated benchmark alone. Then no mail about it may leave, but for
    /// its retraction.
    pub fn is_outdated(&self) -> bool {
        self.sightings().all(Finding::is_outdated)
            && self.lifecycle.recheck != Some(Recheck::Confirmed)
    }

    /// What those who have had its report have to hear next. `has_had` says whether they have had that.
    pub fn news(
        &self,
        lifecycle: &Lifecycle,
        knows_of_merge: bool,
        has_had: impl Fn(News) -> bool,
    ) -> Option<News> {
        let is_loss = self.finding.kind() != Kind::Improvement && !lifecycle.is_muted;
        let (retractions, closings) = (self.moves_to(&[State::Invalid]), self.moves_to(&CLOSED));
        // Whether the last that they have had of it is the word, and not what took that back.
        let stands = |word: fn(usize) -> News, undoing: fn(usize) -> News, count: usize| {
            let last = (1..=count).rfind(|&number| has_had(word(number)));
            last.is_some_and(|last| !(last..=count).any(|number| has_had(undoing(number))))
        };
        let is_retracted = stands(News::Retracted, News::Reinstated, retractions);
        let is_closed = stands(News::Closed, News::Reopened, closings);
        let is_merge_news = is_loss && lifecycle.is_merged && !knows_of_merge;
        let news = match lifecycle.state {
            State::Invalid if is_retracted => return None,
            State::Invalid => News::Retracted(retractions),
            _ if self.awaits_recheck() => return None,
            State::Open if is_retracted => News::Reinstated(retractions),
            State::Open if is_closed => News::Reopened(closings),
            State::Fixed if is_loss => News::Fixed(self.moves_to(&[State::Fixed])),
            state if CLOSED.contains(&state) && is_loss && !is_closed && !is_retracted => {
                News::Closed(closings)
            }
            // It is not "still there" while its fixes wait for the tip to be measured.
            State::Open if is_merge_news && !lifecycle.may_be_fixed() => News::Merged,
            _ => return None,
        };
        (!has_had(news)).then_some(news)
    }

    /// Whether a follow-up that was written earlier may still be sent.
    pub fn is_still_true(&self, lifecycle: &Lifecycle, news: News) -> bool {
        let is_latest = |states: &[State], number: usize| {
            states.contains(&lifecycle.state) && self.moves_to(states) == number
        };
        match news {
            News::Retracted(number) => is_latest(&[State::Invalid], number),
            News::Fixed(number) => is_latest(&[State::Fixed], number),
            News::Closed(number) => is_latest(&CLOSED, number),
            News::Reinstated(_) => lifecycle.state != State::Invalid,
            News::Merged | News::Reopened(_) => lifecycle.state == State::Open,
        }
    }

    fn moves_to(&self, states: &[State]) -> usize {
        let is_move = |it: &&(i64, Event)| matches!(&it.1, Event::Moved { state, .. } if states.contains(state));
        self.history.iter().filter(is_move).count()
    }

    pub fn awaits_recheck(&self) -> bool {
        self.is_outdated() && self.lifecycle.recheck.is_none()
    }

    pub fn is_only_submitted(&self) -> bool {
        self.sightings().all(|seen| seen.submission.is_some())
    }

    /// Whether it is a loss in a range, and this sighting is of another case. The two may have
    /// different culprits.
    pub fn is_apart_from(&self, seen: &Finding) -> bool {
        self.finding.kind() == Kind::Regression
            && self.finding.commit().is_none()
            && self.finding.case.name != seen.case.name
    }

    pub fn has(&self, event: &Event) -> bool {
        self.history.iter().any(|entry| entry.1 == *event)
    }

    /// Whether a rebase could bring back what the check found gone, or not, with the same patches
    /// in sight: its fix is not known, or its culprit is somewhere in a range.
    pub fn may_return_unseen(&self, check: &TipCheck) -> bool {
        check.is_unexplained(&self.lifecycle) || (check.is_gone && self.finding.commit().is_none())
    }
}
