//! Jobs, and the cases that they expand to.

mod expand;

use serde::{Deserialize, Serialize};

pub use expand::expand;

use crate::error::{Error, Result};
use crate::suite::{self, Invocation, Params};

/// One suite with fixed parameters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Case {
    pub name: String,
    pub suite: String,
    pub params: Params,
}

impl Case {
    /// Named as LKP names it: the values in the order of their keys, each cut to 31 characters.
    pub fn new(suite: &str, params: Params) -> Self {
        let tame =
            |c: char| if c.is_ascii_alphanumeric() || "-+=:.%".contains(c) { c } else { '_' };
        let part = |value: &String| value.chars().take(31).map(tame).collect::<String>();
        let values: Vec<String> = params.0.values().map(part).collect();
        let values = if values.is_empty() { "defaults".to_owned() } else { values.join("-") };
        Self { name: format!("{suite}-{values}"), suite: suite.to_owned(), params }
    }

    pub fn invocations(&self, nr_cpu: u64) -> Result<Vec<Invocation>> {
        (suite::find(&self.suite)?.invocations)(&self.params, nr_cpu)
            .map_err(|problem| Error::input(format!("case {}: {problem}", self.name)))
    }
}
