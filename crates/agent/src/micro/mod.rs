//! Times one workload over a number of processes or threads, in rounds that differ in their state.

mod affinity;
mod ballast;
mod common;
mod files;
mod io_uring;
mod ipc;
mod memory;
mod operation;
mod tasks;
mod ticks;
mod workloads;

use std::f64::consts::PI;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, thread};

use crate::draw::Draw;
use crate::profile::mark;
use crate::sys::{self, checked};
use crate::wire::micro::{COMMON_TESTS, MICRO_VERSION, UNSUPPORTED, micro_tests};
use crate::wire::{CPU_START_MARK, CPU_STOP_MARK, PIN_VARIABLE, SEED_VARIABLE};
use ballast::{Ballast, STATES};
use operation::{Operation, Setting};
use ticks::Ticks;

pub const USAGE: &str = "usage: slowhound-agent micro TEST process|thread TASKS MILLISECONDS";

/// The least that a task has of a round: alone on its CPU, and where it waits for time slices.
const SHORTEST_ROUND: Duration = Duration::from_micros(1500);
const SHORTEST_SHARE_OF_A_CPU: Duration = Duration::from_millis(15);

pub fn run(options: &[&str]) -> io::Result<()> {
    let usage = || io::Error::other(format!("{USAGE}\ntests: {}", micro_tests().join(" ")));
    let [test, mode @ ("process" | "thread"), tasks, milliseconds] = *options else {
        return Err(usage());
    };
    let (Ok(tasks @ 1..), Ok(milliseconds @ 1..), true) =
        (tasks.parse::<usize>(), milliseconds.parse::<u32>(), micro_tests().contains(&test))
    else {
        return Err(usage());
    };
    let runtime = Duration::from_millis(milliseconds.into());
    let (operations, elapsed) = measure(test, mode == "thread", tasks, runtime)?;
    writeln!(
        io::stdout(),
        "micro version={MICRO_VERSION} test={test} mode={mode} tasks={tasks} \
         ops={operations} nanoseconds={} end",
        elapsed.as_nanos()
    )
}

/// What the tasks share. Pipes work the same between threads and between processes.
struct Race {
    test: String,
    is_threaded: bool,
    rounds: usize,
    runtime: Duration,
    seed: u64,
    epoch: Instant,
    ticks: Ticks,
    /// Each task reads a round's start time, and so waits for it. Rounds take the two in turn, so
    /// that a quick task cannot take a slow one's.
    starts: [PipeReader; 2],
    /// Each task writes a record when it is ready for a round, and after the last.
    records: PipeWriter,
}

/// Whether all went well, the operations done in the round before, and when they began and ended.
type Record = [u64; 4];

fn rounds_in(runtime: Duration, tasks: usize, cpus: usize) -> usize {
    let shortest = match tasks.div_ceil(cpus) {
        1 => SHORTEST_ROUND,
        sharing => SHORTEST_SHARE_OF_A_CPU.mul_f64(sharing as f64),
    };
    (runtime.div_duration_f64(shortest) as usize).clamp(1, STATES)
}

fn measure(
    test: &str,
    is_threaded: bool,
    tasks: usize,
    runtime: Duration,
) -> io::Result<(u64, Duration)> {
    let rounds = rounds_in(runtime, tasks, thread::available_parallelism()?.get());
    if COMMON_TESTS.split(' ').any(|it| it == test) {
        common::set_up(tasks)?;
    }
    let ((even, even_starter), (odd, odd_starter)) = (io::pipe()?, io::pipe()?);
    let (mut records_in, records) = io::pipe()?;
    let epoch = Instant::now();
    let race = Arc::new(Race {
        test: test.to_owned(),
        is_threaded,
        rounds,
        runtime,
        seed: env::var(SEED_VARIABLE).ok().and_then(|it| it.parse().ok()).unwrap_or(0),
        epoch,
        ticks: Ticks::watch(epoch),
        starts: [even, odd],
        records,
    });
    for index in 0..tasks {
        let race = Arc::clone(&race);
        let task = move || {
            if let Err(error) = race.run_task(index) {
                let start =
                    if error.kind() == io::ErrorKind::Unsupported { UNSUPPORTED } else { "" };
                eprintln!("{start}{}: {error}", race.test);
                let _ = write_record(&race.records, [0; 4]);
            }
        };
        if is_threaded {
            thread::Builder::new().spawn(task)?;
        // SAFETY: this process has one thread, so the child may do anything.
        } else if checked(unsafe { sys::fork() })? == 0 {
            let _ = sys::die_with_parent();
            task();
            sys::_exit(0);
        }
    }
    drop(race);

    let mut gather =
        || (0..tasks).map(|_| read_record(&mut records_in)).collect::<io::Result<Vec<Record>>>();
    let (mut operations, mut elapsed) = (0, 0);
    gather()?;
    for mut starter in [&even_starter, &odd_starter].into_iter().cycle().take(rounds) {
        starter.write_all(&nanoseconds(epoch.elapsed()).to_ne_bytes().repeat(tasks))?;
        let records = gather()?;
        let column = |place: usize| records.iter().map(move |record| record[place]);
        operations += column(1).sum::<u64>();
        elapsed += column(3).max().unwrap_or(0) - column(2).min().unwrap_or(0);
    }
    Ok((operations, Duration::from_nanos(elapsed)))
}

