//! When machines are checked.

use std::collections::BTreeSet;

use crate::clock::{self, HOUR};
use crate::error::{Error, Result};
use crate::screen::Health;
use crate::ticket::{Class, Duty, Ticket};
use crate::work::Site;

fn machines_of(site: &Site) -> BTreeSet<&String> {
    site.lab.settings.trees.iter().flat_map(|tree| &tree.machines).collect()
}

/// A process that `has_just_started` checks a quarantined machine at once: it may have been mended.
pub async fn file_due_checks(site: &Site, has_just_started: bool) -> Result<()> {
    let every = site.lab.settings.serving.health_every.as_secs() as i64;
    for machine in machines_of(site) {
        let health: Health = site.store.mark(machine).await?;
        let wait = match health.quarantine {
            Some(_) if has_just_started => 0,
            Some(_) => every.min(HOUR),
            None => every,
        };
        if health.checked_at.is_none_or(|last| last.abs_diff(clock::now()) >= wait as u64) {
            file_check(site, machine).await?;
        }
    }
    Ok(())
}

/// Unless one is under way, there is no reference kernel yet, or the owner keeps the machine out.
pub async fn file_check(site: &Site, machine: &str) -> Result<()> {
    let Health { reference: Some(reference), quarantine, .. } = site.store.mark(machine).await?
    else {
        return Ok(());
    };
    let ticket =
        Ticket::new(Some(&reference.tree), machine, Duty::Health, Class::Confirming, clock::now());
    let is_under_way =
        site.store.tickets_in(&ticket.slot).await?.iter().any(|it| it.outcome.is_none());
    if !is_under_way && !quarantine.is_some_and(|quarantine| quarantine.by_owner) {
        site.store.file(ticket, true).await?;
        site.store
            .change_mark(machine, |it: &mut Health| it.checked_at = Some(clock::now()))
            .await?;
    }
    Ok(())
}

/// Those that the checks have imposed.
pub async fn quarantines(site: &Site) -> Result<Vec<Error>> {
    let mut errors = Vec::new();
    for machine in machines_of(site) {
        let quarantine =
            site.store.mark::<Health>(machine).await?.quarantine.filter(|it| !it.by_owner);
        errors.extend(
            quarantine.map(|it| Error::lab(format!("{machine} is quarantined: {}", it.reason))),
        );
    }
    Ok(errors)
}
