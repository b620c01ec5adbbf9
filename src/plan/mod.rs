//! The planner: a function from a request and its stored facts to the next step.
//!
//! It holds no state, so a restart resumes by itself. Its decisions form a log, and the last
//! one says what is going on:
//!
//! ```text
//! Compare -> Judge -+-> Finish
//!                   +-> Search -> Nominate -> Compare -> Judge -> Blame, Clear or Undo -> ...
//! ```

mod answer;
mod blame;
mod decision;
mod evidence;
mod facts;
mod measure;
mod outlook;
mod pairs;
mod remainder;
mod request;
mod search;

use rand::Rng;

pub use answer::{Answer, Outcome};
pub use decision::{
    Comparison, Culprit, Decision, Failure, Gap, Level, MetricResult, Suspect, Target,
};
pub use facts::{
    Boot, Built, Facts, FailureKind, KernelFailure, Purpose, Run, Task, TaskEnd, Work,
};
pub use outlook::{Outlook, outlook};
pub use request::{
    BuildFacts, Ends, Kernel, Limits, MachineFacts, Origin, Question, Request, Scope,
};

#[derive(Debug, PartialEq)]
pub enum Step {
    Decide(Decision),
    Start(Work),
    /// A task is under way.
    Wait,
}

pub fn next_step(request: &Request, facts: &Facts, rng: &mut impl Rng) -> Step {
    if facts.open_task().is_some() {
        return Step::Wait;
    }
    if let Some(TaskEnd::Refused { error }) = facts.tasks.last().and_then(|task| task.end.as_ref())
    {
        return Step::Decide(Decision::Abandon { error: error.clone() });
    }
    let decided = match (facts.latest_decision(), &request.question) {
        (None, Question::Measure { kernel, boots }) => {
            measure::measure(request, facts, kernel, *boots, rng)
        }
        (None, Question::Compare { ends } | Question::Bisect { ends, .. }) => {
            Ok(Decision::Compare { ends: ends.clone(), target: None })
        }
        (Some((phase, Decision::Compare { ends, target })), _) => {
            pairs::compare(request, facts, phase, ends, target.as_ref(), rng)
        }
        (Some((phase, Decision::Search { target })), Question::Bisect { graph, ends, .. }) => {
            search::search(request, facts, phase, graph, ends, target, rng)
        }
        (Some(_), Question::Bisect { graph, scope, .. }) => {
            Ok(blame::proceed(facts, graph, *scope, request.limits.min_effect_pct))
        }
        (Some(_), _) => Ok(Decision::Finish),
    };
    decided.map_or_else(|step| *step, Step::Decide)
}

/// A phase's decision, or the step that has to come first.
type Planned<T> = Result<T, Box<Step>>;

fn start<T>(work: Work) -> Planned<T> {
    Err(Box::new(Step::Start(work)))
}

#[cfg(test)]
pub mod samples;
#[cfg(test)]
mod tests;
