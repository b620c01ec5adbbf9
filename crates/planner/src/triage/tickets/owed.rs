//! A remainder that is owed: explained by newer findings, or searched again up to the branch's tip.

use std::ops::ControlFlow::{Break, Continue};

use slowhound_model::account::{AccountKey, Entry, Remainder};
use slowhound_model::id::RemainderId;
use slowhound_model::request::Target;
use slowhound_model::ticket::TicketOutcome;
use slowhound_stats::Shift;

use super::balance::is_real;
use super::subject::{Audit, Difference, Source};
use super::{Flow, Next, TicketPlanner};
use crate::triage::Action;
use crate::triage::facts::Length;
use crate::triage::known::expected;

impl TicketPlanner<'_> {
    pub(super) fn search_for_remainder(&mut self, id: RemainderId, searches: bool) -> Flow<()> {
        let Some(entry) = self.lab.facts.accounts()?.entry(id).filter(|it| it.is_owed()) else {
            return Continue(());
        };
        let AccountKey { tree, branch, case, base, machine } = &entry.place;
        self.ticket.notes.base = Some((entry.base_name.clone(), base.clone()));
        self.ticket.notes.cases = vec![case.clone()];
        if *machine != self.ticket.machine {
            let place = AccountKey { machine: self.ticket.machine.clone(), ..entry.place.clone() };
            let moved = Entry {
                id: RemainderId::default(),
                place,
                retry_at: self.lab.now,
                ..entry.clone()
            };
            self.actions.extend([Action::book(moved), Action::Settle(id)]);
            return Continue(());
        }
        // A remote that is down has deleted no branch.
        let Some(branches) = self.lab.facts.branches(tree)? else {
            return Continue(());
        };
        let template = self.template(branch, Length::Full)?;
        let is_release = self.lab.facts.tags(tree)?.iter().any(|tag| tag.name == *branch);
        let tip = branches.iter().find(|it| it.name == *branch).map(|it| &it.commit);
        let Some(tip) = tip.or(is_release.then_some(&entry.head)) else {
            self.actions.push(Action::Settle(id));
            return Break(Next::Close(TicketOutcome::Gone));
        };
        // That no job has the case any more is no evidence, so it stays owed.
        if template.case(case).is_none() {
            let reason = "the tree's jobs no longer have its case".to_owned();
            self.actions.push(Action::amend(entry, Entry { reason, ..entry.clone() }));
            return Break(Next::Close(TicketOutcome::Gone));
        }
        self.await_following()?;
        let target = |own: &Remainder| Target { case: case.clone(), metric: own.metric.clone() };
        let has_begun = entry.ticket == self.ticket.id;
        if !has_begun && !entry.remainders.is_empty() && self.lab.has(&entry.head, base)? {
            let effects = self.effects_in(base, &entry.head, &template)?;
            let left = |own: &Remainder| {
                Shift { step: own.measured, ..own.shift() }.beyond(expected(&effects, &target(own)))
            };
            let is_explained = |own: &Remainder| {
                !is_real(left(own), self.min_effect_pct()) && left(own).step / own.left < 0.5
            };
            if entry.remainders.iter().all(is_explained) {
                self.settle(entry, &effects)?;
                return Continue(());
            }
        }
        if searches {
            // It keeps to the tip that it began with.
            let head = if has_begun { None } else { self.tip_of(branch, tip)? };
            let head = head.unwrap_or(&entry.head);
            let difference = |own: &Remainder| Difference {
                target: target(own),
                better: own.better,
                left: own.shift(),
            };
            let (cases, differences) =
                (vec![case.clone()], entry.remainders.iter().map(difference).collect());
            if self.graph(base, head)?.candidates().is_empty() {
                self.settle(entry, &[])?;
            } else {
                self.audit(&Audit {
                    cases,
                    differences,
                    ..Audit::new(Source::Earlier, branch, base, head)
                })?;
            }
        }
        Continue(())
    }
}
