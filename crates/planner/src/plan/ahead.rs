//! While a probe boots, builds the one or two that are likely to follow it.

use slowhound_model::request::{Decision, Kernel, Purpose, Work};

use super::belief::Memory;
use super::dispatch::Dispatch;

/// One for each way that the boot may come out.
const MAX_AHEAD: f64 = 2.0;

/// Behind a shorter boot there is no time to gain.
const SHORTEST_BOOT: f64 = 1.0;

/// A commit is not worth building if it cuts off less than this share of its side.
const MIN_SPLIT: f64 = 0.25;

/// Only as many as end before the boot does, so that a wrong guess delays nothing.
pub fn next(dispatch: Dispatch, memory: &mut Memory) -> Option<Work> {
    let Dispatch { request, facts } = dispatch;
    let (phase, Decision::Search { .. }) = facts.latest_decision()? else {
        return None;
    };
    let [running] = facts.open_tasks().collect::<Vec<_>>()[..] else {
        return None;
    };
    if !request.builds_ahead || !running.is_in(phase) {
        return None;
    }
    let costs = facts.costs(request);
    let since = facts.tasks.iter().rev().take_while(|task| task.end.is_some()).count();
    let room = (costs.boot / costs.build).min(MAX_AHEAD) as usize;
    if since >= room || costs.boot < SHORTEST_BOOT {
        return None;
    }

    let belief = memory.belief(dispatch)?;
    let (graph, some) = (belief.graph, 1.0 - belief.posterior.chance_of_none());
    let contains = graph.contained_weights(belief.posterior.chances());
    let here = contains[graph.find(running.kernels().first()?.commit()?)?];
    let middle_of = |(low, high): (f64, f64)| {
        let distance = |commit: usize| (contains[commit] - low.midpoint(high)).abs();
        let is_near = |&commit: &usize| distance(commit) < (0.5 - MIN_SPLIT) * (high - low);
        let near = || graph.candidates().filter(|&it| belief.is_inside[it]).filter(is_near);
        let is_tried = |commit: usize| {
            let kernel = Kernel::of(graph.hash(commit), 0);
            facts.built(&kernel).is_some() || facts.tasks.iter().any(|task| task.builds(&kernel))
        };
        let best = near().min_by(|&a, &b| distance(a).total_cmp(&distance(b)));
        best.filter(|_| high - low > MIN_SPLIT * some && !near().any(is_tried))
    };
    let mut sides = [(0.0, here), (here, some)];
    sides.sort_by(|a, b| (b.1 - b.0).total_cmp(&(a.1 - a.0)));
    let commit = graph.hash(sides.into_iter().find_map(middle_of)?).to_owned();
    Some(Work::Build { commit, layout: 0, purpose: Purpose::Probe, builder: 0 })
}
