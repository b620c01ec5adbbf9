//! A search for the commit behind a change, as a posterior over the whole commit graph.
//!
//! A wrong answer from one noisy boot lowers a commit's odds but never rules it out, so the
//! search can turn back.

mod graph;
mod posterior;
mod probe;

pub use graph::{Graph, Region};
pub use posterior::{Observation, Posterior};
pub use probe::{Costs, Standing, best_probe, presume_broken_stretches};
