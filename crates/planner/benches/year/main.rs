//! The product's own planners through many years of a made-up lab. `docs/benchmark.md` has the
//! table that this prints, and its method.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Instant;

use clap::Parser;
use slowhound_model::text::format::duration;
use slowhound_planner::triage::simulation::{Fault, Losses, Score, Year};

#[derive(Parser)]
struct Options {
    /// Half on a counted machine, and half on a noisy one
    #[arg(long, default_value_t = 1000)]
    years: u64,
    /// That of the first year
    #[arg(long, default_value_t = 2_028_000)]
    seed: u64,
    /// Have far more fixes, reworks and breakages, so that rare faults come sooner
    #[arg(long)]
    harsh: bool,
    /// Tell of each fault
    #[arg(long)]
    faults: bool,
    /// Tell of each push and request
    #[arg(long)]
    trace: bool,
    /// Cargo passes it
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    let Options { years, seed, harsh, faults, trace, .. } = Options::parse();
    let (started, next) = (Instant::now(), AtomicU64::new(seed));
    let work = || {
        let mut scores = [Score::default(), Score::default()];
        for seed in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|it| *it < seed + years)
        {
            let score = Year {
                seed,
                weeks: 52,
                is_counted: seed % 2 == 0,
                is_harsh: harsh,
                is_traced: trace,
            }
            .live();
            if faults {
                score.faults.iter().for_each(|(fault, text)| println!("{fault:?}: {text}"));
            }
            scores[seed as usize % 2].add(score);
        }
        scores
    };
    let mut scores = [Score::default(), Score::default()];
    thread::scope(|scope| {
        let workers = Vec::from_iter(
            (0..thread::available_parallelism().map_or(1, usize::from)).map(|_| scope.spawn(work)),
        );
        for own in workers.into_iter().map(|it| it.join().unwrap()) {
            scores.iter_mut().zip(own).for_each(|(all, more)| all.add(more));
        }
    });

    let fates = |Losses { found, owed, missing }: Losses| {
        let all = found + owed + missing;
        format!(
            "{:.1}% of {all}; {owed} owed, {missing} missing",
            100.0 * found as f64 / all as f64
        )
    };
    let row = |name: &str, cell: &dyn Fn(&Score) -> String| {
        println!("| {name} | {} | {} |", cell(&scores[0]), cell(&scores[1]))
    };
    println!("| | Counted | Noisy |\n|---|---|---|");
    row("Losses that are open findings by the next release", &|it| fates(it.plain));
    row("The same, with gains of half their size within ten commits", &|it| fates(it.near_a_gain));
    row("The same, where gains hide them", &|it| fates(it.hidden));
    row("Of those, where the gain came in the same small push", &|it| fates(it.hidden_in_a_push));
    row("Mended losses still open after the next release", &|it| {
        format!("{} of {}", it.count(Fault::LeftOpen), it.mended)
    });
    row("Findings that name an innocent commit", &|it| {
        format!("{} of {}", it.count(Fault::Innocent), it.findings)
    });
    row("Mails that say something false", &|it| {
        format!("{} of {}", it.count(Fault::FalseMail), it.mails)
    });
    row("Mails that say it twice", &|it| it.count(Fault::RepeatedMail).to_string());
    row("Mails about a commit that was mailed as part of a range", &|it| {
        it.count(Fault::RangeAndCommit).to_string()
    });
    row("Builds and boots for a harmless push", &|it| {
        let [pushes, builds, boots] = it.harmless.map(|it| it as f64);
        format!("{:.2} and {:.2}", builds / pushes, boots / pushes)
    });
    row("Builds and boots in a year", &|it| {
        format!("{} and {}", 2 * it.builds as u64 / years, 2 * it.boots as u64 / years)
    });
    println!("\n{years} years from seed {seed}; it took {}.", duration(started.elapsed()));
}
