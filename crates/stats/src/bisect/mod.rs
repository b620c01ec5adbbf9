//! A search for the commit behind a change, as a posterior over the whole commit graph.
//!
//! A wrong answer from one noisy boot lowers a commit's odds but never rules it out, so the
//! search can turn back. Values are logarithms, scaled so that the expected change is 1.

mod ancestry;
mod graph;
mod noise;
mod posterior;
mod probe;
mod testability;
mod tracker;

pub use graph::{Graph, Region};
pub use posterior::{Posterior, Prior, Sample, Source};
pub use probe::{Costs, Situation, best_probe};
pub use testability::{Testability, presume_broken_stretches};
