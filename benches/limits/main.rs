//! The real program on inputs that grow up to and beyond each limit, under a cap on memory and time.
//! `docs/limits.md` has what this prints. A word on the command line picks the rows that have it.

mod inputs;

use std::io::Result;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs};

use inputs::Input;

const CAPS: [&str; 2] = ["--as=4294967296", "--cpu=60"];

struct Cost {
    seconds: f64,
    megabytes: f64,
    status: Option<i32>,
    log: String,
}

fn cost_of(input: &Input, size: usize) -> Result<Cost> {
    // Outside the checkout, which `submit` would take for the kernel's.
    let scratch = tempfile::tempdir()?;
    let (program, root) = (env!("CARGO_BIN_EXE_slowhound"), scratch.path());
    // The lab and its database are made first, so that they are not timed.
    Command::new(program).args(["status", "--lab", "."]).current_dir(root).output()?;
    (input.write)(root, size)?;
    let mut command = Command::new("/usr/bin/time");
    command.args(["--format=%M", "--output=memory", "prlimit"]).args(CAPS).arg(program);
    command.args(input.command.split(' ')).current_dir(root).stdout(Stdio::null());
    let (started, output) = (Instant::now(), command.output()?);
    let (seconds, memory) =
        (started.elapsed().as_secs_f64(), fs::read_to_string(root.join("memory"))?);
    Ok(Cost {
        seconds,
        megabytes: memory.lines().last().unwrap().parse::<f64>().unwrap() / 1024.0,
        status: output.status.code(),
        log: String::from_utf8_lossy(&output.stderr).chars().take(600).collect(),
    })
}

fn main() -> Result<()> {
    let word = env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    let mut faults = Vec::new();
    println!("| Input | Size | Cost | Ten times that | Largest | Cost | Beyond the limit |");
    println!("|---|---|---|---|---|---|---|");
    for input in inputs::all().iter().filter(|input| input.name.contains(&word)) {
        let mut cell = |size: usize, words: &str| -> Result<String> {
            let Cost { seconds, megabytes, status, log } = cost_of(input, size)?;
            let has_ended =
                status == Some(0) || (matches!(status, Some(2 | 3)) && !words.is_empty());
            if !has_ended || !log.contains(words) {
                faults.push(format!("{}, {size}: status {status:?}\n{log}", input.name));
            }
            Ok(format!("{seconds:.2} s, {megabytes:.0} MB"))
        };
        let [usual, tenfold, largest] = [input.usual, 10 * input.usual, input.largest]
            .map(|size| cell(size, input.after_reading));
        let beyond = input.beyond.map(|(size, refusal)| cell(size, refusal)).transpose()?;
        println!(
            "| {} | {} | {} | {} | {} | {} | {} |",
            input.name,
            input.usual,
            usual?,
            tenfold?,
            input.largest,
            largest?,
            beyond.as_deref().unwrap_or("No limit")
        );
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
    Ok(())
}
