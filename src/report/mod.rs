//! What people read: a finding, and its report.

mod finding;
mod letter;

pub use finding::{CommitInfo, Finding, MOST_DESCRIBED};
pub use letter::{body, subject, what_to_run};

#[cfg(test)]
mod tests;
