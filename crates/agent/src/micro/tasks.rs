//! Paths through tasks, signals, clocks and timers.

use std::ffi::c_long;
use std::os::fd::AsRawFd;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};
use std::{hint, io, thread};

use super::operation::{Operation, Removal, address_of, call, open_by, repeating};
use crate::sys::{FUTEX_WAIT_PRIVATE, FUTEX_WAKE_PRIVATE, number};

const CLOCK_MONOTONIC: usize = 1;
const CLOCK_THREAD_CPUTIME_ID: usize = 3;
const PR_SET_TIMERSLACK: usize = 29;
const SIG_BLOCK: usize = 0;
const SIG_UNBLOCK: usize = 1;

/// A `struct itimerspec` that is never due.
const IN_AN_HOUR: [u64; 4] = [0, 0, 3600, 0];

pub fn prepare(test: &str) -> io::Result<Operation> {
    let (mut buffer, mut time) = ([0_u64; 128], IN_AN_HOUR);
    // SAFETY: each call gets structures of the layouts that it expects, or the larger buffer.
    Ok(unsafe {
        match test {
            "exec" => {
                let mut command = Command::new("/proc/self/exe");
                command.arg("exit");
                repeating(move || command.status())
            }
            "thread" => repeating(|| thread::Builder::new().spawn(|| ()).map(|it| it.join())),
            "futex_sleep" => {
                let own = Player(Arc::new(AtomicU32::new(0)));
                let other = Player(Arc::clone(&own.0));
                thread::Builder::new().spawn(move || while other.pass_to(0) {})?;
                repeating(move || Ok(own.pass_to(1)))
            }
            "affinity" => repeating(move || {
                let bytes = call(number::SCHED_GETAFFINITY, [0, 1024, address_of(&mut buffer)])?;
                call(number::SCHED_SETAFFINITY, [0, bytes, address_of(&mut buffer)])
            }),
            "getrusage" => repeating(move || call(number::GETRUSAGE, [0, address_of(&mut buffer)])),
            "prlimit" => {
                repeating(move || call(number::PRLIMIT, [0, 0, 0, address_of(&mut buffer)]))
            }
            "getrandom" => {
                repeating(move || call(number::GETRANDOM, [address_of(&mut buffer), 32]))
            }
            "sigprocmask" => repeating(|| {
                let mut user_signal = 1_u64 << 11;
                call(number::RT_SIGPROCMASK, [SIG_BLOCK, address_of(&mut user_signal), 0, 8])?;
                call(number::RT_SIGPROCMASK, [SIG_UNBLOCK, address_of(&mut user_signal), 0, 8])
            }),
            // A `stack_t` with a stack, and one that takes it away.
            "sigaltstack" => {
                let mut stack = vec![0_u8; 1 << 16];
                repeating(move || {
                    let mut own = [address_of(&mut stack[..]), 0, stack.len()];
                    call(number::SIGALTSTACK, [address_of(&mut own)])?;
                    call(number::SIGALTSTACK, [address_of(&mut [0_usize, 2, 0])])
                })
            }
            "clock" => repeating(|| Ok(hint::black_box(Instant::now()))),
            "cpu_clock" => repeating(move || {
                call(number::CLOCK_GETTIME, [CLOCK_THREAD_CPUTIME_ID, address_of(&mut time)])
            }),
            // Without slack, the task hardly waits, and the timer's own path is what takes the time.
            "nanosleep" => {
                call(number::PRCTL, [PR_SET_TIMERSLACK, 1])?;
                repeating(|| {
                    thread::sleep(Duration::from_nanos(1));
                    Ok(())
                })
            }
            "timerfd" => {
                let timer = open_by(number::TIMERFD_CREATE, [CLOCK_MONOTONIC])?;
                repeating(move || {
                    call(
                        number::TIMERFD_SETTIME,
                        [timer.as_raw_fd() as usize, 0, address_of(&mut time)],
                    )
                })
            }
            "posix_timer" => {
                let mut id = 0_i32;
                call(number::TIMER_CREATE, [CLOCK_MONOTONIC, 0, address_of(&mut id)])?;
                let timer = Removal(number::TIMER_DELETE, [id as usize, 0, 0]);
                repeating(move || {
                    call(number::TIMER_SETTIME, [timer.id(), 0, address_of(&mut time)])
                })
            }
            _ => return Err(io::Error::other("no such test")),
        }
    })
}

/// One of two threads that take turns. The word says whose turn it is.
struct Player(Arc<AtomicU32>);

impl Player {
    const LEFT: u32 = 2;

    /// Sleeps until the turn comes back. False if the other has left instead.
    fn pass_to(&self, other: u32) -> bool {
        let _ = self.0.compare_exchange(1 - other, other, Ordering::SeqCst, Ordering::SeqCst);
        self.futex(FUTEX_WAKE_PRIVATE, 1);
        while self.0.load(Ordering::SeqCst) == other {
            self.futex(FUTEX_WAIT_PRIVATE, other);
        }
        self.0.load(Ordering::SeqCst) < Self::LEFT
    }

    /// An error only says that the word has changed.
    fn futex(&self, operation: c_long, value: u32) {
        let arguments = [self.0.as_ptr().expose_provenance(), operation as usize, value as usize];
        // SAFETY: the word outlives the call.
        let _ = unsafe { call(number::FUTEX, arguments) };
    }
}

impl Drop for Player {
    fn drop(&mut self) {
        self.0.fetch_or(Self::LEFT, Ordering::SeqCst);
        self.futex(FUTEX_WAKE_PRIVATE, 1);
    }
}
