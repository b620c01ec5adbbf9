//! What one case runs, made definite for one machine.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use slowhound_agent::wire::{Exec, Launch, Repeat, Role};

use crate::text;

/// What a suite may know of the machine as it was set up.
#[derive(Clone, Debug, Default)]
pub struct Ground {
    pub nr_cpu: u64,
    /// In bytes; zero if it is not known.
    pub memory: u64,
    /// One on each file system under test. The first is the working directory.
    pub directories: Vec<String>,
    /// The disks under test that have no file system.
    pub devices: Vec<String>,
    /// Whether the test kernel boots without the machine's own system.
    pub is_guest: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Script {
    /// What the steps name as their kit.
    pub kits: Vec<Kit>,
    pub invocations: Vec<Invocation>,
    pub modules: Vec<String>,
    /// Limits that a guest raises for it, where the kernel has them.
    pub sysctls: Vec<(String, String)>,
    /// The bytes that it writes to its directories.
    pub space: u64,
    /// Options that older releases of its program lack, and that it can do without.
    pub newer_options: Vec<&'static str>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Invocation {
    pub step: Exec,
    /// Of one execution, on hardware.
    pub estimate: Duration,
}

/// What the lab copies from its host, so that programs run the same anywhere.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Kit {
    pub name: String,
    /// Under which `programs:` may say where it is.
    pub suite: String,
    pub programs: Vec<String>,
    /// Directories to look in beside PATH. These and the paths below may hold `*`.
    pub search: Vec<String>,
    /// They keep their paths in a guest.
    pub files: Vec<String>,
    /// What the programs load at run time.
    pub libraries: Vec<String>,
    /// A file by which the benchmark's own directory is known. It then runs in a copy of that.
    pub home: Option<String>,
}

impl Ground {
    pub fn of_cpus(nr_cpu: u64) -> Self {
        Self { nr_cpu, directories: vec![".".to_owned()], ..Self::default() }
    }
}

impl Kit {
    /// One program and its libraries.
    pub fn of(suite: &str, program: &str) -> Self {
        let (name, suite) = (program.to_owned(), suite.to_owned());
        Self { programs: vec![name.clone()], name, suite, ..Self::default() }
    }

    pub fn launch<S: Into<String>>(&self, argv: impl IntoIterator<Item = S>) -> Launch {
        let argv = argv.into_iter().map(Into::into).collect();
        Launch { kit: Some(self.name.clone()), loader: None, argv }
    }
}

impl Script {
    pub fn leave_out_options(&mut self, is_lacking: impl Fn(&str) -> bool) {
        for option in self.newer_options.iter().filter(|option| is_lacking(option)) {
            for invocation in &mut self.invocations {
                invocation.step.launch.argv.retain(|word| word != option);
            }
        }
    }

    /// Adds one execution of a program that is told to stop after `runtime`.
    pub(super) fn add(
        &mut self,
        suite: &str,
        argv: Vec<String>,
        runtime: Duration,
    ) -> &mut Invocation {
        let kit = Kit::of(suite, argv.first().map_or("", String::as_str));
        let step =
            Exec { launch: kit.launch(argv), deadline: deadline_for(runtime), ..Exec::default() };
        if !self.kits.contains(&kit) {
            self.kits.push(kit);
        }
        self.invocations.push_mut(Invocation { step, estimate: runtime })
    }

    /// Runs what is measured this often beforehand, out of the monitors' sight.
    pub fn warm_up(&mut self, times: u64) {
        let is_measured = |it: &Invocation| it.step.role == Role::Measure;
        let rehearsal = |Invocation { step, estimate }: &Invocation| Invocation {
            step: Exec { role: Role::Prepare, repeat: Repeat::Times(times), ..step.clone() },
            estimate: *estimate,
        };
        let rehearsals: Vec<Invocation> =
            self.invocations.iter().filter(|it| is_measured(it)).map(rehearsal).collect();
        let first = self.invocations.iter().position(is_measured).unwrap_or(0);
        self.invocations.splice(first..first, rehearsals);
    }

    pub fn estimate(&self) -> Duration {
        let whole = |Invocation { step, estimate }: &Invocation| match step.repeat {
            Repeat::Times(count) => estimate.saturating_mul(count.try_into().unwrap_or(u32::MAX)),
            Repeat::For(runtime) => runtime.max(*estimate),
        };
        self.invocations.iter().map(whole).fold(Duration::ZERO, Duration::saturating_add)
    }

    /// As a person would type them.
    pub fn command_lines(&self) -> Vec<String> {
        let shown = |Invocation { step, .. }: &Invocation| {
            let line = text::shell_line(&step.launch.argv);
            match (step.role, step.copies) {
                (Role::Serve { .. }, _) => line + " &",
                (_, copies @ 2..) => format!("{line} # {copies} at once"),
                _ => line,
            }
        };
        self.invocations.iter().map(shown).collect()
    }
}

pub(super) fn deadline_for(runtime: Duration) -> Duration {
    runtime * 2 + Duration::from_secs(20)
}

/// For programs that take whole seconds.
pub(super) fn whole_seconds(duration: Duration) -> u64 {
    duration.as_secs_f64().ceil() as u64
}

pub(super) fn words_of(line: &str) -> Vec<String> {
    line.split(' ').map(str::to_owned).collect()
}
