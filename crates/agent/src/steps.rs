//! Executes one case's steps in the directory that they share, each within its deadline.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use crate::files::{matching, name_of, text_of};
use crate::launch::{Environment, command_for};
use crate::profile::mark;
use crate::state::{Heap, State};
use crate::sys::{self, while_doing};
use crate::wire::{
    CasePlan, Exec, Exit, MAX_OUTPUT_BYTES, PIN_VARIABLE, Plan, Profiler, Role, SEED_VARIABLE,
    START_MARK, STOP_MARK,
};

pub struct Ended {
    pub exit: Exit,
    pub elapsed: Duration,
    pub output: Vec<u8>,
}

pub struct Bench {
    place: Environment,
    scratch: PathBuf,
    cgroup: Option<PathBuf>,
    servers: Vec<Child>,
    seed: u64,
    /// The plugin counts `micro` by CPU, so its tasks must not move.
    pins: bool,
    state: Option<State>,
    _heap: Option<Heap>,
}

impl Bench {
    pub fn open(case: &CasePlan, place: Environment, plan: &Plan) -> io::Result<Self> {
        let (seed, is_counted) =
            (plan.seed, matches!(plan.profiler, Some(Profiler::Plugin { .. })));
        let pins = is_counted && thread::available_parallelism()?.get() > 1;
        let mut state = match place == Environment::Guest && !case.steps.iter().all(Exec::is_micro)
        {
            true => State::enter(seed).map_err(while_doing("entering another state"))?,
            false => None,
        };
        let parent = case.directory.as_ref().map_or_else(env::current_dir, |it| Ok(it.into()))?;
        let scratch = parent.join(format!("scratch{}", state.as_ref().map_or("", |it| &it.suffix)));
        fs::create_dir(&scratch).map_err(while_doing("making the scratch directory"))?;
        let kit = case.steps.first().and_then(|step| step.launch.kit.as_ref());
        if let Some(home) = kit.map(|kit| Path::new(kit).join("home")).filter(|it| it.is_dir()) {
            copy_tree(&home, &scratch).map_err(while_doing("copying the benchmark's directory"))?;
        }
        if let Some(state) = &mut state {
            let kits = BTreeSet::from_iter(case.steps.iter().flat_map(|step| &step.launch.kit));
            let programs = kits.into_iter().map(|kit| Path::new(kit).join("bin"));
            for directory in programs.chain([scratch.clone()]) {
                state.add_mappings(&directory).map_err(while_doing("adding mappings"))?;
            }
        }
        let cgroup = case.cgroup.as_ref().map(|group| Path::new(group).join("cgroup.procs"));
        // Only an optional one can be missing.
        let cgroup = cgroup.filter(|it| it.exists());
        let heap = pins.then(|| Heap::stir(seed)).transpose();
        let _heap = heap.map_err(while_doing("stirring the kernel's heap"))?;
        Ok(Self { place, scratch, cgroup, servers: Vec::new(), seed, pins, state, _heap })
    }

    /// None once the server listens; else how it ended.
    pub fn serve(&mut self, step: &Exec, port: u16) -> io::Result<Option<Ended>> {
        let (started, log) = (Instant::now(), format!("server-{}", self.servers.len()));
        if is_bound(port) {
            let output = format!("port {port} is in use").into_bytes();
            return Ok(Some(Ended { exit: Exit::Code(1), elapsed: Duration::ZERO, output }));
        }
        self.write_files(step)?;
        self.servers.push(self.start(step, &log)?);
        while !is_bound(port) {
            let status = self.servers.last_mut().map_or(Ok(None), Child::try_wait)?;
            if status.is_some() || started.elapsed() > step.deadline {
                let exit = status.map_or(Exit::TimedOut, Exit::from);
                // A server that leaves without a complaint has failed all the same.
                let exit = if exit == Exit::Code(0) { Exit::Code(1) } else { exit };
                return Ok(Some(Ended {
                    exit,
                    elapsed: started.elapsed(),
                    output: output_in(&log)?,
                }));
            }
            thread::sleep(Duration::from_millis(20));
        }
        Ok(None)
    }

    /// One result for each copy. Meanwhile nothing of ours runs but `look`, once in each `period`.
    pub fn execute(
        &mut self,
        step: &Exec,
        period: Duration,
        look: &mut (impl FnMut() + Send),
    ) -> io::Result<Vec<Ended>> {
        self.write_files(step)?;
        let logs: Vec<String> =
            (0..step.copies.max(1)).map(|copy| format!("output-{copy}")).collect();
        // `micro` marks its own rounds.
        let is_marked = step.role == Role::Measure && !step.is_micro();
        is_marked.then(mark::<START_MARK>);
        let started = Instant::now();
        let mut children =
            logs.iter().map(|log| self.start(step, log)).collect::<io::Result<Vec<Child>>>()?;
        let pids: Vec<i32> = children.iter().map(|child| child.id().cast_signed()).collect();
        let (end_seen, ended) = io::pipe()?;
        let (statuses, is_late) = thread::scope(|scope| {
            let watchdog = scope.spawn(move || {
                while !closes_within(&end_seen, period) {
                    if started.elapsed() > step.deadline {
                        pids.iter().for_each(|&pid| _ = sys::kill(pid, sys::SIGKILL));
                        return true;
                    }
                    look();
                }
                false
            });
            let wait = |child: &mut Child| Ok((Exit::from(child.wait()?), started.elapsed()));
            let statuses: io::Result<Vec<_>> = children.iter_mut().map(wait).collect();
            drop(ended);
            (statuses, watchdog.join().unwrap_or(false))
        });
        is_marked.then(mark::<STOP_MARK>);
        if self.place == Environment::Guest && self.servers.is_empty() {
            end_stragglers();
        }
        let ended = |((exit, elapsed), log): ((Exit, Duration), &String)| {
            let output = output_in(log)?;
            let exit = match output.len() as u64 {
                _ if is_late => Exit::TimedOut,
                length if length > MAX_OUTPUT_BYTES => Exit::Flooded,
                _ => exit,
            };
            Ok(Ended { exit, elapsed, output })
        };
        statuses?.into_iter().zip(&logs).map(ended).collect()
    }

