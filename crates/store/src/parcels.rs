//! What the object store holds. An object counts only once it has a row here.

use std::collections::BTreeSet;

use slowhound_model::error::Result;
use slowhound_os::clock::now;
use sqlx::{AnyConnection, query, query_as, query_scalar};

use crate::{Queried, Store};

/// A directory of the lab's state, or some commits, as one object.
#[derive(Clone, Debug, PartialEq)]
pub struct Parcel {
    /// A directory's path under `state/`.
    pub name: String,
    pub sha256: String,
    pub bytes: i64,
}

impl Parcel {
    /// The directory that it lies in.
    pub fn shelf(&self) -> &str {
        self.name.rsplit_once('/').map_or("", |it| it.0)
    }
}

type Columns = (i64, String, String, i64);

macro_rules! select_parcels {
    ($rest:literal) => {
        query_as::<_, Columns>(concat!("SELECT id, name, sha256, bytes FROM parcels ", $rest))
    };
}

fn numbered((id, name, sha256, bytes): Columns) -> (i64, Parcel) {
    (id, Parcel { name, sha256, bytes })
}

/// It takes the place of one with the same name.
pub(super) async fn add_parcel(connection: &mut AnyConnection, parcel: &Parcel) -> Result<()> {
    let insert = query(
        "INSERT INTO parcels (name, shelf, sha256, bytes, used_at) VALUES ($1, $2, $3, $4, $5) \
         ON CONFLICT (name) DO UPDATE SET sha256 = $3, bytes = $4, used_at = $5",
    );
    let insert = insert.bind(&parcel.name).bind(parcel.shelf()).bind(&parcel.sha256);
    Ok(insert.bind(parcel.bytes).bind(now()).execute(connection).await.map(drop).or_db()?)
}

impl Store {
    pub async fn add_parcel(&self, parcel: &Parcel) -> Result<()> {
        add_parcel(&mut *self.pool.acquire().await.or_db()?, parcel).await
    }

    pub async fn parcel(&self, name: &str) -> Result<Option<Parcel>> {
        let row = select_parcels!("WHERE name = $1")
            .bind(name)
            .fetch_optional(&self.pool)
            .await
            .or_db()?;
        Ok(row.map(|row| numbered(row).1))
    }

    pub async fn note_use_of(&self, parcel: &Parcel) -> Result<()> {
        let update = query("UPDATE parcels SET used_at = $2 WHERE name = $1");
        Ok(update.bind(&parcel.name).bind(now()).execute(&self.pool).await.map(drop).or_db()?)
    }

    pub async fn names_on(&self, shelf: &str) -> Result<BTreeSet<String>> {
        let select = query_scalar("SELECT name FROM parcels WHERE shelf = $1").bind(shelf);
        Ok(select.fetch_all(&self.pool).await.or_db()?.into_iter().collect())
    }

    /// With its number, which grows in the order in which they were added.
    pub async fn parcel_after(&self, shelf: &str, number: i64) -> Result<Option<(i64, Parcel)>> {
        let select = select_parcels!("WHERE shelf = $1 AND id > $2 ORDER BY id LIMIT 1");
        Ok(select.bind(shelf).bind(number).fetch_optional(&self.pool).await.or_db()?.map(numbered))
    }

    /// The longest unused first.
    pub async fn parcels(&self) -> Result<Vec<Parcel>> {
        let rows = select_parcels!("ORDER BY used_at, id").fetch_all(&self.pool).await.or_db()?;
        Ok(rows.into_iter().map(|row| numbered(row).1).collect())
    }

    pub async fn has_parcels(&self) -> Result<bool> {
        Ok(select_parcels!("LIMIT 1").fetch_optional(&self.pool).await.or_db()?.is_some())
    }

    /// Unless it has been replaced meanwhile.
    pub async fn forget_parcel(&self, parcel: &Parcel) -> Result<()> {
        let delete = query("DELETE FROM parcels WHERE name = $1 AND sha256 = $2");
        Ok(delete
            .bind(&parcel.name)
            .bind(&parcel.sha256)
            .execute(&self.pool)
            .await
            .map(drop)
            .or_db()?)
    }

    /// Those on one shelf, or all.
    pub async fn forget_parcels(&self, shelf: Option<&str>) -> Result<()> {
        let delete = query("DELETE FROM parcels WHERE shelf LIKE $1").bind(shelf.unwrap_or("%"));
        Ok(delete.execute(&self.pool).await.map(drop).or_db()?)
    }
}
