//! The watched trees: polls them, and carries out what `triage` plans for their tickets and findings.

mod advance;
mod backfill;
mod dispatcher;
mod due;
mod follow;
mod health;
mod holders;
mod holds;
mod poll;
mod summaries;
mod trouble;

pub use advance::first_request;
pub use backfill::{Backfill, file_backfill};
pub use dispatcher::{Dispatcher, Round, Show};
pub use follow::catch_up;
pub use health::{file_due_checks, quarantines};
pub use holders::heads_in;
pub use poll::{fetch_if_stale, is_own_release, poll};
pub use summaries::write_due_summaries;
