//! The product's own planner in a simulated lab, beside its peers. `docs/benchmark.md` has the
//! tables that this prints, and their method.

mod bisections;
mod change_points;
mod comparisons;
mod data;
mod noise;
mod ours;
mod peers;
mod pinpoint;
mod scenario;
mod trials;

use std::path::PathBuf;
use std::time::Instant;

use clap::Parser;
use slowhound_model::error::Result;
use slowhound_model::text::format::duration;

use data::Data;
use trials::Trials;

#[derive(Parser)]
struct Options {
    /// Real graphs, real noise and Pinpoint's table; without it, what needs them is left out
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Tune with another one, so that the default stays unseen
    #[arg(long, default_value_t = 2026)]
    seed: u64,
    /// For each cell. Wrong blame is counted over six times as many
    #[arg(long, default_value_t = 500)]
    trials: usize,
    /// Only the rows whose name contains one of these
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
    /// Cargo passes it
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let Options { data, seed, trials: count, only, .. } = Options::parse();
    let started = Instant::now();
    let data = data.as_deref().map(Data::read).transpose()?;
    if data.is_none() {
        println!("No --data: Pinpoint, the real graphs and the real noise are left out.\n");
    }
    let (data, trials) = (data.as_ref(), Trials { seed, count, only });
    bisections::print(&trials, data);
    comparisons::print(&trials, data);
    change_points::print(&trials, data);
    println!("Seed {seed}; it took {}.", duration(started.elapsed()));
    Ok(())
}
