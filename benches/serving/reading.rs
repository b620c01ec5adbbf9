//! How long it takes to read a full lab.

use std::io::Result;
use std::process::Command;
use std::time::Instant;

use crate::lab::{Lab, REPEATS};

/// Its seconds, and the megabytes of the largest process among it and its children.
fn cost_of(command: &Command) -> Result<(f64, f64)> {
    let started = Instant::now();
    let mut timed = Command::new("/usr/bin/time");
    let output =
        timed.args(["-f", "%M"]).arg(command.get_program()).args(command.get_args()).output()?;
    let (seconds, log) = (started.elapsed().as_secs_f64(), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{log}");
    Ok((seconds, log.lines().last().unwrap().parse::<f64>().unwrap() / 1024.0))
}

pub fn measure(lab: &Lab) -> Result<()> {
    let count = |rows: &str| lab.sql(&format!("SELECT COUNT(*) FROM {rows}"));
    let (samples, findings, open) =
        (count("samples")?, count("findings")?, count("findings WHERE state = 'open'")?);
    println!("{samples} samples, and {findings} findings of which {open} are open.\n");
    println!("| Command | Median | Slowest of {REPEATS} | Memory |\n|---|---|---|---|");
    for line in [
        "summary v6.60 --format html",
        "summary v6.60 --public",
        "summary v6.55",
        "summary v6.59.50",
        "summary v6.1.50",
        "status",
    ] {
        let command = lab.command(&line.split(' ').collect::<Vec<&str>>());
        let mut costs = (0..REPEATS).map(|_| cost_of(&command)).collect::<Result<Vec<_>>>()?;
        costs.sort_by(|one, other| one.0.total_cmp(&other.0));
        let memory = costs.iter().map(|cost| cost.1).fold(0.0, f64::max);
        println!(
            "| `{line}` | {:.3} s | {:.3} s | {memory:.0} MB |",
            costs[REPEATS / 2].0,
            costs[REPEATS - 1].0
        );
    }
    Ok(())
}
