//! The browsers that are signed in, and the links that sign the owner in. Only digests are kept.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use slowhound_model::error::Result;
use slowhound_os::clock::{DAY, now};

use crate::Store;
use crate::kv::KvValue;
use crate::tokens::{Role, Token, digest_of};

pub const SESSION_LASTS: i64 = 30 * DAY;
const LINK_LASTS: i64 = DAY;

/// For one token. The oldest make room.
const MAX_SESSIONS: usize = 20;

/// No token's name has a space.
const OWNER: &str = "the owner";

/// By the digest of the cookie, or of the link's code.
#[derive(Default, Serialize, Deserialize)]
struct Sessions {
    open: BTreeMap<String, Session>,
    links: BTreeMap<String, i64>,
}

#[derive(Serialize, Deserialize)]
struct Session {
    /// The digest of the token that it ends with. None if a link began it.
    token: Option<String>,
    began_at: i64,
    /// The only one for whom it holds.
    client: String,
}

impl KvValue for Sessions {
    const KIND: &str = "sessions";
}

fn new_secret() -> String {
    format!("{:032x}", rand::random::<u128>())
}

/// A clock that was once ahead must not make anything last.
fn lasts(since: i64, term: i64) -> bool {
    now().abs_diff(since) < term as u64
}

impl Sessions {
    fn begin(&mut self, token: Option<String>, client: &str) -> String {
        let own = self.open.values().filter(|it| it.token == token).map(|it| it.began_at);
        let mut own: Vec<i64> = own.collect();
        own.sort_unstable();
        let too_old = own.iter().nth_back(MAX_SESSIONS - 1);
        self.open.retain(|_, it| {
            lasts(it.began_at, SESSION_LASTS) && (it.token != token || Some(&it.began_at) > too_old)
        });
        let id = new_secret();
        self.open
            .insert(digest_of(&id), Session { token, began_at: now(), client: client.to_owned() });
        id
    }
}

impl Store {
    /// Returns the session's id. None if the token does not let anybody in.
    pub async fn sign_in(&self, token: &str, client: &str) -> Result<Option<String>> {
        if self.access_token(token).await?.is_none() {
            return Ok(None);
        }
        self.kv_update("", |it: &mut Sessions| Some(it.begin(Some(digest_of(token)), client))).await
    }

    /// The code of a link that works once.
    pub async fn add_link(&self) -> Result<String> {
        let code = new_secret();
        let add = |it: &mut Sessions| {
            it.links.retain(|_, made_at| lasts(*made_at, LINK_LASTS));
            it.links.insert(digest_of(&code), now());
        };
        self.kv_update("", add).await.map(|()| code)
    }

    /// Returns the session's id. None if the code is wrong, used or too old.
    pub async fn sign_in_by_link(&self, code: &str, client: &str) -> Result<Option<String>> {
        let begin = |it: &mut Sessions| {
            let made_at = it.links.remove(&digest_of(code))?;
            lasts(made_at, LINK_LASTS).then(|| it.begin(None, client))
        };
        self.kv_update("", begin).await
    }

    /// Whose rights the session has, while it lasts.
    pub async fn signed_in(&self, id: &str, client: &str) -> Result<Option<Token>> {
        let session = self.kv_get::<Sessions>("").await?.open.remove(&digest_of(id));
        match session.filter(|it| it.client == client && lasts(it.began_at, SESSION_LASTS)) {
            None => Ok(None),
            Some(Session { token: Some(digest), .. }) => self.token_with_digest(&digest).await,
            Some(Session { token: None, began_at, .. }) => Ok(Some(Token {
                name: OWNER.to_owned(),
                role: Role::Owner,
                address: None,
                created_at: began_at,
                revoked_at: None,
            })),
        }
    }

    pub async fn sign_out(&self, id: &str) -> Result<()> {
        self.kv_update("", |it: &mut Sessions| _ = it.open.remove(&digest_of(id))).await
    }

    /// The links that have not been used end too.
    pub async fn sign_all_out(&self) -> Result<()> {
        self.kv_update("", |it: &mut Sessions| *it = Sessions::default()).await
    }
}
