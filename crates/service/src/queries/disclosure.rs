//! Who may know what, and what a summary's readers may know of a finding.

use slowhound_model::error::Result;
use slowhound_model::finding::{Event, Finding, StoredFinding, is_name_of};
use slowhound_model::id::FindingId;
use slowhound_model::submission::{Submission, SubmittedVia};
use slowhound_model::text::{self, short_hash};
use slowhound_report::summary::{Cycle, Entry, WaitingFix};
use slowhound_store::Purpose;

use super::Queries;
use crate::lab::Tree;

#[derive(Clone, PartialEq)]
pub enum Audience {
    /// Whoever can read the lab's files, or has a token.
    Lab,
    /// They may know the public trees, these private ones, and what was posted to a list.
    Readers(Vec<String>),
}

impl Audience {
    pub const PUBLIC: Self = Self::Readers(Vec::new());

    /// What readers get in place of a cause, and of a person.
    pub const WITHHELD: &str = "the cause is not public";
    pub const SOMEBODY: &str = "somebody";

    pub fn may_see(&self, tree: &Tree) -> bool {
        match self {
            Self::Lab => true,
            Self::Readers(trees) => tree.is_public || trees.contains(&tree.name),
        }
    }

    fn may_know_of(&self, submission: &Submission) -> bool {
        *self == Self::Lab || matches!(submission.channel, SubmittedVia::List { .. })
    }
}