    pub fn close(mut self) -> io::Result<()> {
        for server in &mut self.servers {
            // Asked first, so that it takes its workers with it.
            sys::kill(server.id().cast_signed(), sys::SIGTERM);
            let give_up = Instant::now() + Duration::from_secs(10);
            while server.try_wait()?.is_none() && Instant::now() < give_up {
                thread::sleep(Duration::from_millis(10));
            }
            server.kill()?;
            server.wait()?;
        }
        if self.place == Environment::Guest {
            end_stragglers();
        }
        // What a benchmark leaves on a test disk goes when that is formatted.
        match fs::remove_dir_all(&self.scratch) {
            Err(_) if !self.scratch.starts_with(env::current_dir()?) => Ok(()),
            outcome => outcome.map_err(while_doing("emptying the scratch directory")),
        }
    }

    fn write_files(&self, step: &Exec) -> io::Result<()> {
        step.files.iter().try_for_each(|(name, text)| fs::write(self.scratch.join(name), text))?;
        fs::write("input", &step.input)
    }

    fn start(&self, step: &Exec, log: &str) -> io::Result<Child> {
        let log = File::create(log)?;
        let mut command = command_for(&step.launch, self.place)?;
        let input = if step.input.is_empty() { Stdio::null() } else { File::open("input")?.into() };
        command.current_dir(&self.scratch).stdin(input).stdout(log.try_clone()?).stderr(log);
        command.envs(step.environment.iter().map(|(name, value)| (name, value)));
        if step.is_micro() {
            command.env(SEED_VARIABLE, self.seed.to_string());
            command.envs(self.pins.then_some((PIN_VARIABLE, "1")));
        }
        if step.is_unprivileged && sys::geteuid() == 0 {
            chown(&self.scratch, Some(sys::NOBODY), Some(sys::NOBODY))?;
            command.uid(sys::NOBODY).gid(sys::NOBODY);
        }
        if let Some(members) = &self.cgroup {
            let members = File::options().write(true).open(members)?;
            // SAFETY: a write to an open file is safe between fork and exec.
            unsafe { command.pre_exec(move || (&members).write_all(b"0")) };
        }
        self.state.iter().for_each(|state| state.pass_to(&mut command));
        command.spawn().map_err(while_doing(&format!("starting {}", step.launch.argv.join(" "))))
    }
}

/// Not a channel, which would sleep on a futex: a waiter in the hash bucket of a benchmark's own
/// futex makes each of its wakes 6% slower, in some kernels and not in others.
fn closes_within(pipe: &io::PipeReader, period: Duration) -> bool {
    let mut watched = sys::PollFd { fd: pipe.as_raw_fd(), events: sys::POLLIN, revents: 0 };
    // SAFETY: one entry, which outlives the call.
    unsafe { sys::poll(&mut watched, 1, period.as_millis() as i32) > 0 }
}

fn output_in(log: &str) -> io::Result<Vec<u8>> {
    let mut output = Vec::new();
    File::open(log)?.take(MAX_OUTPUT_BYTES + 1).read_to_end(&mut output)?;
    fs::remove_file(log).map(|()| output)
}

fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let path = entry?.path();
        let target = to.join(path.file_name().unwrap_or_default());
        if path.is_dir() {
            copy_tree(&path, &target)?
        } else {
            fs::copy(&path, target).map(drop)?
        }
    }
    Ok(())
}

/// Asked of the kernel, since a connection would count as the server's first client.
fn is_bound(port: u16) -> bool {
    let ending = format!(":{port:04X}");
    [("tcp", "0A"), ("tcp6", "0A"), ("udp", "07"), ("udp6", "07")].iter().any(|(table, waiting)| {
        text_of(format!("/proc/net/{table}")).lines().any(|line| {
            let fields: Vec<&str> = line.split_whitespace().take(4).collect();
            matches!(fields[..], [_, local, _, state] if local.ends_with(&ending) && state == *waiting)
        })
    })
}

/// What one benchmark left running would slow the next. Kernel threads have no executable, and
/// are spared: nfsd's would obey.
fn end_stragglers() {
    let give_up = Instant::now() + Duration::from_secs(5);
    loop {
        match sys::waitpid(-1, &mut 0, sys::WNOHANG) {
            0 if Instant::now() < give_up => {
                for executable in matching("/proc/*/exe") {
                    if let Some(Ok(pid @ 2..)) = executable.parent().map(|it| name_of(it).parse()) {
                        sys::kill(pid, sys::SIGKILL);
                    }
                }
                thread::sleep(Duration::from_millis(1));
            }
            1.. => {}
            _ => return,
        }
    }
}
