//! Runs the planner for watching: it gets the facts that that asks for, and does what it wants done.

mod actions;
mod blueprint;
mod lookup;
mod publish;

use std::sync::{Arc, Mutex};

use slowhound_model::finding::StoredFinding;
use slowhound_runner::git::Mirror;
use slowhound_store::Store;

use super::draft::Drafter;
use crate::artifacts::Artifacts;
use crate::inventory::Inventory;
use crate::lab::Lab;
use crate::notify::Notifier;

#[derive(Clone, Copy)]
pub struct Triager<'a> {
    pub(crate) lab: &'a Lab,
    pub(crate) store: &'a Store,
    pub(crate) mirror: &'a Mirror,
    pub(crate) findings: &'a Mutex<FindingsCache>,
    pub(crate) artifacts: Artifacts<'a>,
    pub(crate) inventory: Inventory<'a>,
    pub(crate) drafter: Drafter<'a>,
    pub(crate) notifier: Notifier<'a>,
}

/// With the number of events and the day for which they were read.
pub type FindingsCache = Option<((i64, i64), Arc<Vec<StoredFinding>>)>;
