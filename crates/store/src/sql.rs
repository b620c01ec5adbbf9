//! Running a query, and the forms in which values are kept in its columns.

use futures::future::{BoxFuture, FutureExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use slowhound_model::error::{Context, Result};
use sqlx::any::AnyArguments;
use sqlx::query::QueryAs;
use sqlx::{Any, Execute, Executor};

pub type Select<'q, R> = QueryAs<'q, Any, R, AnyArguments>;

/// A database's failure is the lab's.
pub trait Queried<T> {
    fn or_db(self) -> Result<T>;
}

impl<T> Queried<T> for sqlx::Result<T> {
    fn or_db(self) -> Result<T> {
        self.or_lab("the database failed")
    }
}

pub trait Statement<'q>: Execute<'q, Any> + 'q {
    /// For one whose rows are of no interest, nor how many it changes.
    fn run(self, on: impl Executor<'q, Database = Any>) -> BoxFuture<'q, Result<()>> {
        on.execute(self).map(|done| done.map(drop).or_db()).boxed()
    }
}

impl<'q, Q: Execute<'q, Any> + 'q> Statement<'q> for Q {}

pub fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).or_lab("cannot store a value")
}

pub fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).or_lab("the database holds a value that cannot be read")
}

/// Of a row whose one column is JSON.
pub fn body_of<T: DeserializeOwned>((body,): (String,)) -> Result<T> {
    from_json(&body)
}

/// An enumeration's variant, from the bare word that JSON would quote.
pub fn from_word<T: DeserializeOwned>(word: &str) -> Result<T> {
    from_json(&format!("\"{word}\""))
}
