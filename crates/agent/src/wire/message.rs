//! What the agent answers.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use super::line::{Fields, Wire, record, variants};

/// Names with their values.
pub type Pairs<T> = Vec<(String, T)>;

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    /// The kernel came up; `release` is its `uname -r`.
    Hello {
        release: String,
        snapshot: Pairs<String>,
    },
    /// The case's set-up took effect, and this is what was read back.
    SetUp {
        case: usize,
        proofs: Pairs<String>,
    },
    /// It did not, so the case does not run.
    NotSetUp {
        case: usize,
        reason: String,
    },
    /// One execution of a step ended.
    Ran {
        case: usize,
        step: usize,
        exit: Exit,
        elapsed: Duration,
        output: Vec<u8>,
    },
    /// What the monitors saw while the case was measured, and for how long.
    Monitored {
        case: usize,
        elapsed: Duration,
        counts: Pairs<u64>,
        levels: Pairs<u64>,
    },
    Profiled {
        case: usize,
        profile: RawProfile,
    },
    /// After the last case, for the plugin's counts.
    Symbols {
        symbols: RawSymbols,
    },
    /// The agent itself cannot go on.
    Fault {
        reason: String,
    },
    Done,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RawProfile {
    /// What took the samples, or why nothing could.
    pub source: String,
    /// All of them, in the kernel or not.
    pub samples: u64,
    pub functions: Pairs<Hits>,
    pub counters: Pairs<u64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RawSymbols {
    /// In the order of their addresses, each with its distance from the one before, which is shorter
    /// to send. A module's has the module behind it, as in `ext4_map_blocks[ext4]`.
    pub functions: Pairs<u64>,
    pub vdso: Vec<u8>,
}

/// The samples that fell in one function.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hits {
    pub samples: u64,
    /// The commonest chain of callers, nearest first.
    pub callers: Vec<String>,
}

/// How one execution ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    TimedOut,
    /// Only the start of its output is kept.
    Flooded,
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        let signal = Self::Signal(status.signal().unwrap_or(0));
        status.code().map_or(signal, Self::Code)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(out, "exited with status {code}"),
            Self::Signal(signal) => write!(out, "was ended by signal {signal}"),
            Self::TimedOut => write!(out, "ran past its deadline"),
            Self::Flooded => write!(out, "printed over 1 MiB"),
        }
    }
}

variants!(Message {
    Hello { release, snapshot },
    SetUp { case, proofs },
    NotSetUp { case, reason },
    Ran { case, step, exit, elapsed, output },
    Monitored { case, elapsed, counts, levels },
    Profiled { case, profile },
    Symbols { symbols },
    Fault { reason },
    Done
});
variants!(Exit { Code(code), Signal(signal), TimedOut, Flooded });
record!(RawProfile { source, samples, functions, counters });
record!(Hits { samples, callers });
record!(RawSymbols { functions, vdso });
