//! A branch that has a backport of a culprit, and lacks its fix.

use std::ops::ControlFlow::Continue;

use slowhound_model::finding::{Event, Kind, Patch};
use slowhound_model::notice::Notice;
use slowhound_model::ticket::{Ticket, Trigger};
use slowhound_stats::CommitId;

use super::{Follower, Spread};
use crate::triage::{Action, Looking};

impl Follower<'_> {
    pub(super) fn report_backports(&mut self, spread: &Spread) -> Looking<()> {
        let (id, is_measured) = (self.stored.id, self.finding.shown.result().is_some());
        let backports: Vec<CommitId> =
            self.lifecycle.patches.iter().flat_map(|it| it.backports.clone()).collect();
        if backports.is_empty()
            || self.lifecycle.is_owners_word
            || self.finding.kind() == Kind::Improvement
        {
            return Continue(());
        }
        // Whether there is a fix is known once its measurement has ended.
        let is_pending =
            |it: &Ticket| matches!(it.trigger, Trigger::Patch { finding, .. } if finding == id);
        let is_filed =
            self.actions.iter().any(|it| matches!(it, Action::File(ticket) if is_pending(ticket)));
        let is_tried = |patch: &Patch| {
            let mut events = self.stored.history.iter();
            patch.share.is_some() || events.any(|it| matches!(&it.1, Event::Unmeasured { commit, .. } if patch.commits.contains(commit)))
        };
        if (is_filed && !self.lifecycle.patches.iter().all(is_tried))
            || self.lab.facts.open_tickets()?.iter().any(is_pending)
        {
            return Continue(());
        }
        for head in self.holders_of(&backports)? {
            let helps = |patch: &Patch| patch.is_fix && (!is_measured || patch.helps());
            let lacked =
                spread.0.iter().find(|(patch, heads)| helps(patch) && !heads.contains(&head));
            let fix = lacked.and_then(|it| it.0.commits.first().cloned());
            let is_told = self.is_origin(&head) || spread.in_head(&head).any(helps);
            let event = Event::Backported {
                tree: head.tree.clone(),
                branch: head.branch.clone(),
                fix: fix.clone(),
            };
            if (fix.is_none() && is_told)
                || self.is_recovered(spread.left_in(&head))
                || self.stored.has(&event)
            {
                continue;
            }
            let subject = self.stored.history.iter().find_map(|entry| match &entry.1 {
                Event::FixSeen { commit, subject, .. } if Some(commit) == fix.as_ref() => {
                    Some(&**subject)
                }
                _ => None,
            });
            let backport = self.first_in(&backports, &head)?.unwrap_or_default();
            let place = format!("{}:{}", head.tree, head.branch);
            let notice = Notice::Backport {
                id,
                finding: Box::new(self.finding.clone()),
                branch: place.clone(),
                commit: backport,
                fix: fix.clone().zip(subject.map(str::to_owned)),
            };
            let key = format!("backport {id} {place} {}", fix.unwrap_or_default());
            self.actions.push(Action::Tell {
                key,
                finding: Some(id),
                tree: Some(head.tree),
                is_for_owner: false,
                notice,
            });
            self.record(event);
        }
        Continue(())
    }
}
