//! What it would take to build each commit, given what has been built. On real history a distant
//! probe compiles nearly everything, and a near one hardly anything.

use std::collections::HashSet;

use slowhound_model::request::{Facts, TaskEnd, Work};
use slowhound_stats::CommitId;
use slowhound_stats::bisect::Graph;

/// What an object costs if ccache has it, beside 1 for compiling it.
const CACHED: f64 = 0.3;

/// What to check out, configure and link costs at the least, beside 1 for a build from nothing.
const LINKING: f64 = 0.03;

/// So many of the latest builds are taken to have left an output directory to start from.
const DIRECTORIES: usize = 8;

const SAMPLED: usize = u64::BITS as usize;

/// By commit, a number for each sampled object that differs where the object does.
pub struct Versions(Vec<[u16; SAMPLED]>);

impl Versions {
    /// None until a survey has found changes to objects.
    pub fn of(facts: &Facts, graph: &Graph) -> Option<Self> {
        let objects = facts.tasks.iter().find_map(|task| match &task.end {
            Some(TaskEnd::Surveyed { objects, .. }) if !objects.is_empty() => Some(objects),
            _ => None,
        })?;
        let mut versions = vec![[0; SAMPLED]; graph.size()];
        for bit in 0..SAMPLED {
            // Sums of scattered numbers tell sets of commits apart.
            let mut marks = vec![0.0; graph.size()];
            for &(commit, _) in objects.iter().filter(|it| it.1 >> bit & 1 == 1) {
                let mark = 1 + (commit * commit + 40_503 * commit) % 65_521;
                marks.get_mut(commit).into_iter().for_each(|it| *it = mark as f64);
            }
            let sums = graph.contained_weights(marks.into_iter());
            versions.iter_mut().zip(sums).for_each(|(own, sum)| own[bit] = sum as u64 as u16);
        }
        Some(Self(versions))
    }

    /// In seconds, by commit.
    pub fn build_times(&self, facts: &Facts, graph: &Graph) -> Vec<f64> {
        let version_of = |hash: &CommitId| Some(&self.0[graph.find(hash)?]);
        let cached: Vec<_> = facts.built.keys().filter_map(version_of).collect();
        let latest = facts.tasks.iter().rev().filter_map(|task| match (&task.work, &task.end) {
            (Work::Build { commit, .. }, Some(TaskEnd::Built)) => version_of(commit),
            _ => None,
        });
        let latest: Vec<_> = latest.take(DIRECTORIES).collect();
        let directories = if latest.is_empty() { &cached } else { &latest };
        let in_ccache: [HashSet<u16>; SAMPLED] =
            std::array::from_fn(|bit| cached.iter().map(|it| it[bit]).collect());

        let seconds = facts.built.values().filter_map(|layouts| Some(layouts.get(&0)?.seconds));
        let whole = seconds.clone().fold(0.0, f64::max);
        let linking = seconds.fold(whole / 10.0, f64::min).max(LINKING * whole);
        let predict = |own: &[u16; SAMPLED]| {
            let differing =
                |other: &&[u16; SAMPLED]| (0..SAMPLED).filter(|&it| own[it] != other[it]).count();
            let made = directories.iter().map(differing).min().unwrap_or(SAMPLED) as f64;
            let compiled =
                (0..SAMPLED).filter(|&it| !in_ccache[it].contains(&own[it])).count() as f64;
            linking + (whole - linking) * (compiled + CACHED * (made - compiled)) / SAMPLED as f64
        };
        // Most commits change no sampled object.
        let runs = self.0.chunk_by(|one, other| one == other);
        runs.flat_map(|run| std::iter::repeat_n(predict(&run[0]), run.len())).collect()
    }
}
