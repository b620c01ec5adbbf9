//! Where the kernel spends its time while a case is measured.

mod chains;
mod marks;
mod perf;
mod symbols;
mod ticks;

use std::collections::BTreeMap;
use std::time::Duration;

use crate::wire::{Hits, Profiler, RawProfile};
use perf::Perf;
use symbols::Symbols;

pub use marks::mark;
pub use symbols::for_the_host as symbols_for_the_host;

/// Soon enough that perf's buffers do not fill, and that no period of its clock lasts long.
pub const DRAIN_EVERY: Duration = Duration::from_millis(50);

const MAX_FUNCTIONS: usize = 400;

pub enum Recording {
    Perf(Perf),
    Ticks,
    /// With the reason.
    Impossible(String),
}

impl Recording {
    /// None if the guest need not take samples.
    pub fn start(profiler: Profiler) -> Option<Self> {
        let perf_problem = match profiler {
            Profiler::Plugin { .. } => return None,
            Profiler::Ticks => String::new(),
            Profiler::Best => match Perf::start() {
                Ok(perf) => return Some(Self::Perf(perf)),
                Err(cause) => format!("perf events: {cause}; "),
            },
        };
        Some(match ticks::reset() {
            Ok(()) => Self::Ticks,
            Err(cause) => Self::Impossible(format!("{perf_problem}/proc/profile: {cause}")),
        })
    }

    pub fn drain(&mut self) {
        if let Self::Perf(perf) = self {
            perf.drain();
        }
    }

    pub fn finish(self) -> RawProfile {
        // Reading the symbols is work for the kernel too, so it comes after the samples.
        let (source, chains, counters, symbols) = match self {
            Self::Perf(perf) => {
                let (source, chains, counters) = perf.finish();
                (source, chains, counters, Symbols::read())
            }
            Self::Ticks => {
                let (counts, symbols) = (ticks::read(), Symbols::read());
                (
                    "/proc/profile",
                    ticks::chains(&counts, symbols.start_of_text()),
                    Vec::new(),
                    symbols,
                )
            }
            Self::Impossible(source) => return RawProfile { source, ..RawProfile::default() },
        };
        let mut by_function: BTreeMap<&str, BTreeMap<Vec<&str>, u64>> = BTreeMap::new();
        for (chain, count) in &chains {
            if let [own, callers @ ..] = &chain[..] {
                // A call that never returns is its function's last instruction.
                let callers = callers.iter().map(|address| symbols.name_at(address - 1)).collect();
                *by_function
                    .entry(symbols.name_at(*own))
                    .or_default()
                    .entry(callers)
                    .or_default() += count;
            }
        }
        let hits = |(name, by_callers): (&str, BTreeMap<Vec<&str>, u64>)| {
            let samples = by_callers.values().sum();
            let commonest =
                by_callers.into_iter().max_by_key(|chain| chain.1).unwrap_or_default().0;
            (
                name.to_owned(),
                Hits { samples, callers: commonest.into_iter().map(str::to_owned).collect() },
            )
        };
        let mut functions: Vec<(String, Hits)> = by_function.into_iter().map(hits).collect();
        functions.sort_by_key(|function| std::cmp::Reverse(function.1.samples));
        functions.truncate(MAX_FUNCTIONS);
        RawProfile {
            source: source.to_owned(),
            samples: chains.values().sum(),
            functions,
            counters,
        }
    }
}
