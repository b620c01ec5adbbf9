//! Seeded repetition, and the figures and tables made of it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use rand::SeedableRng;
use rand::rngs::StdRng;
use slowhound_model::digest;
use statrs::distribution::{Beta, ContinuousCDF};

pub struct Trials {
    pub seed: u64,
    pub count: usize,
    pub only: Vec<String>,
}

impl Trials {
    pub fn wants(&self, row: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|part| row.contains(part))
    }

    /// It follows from the seed, the row and the number alone, so every method meets the same
    /// problems, on any number of threads.
    pub fn rng(&self, row: &str, number: usize) -> StdRng {
        let digest = digest::of_value(&(self.seed, row, number));
        StdRng::seed_from_u64(u64::from_str_radix(&digest[..16], 16).unwrap())
    }

    pub fn run<T: Send>(
        &self,
        row: &str,
        count: usize,
        trial: impl Fn(StdRng) -> T + Sync,
    ) -> Vec<T> {
        let next = AtomicUsize::new(0);
        let work = || -> Vec<(usize, T)> {
            let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            numbers.take_while(|&it| it < count).map(|it| (it, trial(self.rng(row, it)))).collect()
        };
        let threads = thread::available_parallelism().map_or(1, usize::from);
        let mut results: Vec<(usize, T)> = thread::scope(|scope| {
            let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
            workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
        });
        results.sort_by_key(|result| result.0);
        results.into_iter().map(|result| result.1).collect()
    }
}

pub fn mean<T>(results: &[T], of: impl Fn(&T) -> f64) -> f64 {
    results.iter().map(of).sum::<f64>() / results.len() as f64
}

pub fn percent<T>(results: &[T], holds: impl Fn(&T) -> bool) -> f64 {
    100.0 * mean(results, |result| f64::from(holds(result)))
}

pub fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    let place = (values.len() as f64 * share - 0.5).clamp(0.0, values.len() as f64 - 1.0);
    let (low, high) = (values[place as usize], values[place.ceil() as usize]);
    low + (high - low) * place.fract()
}

/// In percent: Clopper and Pearson's, one-sided at 95%.
pub fn upper_bound(events: usize, trials: usize) -> f64 {
    let beta = Beta::new(events as f64 + 1.0, (trials - events) as f64);
    100.0 * beta.map_or(1.0, |beta| beta.inverse_cdf(0.95))
}

/// In Markdown, row by row, so that a long run shows its progress.
pub struct Table {
    opening: Option<String>,
}

impl Table {
    pub fn new(title: &str, headings: &[&str]) -> Self {
        let rule = "|---".repeat(headings.len());
        Self { opening: Some(format!("### {title}\n\n| {} |\n{rule}|", headings.join(" | "))) }
    }

    pub fn row(&mut self, name: &str, cells: impl IntoIterator<Item = String>) {
        if let Some(opening) = self.opening.take() {
            println!("{opening}");
        }
        println!("| {name} | {} |", cells.into_iter().collect::<Vec<_>>().join(" | "));
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        if self.opening.is_none() {
            println!();
        }
    }
}
