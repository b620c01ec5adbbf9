//! The commits that may be blamed, and how they descend from each other.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::ancestry::Ancestry;
use crate::hex::CommitId;

/// Commits are named by their index. Parents come before their children, and the commits of a
/// branch stand together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Graph {
    hashes: Vec<CommitId>,
    parents: Vec<Vec<usize>>,
    /// The commits before this index are *forks*: ancestors of the good end that have a child in
    /// the range. They can be booted, but not blamed.
    first_candidate: usize,
    #[serde(skip)]
    lookup: OnceLock<Arc<Lookup>>,
}

/// Made on first use, since most readers of a request never ask.
#[derive(Debug)]
struct Lookup {
    indices: HashMap<CommitId, usize>,
    ancestry: Ancestry,
}

/// Candidates that no boot can tell apart, with the testable commits on either side.
#[derive(Debug, PartialEq)]
pub struct Region {
    pub head: usize,
    pub bases: Vec<usize>,
    pub members: Vec<usize>,
}

impl PartialEq for Graph {
    fn eq(&self, other: &Self) -> bool {
        (&self.hashes, &self.parents) == (&other.hashes, &other.parents)
    }
}

impl Graph {
    /// `range` is each commit with its parents, parents first.
    pub fn new(range: &[(CommitId, Vec<CommitId>)]) -> Self {
        let inside: HashMap<&CommitId, usize> = range.iter().map(|c| &c.0).zip(0..).collect();
        let all_parents = range.iter().flat_map(|commit| &commit.1);
        let forks: BTreeSet<&CommitId> = all_parents.filter(|p| !inside.contains_key(p)).collect();
        let first_candidate = forks.len();
        let ordered = || branch_by_branch(range, &inside).into_iter().map(|place| &range[place]);
        let hashes: Vec<CommitId> =
            forks.into_iter().chain(ordered().map(|commit| &commit.0)).cloned().collect();
        let index: HashMap<&CommitId, usize> = hashes.iter().zip(0..).collect();
        let mut parents = vec![Vec::new(); first_candidate];
        parents.extend(ordered().map(|commit| commit.1.iter().map(|p| index[p]).collect()));
        Self { hashes, parents, first_candidate, lookup: OnceLock::new() }
    }

    fn lookup(&self) -> &Lookup {
        self.lookup.get_or_init(|| {
            let indices = self.hashes.iter().cloned().zip(0..).collect();
            Arc::new(Lookup { indices, ancestry: Ancestry::new(&self.parents) })
        })
    }

    pub fn size(&self) -> usize {
        self.hashes.len()
    }

    pub fn forks(&self) -> Range<usize> {
        0..self.first_candidate
    }

    pub fn candidates(&self) -> Range<usize> {
        self.first_candidate..self.size()
    }

    pub fn hash(&self, commit: usize) -> &CommitId {
        &self.hashes[commit]
    }

    pub fn hashes(&self, commits: &[usize]) -> Vec<CommitId> {
        commits.iter().map(|&commit| self.hashes[commit].clone()).collect()
    }

    pub fn parents_of(&self, commit: usize) -> &[usize] {
        &self.parents[commit]
    }

    /// The commit's first parent that contains the other.
    pub fn parent_with(&self, commit: usize, other: usize) -> Option<usize> {
        self.parents[commit].iter().copied().find(|&parent| self.contains(parent, other))
    }

    /// Where the commit's first parents lead out of the range. None if they end in a root.
    pub fn fork_of(&self, commit: usize) -> Option<usize> {
        let first_parent = |&commit: &usize| self.parents[commit].first().copied();
        std::iter::successors(Some(commit), first_parent).find(|at| self.forks().contains(at))
    }

    /// The commit and all that contain it, parents first.
    pub fn descendants_of(&self, commit: usize) -> impl Iterator<Item = usize> {
        let mut descends = vec![false; self.size()];
        (commit..self.size()).filter(move |&later| {
            descends[later] = later == commit || self.parents[later].iter().any(|&p| descends[p]);
            descends[later]
        })
    }

    pub fn find(&self, hash: &str) -> Option<usize> {
        self.lookup().indices.get(hash).copied()
    }

    /// The commits that a kernel built from `tip` contains.
    pub fn contained_in(&self, tip: usize) -> impl Iterator<Item = Range<usize>> {
        self.lookup().ancestry.runs_of(tip)
    }

    pub fn contains(&self, tip: usize, commit: usize) -> bool {
        self.contained_in(tip).any(|run| run.contains(&commit))
    }

    /// The same by hashes. False if the graph lacks one of them.
    pub fn has(&self, tip: &str, commit: &str) -> bool {
        self.find(tip).zip(self.find(commit)).is_some_and(|(tip, it)| self.contains(tip, it))
    }

