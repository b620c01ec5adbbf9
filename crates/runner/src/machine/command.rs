//! A machine that the lab's own scripts boot and reach.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs};

use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;
use slowhound_agent::wire::{AGENT_NAME, Exit, MAX_OUTPUT_BYTES};
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::request::UNCONFIRMED_KERNEL;
use slowhound_model::setup::Access;
use slowhound_model::suite::Execution;
use slowhound_model::text::{self, format};
use slowhound_model::yaml::{Maybe, Node, One};
use slowhound_model::{digest, readers};
use slowhound_os::process::{self, Group, LabScript, ScriptLine};

use super::console;
use super::driver::{BootSpec, Description, Driver, Machine};
use super::identity::{self, Identity};
use super::keys::{CommonKeys, KindKeys};
use super::monitor::{Ending, MAX_CONSOLE_BYTES, is_flooded};
use super::outcome::Observed;

/// A script's way to say that the kernel is at fault, as for `git bisect run`.
const KERNEL_FAILED: i32 = 125;

const LOOK_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    Real,
    Emulated,
    Counted,
}

pub struct Scripts {
    keys: CommandKeys,
    cmdline: String,
    lab: PathBuf,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "`kind: command`")]
pub struct CommandKeys {
    /// [Your script](machines.md#your-own-scripts) that boots `$SLOWHOUND_IMAGE`
    #[serde(with = "Maybe::<ScriptLine>")]
    boot: Option<LabScript>,
    /// Required: your script that runs `$SLOWHOUND_COMMAND` on the machine, and prints its output
    #[serde(with = "One::<ScriptLine>")]
    run: LabScript,
    /// `emulated` if the scripts start an emulator, or `counted` if that [counts
    /// instructions](machines.md#the-counted-clock)
    #[serde(with = "One::<Clock>")]
    #[schemars(extend("default" = "real"))]
    clock: Pace,
    /// `true` if the scripts run the benchmarks on the lab's own host
    #[schemars(extend("default" = false))]
    on_host: bool,
}

readers! {
    Clock: Pace = "real" => Pace::Real, "emulated" => Pace::Emulated, "counted" => Pace::Counted;
}

impl KindKeys for CommandKeys {
    const ACCESS: Access = Access::Scripts;

    fn into_driver(self, common: &CommonKeys, _: &Node, lab: &Path) -> Result<Box<dyn Driver>> {
        let boot = self.boot.map(|it| it.passing(&common.pass_env));
        let keys = Self { boot, run: self.run.passing(&common.pass_env), ..self };
        Ok(Box::new(Scripts { keys, cmdline: common.cmdline.clone(), lab: lab.to_owned() }))
    }
}

impl Driver for Scripts {
    fn describe<'a>(&'a self, _: &'a Machine) -> BoxFuture<'a, Result<Description>> {
        let CommandKeys { boot, run, clock, .. } = &self.keys;
        let boot = boot.as_ref().map(|script| &script.digest);
        let description = Description {
            has_plugin: false,
            nature: "run by the lab's scripts".to_owned(),
            identity: digest::of_value(&(boot, &run.digest, &self.cmdline, self.is_counted()))
                .to_string(),
            accelerator: (*clock == Pace::Emulated).then(|| "tcg".to_owned()),
            details: Vec::new(),
        };
        Box::pin(async { Ok(description) })
    }

    fn boot<'a>(
        &'a self,
        machine: &'a Machine,
        spec: &'a BootSpec,
    ) -> BoxFuture<'a, Result<Observed>> {
        Box::pin(self.drive(machine, spec))
    }

    fn is_on_host(&self) -> bool {
        self.keys.on_host
    }

    fn is_counted(&self) -> bool {
        self.keys.clock == Pace::Counted
    }

    fn check(&self) -> Result<()> {
        self.keys.boot.iter().chain([&self.keys.run]).try_for_each(|it| it.require_file(&self.lab))
    }
}

