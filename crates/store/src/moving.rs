//! Copies a database between SQLite and PostgreSQL, with every id as it was.

use std::path::Path;

use futures::TryStreamExt;
use slowhound_model::error::{Error, Result};
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, AssertSqlSafe, Row, query, query_as, query_scalar};

use crate::{Database, MIGRATIONS, Queried, Statement, Store};

/// Of one statement. SQLite takes 32,766 values.
const MAX_VALUES: usize = 10_000;
const MAX_BYTES: usize = 16 << 20;

enum Value {
    Whole(Option<i64>),
    Real(Option<f64>),
    Text(Option<String>),
}

/// Each comes after those that it refers to. The queue is not among them: the planner fills it again.
fn tables() -> impl Iterator<Item = &'static str> {
    let lines = MIGRATIONS.iter().flat_map(|(_, sql)| sql.lines());
    lines.filter_map(|line| line.strip_prefix("CREATE TABLE ")?.split(' ').next())
}

async fn count(connection: &mut AnyConnection, table: &str) -> Result<i64> {
    let select = query_scalar(AssertSqlSafe(format!("SELECT COUNT(*) FROM {table}")));
    select.fetch_one(connection).await.or_db()
}

impl Store {
    /// Into a new SQLite file, as it was at one moment. Others may write meanwhile.
    pub async fn copy_into(&self, file: &Path) -> Result<()> {
        if let Database::Sqlite(_) = self.database {
            let copy = query("VACUUM INTO $1").bind(file.to_string_lossy().into_owned());
            return copy.run(&self.pool).await;
        }
        let target = Self::open(&Database::Sqlite(file.to_owned())).await?;
        let copied = self.copy_to(&target).await;
        target.pool.close().await;
        copied.map(drop)
    }

    /// All or nothing, into the other engine. Nobody writes to SQLite meanwhile. Returns each table's rows.
    pub async fn copy_to(&self, target: &Self) -> Result<Vec<(&'static str, i64)>> {
        let is_from_sqlite = matches!(self.database, Database::Sqlite(_));
        let begin_snapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
        let mut from = match is_from_sqlite {
            true => self.begin_write().await?,
            false => self.pool.begin_with(begin_snapshot).await.or_db()?,
        };
        let mut to = target.begin_write().await?;
        for table in tables() {
            if count(&mut to, table).await? > 0 {
                let name = target.database.describe();
                let error = Error::input(format!("the database {name} holds a lab already"));
                return Err(error.hint("give an empty one; nothing was changed"));
            }
        }
        let mut counts = Vec::new();
        for table in tables() {
            let sqlite = if is_from_sqlite { &mut *from } else { &mut *to };
            let select = query_as("SELECT name, type FROM pragma_table_info($1) ORDER BY cid");
            let columns = select.bind(table).fetch_all(sqlite).await.or_db()?;
            copy_table(&mut from, &mut to, table, &columns).await?;
            if is_from_sqlite && columns.iter().any(|it| it.0 == "id") {
                let next = format!(
                    "SELECT setval(pg_get_serial_sequence('{table}', 'id'), MAX(id)) FROM {table}"
                );
                query(AssertSqlSafe(next)).run(&mut *to).await?;
            }
            let (rows, copied) = (count(&mut from, table).await?, count(&mut to, table).await?);
            if rows != copied {
                return Err(Error::lab(format!("{copied} of the {rows} rows of {table} arrived")));
            }
            counts.push((table, rows));
        }
        to.commit().await.or_db()?;
        Ok(counts)
    }
}

/// `columns` has their names and types.
async fn copy_table(
    from: &mut AnyConnection,
    to: &mut AnyConnection,
    table: &str,
    columns: &[(String, String)],
) -> Result<()> {
    let names = columns.iter().map(|it| &*it.0).collect::<Vec<_>>().join(", ");
    let mut rows = query(AssertSqlSafe(format!("SELECT {names} FROM {table}"))).fetch(from);
    let (into, mut values, mut bytes) = (format!("{table} ({names})"), Vec::new(), 0);
    while let Some(row) = rows.try_next().await.or_db()? {
        for (place, (_, kind)) in columns.iter().enumerate() {
            let value = value_of(&row, place, kind)?;
            bytes += if let Value::Text(Some(text)) = &value { text.len() } else { 0 };
            values.push(value);
        }
        if values.len() > MAX_VALUES || bytes > MAX_BYTES {
            insert(to, &into, columns.len(), std::mem::take(&mut values)).await?;
            bytes = 0;
        }
    }
    if values.is_empty() { Ok(()) } else { insert(to, &into, columns.len(), values).await }
}

fn value_of(row: &AnyRow, place: usize, kind: &str) -> Result<Value> {
    Ok(match kind {
        "INTEGER" | "BIGINT" => Value::Whole(row.try_get(place).or_db()?),
        "DOUBLE PRECISION" => Value::Real(row.try_get(place).or_db()?),
        // PostgreSQL's text cannot hold a NUL.
        _ => Value::Text(
            row.try_get::<Option<String>, _>(place).or_db()?.map(|it| it.replace('\0', "\u{fffd}")),
        ),
    })
}

async fn insert(
    to: &mut AnyConnection,
    into: &str,
    width: usize,
    values: Vec<Value>,
) -> Result<()> {
    let places: Vec<String> = (1..=values.len()).map(|number| format!("${number}")).collect();
    let rows: Vec<String> =
        places.chunks(width).map(|row| format!("({})", row.join(", "))).collect();
    let mut insert = query(AssertSqlSafe(format!("INSERT INTO {into} VALUES {}", rows.join(", "))));
    for value in values {
        insert = match value {
            Value::Whole(value) => insert.bind(value),
            Value::Real(value) => insert.bind(value),
            Value::Text(value) => insert.bind(value),
        };
    }
    insert.persistent(false).run(to).await
}
