//! From the branches that have a culprit and its fixes, and from what their tips were measured to
//! have, to the finding's state.

use std::cmp::Reverse;
use std::ops::ControlFlow::Continue;

use slowhound_model::finding::{
    Event, Kind, MAX_LEFT, Patch, State, StoredFinding, TipCheck, plain_share,
};
use slowhound_model::id::FindingId;
use slowhound_model::refs::{Head, Version};
use slowhound_model::request::Origin;

use super::{Follower, Spread, is_followed};
use crate::triage::filing::uncovered;
use crate::triage::{Action, Lab, Looking, tree_of};

/// In seconds. Longer than a cycle of the kernel.
const SUBMITTED_FOR: i64 = 90 * 86_400;

/// What has changed since the finding was last followed. The rest needs no git.
#[derive(Clone, Copy)]
pub struct News {
    pub has_events: bool,
    pub has_tags: bool,
}

pub fn settle(lab: Lab, stored: &StoredFinding, news: News) -> Looking<Vec<Action>> {
    let mut it = Follower::new(lab, stored);
    if let Some(id) = it.mended_loss()? {
        it.move_to(State::Duplicate, format!("it is a fix for finding {id}"), None);
        return Continue(it.actions);
    }
    // One commit of a range that gains may have turned out to be a fix.
    if (stored.finding.kind(), news.has_events) == (Kind::Improvement, true)
        && !it.lifecycle.withheld.is_empty()
        && !it.lifecycle.is_owners_word
        && let Some(event) = lab.explanation_of(&stored.finding)?
    {
        it.record(event);
        return Continue(it.actions);
    }
    if it.lifecycle.state == State::Open && !it.lifecycle.covered.is_empty() {
        uncovered(stored, lab.facts.findings()?).into_iter().for_each(|event| it.record(event));
    }
    it.measure_architectures()?;
    let spread = it.spread()?;
    // A fix counts where the culprit does most harm: upstream, or else where it was found. But a
    // backport may be slow where its original is not.
    let found = &it.finding.shown.suspect().head;
    let is_of_stable = it.lifecycle.patches.iter().any(|patch| patch.backports.contains(found));
    let rank = |head: &Head| {
        (!(is_of_stable && it.is_origin(head)), !lab.is_upstream(&head.tree), !it.is_origin(head))
    };
    let mut holders = spread.holders();
    holders.sort_by_key(|head| rank(head));
    let homes = holders.iter().take_while(|head| rank(head) == rank(holders[0]));
    let home = homes.min_by(|a, b| spread.left_in(a).total_cmp(&spread.left_in(b)));

    if let Some(head) = holders.iter().find(|head| lab.is_upstream(&head.tree))
        && (news.has_tags || news.has_events || !it.lifecycle.is_merged)
    {
        it.note_merge(head)?;
    }
    it.measure_patches(&spread, &holders)?;
    let has_open_ties =
        (news.has_events || !it.lifecycle.withheld.is_empty()) && it.measure_ties()?;
    match stored.awaits_recheck() {
        true => it.measure_again()?,
        false => it.report_backports(&spread)?,
    }
    // A tree that the mirror has lost may be the one that decides.
    if it.sees_all_trees()? {
        match home {
            Some(head) => it.judge(&spread, head, has_open_ties)?,
            None => it.note_drop()?,
        }
    }
    Continue(it.actions)
}