impl Scripts {
    async fn drive(&self, machine: &Machine, spec: &BootSpec<'_>) -> Result<Observed> {
        // One group for the whole boot, so `boot` may leave a guest running for `run` to use.
        let mut session = Session { scripts: self, machine, spec, group: Group::new()? };
        let mut observed = Observed::before(spec.cases.len());
        if let Some(script) = &self.keys.boot {
            let log = spec.directory.join(console::FILE);
            let (exit, output) = session.execute(script, "", machine.timeout, &log).await?;
            if blames_kernel(exit, &output) {
                observed.failure = console::failure_in(&log, Some("did not boot".to_owned()))?;
                return Ok(observed);
            }
            if exit != Exit::Code(0) {
                return Err(failure_of(script, exit, &output, machine.timeout));
            }
        }
        observed.snapshot.extend(session.inspect().await?);
        let log = spec.directory.join("run.log");
        let steps = spec.cases.iter().enumerate().flat_map(|(case, procedure)| {
            procedure.script.invocations.iter().map(move |it| (case, &it.step))
        });
        for (case, step) in steps.collect::<Vec<_>>() {
            let (command_line, started) = (text::shell_line(&step.launch.argv), Instant::now());
            let deadline = step.deadline + machine.timeout;
            observed.running = Some(case);
            let mut executions: Vec<Execution> = Vec::new();
            while step.repeat.wants_more(executions.len() as u64, started.elapsed())
                && executions.last().is_none_or(|last| last.exit == Exit::Code(0))
            {
                let began = Instant::now();
                let (exit, output) =
                    session.execute(&self.keys.run, &command_line, deadline, &log).await?;
                // A network that is down hangs every case on both kernels, which is the lab's failure.
                let unfinished = match exit {
                    Exit::TimedOut => Some(Ending::Silent(deadline).told("during a benchmark")),
                    _ => blames_kernel(exit, &output).then(|| "failed during a benchmark".into()),
                };
                if unfinished.is_some() {
                    observed.failure = console::failure_in(&log, unfinished)?;
                    return Ok(observed);
                }
                let exit =
                    if output.len() as u64 >= MAX_OUTPUT_BYTES { Exit::Flooded } else { exit };
                let (command_line, elapsed) = (command_line.clone(), Some(began.elapsed()));
                executions.push(Execution { command_line, exit, elapsed, output });
            }
            observed.cases[case].executions.extend(executions);
        }
        Ok(observed)
    }
}

fn blames_kernel(exit: Exit, output: &str) -> bool {
    exit == Exit::Code(KERNEL_FAILED) || console::shows_crash(output)
}

fn failure_of(script: &LabScript, exit: Exit, output: &str, deadline: Duration) -> Error {
    let how = match exit {
        Exit::TimedOut => format!("did not end within {}", format::duration(deadline)),
        _ => exit.to_string(),
    };
    let said = text::indent(&text::tail(output, 10));
    Error::lab(format!("`{}` {how}\n{said}", script.written).trim_end())
        .hint(format_args!("a script exits with {KERNEL_FAILED} when the kernel is at fault"))
}

struct Session<'a> {
    scripts: &'a Scripts,
    machine: &'a Machine,
    spec: &'a BootSpec<'a>,
    group: Group,
}

