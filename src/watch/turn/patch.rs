//! Measures a fix, or a culprit that its author has changed, in the finding's own case.

use std::collections::BTreeSet;

use super::{Next, Settled, Step, Stop, Turn, ends_of};
use crate::error::{Code, Error, Result};
use crate::job::Override;
use crate::life::{Event, share_of};
use crate::plan::{Ends, Origin, Question, Request, Target};
use crate::report::StoredFinding;
use crate::ticket::{Outcome, Stage};
use crate::work::Asking;

impl Turn<'_> {
    pub(super) async fn measure_patch(
        &mut self,
        finding: i64,
        patch: &str,
        commit: &str,
        tip: &str,
    ) -> Settled<Next> {
        let stored = self.site.store.finding(finding).await?;
        let event = match self.measure(&stored, patch, commit, tip).await {
            Ok(event) => event,
            Err(Stop::Error(error)) if error.code == Code::LabFault => return Err(error.into()),
            Err(Stop::Error(error) | Stop::With(Next::Fail(error))) => {
                let reason = error.message.lines().next().unwrap_or_default().to_owned();
                Event::Unmeasured { commit: commit.to_owned(), reason }
            }
            Err(next) => return Err(next),
        };
        if stored.history.last().is_none_or(|last| last.1 != event) {
            self.site.store.add_event(finding, &event).await?;
        }
        Ok(Next::Close(Outcome::Done))
    }

    async fn measure(
        &self,
        stored: &StoredFinding,
        patch: &str,
        commit: &str,
        tip: &str,
    ) -> Settled<Event> {
        let original =
            stored.finding.shown.result().ok_or_else(|| Error::input("it has no metric"))?;
        let question = Question::Compare { ends: self.ends_for(stored, commit, tip).await? };
        let origin = stored.finding.origin.clone().zip(self.ticket.tree.clone());
        let request = self
            .request_for(stored, question, origin.map(|(own, tree)| Origin { tree, ..own }))
            .await?;
        let step = Step { stage: Stage::Compare, template: &request, about: "" };
        let Some((id, answer)) = self.answer(&step).await? else {
            return Err(self.ask(&step, request.clone(), self.ticket.class));
        };
        let comparison = &answer.comparison;
        let trouble = comparison
            .failures
            .first()
            .map(|it| &it.summary)
            .or(comparison.gaps.first().map(|it| &it.reason));
        let result = Target::of(original).among(&comparison.results);
        let measured = result.and_then(|it| {
            Some((share_of(&it.judgement, &original.judgement)?, it.judgement.change_pct))
        });
        let (share, change_pct) = measured.ok_or_else(|| {
            Error::input(
                trouble.cloned().unwrap_or_else(|| format!("request {id} was inconclusive")),
            )
        })?;
        Ok(Event::Measured {
            request: id,
            commit: commit.into(),
            patch: patch.into(),
            change_pct,
            share,
            tree: self.ticket.tree.clone(),
        })
    }

    /// A fix may have been written on a base that lacks the culprit. It is then taken out of a head
    /// that has both.
    async fn ends_for(&self, stored: &StoredFinding, commit: &str, tip: &str) -> Result<Ends> {
        let (mirror, culprits) = (&self.site.mirror, stored.life.culprits());
        let parent = mirror.first_parents(commit, 2).await?.into_iter().nth(1).map(|it| it.0);
        let parent = parent.ok_or_else(|| Error::input("it has no parent"))?;
        if mirror.first_in(&culprits, commit).await?.is_some() {
            return Ok(ends_of(&parent, commit));
        }
        Ok(ends_of(&mirror.revert_onto(tip, commit).await?.map_err(Error::input)?, tip))
    }

    /// In the finding's own case, or for a breakage in all that ran.
    pub(super) async fn request_for(
        &self,
        stored: &StoredFinding,
        question: Question,
        origin: Option<Origin>,
    ) -> Result<Request> {
        let (site, finding) = (self.site, &stored.finding);
        let overrides = finding.case_facts.overrides.iter().map(|text| Override::parse(text));
        let overrides = overrides.collect::<Result<Vec<Override>>>()?;
        let facts = match finding.shown.result() {
            Some(_) => [(finding.case.name.clone(), finding.case_facts.clone())].into(),
            None => site.store.request(stored.request).await?.case_facts,
        };
        let jobs = Vec::from_iter(BTreeSet::from_iter(facts.values().map(|it| it.job.clone())));
        let (cases, machines) = (Vec::from_iter(facts.into_keys()), [self.machine.clone()]);
        let asking = Asking {
            cases: &cases,
            overrides: &overrides,
            metric: finding.shown.result().map(|result| &*result.metric),
            ..Asking::plainly(site, &jobs, &machines)
        };
        let origin = origin.filter(|origin| site.lab.tree(&origin.tree).is_ok());
        site.complete(&site.draft(asking).await?, question, origin).await
    }
}
