//! What the planner does next.

use slowhound_model::request::{Decision, Work};

#[derive(Debug, PartialEq)]
pub enum Step {
    Decide(Decision),
    Start(Work),
    /// Until a task ends.
    Wait,
}

/// A phase's decision, or the step that has to come first.
pub(super) type Planned<T> = Result<T, Box<Step>>;

pub(super) fn start<T>(work: Work) -> Planned<T> {
    Err(Box::new(Step::Start(work)))
}

pub(super) fn decide<T>(decision: Decision) -> Planned<T> {
    Err(Box::new(Step::Decide(decision)))
}

pub(super) fn wait<T>() -> Planned<T> {
    Err(Box::new(Step::Wait))
}
