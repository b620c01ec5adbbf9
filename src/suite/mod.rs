//! How to run each benchmark program, and how to read what it prints.

mod fio;
mod hackbench;
mod micro;
mod params;
mod reading;
mod stress_ng;
mod will_it_scale;

use std::time::Duration;

pub use params::{Kind, Param, Params};
pub use reading::{Better, Metric, Reading, Status};

use crate::error::{Error, Result};
use crate::text;
use crate::wire::{Exit, Repeat};

pub static SUITES: [&Suite; 5] =
    [&micro::SUITE, &hackbench::SUITE, &stress_ng::SUITE, &fio::SUITE, &will_it_scale::SUITE];

pub struct Suite {
    pub name: &'static str,
    /// The job keys that select it and hold its parameters.
    pub keys: &'static [&'static str],
    /// One sentence, which reports reuse.
    pub about: &'static str,
    pub params: &'static [Param],
    /// The command lines of one case, for a machine with so many CPUs.
    pub invocations: fn(&Params, u64) -> std::result::Result<Vec<Invocation>, String>,
    /// Whether comparisons judge this metric unasked. The rest mostly repeat these.
    pub is_headline: fn(&str) -> bool,
    read: fn(&str) -> Reading,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Invocation {
    pub program: String,
    pub arguments: Vec<String>,
    pub repeat: Repeat,
    /// For each execution, by the machine's own clock.
    pub deadline: Duration,
}

/// One execution of an invocation.
#[derive(Clone, Debug)]
pub struct Execution {
    pub command_line: String,
    pub exit: Exit,
    pub output: String,
}

pub fn find(name: &str) -> Result<&'static Suite> {
    let found = SUITES.iter().find(|suite| suite.name == name);
    found.copied().ok_or_else(|| {
        let advice = text::suggest(name, SUITES.iter().map(|suite| suite.name));
        Error::input(format!("unknown suite `{name}`; {advice}"))
    })
}

/// Raw output as it is kept: each execution's command line, then what it printed.
pub fn transcript(executions: &[Execution]) -> String {
    let with_command = |execution: &Execution| {
        let output = execution.output.trim_end_matches('\n');
        format!("$ {}\n{output}\n", execution.command_line)
    };
    executions.iter().map(with_command).collect()
}

impl Suite {
    pub fn read(&self, transcript: &str) -> Reading {
        (self.read)(&text::unix_lines(transcript))
    }

    /// Like `read`, but numbers from a program that then failed are not believed.
    pub fn read_executions(&self, executions: &[Execution]) -> Reading {
        let reading = self.read(&transcript(executions));
        let Some(failed) = executions.iter().find(|e| e.exit != Exit::Code(0)) else {
            return reading;
        };
        let how = failed.exit;
        if matches!(how, Exit::Code(_)) && reading.status == Status::Skipped {
            return reading;
        }
        match text::one_line(&text::tail(&failed.output, 3)).as_str() {
            "" => Reading::failed(format!("{} {how}", self.name)),
            last_words => Reading::failed(format!("{} {how}: {last_words}", self.name)),
        }
    }
}

impl Invocation {
    /// One execution of a program that is told to stop after `runtime`.
    fn timed(program: &str, arguments: Vec<String>, runtime: Duration) -> Self {
        Self {
            program: program.to_owned(),
            arguments,
            repeat: Repeat::Times(1),
            deadline: runtime * 2 + Duration::from_secs(20),
        }
    }

    pub fn command_line(&self) -> String {
        text::shell_line([&self.program].into_iter().chain(&self.arguments))
    }
}

/// For programs that take whole seconds.
fn whole_seconds(duration: Duration) -> u64 {
    duration.as_secs_f64().ceil() as u64
}

#[cfg(test)]
mod tests;
