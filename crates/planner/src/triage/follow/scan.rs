//! Looks through new commits for copies of a culprit, and for what claims to fix it.

use std::collections::BTreeSet;
use std::ops::ControlFlow::Continue;

use slowhound_model::finding::{
    Event, Finding, FixSource, Glance, Lifecycle, Likeness, MAX_DESCRIBED, Mentions, State,
    StoredFinding,
};
use slowhound_stats::CommitId;

use super::Follower;
use crate::triage::{Action, Lab, Looking};

/// In seconds. No copy or fix was committed before the culprit was written, but people's clocks are wrong.
const CLOCK_SLACK: i64 = 30 * 86_400;

/// What makes a commit worth a closer look for some findings.
pub struct Watchlist {
    /// A patch with the same id changes the same files, so one for each finding is enough.
    pub paths: BTreeSet<String>,
    pub committed_since: i64,
    subjects: BTreeSet<String>,
    with_named_fixes: Vec<Lifecycle>,
}

impl Watchlist {
    pub fn of(findings: &[&StoredFinding]) -> Self {
        let prints = || findings.iter().map(|stored| &stored.finding.fingerprint);
        let lifecycles = findings.iter().map(|it| &it.lifecycle);
        let of_fixes = lifecycles.clone().flat_map(|it| &it.fix_subjects);
        Self {
            paths: prints().filter_map(|print| print.paths.first().cloned()).collect(),
            committed_since: prints().map(|print| print.written_at).min().unwrap_or(0)
                - CLOCK_SLACK,
            subjects: prints().map(|print| &print.subject).chain(of_fixes).cloned().collect(),
            with_named_fixes: lifecycles.filter(|it| !it.named_fixes.is_empty()).cloned().collect(),
        }
    }

    pub fn wants(&self, it: &Glance) -> bool {
        !it.changes.is_empty()
            || self.subjects.contains(&it.subject)
            || it.mentions != Mentions::default()
            || self
                .with_named_fixes
                .iter()
                .any(|lifecycle| lifecycle.has_named_as_fix(&it.hash, &it.subject))
    }
}

/// `commits` have parents first. A finding `is_new` if it has had no scan yet.
pub fn scan(
    lab: Lab,
    stored: &StoredFinding,
    commits: &[Glance],
    is_new: bool,
) -> Looking<Vec<Action>> {
    let mut it = Follower::new(lab, stored);
    if is_new {
        it.note_origin()?;
    }
    let closes_any = commits.iter().any(|commit| !commit.mentions.closes.is_empty());
    let addresses = if closes_any { &lab.facts.addresses(stored.id)?[..] } else { &[] };
    // Twice, since a fix in one tree may name the copy in another.
    for commit in commits.iter().chain(commits) {
        if let Some(event) = it.event_for(commit, addresses)? {
            it.record(event);
        }
    }
    Continue(it.actions)
}

