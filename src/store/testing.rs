//! Runs one test body on both engines.

#[path = "../../tests/cli/support/postgres.rs"]
mod postgres;

use tempfile::TempDir;

pub use postgres::Cluster;

use super::{Database, Store};

pub enum Engine {
    Sqlite(TempDir),
    Postgres(Cluster),
}

impl Engine {
    pub fn database(&self) -> Database {
        match self {
            // A name that would break a URL.
            Self::Sqlite(directory) => Database::Sqlite(directory.path().join("a b?c#%20.db")),
            Self::Postgres(cluster) => Database::Postgres(cluster.url()),
        }
    }

    pub async fn store(&self) -> Store {
        Store::open(&self.database()).await.unwrap()
    }
}

/// For each `async fn name(engine: Engine)`, the tests `name::sqlite` and `name::postgres`.
macro_rules! on_both_engines {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            use crate::store::testing::{Cluster, Engine};

            #[tokio::test(flavor = "multi_thread")]
            async fn sqlite() {
                super::$name(Engine::Sqlite(tempfile::tempdir().unwrap())).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            async fn postgres() {
                super::$name(Engine::Postgres(Cluster::new())).await;
            }
        }
    )*};
}
pub(crate) use on_both_engines;
