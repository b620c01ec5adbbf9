//! Turns findings and results into reports, summaries and charts. It does no I/O.

pub mod analysis;
pub mod differences;
pub mod document;
pub mod letter;
pub mod summary;
