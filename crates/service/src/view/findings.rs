//! One finding, as its reader may know it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use slowhound_model::bundle::Bundle;
use slowhound_model::error::{Error, Result};
use slowhound_model::finding::{Event, Finding, Lifecycle, Shown, StoredFinding};
use slowhound_model::id::FindingId;
use slowhound_model::request::Kernel;
use slowhound_report::letter::{self, BundlePlace, ReportContext};
use slowhound_stats::CommitId;
use utoipa::ToSchema;

use super::View;
use crate::mail;
use crate::queries::Audience;

/// As it would be mailed today.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Report {
    pub subject: String,
    pub body: String,
}

#[derive(Serialize, ToSchema)]
pub struct Reproducer {
    /// In C.
    pub source: String,
}

impl View {
    pub async fn finding(&self, id: FindingId) -> Result<StoredFinding> {
        self.disclose(self.app.store.finding(id).await?)
            .ok_or_else(|| Error::missing("finding", id))
    }

    /// With only the sightings in trees that the reader may see, and what followed from those.
    pub(super) fn disclose(&self, mut stored: StoredFinding) -> Option<StoredFinding> {
        if self.sees_all() {
            return Some(stored);
        }
        stored.withhold_replies();
        let is_visible = |seen: &&Finding| {
            seen.submission.is_none() && self.sees_work_of(seen.origin.as_ref().map(|it| &*it.tree))
        };
        let mut visible: Vec<Finding> = stored.sightings().filter(is_visible).cloned().collect();
        for seen in &mut visible {
            seen.build.iter_mut().for_each(|build| build.config = build.config_name());
            if let Shown::Breakage(it) = &mut seen.shown {
                it.failure.log.clear();
            }
        }
        let is_first = visible.first()?.request == stored.request;
        let sees = |tree: &String| self.sees_work_of(Some(tree));
        let sees_any = |tree: &Option<String>| tree.as_ref().map_or(is_first, sees);
        // Some events name a commit, and not the tree that has it.
        let has_no_secret = self.app.lab.settings.trees.iter().all(|it| sees(&it.name))
            && visible.len() == stored.sightings().count();
        let is_public = |commit: &CommitId| {
            let shows = |it: &Event| matches!(it, Event::Measured { commit: own, tree: Some(tree), .. } if own == commit && sees(tree));
            has_no_secret || stored.history.iter().any(|it| shows(&it.1))
        };
        let somebody = || Audience::SOMEBODY.to_owned();
        let disclosed = |event: &Event| {
            let is_known = match event {
                Event::Merged { tree, .. } | Event::OnArchitecture { tree, .. } => sees(tree),
                Event::Found { request, .. }
                | Event::Withheld { request, .. }
                | Event::Covered { request, .. }
                | Event::Deferred { request, .. }
                | Event::Resumed { request }
                | Event::Released { request } => visible.iter().any(|it| it.request == *request),
                Event::Recovered { tree, .. }
                | Event::Measured { tree, .. }
                | Event::AtTip { tree, .. }
                | Event::Untied { tree, .. } => sees_any(tree),
                Event::Recognised { commit, .. } | Event::FixSeen { commit, .. } => {
                    is_public(commit)
                }
                Event::Unmeasured { .. } | Event::FixNamed { .. } => false,
                Event::Mended { .. } | Event::Backported { .. } | Event::MeasuredAgain { .. } => {
                    has_no_secret
                }
                Event::Moved { state, reason, by_owner, sender, tree, duplicate_of } => {
                    let reason =
                        if sees_any(tree) { reason } else { Audience::WITHHELD }.to_owned();
                    let (state, by_owner, sender) =
                        (*state, *by_owner, sender.as_ref().map(|_| somebody()));
                    // A fix counts only where it was first found, or upstream.
                    let counts = is_first || by_owner || sees_any(tree);
                    return counts.then_some(Event::Moved {
                        state,
                        reason,
                        by_owner,
                        sender,
                        tree: None,
                        duplicate_of: *duplicate_of,
                    });
                }
                Event::Replied { .. } => {
                    return is_first
                        .then(|| Event::Replied { sender: somebody(), message_id: String::new() });
                }
                Event::Muted { .. } => {
                    return is_first.then(|| Event::Muted { sender: somebody() });
                }
            };
            is_known.then(|| event.clone())
        };
        let history =
            stored.history.iter().filter_map(|(at, event)| Some((*at, disclosed(event)?)));
        let history: Vec<(i64, Event)> = history.collect();
        let lifecycle = Lifecycle::of(history.iter().map(|it| &it.1));
        let finding = visible.remove(0);
        let (id, request) = (stored.id, finding.request);
        Some(StoredFinding { id, request, finding, seen_again: visible, history, lifecycle })
    }

    /// For a reader who does not have the lab.
    pub async fn report(&self, stored: &StoredFinding) -> Result<Report> {
        let _permit = self.memory.heavy_reads.acquire().await;
        let context = self.report_context(stored).await?;
        let subject = letter::subject(&stored.finding, &context);
        Ok(Report { subject, body: letter::body(&stored.finding, &context) })
    }

    /// The part of its report that has the command.
    pub async fn reproduction(&self, stored: &StoredFinding) -> Result<String> {
        let has_bundle = self.app.store.blueprint(stored.finding.request).await?.is_some();
        let (page, bundle) =
            (self.settings().page_of(stored.id), self.bundle_place(stored, has_bundle));
        Ok(letter::reproduction(
            &stored.finding,
            &ReportContext { page, bundle, ..ReportContext::default() },
        ))
    }

    async fn report_context(&self, stored: &StoredFinding) -> Result<ReportContext> {
        let mut context = mail::report_context(self.app.mailer(), stored, &stored.finding).await?;
        context.tip.take_if(|tip| !self.sees_work_of(tip.branch.split(':').next()));
        let bundle = self.bundle_place(stored, context.bundle != BundlePlace::Nowhere);
        Ok(ReportContext { takes_replies: false, bundle, ..context })
    }

    fn bundle_place(&self, stored: &StoredFinding, has_bundle: bool) -> BundlePlace {
        match &self.settings().public_url {
            _ if !has_bundle => BundlePlace::Nowhere,
            None => BundlePlace::InLab(stored.id),
            Some(_) if self.for_the_public().disclose(stored.clone()).is_some() => {
                BundlePlace::OnPage
            }
            Some(_) => BundlePlace::OnPrivatePage,
        }
    }

    pub async fn reproducer(&self, id: FindingId) -> Result<Reproducer> {
        let source = letter::reproducer_of(&self.finding(id).await?.finding).ok_or_else(|| {
            Error::input(format!("finding {id} is of no case of micro"))
                .hint("its report has the benchmark's commands")
        })?;
        Ok(Reproducer { source })
    }

    pub async fn bundle(&self, id: FindingId) -> Result<Bundle> {
        let stored = self.finding(id).await?;
        mail::bundle_of(self.app.mailer(), &stored, &stored.finding).await?.ok_or_else(|| {
            Error::input(format!("finding {id} has no bundle"))
                .hint("its report has the command that measures it again")
        })
    }

    /// Of the kernel that has the culprit.
    pub async fn kernel_file(&self, id: FindingId, name: &'static str) -> Result<PathBuf> {
        let finding = self.finding(id).await?.finding;
        let request = self.app.store.request(finding.request).await?;
        let kernel = Kernel::of(finding.built(), 0);
        self.app.artifacts().file_of_kernel(&request, &kernel, name).await?.ok_or_else(|| {
            Error::input(format!(
                "the kernel of finding {id} has no {name}, or `gc` has dropped it"
            ))
        })
    }
}