    /// For each commit, the summed weight of the commits that it contains.
    pub fn contained_weights(&self, weights: impl Iterator<Item = f64>) -> Vec<f64> {
        self.lookup().ancestry.contained_weights(weights)
    }

    /// The region around `commit`: just that commit, if it and its parents are testable.
    /// None if there is no testable commit on one of its sides.
    pub fn region_of(&self, commit: usize, testable: impl Fn(usize) -> bool) -> Option<Region> {
        let head = self.descendants_of(commit).find(|&later| testable(later))?;
        let (mut members, mut bases) = (Vec::new(), Vec::new());
        // Children first, so that the bases which have a commit are known when its turn comes.
        let mut pending = BTreeSet::from([head]);
        while let Some(member) = pending.pop_last() {
            // As where a branch that forked from broken commits is merged after their fix.
            if bases.iter().any(|&base| self.contains(base, member)) {
                continue;
            }
            if member < self.first_candidate {
                return None;
            }
            members.push(member);
            for &parent in &self.parents[member] {
                if !testable(parent) {
                    pending.insert(parent);
                } else if !bases.contains(&parent) {
                    bases.push(parent);
                }
            }
        }
        members.reverse();
        (!bases.is_empty()).then_some(Region { head, bases, members })
    }
}

/// The places in `range`, depth first: a merge follows its first parent's history, then the rest.
fn branch_by_branch(
    range: &[(CommitId, Vec<CommitId>)],
    places: &HashMap<&CommitId, usize>,
) -> Vec<usize> {
    let (mut order, mut is_seen) = (Vec::new(), vec![false; range.len()]);
    let mut pending: Vec<(usize, bool)> = (0..range.len()).map(|place| (place, false)).collect();
    while let Some((place, has_parents_done)) = pending.pop() {
        if has_parents_done {
            order.push(place);
        } else if !std::mem::replace(&mut is_seen[place], true) {
            pending.push((place, true));
            let parents = range[place].1.iter().rev().filter_map(|parent| places.get(parent));
            pending.extend(parents.map(|&parent| (parent, false)));
        }
    }
    order
}

#[cfg(any(test, feature = "testing"))]
impl Graph {
    /// From `"b:a c:a m:b,c"`: each commit with its parents.
    pub fn sketch(text: &str) -> Self {
        let commit = |word: &str| {
            let (name, parents) = word.split_once(':').unwrap();
            (name.into(), parents.split(',').map(CommitId::from).collect())
        };
        Self::new(&text.split_whitespace().map(commit).collect::<Vec<_>>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_commit_contains_agrees_with_a_plain_walk_in_a_tangled_graph() {
        let commit = |n: usize| match n % 3 {
            0 => format!("{n}:{},{} ", n - 1, n * 7 % (n - 1)),
            _ => format!("{n}:{} ", n - 1 - n * 5 % n.min(4)),
        };
        let graph = Graph::sketch(&(4..200).map(commit).collect::<String>());
        let totals = graph.contained_weights((0..graph.size()).map(|commit| commit as f64));
        for (tip, total) in totals.iter().enumerate() {
            assert!(graph.parents_of(tip).iter().all(|&parent| parent < tip));
            let walked: Vec<usize> =
                (0..=tip).filter(|&older| graph.descendants_of(older).any(|c| c == tip)).collect();
            assert_eq!(graph.contained_in(tip).flatten().collect::<Vec<_>>(), walked);
            assert_eq!(*total, walked.iter().sum::<usize>() as f64);
        }
    }

    #[test]
    fn a_region_grows_over_untestable_commits() {
        let graph = Graph::sketch("b:a c:b d:c s:a m:d,s");
        let region = |commit: &CommitId, broken: &str| {
            let testable = |index| !broken.contains(&**graph.hash(index));
            let found = graph.region_of(graph.find(commit).unwrap(), testable)?;
            let names = |list: &[usize]| list.iter().map(|&c| &**graph.hash(c)).collect::<String>();
            Some(format!(
                "{} {} {}",
                names(&found.bases),
                names(&found.members),
                graph.hash(found.head)
            ))
        };
        assert_eq!(region(&"c".into(), "").unwrap(), "b c c");
        assert_eq!(region(&"m".into(), "").unwrap(), "ds m m");
        assert_eq!(region(&"b".into(), "bc").unwrap(), "a bcd d");
        assert_eq!(region(&"b".into(), "a"), None);
    }

    #[test]
    fn a_region_leaves_out_what_one_of_its_bases_contains() {
        let graph = Graph::sketch("b:a c:b d:c s:b m:d,s");
        let testable = |index| !"bcs".contains(&**graph.hash(index));
        let region = graph.region_of(graph.find("s").unwrap(), testable).unwrap();
        assert_eq!(graph.hashes(&region.bases), ["d"]);
        assert_eq!(graph.hashes(&region.members), ["s", "m"]);
    }
}
