//! The outbox.

use serde::{Deserialize, Serialize};
use sqlx::{query, query_as};

use super::{Store, from_json, from_word, now, to_json};
use crate::error::{Error, Result};

/// Fixed when it is written, so that a mail that is sent again is the same mail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mail {
    pub message_id: String,
    pub subject: String,
    pub sender: String,
    pub recipients: Vec<String>,
    /// Headers and body, as they go over the wire.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MailState {
    /// It waits for the owner's approval.
    Held,
    Queued,
    Sent,
    Dropped,
}

/// What a mail is about. Each is told once.
pub struct Topic {
    pub key: String,
    pub finding: Option<i64>,
    pub tree: Option<String>,
}

#[derive(Debug)]
pub struct StoredMail {
    pub id: i64,
    pub finding: Option<i64>,
    pub tree: Option<String>,
    pub state: MailState,
    pub mail: Mail,
    pub last_error: Option<String>,
}

type Columns = (i64, Option<i64>, Option<String>, String, String, Option<String>);

macro_rules! select_mails {
    ($rest:literal) => {
        query_as::<_, Columns>(concat!(
            "SELECT id, finding_id, tree, state, body, last_error FROM mails ",
            $rest
        ))
    };
}

fn stored((id, finding, tree, state, body, last_error): Columns) -> Result<StoredMail> {
    Ok(StoredMail {
        id,
        finding,
        tree,
        state: from_word(&state)?,
        mail: from_json(&body)?,
        last_error,
    })
}

impl MailState {
    pub fn word(self) -> &'static str {
        match self {
            Self::Held => "held",
            Self::Queued => "queued",
            Self::Sent => "sent",
            Self::Dropped => "dropped",
        }
    }
}

impl Store {
    /// If the topic has a mail already, that one is returned.
    pub async fn add_mail(
        &self,
        topic: &Topic,
        state: MailState,
        mail: &Mail,
    ) -> Result<StoredMail> {
        query(
            "INSERT INTO mails (mail_key, finding_id, tree, state, body, created_at) \
             SELECT $1, $2, $3, $4, $5, $6 WHERE NOT EXISTS (SELECT 1 FROM mails WHERE mail_key = $1) \
             ON CONFLICT DO NOTHING",
        )
        .bind(&topic.key)
        .bind(topic.finding)
        .bind(topic.tree.clone())
        .bind(state.word())
        .bind(to_json(mail)?)
        .bind(now())
        .execute(&self.pool)
        .await?;
        stored(select_mails!("WHERE mail_key = $1").bind(&topic.key).fetch_one(&self.pool).await?)
    }

    pub async fn mails_about(&self, finding: i64) -> Result<Vec<StoredMail>> {
        let select = select_mails!("WHERE finding_id = $1 ORDER BY id").bind(finding);
        select.fetch_all(&self.pool).await?.into_iter().map(stored).collect()
    }

    pub async fn mails(&self) -> Result<Vec<StoredMail>> {
        select_mails!("ORDER BY id").fetch_all(&self.pool).await?.into_iter().map(stored).collect()
    }

    pub async fn queued_mails(&self) -> Result<Vec<StoredMail>> {
        let select = select_mails!("WHERE state = 'queued' ORDER BY id");
        select.fetch_all(&self.pool).await?.into_iter().map(stored).collect()
    }

    pub async fn mail(&self, id: i64) -> Result<StoredMail> {
        let row = select_mails!("WHERE id = $1").bind(id).fetch_optional(&self.pool).await?;
        let missing =
            || Error::input(format!("there is no mail {id}")).hint("see `slowhound outbox list`");
        stored(row.ok_or_else(missing)?)
    }

    pub async fn set_mail_state(
        &self,
        id: i64,
        state: MailState,
        error: Option<String>,
    ) -> Result<()> {
        let update = query("UPDATE mails SET state = $2, last_error = $3 WHERE id = $1");
        update.bind(id).bind(state.word()).bind(error).execute(&self.pool).await?;
        Ok(())
    }
}
