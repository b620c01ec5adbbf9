//! Results that came from files. They are history only: nothing is screened or blamed by them.

use serde::Serialize;
use slowhound_model::error::{Error, Result};
use slowhound_model::id::ImportId;
use slowhound_model::results::Results;
use slowhound_os::clock::now;
use sqlx::{query, query_as, query_scalar};

use crate::{Database, Queried, Statement, Store, body_of, to_json};

#[derive(Serialize, utoipa::ToSchema)]
pub struct Import {
    pub id: ImportId,
    pub source: String,
    pub results: i64,
    pub created_at: i64,
}

fn unknown(id: ImportId) -> Error {
    Error::input(format!("there is no import {id}")).hint("see `slowhound import --list`")
}

impl Store {
    /// All or none. For each part, its id and how many of its results are new; one with nothing new
    /// is not stored, and has the id of an import that holds some of it.
    pub async fn import(&self, parts: &[(String, Results)]) -> Result<Vec<(ImportId, usize)>> {
        let mut transaction = self.begin_write().await?;
        if let Database::Postgres(_) = self.database {
            query("LOCK TABLE imports IN EXCLUSIVE MODE").run(&mut *transaction).await?;
        }
        let mut stored = Vec::new();
        for (source, results) in parts {
            let (digests, mut holder, mut new) = (results.digests(), 0, 0);
            for digest in &digests {
                let select = query_scalar("SELECT MIN(import_id) FROM imported WHERE digest = $1");
                let known: Option<i64> =
                    select.bind(digest.to_string()).fetch_one(&mut *transaction).await.or_db()?;
                (holder, new) =
                    (holder.max(known.unwrap_or(0)), new + usize::from(known.is_none()));
            }
            if new > 0 {
                let insert = query_scalar(
                    "INSERT INTO imports (source, results, created_at, body) \
                     VALUES ($1, $2, $3, $4) RETURNING id",
                );
                let insert = insert.bind(source).bind(digests.len() as i64).bind(now());
                holder =
                    insert.bind(to_json(results)?).fetch_one(&mut *transaction).await.or_db()?;
                for digest in &digests {
                    let insert = query("INSERT INTO imported (digest, import_id) VALUES ($1, $2)");
                    insert.bind(digest.to_string()).bind(holder).run(&mut *transaction).await?;
                }
            }
            stored.push((ImportId(holder), new));
        }
        transaction.commit().await.or_db()?;
        Ok(stored)
    }

    /// Oldest first.
    pub async fn imports(&self) -> Result<Vec<Import>> {
        let select = query_as("SELECT id, source, results, created_at FROM imports ORDER BY id");
        let import = |(id, source, results, created_at)| Import {
            id: ImportId(id),
            source,
            results,
            created_at,
        };
        Ok(select.fetch_all(&self.pool).await.or_db()?.into_iter().map(import).collect())
    }

    pub async fn imported(&self, id: ImportId) -> Result<Results> {
        let select = query_as("SELECT body FROM imports WHERE id = $1").bind(id.0);
        self.optional(select, body_of).await?.ok_or_else(|| unknown(id))
    }

    pub async fn remove_import(&self, id: ImportId) -> Result<()> {
        let mut transaction = self.begin_write().await?;
        query("DELETE FROM imported WHERE import_id = $1")
            .bind(id.0)
            .run(&mut *transaction)
            .await?;
        let delete = query("DELETE FROM imports WHERE id = $1").bind(id.0);
        match delete.execute(&mut *transaction).await.or_db()?.rows_affected() {
            0 => Err(unknown(id)),
            _ => transaction.commit().await.or_db(),
        }
    }
}
