//! Measures a culprit on another architecture than the one that it was found on.

use std::ops::ControlFlow::{Break, Continue};

use slowhound_model::finding::{ArchResult, Event, Size};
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
        let size = self.culprits_own_pairs(stored, seen)?.map(|it| Size::of(it.request, it.result));
        let result = ArchResult { arch, machine: self.machine.to_owned(), size };
        self.record(id, Some(Event::OnArchitecture { result, tree }).filter(|it| !stored.has(it)));
        Continue(())
    }
}
