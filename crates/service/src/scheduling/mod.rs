//! From what is asked to tasks on the queue, and from their results to findings.

mod case_facts;
mod complete;
mod draft;
mod facts;
mod narration;
mod scheduler;
mod template;
mod triager;

pub use draft::{Draft, DraftOptions, Drafter};
pub use facts::facts_of;
pub use narration::{of_check, request_log};
pub use scheduler::{Progress, Scheduler, right_to_plan};
pub use slowhound_planner::ladder::{Located, Step, next_rung, search as search_ladder};
pub use slowhound_planner::plan::answer_so_far;
pub use triager::{FindingsCache, Triager};
