//! The planner for watching: functions from what the lab has stored to its next step.
//!
//! ```text
//! tickets  a ticket            -> its next request, or its end
//! filing   what a request showed -> a finding, and whether it is mailed now
//! follow   new commits, events -> what has become of each finding, and what to measure for it
//! ```
//!
//! None does any I/O or keeps anything in memory. One that lacks a fact stops with a [`Lookup`], and
//! is called again from the start once the fact is there. What it wants done is a list of
//! [`Action`]s, each safe to repeat.

mod facts;
mod filing;
pub mod follow;
mod known;
mod share;
mod stretches;
pub mod tickets;
mod ties;

use std::ops::ControlFlow::{self, Continue};

use slowhound_model::account::Entry;
use slowhound_model::arch::Arch;
use slowhound_model::finding::{Event, Finding, State, StoredFinding};
use slowhound_model::health::HealthChange;
use slowhound_model::id::{FindingId, RemainderId, RequestId};
use slowhound_model::notice::Notice;
use slowhound_model::request::{Loss, MachineFacts, Origin};
use slowhound_model::ticket::Ticket;
use slowhound_stats::{CommitId, Shift};

pub use facts::{AnsweredRequest, DraftSpec, Fact, Facts, Length, Lookup};
pub use filing::{Filing, file};

/// A value, or the fact that it takes first.
pub type Looking<T> = ControlFlow<Lookup, T>;

pub enum Action {
    /// Unless its slot has had the same.
    File(Box<Ticket>),
    Record(FindingId, Event),
    Book(Box<Entry>),
    /// Puts the second in the place of the first, unless that has changed meanwhile.
    Amend(Box<[Entry; 2]>),
    /// Takes the entry with this id off the accounts.
    Settle(RemainderId),
    /// Makes a finding of what this request's pairs have shown.
    Publish(RequestId, Box<Loss>),
    /// Writes the report of what the request has shown of the finding.
    Report {
        finding: FindingId,
        request: RequestId,
        tree: String,
        version: String,
    },
    /// Sends a notice to the tree's addresses, or else to the owner, once for each key.
    Tell {
        key: String,
        finding: Option<FindingId>,
        tree: Option<String>,
        is_for_owner: bool,
        notice: Notice,
    },
    Change(String, HealthChange),
    /// Has this machine checked.
    Check(String),
    Log(String),
    Warn(String),
}

/// Where it was found.
fn tree_of(finding: &Finding) -> Option<&str> {
    finding.origin.as_ref().map(|it| &*it.tree)
}

impl Action {
    fn file(ticket: Ticket) -> Self {
        Self::File(Box::new(ticket))
    }

    fn book(entry: Entry) -> Self {
        Self::Book(Box::new(entry))
    }

    fn amend(seen: &Entry, entry: Entry) -> Self {
        Self::Amend(Box::new([seen.clone(), entry]))
    }
}

/// The lab's settings, as far as they bear on watching.
pub trait Settings: Sync {
    fn trees(&self) -> Vec<Tree<'_>>;
    fn tree(&self, name: &str) -> Option<Tree<'_>>;
    fn watches(&self, tree: &str, branch: &str) -> bool;
    /// Whether they are the same, or of one pool.
    fn are_alike(&self, machine: &str, other: &str) -> bool;
    /// None if the lab has no such machine.
    fn is_counted(&self, machine: &str) -> Option<bool>;
    /// Of a machine or a pool, with whether its metrics are what its CPUs share.
    fn arch_of(&self, machine: &str) -> Option<(&'static Arch, bool)>;
    fn min_effect_pct(&self) -> f64;
    fn screening_seconds(&self) -> f64;
    fn health_tolerance_pct(&self) -> f64;
}

#[derive(Clone, Copy)]
pub struct Tree<'a> {
    pub name: &'a str,
    pub is_upstream: bool,
    pub is_public: bool,
    pub machines: &'a [String],
    pub base: Option<&'a str>,
}

