//! Where a kernel spends its time in a case.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::kernel::Kernel;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Profiling {
    Off,
    /// With `/proc/profile` where perf events do not work.
    Perf,
    Ticks,
    /// The emulator's plugin counts in the request's own boots.
    Exact,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub kernel: Kernel,
    pub case: String,
    /// What took the samples, or why there are none.
    pub source: String,
    pub samples: u64,
    /// The busiest first.
    pub functions: Vec<Function>,
    pub counters: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    pub samples: u64,
    /// The commonest chain, nearest first.
    pub callers: Vec<String>,
}
