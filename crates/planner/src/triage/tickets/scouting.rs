//! A counted machine searches in a few boots what takes hardware dozens, so it is asked first.

use std::ops::ControlFlow::Continue;

use slowhound_model::arch::Arch;
use slowhound_model::costs::Hints;
use slowhound_model::request::{Known, Question, Request};
use slowhound_model::ticket::Stage;

use super::{Flow, TicketPlanner, TicketStep, names_of};
use crate::triage::facts::{DraftSpec, Length};
use crate::triage::known::in_force;

impl TicketPlanner<'_> {
    /// What the counted machines blame between the ends of this bisection, and what their counts say
    /// of the commits. Whatever goes wrong there, the answer is that they have no lead.
    pub(super) fn leads_for(
        &self,
        template: &Request,
        own: &Request,
    ) -> Flow<(Vec<Known>, Vec<Hints>)> {
        let (mut leads, mut hints, mut kinds) = (Vec::<Known>::new(), Vec::new(), Vec::new());
        for machine in if own.machine.counted { Vec::new() } else { self.scouts(own.machine.arch)? }
        {
            let Some((mut scouting, mut about)) = self.scouting(own, &machine)? else { continue };
            // One CPU sees path length, and several see what they share.
            let kind = scouting.machine.counts_sharing();
            if kinds.contains(&kind) {
                continue;
            } else if !kinds.is_empty() {
                about += &format!(" on {machine}");
                let mut open = names_of(&scouting);
                open.retain(|case| leads.iter().all(|lead| lead.target.case != *case));
                scouting = scouting.narrowed(own.question.clone(), &open);
            }
            kinds.push(kind);
            leads.extend(scouting.known.iter().cloned());
            let step = TicketStep { stage: Stage::Scout, template, about: &about };
            let has_lead = |case: &String| leads.iter().any(|lead| lead.target.case == *case);
            match self.requests_of(&step)?.last() {
                None if scouting.case_facts.keys().all(has_lead) => {}
                None => return self.ask(&step, scouting, self.confirming()),
                Some(asked) => {
                    leads.extend(asked.answer.leads());
                    hints.extend(asked.answer.attribution.hints.iter().cloned());
                }
            }
        }
        Continue((leads, hints))
    }

    /// With its range.
    fn scouting(&self, own: &Request, machine: &str) -> Flow<Option<(Request, String)>> {
        let Question::Bisect { ends, .. } = &own.question else {
            return Continue(None);
        };
        let Some((good, bad)) = ends.base.commit().zip(ends.head.commit()) else {
            return Continue(None);
        };
        let spec = DraftSpec::tree(self.tree()?.name, machine, Length::Short);
        let Ok(template) = self.lab.facts.draft(spec)? else {
            return Continue(None);
        };
        let request = Request {
            origin: own.origin.clone(),
            scouts_for: Some(own.machine.name.clone()),
            known: in_force(&self.effects_in(good, bad, template)?),
            ..template.narrowed(own.question.clone(), &names_of(own))
        };
        Continue((!request.cases.is_empty()).then(|| (request, format!("{good}..{bad}"))))
    }

    /// The counted machines of this architecture that are in service: this tree's first, and then those of the others.
    fn scouts(&self, arch: &Arch) -> Flow<Vec<String>> {
        let (trees, mut scouts) =
            ([self.tree()?].into_iter().chain(self.lab.settings.trees()), Vec::new());
        for name in trees.flat_map(|it| it.machines) {
            if !scouts.contains(name)
                && self.lab.settings.is_counted(name) == Some(true)
                && self.lab.settings.arch_of(name).is_some_and(|it| it.0 == arch)
                && self.lab.facts.health(name)?.absence().is_none()
            {
                scouts.push(name.clone());
            }
        }
        Continue(scouts)
    }
}
