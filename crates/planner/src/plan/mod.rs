//! The planner: a function from a request and its stored facts to the next step.
//!
//! What it remembers between steps only saves time, so a restart resumes by itself. Its decisions
//! form a log, and the last one says what is going on:
//!
//! ```text
//! Compare -> Judge -+-> Finish
//!                   +-> Search -+-> GiveUp -> ...
//!                               +-> Nominate -> (Compare -> Judge)* -> Blame, Excuse or Clear -> ...
//! ```
//!
//! The search for a breakage is `Accuse -> Convict -> Finish`, and may finish at any point.

mod agenda;
mod ahead;
mod answer;
mod belief;
mod breakage;
mod brief;
mod build_times;
mod causes;
mod change;
mod crashes;
mod dispatch;
mod experiment;
mod gate;
mod lasting;
mod leads;
mod measure;
mod narrowing;
mod outlook;
mod pairs;
mod profiling;
mod search;
mod step;
mod strata;
mod tally;
mod testability;
mod verification;

use rand::Rng;
use slowhound_model::request::{Decision, Facts, Question, Request, TaskEnd};

pub use answer::{answer_of, answer_so_far};
pub use change::{is_put_down_to_layout, losses_without_culprit};
pub use outlook::Outlook;
pub use step::Step;

use belief::Memory;
use dispatch::Dispatch;
use step::{Planned, start, wait};
use tally::Phase;
use verification::Verification;

pub struct Planner<'a> {
    request: &'a Request,
    memory: Memory,
}

impl<'a> Planner<'a> {
    pub fn new(request: &'a Request) -> Self {
        Self { request, memory: Memory::default() }
    }

    pub fn next_step(&mut self, facts: &Facts, rng: &mut impl Rng) -> Step {
        let dispatch = Dispatch { request: self.request, facts };
        if dispatch.is_busy() {
            return ahead::next(dispatch, &mut self.memory).map_or(Step::Wait, Step::Start);
        }
        match self.decision(dispatch, rng).map_or_else(|step| *step, Step::Decide) {
            Step::Decide(Decision::Finish | Decision::Halt { .. } | Decision::Abandon { .. })
                if facts.open_tasks().next().is_some() =>
            {
                Step::Wait
            }
            // The machine that it scouts for can do without it, and should not wait for a repair.
            Step::Decide(Decision::Halt { .. } | Decision::Abandon { .. })
                if self.request.scouts_for.is_some() =>
            {
                Step::Decide(Decision::Finish)
            }
            Step::Decide(Decision::Finish) if let Some(work) = profiling::next(dispatch) => {
                Step::Start(work)
            }
            // A culprit is reported before the next search, and its report has its profile.
            Step::Decide(Decision::Search { .. } | Decision::Compare { experiment: None, .. })
                if facts.open_tasks().any(|task| profiling::is_own(&task.work)) =>
            {
                Step::Wait
            }
            Step::Decide(Decision::Search { .. } | Decision::Compare { experiment: None, .. })
                if facts.goal().is_none()
                    && let Some(work) = profiling::next(dispatch) =>
            {
                Step::Start(work)
            }
            Step::Wait if let Some(work) = leads::revert_ahead(dispatch) => Step::Start(work),
            step => step,
        }
    }

    pub fn outlook(&mut self, facts: &Facts) -> Outlook {
        Outlook::of(Dispatch { request: self.request, facts }, &mut self.memory)
    }

    fn decision(&mut self, dispatch: Dispatch, rng: &mut impl Rng) -> Planned<Decision> {
        for task in dispatch.facts.recent_tasks() {
            if let Some(TaskEnd::Refused { error }) = &task.end {
                return Ok(Decision::Abandon { error: error.clone() });
            }
        }
        match (dispatch.facts.latest_decision(), &self.request.question) {
            (_, Question::Breakage { .. }) if dispatch.facts.open_tasks().next().is_some() => {
                wait()
            }
            (_, Question::Breakage { ends, graph, failure }) => {
                breakage::next(dispatch, (ends, graph, failure), rng)
            }
            (None, Question::Measure { kernel, boots }) => {
                measure::measure(dispatch, kernel, *boots, rng)
            }
            (None, Question::Compare { ends } | Question::Bisect { ends, .. }) => {
                Ok(Decision::Compare { ends: ends.clone(), experiment: None })
            }
            (Some((phase, Decision::Compare { ends, experiment })), _) => {
                let phase = Phase { number: phase, ends, experiment: experiment.as_ref() };
                pairs::compare(dispatch, phase, &mut self.memory, rng)
            }
            (Some((phase, Decision::Search { goal })), _)
                if let Some(branch) = goal.within.as_ref().filter(|_| goal.is_lead) =>
            {
                leads::nominate(dispatch, (phase, goal, branch), &mut self.memory, rng)
            }
            (Some((phase, Decision::Search { .. })), _) => {
                search::search(dispatch, phase, &mut self.memory, rng)
            }
            (Some(_), Question::Bisect { graph, scope, .. }) => {
                match Verification::open(dispatch) {
                    Some(verification) => verification.proceed(),
                    None if dispatch.facts.open_tasks().any(|it| profiling::is_own(&it.work)) => {
                        wait()
                    }
                    None if let Some(work) = profiling::of_ends(dispatch) => start(work),
                    None => Ok(match agenda::next(dispatch, graph, *scope) {
                        Decision::Finish => agenda::sequel(dispatch).unwrap_or(Decision::Finish),
                        decision => decision,
                    }),
                }
            }
            (Some(_), _) => Ok(Decision::Finish),
        }
    }
}

#[cfg(any(test, feature = "testing"))]
pub mod simulation;
#[cfg(test)]
mod tests;
