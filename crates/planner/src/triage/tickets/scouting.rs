//! A counted machine searches in a few boots what takes hardware dozens, so it is asked first.

use std::ops::ControlFlow::Continue;

use slowhound_model::costs::Hints;
use slowhound_model::request::{Known, Question, Request};
use slowhound_model::ticket::Stage;

use super::{Flow, TicketPlanner, TicketStep, names_of};
use crate::triage::facts::{DraftSpec, Length};
use crate::triage::known::in_force;

impl TicketPlanner<'_> {
    /// What a counted machine blames between the ends of this bisection, and what its counts say of
    /// the commits. Whatever goes wrong there, the answer is that it has no lead.
    pub(super) fn leads_for(
        &self,
        template: &Request,
        own: &Request,
    ) -> Flow<(Vec<Known>, Vec<Hints>)> {
        let Some((scouting, about)) = self.scouting(own)? else {
            return Continue(Default::default());
        };
        let (mut leads, mut hints) = (scouting.known.clone(), Vec::new());
        let step = TicketStep { stage: Stage::Scout, template, about: &about };
        let has_lead = |case: &String| leads.iter().any(|lead| lead.target.case == *case);
        match self.requests_of(&step)?.last() {
            None if scouting.case_facts.keys().all(has_lead) => {}
            None => return self.ask(&step, scouting, self.confirming()),
            Some(asked) => {
                leads.extend(asked.answer.leads());
                hints.clone_from(&asked.answer.attribution.hints);
            }
        }
        Continue((leads, hints))
    }

    /// With its range.
    fn scouting(&self, own: &Request) -> Flow<Option<(Request, String)>> {
        let (Question::Bisect { ends, .. }, false) = (&own.question, own.machine.counted) else {
            return Continue(None);
        };
        let (Some(machine), Some((good, bad))) =
            (self.scout()?, ends.base.commit().zip(ends.head.commit()))
        else {
            return Continue(None);
        };
        let spec = DraftSpec::tree(self.tree()?.name, &machine, Length::Short);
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

    /// The first counted machine in service, of this tree or else of any.
    fn scout(&self) -> Flow<Option<String>> {
        let trees = [self.tree()?].into_iter().chain(self.lab.settings.trees());
        for name in trees.flat_map(|it| it.machines) {
            if self.lab.settings.is_counted(name) == Some(true)
                && self.lab.facts.health(name)?.absence().is_none()
            {
                return Continue(Some(name.clone()));
            }
        }
        Continue(None)
    }
}
