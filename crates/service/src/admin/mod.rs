//! What the lab's owner does to it: cancelling, rulings, backups and garbage collection.

mod backup;
mod cancel;
mod findings;
mod gc;
mod machines;
mod migrate;
mod needs;

use slowhound_runner::git::Mirror;
use slowhound_store::{Leases, Store};

pub use backup::Restored;
pub use cancel::Cancelled;
pub use findings::NO_REASON;
pub use gc::GC_EVERY;

use crate::artifacts::Artifacts;
use crate::lab::Lab;

#[derive(Clone, Copy)]
pub struct Admin<'a> {
    pub(crate) lab: &'a Lab,
    pub(crate) store: &'a Store,
    pub(crate) mirror: &'a Mirror,
    pub(crate) leases: &'a Leases,
    pub(crate) artifacts: Artifacts<'a>,
}
