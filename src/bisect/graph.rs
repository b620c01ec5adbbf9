//! The commits that may be blamed, and how they descend from each other.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

/// Commits are named by their index, and parents come before their children.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Graph {
    hashes: Vec<String>,
    parents: Vec<Vec<usize>>,
    /// The commits before this index are ancestors of the good end that have a child in the
    /// range. They can be booted, but not blamed.
    first_candidate: usize,
}

/// Candidates that no boot can tell apart, with the testable commits on either side.
#[derive(Debug, PartialEq)]
pub struct Region {
    pub head: usize,
    pub bases: Vec<usize>,
    pub members: Vec<usize>,
}

impl Graph {
    /// `range` is each commit with its parents, parents first.
    pub fn new(range: &[(String, Vec<String>)]) -> Self {
        let inside: BTreeSet<&String> = range.iter().map(|commit| &commit.0).collect();
        let all_parents = range.iter().flat_map(|commit| &commit.1);
        let outside: BTreeSet<&String> = all_parents.filter(|p| !inside.contains(p)).collect();
        let first_candidate = outside.len();
        let hashes = outside.into_iter().chain(range.iter().map(|commit| &commit.0));
        let hashes: Vec<String> = hashes.cloned().collect();
        let index: HashMap<&String, usize> = hashes.iter().zip(0..).collect();
        let mut parents = vec![Vec::new(); first_candidate];
        parents.extend(range.iter().map(|commit| commit.1.iter().map(|p| index[p]).collect()));
        Self { hashes, parents, first_candidate }
    }

    pub fn size(&self) -> usize {
        self.hashes.len()
    }

    pub fn candidates(&self) -> std::ops::Range<usize> {
        self.first_candidate..self.size()
    }

    pub fn hash(&self, commit: usize) -> &str {
        &self.hashes[commit]
    }

    pub fn parents_of(&self, commit: usize) -> &[usize] {
        &self.parents[commit]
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
        self.hashes.iter().position(|known| known == hash)
    }

    /// For each commit, whether a kernel built from `tip` contains it.
    pub fn contained_in(&self, tip: usize) -> Vec<bool> {
        let mut contained = vec![false; self.size()];
        contained[tip] = true;
        for commit in (0..=tip).rev() {
            if contained[commit] {
                self.parents[commit].iter().for_each(|&parent| contained[parent] = true);
            }
        }
        contained
    }

    /// For each commit, the summed weight of the commits that it contains.
    ///
    /// Ancestors are followed 64 at a time as bits, so memory stays linear in the graph.
    pub fn contained_weights(&self, weights: &[f64]) -> Vec<f64> {
        const NEGLIGIBLE: f64 = 1e-9;
        let mut totals = vec![0.0; self.size()];
        let mut masks = vec![0_u64; self.size()];
        for (block, block_weights) in weights.chunks(64).enumerate() {
            if block_weights.iter().sum::<f64>() < NEGLIGIBLE {
                continue;
            }
            let start = block * 64;
            let mut last = (0, 0.0);
            for commit in start..self.size() {
                let own = if commit < start + 64 { 1 << (commit - start) } else { 0 };
                let parents = self.parents[commit].iter().filter(|&&parent| parent >= start);
                let mask = parents.fold(own, |mask, &parent| mask | masks[parent]);
                masks[commit] = mask;
                // Neighbours mostly contain the same commits.
                if mask != last.0 {
                    let set = block_weights.iter().zip(0..).filter(|(_, bit)| mask >> bit & 1 == 1);
                    last = (mask, set.map(|(weight, _)| weight).sum());
                }
                totals[commit] += last.1;
            }
        }
        totals
    }

    /// The region around `commit`: just that commit, if it and its parents are testable.
    /// None if there is no testable commit on one of its sides.
    pub fn region_of(&self, commit: usize, testable: impl Fn(usize) -> bool) -> Option<Region> {
        let head = self.descendants_of(commit).find(|&later| testable(later))?;
        let (mut members, mut bases) = (BTreeSet::from([head]), Vec::new());
        let mut pending = vec![head];
        while let Some(member) = pending.pop() {
            if member < self.first_candidate {
                return None;
            }
            for &parent in &self.parents[member] {
                if !testable(parent) {
                    pending.extend(members.insert(parent).then_some(parent));
                } else if !bases.contains(&parent) {
                    bases.push(parent);
                }
            }
        }
        let members = members.into_iter().collect();
        (!bases.is_empty()).then_some(Region { head, bases, members })
    }
}

#[cfg(test)]
impl Graph {
    /// From `"b:a c:a m:b,c"`: each commit with its parents.
    pub fn sketch(text: &str) -> Self {
        let commit = |word: &str| {
            let (name, parents) = word.split_once(':').unwrap();
            (name.to_owned(), parents.split(',').map(str::to_owned).collect())
        };
        Self::new(&text.split_whitespace().map(commit).collect::<Vec<_>>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contained_weights_count_a_shared_ancestor_once_across_blocks() {
        let diamond = |n: usize| format!("l{n}:m{0} r{n}:m{0} m{n}:l{n},r{n} ", n - 1);
        let graph = Graph::sketch(&(1..=70).map(diamond).collect::<String>());
        let weights: Vec<f64> = (0..graph.size()).map(|commit| commit as f64).collect();
        let totals = graph.contained_weights(&weights);
        for (tip, total) in totals.iter().enumerate() {
            let contained = graph.contained_in(tip).into_iter().zip(&weights);
            assert_eq!(*total, contained.filter(|c| c.0).map(|c| c.1).sum::<f64>());
        }
    }

    #[test]
    fn a_region_grows_over_untestable_commits() {
        let graph = Graph::sketch("b:a c:b d:c s:a m:d,s");
        let region = |commit: &str, broken: &str| {
            let testable = |index| !broken.contains(graph.hash(index));
            let found = graph.region_of(graph.find(commit).unwrap(), testable)?;
            let names = |list: &[usize]| list.iter().map(|&c| graph.hash(c)).collect::<String>();
            Some(format!(
                "{} {} {}",
                names(&found.bases),
                names(&found.members),
                graph.hash(found.head)
            ))
        };
        assert_eq!(region("c", "").unwrap(), "b c c");
        assert_eq!(region("m", "").unwrap(), "ds m m");
        assert_eq!(region("b", "bc").unwrap(), "a bcd d");
        assert_eq!(region("b", "a"), None);
    }
}
