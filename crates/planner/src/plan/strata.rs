//! Which kernels differ for reasons other than the culprit that a search looks for.
//!
//! They differ by the known causes that they contain. And a side branch that forked before the good
//! end lacks whatever was gained or lost since; once its fork is booted, it stands apart.

use std::collections::{BTreeSet, HashMap};

use slowhound_model::request::{Facts, Reversal, Target, TaskEnd, Work};
use slowhound_stats::CommitId;
use slowhound_stats::bisect::Graph;

use super::causes::causes;
use super::dispatch::Dispatch;

pub struct Strata {
    pub by_commit: Vec<usize>,
    /// By the hash of our revert of a blamed commit on the tip.
    pub by_revert: HashMap<CommitId, usize>,
    /// The first commit of each stratum that earlier findings make. Only its boot shows the level
    /// that a culprit in the stratum departs from.
    pub entrances: Vec<usize>,
}

impl Strata {
    pub fn of(
        Dispatch { request, facts }: Dispatch,
        graph: &Graph,
        target: &Target,
        anchor: Option<usize>,
        booted_forks: &BTreeSet<usize>,
    ) -> Self {
        let mut traits: Vec<Vec<usize>> = vec![Vec::new(); graph.size()];
        for &fork in booted_forks {
            graph.descendants_of(fork).for_each(|commit| traits[commit].push(fork));
        }
        for commit in anchor.into_iter().flat_map(|anchor| graph.descendants_of(anchor)) {
            traits[commit].clear();
        }
        let causes = causes(facts, target);
        for changes in causes.iter().map(|cause| [Some(&cause.suspect.head), cause.undone_by]) {
            for change in changes.into_iter().filter_map(|hash| graph.find(hash?)) {
                graph.descendants_of(change).for_each(|commit| traits[commit].push(change));
            }
        }
        let mut earlier: Vec<Vec<usize>> = vec![Vec::new(); graph.size()];
        // The request's own culprits were booted, but not in this state.
        if facts.goal().is_some_and(|it| it.1.state.is_some()) {
            earlier.clone_from(&traits);
        }
        let unbooted = causes.iter().filter(|it| !it.was_booted).map(|it| &it.suspect.head);
        let known = request.known_of(target).map(|it| &it.commit).chain(unbooted);
        for known in known.filter_map(|it| graph.find(it)) {
            graph.descendants_of(known).for_each(|commit| earlier[commit].push(known));
        }
        let mut seen = BTreeSet::from([&[][..]]);
        let entrances = (0..graph.size()).filter(|&commit| seen.insert(&earlier[commit])).collect();
        traits.iter_mut().zip(&earlier).for_each(|(own, more)| own.extend(more));
        let mut numbers: HashMap<Vec<usize>, usize> = HashMap::new();
        let mut number = |own: &[usize]| {
            let next = numbers.len();
            numbers
                .get(own)
                .copied()
                .unwrap_or_else(|| *numbers.entry(own.to_vec()).or_insert(next))
        };
        let by_commit = traits.iter().map(|own| number(own)).collect();

        // The revert of a merge takes its side branch out too, so it is of no use here.
        let blamed =
            causes.iter().filter(|cause| cause.is_blamed && cause.suspect.bases.len() == 1);
        let reverts = blamed.filter_map(|cause| {
            let reverted = graph.find(&cause.suspect.head)?;
            let left: Vec<usize> =
                traits.last()?.iter().copied().filter(|&it| it != reverted).collect();
            Some((revert_of(facts, &cause.suspect.head)?.clone(), number(&left)))
        });
        Self { by_commit, by_revert: reverts.collect(), entrances }
    }
}

fn revert_of<'a>(facts: &'a Facts, head: &CommitId) -> Option<&'a CommitId> {
    facts.tasks.iter().find_map(|task| match (&task.work, &task.end) {
        (Work::Inspect { suspect, .. }, Some(TaskEnd::Inspected { inspection }))
            if suspect.head == head
                && let Reversal::AtTip { commit } = &inspection.reversal =>
        {
            Some(commit)
        }
        _ => None,
    })
}
