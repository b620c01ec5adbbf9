//! What people read: a finding, and its report.

mod explanation;
mod finding;
mod letter;

pub use explanation::{Explanation, Monitored};
pub use finding::{CommitInfo, Finding, MOST_DESCRIBED};
pub use letter::{body, subject, what_to_run};

#[cfg(test)]
mod tests;