impl Follower<'_> {
    /// A culprit that was found in stable names its original.
    fn note_origin(&mut self) -> Looking<()> {
        if let Some(own) = self.finding.commit()
            && let Some((_, Mentions { upstream: Some(origin), .. })) =
                self.lab.facts.fingerprint(&own.hash)?
            && self.lifecycle.patch_of(origin).is_none()
        {
            for (commit, by) in
                [(&own.hash, Likeness::Backport), (&origin.into(), Likeness::Origin)]
            {
                let (commit, patch) = (commit.clone(), self.finding.fingerprint.patch.clone());
                self.record(Event::Recognised { commit, patch, by });
            }
        }
        Continue(())
    }

    fn event_for(&self, it: &Glance, addresses: &[String]) -> Looking<Option<Event>> {
        let (lifecycle, own, commit) = (&self.lifecycle, &self.finding.fingerprint, &it.hash);
        let fix = |patch, by| {
            Some(Event::FixSeen { commit: commit.clone(), patch, subject: it.subject.clone(), by })
        };
        let copy = |patch, by| Some(Event::Recognised { commit: commit.clone(), patch, by });
        match it.mentions.upstream.as_ref().and_then(|origin| lifecycle.patch_of(origin)) {
            _ if lifecycle.patch_of(commit).is_some() => return Continue(None),
            Some(patch) if patch.is_fix => return Continue(fix(patch.id.clone(), FixSource::Copy)),
            Some(patch) => return Continue(copy(patch.id.clone(), Likeness::Backport)),
            None => {}
        }
        let is_named = it.subject != own.subject && lifecycle.has_named_as_fix(commit, &it.subject);
        let source = fix_source_in(self.finding, lifecycle, &it.mentions, addresses)
            .or(is_named.then_some(FixSource::Named));
        let is_like_a_fix = lifecycle.fix_subjects.contains(&it.subject);
        let is_near = it.subject == own.subject
            || own.paths.first().is_some_and(|path| it.changes.contains(path));
        if source.is_none() && !is_like_a_fix && (!is_near || self.finding.is_without_culprit()) {
            return Continue(None);
        }
        let Some((print, _)) = self.lab.facts.fingerprint(commit)? else {
            return Continue(None);
        };
        if source.is_some() && self.is_within_range(commit, &print.patch)? {
            return Continue(None);
        }
        let is_copy = is_like_a_fix
            && lifecycle.patches.iter().any(|patch| patch.is_fix && patch.id == print.patch);
        let reverts_merge = source.is_none() && self.reverts_its_merge(&it.mentions)?;
        if let Some(source) = source
            .or(reverts_merge.then_some(FixSource::Revert))
            .or(is_copy.then_some(FixSource::Copy))
        {
            return Continue(fix(self.id_of_fix(print.patch.clone(), commit)?, source));
        }
        let likeness = own.likeness(print, &it.mentions);
        if likeness.is_none() && print.patch != own.revert {
            return Continue(None);
        }
        let follows_culprit = self.lab.first_in(&lifecycle.culprits(), commit)?.is_some();
        Continue(match likeness {
            // A patch that is applied again on top of itself is a finding of its own.
            Some(_) if follows_culprit => None,
            Some(by) => {
                let suspect = self.finding.shown.suspect();
                let is_plain = self.finding.culprit().is_some()
                    && suspect.commit().is_some()
                    && suspect.bases.len() == 1;
                // Only a plain commit that its author has changed is worth measuring again.
                let is_changed = is_plain && by == Likeness::AuthorAndSubject;
                copy(if is_changed { &print.patch } else { &own.patch }.clone(), by)
            }
            None if follows_culprit => {
                fix(self.id_of_fix(print.patch.clone(), commit)?, FixSource::Revert)
            }
            None => None,
        })
    }

    /// A range may hold a commit together with its fix, and was measured with both.
    fn is_within_range(&self, commit: &CommitId, patch: &str) -> Looking<bool> {
        let candidates = &self.finding.shown.suspect().candidates;
        let is_range = self.finding.commit().is_none() && self.finding.culprit().is_some();
        for own in candidates.iter().take(MAX_DESCRIBED).filter(|_| is_range) {
            let print = self.lab.facts.fingerprint(own)?;
            if own == commit || print.as_ref().is_some_and(|it| it.0.patch == patch) {
                return Continue(true);
            }
        }
        Continue(false)
    }

    fn reverts_its_merge(&self, mentions: &Mentions) -> Looking<bool> {
        let (lab, culprits) = (self.lab, self.lifecycle.culprits());
        for reverted in &Vec::from_iter(mentions.reverts.iter().map(CommitId::from)) {
            if let Some(before) = lab.parent_of(reverted)?
                && lab.first_in(&culprits, reverted)?.is_some()
                && lab.first_in(&culprits, &before)?.is_none()
            {
                return Continue(true);
            }
        }
        Continue(false)
    }

    /// A revert of a revert has the culprit's patch id, and the next revert that of the first.
    fn id_of_fix(&self, mut id: String, commit: &CommitId) -> Looking<String> {
        while let Some(patch) = self.lifecycle.patches.iter().find(|patch| patch.id == id)
            && (!patch.is_fix || self.lab.first_in(&patch.commits, commit)?.is_some())
        {
            id += " again";
        }
        Continue(id)
    }
}

fn fix_source_in(
    finding: &Finding,
    lifecycle: &Lifecycle,
    mentions: &Mentions,
    addresses: &[String],
) -> Option<FixSource> {
    // Among many candidates, some are always being fixed for other reasons.
    let candidates =
        Some(&finding.shown.suspect().candidates).filter(|it| it.len() <= MAX_DESCRIBED);
    let is_culprit = |hash: &String| {
        (!finding.is_without_culprit()
            && lifecycle.patch_of(hash).is_some_and(|patch| !patch.is_fix))
            || candidates.is_some_and(|all| all.iter().any(|it| it.starts_with(&**hash)))
    };
    // A hash goes stale with a rebase. Once it is fixed, the subject may mean a later attempt.
    let is_titled = |subject: &Option<String>| {
        lifecycle.state != State::Fixed
            && finding.commit().is_some()
            && subject.as_ref() == Some(&finding.fingerprint.subject)
    };
    let is_fix = |hash: &String| lifecycle.patch_of(hash).is_some_and(|patch| patch.is_fix);
    if mentions.reverts.iter().any(is_culprit) {
        Some(FixSource::Revert)
    } else if mentions.reverts.iter().any(is_fix) {
        Some(FixSource::RevertOfFix)
    } else if mentions
        .fixes
        .iter()
        .any(|(hash, subject)| is_culprit(hash) || is_fix(hash) || is_titled(subject))
    {
        Some(FixSource::Fixes)
    } else {
        let closes = |url: &String| addresses.iter().any(|own| url.ends_with(own));
        mentions.closes.iter().any(closes).then_some(FixSource::Closes)
    }
}
