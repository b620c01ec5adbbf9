//! Times one workload over a number of processes or threads.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::thread;
use std::time::{Duration, Instant};

use crate::sys::{self, checked};
use crate::wire::{MICRO_TESTS, MICRO_VERSION};
use crate::workloads;

pub const USAGE: &str = "usage: slowhound-agent micro TEST process|thread TASKS MILLISECONDS";

/// The clock is read between batches, which grow until one takes this share of the run.
const BATCHES_PER_RUN: u32 = 100;

pub fn run(options: &[&str]) -> io::Result<()> {
    let usage = || io::Error::other(format!("{USAGE}\ntests: {}", MICRO_TESTS.join(" ")));
    let [test, mode @ ("process" | "thread"), tasks, milliseconds] = *options else {
        return Err(usage());
    };
    let (Ok(tasks @ 1..), Ok(milliseconds @ 1..), true) =
        (tasks.parse::<usize>(), milliseconds.parse::<u32>(), MICRO_TESTS.contains(&test))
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
struct Race<'a> {
    test: &'a str,
    runtime: Duration,
    epoch: Instant,
    /// Each task reads the start time from here, and so waits for it.
    start: PipeReader,
    /// Each task writes a record here when it is ready, and another when it has finished.
    records: PipeWriter,
}

/// Whether all went well, the operations done, and the nanoseconds they took.
type Record = [u64; 3];

fn measure(
    test: &str,
    threads: bool,
    tasks: usize,
    runtime: Duration,
) -> io::Result<(u64, Duration)> {
    let (start, mut starter) = io::pipe()?;
    let (mut records_in, records) = io::pipe()?;
    let epoch = Instant::now();
    for index in 0..tasks {
        let (test, start, records) = (test.to_owned(), start.try_clone()?, records.try_clone()?);
        let task = move || {
            let race = Race { test: &test, runtime, epoch, start, records };
            let record = race.run_task(index).unwrap_or_else(|error| {
                eprintln!("{test}: {error}");
                [0; 3]
            });
            let _ = write_record(&race.records, record);
        };
        if threads {
            thread::Builder::new().spawn(task)?;
        // SAFETY: this process has one thread, so the child may do anything.
        } else if checked(unsafe { sys::fork() })? == 0 {
            let _ = sys::die_with_parent();
            task();
            sys::_exit(0);
        }
    }
    drop(records);

    for _ in 0..tasks {
        read_record(&mut records_in)?;
    }
    starter.write_all(&nanoseconds(epoch.elapsed()).to_ne_bytes().repeat(tasks))?;
    let (mut operations, mut longest) = (0, 0);
    for _ in 0..tasks {
        let [_, done, took] = read_record(&mut records_in)?;
        operations += done;
        longest = took.max(longest);
    }
    Ok((operations, Duration::from_nanos(longest)))
}

impl Race<'_> {
    fn run_task(&self, index: usize) -> io::Result<Record> {
        let mut operation = workloads::prepare(self.test, index)?;
        // Once outside the timing, to fault in its code and data.
        operation()?;
        write_record(&self.records, [1, 0, 0])?;
        let mut start = [0; 8];
        (&self.start).read_exact(&mut start)?;
        let started = self.epoch + Duration::from_nanos(u64::from_ne_bytes(start));

        let (mut done, mut batch, mut elapsed) = (0, 1, started.elapsed());
        while elapsed < self.runtime {
            for _ in 0..batch {
                operation()?;
            }
            done += batch;
            let before = std::mem::replace(&mut elapsed, started.elapsed());
            if elapsed - before < self.runtime / BATCHES_PER_RUN {
                batch *= 2;
            }
        }
        Ok([1, done, nanoseconds(elapsed)])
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
    let mut bytes = [[0; 8]; 3];
    pipe.read_exact(bytes.as_flattened_mut())?;
    match bytes.map(u64::from_ne_bytes) {
        [0, ..] => Err(io::Error::other("a task failed")),
        record => Ok(record),
    }
}
