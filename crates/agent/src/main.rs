//! The agent: a test machine's init, the runner of a plan, the `micro` suite, and the lab's hand
//! on hardware's own system.
//!
//! `build.rs` compiles this directory alone into a static program, so it may
//! use the standard library and the C library but no crate.

#[path = "../../arch/src/architectures/mod.rs"]
mod arch;
mod arguments;
mod block;
mod draw;
mod files;
mod home;
mod init;
mod landing;
mod launch;
mod micro;
mod monitors;
mod mount;
mod network;
mod profile;
mod runner;
mod setup;
mod snapshot;
mod state;
mod steps;
mod sys;
mod wire;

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
        // What the `exec` test starts.
        ["exit"] => Ok(()),
        ["run", plan] => runner::read_plan(Path::new(plan)).and_then(|plan| {
            runner::run(&plan, launch::Environment::Host, Vec::new(), &mut io::stdout())
        }),
        ["probe", connection, ref wanted @ ..] => home::probe(connection, wanted),
        ["launch", method, image, initramfs, cmdline] => {
            home::launch(method, [image, initramfs], cmdline)
        }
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
