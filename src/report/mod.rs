//! What people read: a finding, and its report.

mod explanation;
mod finding;
mod letter;
mod notice;
mod prose;

pub use explanation::{Explanation, Monitored};
pub use finding::{CommitInfo, Finding, Kind, MOST_DESCRIBED, Shown};
pub use letter::{body, subject, what_to_run};
pub use notice::Letter;

#[cfg(test)]
mod tests;