impl Session<'_> {
    /// What it learns for the snapshot. Another kernel than the order's is an error.
    async fn inspect(&mut self) -> Result<Vec<(String, String)>> {
        let note = |name: &str, value: &str| (name.to_owned(), value.to_owned());
        let Some(own) = self.spec.image.and_then(|image| process::blocking(|| Identity::of(image)))
        else {
            let why = "the image has no format that slowhound knows";
            return Ok(vec![note(UNCONFIRMED_KERNEL, why)]);
        };
        let (log, line) =
            (self.spec.directory.join("kernel.log"), text::shell_line(identity::PROBE));
        let output =
            self.execute(&self.scripts.keys.run, &line, self.machine.timeout, &log).await?.1;
        let doubt = own.check(&output, &self.spec.outfit().arguments).map_err(|problem| {
        Error::lab(format!("{} did not come up as it was asked to: {problem}", self.machine.name))
            .hint("its `boot` must start $SLOWHOUND_IMAGE with $SLOWHOUND_CMDLINE, and end only once that is up")
    })?;
        let processor = identity::processor_in(&output).map(|it| note("cpu", it));
        Ok(doubt.map(|why| note(UNCONFIRMED_KERNEL, why)).into_iter().chain(processor).collect())
    }

    async fn execute(
        &mut self,
        script: &LabScript,
        command_line: &str,
        deadline: Duration,
        log: &Path,
    ) -> Result<(Exit, String)> {
        script.require_file(&self.scripts.lab)?;
        let BootSpec { agent, image, seed, .. } = self.spec;
        let agent = agent.directory.join("bin").join(AGENT_NAME);
        let cmdline =
            [self.scripts.cmdline.clone()].into_iter().chain(self.spec.outfit().arguments);
        // So that a script which runs the command on this host finds the agent.
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = env::split_paths(&inherited).chain(agent.parent().map(Path::to_owned));
        let mut command = script.command(&self.scripts.lab);
        command
            .env("PATH", env::join_paths(path).unwrap_or(inherited.clone()))
            .env("SLOWHOUND_IMAGE", image.unwrap_or(Path::new("")))
            .env("SLOWHOUND_COMMAND", command_line)
            .env("SLOWHOUND_AGENT", &agent)
            .env("SLOWHOUND_MACHINE", &self.machine.name)
            .env("SLOWHOUND_CMDLINE", cmdline.collect::<Vec<_>>().join(" ").trim())
            .env("SLOWHOUND_SEED", seed.to_string());
        fs::write(log, "").or_lab_at("write", log)?;
        process::log_to(&mut command, log)?;
        self.group.start(&mut command)?;
        let (started, mut has_crashed) = (Instant::now(), false);
        loop {
            let status = self.group.wait(LOOK_EVERY).await?;
            if is_flooded(log) {
                let max = format::size(MAX_CONSOLE_BYTES);
                return Err(Error::lab(format!("`{}` printed over {max}", script.written)));
            }
            let output = process::read_log(log, MAX_OUTPUT_BYTES);
            // After a crash, one more look lets the rest of it arrive.
            if status.is_some() || has_crashed || started.elapsed() > deadline {
                return Ok((status.map_or(Exit::TimedOut, Exit::from), output));
            }
            has_crashed = console::shows_crash(&output);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::programs::KitCopy;
    use slowhound_agent::wire::Exec;
    use slowhound_model::job::Procedure;
    use slowhound_model::setup::Preparation;
    use slowhound_model::suite::{Invocation, Kit, Script};
    use slowhound_model::yaml::Source;

    fn case(word: &str, seconds: u64) -> Procedure {
        let (launch, deadline) = (Kit::default().launch([word]), Duration::from_secs(seconds));
        let step = Exec { launch, deadline, ..Exec::default() };
        let invocations = vec![Invocation { step, estimate: Duration::ZERO }];
        let script = Script { invocations, ..Script::default() };
        Procedure { preparation: Preparation::default(), script, obstacles: Vec::new() }
    }

    #[tokio::test]
    async fn a_run_that_passes_its_deadline_is_a_hang_in_its_case() {
        let lab = tempfile::tempdir().unwrap();
        let text = "kind: command\ntimeout: 1s\nrun: test $SLOWHOUND_COMMAND = ends || sleep 600\n";
        let source = Source { name: "box.yaml".into(), text: text.into() };
        let machine = Machine::read("box", source, lab.path()).unwrap();
        let cases = [case("ends", 600), case("hangs", 0), case("ends", 600)];
        let agent = KitCopy::default();
        let spec = BootSpec { cases: cases.iter().collect(), ..BootSpec::bare(&agent, lab.path()) };
        let observed = machine.boot(&spec).await.unwrap();
        assert_eq!(observed.running, Some(1));
        let summary = observed.failure.unwrap().summary;
        assert!(summary.starts_with("the kernel hung during a benchmark"));
    }
}
