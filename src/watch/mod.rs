//! The watched trees: polls them, gives each ticket its turn, and follows the findings.

mod advance;
mod backfill;
mod dispatcher;
mod follow;
mod health;
mod holds;
mod poll;
mod summaries;
mod trouble;
mod turn;

pub use advance::first_request;
pub use backfill::{Backfill, file_backfill};
pub use dispatcher::{Dispatcher, Round, Show};
pub use follow::catch_up;
pub use health::{file_due_checks, quarantines};
pub use poll::{fetch_if_stale, poll};
pub use summaries::write_due_summaries;
