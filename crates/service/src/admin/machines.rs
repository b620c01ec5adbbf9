//! The owner's say in whether a machine works.

use slowhound_model::error::{Error, Result};
use slowhound_model::health::{Health, Quarantine, Reservation};
use slowhound_model::text;
use slowhound_os::clock;

use super::Admin;

impl Admin<'_> {
    pub async fn quarantine_by_hand(&self, machine: &str, reason: &str) -> Result<()> {
        self.lab.machine(machine)?;
        let reason = Some(text::one_line(reason)).filter(|it| !it.is_empty());
        let reason = reason.unwrap_or_else(|| "the owner said so".to_owned());
        let quarantine = |health: &mut Health| {
            let since = health.quarantine.as_ref().map_or_else(clock::now, |it| it.since);
            health.quarantine = Some(Quarantine { since, reason, by_owner: true });
        };
        self.store.kv_update(machine, quarantine).await
    }

    /// The task that it is running goes on.
    pub async fn reserve(&self, machine: &str, person: &str, reason: &str) -> Result<()> {
        self.lab.machine(machine)?;
        let person = text::one_line(person);
        if person.is_empty() {
            return Err(
                Error::input("the machine is reserved for nobody").hint("give --for PERSON")
            );
        }
        let reason = Some(text::one_line(reason)).filter(|it| !it.is_empty());
        let wanted = Reservation { since: clock::now(), person: person.clone(), reason };
        let reserve = |health: &mut Health| health.reservation.get_or_insert(wanted).person.clone();
        let holder = self.store.kv_update(machine, reserve).await?;
        if holder != person {
            let error = Error::input(format!("{machine} is reserved for {holder}"));
            return Err(error.hint(format_args!(
                "`slowhound machines release {machine} --reservation` ends that"
            )));
        }
        Ok(())
    }

    /// Its person may have changed it, so a check is then due.
    pub async fn end_reservation(&self, machine: &str) -> Result<()> {
        self.lab.machine(machine)?;
        let end =
            |it: &mut Health| it.reservation.take().into_iter().for_each(|_| it.checked_at = None);
        self.store.kv_update(machine, end).await
    }

    /// Its level and noise are then learnt anew. A machine that is not quarantined keeps them.
    pub async fn end_quarantine(&self, machine: &str) -> Result<()> {
        self.lab.machine(machine)?;
        let first_boot = self.store.next_boot().await?;
        let end = |it: &mut Health| {
            if it.quarantine.is_some() {
                let (reference, reservation) = (it.reference.take(), it.reservation.take());
                *it = Health { reference, reservation, first_boot, ..Health::default() };
            }
        };
        self.store.kv_update(machine, end).await
    }

    pub async fn release(&self, machine: &str) -> Result<()> {
        self.end_quarantine(machine).await?;
        self.end_reservation(machine).await
    }
}
