//! From what a request has shown to findings and their mail. Safe to repeat.

use tracing::{info, warn};

use super::Site;
use super::sameness::{is_fix_of, is_reworked_for_the_worse, measurement_of_fix};
use crate::error::Result;
use crate::git::Version;
use crate::life::{Event, State};
use crate::mail;
use crate::plan::{Facts, Request, losses_without_culprit};
use crate::report::{Finding, MOST_DESCRIBED, Mainline, Shown, StoredFinding};
use crate::stats::Verdict;
use crate::store::Topic;

impl Site {
    /// Until the request `has_ended`, a blame that a later search may undo has to wait.
    pub(super) async fn publish(
        &self,
        id: i64,
        request: &Request,
        facts: &Facts,
        has_ended: bool,
    ) -> Result<()> {
        if request.scouts_for.is_some() {
            return Ok(());
        }
        let culprits = if has_ended { facts.standing_culprits() } else { facts.settled_culprits() };
        // Whoever bisects by hand sees a loss that has no culprit, and needs no finding for it.
        let mut losses = losses_without_culprit(request, facts);
        losses.retain(|_| has_ended && request.origin.is_some());
        let breakage = facts.breakage().cloned().map(Shown::Breakage);
        let culprits = culprits.into_iter().map(Shown::Culprit);
        let all: Vec<Shown> =
            culprits.chain(losses.into_iter().map(Shown::Loss)).chain(breakage).collect();
        for shown in all {
            let finding = Finding {
                unmoved: self.unmoved_in(id, request, facts).await?,
                ..self.finding_of(id, request, shown).await?
            };
            // A report without a bundle is better than none.
            if request.command.is_none()
                && let Err(error) = self.keep_blueprint(request, &finding).await
            {
                warn!("request {id} gets no bundle: {error}");
            }
            self.announce(id, finding).await?;
        }
        Ok(())
    }

    async fn announce(&self, request: i64, finding: Finding) -> Result<()> {
        let mut known = self.store.followed_findings().await?;
        // Submitted code has no say in what was found in a watched tree.
        known.retain(|stored| finding.submission.is_none() || stored.is_only_submitted());
        if let Some(mended) = known.iter().find(|stored| is_fix_of(stored, &finding)) {
            info!("the gain is that of a fix for finding {}", mended.id);
            return match measurement_of_fix(request, mended, &finding) {
                Some(event) => self.store.add_event(mended.id, &event).await,
                None => Ok(()),
            };
        }
        let same = self.same_among(&known, &finding).await?;
        self.mirror.pin(&finding.shown.suspect().head).await?;
        let id = self.store.add_finding(request, &finding, same.map(|it| it.id)).await?;
        let has_returned = |it: &StoredFinding| match it.life.state {
            State::Fixed => finding.shown.result().is_none(),
            State::Dropped => finding.submission.is_some(),
            _ => false,
        };
        if same.is_some_and(has_returned) {
            let reason = format!("request {request} found it again");
            self.store.add_event(id, &Event::move_to(State::Open, reason, None)).await?;
        }

        let is_worse = same.is_some_and(|stored| is_reworked_for_the_worse(stored, &finding));
        let is_settled = same.is_some_and(|it| it.life.is_owners_word) && !is_worse;
        // A tree that is no longer in the settings has nobody to tell.
        let tree = finding.origin.as_ref().and_then(|origin| self.lab.tree(&origin.tree).ok());
        if let Some(tree) = tree.filter(|_| !is_settled) {
            let version = if is_worse { &finding.fingerprint.patch } else { "" };
            let key = format!("finding {id} {} {version}", tree.name);
            let topic = Topic { key, finding: Some(id), tree: Some(tree.name.clone()) };
            mail::report_to_tree(self.desk(), tree, &topic, request).await?;
        }
        Ok(())
    }

    /// Those that the ends showed to be unchanged, and those that screening saw no reason to bisect.
    async fn unmoved_in(&self, id: i64, request: &Request, facts: &Facts) -> Result<Vec<String>> {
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

    async fn mainline_for(&self, culprit: &str) -> Result<Option<Mainline>> {
        let Some(tree) = self.lab.mainline() else { return Ok(None) };
        let tags = self.mirror.tags_of(&tree.name).await?.into_iter().map(|tag| tag.name);
        let tags = tags.filter(|tag| Version::of(tag).is_some_and(|it| !it.is_point_release()));
        let holders = self.mirror.heads_with(&[culprit.to_owned()]).await?;
        Ok(Some(Mainline {
            newest_tag: tags.max_by_key(|tag| Version::of(tag)),
            has_culprit: holders.iter().any(|head| head.tree == tree.name),
        }))
    }

    async fn finding_of(&self, id: i64, request: &Request, shown: Shown) -> Result<Finding> {
        let mut commits = Vec::new();
        for hash in shown.suspect().candidates.iter().take(MOST_DESCRIBED) {
            commits.push(self.mirror.describe(hash).await?);
        }
        let mut finding = Finding { request: id, ..Finding::new(request, shown, commits)? };
        finding.fingerprint = self.mirror.fingerprint(&finding.shown.suspect().head).await?.0;
        finding.mainline = self.mainline_for(&finding.shown.suspect().head).await?;
        if let Some(culprit) = finding.culprit() {
            finding.explanation = self.explain_culprit(id, culprit).await?;
        }
        Ok(finding)
    }
}
