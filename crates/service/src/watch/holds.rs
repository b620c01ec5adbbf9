//! What keeps tickets from being advanced, or from their own machine.

use std::collections::{BTreeMap, BTreeSet};

use slowhound_model::error::{Error, Result};
use slowhound_model::health::Health;
use slowhound_model::ticket::{Ticket, Trigger};

use crate::app::App;

pub struct Holds<'a> {
    app: &'a App,
    spent_trees: BTreeSet<String>,
    /// The machines that are quarantined or reserved.
    out: BTreeMap<String, Health>,
}

impl<'a> Holds<'a> {
    pub async fn on(app: &'a App) -> Result<Self> {
        let mut out = app.store.kv_all::<Health>().await?;
        out.retain(|_, health| health.absence().is_some());
        Ok(Self { app, spent_trees: app.queries().spent_trees().await?, out })
    }

    /// Its own, or while that is out another of its pool. None if the ticket has to wait.
    pub fn machine_for(&self, ticket: &Ticket) -> Option<String> {
        let own = &ticket.machine;
        if ticket.trigger == Trigger::Health {
            let is_reserved = self.out.get(own).is_some_and(|it| it.reservation.is_some());
            return (!is_reserved).then(|| own.clone());
        }
        if ticket.tree.as_ref().is_some_and(|tree| self.spent_trees.contains(tree)) {
            return None;
        }
        if !self.out.contains_key(own) {
            return Some(own.clone());
        }
        let lab = &self.app.lab;
        let may_boot = |name: &str| {
            ticket.trigger.submission().is_none()
                || lab.machine(name).is_ok_and(|it| it.require_fit_for_untrusted().is_ok())
        };
        let mut mates = lab.settings.pools.mates_of(own);
        mates.find(|mate| !self.out.contains_key(*mate) && may_boot(mate)).cloned()
    }

    /// Why a request of the ticket cannot go on with these machines, if all are out.
    pub fn strand(&self, ticket: &Ticket, machines: &[String]) -> Option<Error> {
        let first = machines.first().filter(|_| ticket.trigger != Trigger::Health)?;
        let error = Error::lab(format!("{first} is {}", self.out.get(first)?.absence()?));
        machines.iter().all(|it| self.out.contains_key(it)).then_some(error)
    }
}
