//! Every commit's ancestors, as runs of indices.
//!
//! A kernel release needs few runs, so sums over ancestors take about one pass over the graph.

use std::ops::Range;

#[derive(Debug)]
pub struct Ancestry {
    /// In order, and together they hold every commit.
    chains: Vec<Chain>,
}

/// Commits of which each but the first has the one before it as its only parent.
#[derive(Debug)]
struct Chain {
    commits: Range<usize>,
    /// The first one's ancestors, in order.
    below: Vec<Range<usize>>,
}

impl Ancestry {
    pub fn new(parents: &[Vec<usize>]) -> Self {
        let mut ancestry = Self { chains: Vec::new() };
        for (commit, parents) in parents.iter().enumerate() {
            if let (Some(chain), [parent]) = (ancestry.chains.last_mut(), &parents[..])
                && parent + 1 == commit
            {
                chain.commits.end += 1;
                continue;
            }
            let mut below: Vec<Range<usize>> =
                parents.iter().flat_map(|&parent| ancestry.runs_of(parent)).collect();
            below.sort_by_key(|run| run.start);
            below.dedup_by(|next, kept| {
                let touches = next.start <= kept.end;
                if touches {
                    kept.end = kept.end.max(next.end);
                }
                touches
            });
            ancestry.chains.push(Chain { commits: commit..commit + 1, below });
        }
        ancestry
    }

    /// The commit and its ancestors, in order.
    pub fn runs_of(&self, commit: usize) -> impl Iterator<Item = Range<usize>> {
        let chain = &self.chains[self.chains.partition_point(|chain| chain.commits.end <= commit)];
        chain.below.iter().cloned().chain(std::iter::once(chain.commits.start..commit + 1))
    }

    pub fn contained_weights(&self, weights: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut sum = 0.0;
        let running = |weight: f64| {
            sum += weight;
            sum
        };
        let before: Vec<f64> = std::iter::once(0.0).chain(weights.map(running)).collect();
        let mut totals = Vec::with_capacity(before.len());
        for Chain { commits, below } in &self.chains {
            let below: f64 = below.iter().map(|run| before[run.end] - before[run.start]).sum();
            let offset = below - before[commits.start];
            totals.extend(before[commits.start + 1..=commits.end].iter().map(|sum| offset + sum));
        }
        totals
    }
}
