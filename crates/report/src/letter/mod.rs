//! What people read: a finding's report, the answer to a submission, and short notices.

mod advice;
mod cache_lines;
mod context;
mod evidence;
mod explanation;
mod notice;
mod report;
mod reproducer;
mod rerun;
mod retest;
mod review;
mod tested;
mod view;

pub use advice::{reproduction, tells_regzbot, what_to_run};
pub use cache_lines::sharing_text;
pub use context::{BundlePlace, ReportContext, Tip};
pub use explanation::{explanation_text, operation_text};
pub use notice::Letter;
pub use report::{body, label_of, subject};
pub use reproducer::{reproducer, reproducer_of};
pub use rerun::rerun;
pub use retest::retest;
pub use review::{in_words, junit, markdown, review};
pub use tested::Tested;
pub use view::{FindingView, view_of};

#[cfg(test)]
mod tests;
