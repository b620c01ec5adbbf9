//! Takes tasks off the queue, and builds and boots kernels for them.

mod boot;
mod build;
mod command;
mod profile;
mod runner;
mod task;
mod testbed;
mod worker;

pub use command::CommandRunner;
pub use worker::{Worker, WorkerPool};
