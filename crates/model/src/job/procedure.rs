//! A case made definite for one machine: what is set up, and what then runs.

use std::time::Duration;

use slowhound_agent::wire::{CasePlan, Exec, Role};

use super::Case;
use crate::error::{Error, Result};
use crate::setup::{self, Access, Hardware, Preparation};
use crate::suite::{Ground, Kit, Program, Script, Suite};
use crate::text::{self, format};
use crate::yaml::{self, Source};

pub struct Procedure {
    pub preparation: Preparation,
    pub script: Script,
    /// Why the machine cannot run it. Then the rest is only to be shown.
    pub obstacles: Vec<String>,
}

impl Case {
    /// What is wrong with it on any machine.
    pub(super) fn mistake(&self, suite: &Suite) -> Option<String> {
        // Any number of tasks can be shared among one disk.
        let ground =
            Ground { devices: vec!["disk".to_owned()], memory: 1 << 30, ..Ground::of_cpus(1) };
        suite.script(&self.params, &ground).err()
    }

    /// For one that no job file has given.
    pub fn check_against(&self, suite: &Suite) -> Result<()> {
        for (name, value) in &self.params.0 {
            let unknown = || {
                Error::input(format!("{} has no parameter `{}`", suite.name, text::one_line(name)))
            };
            let source = Source {
                name: format!("the case's {}", text::one_line(name)),
                text: serde_json::Value::from(&**value).to_string(),
            };
            let param = suite.param(name).ok_or_else(unknown)?;
            param.kind.check(name, &yaml::single_document(source)?)?;
        }
        let mut words =
            self.setup.0.iter().flat_map(|(key, value)| [key, value]).chain([&self.name]);
        match words.find(|word| word.contains(char::is_control) || word.contains("..")) {
            Some(word) => Err(Error::input(format!("no case can have `{}`", text::one_line(word)))),
            None => Ok(()),
        }
    }

    /// With this `runtime` and its own name, if that makes it shorter.
    pub fn shortened(&self, suite: &Suite, hardware: &Hardware, runtime: Duration) -> Option<Self> {
        suite.param("runtime")?;
        let mut short = self.clone();
        short.params.0.insert("runtime".to_owned(), format!("{}s", runtime.as_secs_f64()));
        let [own, shortened] = [self, &short].map(|case| case.procedure(suite, hardware));
        let is_shorter =
            shortened.estimate() < own.estimate() && shortened.obstacles == own.obstacles;
        is_shorter.then_some(short)
    }

    pub fn procedure(&self, suite: &Suite, hardware: &Hardware) -> Procedure {
        let mut preparation = Preparation::of(&self.setup, hardware);
        let mut obstacles =
            [&self.obstacles[..], &setup::unmet(&self.needs, hardware), &preparation.obstacles]
                .concat();
        let mut script =
            suite.script(&self.params, &preparation.ground).unwrap_or_else(|problem| {
                obstacles.extend(self.obstacles.is_empty().then_some(problem));
                Script::default()
            });
        if let Some(times) = self.setup.count("warmup") {
            script.warm_up(times);
        }
        if let Some(room) = preparation.room.filter(|&room| script.space > room) {
            let (needed, room) = (format::size(script.space), format::size(room));
            obstacles.push(format!("it writes {needed}, and there is room for {room}"));
        }
        if script.invocations.is_empty() && obstacles.is_empty() {
            obstacles.push("only --program gives it something to run".to_owned());
        }
        let steps = || script.invocations.iter().map(|invocation| &invocation.step);
        let is_used = |device: &String| {
            steps().flat_map(|step| &step.launch.argv).any(|word| word.contains(device))
        };
        if obstacles.is_empty() && !preparation.ground.devices.iter().all(is_used) {
            obstacles.push("nothing would use its `disk`; give it an `fs` or `swap`".to_owned());
        }
        match hardware.access {
            Access::Guest | Access::Enrolled if steps().any(|step| step.launch.kit.is_none()) => {
                obstacles.push(format!(
                    "{} must be installed on the machine, and a test kernel boots without its system",
                    suite.name
                ));
            }
            Access::Guest | Access::Enrolled => {
                preparation.provide_for(&script, setup::nodes_needed(&self.needs))
            }
            Access::Scripts if script.kits.iter().any(Program::is_kit) => {
                obstacles.push("its scripts cannot be given a program to copy to it".to_owned());
            }
            Access::Scripts if !steps().all(is_bare_command) => {
                obstacles.push(format!(
                    "{} takes more than the one command line that a script is given",
                    suite.name
                ));
            }
            _ => {}
        }
        Procedure { preparation, script, obstacles }
    }
}

fn is_bare_command(Exec { role, copies, input, files, environment, .. }: &Exec) -> bool {
    let is_given_nothing = input.is_empty() && files.is_empty() && environment.is_empty();
    *role == Role::Measure && *copies <= 1 && is_given_nothing
}

impl Procedure {
    pub fn kits(&self) -> impl Iterator<Item = &Kit> {
        self.script.kits.iter().chain(&self.preparation.tools)
    }

    /// On hardware, without the boot.
    pub fn estimate(&self) -> Duration {
        let formatting = Duration::from_secs(2 * self.preparation.tools.len() as u64);
        self.script.estimate().saturating_add(formatting)
    }

    /// Kits and modules still go by their names in it.
    pub fn plan(&self) -> CasePlan {
        CasePlan {
            setup: self.preparation.actions(),
            directory: self.preparation.directory.clone(),
            cgroup: self.preparation.cgroup.clone(),
            steps: self.script.invocations.iter().map(|it| it.step.clone()).collect(),
        }
    }
}
