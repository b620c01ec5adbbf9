//! What keeps tickets from their turn, or from their own machine.

use std::collections::{BTreeMap, BTreeSet};

use slowhound_model::error::{Error, Result};
use slowhound_model::health::Health;
use slowhound_model::ticket::{Duty, Ticket};

use crate::work::Site;

pub struct Holds<'a> {
    site: &'a Site,
    spent_trees: BTreeSet<String>,
    /// The machines that are quarantined or reserved.
    out: BTreeMap<String, Health>,
}

impl<'a> Holds<'a> {
    pub async fn on(site: &'a Site) -> Result<Self> {
        let mut out = site.store.marks::<Health>().await?;
        out.retain(|_, health| health.absence().is_some());
        Ok(Self { site, spent_trees: site.spent_trees().await?, out })
    }

    /// Its own, or while that is out another of its pool. None if the ticket has to wait.
    pub fn machine_for(&self, ticket: &Ticket) -> Option<String> {
        let own = &ticket.machine;
        if ticket.duty == Duty::Health {
            return self
                .out
                .get(own)
                .is_none_or(|it| it.reservation.is_none())
                .then(|| own.clone());
        }
        if ticket.tree.as_ref().is_some_and(|tree| self.spent_trees.contains(tree)) {
            return None;
        }
        if !self.out.contains_key(own) {
            return Some(own.clone());
        }
        let lab = &self.site.lab;
        let may_boot = |name: &str| {
            ticket.duty.submission().is_none()
                || lab.machine(name).is_ok_and(|it| it.require_fit_for_untrusted().is_ok())
        };
        let mut mates = lab.settings.pools.mates_of(own);
        mates.find(|mate| !self.out.contains_key(*mate) && may_boot(mate)).cloned()
    }

    /// Why a request of the ticket cannot go on with these machines, if all are out.
    pub fn strand(&self, ticket: &Ticket, machines: &[String]) -> Option<Error> {
        let first = machines.first().filter(|_| ticket.duty != Duty::Health)?;
        let error = Error::lab(format!("{first} is {}", self.out.get(first)?.absence()?));
        machines.iter().all(|it| self.out.contains_key(it)).then_some(error)
    }
}
