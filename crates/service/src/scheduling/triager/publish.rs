//! From what a request has shown to findings and their mail. Safe to repeat.

use futures::future::BoxFuture;
use slowhound_model::error::Result;
use slowhound_model::finding::{Event, Finding, MAX_DESCRIBED, Mainline, Shown};
use slowhound_model::id::{FindingId, RequestId};
use slowhound_model::refs::Version;
use slowhound_model::request::{Facts, Loss, Request};
use slowhound_planner::triage::follow::{is_followed, unmeasured_architectures};
use slowhound_planner::triage::{self, Filing};
use slowhound_stats::{CommitId, Verdict};
use tracing::{info, warn};

use super::Triager;
use crate::notify::Notification;

impl Triager<'_> {
    /// Until the request `has_ended`, a blame that a later search may undo has to wait.
    pub(crate) async fn publish(
        &self,
        id: RequestId,
        request: &Request,
        facts: &Facts,
        has_ended: bool,
    ) -> Result<()> {
        if request.scouts_for.is_some() {
            return Ok(());
        }
        let culprits = facts.culprits_to_record(request, has_ended).into_iter().map(Shown::Culprit);
        for shown in culprits.chain(facts.breakage().cloned().map(Shown::Breakage)) {
            self.announce(id, request, facts, shown).await?;
        }
        Ok(())
    }

    pub(crate) async fn publish_loss(&self, id: RequestId, loss: Loss) -> Result<()> {
        let request = self.store.request(id).await?;
        self.announce(id, &request, &self.store.facts(id).await?, Shown::Loss(loss)).await
    }

    fn announce<'a>(
        &'a self,
        request_id: RequestId,
        request: &'a Request,
        facts: &'a Facts,
        shown: Shown,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let unmoved = self.unmoved_in(request_id, request, facts).await?;
            let mut finding = self.finding_of(request_id, request, shown).await?;
            finding.unmoved = unmoved;
            finding.has_unconfirmed_kernel = facts.has_unconfirmed_kernel;
            if facts.has_emulated_cpu {
                finding.machine.accelerator.get_or_insert("tcg".to_owned());
            }
            // A report without a bundle is better than none.
            if request.command.is_none()
                && let Err(error) = self.keep_blueprint(request, &finding).await
            {
                warn!("request {request_id} gets no bundle: {error}");
            }
            let undone_by = finding.culprit().and_then(|it| facts.undoer_of(it));
            let Filing { of_fix, is_stored, same, sequel_of, events, report } = self
                .consult(&mut triage::Facts::default(), |lab| {
                    triage::file(lab, &finding, undone_by)
                })
                .await?;
            if let Some((mended, event)) = of_fix {
                self.record(mended, &event).await?;
            }
            if !is_stored {
                return Ok(());
            }
            finding.sequel_of = sequel_of;
            self.mirror.pin(&finding.shown.suspect().head).await?;
            let id = self.store.add_finding(request_id, &finding, same, &events).await?;
            events.iter().for_each(|event| info!(finding = id.0, "{event}"));
            match report {
                Some((tree, version)) => self.report(id, request_id, &tree, &version).await,
                None => Ok(()),
            }
        })
    }

    /// Each tree gets one for each version of the culprit.
    pub(crate) async fn report(
        &self,
        finding: FindingId,
        request: RequestId,
        tree: &str,
        version: &str,
    ) -> Result<()> {
        let Ok(tree) = self.lab.tree(tree) else { return Ok(()) };
        let stored = self.store.finding(finding).await?;
        if is_followed(&stored)
            && !unmeasured_architectures(self.lab, &stored, request, &tree.name).is_empty()
        {
            let event =
                Event::Deferred { request, tree: tree.name.clone(), version: version.to_owned() };
            let is_news = !stored.lifecycle.deferred.contains(&request);
            return if is_news { self.record(finding, &event).await } else { Ok(()) };
        }
        self.notifier.notify(Notification::Finding { id: finding, request, tree, version }).await
    }

    /// Those that the ends showed to be unchanged, and those that screening saw no reason to bisect.
    async fn unmoved_in(
        &self,
        id: RequestId,
        request: &Request,
        facts: &Facts,
    ) -> Result<Vec<String>> {
        let mut cases = match self.store.request_row(id).await?.ticket {
            Some(ticket) => self.store.ticket(ticket).await?.notes.cases,
            None => Vec::new(),
        };
        cases.retain(|case| request.case(case).is_none());
        let results = facts.ends_compared().map_or(&[][..], |it| &it.results);
        let own = results.chunk_by(|one, other| one.case == other.case);
        let still =
            own.filter(|all| all.iter().all(|it| it.judgement.verdict == Verdict::Unchanged));
        cases.extend(still.map(|all| all[0].case.clone()));
        Ok(cases)
    }

    async fn mainline_for(&self, culprit: &CommitId) -> Result<Option<Mainline>> {
        let Some(tree) = self.lab.mainline() else { return Ok(None) };
        let tags = self.mirror.tags_of(&tree.name).await?.into_iter().map(|tag| tag.name);
        let tags = tags.filter(|tag| Version::of(tag).is_some_and(|it| !it.is_point_release()));
        let holders = self.mirror.heads_with(&[culprit.to_owned()]).await?;
        Ok(Some(Mainline {
            newest_tag: tags.max_by_key(|tag| Version::of(tag)),
            has_culprit: holders.iter().any(|head| head.tree == tree.name),
        }))
    }

    async fn finding_of(&self, id: RequestId, request: &Request, shown: Shown) -> Result<Finding> {
        let mut commits = Vec::new();
        for hash in shown.suspect().candidates.iter().take(MAX_DESCRIBED) {
            commits.push(self.mirror.describe(hash).await?);
        }
        let mut finding = Finding { request: id, ..Finding::new(request, shown, commits)? };
        finding.fingerprint = self.mirror.fingerprint(&finding.shown.suspect().head).await?.0;
        finding.mainline = self.mainline_for(&finding.shown.suspect().head).await?;
        if let Some(culprit) = finding.culprit() {
            finding.explanation = self.store.explain_culprit(id, culprit).await?;
        }
        Ok(finding)
    }
}
