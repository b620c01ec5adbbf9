//! Takes tasks off the queue, and builds and boots kernels for them.

mod attribute;
mod boot;
mod build;
mod command;
mod coverage;
mod parts;
mod profile;
mod runner;
mod task;
mod testbed;
mod worker;

pub use attribute::attribute;
pub use command::CommandRunner;
pub use worker::{Worker, WorkerPool};
