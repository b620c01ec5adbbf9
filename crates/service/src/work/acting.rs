//! Does what the planner for watching wants done.

use slowhound_model::account::Accounts;
use slowhound_model::error::Result;
use slowhound_model::finding::Event;
use slowhound_model::health::Health;
use slowhound_model::ticket::{Class, Duty, Ticket};
use slowhound_os::clock;
use slowhound_planner::triage::Action;
use slowhound_report::letter::Letter;
use slowhound_store::Topic;
use tracing::{info, warn};

use super::Site;
use crate::mail;

impl Site {
    pub async fn act(&self, actions: Vec<Action>) -> Result<()> {
        for action in actions {
            Box::pin(self.act_on(action)).await?;
        }
        Ok(())
    }

    async fn act_on(&self, action: Action) -> Result<()> {
        let (store, now) = (&self.store, clock::now());
        match action {
            Action::File(ticket) => {
                let tip = if let Duty::Patch { tip, .. } = &ticket.duty {
                    Some(tip.clone())
                } else {
                    None
                };
                for commit in self
                    .mirror
                    .existing(Vec::from_iter(tip.or(ticket.duty.commit().map(str::to_owned))))
                    .await?
                {
                    self.mirror.pin(&commit).await?;
                }
                store.file(*ticket, false).await?;
            }
            Action::Record(finding, event) => self.record(finding, &event).await?,
            Action::Book(entry) => {
                store.change_mark("", |it: &mut Accounts| it.book(*entry, now)).await?
            }
            Action::Amend(entries) => {
                let [seen, entry] = *entries;
                store.change_mark("", |it: &mut Accounts| it.amend(&seen, entry)).await?
            }
            Action::Settle(entry) => {
                store.change_mark("", |it: &mut Accounts| it.close(entry)).await?
            }
            Action::Publish(request, loss) => self.publish_loss(request, *loss).await?,
            Action::Report { finding, request, tree, version } => {
                self.report(finding, request, &tree, &version).await?
            }
            Action::Tell { key, finding, tree, is_for_owner, notice } => {
                let letter = Letter::of_notice(&notice);
                let own = tree.as_ref().and_then(|name| self.lab.tree(name).ok());
                let topic = Topic { key, finding, tree };
                match own {
                    _ if is_for_owner => mail::tell_owner(self.desk(), &topic, letter).await?,
                    Some(tree) => mail::tell_tree(self.desk(), tree, &topic, letter).await?,
                    None => {}
                }
            }
            Action::Change(machine, change) => {
                store.change_mark(&machine, |it: &mut Health| it.change(change, now)).await?
            }
            Action::Check(machine) => self.file_check(&machine).await?,
            Action::Log(line) => info!("{line}"),
            Action::Warn(line) => warn!("{line}"),
        }
        Ok(())
    }

    pub(super) async fn record(&self, finding: i64, event: &Event) -> Result<()> {
        self.store.add_event(finding, event).await?;
        info!(finding, "{event}");
        Ok(())
    }

    /// Unless one is under way, there is no reference kernel yet, or the owner keeps the machine out.
    pub async fn file_check(&self, machine: &str) -> Result<()> {
        let Health { reference: Some(reference), quarantine, reservation: None, .. } =
            self.store.mark(machine).await?
        else {
            return Ok(());
        };
        let ticket = Ticket::new(
            Some(&reference.tree),
            machine,
            Duty::Health,
            Class::Confirming,
            clock::now(),
        );
        let is_under_way =
            self.store.tickets_in(&ticket.slot).await?.iter().any(|it| it.outcome.is_none());
        if !is_under_way && !quarantine.is_some_and(|quarantine| quarantine.by_owner) {
            self.store.file(ticket, true).await?;
            self.store
                .change_mark(machine, |it: &mut Health| it.checked_at = Some(clock::now()))
                .await?;
        }
        Ok(())
    }
}