impl Race {
    fn run_task(&self, task: usize) -> io::Result<()> {
        let counts_sharing = env::var_os(PIN_VARIABLE).is_some();
        let is_pinned = counts_sharing || self.test == "migrate";
        let cpus = if is_pinned { affinity::pin(task)? } else { [0; 2] };
        // The same in every task, since threads must agree on where the heap ends.
        let mut draw = Draw::of(self.seed);
        let has_own_state = !self.is_threaded || task == 0;
        let mut ballast = has_own_state
            .then(|| Ballast::new(&mut draw.clone(), ["fork", "exec"].contains(&&*self.test)))
            .transpose()?;
        let mut record = [1, 0, 0, 0];
        for round in 0..self.rounds {
            let state = round * STATES / self.rounds;
            ballast.iter_mut().try_for_each(|it| it.grow_to(state))?;
            // Where sharing is counted, RCU's work is kept apart.
            if !counts_sharing {
                ballast::start_grace_period()?;
            }
            let mut operation =
                workloads::prepare(&self.test, Setting { task, cpus, state, draw: &mut draw })?;
            // Once outside the timing, to fault in its code and data.
            operation()?;
            write_record(&self.records, record)?;
            let mut start = [0; 8];
            (&self.starts[round % 2]).read_exact(&mut start)?;
            let deadline = Duration::from_nanos(u64::from_ne_bytes(start)) + self.length_of(round);
            // The next pause will be about as long as the last.
            let pause = self.epoch.elapsed() - Duration::from_nanos(record[3]);
            let deadline = self.ticks.room_for(pause, deadline);
            mark::<CPU_START_MARK>();
            record = self.repeat_until(deadline, &mut operation)?;
            mark::<CPU_STOP_MARK>();
        }
        write_record(&self.records, record)
    }

    /// A Hann window. Costs repeat with the number of mappings, and with rounds of one length it
    /// would matter where in that cycle the first and the last fall.
    fn length_of(&self, round: usize) -> Duration {
        let steps = (self.rounds + 1) as f64;
        self.runtime.mul_f64(2.0 * (PI * (round + 1) as f64 / steps).sin().powi(2) / steps)
    }

    /// The clock is read between batches, which grow and then shrink, to end near the deadline.
    fn repeat_until(&self, deadline: Duration, operation: &mut Operation) -> io::Result<Record> {
        let (began, mut done, mut batch) = (self.epoch.elapsed(), 0, 1);
        loop {
            for _ in 0..batch {
                operation()?;
            }
            done += batch;
            let now = self.epoch.elapsed();
            let fitting = deadline.saturating_sub(now).div_duration_f64(now - began) * done as f64;
            if now >= deadline || fitting < (done as f64 / 32.0).max(0.5) {
                return Ok([1, done, nanoseconds(began), nanoseconds(now)]);
            }
            // Half of what fits, since the task may lose its CPU for a while.
            batch = ((fitting / 2.0) as u64).clamp(1, 3 * done);
        }
    }
}

fn nanoseconds(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}

/// One write, which a pipe keeps whole.
fn write_record(mut pipe: &PipeWriter, record: Record) -> io::Result<()> {
    pipe.write_all(record.map(u64::to_ne_bytes).as_flattened())
}

fn read_record(pipe: &mut PipeReader) -> io::Result<Record> {
    let mut bytes = [[0; 8]; 4];
    pipe.read_exact(bytes.as_flattened_mut())?;
    match bytes.map(u64::from_ne_bytes) {
        [0, ..] => Err(io::Error::other("a task failed")),
        record => Ok(record),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tasks_that_share_a_cpu_get_fewer_and_longer_rounds() {
        let rounds = |milliseconds, tasks| rounds_in(Duration::from_millis(milliseconds), tasks, 4);
        assert_eq!([rounds(200, 4), rounds(30, 1), rounds(1, 1)], [STATES, 20, 1]);
        assert_eq!([rounds(200, 8), rounds(2000, 8)], [6, STATES]);
    }
}