impl Follower<'_> {
    /// A fix that did not say so was first found as an improvement.
    fn mended_loss(&self) -> Looking<Option<FindingId>> {
        if self.finding.kind() != Kind::Improvement || self.lifecycle.is_owners_word {
            return Continue(None);
        }
        let is_it = |patch: &Patch| {
            patch.is_fix && self.stored.sightings().any(|it| it.fingerprint.patch == patch.id)
        };
        let mut losses = self.lab.facts.findings()?.iter().filter(|it| is_followed(it));
        let loss = losses.find(|it| {
            it.finding.kind() == Kind::Regression && it.lifecycle.patches.iter().any(is_it)
        });
        Continue(loss.map(|it| it.id))
    }

    fn sees_all_trees(&self) -> Looking<bool> {
        for tree in self.lab.settings.trees() {
            let is_its_own = self.stored.sightings().any(|it| tree_of(it) == Some(tree.name));
            if (is_its_own || tree.is_upstream) && self.lab.facts.branches(tree.name)?.is_none() {
                return Continue(false);
            }
        }
        Continue(true)
    }

    /// The latest that the branch has, unless a patch has come since that brings the loss back.
    fn tip_check_in(&self, spread: &Spread, head: &Head) -> Looking<Option<TipCheck>> {
        for (place, check) in self.lifecycle.tip_checks.iter().enumerate().rev() {
            if self.lab.facts.holders(&check.commit)?.contains(head) {
                // A narrower range within the measured commit is no new patch.
                let mut is_stale = false;
                for it in spread.in_head(head).filter(|it| it.does_harm()) {
                    is_stale |= !check.patches.contains(&it.id)
                        && (it.is_fix || self.lab.first_in(&it.commits, &check.commit)?.is_none());
                }
                let is_doubted = !check.is_gone && place < self.lifecycle.checks_before_doubt;
                return Continue((!is_stale && !is_doubted).then(|| check.clone()));
            }
        }
        Continue(None)
    }

    fn judge(&mut self, spread: &Spread, home: &Head, has_open_ties: bool) -> Looking<()> {
        let (place, tree) = (format!("{}:{}", home.tree, home.branch), Some(&*home.tree));
        let (presumed, check) = (spread.left_in(home), self.tip_check_in(spread, home)?);
        let is_gone = check.as_ref().is_some_and(|it| it.is_gone);
        let is_current = check.as_ref().is_some_and(|check| {
            spread
                .in_head(home)
                .all(|it| it.presumed_share() == 0.0 || check.patches.contains(&it.id))
        });
        let seems_gone = self.is_recovered(presumed);
        // A fix's own pairs may understate it, so only the tip can tell whether a small rest is one.
        let may_be_gone = seems_gone || presumed <= MAX_LEFT;
        let stays_fixed = self.lifecycle.state == State::Fixed && may_be_gone && !is_current;
        // The tip is believed where it and the fixes disagree.
        let left = check
            .as_ref()
            .filter(|_| is_gone != seems_gone && (is_gone || is_current))
            .map_or(presumed, |it| it.left);
        // A rebase takes the measured commit away, and perhaps an unknown fix with it.
        let was_gone = self.lifecycle.tip_checks.last().is_some_and(|it| {
            check.is_none()
                && self.stored.may_return_unseen(it)
                && spread.in_head(home).all(|own| it.patches.contains(&own.id))
        });
        let step = self.finding.shown.result().map_or(1.0, |it| it.judgement.step().0);
        let percent = (100.0 * (1.0 - plain_share(left, step))).round().clamp(0.0, 100.0) as u32;
        if percent != self.lifecycle.recovered_pct && !was_gone && (seems_gone || !stays_fixed) {
            self.record(Event::Recovered { percent, tree: Some(home.tree.clone()) });
        }
        match self.finding.kind() {
            // Only a head that works shows that a breakage is fixed, and only its account that a
            // loss without a culprit is.
            Kind::Build | Kind::Boot | Kind::Test if self.lifecycle.state == State::Fixed => {}
            _ if self.finding.is_without_culprit() && self.lifecycle.state == State::Fixed => {}
            Kind::Improvement if seems_gone => {
                self.move_to(State::Dropped, format!("{place} has lost the gain again"), tree)
            }
            _ if is_gone && self.lifecycle.may_have_moved() => self.move_to(
                State::Fixed,
                format!("the culprit costs {place} nothing now, but no known fix explains that"),
                tree,
            ),
            _ if is_gone => self.move_to(
                State::Fixed,
                format!("the loss was measured to be gone from {place}"),
                tree,
            ),
            _ if stays_fixed || (self.lifecycle.state == State::Fixed && was_gone) => {}
            _ => self.move_to(State::Open, format!("{place} has it"), tree),
        }

        let is_open = self.lifecycle.state == State::Open && !has_open_ties;
        let is_loss = self.finding.kind() == Kind::Regression;
        let is_unsure =
            (is_open && (may_be_gone || !self.lifecycle.withheld.is_empty()) && !is_current)
                || (was_gone && self.lifecycle.state == State::Fixed);
        if is_loss && is_unsure {
            self.measure_tip(home)?;
        } else if is_open {
            self.release_reports()?;
        }
        Continue(())
    }

    fn release_reports(&mut self) -> Looking<()> {
        for (request, version) in self.lifecycle.withheld.clone() {
            let Some(seen) = self.stored.sightings().find(|it| it.request == request) else {
                continue;
            };
            // Nobody needs to hear of a gain that did not last, or that may be a mere fix.
            let may_be_fix =
                |it: &(i64, Event)| matches!(it.1, Event::Untied { is_in_doubt: true, .. });
            let is_stale = seen.kind() == Kind::Improvement
                && (seen.culprit().is_some_and(|it| it.is_excused())
                    || self.stored.history.iter().any(may_be_fix)
                    || self.lab.known_within(seen)?.is_some());
            if let Some(origin) = seen.origin.as_ref().filter(|_| !is_stale) {
                let (finding, tree) = (self.stored.id, origin.tree.clone());
                self.actions.push(Action::Report { finding, request, tree, version });
                self.record(Event::Released { request });
            }
        }
        Continue(())
    }

    /// A branch that the lab has merely stopped watching has dropped nothing.
    fn note_drop(&mut self) -> Looking<()> {
        let is_stale =
            self.stored.history.last().is_some_and(|last| last.0 + SUBMITTED_FOR < self.lab.now);
        if self.lifecycle.state != State::Open {
            return Continue(());
        }
        if self.stored.is_only_submitted() && is_stale {
            let reason = "it was submitted, and no watched branch has taken it";
            self.move_to(State::Dropped, reason.to_owned(), None);
        }
        let is_watched = |it: &&Origin| self.lab.settings.watches(&it.tree, &it.branch);
        let origin = self.finding.origin.as_ref().filter(is_watched);
        let Some(origin) = origin.filter(|_| !self.lifecycle.is_merged) else {
            return Continue(());
        };
        for tree in self.lab.settings.trees() {
            let Some(branches) = self.lab.facts.branches(tree.name)? else { return Continue(()) };
            // A loss without a culprit has no patch that a rebase could be searched for.
            let is_there =
                tree.name == origin.tree && branches.iter().any(|it| it.name == origin.branch);
            if is_there && self.finding.is_without_culprit() {
                return Continue(());
            }
        }
        let reason =
            format!("neither {}:{} nor any other branch has it", origin.tree, origin.branch);
        self.move_to(State::Dropped, reason, Some(&origin.tree));
        Continue(())
    }

    fn note_merge(&mut self, upstream: &Head) -> Looking<()> {
        let (lab, lifecycle) = (self.lab, &self.lifecycle);
        let mut tags = Vec::from_iter(lab.facts.tags(&upstream.tree)?);
        let mut culprits = lifecycle.culprits();
        culprits.retain(|commit| {
            lifecycle.patches.iter().all(|patch| !patch.backports.contains(commit))
        });
        culprits.reverse();
        // A tag may have been moved or deleted.
        if let Some(tag) = tags.iter().find(|tag| Some(&tag.name) == lifecycle.merged_in.as_ref())
            && lab.first_in(&culprits, &tag.commit)?.is_some()
        {
            return Continue(());
        }
        tags.retain(|tag| Version::of(&tag.name).is_some());
        tags.sort_by_cached_key(|tag| Reverse(Version::of(&tag.name)));
        let mut first = None;
        for tag in tags {
            let Some(commit) = lab.first_in(&culprits, &tag.commit)?.cloned() else { break };
            (first, culprits) = (Some(tag.name.clone()), vec![commit]);
        }
        if !lifecycle.is_merged || first != lifecycle.merged_in {
            self.record(Event::Merged { tree: upstream.tree.clone(), tag: first });
        }
        Continue(())
    }
}
