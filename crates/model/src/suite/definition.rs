//! A suite that is a YAML file: what it needs, and what it runs.

use std::collections::BTreeMap;
use std::time::Duration;

use minijinja::Value;
use slowhound_agent::wire::{Exec, Launch, Repeat, Role};

use super::extraction::Extraction;
use super::params::{Kind, Param, Params, starts_plain_with};
use super::script::{Ground, Invocation, Kit, Script, deadline_for, whole_seconds};
use super::template::Template;
use crate::error::Result;
use crate::job::Case;
use crate::text::{self, units};
use crate::yaml::{Fields, Node};
use crate::{digest, setup};

pub const SUITE_KEYS: [&str; 30] = [
    "about",
    "keys",
    "package",
    "params",
    "setup",
    "unsupported",
    "programs",
    "search",
    "files",
    "libraries",
    "home",
    "installed",
    "modules",
    "sysctls",
    "write",
    "prepare",
    "serve",
    "port",
    "load",
    "run",
    "input",
    "copies",
    "repeat",
    "environment",
    "unprivileged",
    "time",
    "space",
    "skip",
    "fail",
    "metrics",
];

/// What templates see beside the parameters.
pub(super) const OF_THE_MACHINE: [&str; 5] =
    ["nr_cpu", "memory", "directories", "devices", "is_guest"];

const MAX_COPIES: f64 = 8192.0;
const USUAL_SECONDS: f64 = 60.0;
const LONGEST_SECONDS: f64 = 604_800.0;

pub struct Definition {
    pub kit: Option<Kit>,
    /// The kit's files, if a case decides them.
    pub files: Vec<Template>,
    /// The kit is only for a machine that boots without its system.
    pub is_installed: bool,
    pub setup: Vec<(String, Template)>,
    pub unsupported: Option<Template>,
    pub extraction: Extraction,
    pub modules: Vec<Template>,
    pub sysctls: Vec<(String, Template)>,
    pub write: Vec<(String, Template)>,
    pub environment: Vec<(String, Template)>,
    /// Each line of a template is a command.
    pub prepare: Option<Template>,
    pub serve: Option<(Template, u16)>,
    pub load: Option<Template>,
    pub run: Template,
    pub input: Option<Template>,
    pub copies: Option<Template>,
    pub repeat: Option<Template>,
    pub time: Option<Template>,
    pub space: Option<Template>,
    pub is_unprivileged: bool,
}

pub(super) fn file_name(node: &Node) -> Result<String> {
    node.string_if(|text| starts_plain_with(text, "._-+"), "a name of letters, digits and ._-+")
}

fn is_absolute(text: &str) -> bool {
    (text.starts_with('/') || text.starts_with("~/")) && !text.contains("..")
}

pub(super) fn read_kit(name: &str, fields: &Fields, run: &Node) -> Result<Kit> {
    let is_inside = |text: &str| !text.starts_with('/') && !text.contains("..");
    let path = |node: &Node| node.string_if(is_absolute, "an absolute path");
    let inside = |node: &Node| node.string_if(is_inside, "a path in the benchmark's directory");
    let home = fields.optional("home", inside)?;
    let first_word =
        run.text()?.split_whitespace().next().filter(|word| !word.contains(['/', '{']));
    let programs =
        fields.list("programs", file_name)?.or(first_word.map(|word| vec![word.to_owned()]));
    if programs.is_none() && home.is_none() {
        return Err(run.error("list its program under `programs`, or give its directory's `home`"));
    }
    Ok(Kit {
        name: format!("suite-{name}"),
        suite: name.to_owned(),
        programs: programs.unwrap_or_default(),
        search: fields.list("search", path)?.unwrap_or_default(),
        files: fields.list("files", path)?.unwrap_or_default(),
        libraries: fields.list("libraries", path)?.unwrap_or_default(),
        home,
    })
}

type Filled<T> = Result<T, String>;

impl Definition {
    /// Adds the set-up that the case's parameters ask for. The error says why it cannot run.
    pub fn settle(&self, suite: &str, declared: &[Param], case: &mut Case) -> Filled<()> {
        let Ok(values) = values_of(suite, declared, &case.params, &Ground::of_cpus(1)) else {
            return Ok(());
        };
        for (key, template) in &self.setup {
            let value = text::one_line(&template.fill(&values)?);
            if value.is_empty() {
                continue;
            }
            template.check(&value, key, setup::kind_of(key))?;
            let own = case.setup.0.entry(key.clone()).or_insert(value.clone());
            if !own.eq_ignore_ascii_case(&value) {
                return Err(format!("`{key}` is {own}, and {suite}'s parameters ask for {value}"));
            }
        }
        let reason = self.unsupported.as_ref().map(|it| it.fill(&values)).transpose()?;
        reason.map(|it| text::one_line(&it)).filter(|it| !it.is_empty()).map_or(Ok(()), Err)
    }

    fn kit_for(&self, values: &Value, ground: &Ground) -> Filled<Option<Kit>> {
        let Some(mut kit) = self.kit.clone().filter(|_| ground.is_guest || !self.is_installed)
        else {
            return Ok(None);
        };
        if !self.files.is_empty() {
            kit.files = self.files.iter().map(|it| it.fill(values)).collect::<Filled<_>>()?;
            if let Some(place) = kit.files.iter().position(|it| !is_absolute(it)) {
                return Err(self.files[place].problem("this gives no absolute path"));
            }
            kit.name = format!("{}-{}", kit.name, text::short_hash(&digest::of_value(&kit.files)));
        }
        Ok(Some(kit))
    }

