//! The outbox.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use slowhound_model::error::{Error, Result};
use slowhound_model::finding::StoredFinding;
use slowhound_model::id::{FindingId, MailId, RequestId};
use slowhound_model::message::Person;
use slowhound_os::clock::now;
use sqlx::{query, query_as, query_scalar};
use strum::IntoStaticStr;
use utoipa::ToSchema;

use crate::{Queried, Statement, Store, from_json, from_word, to_json};

/// Fixed once it may have left, so that a mail that is sent again is the same mail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mail {
    pub heading: Heading,
    pub purpose: Purpose,
    pub subject: String,
    /// Bare addresses, for the envelope.
    pub sender: String,
    pub recipients: Vec<String>,
    /// Headers and body, as they go over the wire.
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Heading {
    pub message_id: String,
    pub to: Vec<Person>,
    pub cc: Vec<Person>,
    /// Oldest first. The mail replies to the last.
    pub references: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Purpose {
    /// Of what that request found. It is written anew until it may have left.
    Report {
        request: RequestId,
        goes_outside: bool,
        is_asked: bool,
        tells_of_merge: bool,
        /// Whether it has told regzbot to follow its thread.
        #[serde(default)]
        has_regzbot: bool,
    },
    Notice,
    /// About the lab itself.
    Owner,
    /// To somebody who asked.
    Answer,
}

/// How far a mail has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    pub hold: Option<Hold>,
    pub is_approved: bool,
    /// The owner has approved it while it was held as outdated.
    #[serde(default)]
    pub is_vouched_for: bool,
    /// A try has ended without the server's word.
    pub may_have_left: bool,
    /// How many have, since it was last approved.
    #[serde(default)]
    pub unknown_outcomes: u32,
    pub tries: u32,
    pub retry_at: i64,
    pub sent_at: Option<i64>,
    pub reached: Vec<String>,
    /// For good.
    pub refused: Vec<String>,
    pub last_error: Option<String>,
}

/// Why a mail stays, besides moderation.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Hold {
    Counted,
    DailyCap,
    BusyThread,
    CulpritLeft,
    Withdrawn,
    OptedOut,
    Outdated,
    Overtaken,
    UnknownOutcome,
    Restored,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum MailState {
    /// It waits for the owner's approval.
    Held,
    Queued,
    Sent,
    Dropped,
}

/// What a mail is about. Each is told once.
#[derive(Clone)]
pub struct Topic {
    key: String,
    pub finding: Option<FindingId>,
    pub tree: Option<String>,
    /// Whether the key tells it apart only among that finding's mails.
    pub is_within_finding: bool,
}

impl Topic {
    pub fn new(key: String, finding: Option<FindingId>, tree: Option<String>) -> Self {
        Self { key, finding, tree, is_within_finding: false }
    }

    pub fn within(finding: FindingId, key: String, tree: Option<String>) -> Self {
        Self { key, finding: Some(finding), tree, is_within_finding: true }
    }

    /// That of a second mail on the same matter.
    pub fn with_suffix(&self, suffix: &str) -> Self {
        Self { key: format!("{} {suffix}", self.key), ..self.clone() }
    }

    /// Like `whole_key`, with the finding's own key for its number, which a restored lab may change.
    pub fn lasting_key(&self, stored: &StoredFinding) -> String {
        format!("{} {}", stored.finding.key(), self.key)
    }

    /// Among all the lab's mails.
    pub fn whole_key(&self) -> String {
        match self.finding.filter(|_| self.is_within_finding) {
            Some(id) => format!("finding {id} {}", self.key),
            None => self.key.clone(),
        }
    }
}

#[derive(Debug)]
pub struct StoredMail {
    pub id: MailId,
    /// That of its topic.
    pub key: String,
    pub finding: Option<FindingId>,
    pub tree: Option<String>,
    pub state: MailState,
    pub mail: Mail,
    pub delivery: Delivery,
    pub created_at: i64,
}

type Columns = (i64, String, Option<i64>, Option<String>, String, String, String, i64);

macro_rules! select_mails {
    ($rest:literal) => {
        query_as::<_, Columns>(concat!(
            "SELECT id, mail_key, finding_id, tree, state, body, delivery, created_at FROM mails ",
            $rest
        ))
    };
}

fn mail_of(columns: Columns) -> Result<StoredMail> {
    let (id, key, finding, tree, state, body, delivery, created_at) = columns;
    let (id, finding) = (MailId(id), finding.map(FindingId));
    let (state, mail, delivery) = (from_word(&state)?, from_json(&body)?, from_json(&delivery)?);
    Ok(StoredMail { id, key, finding, tree, state, mail, delivery, created_at })
}

