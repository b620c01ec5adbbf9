//! Small things that the lab remembers by name. Unlike facts, they are overwritten.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use slowhound_model::account::Accounts;
use slowhound_model::bundle::BuildPlan;
use slowhound_model::costs::Coverage;
use slowhound_model::error::Result;
use slowhound_model::health::Health;
use slowhound_model::request::{BuildFacts, MachineFacts};
use slowhound_stats::Digest;
use sqlx::{query, query_as, query_scalar};

use crate::{Queried, Statement, Store, body_of, from_json, to_json};

/// One that was never set has its default.
pub trait KvValue: Default + Serialize + DeserializeOwned {
    const KIND: &str;
}

/// By the machine's name.
impl KvValue for Health {
    const KIND: &str = "health";
}

/// The lab has one.
impl KvValue for Accounts {
    const KIND: &str = "accounts";
}

/// By the case's name.
impl KvValue for Option<Coverage> {
    const KIND: &str = "coverage";
}

/// By the tree's name.
#[derive(Default, Serialize, Deserialize)]
pub struct Poll {
    pub tried_at: Option<i64>,
    pub fetched_at: Option<i64>,
    pub error: Option<String>,
    pub fetching_since: Option<i64>,
    /// Of its branches and tags.
    pub digest: Digest,
}

impl KvValue for Poll {
    const KIND: &str = "poll";
}

impl Store {
    pub async fn kv_get<M: KvValue>(&self, name: &str) -> Result<M> {
        let select = query_as("SELECT body FROM marks WHERE name = $1");
        let value = self.optional(select.bind(format!("{} {name}", M::KIND)), body_of).await?;
        Ok(value.unwrap_or_default())
    }

    /// By name.
    pub async fn kv_all<M: KvValue>(&self) -> Result<BTreeMap<String, M>> {
        let select = query_as("SELECT name, body FROM marks WHERE name LIKE $1");
        let rows: Vec<(String, String)> =
            select.bind(format!("{} %", M::KIND)).fetch_all(&self.pool).await.or_db()?;
        rows.into_iter()
            .map(|(name, body)| Ok((name[M::KIND.len() + 1..].to_owned(), from_json(&body)?)))
            .collect()
    }

    /// No other change comes between reading it and writing it.
    pub async fn kv_update<M: KvValue, T>(
        &self,
        name: &str,
        change: impl FnOnce(&mut M) -> T,
    ) -> Result<T> {
        let (name, mut transaction) = (format!("{} {name}", M::KIND), self.begin_write().await?);
        let insert = query_scalar(
            "INSERT INTO marks (name, body) VALUES ($1, $2) \
             ON CONFLICT (name) DO UPDATE SET name = $1 RETURNING body",
        );
        let insert = insert.bind(&name).bind(to_json(&M::default())?);
        let body: String = insert.fetch_one(&mut *transaction).await.or_db()?;
        let mut value: M = from_json(&body)?;
        let changed = change(&mut value);
        let update = query("UPDATE marks SET body = $2 WHERE name = $1");
        update.bind(&name).bind(to_json(&value)?).run(&mut *transaction).await?;
        transaction.commit().await.or_db()?;
        Ok(changed)
    }
}

/// By the machine's name.
impl KvValue for Option<MachineFacts> {
    const KIND: &str = "machine";
}

/// By `recipe_name`, as the builders have it.
impl KvValue for Option<BuildFacts> {
    const KIND: &str = "recipe";
}

/// By the recipe's digest.
impl KvValue for Option<BuildPlan> {
    const KIND: &str = "build-plan";
}