impl Queries<'_> {
    /// What belongs to no tree came from the command line or from a submitter.
    pub fn may_see_work_of(&self, audience: &Audience, tree: Option<&str>) -> bool {
        tree.map_or(*audience == Audience::Lab, |name| self.may_see_tree(audience, name))
    }

    pub fn may_see_tree(&self, audience: &Audience, name: &str) -> bool {
        *audience == Audience::Lab || self.lab.tree(name).is_ok_and(|tree| audience.may_see(tree))
    }

    /// One that no tree of theirs uses may be a secret.
    pub fn may_see_machine(&self, audience: &Audience, name: &String) -> bool {
        let mut trees = self.lab.settings.trees.iter();
        *audience == Audience::Lab
            || trees.any(|tree| audience.may_see(tree) && tree.machines.contains(name))
    }

    pub async fn is_public(&self, finding: &Finding) -> Result<bool> {
        Ok(self.source_of(finding, &Audience::PUBLIC).await?.is_some())
    }

    /// Where it was seen and against which base, if the readers may know.
    async fn source_of(
        &self,
        seen: &Finding,
        audience: &Audience,
    ) -> Result<Option<(String, Option<String>)>> {
        Ok(match (seen.submission, &seen.origin) {
            (Some(id), _) => {
                let it = self.store.submission(id).await?;
                let base = Some(short_hash(&it.base.commit).to_owned());
                audience.may_know_of(&it).then(|| (format!("submitted: {}", it.title), base))
            }
            (None, Some(it)) => self
                .may_see_tree(audience, &it.tree)
                .then(|| (format!("{}:{}", it.tree, it.branch), Some(it.base_release.clone()))),
            (None, None) => {
                (*audience == Audience::Lab).then(|| ("the command line".to_owned(), None))
            }
        })
    }

    /// Once a culprit is merged, everybody may know what it does, but not where it was first seen.
    pub(crate) async fn disclosed(
        &self,
        mut stored: StoredFinding,
        cycle: &Cycle,
        audience: &Audience,
    ) -> Result<Option<Entry>> {
        if *audience != Audience::Lab {
            stored.withhold_replies();
        }
        let (mut visible, mut source) = (Vec::new(), None);
        for seen in stored.sightings() {
            if let Some(own) = self.source_of(seen, audience).await? {
                visible.push(seen.clone());
                source.get_or_insert(own);
            }
        }
        let is_backport = |it: &&Finding| {
            let head = &it.shown.suspect().head;
            stored.lifecycle.patches.iter().any(|patch| patch.backports.contains(head))
        };
        let first = visible.iter().min_by_key(|it| it.request).filter(|it| !is_backport(it));
        let mainline = first.and_then(|it| it.mainline.clone());
        let merged = cycle.arrival_of_culprit(&stored.lifecycle).map(|it| it.1.to_owned());
        let mut link = None;
        match (visible.first(), merged) {
            (Some(seen), _) => {
                if *audience != Audience::Lab {
                    stored.lifecycle =
                        stored.lifecycle_in(seen.origin.as_ref().map(|it| &*it.tree));
                }
                link = self.link_to(stored.id, audience).await?;
                (stored.finding, stored.seen_again) = (visible.remove(0), visible);
            }
            (None, Some(commit)) => {
                let own = self.mirror.describe(&commit).await?;
                for seen in [&mut stored.finding].into_iter().chain(&mut stored.seen_again) {
                    (seen.origin, seen.submission) = (None, None);
                    if !self.may_see_machine(audience, &seen.machine.name) {
                        (seen.machine.name, seen.machine.description) =
                            ("not public".to_owned(), String::new());
                        seen.build = None;
                    }
                    if seen.commit().is_some() {
                        seen.commits = vec![own.clone()];
                    }
                }
            }
            (None, None) => return Ok(None),
        }
        let (found_in, found_against) = source.unwrap_or(("not public".to_owned(), None));
        let (waiting_fixes, is_restricted) = (Vec::new(), *audience != Audience::Lab);
        Ok(Some(Entry {
            stored,
            found_in,
            found_against,
            mainline,
            link,
            waiting_fixes,
            is_restricted,
        }))
    }

    /// Its page, or else its report in the list's archive.
    async fn link_to(&self, finding: FindingId, audience: &Audience) -> Result<Option<String>> {
        let settings = &self.lab.settings;
        if settings.public_url.is_some() || settings.mail.archive.is_none() {
            return Ok(settings.page_of(finding));
        }
        let mut mails = self.store.mails_about(finding).await?.into_iter();
        let report = mails.find(|it| {
            let tree = self.lab.tree_if_any(it.tree.as_deref());
            let is_report = matches!(it.mail.purpose, Purpose::Report { .. });
            is_report
                && it.delivery.sent_at.is_some()
                && tree.is_some_and(|it| it.is_public && audience.may_see(it))
        });
        Ok(report.and_then(|it| settings.mail.archived(&it.mail.heading.message_id)))
    }

    /// Those that the cycle lacks: in other branches, sent for a test, or only named in a reply.
    pub(crate) async fn waiting_fixes(
        &self,
        entry: &Entry,
        cycle: &Cycle,
        audience: &Audience,
    ) -> Result<Vec<WaitingFix>> {
        let (stored, mut waiting) = (&entry.stored, Vec::new());
        let fixes = || stored.lifecycle.patches.iter().filter(|it| it.is_fix && !it.undoes_fix);
        for fix in fixes().filter(|fix| cycle.arrival(fix).is_none()) {
            let mut heads = self.mirror.heads_with(&fix.commits).await?;
            heads.retain(|head| self.may_see_tree(audience, &head.tree));
            let is_mainline = |tree: &str| self.lab.mainline().is_some_and(|it| it.name == tree);
            let Some(head) = heads.iter().min_by_key(|it| !is_mainline(&it.tree)) else { continue };
            let commit = match &fix.commits[..] {
                [only] => Some(only.clone()),
                copies => self.mirror.first_in(copies, &head.commit).await?,
            };
            waiting.push(WaitingFix {
                commit,
                subject: entry.subject_of_fix(&fix.id).map(str::to_owned),
                place: format!("in {}:{}", head.tree, head.branch),
                recovered_pct: fix.share.map(|share| stored.finding.recovered_pct(share)),
            });
        }
        let is_seen = |name: &str| {
            stored.history.iter().any(|entry| {
                matches!(&entry.1, Event::FixSeen { commit, subject, .. } if is_name_of(name, commit, subject))
            })
        };
        let offers = self.store.submissions_about(stored.id).await?;
        let offer =
            offers.into_iter().rfind(|it| it.variation().is_none() && audience.may_know_of(it));
        if let Some(offer) = offer.filter(|it| !it.commits.iter().any(|own| is_seen(&own.title))) {
            waiting.push(WaitingFix {
                commit: None,
                subject: Some(offer.commits.last().map_or(offer.title, |it| it.title.clone())),
                place: "sent for a test".to_owned(),
                recovered_pct: offer.conclusion.and_then(|it| it.json["recovered_pct"].as_f64()),
            });
        }
        let named = stored.lifecycle.named_fixes.iter();
        let named = named.filter(|it| *audience == Audience::Lab && !is_seen(it));
        waiting.extend(named.map(|name| WaitingFix {
            commit: text::is_hash(name).then(|| name.into()),
            subject: (!text::is_hash(name)).then(|| name.clone()),
            place: "named in a reply".to_owned(),
            recovered_pct: None,
        }));
        Ok(waiting)
    }
}
