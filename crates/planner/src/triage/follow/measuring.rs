//! Tickets for what has to be measured of a finding.

use std::ops::ControlFlow::Continue;

use slowhound_model::finding::{Event, FixSource, State, StoredFinding};
use slowhound_model::refs::Head;
use slowhound_model::ticket::{Class, Ticket, TicketOutcome, Trigger};

use super::{Follower, Spread};
use crate::triage::ties::untied;
use crate::triage::{Action, Looking, tree_of};

/// Tips that could not tell. After these, only a release is measured again.
const MAX_UNDECIDED: usize = 3;

impl Follower<'_> {
    /// What a private tree has must not show among a public one's requests.
    fn ticket_for(
        &self,
        stored: &StoredFinding,
        seen_in: &str,
        trigger: Trigger,
        key: &impl serde::Serialize,
    ) -> Looking<Ticket> {
        let is_public = |tree: &str| self.lab.settings.tree(tree).is_some_and(|it| it.is_public);
        let (own, machine) = (tree_of(&stored.finding), self.lab.machine_for(stored)?);
        let tree = own.map(|own| if is_public(own) && !is_public(seen_in) { seen_in } else { own });
        Continue(
            Ticket::new(tree, &machine, trigger, Class::Confirming, self.lab.now).with_key(key),
        )
    }

    pub(super) fn measure_patches(&mut self, spread: &Spread, holders: &[&Head]) -> Looking<()> {
        let has_metric = self.finding.shown.result().is_some();
        for (patch, heads) in spread.0.iter().filter(|it| has_metric && it.0.share.is_none()) {
            let Some(head) = holders.iter().find(|head| heads.contains(head)) else { continue };
            let Some(commit) = self.first_in(&patch.commits, head)? else { continue };
            let asked = self.stored.history.iter().filter(|it| {
                matches!(&it.1, Event::FixSeen { by: FixSource::Owner, patch: own, .. } if *own == patch.id)
            });
            let trigger = Trigger::Patch {
                finding: self.stored.id,
                patch: patch.id.clone(),
                commit,
                tip: head.commit.clone(),
            };
            let ticket = self.ticket_for(self.stored, &head.tree, trigger, &asked.count())?;
            self.actions.push(Action::file(ticket));
        }
        Continue(())
    }

    /// Returns whether there are any.
    pub(super) fn measure_ties(&mut self) -> Looking<bool> {
        let ties = self.lab.open_ties(self.stored)?;
        for ([loss, gain], seen) in &ties {
            let commit = seen.shown.suspect().head.clone();
            let key = (loss.lifecycle.state, loss.history.len());
            let trigger = Trigger::Tie { finding: loss.id, gain: gain.id, commit };
            let ticket = self.ticket_for(loss, tree_of(seen).unwrap_or_default(), trigger, &key)?;
            // Else the reports would wait for it for ever.
            let is_given_up = self.lab.facts.slot(&ticket.slot)?.first().is_some_and(|it| {
                it.key == ticket.key
                    && matches!(it.outcome, Some(TicketOutcome::Cancelled | TicketOutcome::Failed))
            });
            self.actions.push(match is_given_up {
                true => Action::Record(gain.id, untied(loss, true, "its measurement was given up")),
                false => Action::file(ticket),
            });
        }
        Continue(!ties.is_empty())
    }

    /// A new head or a new finding may let it tell what the last try could not.
    pub(super) fn measure_tip(&mut self, head: &Head) -> Looking<()> {
        let latest_first = self.stored.history.iter().rev().map(|it| &it.1);
        let since = latest_first.take_while(|it| {
            !matches!(it, Event::Measured { .. } | Event::AtTip { .. } | Event::Found { .. })
        });
        if since.filter(|it| matches!(it, Event::Unmeasured { .. })).count() >= MAX_UNDECIDED {
            return Continue(());
        }
        let findings = self.lab.facts.findings()?;
        let others = findings.iter().filter(|it| it.finding.case.name == self.finding.case.name);
        let knowledge: Vec<_> = others
            .map(|it| (it.id, it.lifecycle.untied.len(), it.lifecycle.patches.len()))
            .collect();
        let shares: Vec<Option<f64>> = self.lifecycle.patches.iter().map(|it| it.share).collect();
        let (commit, branch) = (head.commit.clone(), (head.tree.clone(), head.branch.clone()));
        let trigger = Trigger::Tip { finding: self.stored.id, branch, commit };
        let ticket =
            self.ticket_for(self.stored, &head.tree, trigger, &(&head.commit, knowledge, shares))?;
        self.actions.push(Action::file(ticket));
        Continue(())
    }

    /// One from the command line has told nobody, and one that was dropped has nothing more to tell.
    pub(super) fn measure_again(&mut self) -> Looking<()> {
        let told =
            self.stored.sightings().find(|it| it.origin.is_some() || it.submission.is_some());
        let Some(told) = told.filter(|_| self.lifecycle.state != State::Dropped) else {
            return Continue(());
        };
        let trigger = Trigger::Finding {
            finding: self.stored.id,
            commit: self.finding.shown.suspect().head.clone(),
        };
        let machine = self.lab.machine_for(self.stored)?;
        let ticket = Ticket::new(tree_of(told), &machine, trigger, Class::Confirming, self.lab.now);
        self.actions.push(Action::file(ticket));
        Continue(())
    }
}
