//! Jobs, and the cases that they expand to.

mod expand;
mod include;
mod keys;
mod layers;
mod matrix;
mod overrides;
mod procedure;
mod schema;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use expand::{NO_SUITE, expand};
pub(crate) use keys::alias_of;
pub use overrides::Override;
pub use procedure::Procedure;
pub use schema::schema;

use crate::suite::Params;

pub struct Job {
    pub cases: Vec<Case>,
    /// Keys that change nothing in what is measured, and that slowhound passes over.
    pub notes: Vec<String>,
}

/// One suite with fixed parameters.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
pub struct Case {
    pub name: String,
    pub suite: String,
    #[schema(value_type = BTreeMap<String, String>)]
    pub params: Params,
    /// How the machine is set up for it. A key that has no value of its own has an empty one.
    #[schema(value_type = BTreeMap<String, String>)]
    pub setup: Params,
    /// The `need_*` filters.
    pub needs: BTreeMap<String, Vec<String>>,
    /// Why no machine can run it as the job means it.
    pub obstacles: Vec<String>,
}

#[cfg(test)]
mod tests;
