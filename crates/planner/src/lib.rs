//! Decides the next step: `plan` for one request, and `triage` for the watched trees. It does no I/O.

pub mod ladder;
pub mod plan;
pub mod screen;
pub mod triage;
