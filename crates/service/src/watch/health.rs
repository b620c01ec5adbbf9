//! When machines are checked.

use std::collections::{BTreeMap, BTreeSet};

use slowhound_model::error::{Error, Result};
use slowhound_model::health::Health;
use slowhound_os::clock::{self, HOUR};

use crate::app::App;

/// With the others of their pools.
fn machines_of(app: &App) -> BTreeSet<&String> {
    let settings = &app.lab.settings;
    let named: BTreeSet<&String> = settings.trees.iter().flat_map(|tree| &tree.machines).collect();
    named.iter().flat_map(|it| settings.pools.mates_of(it)).chain(named.iter().copied()).collect()
}

/// A machine that only shares bisections screens no base of its own, nor does one that was lost first.
async fn inherit_reference(app: &App, machine: &str, all: &BTreeMap<String, Health>) -> Result<()> {
    let mut mates = app.lab.settings.pools.mates_of(machine);
    let is_named =
        app.lab.settings.trees.iter().flat_map(|it| &it.machines).any(|it| it == machine);
    let is_sick = all.get(machine).is_some_and(|it| it.quarantine.is_some());
    match mates.find_map(|mate| all.get(mate)?.reference.clone()).filter(|_| !is_named || is_sick) {
        Some(reference) => {
            app.store.kv_update(machine, |it: &mut Health| it.reference = Some(reference)).await
        }
        None => Ok(()),
    }
}

/// A process that `has_just_started` checks a quarantined machine at once: it may have been mended.
pub async fn file_due_checks(app: &App, has_just_started: bool) -> Result<()> {
    let every = app.lab.settings.health.every.as_secs() as i64;
    let all = app.store.kv_all::<Health>().await?;
    for machine in machines_of(app) {
        let health = all.get(machine).cloned().unwrap_or_default();
        if health.reference.is_none() {
            inherit_reference(app, machine, &all).await?;
        }
        let wait = match health.quarantine {
            Some(_) if has_just_started => 0,
            Some(_) => every.min(HOUR),
            None => every,
        };
        if health.checked_at.is_none_or(|last| last.abs_diff(clock::now()) >= wait as u64) {
            app.triager().file_check(machine).await?;
        }
    }
    Ok(())
}

/// Those that the checks have imposed.
pub async fn quarantines(app: &App) -> Result<Vec<Error>> {
    let mut errors = Vec::new();
    for machine in machines_of(app) {
        let health: Health = app.store.kv_get(machine).await?;
        if let Some(quarantine) = health.quarantine.filter(|it| !it.by_owner) {
            errors.push(Error::lab(format!("{machine} is quarantined: {}", quarantine.reason)));
        }
    }
    Ok(errors)
}
