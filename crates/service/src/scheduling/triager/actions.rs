//! Does what the planner for watching wants done.

use futures::future::BoxFuture;
use slowhound_model::account::Accounts;
use slowhound_model::error::Result;
use slowhound_model::finding::Event;
use slowhound_model::health::Health;
use slowhound_model::id::FindingId;
use slowhound_model::ticket::{Class, Ticket, Trigger};
use slowhound_os::clock;
use slowhound_planner::triage::{Action, Facts, Lab, Looking};
use slowhound_store::Topic;
use tracing::{info, warn};

use super::Triager;
use crate::notify::Notification;

impl Triager<'_> {
    pub async fn act(&self, actions: Vec<Action>) -> Result<()> {
        for action in actions {
            self.act_on(action).await?;
        }
        Ok(())
    }

    /// Consults the planner, and does what it wants done.
    pub async fn follow(
        &self,
        facts: &mut Facts,
        planner: impl Fn(Lab) -> Looking<Vec<Action>>,
    ) -> Result<()> {
        self.act(self.consult(facts, planner).await?).await
    }

    fn act_on(&self, action: Action) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let (store, now) = (&self.store, clock::now());
            match action {
                Action::File(ticket) => {
                    let commit = match &ticket.trigger {
                        Trigger::Patch { tip, .. } => Some(tip),
                        other => other.commit(),
                    };
                    for commit in self.mirror.existing(Vec::from_iter(commit.cloned())).await? {
                        self.mirror.pin(&commit).await?;
                    }
                    store.file(*ticket, false).await?;
                }
                Action::Record(finding, event) => self.record(finding, &event).await?,
                Action::Book(entry) => {
                    store.kv_update("", |it: &mut Accounts| it.book(*entry, now)).await?
                }
                Action::Amend(entries) => {
                    let [seen, entry] = *entries;
                    store.kv_update("", |it: &mut Accounts| it.amend(&seen, entry)).await?
                }
                Action::Settle(entry) => {
                    store.kv_update("", |it: &mut Accounts| it.close(entry)).await?
                }
                Action::Publish(request, loss) => self.publish_loss(request, *loss).await?,
                Action::Report { finding, request, tree, version } => {
                    self.report(finding, request, &tree, &version).await?
                }
                Action::Tell { key, finding, tree, is_for_owner, notice } => {
                    let (topic, notice) = (&Topic::new(key, finding, tree), &notice);
                    self.notifier
                        .notify(Notification::Notice { topic, notice, is_for_owner })
                        .await?
                }
                Action::Change(machine, change) => {
                    store.kv_update(&machine, |it: &mut Health| it.change(change, now)).await?
                }
                Action::Check(machine) => self.file_check(&machine).await?,
                Action::Log(line) => info!("{line}"),
                Action::Warn(line) => warn!("{line}"),
            }
            Ok(())
        })
    }

    pub(crate) async fn record(&self, finding: FindingId, event: &Event) -> Result<()> {
        self.store.add_event(finding, event).await?;
        info!(finding = finding.0, "{event}");
        Ok(())
    }

    /// Unless one is under way, there is no reference kernel yet, or the owner keeps the machine out.
    pub async fn file_check(&self, machine: &str) -> Result<()> {
        let Health { reference: Some(reference), quarantine, reservation: None, .. } =
            self.store.kv_get(machine).await?
        else {
            return Ok(());
        };
        let tree = Some(&*reference.tree);
        let ticket = Ticket::new(tree, machine, Trigger::Health, Class::Confirming, clock::now());
        let is_under_way =
            self.store.tickets_in(&ticket.slot).await?.iter().any(|it| it.outcome.is_none());
        if !is_under_way && !quarantine.is_some_and(|quarantine| quarantine.by_owner) {
            self.store.file(ticket, true).await?;
            let note = |it: &mut Health| it.checked_at = Some(clock::now());
            self.store.kv_update(machine, note).await?;
        }
        Ok(())
    }
}