impl Heading {
    /// The references of a reply to it.
    pub fn thread(&self) -> Vec<String> {
        self.references.iter().chain([&self.message_id]).cloned().collect()
    }
}

impl Hold {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Counted => "only an emulator has shown it, and it would leave the lab",
            Self::DailyCap => "the lab has sent its `daily_cap` in the last 24 hours",
            Self::BusyThread => "its thread has had many answers today",
            Self::CulpritLeft => "its culprit has left the tree",
            Self::Withdrawn => "its finding is invalid, a duplicate, or muted",
            Self::Outdated => {
                "its finding rests on an older micro, and today's has not confirmed it"
            }
            Self::OptedOut => "all its recipients have opted out, or may not know of its tree",
            Self::Overtaken => "what it says of its finding is no longer true",
            Self::UnknownOutcome => {
                "the server has twice not said whether it took it, so it may have arrived"
            }
            Self::Restored => "the lab may have sent it after the backup was taken",
        }
    }
}

impl MailState {
    pub fn word(self) -> &'static str {
        self.into()
    }
}

impl Store {
    /// If the topic has a mail already, that one is returned.
    pub async fn add_mail(
        &self,
        topic: &Topic,
        (state, hold): (MailState, Option<Hold>),
        mail: &Mail,
    ) -> Result<StoredMail> {
        query(
            "INSERT INTO mails (mail_key, finding_id, tree, state, body, created_at, message_id, delivery) \
             SELECT $1, $2, $3, $4, $5, $6, $7, $8 \
             WHERE NOT EXISTS (SELECT 1 FROM mails WHERE mail_key = $1) \
             ON CONFLICT DO NOTHING",
        )
        .bind(topic.whole_key())
        .bind(topic.finding.map(|it| it.0))
        .bind(topic.tree.clone())
        .bind(state.word())
        .bind(to_json(mail)?)
        .bind(now())
        .bind(&mail.heading.message_id)
        .bind(to_json(&Delivery { hold, ..Delivery::default() })?)
        .run(&self.pool).await?;
        let select = select_mails!("WHERE mail_key = $1").bind(topic.whole_key());
        mail_of(select.fetch_one(&self.pool).await.or_db()?)
    }

    pub async fn mail_with_id(&self, message_id: &str) -> Result<Option<StoredMail>> {
        self.optional(select_mails!("WHERE message_id = $1").bind(message_id), mail_of).await
    }

    pub async fn count_sent(&self, times: Range<i64>) -> Result<i64> {
        let select =
            query_scalar("SELECT COUNT(*) FROM mails WHERE sent_at > $1 AND sent_at <= $2");
        select.bind(times.start).bind(times.end).fetch_one(&self.pool).await.or_db()
    }

    pub async fn mails_about(&self, finding: FindingId) -> Result<Vec<StoredMail>> {
        self.all(select_mails!("WHERE finding_id = $1 ORDER BY id").bind(finding.0), mail_of).await
    }

    pub async fn mails(&self) -> Result<Vec<StoredMail>> {
        self.all(select_mails!("ORDER BY id"), mail_of).await
    }

    /// Newest first.
    pub async fn mails_before(
        &self,
        id: i64,
        state: Option<MailState>,
        max: usize,
    ) -> Result<Vec<StoredMail>> {
        let select = match state {
            Some(state) => select_mails!("WHERE state = $1 AND id < $2 ORDER BY id DESC LIMIT $3")
                .bind(state.word()),
            None => select_mails!("WHERE id < $1 ORDER BY id DESC LIMIT $2"),
        };
        self.all(select.bind(id).bind(max as i64), mail_of).await
    }

    pub async fn queued_mails(&self) -> Result<Vec<StoredMail>> {
        self.all(select_mails!("WHERE state = 'queued' ORDER BY id"), mail_of).await
    }

    pub async fn mail(&self, id: MailId) -> Result<StoredMail> {
        let missing =
            || Error::input(format!("there is no mail {id}")).hint("see `slowhound outbox list`");
        self.optional(select_mails!("WHERE id = $1").bind(id.0), mail_of).await?.ok_or_else(missing)
    }

    pub async fn update_mail(&self, it: &StoredMail) -> Result<()> {
        let update = query(
            "UPDATE mails SET state = $2, body = $3, delivery = $4, sent_at = $5 WHERE id = $1",
        );
        let update = update.bind(it.id.0).bind(it.state.word()).bind(to_json(&it.mail)?);
        let sent_at = it.delivery.sent_at.filter(|_| it.mail.purpose != Purpose::Owner);
        update.bind(to_json(&it.delivery)?).bind(sent_at).run(&self.pool).await
    }
}
