//! Hands work to a request's builders and machines, and notices when they keep failing.

use rand::{Rng, RngExt};
use slowhound_agent::wire::{OTHER_STATE, STATE_BITS};
use slowhound_model::costs::Hints;
use slowhound_model::error::Error;
use slowhound_model::request::{
    Alert, Built, CheckKind, Decision, Facts, Failure, FailureKind, Goal, Kernel, Odds, Profiling,
    Purpose, Question, Request, States, Task, TaskEnd, Work,
};
use slowhound_model::text;
use slowhound_stats::CommitId;

use super::step::{Planned, Step, decide, start, wait};

/// How often the lab may fail at one thing before we stop trying.
pub const ATTEMPTS: usize = 3;

/// Counting slows a boot, and so many of a phase's pairs tell a move from the noise.
const COUNTED_PAIRS: usize = 3;

#[derive(Clone, Copy)]
pub struct Dispatch<'a> {
    pub request: &'a Request,
    pub facts: &'a Facts,
}

impl<'a> Dispatch<'a> {
    pub fn alert(self) -> Option<&'a Alert> {
        self.request.alert().filter(|_| !self.facts.has_compared_twice())
    }

    /// The request's own, or else those of the machine that scouts for it.
    pub fn hints_for(self, case: &str) -> Option<&'a Hints> {
        let own = self.facts.attribution_of_ends(self.request).into_iter().flat_map(|it| &it.hints);
        own.chain(&self.request.hints).find(|it| it.case == case)
    }

    /// The kernels that have given its metric, in its state.
    pub fn sampled_for(self, goal: &'a Goal) -> impl Iterator<Item = &'a Kernel> {
        let Goal { target, state, .. } = goal;
        let tasks = self.facts.tasks.iter();
        let own = tasks.filter(move |task| task.is_in_state(self.request, &target.case, *state));
        let boots = own.flat_map(|task| &task.boots);
        boots.filter(|it| it.value(&target.case, &target.metric).is_some()).map(|it| &it.kernel)
    }

    /// With one machine and one builder, a build and a boot never disturb each other.
    pub fn is_busy(self) -> bool {
        let slots = self.request.machines().count().max(self.request.builders);
        self.facts.open_tasks().count() >= slots + usize::from(self.builds_beside_a_lead())
    }

    pub fn builds_beside_a_lead(self) -> bool {
        self.request.builds_ahead && self.facts.goal().is_some_and(|it| it.1.is_lead)
    }

    pub fn free_builder(self) -> Option<usize> {
        let first = self.request.first_builder();
        (first..self.request.builders).chain(0..first).find(|&builder| self.is_idle(builder))
    }

    fn is_idle(self, builder: usize) -> bool {
        self.facts.open_tasks().all(|task| task.builder() != Some(builder))
    }

    /// The one that has done least. A machine that is down is left out; if all are, we halt.
    pub fn free_machine(self) -> Planned<usize> {
        let machines = 0..self.request.machines().count();
        let working: Vec<usize> =
            machines.filter(|&machine| self.outage(machine).is_none()).collect();
        if let (true, Some(error)) = (working.is_empty(), self.outage(0)) {
            return decide(self.facts.halt(error));
        }
        let tasks_of = |machine: usize| {
            self.facts.tasks.iter().filter(move |task| task.machine() == Some(machine))
        };
        let free = working.into_iter().filter(|&it| tasks_of(it).all(|task| task.end.is_some()));
        free.min_by_key(|&machine| tasks_of(machine).count()).map_or_else(wait, Ok)
    }

    /// Latest first.
    pub fn ended_on(self, machine: usize) -> impl Iterator<Item = &'a Task> {
        let latest_first = self.facts.recent_tasks().iter().rev();
        latest_first.filter(move |task| task.machine() == Some(machine) && task.end.is_some())
    }

    fn outage(self, machine: usize) -> Option<Error> {
        let loss = self.ended_on(machine).next().filter(|task| task.has_lost_machine());
        if let Some(error) = loss.and_then(Task::lab_fault).or(self.facts.absent.get(&machine)) {
            return Some(error.clone());
        }
        let mut faults = self.ended_on(machine).map_while(|task| self.fault_of_lab(task));
        let latest = faults.next()?;
        faults.nth(ATTEMPTS - 2).and(Some(latest))
    }

    /// A search's probe may fail through its own kernel, unless that is the good end.
    fn fault_of_lab(self, task: &Task) -> Option<Error> {
        let ends = match &self.request.question {
            Question::Breakage { .. } => None,
            _ => self.request.ends(),
        };
        let (Some(ends), Work::Boot { kernels, cases, .. }) = (ends, &task.work) else {
            return task.lab_fault().cloned();
        };
        match (&kernels[..], task.boots.first(), cases.first()) {
            ([probe], ..) if !probe.has_code_of(&ends.base) => None,
            ([good], Some(boot), Some(case)) => {
                let why = boot.trouble(case).unwrap_or_default();
                let target = &self.facts.goal()?.1.target;
                (target.case == *case && !task.gave_sample(target)).then(|| {
                    Error::lab(format!(
                        "{case} no longer runs on {good}, where it ran before: {why}"
                    ))
                })
            }
            _ => task.lab_fault().cloned(),
        }
    }

    pub fn boot<T>(
        self,
        phase: usize,
        kernels: Vec<Kernel>,
        cases: Vec<String>,
        odds: Option<Odds>,
        rng: &mut impl Rng,
    ) -> Planned<T> {
        let (machine, counts) = (self.free_machine()?, self.counts(phase));
        let mut seed: u32 = rng.random();
        if self.request.case_facts.values().any(|it| it.states == States::ByPair) {
            seed = match self.facts.goal().and_then(|(_, goal)| goal.state) {
                _ if self.varies_state(phase) => seed | OTHER_STATE,
                Some(state) => seed & !STATE_BITS | state,
                None => seed & !OTHER_STATE,
            };
        }
        start(Work::Boot { phase, kernels, cases, seed, machine, odds, counts })
    }

    /// Whether the plugin is to count in the phase's next task.
    fn counts(self, phase: usize) -> bool {
        let Self { request, facts } = self;
        let is_sound = |task: &&Task| {
            task.is_in(phase)
                && task.lab_fault().is_none()
                && task.boots.iter().all(|it| it.failure.is_none())
        };
        request.profiling == Profiling::Exact
            && match (&request.question, facts.decisions.get(phase)) {
                (Question::Measure { .. }, _) => true,
                (_, Some(Decision::Compare { experiment, .. })) => {
                    experiment.as_ref().is_none_or(|it| it.check == CheckKind::Pairs)
                        && facts.tasks.iter().filter(is_sound).count() < COUNTED_PAIRS
                }
                _ => false,
            }
    }

    /// The ends' first pair has the usual state, since a search needs their levels in it.
    fn varies_state(self, phase: usize) -> bool {
        let has_begun = |task: &Task| task.is_in(phase) && task.lab_fault().is_none();
        self.facts.is_over_states(phase)
            && (self.facts.goal().is_some() || self.facts.tasks.iter().any(has_begun))
    }

    /// Has the kernel built first. The result is its failure, if it does not build.
    pub fn obtain(self, kernel: &Kernel, purpose: Purpose) -> Planned<Option<Failure>> {
        let (Some(commit), facts) = (kernel.commit(), self.facts) else {
            return Ok(None);
        };
        let built_here = |task: &Task| task.builds(kernel) && task.end == Some(TaskEnd::Built);
        let will_do = |built: &Built| match purpose {
            Purpose::End => built.missing_options.is_empty(),
            Purpose::Probe => true,
            Purpose::Fresh => facts.tasks.iter().any(built_here),
        };
        if facts.open_tasks().any(|task| task.builds(kernel)) {
            return wait();
        }
        if facts.built(kernel).is_some_and(will_do) {
            return Ok(None);
        }
        // A failure at an end, or of a commit that has built before, has to happen twice.
        let (failures, layout) = (facts.build_failures(kernel), kernel.layout());
        if failures.len() > usize::from(purpose == Purpose::End || layout > 0) {
            let failure = failures[0].of(kernel, FailureKind::Build);
            let has_relinked = facts.built.values().any(|it| it.keys().any(|&layout| layout > 0));
            return match layout == 0 || has_relinked {
                true => Ok(Some(failure)),
                false => decide(facts.halt(layout_fails(&failure))),
            };
        }
        self.halt_after_faults(|task| task.builds(kernel))?;
        let Some(builder) = self.free_builder() else {
            return wait();
        };
        start(Work::Build { commit: commit.to_owned(), layout, purpose, builder })
    }

    /// Builds them side by side, where there are builders for that.
    pub fn obtain_all(self, kernels: &[Kernel], purpose: Purpose) -> Planned<Vec<Failure>> {
        let (mut failures, mut is_waiting) = (Vec::new(), false);
        for kernel in kernels {
            match self.obtain(kernel, purpose) {
                Err(step) if *step == Step::Wait => is_waiting = true,
                obtained => failures.extend(obtained?),
            }
        }
        if is_waiting { wait() } else { Ok(failures) }
    }

    /// We cannot see the tools behind a lab's own build command. If they have changed, a cached
    /// kernel differs from a new one through no fault of any commit.
    pub fn purpose_for_evidence(self) -> Purpose {
        match &self.request.build {
            Some(build) if build.compiler.is_none() => Purpose::Fresh,
            _ => Purpose::Probe,
        }
    }

    /// The commit in each layout that this request has not booted yet.
    pub fn unused_layouts(self, commit: &'a CommitId) -> impl Iterator<Item = Kernel> {
        let booted = self.facts.tasks.iter().filter(|task| task.lab_fault().is_none());
        let own = booted.flat_map(Task::kernels).filter(|kernel| kernel.commit() == Some(commit));
        let next = own.map(|kernel| kernel.layout() + 1).max();
        (next.unwrap_or(0)..).map(|layout| Kernel::of(commit, layout))
    }

    /// Has the first builder do this once, and gives its result.
    pub fn result_of(self, work: Work) -> Planned<&'a TaskEnd> {
        let mut attempts = self.facts.tasks.iter().rev().filter(|task| task.work == work);
        if let Some(task) = attempts.next().filter(|task| task.lab_fault().is_none()) {
            return task.end.as_ref().map_or_else(wait, Ok);
        }
        self.halt_after_faults(|task| task.work == work)?;
        if self.is_idle(0) { start(work) } else { wait() }
    }

    pub fn halt_after_faults(self, at: impl Fn(&Task) -> bool) -> Planned<()> {
        let latest_first = self.facts.recent_tasks().iter().rev().filter(|task| at(task));
        let faults: Vec<&Error> = latest_first.map_while(Task::lab_fault).collect();
        if faults.len() < ATTEMPTS { Ok(()) } else { decide(self.facts.halt(faults[0].clone())) }
    }
}

fn layout_fails(Failure { kernel, summary, excerpt, log, .. }: &Failure) -> Error {
    Error::lab(format!("{kernel} does not build: {summary}\n{}", text::indent(excerpt)))
        .hint(format_args!("the whole log is {log}; `layouts: false` under `build` does without"))
}