    pub fn script(
        &self,
        suite: &str,
        declared: &[Param],
        params: &Params,
        ground: &Ground,
    ) -> Filled<Script> {
        let values = values_of(suite, declared, params, ground)?;
        let kit = self.kit_for(&values, ground)?;
        let number = |template: &Option<Template>| {
            template.as_ref().map_or(Ok(None), |it| it.number(&values))
        };
        let pairs = |named: &[(String, Template)]| -> Filled<Vec<(String, String)>> {
            named.iter().map(|(name, it)| Ok((name.clone(), it.fill(&values)?))).collect()
        };
        let estimate = number(&self.time)?.unwrap_or(USUAL_SECONDS).min(LONGEST_SECONDS);
        let estimate = Duration::from_secs_f64(estimate);
        let common = Exec {
            // Where a program is told how much to do and not for how long, an emulator is slow.
            deadline: deadline_for(estimate) * 10,
            environment: pairs(&self.environment)?,
            is_unprivileged: self.is_unprivileged,
            ..Exec::default()
        };
        let copies = number(&self.copies)?.unwrap_or(1.0);
        if !(1.0..=MAX_COPIES).contains(&copies) {
            return Err(format!("{suite} runs from 1 to {MAX_COPIES} copies"));
        }
        let measured = Exec {
            copies: copies as u64,
            repeat: self.repeat(&values)?,
            input: self.input.as_ref().map(|it| it.fill(&values)).transpose()?.unwrap_or_default(),
            ..common.clone()
        };
        let aside = |role: Role| (Exec { role, ..common.clone() }, Duration::from_secs(1));
        let phases = [
            self.prepare.as_ref().map(|commands| (commands, aside(Role::Prepare))),
            self.serve
                .as_ref()
                .map(|(commands, port)| (commands, aside(Role::Serve { port: *port }))),
            self.load.as_ref().map(|commands| (commands, aside(Role::Prepare))),
            Some((&self.run, (measured, estimate))),
        ];
        let mut invocations = Vec::new();
        for (commands, (step, estimate)) in phases.into_iter().flatten() {
            for launch in Self::launches(kit.as_ref(), commands, &values)? {
                invocations.push(Invocation { step: Exec { launch, ..step.clone() }, estimate });
            }
        }
        if invocations.iter().all(|it| it.step.role != Role::Measure) {
            return Err(self.run.problem("this leaves no command to run"));
        }
        invocations[0].step.files = pairs(&self.write)?;
        let modules = self.modules.iter().map(|it| it.fill(&values)).collect::<Filled<Vec<_>>>()?;
        Ok(Script {
            kits: Vec::from_iter(kit),
            invocations,
            modules: modules.into_iter().filter(|module| !module.is_empty()).collect(),
            sysctls: pairs(&self.sysctls)?,
            space: number(&self.space)?.unwrap_or(0.0) as u64,
            newer_options: Vec::new(),
        })
    }

    /// A count, or a time with its unit.
    fn repeat(&self, values: &Value) -> Filled<Repeat> {
        let Some(template) = &self.repeat else {
            return Ok(Repeat::default());
        };
        let text = template.fill(values)?;
        let repeat =
            units::count(&text).map(Repeat::Times).or(units::duration(&text).map(Repeat::For));
        repeat.map_err(|_| template.problem(&format!("expected a count or a time, found `{text}`")))
    }

    /// Lines are split into words as a shell would, and nothing is expanded.
    fn launches(kit: Option<&Kit>, commands: &Template, values: &Value) -> Filled<Vec<Launch>> {
        let launch = |line: &str| {
            let argv = shlex::split(line).filter(|argv| !argv.is_empty());
            let argv = argv.ok_or_else(|| commands.problem("a command has an open quote"))?;
            match kit {
                Some(kit) if !argv[0].starts_with("./") && !kit.programs.contains(&argv[0]) => {
                    Err(commands
                        .problem(&format!("`{}` is not among the suite's `programs`", argv[0])))
                }
                Some(kit) => Ok(kit.launch(argv)),
                None => Ok(Launch { argv, ..Launch::default() }),
            }
        };
        let text = commands.fill(values)?;
        let lines = text.lines().map(str::trim);
        lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(launch).collect()
    }
}

/// Times are whole seconds, and sizes are bytes.
fn values_of(suite: &str, declared: &[Param], params: &Params, ground: &Ground) -> Filled<Value> {
    let mut values = BTreeMap::from([
        ("nr_cpu", Value::from(ground.nr_cpu)),
        ("memory", Value::from(ground.memory)),
        ("directories", Value::from(ground.directories.clone())),
        ("devices", Value::from(ground.devices.clone())),
        ("is_guest", Value::from(ground.is_guest)),
    ]);
    for Param { name, kind, default, is_required, .. } in declared {
        let Some(text) = params.text(name).or(default.as_deref()) else {
            if *is_required {
                return Err(format!("{suite} needs a `{name}`"));
            }
            continue;
        };
        let value = match kind {
            Kind::Count => units::count(text).map(Value::from),
            Kind::Tasks => units::tasks(text, ground.nr_cpu).map(Value::from),
            Kind::Time => units::duration(text).map(whole_seconds).map(Value::from),
            Kind::Size => units::size(text).map(Value::from),
            Kind::Flag => Ok(Value::from(units::flag(text))),
            _ => Ok(Value::from(text)),
        };
        values.insert(name, value.map_err(|expected| format!("`{name}` must be {expected}"))?);
    }
    Ok(Value::from(values))
}
