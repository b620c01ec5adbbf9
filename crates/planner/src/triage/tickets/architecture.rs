//! Measures a culprit on another architecture than the one that it was found on.

use std::ops::ControlFlow::{Break, Continue};

use slowhound_model::finding::{ArchResult, Event, Size, StoredFinding};
use slowhound_model::id::{FindingId, RequestId};
use slowhound_model::ticket::TicketOutcome;

use super::{Flow, Next, TicketPlanner};

impl TicketPlanner<'_> {
    pub(super) fn measure_architecture(&mut self, id: FindingId, request: RequestId) -> Flow<()> {
        let (stored, tree) = (self.lab.facts.finding(id)?, self.tree()?.name.to_owned());
        let seen = stored.sightings().find(|it| it.request == request);
        let Some((seen, (arch, _))) = seen.zip(self.lab.settings.arch_of(self.machine)) else {
            return Break(Next::Close(TicketOutcome::Gone));
        };
        // The first sighting may be of another case, or of a tree that this one's readers do not see.
        let as_seen = StoredFinding { request, finding: seen.clone(), ..stored.clone() };
        let size = match self.culprits_own_pairs(&as_seen, seen)? {
            Ok(it) => Ok(Size::of(
                it.request,
                it.result,
                &self.lab.facts.request(it.request)?.request.machine,
            )),
            Err(reason) => Err(reason),
        };
        let result = ArchResult { arch, machine: self.machine.to_owned(), size };
        let event = Event::OnArchitecture { result, tree, patch: seen.fingerprint.patch.clone() };
        self.record(id, Some(event).filter(|it| !stored.has(it)));
        Continue(())
    }
}
