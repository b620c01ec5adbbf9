//! The inbox.

use serde::{Deserialize, Serialize};
use slowhound_model::error::{Error, Result};
use slowhound_model::finding::Event;
use slowhound_model::id::{FindingId, ReplyId};
use slowhound_model::message::Message;
use slowhound_os::clock::now;
use sqlx::{AnyConnection, query, query_as};
use strum::IntoStaticStr;
use utoipa::ToSchema;

use crate::findings::add_event;
use crate::{Queried, Statement, Store, from_json, to_json};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ReplyState {
    /// It has yet to be acted on.
    New,
    /// Its command waits for the owner.
    Held,
    Done,
    Dropped,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reply {
    /// 0 until it is stored.
    #[serde(skip)]
    pub id: ReplyId,
    pub state: ReplyState,
    pub finding: Option<FindingId>,
    pub message: Message,
    /// How its sender was shown to be one who may give commands.
    pub proof: Option<String>,
    pub is_approved: bool,
    /// Until its finding's history has it.
    #[serde(default = "may_be_unrecorded")]
    pub is_unrecorded: bool,
    pub received_at: i64,
    /// Why it is held, or what came of it.
    pub note: String,
}

/// 0.1.0 did not note that.
fn may_be_unrecorded() -> bool {
    true
}

type Columns = (i64, String);

macro_rules! select_replies {
    ($rest:literal) => {
        query_as::<_, Columns>(concat!("SELECT id, body FROM replies ", $rest))
    };
}

fn reply_of((id, body): Columns) -> Result<Reply> {
    Ok(Reply { id: ReplyId(id), ..from_json(&body)? })
}

impl ReplyState {
    pub fn word(self) -> &'static str {
        self.into()
    }
}

impl Store {
    /// Takes the place of the one with its Message-ID.
    pub async fn put_reply(&self, reply: &Reply) -> Result<()> {
        put_reply(&mut *self.pool.acquire().await.or_db()?, reply).await
    }

    /// Adds it to its finding's history once, without a search through that.
    pub async fn record_reply(&self, reply: &mut Reply) -> Result<()> {
        let Some(finding) = reply.finding.filter(|_| reply.is_unrecorded) else { return Ok(()) };
        let Message { from, id, .. } = &reply.message;
        let event = Event::Replied { sender: from.address.clone(), message_id: id.clone() };
        let mut transaction = self.begin_write().await?;
        add_event(&mut transaction, finding, &event).await?;
        reply.is_unrecorded = false;
        put_reply(&mut transaction, reply).await?;
        transaction.commit().await.or_db()
    }

    pub async fn reply_with_id(&self, message_id: &str) -> Result<Option<Reply>> {
        self.optional(select_replies!("WHERE message_id = $1").bind(message_id), reply_of).await
    }

    pub async fn reply(&self, id: ReplyId) -> Result<Reply> {
        let missing =
            || Error::input(format!("there is no reply {id}")).hint("see `slowhound inbox list`");
        let select = select_replies!("WHERE id = $1").bind(id.0);
        self.optional(select, reply_of).await?.ok_or_else(missing)
    }

    pub async fn replies_about(&self, finding: FindingId) -> Result<Vec<Reply>> {
        let select = select_replies!("WHERE finding_id = $1 ORDER BY id").bind(finding.0);
        self.all(select, reply_of).await
    }

    /// Newest first.
    pub async fn replies_before(&self, id: i64, max: usize) -> Result<Vec<Reply>> {
        let select = select_replies!("WHERE id < $1 ORDER BY id DESC LIMIT $2").bind(id);
        self.all(select.bind(max as i64), reply_of).await
    }

    /// Oldest first.
    pub async fn replies(&self, state: Option<ReplyState>) -> Result<Vec<Reply>> {
        let select = select_replies!("WHERE state LIKE $1 ORDER BY id");
        self.all(select.bind(state.map_or("%", ReplyState::word)), reply_of).await
    }
}

async fn put_reply(connection: &mut AnyConnection, reply: &Reply) -> Result<()> {
    let insert = "INSERT INTO replies (message_id, finding_id, state, body, created_at) VALUES ($1, $2, $3, $4, $5)";
    let update = "UPDATE replies SET finding_id = $2, state = $3, body = $4 WHERE message_id = $1 AND id = $5";
    let (put, last) = if reply.id == ReplyId(0) { (insert, now()) } else { (update, reply.id.0) };
    let put = query(put).bind(&reply.message.id).bind(reply.finding.map(|it| it.0));
    put.bind(reply.state.word()).bind(to_json(reply)?).bind(last).run(connection).await
}
