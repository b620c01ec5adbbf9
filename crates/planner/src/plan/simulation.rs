//! Runs the real planner against a made-up lab, on a clock of its own.

use rand::Rng;
use slowhound_model::error::Error;
use slowhound_model::id::TaskId;
use slowhound_model::request::{
    Boot, Branch, Built, Decision, Facts, Request, Suspect, Task, TaskEnd, Work,
};
use slowhound_stats::CommitId;
use slowhound_stats::bisect::Graph;

use super::Planner;
use super::step::Step;

/// What a task comes to, and the time that it takes.
type Performed = (TaskEnd, Vec<Boot>, f64);

pub trait World {
    /// `number` counts the tasks before it.
    fn perform(&mut self, number: usize, work: &Work) -> Performed;

    /// Called whenever the planner has taken a step.
    fn watch(&mut self, _planner: &mut Planner, _facts: &Facts, _now: f64) {}
}

/// What git would say that the suspect merges.
pub fn branches_of(graph: &Graph, suspect: &Suspect) -> Vec<Branch> {
    let first = graph.find(&suspect.bases[0]).unwrap();
    let branch = |head: &CommitId| {
        let own = graph.find(head).unwrap();
        let fork = graph.contained_in(own).flatten().filter(|&it| graph.contains(first, it)).max();
        // The forks' own history is not in the graph, but all lie before the good end.
        let fork = fork.or(graph.fork_of(own)).filter(|&fork| fork != own)?;
        Some(Branch { fork: graph.hash(fork).to_owned(), head: head.clone() })
    };
    suspect.bases[1..].iter().filter_map(branch).collect()
}

/// Until the request finishes, halts or is abandoned. Gives the time that has passed.
pub fn simulate(
    request: &Request,
    facts: &mut Facts,
    world: &mut impl World,
    rng: &mut impl Rng,
) -> Result<f64, Error> {
    let (mut planner, mut now) = (Planner::new(request), 0.0);
    // Each with the time at which it ends, and its number.
    let mut running: Vec<(f64, usize, Performed)> = Vec::new();
    for _ in 0..100_000 {
        match planner.next_step(facts, rng) {
            Step::Decide(decision) => {
                facts.decisions.push(decision.clone());
                match decision {
                    Decision::Finish => return Ok(now),
                    Decision::Halt { error, .. } | Decision::Abandon { error } => {
                        return Err(error);
                    }
                    _ => {}
                }
            }
            Step::Start(work) => {
                let result = world.perform(facts.tasks.len(), &work);
                running.push((now + result.2, facts.tasks.len(), result));
                facts.tasks.push(Task {
                    id: TaskId::default(),
                    work,
                    end: None,
                    boots: Vec::new(),
                });
            }
            Step::Wait => {
                let ends = running.iter().map(|task| task.0);
                now = ends.reduce(f64::min).expect("the planner waits for nothing");
                for (_, number, (end, boots, seconds)) in
                    running.extract_if(.., |task| task.0 <= now)
                {
                    let task = &mut facts.tasks[number];
                    if let (Work::Build { commit, layout, .. }, TaskEnd::Built) = (&task.work, &end)
                    {
                        let built = Built {
                            image: format!("{commit} {layout}").into(),
                            seconds,
                            missing_options: vec![],
                        };
                        facts.built.entry(commit.clone()).or_default().insert(*layout, built);
                    }
                    (task.end, task.boots) = (Some(end), boots);
                }
                continue;
            }
        }
        world.watch(&mut planner, facts, now);
    }
    panic!("the planner does not end: {:?}", facts.decisions.last());
}
