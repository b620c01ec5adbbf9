//! A counted machine searches in a few boots what takes hardware dozens, so it is asked first.

use tracing::info;

use super::{Settled, Step, Turn};
use crate::error::Result;
use crate::plan::{Answer, Known, Question, Request};
use crate::screen::Health;
use crate::store::RequestState;
use crate::ticket::Stage;
use crate::work::Asking;

impl Turn<'_> {
    /// What a counted machine blames between the ends of this bisection. Whatever goes wrong there,
    /// the answer is that it has no lead.
    pub(super) async fn leads_for(&self, template: &Request, own: &Request) -> Settled<Vec<Known>> {
        let scouting = match self.scouting(own).await {
            Ok(Some(scouting)) => scouting,
            Ok(None) => return Ok(Vec::new()),
            Err(error) => {
                info!("no counted machine tries it first: {}", error.message);
                return Ok(Vec::new());
            }
        };
        let mut leads = scouting.known.clone();
        let step = Step { stage: Stage::Scout, template, about: "" };
        let has_lead = |case: &String| leads.iter().any(|lead| lead.target.case == *case);
        match self.rows_of(&step).first() {
            None if scouting.case_facts.keys().all(has_lead) => {}
            None => return Err(self.ask(&step, scouting, self.confirming())),
            Some(row) if row.state == RequestState::Finished => {
                let facts = self.site.store.facts(row.id).await?;
                leads.extend(Answer::of(&scouting, &facts).leads());
            }
            Some(_) => {}
        }
        Ok(leads)
    }

    async fn scouting(&self, own: &Request) -> Result<Option<Request>> {
        let (site, tree) = (self.site, self.tree()?);
        let (Question::Bisect { ends, graph, .. }, false) = (&own.question, own.machine.counted)
        else {
            return Ok(None);
        };
        let (Some(scout), Some(good)) = (self.scout().await?, ends.base.commit()) else {
            return Ok(None);
        };
        let request = site.scouting(own, Asking::plainly(site, &tree.jobs, &[scout])).await?;
        Ok(Some(Request { known: site.known_in(graph, good, &request).await?, ..request }))
    }

    /// The first counted machine in service, of this tree or else of any.
    async fn scout(&self) -> Result<Option<String>> {
        let lab = &self.site.lab;
        for name in
            [self.tree()?].into_iter().chain(&lab.settings.trees).flat_map(|it| &it.machines)
        {
            if lab.machine(name).is_ok_and(|machine| machine.is_counted())
                && self.site.store.mark::<Health>(name).await?.absence().is_none()
            {
                return Ok(Some(name.clone()));
            }
        }
        Ok(None)
    }
}
