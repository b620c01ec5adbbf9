//! Follows an agent through its plan, wherever it runs, and holds it to its deadlines.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use tokio::process::Command;

use super::{Observed, Order, Program, console};
use crate::error::{Context, Error, Result};
use crate::process::Group;
use crate::suite::{Execution, Invocation};
use crate::text::{self, format};
use crate::wire::{Message, Plan, Step};

/// In the boot's directory: the agent's messages.
pub const RESULTS: &str = "results";

const LOOK_EVERY: Duration = Duration::from_millis(200);

/// A kernel that prints without end must not fill the disk.
const MOST_CONSOLE_BYTES: u64 = 32 << 20;

pub struct Watched {
    pub ending: Ending,
    pub observed: Observed,
    is_done: bool,
}

#[derive(Clone, Copy)]
pub enum Ending {
    Exited(ExitStatus),
    Silent(Duration),
    Flooded,
}

/// `place_of` says where the agent will find a program's directory.
pub fn plan_of(order: &Order, place_of: fn(&Program) -> PathBuf) -> Result<Plan> {
    let step = |invocation: &Invocation| {
        let program = order.programs.iter().find(|program| program.name == invocation.program);
        let program =
            program.ok_or_else(|| Error::lab(format!("no copy of {}", invocation.program)))?;
        let place = place_of(program);
        let mut argv = vec![program.executable_in(&place)];
        argv.extend(invocation.arguments.iter().cloned());
        Ok(Step {
            repeat: invocation.repeat,
            deadline: invocation.deadline,
            libraries: program.libraries_in(&place),
            loader: program.loader.clone().unwrap_or_default(),
            argv,
        })
    };
    let steps = order.invocations.iter().map(step).collect::<Result<_>>()?;
    Ok(Plan { seed: order.seed.into(), steps })
}

/// Runs `host`, which writes the agent's messages to [`RESULTS`]. The agent may stay silent for
/// `timeout`, plus `slack` times the deadline of what it is executing.
pub async fn watch(
    host: &mut Command,
    order: &Order<'_>,
    timeout: Duration,
    slack: u32,
) -> Result<Watched> {
    let path = order.directory.join(RESULTS);
    let results = File::options().append(true).create(true).read(true).open(&path);
    let mut results = BufReader::new(results.or_lab_at("create", &path)?);
    let executions = vec![Vec::new(); order.invocations.len()];
    let (mut observed, mut is_done) = (Observed { executions, ..Observed::default() }, false);
    let (mut line, mut heard, mut patience) = (Vec::new(), Instant::now(), timeout);

    let mut group = Group::new()?;
    group.start(host)?;
    let ending = loop {
        let exited = group.wait(LOOK_EVERY).await?;
        while results.read_until(b'\n', &mut line).or_lab_at("read", &path)? > 0
            && line.ends_with(b"\n")
        {
            let text = String::from_utf8_lossy(&line);
            let message = Message::decode(text.trim_end_matches(['\r', '\n']));
            line.clear();
            // The same step again or the next one: allow for either.
            let upcoming = match message {
                Some(Message::Hello { release }) => {
                    observed.release = Some(text::one_line(&release));
                    0
                }
                Some(Message::Ran { step, exit, output }) if step < order.invocations.len() => {
                    observed.executions[step].push(Execution {
                        command_line: order.invocations[step].command_line(),
                        exit,
                        output: String::from_utf8_lossy(&output).into_owned(),
                    });
                    step
                }
                Some(Message::Done) => {
                    is_done = true;
                    order.invocations.len()
                }
                Some(Message::Fault { reason }) => {
                    return Err(Error::lab(format!(
                        "the agent failed: {}",
                        text::one_line(&reason)
                    )));
                }
                _ => return Err(Error::lab(format!("a message in {} is damaged", path.display()))),
            };
            let deadlines =
                order.invocations.iter().skip(upcoming).take(2).map(|call| call.deadline);
            (heard, patience) =
                (Instant::now(), timeout + deadlines.max().unwrap_or_default() * slack);
        }
        let console = fs::metadata(order.directory.join(console::FILE));
        match exited {
            Some(status) => break Ending::Exited(status),
            None if heard.elapsed() > patience => break Ending::Silent(patience),
            None if console.is_ok_and(|file| file.len() > MOST_CONSOLE_BYTES) => {
                break Ending::Flooded;
            }
            None => {}
        }
    };
    Ok(Watched { ending, observed, is_done })
}

impl Watched {
    /// How the plan was cut short, if it was.
    pub fn unfinished(&self) -> Option<String> {
        let when =
            if self.observed.release.is_some() { "during a benchmark" } else { "while booting" };
        (!self.is_done).then(|| match self.ending {
            Ending::Exited(_) => format!("stopped {when}"),
            Ending::Silent(patience) => {
                format!("hung {when}: no sign of life in {}", format::duration(patience))
            }
            Ending::Flooded => format!("flooded its console {when}"),
        })
    }
}
