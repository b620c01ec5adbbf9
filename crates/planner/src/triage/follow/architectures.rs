//! A culprit's report waits for its size on the tree's other architectures, so that one mail has all.

use std::ops::ControlFlow::Continue;

use slowhound_model::arch::Arch;
use slowhound_model::finding::{ArchResult, Event, StoredFinding};
use slowhound_model::id::RequestId;
use slowhound_model::ticket::{Class, Ticket, TicketOutcome, Trigger};

use super::Follower;
use crate::triage::{Action, Looking, Settings};

/// A machine that is out of order must not keep a loss from being told.
const MAX_HOURS: i64 = 6;

/// For each architecture of the tree that what the request has shown is yet to be measured on, the
/// machine that is most like the request's.
pub fn unmeasured_architectures<'a>(
    settings: &'a dyn Settings,
    stored: &StoredFinding,
    request: RequestId,
    tree: &str,
) -> Vec<(&'static Arch, &'a String)> {
    let seen = stored.sightings().find(|it| it.request == request);
    let seen =
        seen.filter(|it| it.culprit().is_some() && it.commit().is_some() && !it.is_incidental());
    let Some((seen, tree)) = seen.zip(settings.tree(tree)) else { return Vec::new() };
    let known = stored.by_architecture(seen, tree.name);
    let is_due = |machine: &'a String| {
        let (arch, counts_sharing) = settings.arch_of(machine)?;
        let has_the_metric = counts_sharing == seen.machine.counts_sharing();
        (has_the_metric && known.iter().all(|it| it.arch != arch)).then_some((arch, machine))
    };
    let mut machines = Vec::from_iter(tree.machines.iter().filter_map(is_due));
    machines.sort_by_key(|it| (it.0.name, settings.is_counted(it.1) != Some(seen.machine.counted)));
    machines.dedup_by_key(|it| it.0);
    machines
}

impl Follower<'_> {
    pub(super) fn measure_architectures(&mut self) -> Looking<()> {
        for (since, event) in &self.stored.history {
            let Event::Deferred { request, tree, version } = event.clone() else { continue };
            let seen = self.stored.sightings().find(|it| it.request == request);
            let Some(seen) = seen.filter(|_| self.lifecycle.deferred.contains(&request)) else {
                continue;
            };
            let (finding, machines) = (
                self.stored.id,
                unmeasured_architectures(self.lab.settings, self.stored, request, &tree),
            );
            for &(arch, machine) in &machines {
                let commit = seen.shown.suspect().head.clone();
                let trigger = Trigger::Architecture { finding, request, commit };
                let ticket =
                    Ticket::new(Some(&tree), machine, trigger, Class::Confirming, self.lab.now);
                let earlier =
                    self.lab.facts.slot(&ticket.slot)?.iter().find(|it| it.key == ticket.key);
                let reason = match earlier.and_then(|it| it.outcome) {
                    // It has recorded its result, which the next pass sees.
                    Some(TicketOutcome::Done) => continue,
                    Some(outcome) => format!("its ticket ended as {}", outcome.word()),
                    None if self.lab.now - since > MAX_HOURS * 3600 => {
                        format!("it had no result in {MAX_HOURS} hours")
                    }
                    None => {
                        self.actions.push(Action::file(ticket));
                        continue;
                    }
                };
                let result = ArchResult { arch, machine: machine.clone(), size: Err(reason) };
                let (tree, patch) = (tree.clone(), seen.fingerprint.patch.clone());
                self.record(Event::OnArchitecture { result, tree, patch });
            }
            if machines.is_empty() {
                self.actions.push(Action::Report { finding, request, tree, version });
                self.record(Event::Resumed { request });
            }
        }
        Continue(())
    }
}
