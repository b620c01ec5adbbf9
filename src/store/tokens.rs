//! Private tokens. Only their digests are kept.

use serde::Serialize;
use sha2::{Digest, Sha256};
use sqlx::{query, query_as};

use super::{Store, now};
use crate::error::{Error, Result};

#[derive(Clone, Debug, Serialize)]
pub struct Token {
    pub name: String,
    /// Who gets the answers, and whose mail it proves.
    pub address: Option<String>,
    pub created_at: i64,
    pub revoked_at: Option<i64>,
}

type Columns = (String, Option<String>, i64, Option<i64>);

macro_rules! select_tokens {
    ($rest:literal) => {
        query_as::<_, Columns>(concat!(
            "SELECT name, address, created_at, revoked_at FROM tokens ",
            $rest
        ))
    };
}

fn token_of((name, address, created_at, revoked_at): Columns) -> Token {
    Token { name, address, created_at, revoked_at }
}

/// A token is random, so a slow hash would add nothing.
fn digest_of(secret: &str) -> String {
    hex::encode(Sha256::digest(secret.as_bytes()))
}

impl Store {
    /// A name that was revoked is free again.
    pub async fn add_token(&self, name: &str, address: Option<String>, secret: &str) -> Result<()> {
        let insert = query(
            "INSERT INTO tokens (name, digest, address, created_at) VALUES ($1, $2, $3, $4) \
             ON CONFLICT (name) DO UPDATE SET digest = $2, address = $3, created_at = $4, revoked_at = NULL \
             WHERE tokens.revoked_at IS NOT NULL",
        );
        let insert = insert.bind(name).bind(digest_of(secret)).bind(address).bind(now());
        match insert.execute(&self.pool).await?.rows_affected() {
            0 => Err(Error::input(format!("there is already a token named `{name}`"))
                .hint("revoke it first")),
            _ => Ok(()),
        }
    }

    pub async fn revoke_token(&self, name: &str) -> Result<()> {
        let update =
            query("UPDATE tokens SET revoked_at = $2 WHERE name = $1 AND revoked_at IS NULL");
        match update.bind(name).bind(now()).execute(&self.pool).await?.rows_affected() {
            0 => Err(Error::input(format!("no token named `{name}` is valid"))
                .hint("see `slowhound tokens list`")),
            _ => Ok(()),
        }
    }

    pub async fn valid_token(&self, secret: &str) -> Result<Option<Token>> {
        let select =
            select_tokens!("WHERE digest = $1 AND revoked_at IS NULL").bind(digest_of(secret));
        Ok(select.fetch_optional(&self.pool).await?.map(token_of))
    }

    pub async fn tokens(&self) -> Result<Vec<Token>> {
        Ok(select_tokens!("ORDER BY name")
            .fetch_all(&self.pool)
            .await?
            .into_iter()
            .map(token_of)
            .collect())
    }
}
