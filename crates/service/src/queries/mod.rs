//! Questions about the whole lab: its workload, its releases, and who may know of what.

mod cycle;
mod disclosure;
mod estimate;
mod plan;
mod results;
mod summary;
mod workload;

use slowhound_runner::git::Mirror;
use slowhound_store::{Leases, Store};

pub use disclosure::Audience;
pub use estimate::{Basis, Estimate, is_time_bound};
pub use plan::{Demand, Plan, Total};
pub use results::{Stored, order_kernels};
pub use workload::{Entry, MachineLoad, QueueState, Workload, right_to_poll};

use crate::artifacts::Artifacts;
use crate::inventory::Inventory;
use crate::lab::Lab;

#[derive(Clone, Copy)]
pub struct Queries<'a> {
    pub(crate) lab: &'a Lab,
    pub(crate) store: &'a Store,
    pub(crate) mirror: &'a Mirror,
    pub(crate) leases: &'a Leases,
    pub(crate) artifacts: Artifacts<'a>,
    pub(crate) inventory: Inventory<'a>,
}
