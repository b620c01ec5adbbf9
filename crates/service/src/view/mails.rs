//! The outbox and the inbox.

use std::fmt::Display;

use serde::{Deserialize, Serialize};
use slowhound_model::error::{Error, Result};
use slowhound_model::id::{FindingId, MailId, ReplyId};
use slowhound_store::{Hold, MailState, Reply, ReplyState, StoredMail};
use utoipa::ToSchema;

use super::View;
use super::paging::Paging;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct MailView {
    pub id: MailId,
    pub finding: Option<FindingId>,
    pub state: MailState,
    pub to: Vec<String>,
    pub subject: String,
    pub message_id: String,
    pub in_reply_to: Option<String>,
    pub hold: Option<Hold>,
    pub reached: Vec<String>,
    pub refused: Vec<String>,
    pub last_error: Option<String>,
    pub created_at: i64,
    pub sent_at: Option<i64>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ReplyView {
    pub id: ReplyId,
    pub state: ReplyState,
    pub finding: Option<FindingId>,
    pub from: String,
    pub subject: String,
    pub message_id: String,
    pub proof: Option<String>,
    pub note: String,
    pub received_at: i64,
}

/// A mail or a reply with its text. A report is written anew when it leaves.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Whole<T> {
    #[serde(flatten)]
    pub about: T,
    pub message: String,
}

impl Whole<ReplyView> {
    pub fn of(reply: &Reply) -> Self {
        Self { about: ReplyView::of(reply), message: reply.message.with_attachments() }
    }
}

impl MailView {
    pub fn notes(&self) -> impl Iterator<Item = &str> {
        self.hold.map(Hold::reason).into_iter().chain(self.last_error.as_deref())
    }
}

impl ReplyView {
    pub fn of(Reply { id, state, finding, message, proof, note, received_at, .. }: &Reply) -> Self {
        Self {
            id: *id,
            state: *state,
            finding: *finding,
            from: message.from.address.clone(),
            subject: message.subject.clone(),
            message_id: message.id.clone(),
            proof: proof.clone(),
            note: note.clone(),
            received_at: *received_at,
        }
    }
}

impl View {
    pub fn mail_view(
        &self,
        StoredMail { id, finding, state, mail, delivery, created_at, .. }: &StoredMail,
    ) -> MailView {
        let if_seen =
            |addresses: &Vec<String>| if self.reads_mail { addresses.clone() } else { Vec::new() };
        MailView {
            id: *id,
            finding: *finding,
            state: *state,
            to: if_seen(&mail.recipients),
            subject: mail.subject.clone(),
            message_id: mail.heading.message_id.clone(),
            in_reply_to: mail.heading.references.last().filter(|_| self.reads_mail).cloned(),
            hold: delivery.hold,
            reached: if_seen(&delivery.reached),
            refused: if_seen(&delivery.refused),
            last_error: delivery.last_error.clone().filter(|_| self.reads_mail),
            created_at: *created_at,
            sent_at: delivery.sent_at,
        }
    }

    fn require_mail_reader(&self, what: &str, name: impl Display) -> Result<()> {
        if self.reads_mail { Ok(()) } else { Err(Error::missing(what, name)) }
    }

    pub async fn mails(
        &self,
        state: Option<MailState>,
        paging: Paging,
    ) -> Result<(Vec<MailView>, Option<i64>)> {
        self.require_mail_reader("outbox", "to read")?;
        let mails =
            self.app.store.mails_before(paging.before(), state, paging.limit()? + 1).await?;
        paging.by_id(mails.iter().map(|it| self.mail_view(it)), |it| it.id.0)
    }

    /// For each queued mail that cannot leave now, why not.
    pub async fn stuck_mails(&self) -> Result<Vec<String>> {
        self.require_mail_reader("outbox", "to read")?;
        let no_server =
            self.app.lab.settings.mail.smtp.is_none().then_some("`mail.smtp` is not set");
        let why =
            |it: &StoredMail| no_server.or(self.mail_view(it).notes().last()).map(str::to_owned);
        Ok(self.app.store.queued_mails().await?.iter().filter_map(why).collect())
    }

    pub async fn replies(&self, paging: Paging) -> Result<(Vec<ReplyView>, Option<i64>)> {
        self.require_mail_reader("inbox", "to read")?;
        let replies = self.app.store.replies_before(paging.before(), paging.limit()? + 1).await?;
        paging.by_id(replies.iter().map(ReplyView::of), |it| it.id.0)
    }

    pub async fn mail(&self, id: MailId) -> Result<StoredMail> {
        self.require_mail_reader("mail", id)?;
        self.app.store.mail(id).await
    }

    pub async fn reply(&self, id: ReplyId) -> Result<Reply> {
        self.require_mail_reader("reply", id)?;
        self.app.store.reply(id).await
    }

    /// Those whose commands wait for the owner.
    pub async fn held_replies(&self) -> Result<Vec<Reply>> {
        match self.reads_mail {
            true => self.app.store.replies(Some(ReplyState::Held)).await,
            false => Ok(Vec::new()),
        }
    }
}
