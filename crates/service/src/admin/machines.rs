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
        let quarantine = Some(Quarantine { since: clock::now(), reason, by_owner: true });
        self.store.kv_update(machine, |health: &mut Health| health.quarantine = quarantine).await
    }

    /// The task that it is running goes on.
    pub async fn reserve(&self, machine: &str, person: &str) -> Result<()> {
        self.lab.machine(machine)?;
        let person = text::one_line(person);
        if person.is_empty() {
            return Err(
                Error::input("the machine is reserved for nobody").hint("give --for PERSON")
            );
        }
        let wanted = Reservation { since: clock::now(), person: person.clone() };
        let reserve = |health: &mut Health| health.reservation.get_or_insert(wanted).person.clone();
        let holder = self.store.kv_update(machine, reserve).await?;
        if holder != person {
            let error = Error::input(format!("{machine} is reserved for {holder}"));
            return Err(
                error.hint(format_args!("`slowhound machines release {machine}` ends that"))
            );
        }
        Ok(())
    }

    pub async fn release(&self, machine: &str) -> Result<()> {
        self.lab.machine(machine)?;
        let first_boot = self.store.next_boot().await?;
        let release = |it: &mut Health| match (it.reservation.take(), &it.quarantine) {
            // Its person may have changed it, so a check is due.
            (Some(_), None) => it.checked_at = None,
            _ => *it = Health { reference: it.reference.take(), first_boot, ..Health::default() },
        };
        self.store.kv_update(machine, release).await
    }
}
