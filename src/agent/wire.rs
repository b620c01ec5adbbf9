//! What the host and the agent say to each other. Both compile this file.
//!
//! Every message is one line of space-separated, percent-escaped fields, so it
//! survives a serial port. The host sends a [`Plan`]; the agent answers with
//! [`Message`]s.

// Each side uses one direction of every type.
#![allow(dead_code)]

use std::fmt::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

/// Where a guest's initramfs holds its plan.
pub const PLAN_PATH: &str = "/plan";

/// The name under which the agent runs the `micro` suite.
pub const AGENT_NAME: &str = "slowhound-agent";

/// Raise this when a `micro` workload changes: it starts a new series.
pub const MICRO_VERSION: u32 = 1;

/// The tests of the `micro` suite.
pub const MICRO_TESTS: [&str; 16] = [
    "null_syscall",
    "page_fault",
    "mmap",
    "brk",
    "pread",
    "pwrite",
    "open",
    "futex",
    "poll",
    "eventfd",
    "pipe",
    "unix_socket",
    "context_switch",
    "yield",
    "signal",
    "fork",
];

/// Output of one execution beyond this many bytes is dropped.
pub const MAX_OUTPUT: u64 = 1 << 20;

/// Everything one boot is to do.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    pub seed: u64,
    pub steps: Vec<Step>,
}

/// One command line, executed once or several times.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub repeat: Repeat,
    /// For each execution, by the machine's own clock.
    pub deadline: Duration,
    /// Holds the program's shared libraries and its loader; empty for a static program.
    pub libraries: String,
    /// The path at which the program expects its loader; empty for a static program.
    pub loader: String,
    pub argv: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Repeat {
    Times(u64),
    For(Duration),
}

impl Repeat {
    pub fn wants_more(self, executions: u64, elapsed: Duration) -> bool {
        match self {
            Self::Times(count) => executions < count,
            // The cap bounds the output of a program that ends at once.
            Self::For(duration) => executions == 0 || (elapsed < duration && executions < 1000),
        }
    }
}

/// How one execution ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    TimedOut,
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
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    /// The kernel came up; `release` is its `uname -r`.
    Hello {
        release: String,
    },
    /// One execution of the plan's step number `step` ended.
    Ran {
        step: usize,
        exit: Exit,
        output: Vec<u8>,
    },
    /// The agent itself cannot go on.
    Fault {
        reason: String,
    },
    Done,
}

impl Plan {
    pub fn encode(&self) -> String {
        let mut text = format!("seed {}\n", self.seed);
        for step in &self.steps {
            let (kind, amount) = match step.repeat {
                Repeat::Times(count) => ("times", u128::from(count)),
                Repeat::For(duration) => ("for", duration.as_millis()),
            };
            let _ = write!(text, "step {kind} {amount} {}", step.deadline.as_millis());
            for field in [&step.libraries, &step.loader].into_iter().chain(&step.argv) {
                let _ = write!(text, " {}", escape(field.as_bytes()));
            }
            text.push('\n');
        }
        text
    }

    pub fn decode(text: &str) -> Option<Self> {
        let mut plan = Self::default();
        for line in text.lines() {
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["seed", seed] => plan.seed = seed.parse().ok()?,
                ["step", kind, amount, deadline, libraries, loader, ref argv @ ..] => {
                    let amount = amount.parse().ok()?;
                    plan.steps.push(Step {
                        repeat: match kind {
                            "times" => Repeat::Times(amount),
                            "for" => Repeat::For(Duration::from_millis(amount)),
                            _ => return None,
                        },
                        deadline: Duration::from_millis(deadline.parse().ok()?),
                        libraries: unescape_text(libraries)?,
                        loader: unescape_text(loader)?,
                        argv: argv.iter().map(|a| unescape_text(a)).collect::<Option<_>>()?,
                    });
                }
                _ => return None,
            }
        }
        Some(plan)
    }
}

impl Message {
    pub fn encode(&self) -> String {
        match self {
            Self::Hello { release } => format!("hello {}\n", escape(release.as_bytes())),
            Self::Ran { step, exit, output } => {
                let exit = match exit {
                    Exit::Code(code) => format!("code {code}"),
                    Exit::Signal(signal) => format!("signal {signal}"),
                    Exit::TimedOut => "timeout 0".to_owned(),
                };
                format!("ran {step} {exit} {} {}\n", output.len(), escape(output))
            }
            Self::Fault { reason } => format!("fault {}\n", escape(reason.as_bytes())),
            Self::Done => "done\n".to_owned(),
        }
    }

    /// Reads one line, given without its line end.
    pub fn decode(line: &str) -> Option<Self> {
        Some(match line.split(' ').collect::<Vec<_>>()[..] {
            ["hello", release] => Self::Hello { release: unescape_text(release)? },
            ["ran", step, kind, number, length, output] => Self::Ran {
                step: step.parse().ok()?,
                exit: match kind {
                    "code" => Exit::Code(number.parse().ok()?),
                    "signal" => Exit::Signal(number.parse().ok()?),
                    "timeout" => Exit::TimedOut,
                    _ => return None,
                },
                // A port that dropped a digit must not yield a smaller number.
                output: unescape(output).filter(|bytes| length.parse() == Ok(bytes.len()))?,
            },
            ["fault", reason] => Self::Fault { reason: unescape_text(reason)? },
            ["done"] => Self::Done,
            _ => return None,
        })
    }
}

fn escape(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for &byte in bytes {
        match byte {
            b' ' => text.push('+'),
            _ if byte.is_ascii_graphic() && !b"%+".contains(&byte) => text.push(char::from(byte)),
            _ => drop(write!(text, "%{byte:02x}")),
        }
    }
    text
}

fn unescape(field: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(field.len());
    let mut rest = field.bytes();
    while let Some(byte) = rest.next() {
        bytes.push(match byte {
            b'+' => b' ',
            b'%' => {
                let mut digit = || char::from(rest.next()?).to_digit(16);
                u8::try_from(digit()? * 16 + digit()?).ok()?
            }
            _ => byte,
        });
    }
    Some(bytes)
}

fn unescape_text(field: &str) -> Option<String> {
    String::from_utf8(unescape(field)?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plan_with_awkward_arguments_survives() {
        let plan = Plan {
            seed: u64::MAX,
            steps: vec![Step {
                repeat: Repeat::For(Duration::from_millis(1500)),
                deadline: Duration::from_secs(9),
                libraries: String::new(),
                loader: String::new(),
                argv: ["a b", "", "50%+1\nstep", "é"].map(String::from).into(),
            }],
        };
        assert_eq!(Plan::decode(&plan.encode()), Some(plan));
    }

    #[test]
    fn output_of_every_byte_fits_on_one_line() {
        let message = Message::Ran { step: 3, exit: Exit::Signal(9), output: (0..=255).collect() };
        let line = message.encode();
        assert_eq!(line.lines().count(), 1);
        assert_eq!(Message::decode(line.trim_end()), Some(message));
    }

    #[test]
    fn output_that_lost_a_byte_is_refused() {
        assert!(Message::decode("ran 0 code 0 5 12345").is_some());
        assert_eq!(Message::decode("ran 0 code 0 5 1245"), None);
        assert_eq!(Message::decode("ran 0 code 0 1 %4"), None);
    }
}
