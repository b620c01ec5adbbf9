//! Whether a branch's tip still has a loss: after its fixes, before a doubtful report, and at each release.

use std::collections::BTreeSet;
use std::ops::ControlFlow::{Break, Continue};

use slowhound_model::account::Entry;
use slowhound_model::finding::{
    Event, Finding, Level, MAX_LEFT_IF_SMALL, Patch, State, StoredFinding, TipCheck,
};
use slowhound_model::id::{FindingId, RemainderId};
use slowhound_model::request::Culprit;
use slowhound_model::ticket::Class;
use slowhound_stats::{CommitId, Judgement, Shift, Verdict};

use super::balance::{Balance, is_real};
use super::follow_ups::{FollowUps, Subject};
use super::pairs::{MAX_ROUNDS, Tried};
use super::subject::{Audit, Difference, Source};
use super::tip_evidence::{Levelled, TipVerdict};
use super::undoer::Undoer;
use super::{Flow, Next, TicketPlanner};
use crate::triage::Action;
use crate::triage::facts::{DraftSpec, Length};

impl TicketPlanner<'_> {
    pub(super) fn measure_tip(
        &mut self,
        finding: FindingId,
        (tree, branch): &(String, String),
        tip: &CommitId,
    ) -> Flow<()> {
        self.await_following()?;
        let stored = self.lab.facts.finding(finding)?;
        let is_in_doubt =
            stored.lifecycle.tip_checks.last().is_some_and(|it| stored.may_return_unseen(it));
        // Its gains are measured first. Following files its own tickets again after them.
        let is_wanted = (stored.lifecycle.state == State::Open || is_in_doubt)
            && (self.ticket.class == Class::Release || self.lab.open_ties(stored)?.is_empty());
        let Some(it) = self.subject(stored, tip)?.filter(|_| is_wanted) else {
            return Continue(());
        };
        let follow_ups = self.measure_follow_ups(&it)?;
        if let FollowUps::Fix(events) = follow_ups {
            self.record(finding, events);
            // The tip is judged with that fix.
            return Break(Next::Again);
        }
        let mut verdict = self.judge_tip(&it, matches!(follow_ups, FollowUps::Unknown))?;
        if let Ok(now) = &mut verdict {
            now.is_gone |= self.lab.tolerated_rest(stored).is_some_and(|most| now.left < most);
        }
        let mut may_have_moved = false;
        if self.needs_undoer(&it, &verdict)? {
            match self.undoer(&it)? {
                Undoer::NewFix(events) => {
                    self.record(finding, events);
                    return Break(Next::Again);
                }
                Undoer::Copy => verdict = self.by_level(&it, MAX_ROUNDS)?,
                Undoer::Unknown if self.is_disputed(&it)? => {
                    let reason = "a revert shows no loss, but the tip is as slow as the culprit";
                    verdict = Err(reason.to_owned());
                }
                Undoer::Unknown => may_have_moved = verdict.as_ref().is_ok_and(|own| own.is_gone),
                Undoer::Fix => {}
            }
        }
        if let Ok(TipVerdict { is_gone: false, left, .. }) = verdict
            && let Some(event) = self.refute_a_fix(&it, left)?
        {
            self.record(finding, [event]);
            self.review_remainders_of(stored)?;
            return Break(Next::Again);
        }
        // Where the revert shows the loss, the level has nothing to add. But if a fix has come in
        // silence, a new loss may have hidden it.
        let last = stored.lifecycle.tip_checks.last();
        let is_new = |fix: &Patch| last.is_none_or(|own| !own.patches.contains(&fix.id));
        let has_level = !matches!(verdict, Ok(TipVerdict { is_gone: false, .. }))
            || it.fixes().any(|own| own.0.is_silent && is_new(own.0));
        let level = if has_level { self.level(&it)?.ok() } else { None };
        if let Some(level) = level.as_ref().filter(|_| self.ticket.tree.as_ref() == Some(tree)) {
            self.book_rest(&it, branch, level, verdict.as_ref().is_ok_and(|own| own.is_gone))?;
        }
        if verdict.as_ref().is_ok_and(|it| it.is_gone) && stored.finding.commit().is_none() {
            self.book_other_cases(&it, tree, branch)?;
        }
        let event = match verdict {
            Ok(TipVerdict { request, left, is_gone }) => {
                let level = level.map(|Levelled { paired, .. }| {
                    let Judgement { base, head, change_pct, .. } = paired.result.judgement;
                    Level { before: base, now: head, change_pct }
                });
                let (patches, hashes) =
                    it.patches.iter().map(|it| (it.0.id.clone(), it.1.clone())).unzip();
                let commit = tip.to_owned();
                let check = TipCheck {
                    request,
                    commit,
                    patches,
                    hashes,
                    left,
                    is_gone,
                    may_have_moved,
                    level,
                };
                Event::AtTip { check, tree: Some(tree.clone()) }
            }
            Err(reason) => Event::Unmeasured { commit: tip.to_owned(), reason },
        };
        self.conclude(stored, event)
    }

    /// It does if no revert can show that a loss is gone, or if neither a known fix nor the level
    /// bears that out.
    fn needs_undoer(&self, it: &Subject, verdict: &Tried<TipVerdict>) -> Flow<bool> {
        Continue(match verdict {
            Ok(TipVerdict { is_gone: true, .. }) => {
                it.presumed > MAX_LEFT_IF_SMALL && self.level_has_loss(it)? != Some(false)
            }
            _ => self.by_revert(it)?.is_err(),
        })
    }

    /// Either a new loss hides its fix, or its code was copied. But the level also sums up all that
    /// is too small to be found, so it cannot speak against the revert of a small loss. A
    /// report that waits would wait for ever, so that loss had better be owed.
    fn is_disputed(&self, it: &Subject) -> Flow<bool> {
        Continue(
            Shift::of(it.original).is_large(self.min_effect_pct())
                && it.stored.lifecycle.withheld.is_empty()
                && self.by_revert(it)?.is_ok_and(|own| own.is_gone)
                && self.level_has_loss(it)? == Some(true),
        )
    }

    fn level_has_loss(&self, it: &Subject) -> Flow<Option<bool>> {
        let level = self.by_level(it, MAX_ROUNDS)?.ok();
        Continue(level.map(|own| !own.is_gone && own.left > it.presumed / 2.0))
    }

    fn subject<'s>(
        &self,
        stored: &'s StoredFinding,
        tip: &'s CommitId,
    ) -> Flow<Option<Subject<'s>>> {
        let mut patches = Vec::new();
        for patch in &stored.lifecycle.patches {
            patches.extend(self.lab.first_in(&patch.commits, tip)?.map(|commit| (patch, commit)));
        }
        let (Some(&(_, culprit)), Some(result)) =
            (patches.iter().find(|it| !it.0.is_fix), stored.finding.shown.result())
        else {
            return Continue(None);
        };
        let (presumed, original) =
            (Patch::share_left(patches.iter().map(|it| it.0)), &result.judgement);
        let parent = self.before_culprit(stored, culprit)?;
        let subject =
            |parent| Subject { stored, original, tip, culprit, parent, patches, presumed };
        Continue(parent.map(subject))
    }

    /// A range's losses in other cases may be those of other commits, which nobody has mended.
    fn book_other_cases(&mut self, it: &Subject, tree: &str, branch: &str) -> Flow<()> {
        let (finding, lab) = (&it.stored.finding, self.lab);
        let Ok(template) = lab.facts.draft(DraftSpec::tree(tree, self.machine, Length::Full))?
        else {
            return Continue(());
        };
        let sightings = it.stored.sightings().filter(|own| lab.stands_for(&template.machine, own));
        let results = sightings.filter_map(Finding::culprit).flat_map(Culprit::results);
        let losses = results.filter(|own| own.judgement.verdict == Verdict::Regression);
        let mut cases = BTreeSet::from_iter(losses.map(|own| &own.case));
        cases.retain(|case| **case != finding.case.name && template.case(case).is_some());
        // A search must start from a commit of the branch, which a merge of the lab's own is not.
        let mut base = &it.parent;
        if !lab.has(it.culprit, base)? {
            base = finding.shown.suspect().bases.first().unwrap_or(base);
        }
        let audit = Audit::new(Source::Earlier, branch, base, it.tip);
        for case in cases {
            let reason =
                format!("finding {} had it too, and is fixed in another case", it.stored.id);
            let mut entry =
                self.entry_of(&audit, &Balance::unpaired(case, Vec::new()), &[], reason)?;
            // The ticket is of the tree where it was found, and the tip may be upstream's.
            entry.place.tree = tree.to_owned();
            if lab.facts.accounts()?.at(&entry.place).is_none() {
                let id = RemainderId::default();
                self.actions.push(Action::book(Entry {
                    id,
                    searches: 0,
                    retry_at: lab.now,
                    ..entry
                }));
            }
        }
        Continue(())
    }

    /// What no finding explains of the level is owed, and searched at once.
    fn book_rest(
        &mut self,
        it: &Subject,
        branch: &str,
        level: &Levelled,
        is_gone: bool,
    ) -> Flow<()> {
        let own = if is_gone { 0.0 } else { it.presumed };
        let (step, variance) = it.original.step();
        let difference = Difference {
            left: level.difference.left.beyond((own * step, own.abs() * variance)),
            ..level.difference.clone()
        };
        let is_large = difference.left.step.abs() >= step.abs() / 3.0;
        let case = &level.difference.target.case;
        // A search must start from a commit of the branch, which a merge of the lab's own is not.
        let (base, skipped) = match self.lab.has(it.culprit, &it.parent)? {
            true => (&it.parent, 0.0),
            false => (it.culprit, 1.0),
        };
        let audit = Audit::new(Source::Earlier, branch, base, it.tip);
        if self.entry_at(&audit, case)?.is_none()
            && is_large
            && is_real(difference.left, self.min_effect_pct())
        {
            let reason = format!("it showed when finding {} was measured at the tip", it.stored.id);
            let balance = Balance::unpaired(case, vec![difference]);
            let mut entry = self.entry_of(&audit, &balance, &level.effects, reason)?;
            entry.remainders.iter_mut().for_each(|rest| rest.measured += (own - skipped) * step);
            self.actions.push(Action::book(Entry { searches: 0, retry_at: self.lab.now, ..entry }));
        }
        Continue(())
    }
}