/// All that a planner goes by.
#[derive(Clone, Copy)]
pub struct Lab<'a> {
    pub settings: &'a dyn Settings,
    pub facts: &'a Facts,
    pub now: i64,
}

impl Lab<'_> {
    fn is_upstream(self, tree: &str) -> bool {
        self.settings.tree(tree).is_some_and(|it| it.is_upstream)
    }

    /// Where a breakage is settled: upstream, or until it is merged, the branch where it was found.
    fn is_home_of(self, stored: &StoredFinding, place: &Origin) -> bool {
        let is_it = |it: &Origin| (&it.tree, &it.branch) == (&place.tree, &place.branch);
        self.is_upstream(&place.tree)
            || (stored.finding.origin.as_ref().is_some_and(is_it) && !stored.lifecycle.is_merged)
    }

    /// The share of its loss below which a fixed finding stays so. Else a small rest that was let
    /// pass would reopen it each time that it is measured.
    fn tolerated_rest(self, stored: &StoredFinding) -> Option<f64> {
        let (lifecycle, loss) = (&stored.lifecycle, &stored.finding.shown.result()?.judgement);
        let check = lifecycle.tip_checks.last().filter(|_| lifecycle.state == State::Fixed)?;
        let negligible =
            Shift::of(loss).least(self.settings.min_effect_pct()) / loss.step().0.abs();
        Some(negligible.min(check.left + share::MIN_LEFT))
    }

    /// Whether what was seen holds for this machine: it is the same, of its pool, or renamed.
    fn stands_for(self, machine: &MachineFacts, seen: &Finding) -> bool {
        let own = &seen.machine;
        self.settings.are_alike(&own.name, &machine.name)
            || (own.description == machine.description
                && self.settings.is_counted(&own.name).is_none())
    }

    /// The machine that has shown it, or else the one of its tree that has taken the place of that.
    fn machine_for<B: From<Lookup>>(self, stored: &StoredFinding) -> ControlFlow<B, String> {
        let (finding, own) = (&stored.finding, &stored.finding.machine.name);
        let tree = tree_of(finding).and_then(|it| self.settings.tree(it));
        let Some(tree) = tree.filter(|_| self.settings.is_counted(own).is_none()) else {
            return Continue(own.clone());
        };
        for machine in tree.machines {
            let draft = self.facts.draft(DraftSpec::tree(tree.name, machine, Length::Short))?;
            if draft.as_ref().is_ok_and(|it| self.stands_for(&it.machine, finding)) {
                return Continue(machine.clone());
            }
        }
        let mut others = stored.sightings().map(|it| &it.machine.name);
        Continue(others.find(|it| self.settings.is_counted(it).is_some()).unwrap_or(own).clone())
    }

    fn newest_finding<B: From<Lookup>>(self) -> ControlFlow<B, FindingId> {
        Continue(self.facts.findings()?.last().map_or(FindingId::default(), |it| it.id))
    }

    /// The first of the commits that `tip` is or descends from.
    fn first_in<'c, B: From<Lookup>>(
        self,
        commits: &'c [CommitId],
        tip: &CommitId,
    ) -> ControlFlow<B, Option<&'c CommitId>> {
        for commit in commits {
            if self.has(tip, commit)? {
                return Continue(Some(commit));
            }
        }
        Continue(None)
    }

    fn has<B: From<Lookup>>(self, tip: &CommitId, commit: &CommitId) -> ControlFlow<B, bool> {
        Continue(tip == commit || *self.facts.descends(tip, commit)?)
    }

    /// None for a root, and for a commit that the mirror has lost.
    fn parent_of<B: From<Lookup>>(self, commit: &CommitId) -> ControlFlow<B, Option<CommitId>> {
        Continue(self.facts.line(commit, 2_usize)?.get(1).cloned())
    }
}

#[cfg(any(test, feature = "testing"))]
pub mod simulation;
#[cfg(test)]
mod tests;
