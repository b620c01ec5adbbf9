//! What a summary is made of.

use std::collections::BTreeMap;
use std::sync::Arc;

use slowhound_model::account::Owed;
use slowhound_model::finding::StoredFinding;
use slowhound_model::suite::Catalog;
use slowhound_model::text::{format, short_hash};
use slowhound_model::ticket::{Ticket, Trigger};

use super::cycle::{Cycle, Stage};
use super::entry::Entry;
use super::imported::Imported;
use super::steps::Measured;

pub struct Summary {
    pub cycle: Cycle,
    pub entries: Vec<Entry>,
    /// Between the cycle's tags and the earlier releases. Of two that measured the same, the
    /// later in this list counts.
    pub measured: Vec<Measured>,
    pub imported: Imported,
    pub coverage: Coverage,
    /// The remainders that may lie in it.
    pub owed: Vec<Owed>,
    /// Whether what only private trees and submitters have is left out.
    pub is_restricted: bool,
    pub min_effect_pct: f64,
    pub now: i64,
}

impl Summary {
    /// The share of a finding's effect that a stage has. What a whole fix seems to leave is noise.
    pub(super) fn left_at(&self, stage: Stage, stored: &StoredFinding) -> f64 {
        let share = self.cycle.share_at(stage, &stored.lifecycle);
        if stored.finding.is_recovered(share.abs(), self.min_effect_pct) { 0.0 } else { share }
    }

    pub fn lead(&self) -> String {
        let Cycle { release, tree, base, tip, .. } = &self.cycle;
        let (base, tip) = (&base.name, short_hash(tip));
        let span = match (self.cycle.is_tagged, self.cycle.tags.last()) {
            (true, _) => format!("This covers {tree} from {base} to {release}"),
            (false, newest) => {
                let newest = newest.map(|it| format!("whose newest candidate is {}", it.name));
                let newest = newest.as_deref().unwrap_or("before any candidate");
                format!(
                    "{release} is not tagged yet. This covers {tree} from {base} to {tip}, {newest}"
                )
            }
        };
        let left_out = if self.is_restricted {
            " What only private trees or submitters have is left out."
        } else {
            ""
        };
        format!("{span}, as known on {} UTC.{left_out}", format::time(self.now))
    }
}

pub struct Coverage {
    pub catalog: Arc<Catalog>,
    /// Those that the tree's releases are measured on today.
    pub machines: Vec<String>,
    /// The latest for each of the cycle's tags on each of those.
    pub tickets: Vec<Ticket>,
    /// By tree, the heads that were screened while the cycle lasted.
    pub heads: BTreeMap<String, i64>,
}

impl Coverage {
    pub fn ticket(&self, name: &str, machine: &str) -> Option<&Ticket> {
        let is_it = |it: &&Ticket| {
            it.machine == machine
                && matches!(&it.trigger, Trigger::Release { tag, .. } if tag == name)
        };
        self.tickets.iter().find(is_it)
    }

    pub(super) fn is_under_way(&self, tag: &str, machine: &str) -> bool {
        self.ticket(tag, machine).is_some_and(|it| it.outcome.is_none())
    }
}
