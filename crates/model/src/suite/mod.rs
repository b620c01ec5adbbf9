//! How to run each benchmark program, and how to read what it prints.
//!
//! Most suites are YAML files. Those whose output needs judgement are code.

mod catalog;
mod definition;
mod extraction;
mod file;
mod fio;
mod hackbench;
mod meanings;
mod micro;
mod params;
mod program;
mod reading;
mod script;
mod stress_ng;
mod template;
mod transcript;
mod will_it_scale;

use slowhound_agent::wire::Exit;
use slowhound_stats::Better;

pub use catalog::Catalog;
pub use definition::SUITE_KEYS;
pub use extraction::METRIC_KEYS;
pub use micro::MICRO;
pub use params::{Kind, Params};
pub use program::{NUMBER_RULE, Program, last_number};
pub use reading::{Metric, Reading, Status};
pub use script::{Ground, Invocation, Kit, Script};
pub use transcript::{Execution, transcript};

use crate::job::Case;
use crate::text;
use definition::Definition;
use params::Param;

pub struct Suite {
    pub name: String,
    /// The job keys that select it. The first holds its parameters.
    pub keys: Vec<String>,
    /// Whether LKP passes over options under its other keys.
    pub has_bare_keys: bool,
    /// One sentence, which reports reuse.
    pub about: String,
    pub params: Vec<Param>,
    /// The metrics that comparisons judge unasked, with `*` for any text. The rest mostly repeat
    /// these.
    pub headlines: Vec<String>,
    /// Patterns of metrics' names, each with the unit and the direction, where those are fixed.
    kinds: Vec<(String, String, Better)>,
    /// Debian's, if it has one.
    pub package: Option<String>,
    method: Method,
    /// How many operations an execution has done, where its output tells.
    operations: Option<fn(&Execution) -> Option<f64>>,
}

enum Method {
    Code { script: Scripter, read: fn(&str) -> Reading },
    Data(Box<Definition>),
}

/// The error says what the parameters lack.
type Scripter = fn(&Params, &Ground) -> Result<Script, String>;

impl Suite {
    fn coded(name: &str, about: &str, script: Scripter, read: fn(&str) -> Reading) -> Self {
        Self {
            name: name.to_owned(),
            keys: vec![name.to_owned()],
            has_bare_keys: false,
            about: about.to_owned(),
            params: Vec::new(),
            headlines: vec!["*".to_owned()],
            kinds: Vec::new(),
            package: None,
            method: Method::Code { script, read },
            operations: None,
        }
    }

    pub fn param(&self, name: &str) -> Option<&Param> {
        self.params.iter().find(|param| param.name == name)
    }

    /// The unit and the direction of a metric that another tool has read.
    pub fn kind_of(&self, metric: &str) -> Option<(&str, Better)> {
        let own = self.kinds.iter().filter(|kind| text::pattern::matches(&kind.0, metric));
        own.max_by_key(|kind| kind.0.len()).map(|(_, unit, better)| (&**unit, *better))
    }

    pub fn script(&self, params: &Params, ground: &Ground) -> Result<Script, String> {
        match &self.method {
            Method::Code { script, .. } => script(params, ground),
            Method::Data(definition) => definition.script(&self.name, &self.params, params, ground),
        }
    }

    /// Gives the case the set-up that its parameters imply, or the reason why it cannot run.
    pub(crate) fn settle(&self, case: &mut Case) {
        if let Method::Data(definition) = &self.method {
            let obstacle = definition.settle(&self.name, &self.params, case).err();
            case.obstacles.extend(obstacle);
        }
    }

    /// What it needs whatever the case. None if that depends on the case, or is nothing.
    pub fn kit(&self) -> Option<Kit> {
        match &self.method {
            Method::Code { .. } => self.package.as_ref().map(|_| Kit::of(&self.name, &self.name)),
            Method::Data(it) => it.kit.clone().filter(|_| it.files.is_empty() && !it.is_installed),
        }
    }

    /// What its exact costs are divided by. Without a count of the suite's own, that is its headline
    /// rate times its run time, or else its executions.
    pub fn operations_in(&self, executions: &[Execution], reading: &Reading) -> Option<f64> {
        let headline = reading.metrics.iter().find(|it| is_headline(&self.headlines, &it.name))?;
        let count = |execution: &Execution| match (self.operations, headline.better) {
            (Some(count), _) => count(execution),
            (None, Better::Higher) => Some(headline.value * execution.elapsed?.as_secs_f64()),
            (None, Better::Lower) => Some(1.0),
        };
        executions.iter().map(count).sum::<Option<f64>>().filter(|it| Metric::RANGE.contains(it))
    }

    /// From a transcript, or from a program's bare output. Numbers from a program that then failed
    /// are not believed.
    pub fn read(&self, output: &str) -> Reading {
        let output = text::without_colours(&text::unix_lines(output));
        let executions = transcript::executions_in(&output);
        let reading = match &self.method {
            Method::Code { read, .. } => read(&output),
            Method::Data(definition) => {
                definition.extraction.read(&self.name, &executions).unwrap_or_else(Reading::failed)
            }
        };
        let failed = executions.iter().find(|execution| execution.exit != Exit::Code(0));
        let Some(Execution { exit, output, command_line, .. }) = failed else {
            return reading;
        };
        if matches!(exit, Exit::Code(_)) && reading.status == Status::Skipped {
            return reading;
        }
        let program = command_line.split(' ').next().unwrap_or_default();
        let last_words = match (&self.method, reading.reason) {
            // Its reader knows better than the last lines what went wrong.
            (Method::Code { .. }, Some(reason)) if output.lines().count() > 3 => reason,
            _ => text::one_line(&text::tail(output, 3)),
        };
        Reading::failed(format!("{program} {exit}: {last_words}").trim_end_matches([':', ' ']))
    }
}

pub fn is_headline(headlines: &[String], metric: &str) -> bool {
    text::pattern::any_matches(headlines, metric)
}

fn texts<const N: usize>(words: [&str; N]) -> Vec<String> {
    words.map(str::to_owned).into()
}

fn kinds<const N: usize>(all: [(&str, &str, Better); N]) -> Vec<(String, String, Better)> {
    all.map(|(pattern, unit, better)| (pattern.to_owned(), unit.to_owned(), better)).into()
}

#[cfg(test)]
mod tests;
