//! Whether one of the commits that have changed a culprit's lines has mended it in silence.

use std::ops::ControlFlow::{Break, Continue};

use slowhound_model::finding::{Backout, Event, Finding, FixSource, Patch, StoredFinding};
use slowhound_model::request::{CheckKind, CheckResult};
use slowhound_model::ticket::TicketOutcome;
use slowhound_stats::{CommitId, Judgement};

use super::pairs::{MAX_ROUNDS, Pooled, Tried};
use super::tie::MIN_OF_A_REWRITE;
use super::{Flow, Next, TicketPlanner};
use crate::triage::filing::fix_seen;
use crate::triage::share::Share;

/// What the commits that have rewritten the culprit do to its loss.
pub(super) enum FollowUps {
    Idle,
    /// One of them could not be measured, or is part of a range that is a fix.
    Unknown,
    Fix(Vec<Event>),
}

impl TicketPlanner<'_> {
    /// Another loss may hide that a follow-up has mended the culprit: any, if that cannot be backed
    /// out, and else one among the follow-ups. Those that the gate or an earlier check has passed
    /// need no second look.
    pub(super) fn measure_follow_ups(&self, it: &Subject) -> Flow<FollowUps> {
        let (lifecycle, facts) = (&it.stored.lifecycle, self.lab.facts);
        let follow_ups = match facts.backout(it.tip, &it.parent, it.culprit)? {
            Backout::Made { follow_ups, .. } if follow_ups.len() < 2 => &[],
            backout => backout.follow_ups(),
        };
        let found = &it.stored.finding;
        let gate = found.culprit().filter(|own| {
            own.suspect.commit().is_some()
                && !own.is_excused()
                && !own.has_check(CheckKind::Tip, CheckResult::Skipped)
        });
        let passed =
            lifecycle.tip_checks.last().map(|own| &own.commit).or(gate.map(|_| found.tested_tip()));
        let mut all = FollowUps::Idle;
        for commit in follow_ups.iter().filter(|commit| lifecycle.patch_of(commit).is_none()) {
            let is_passed = match passed {
                Some(tip) => self.lab.has(tip, commit)?,
                None => false,
            };
            if is_passed {
                continue;
            }
            match self.gain_of_follow_up((it.stored, it.original), it.culprit, commit, it.tip)? {
                Ok(None) => {}
                Ok(Some(_)) if self.is_in_a_fix(it.stored, commit)? => all = FollowUps::Unknown,
                Ok(Some(pairs)) => {
                    return Continue(FollowUps::Fix(self.silent_fix(
                        commit,
                        pairs,
                        it.original,
                    )?));
                }
                Err(_) => all = FollowUps::Unknown,
            }
        }
        Continue(all)
    }

    /// Whether it is part of a range that counts as a fix already. Its gain would count twice.
    pub(super) fn is_in_a_fix(&self, stored: &StoredFinding, commit: &CommitId) -> Flow<bool> {
        let has_it = |own: &Finding| {
            let suspect = own.shown.suspect();
            let patch = stored.lifecycle.patch_of(&suspect.head);
            patch.is_some_and(|it| it.is_range && it.helps()) && suspect.candidates.contains(commit)
        };
        Continue(self.lab.facts.findings()?.iter().flat_map(|it| it.sightings()).any(has_it))
    }

    /// The events that make it a fix of the loss, with the gain that these pairs have shown.
    pub(super) fn silent_fix(
        &self,
        commit: &CommitId,
        Pooled { request, shift }: Pooled,
        original: &Judgement,
    ) -> Flow<Vec<Event>> {
        let Some((print, _)) = self.lab.facts.fingerprint(commit)? else {
            return Break(Next::Close(TicketOutcome::Gone));
        };
        let measured = Event::Measured {
            request,
            commit: commit.clone(),
            patch: print.patch.clone(),
            change_pct: shift.percent(),
            has_floor: shift.floor.is_absolute(),
            share: Share::of(shift, original).value,
            tree: self.ticket.tree.clone(),
        };
        Continue(vec![fix_seen(commit, print, FixSource::Measured), measured])
    }

    /// None unless it plainly takes back a good part of the loss.
    pub(super) fn gain_of_follow_up(
        &self,
        (stored, original): (&StoredFinding, &Judgement),
        culprit: &CommitId,
        commit: &CommitId,
        tip: &CommitId,
    ) -> Flow<Tried<Option<Pooled>>> {
        for rounds in 1..=MAX_ROUNDS {
            let pooled = match self.effect_of(stored, culprit, commit, tip, rounds)? {
                Ok(pooled) => pooled,
                Err(reason) => return Continue(Err(reason)),
            };
            let share = Share::of(pooled.shift, original);
            if share.is_below(-MIN_OF_A_REWRITE) {
                return Continue(Ok(Some(pooled)));
            } else if share.is_above(-2.0 * MIN_OF_A_REWRITE) && share.value > -MIN_OF_A_REWRITE {
                break;
            }
        }
        Continue(Ok(None))
    }
}

pub(super) struct Subject<'a> {
    pub stored: &'a StoredFinding,
    pub original: &'a Judgement,
    pub tip: &'a CommitId,
    pub culprit: &'a CommitId,
    /// The commit before the culprit.
    pub parent: CommitId,
    /// Those in the tip, each with its commit.
    pub patches: Vec<(&'a Patch, &'a CommitId)>,
    /// What they are known to leave.
    pub presumed: f64,
}

impl<'a> Subject<'a> {
    /// The patches that are known to take back some of the loss.
    pub fn fixes(&self) -> impl Iterator<Item = (&'a Patch, &'a CommitId)> {
        self.patches.iter().copied().filter(|it| it.0.helps())
    }
}
