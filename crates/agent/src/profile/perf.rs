//! Perf events on every CPU: samples with their callers, and the processor's counters.
//!
//! It asks the kernel directly, so no perf program has to match the kernel under test.

use std::ffi::c_ulong;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};

use super::chains::Chains;
use crate::files::{matching, name_of};
use crate::sys::{self, checked, page};
use crate::wire::Pairs;

/// A type and a config, as `perf_event_open` takes them.
type Event = (u32, u64);

const BY_CLOCK: &str = "perf, cpu-clock";

const CYCLES: Event = (0, 0);
const CPU_CLOCK: Event = (1, 0);
const COUNTERS: [(&str, Event); 4] = [
    ("cpu-cycles", CYCLES),
    ("instructions", (0, 1)),
    ("cache-misses", (0, 3)),
    ("branch-misses", (0, 5)),
];

/// No multiple of a timer's rate. The clock's events only keep it on average.
const SAMPLES_PER_SECOND: u64 = 997;
/// The function itself and four callers.
const MAX_FRAMES: u16 = 5;
const BUFFER_WORDS: usize = (64 << 10) / 8;

const SAMPLE_CALLCHAIN: u64 = 1 << 5;
const FLAG_FREQUENCY: u64 = 1 << 10;
const FLAG_NO_USER_CALLCHAIN: u64 = 1 << 22;
const CLOSE_ON_EXEC: u64 = 8;
const SET_PERIOD: c_ulong = 0x4008_2404;
const RECORD_SAMPLE: u32 = 9;
/// From here up, a chain's entry marks a context and is no address.
const FIRST_MARKER: u64 = -4095_i64 as u64;
/// In the mapping's first page, in words.
const HEAD: usize = 128;
const TAIL: usize = 129;

/// `struct perf_event_attr`, as of Linux 4.8.
#[repr(C)]
#[derive(Default)]
struct Attributes {
    kind: u32,
    size: u32,
    config: u64,
    frequency: u64,
    sample_type: u64,
    read_format: u64,
    flags: u64,
    unused: [u32; 15],
    most_frames: u16,
    reserved: u16,
}

/// One CPU's samples. The kernel writes the words too, hence atomics.
struct Ring {
    words: &'static [AtomicU64],
    event: File,
}

pub struct Perf {
    source: &'static str,
    rings: Vec<Ring>,
    counters: Vec<(&'static str, Vec<File>)>,
    chains: Chains,
}

impl Perf {
    pub fn start() -> io::Result<Self> {
        // Cycles interrupt even code that has interrupts off. A guest often cannot count them.
        let (source, events) = match on_every_cpu(CYCLES, true) {
            Ok(events) => ("perf, cycles", events),
            Err(_) => (BY_CLOCK, on_every_cpu(CPU_CLOCK, true)?),
        };
        let counter = |&(name, event)| Some((name, on_every_cpu(event, false).ok()?));
        Ok(Self {
            source,
            rings: events.into_iter().map(Ring::of).collect::<io::Result<_>>()?,
            counters: COUNTERS.iter().filter_map(counter).collect(),
            chains: Chains::new(),
        })
    }

    pub fn drain(&mut self) {
        self.rings.iter().for_each(|ring| ring.drain(&mut self.chains));
        if self.source == BY_CLOCK {
            self.rings.iter().for_each(Ring::vary_period);
        }
    }

    pub fn finish(mut self) -> (&'static str, Chains, Pairs<u64>) {
        self.drain();
        let count = |mut event: &File| {
            let mut bytes = [0; 8];
            event.read_exact(&mut bytes).map_or(0, |()| u64::from_ne_bytes(bytes))
        };
        let total = |(name, events): &(&str, Vec<File>)| {
            (format!("perf-stat.{name}"), events.iter().map(count).sum())
        };
        (self.source, self.chains, self.counters.iter().map(total).collect())
    }
}

fn on_every_cpu((kind, config): Event, samples: bool) -> io::Result<Vec<File>> {
    let mut attributes =
        Attributes { kind, size: size_of::<Attributes>() as u32, config, ..Attributes::default() };
    if samples {
        attributes.frequency = SAMPLES_PER_SECOND;
        attributes.sample_type = SAMPLE_CALLCHAIN;
        attributes.flags = FLAG_FREQUENCY | FLAG_NO_USER_CALLCHAIN;
        attributes.most_frames = MAX_FRAMES;
    }
    // Only a CPU that is online has a topology.
    let online = matching("/sys/devices/system/cpu/cpu*/topology");
    let cpus = online.iter().filter_map(|path| name_of(path.parent()?)[3..].parse::<i32>().ok());
    let open = |cpu: i32| {
        // SAFETY: `Attributes` has the kernel's layout and states its size.
        let descriptor = checked(unsafe {
            sys::syscall(sys::number::PERF_EVENT_OPEN, &attributes, -1, cpu, -1, CLOSE_ON_EXEC)
        })?;
        // SAFETY: the descriptor is new, and nothing else owns it.
        Ok(unsafe { File::from_raw_fd(descriptor as i32) })
    };
    cpus.map(open).collect()
}

impl Ring {
    fn of(event: File) -> io::Result<Self> {
        let (length, protection) = (page() + 8 * BUFFER_WORDS, sys::PROT_READ_WRITE);
        // SAFETY: a new mapping, which lasts until the ring is dropped.
        let start = unsafe {
            sys::mmap(ptr::null_mut(), length, protection, sys::MAP_SHARED, event.as_raw_fd(), 0)
        };
        checked(start as isize)?;
        // SAFETY: the mapping is aligned, and has that length.
        let words = unsafe { std::slice::from_raw_parts(start.cast(), length / 8) };
        Ok(Self { words, event })
    }

    /// A steady clock falls into step with a steady loop, and then hits the same few places of it.
    fn vary_period(&self) {
        let mean = 1_000_000_000 / SAMPLES_PER_SECOND;
        let nanoseconds = mean * 3 / 4 + RandomState::new().hash_one(()) % (mean / 2);
        // SAFETY: the command reads one number.
        unsafe { sys::ioctl(self.event.as_raw_fd(), SET_PERIOD, &nanoseconds) };
    }

    fn drain(&self, chains: &mut Chains) {
        let word = |at: usize| self.words[page() / 8 + at % BUFFER_WORDS].load(Ordering::Relaxed);
        let head = self.words[HEAD].load(Ordering::Acquire);
        let mut at = self.words[TAIL].load(Ordering::Relaxed) as usize / 8;
        while at < head as usize / 8 {
            // A record starts with its type and its size; a sample then has its chain's length.
            let (kind, words) = (word(at) as u32, (word(at) >> 48) as usize / 8);
            if kind == RECORD_SAMPLE {
                let chain =
                    (at + 2..at + words).map(word).filter(|it| (1..FIRST_MARKER).contains(it));
                *chains.entry(chain.collect()).or_default() += 1;
            }
            at += words.max(1);
        }
        self.words[TAIL].store(head, Ordering::Release);
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: only this ring refers to the mapping.
        unsafe { sys::munmap(self.words.as_ptr().cast_mut().cast(), size_of_val(self.words)) };
    }
}
