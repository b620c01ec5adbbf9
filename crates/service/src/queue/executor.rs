//! What carries out tasks: one builder, or one machine. Each has a queue, and one worker at a time.

use slowhound_model::request::{Request, Task};

/// An executor has one holder among all hosts. Other processes stand by until it is free.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Executor {
    Builder(usize),
    Machine(String),
}

impl Executor {
    pub fn queue(&self) -> String {
        match self {
            Self::Builder(0) => "build".to_owned(),
            Self::Builder(number) => format!("build-{number}"),
            Self::Machine(name) => format!("machine-{name}"),
        }
    }

    pub fn needed_by(request: &Request) -> Vec<Self> {
        let builders = (0..request.builders).filter(|_| request.build.is_some()).map(Self::Builder);
        let machines = request.machines().map(|machine| Self::Machine(machine.name.clone()));
        builders.chain(machines).filter(|_| request.command.is_none()).collect()
    }

    pub fn for_task(request: &Request, task: &Task) -> Self {
        match task.machine().and_then(|machine| request.machines().nth(machine)) {
            Some(machine) => Self::Machine(machine.name.clone()),
            None => Self::Builder(task.builder().unwrap_or_default()),
        }
    }
}
