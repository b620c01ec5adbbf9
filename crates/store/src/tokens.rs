//! Private tokens. Only their digests are kept.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use slowhound_model::error::{Error, Result};
use slowhound_os::clock::now;
use sqlx::{query, query_as};

use crate::{Queried, Store, from_word};

/// An owner may do all that a submitter may. Mail gets published, so its token does nothing else.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Proves its address's commands by mail, and nothing else
    Mail,
    /// Reads the private trees, submits, and cancels what it has submitted
    Submitter,
    /// Also settles findings, mail and machines, and cancels anything
    Owner,
}

impl Role {
    pub fn word(self) -> &'static str {
        match self {
            Self::Mail => "mail",
            Self::Submitter => "submitter",
            Self::Owner => "owner",
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Token {
    pub name: String,
    pub role: Role,
    /// Who gets the answers to its submissions, or whose mail it proves.
    pub address: Option<String>,
    pub created_at: i64,
    pub revoked_at: Option<i64>,
}

type Columns = (String, String, Option<String>, i64, Option<i64>);

macro_rules! select_tokens {
    ($rest:literal) => {
        query_as::<_, Columns>(concat!(
            "SELECT name, role, address, created_at, revoked_at FROM tokens ",
            $rest
        ))
    };
}

fn token_of((name, role, address, created_at, revoked_at): Columns) -> Result<Token> {
    Ok(Token { name, role: from_word(&role)?, address, created_at, revoked_at })
}

/// A token is random, so a slow hash would add nothing.
pub(super) fn digest_of(secret: &str) -> String {
    hex::encode(Sha256::digest(secret.as_bytes()))
}

impl Store {
    /// A name that was revoked is free again.
    pub async fn add_token(
        &self,
        name: &str,
        role: Role,
        address: Option<String>,
        secret: &str,
    ) -> Result<()> {
        let insert = query(
            "INSERT INTO tokens (name, digest, address, created_at, role) VALUES ($1, $2, $3, $4, $5) \
             ON CONFLICT (name) DO UPDATE SET digest = $2, address = $3, created_at = $4, role = $5, revoked_at = NULL \
             WHERE tokens.revoked_at IS NOT NULL",
        );
        let insert = insert.bind(name).bind(digest_of(secret)).bind(address).bind(now());
        match insert.bind(role.word()).execute(&self.pool).await.or_db()?.rows_affected() {
            0 => Err(Error::input(format!("there is already a token named `{name}`"))
                .hint("revoke it first")),
            _ => Ok(()),
        }
    }

    pub async fn revoke_token(&self, name: &str) -> Result<()> {
        let update =
            query("UPDATE tokens SET revoked_at = $2 WHERE name = $1 AND revoked_at IS NULL");
        match update.bind(name).bind(now()).execute(&self.pool).await.or_db()?.rows_affected() {
            0 => Err(Error::input(format!("no token named `{name}` is valid"))
                .hint("see `slowhound tokens list`")),
            _ => Ok(()),
        }
    }

    /// Of any role.
    pub async fn valid_token(&self, secret: &str) -> Result<Option<Token>> {
        self.token_with_digest(&digest_of(secret)).await
    }

    /// One that may read the lab.
    pub async fn access_token(&self, secret: &str) -> Result<Option<Token>> {
        Ok(self.valid_token(secret).await?.filter(|it| it.role != Role::Mail))
    }

    pub(super) async fn token_with_digest(&self, digest: &str) -> Result<Option<Token>> {
        let select = select_tokens!("WHERE digest = $1 AND revoked_at IS NULL").bind(digest);
        self.optional(select, token_of).await
    }

    pub async fn tokens(&self) -> Result<Vec<Token>> {
        self.all(select_tokens!("ORDER BY name"), token_of).await
    }
}
