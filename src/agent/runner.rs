//! Executes a plan's steps, each in an empty directory and within its deadline.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{hint, thread};

use crate::sys::{self, while_doing};
use crate::wire::{Exit, MAX_OUTPUT, Message, Plan, Step};

/// One tick at the lowest HZ, so that a step can start at any phase of the timer.
const LONGEST_TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// The whole machine is ours.
    Guest,
    /// Somebody's running system: touch nothing outside the working directory.
    Host,
}

pub fn read_plan(path: &Path) -> io::Result<Plan> {
    let text = fs::read_to_string(path).map_err(while_doing("reading the plan"))?;
    Plan::decode(&text).ok_or_else(|| io::Error::other("the plan is damaged"))
}

pub fn run(plan: &Plan, place: Place, port: &mut impl Write) -> io::Result<()> {
    let mut send = |message: Message| {
        port.write_all(message.encode().as_bytes())?;
        port.flush()
    };
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    send(Message::Hello { release: release.trim().to_owned() })?;
    raise_open_file_limit();
    for (index, step) in plan.steps.iter().enumerate() {
        shift_timer_phase(plan.seed, index);
        let (started, mut executions) = (Instant::now(), 0);
        while step.repeat.wants_more(executions, started.elapsed()) {
            let (exit, output) = execute(step, place)?;
            send(Message::Ran { step: index, exit, output })?;
            executions += 1;
            if exit != Exit::Code(0) {
                break;
            }
        }
    }
    send(Message::Done)
}

/// hackbench holds two descriptors for each of its tasks.
fn raise_open_file_limit() {
    let mut limits = [0; 2];
    if sys::setrlimit(sys::RLIMIT_NOFILE, &[1 << 20; 2]) != 0
        && sys::getrlimit(sys::RLIMIT_NOFILE, &mut limits) == 0
    {
        sys::setrlimit(sys::RLIMIT_NOFILE, &[limits[1]; 2]);
    }
}

/// Spins rather than sleeps: without high-resolution timers a sleep ends on a tick.
fn shift_timer_phase(seed: u64, step: usize) {
    let mut hasher = DefaultHasher::new();
    (seed, step).hash(&mut hasher);
    let delay = LONGEST_TICK.mul_f64(hasher.finish() as f64 / u64::MAX as f64);
    let started = Instant::now();
    while started.elapsed() < delay {
        // Reading an emulated clock is slow for the host, so do it seldom.
        (0..500).for_each(|turn| _ = hint::black_box(turn));
    }
}

fn execute(step: &Step, place: Place) -> io::Result<(Exit, Vec<u8>)> {
    let (scratch, log_path) = (Path::new("scratch"), Path::new("output"));
    fs::create_dir_all(scratch)?;
    let log = File::create(log_path)?;
    let mut command = command_for(step, place)?;
    command.current_dir(scratch).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    let child =
        command.spawn().map_err(while_doing(&format!("starting {}", step.argv.join(" "))))?;
    let exit = wait(child, step.deadline)?;
    if place == Place::Guest {
        end_stragglers();
    }
    let mut output = Vec::new();
    File::open(log_path)?.take(MAX_OUTPUT).read_to_end(&mut output)?;
    fs::remove_dir_all(scratch).map_err(while_doing("emptying the scratch directory"))?;
    Ok((exit, output))
}

/// A program runs with the loader and libraries that were copied with it, and no others.
fn command_for(step: &Step, place: Place) -> io::Result<Command> {
    let (program, arguments) =
        step.argv.split_first().ok_or_else(|| io::Error::other("a step has no program"))?;
    let expected = Path::new(&step.loader);
    let own_loader = expected.file_name().map(|name| PathBuf::from(&step.libraries).join(name));
    let mut command = Command::new(program);
    match own_loader {
        // A link keeps /proc/self/exe true, which stress-ng relies on.
        Some(loader) if place == Place::Guest => {
            let _ = fs::remove_file(expected);
            fs::create_dir_all(expected.parent().unwrap_or(expected))?;
            symlink(loader, expected)?;
        }
        Some(loader) => {
            command = Command::new(loader);
            command.arg(program);
        }
        None => {}
    }
    command.args(arguments).env_clear().env("LD_LIBRARY_PATH", &step.libraries);
    Ok(command)
}

/// Sleeps until the child ends, so that nothing of ours runs beside the benchmark.
fn wait(mut child: Child, deadline: Duration) -> io::Result<Exit> {
    let pid = child.id().cast_signed();
    let (ended, end_seen) = mpsc::channel::<()>();
    let watchdog = thread::spawn(move || {
        let late = end_seen.recv_timeout(deadline) == Err(mpsc::RecvTimeoutError::Timeout);
        late && sys::kill(pid, sys::SIGKILL) == 0
    });
    let status = child.wait()?;
    drop(ended);
    Ok(if watchdog.join().unwrap_or(false) { Exit::TimedOut } else { status.into() })
}

/// What one benchmark left running would slow the next.
fn end_stragglers() {
    sys::kill(-1, sys::SIGKILL);
    let give_up = Instant::now() + Duration::from_secs(5);
    loop {
        match sys::waitpid(-1, &mut 0, sys::WNOHANG) {
            0 if Instant::now() < give_up => thread::sleep(Duration::from_millis(1)),
            1.. => {}
            _ => return,
        }
    }
}
