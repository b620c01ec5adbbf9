//! Takes a plan's cases in turn: sets each up, measures it, and undoes the set-up.

use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, hint, thread};

use crate::draw::Draw;
use crate::files::text_of;
use crate::launch::Environment;
use crate::monitors::Monitors;
use crate::profile::{self, Recording, mark};
use crate::setup::Changes;
use crate::snapshot::snapshot;
use crate::steps::{Bench, Ended};
use crate::sys::{self, while_doing};
use crate::wire::{self, CasePlan, Exit, Message, Pairs, Plan, Profiler, Role};

/// One tick at the lowest HZ, so that a case can start at any phase of the timer.
const LONGEST_TICK: Duration = Duration::from_millis(10);

pub fn read_plan(path: &Path) -> io::Result<Plan> {
    let text = fs::read_to_string(path).map_err(while_doing("reading the plan"))?;
    wire::decode(text.trim_end()).ok_or_else(|| io::Error::other("the plan is damaged"))
}

/// `notes` join the snapshot.
pub fn run(
    plan: &Plan,
    place: Environment,
    notes: Pairs<String>,
    port: &mut impl Write,
) -> io::Result<()> {
    mark::<{ wire::BOOT_MARK }>();
    let mut runner = Runner { plan, port };
    let release = text_of("/proc/sys/kernel/osrelease");
    runner.send(&Message::Hello { release, snapshot: [snapshot(), notes].concat() })?;
    raise_open_file_limit();
    for (number, case) in plan.cases.iter().enumerate() {
        if place == Environment::Host && !case.setup.is_empty() {
            return Err(io::Error::other("only a test machine is set up"));
        }
        if place == Environment::Guest {
            settle();
        }
        let mut changes = Changes::default();
        let applied = case.setup.iter().try_for_each(|action| changes.apply(action));
        match applied.and_then(|()| Bench::open(case, place, plan)) {
            Ok(mut bench) => {
                runner.send(&Message::SetUp { case: number, proofs: changes.proofs.clone() })?;
                runner.take_steps(number, case, &mut bench)?;
                bench.close()?;
            }
            Err(why) => {
                runner.send(&Message::NotSetUp { case: number, reason: why.to_string() })?
            }
        }
        mark::<{ wire::END_MARK }>();
        changes.undo().map_err(while_doing("undoing a case's set-up"))?;
    }
    if let Some(Profiler::Plugin { has_map }) = plan.profiler {
        runner.send(&Message::Symbols { symbols: profile::symbols_for_the_host(has_map) })?;
    }
    runner.send(&Message::Done)
}

struct Runner<'a> {
    plan: &'a Plan,
    port: &'a mut dyn Write,
}

impl Runner<'_> {
    fn send(&mut self, message: &Message) -> io::Result<()> {
        self.port.write_all(wire::encode(message).as_bytes())?;
        self.port.flush()
    }

    /// Until one fails.
    fn take_steps(&mut self, number: usize, case: &CasePlan, bench: &mut Bench) -> io::Result<()> {
        let mut watchers: Option<(Monitors, Option<Recording>)> = None;
        let period = match self.plan.profiler {
            Some(Profiler::Best | Profiler::Ticks) => profile::DRAIN_EVERY,
            Some(Profiler::Plugin { .. }) | None => Duration::from_secs(1),
        };
        'steps: for (index, step) in case.steps.iter().enumerate() {
            if step.role == Role::Measure && watchers.is_none() {
                shift_timer_phase(self.plan.seed);
                watchers = Some((Monitors::start(), self.plan.profiler.and_then(Recording::start)));
            }
            let mut look = || {
                if let Some((monitors, recording)) = &mut watchers {
                    monitors.look();
                    recording.iter_mut().for_each(Recording::drain);
                }
            };
            let (started, mut executions) = (Instant::now(), 0);
            while step.repeat.wants_more(executions, started.elapsed()) {
                let ends = match step.role {
                    Role::Serve { port } => bench.serve(step, port).map(Vec::from_iter),
                    Role::Prepare | Role::Measure => bench.execute(step, period, &mut look),
                };
                // As a shell would have it. The other cases can still run.
                let ends = ends.unwrap_or_else(|why| {
                    vec![Ended {
                        exit: Exit::Code(127),
                        elapsed: Duration::ZERO,
                        output: why.to_string().into_bytes(),
                    }]
                });
                look();
                let has_failed = ends.iter().any(|end| end.exit != Exit::Code(0));
                for Ended { exit, elapsed, mut output } in ends {
                    if step.role != Role::Measure && !has_failed {
                        output.clear();
                    }
                    self.send(&Message::Ran { case: number, step: index, exit, elapsed, output })?;
                }
                if has_failed {
                    break 'steps;
                }
                executions += 1;
            }
        }
        let Some((monitors, recording)) = watchers else {
            return Ok(());
        };
        let monitored = monitors.finish(number);
        if let Some(profile) = recording.map(Recording::finish) {
            self.send(&Message::Profiled { case: number, profile })?;
        }
        self.send(&monitored)
    }
}

/// Takes away what earlier cases have left: dirty pages, cached names, scattered free memory, and
/// frees that wait for a grace period. A kernel may lack the files.
fn settle() {
    sys::sync();
    for (name, value) in [("drop_caches", "3"), ("compact_memory", "1")] {
        let _ = fs::write(format!("/proc/sys/vm/{name}"), value);
    }
    let _ = rewind_process_ids();
    thread::sleep(5 * LONGEST_TICK);
}

/// Their tree gains a level at 64 and at 4,096, so each case starts between the two. A lower
/// `pid_max` makes them wrap around, which unlike `ns_last_pid` needs no CHECKPOINT_RESTORE.
fn rewind_process_ids() -> io::Result<()> {
    const PID_MAX: &str = "/proc/sys/kernel/pid_max";
    /// Where the kernel starts again when it wraps around.
    const RESERVED_PIDS: i32 = 300;
    let mut last = 0;
    while last < 64 {
        last = sys::fork_and_wait()?;
    }
    if last > RESERVED_PIDS {
        let usual = fs::read_to_string(PID_MAX)?;
        fs::write(PID_MAX, (last + 1).to_string())?;
        let wrapped = sys::fork_and_wait();
        fs::write(PID_MAX, usual)?;
        wrapped?;
    }
    Ok(())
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
fn shift_timer_phase(seed: u64) {
    let delay = LONGEST_TICK * Draw::of(seed).below(1000) as u32 / 1000;
    let started = Instant::now();
    while started.elapsed() < delay {
        // Reading an emulated clock is slow for the host, so do it seldom.
        (0..500).for_each(|turn| _ = hint::black_box(turn));
    }
}
