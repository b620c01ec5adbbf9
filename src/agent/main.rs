//! The agent: a guest's init, the runner of a plan, and the `micro` suite.
//!
//! `build.rs` compiles this directory alone into a static program, so it may
//! use the standard library and the C library but no crate.

mod files;
mod init;
mod launch;
mod loopback;
mod micro;
mod monitors;
mod mount;
mod profile;
mod runner;
mod setup;
mod snapshot;
mod steps;
mod sys;
mod wire;
mod workloads;

use std::io;
use std::path::Path;
use std::process::{self, ExitCode};

fn main() -> ExitCode {
    // A container's first process is number 1 too, and must not mount or reboot anything.
    if process::id() == 1 && std::env::args_os().next().is_some_and(|name| name == "/init") {
        init::run_as_init();
    }
    let args: Vec<String> = std::env::args().skip(1).collect();
    let outcome = match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["micro", ref options @ ..] => micro::run(options),
        ["run", plan] => runner::read_plan(Path::new(plan))
            .and_then(|plan| runner::run(&plan, launch::Place::Host, &mut io::stdout())),
        _ => Err(io::Error::other(micro::USAGE)),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{}: {error}", wire::AGENT_NAME);
            ExitCode::FAILURE
        }
    }
}
