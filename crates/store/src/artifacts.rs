//! What the object store holds. An object counts only once it has a row here.

use std::collections::BTreeSet;

use slowhound_model::error::Result;
use slowhound_os::clock::now;
use sqlx::{AnyConnection, query, query_as, query_scalar};

use crate::{Queried, Statement, Store};

/// A directory of the lab's state, or some commits, as one object.
#[derive(Clone, Debug, PartialEq)]
pub struct Artifact {
    /// A directory's path under `state/`.
    pub name: String,
    pub sha256: String,
    pub bytes: i64,
}

impl Artifact {
    /// The directory that it lies in.
    pub fn prefix(&self) -> &str {
        self.name.rsplit_once('/').map_or("", |it| it.0)
    }
}

type Columns = (i64, String, String, i64);

macro_rules! select_artifacts {
    ($rest:literal) => {
        query_as::<_, Columns>(concat!("SELECT id, name, sha256, bytes FROM parcels ", $rest))
    };
}

fn artifact_of((_, name, sha256, bytes): Columns) -> Result<Artifact> {
    Ok(Artifact { name, sha256, bytes })
}

/// It takes the place of one with the same name.
pub(super) async fn add_artifact(
    connection: &mut AnyConnection,
    artifact: &Artifact,
) -> Result<()> {
    let insert = query(
        "INSERT INTO parcels (name, shelf, sha256, bytes, used_at) VALUES ($1, $2, $3, $4, $5) \
         ON CONFLICT (name) DO UPDATE SET sha256 = $3, bytes = $4, used_at = $5",
    );
    let insert = insert.bind(&artifact.name).bind(artifact.prefix()).bind(&artifact.sha256);
    insert.bind(artifact.bytes).bind(now()).run(connection).await
}

impl Store {
    pub async fn add_artifact(&self, artifact: &Artifact) -> Result<()> {
        add_artifact(&mut *self.pool.acquire().await.or_db()?, artifact).await
    }

    pub async fn artifact(&self, name: &str) -> Result<Option<Artifact>> {
        self.optional(select_artifacts!("WHERE name = $1").bind(name), artifact_of).await
    }

    pub async fn note_use_of(&self, artifact: &Artifact) -> Result<()> {
        let update = query("UPDATE parcels SET used_at = $2 WHERE name = $1");
        update.bind(&artifact.name).bind(now()).run(&self.pool).await
    }

    pub async fn names_on(&self, prefix: &str) -> Result<BTreeSet<String>> {
        let select = query_scalar("SELECT name FROM parcels WHERE shelf = $1").bind(prefix);
        Ok(select.fetch_all(&self.pool).await.or_db()?.into_iter().collect())
    }

    /// With its number, which grows in the order in which they were added.
    pub async fn artifact_after(
        &self,
        prefix: &str,
        number: i64,
    ) -> Result<Option<(i64, Artifact)>> {
        let select = select_artifacts!("WHERE shelf = $1 AND id > $2 ORDER BY id LIMIT 1");
        self.optional(select.bind(prefix).bind(number), |row| Ok((row.0, artifact_of(row)?))).await
    }

    /// The longest unused first.
    pub async fn artifacts(&self) -> Result<Vec<Artifact>> {
        self.all(select_artifacts!("ORDER BY used_at, id"), artifact_of).await
    }

    pub async fn has_artifacts(&self) -> Result<bool> {
        Ok(select_artifacts!("LIMIT 1").fetch_optional(&self.pool).await.or_db()?.is_some())
    }

    /// Unless it has been replaced meanwhile.
    pub async fn forget_artifact(&self, artifact: &Artifact) -> Result<()> {
        let delete = query("DELETE FROM parcels WHERE name = $1 AND sha256 = $2");
        delete.bind(&artifact.name).bind(&artifact.sha256).run(&self.pool).await
    }

    /// Those under one prefix, or all.
    pub async fn forget_artifacts(&self, prefix: Option<&str>) -> Result<()> {
        let delete = query("DELETE FROM parcels WHERE shelf LIKE $1").bind(prefix.unwrap_or("%"));
        delete.run(&self.pool).await
    }
}
