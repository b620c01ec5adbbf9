//! What a worker needs to carry out one task.

use slowhound_runner::git::Mirror;
use slowhound_store::Store;

use crate::artifacts::Artifacts;
use crate::inventory::Inventory;
use crate::lab::Lab;
use crate::notify::Notifier;

#[derive(Clone, Copy)]
pub struct TaskRunner<'a> {
    pub(crate) lab: &'a Lab,
    pub(crate) store: &'a Store,
    pub(crate) mirror: &'a Mirror,
    pub(crate) artifacts: Artifacts<'a>,
    pub(crate) inventory: Inventory<'a>,
    pub(crate) notifier: Notifier<'a>,
}
