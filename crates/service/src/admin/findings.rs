//! What a person may say of a finding: the owner, or a `sender` whom the owner allows.

use slowhound_model::account::Accounts;
use slowhound_model::error::{Error, Result};
use slowhound_model::finding::{Event, FixSource, State};
use slowhound_model::id::{FindingId, RemainderId};
use slowhound_model::text::{self, short_hash};
use slowhound_os::clock;
use slowhound_planner::triage::follow::finding_without_culprit;
use slowhound_runner::git::UserRepository;

use super::Admin;

pub const NO_REASON: &str = "no reason was given";

impl Admin<'_> {
    pub async fn rule(
        &self,
        id: FindingId,
        state: State,
        reason: &str,
        sender: Option<&str>,
    ) -> Result<()> {
        self.move_finding(id, (state, None), reason, sender).await
    }

    async fn move_finding(
        &self,
        id: FindingId,
        (state, duplicate_of): (State, Option<FindingId>),
        reason: &str,
        sender: Option<&str>,
    ) -> Result<()> {
        let (stored, reason) = (self.store.finding(id).await?, text::one_line(reason));
        if reason.is_empty() {
            return Err(Error::input("the reason is empty"));
        }
        if state == State::Open && stored.lifecycle.state == state {
            return Err(Error::input(format!("finding {id} is open already")));
        }
        let sender = sender.map(str::to_owned);
        let event =
            Event::Moved { state, reason, by_owner: true, sender, tree: None, duplicate_of };
        if stored.history.last().is_none_or(|last| last.1 != event) {
            self.store.add_event(id, &event).await?;
        }
        Ok(())
    }

    pub async fn rule_duplicate(
        &self,
        id: FindingId,
        of: FindingId,
        sender: Option<&str>,
    ) -> Result<()> {
        if id == of || self.store.finding(of).await?.lifecycle.state == State::Duplicate {
            return Err(Error::input(format!("finding {of} would be a duplicate itself")));
        }
        self.move_finding(id, (State::Duplicate, Some(of)), &format!("of finding {of}"), sender)
            .await
    }

    /// With the finding without a culprit that it may have become.
    pub async fn accept_remainder(&self, id: RemainderId, reason: &str) -> Result<()> {
        let reason = text::one_line(reason);
        if reason.is_empty() {
            return Err(Error::input("the reason is empty"));
        }
        let accept = |it: &mut Accounts| {
            it.accept(id, &reason, clock::now()).then(|| it.entry(id).cloned()).flatten()
        };
        let missing = || Error::missing("remainder", id).hint("`slowhound owed` lists them");
        let entry = self.store.kv_update("", accept).await?.ok_or_else(missing)?;
        let findings = self.store.followed_findings().await?;
        if let Some(request) = entry.reported_by
            && let Some(stored) = finding_without_culprit(&findings, request, &entry.place.case)
            && stored.lifecycle.state == State::Open
        {
            self.rule(stored.id, State::Accepted, &reason, None).await?;
        }
        Ok(())
    }

    /// Has `serve` measure a commit of a watched branch as the finding's fix.
    pub async fn name_fix(&self, id: FindingId, revision: &str) -> Result<()> {
        let stored = self.store.finding(id).await?;
        if stored.finding.shown.result().is_none() || stored.finding.command.is_some() {
            let error =
                Error::input(format!("finding {id} has no case in which a fix could be measured"));
            return Err(error.hint("a breakage is fixed when its branch works again"));
        }
        let revision = text::one_line(revision);
        let commit = UserRepository::open(self.mirror.path()).await?.resolve(&revision).await?;
        let commit = commit.ok_or_else(|| {
            Error::input(format!("`{revision}` is not a commit"))
                .hint("give its hash, once `serve` has fetched it")
        })?;
        let holders = self.mirror.heads_with(&stored.lifecycle.culprits()).await?;
        let hash = short_hash(&commit);
        if stored.lifecycle.culprits().contains(&commit) {
            return Err(Error::input(format!("{hash} is the culprit itself")));
        }
        let heads = self.mirror.heads_with(std::slice::from_ref(&commit)).await?;
        if !heads.iter().any(|it| holders.contains(it)) {
            return Err(Error::input(format!("no watched branch has both the culprit and {hash}")));
        }
        let print = self.mirror.fingerprint(&commit).await?.0;
        let (patch, subject) = (print.patch, print.subject);
        let named = Event::FixSeen { commit, patch, subject, by: FixSource::Owner };
        self.store.add_event(id, &named).await
    }
}
