//! The types that all other crates share, and the readers of jobs, suites and mail. It does no I/O.

pub mod account;
pub mod bundle;
pub mod costs;
pub mod digest;
pub mod error;
pub mod finding;
pub mod health;
pub mod id;
pub mod job;
pub mod limit;
pub mod message;
pub mod notice;
pub mod refs;
pub mod request;
pub mod results;
pub mod setup;
pub mod submission;
pub mod suite;
pub mod text;
pub mod ticket;
pub mod variation;
pub mod yaml;

#[cfg(any(test, feature = "testing"))]
pub mod samples;

pub use slowhound_arch as arch;
