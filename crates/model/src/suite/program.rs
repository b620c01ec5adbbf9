//! The user's own benchmark, from `--program`. Its two suites declare no parameter, so that no job,
//! bundle or reply can name a program.

use std::sync::LazyLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use slowhound_agent::wire::Exec;
use slowhound_stats::{Better, Digest};

use super::params::Params;
use super::reading::{Metric, Reading};
use super::script::{Ground, Invocation, Kit, Script};
use super::{Suite, transcript};
use crate::job::Case;
use crate::text;

const PREFIX: &str = "program:";

/// Nothing is known of how long it takes.
const ESTIMATE: Duration = Duration::from_secs(1);
const DEADLINE: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    /// The name of the user's file.
    pub file: String,
    pub arguments: Vec<String>,
    pub better: Better,
    /// Of the lab's copy.
    pub digest: Digest,
}

static SUITES: LazyLock<[Suite; 2]> = LazyLock::new(|| {
    let about = "The result is the number that a program of the user's own prints.";
    [
        Suite::coded(&suite_name(Better::Higher), about, script, |it| read(it, Better::Higher)),
        Suite::coded(&suite_name(Better::Lower), about, script, |it| read(it, Better::Lower)),
    ]
});

fn suite_name(better: Better) -> String {
    format!("{PREFIX}{}", better.word())
}

pub(super) fn suite_named(name: &str) -> Option<&'static Suite> {
    SUITES.iter().find(|suite| suite.name == name)
}

impl Program {
    /// None for a case of another suite.
    pub fn of(case: &Case) -> Option<Self> {
        Self::among(&case.params).filter(|_| case.suite.starts_with(PREFIX))
    }

    fn among(params: &Params) -> Option<Self> {
        serde_json::from_str(params.text(PREFIX)?).ok()
    }

    /// A job for it, which has no key but those that `--set` adds.
    pub fn job(&self) -> String {
        format!("suite: '{}'\n", suite_name(self.better))
    }

    /// For a case of [`Self::job`].
    pub fn put_into(&self, case: &mut Case) {
        let setup = case.name.strip_prefix(&case.suite).filter(|it| *it != "-defaults");
        let words = [&self.file].into_iter().chain(&self.arguments);
        case.name = text::short_line(&text::shell_line(words), 80) + setup.unwrap_or_default();
        case.params.0.insert(PREFIX.to_owned(), serde_json::json!(self).to_string());
    }

    /// What it is called in the guest.
    pub fn name_of(file: &str) -> String {
        let stem = file.strip_suffix(".c").filter(|it| !it.is_empty()).unwrap_or(file);
        stem.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-+".contains(c), "_")
    }

    pub fn kit(digest: &Digest) -> Kit {
        let name = format!("program-{}", text::short_hash(digest));
        Kit { name, suite: PREFIX.to_owned(), ..Kit::default() }
    }

    pub fn is_kit(kit: &Kit) -> bool {
        kit.suite == PREFIX
    }

    /// With which a command measures it again.
    pub fn options(&self) -> Vec<String> {
        let line = text::shell_line([&self.file].into_iter().chain(&self.arguments));
        vec!["--program".to_owned(), line, "--better".to_owned(), self.better.word().to_owned()]
    }
}

fn script(params: &Params, _: &Ground) -> Result<Script, String> {
    let Some(Program { file, arguments, digest, .. }) = Program::among(params) else {
        return Ok(Script::default());
    };
    let kit = Program::kit(&digest);
    let launch = kit.launch([Program::name_of(&file)].into_iter().chain(arguments));
    let step = Exec { launch, deadline: DEADLINE, ..Exec::default() };
    let invocations = vec![Invocation { step, estimate: ESTIMATE }];
    Ok(Script { kits: vec![kit], invocations, ..Script::default() })
}

fn read(output: &str, better: Better) -> Reading {
    let printed = transcript::executions_in(output).pop().map(|it| it.output).unwrap_or_default();
    // A shell goes on after it, and the number would be that of other work.
    let is_missing =
        |line: &&str| line.ends_with(": not found") || line.ends_with(": command not found");
    if let Some(line) = printed.lines().map(str::trim_end).find(is_missing) {
        return Reading::failed(format!(
            "the guest lacks a command: {}",
            text::short_line(line, 80)
        ));
    }
    let (rest, unit) = without_unit(&printed);
    // A program that scales its unit then gives two metrics, which are never compared.
    let name = Some(unit).filter(|it| !it.is_empty()).unwrap_or("result").replace('/', "_per_");
    match last_number(rest) {
        Ok(value) => Reading::of(vec![Metric::new(format!("program.{name}"), value, unit, better)]),
        Err(problem) => Reading::failed(format!("it {problem}; {NUMBER_RULE}")),
    }
}

/// Splits off the word that follows the last line's number.
fn without_unit(output: &str) -> (&str, &str) {
    let is_unit = |word: &str| {
        word.len() <= 16
            && word.starts_with(char::is_alphabetic)
            && word.chars().all(|c| c.is_alphanumeric() || c == '/')
    };
    let parts = output.trim_end().rsplit_once([' ', '\t']);
    let is_on_its_line =
        |rest: &str| rest.trim_end_matches([' ', '\t']).ends_with(|c: char| c.is_ascii_digit());
    parts
        .filter(|it| is_unit(it.1) && is_on_its_line(it.0) && last_number(it.0).is_ok())
        .unwrap_or((output, ""))
}

pub const NUMBER_RULE: &str =
    "its last line must be one number above zero, since changes are ratios";

/// The error says what the program did instead.
pub fn last_number(output: &str) -> Result<f64, String> {
    let lines = output.split(['\n', '\r']).map(|line| line.trim_start_matches('\u{feff}').trim());
    let line = lines.rev().find(|line| !line.is_empty());
    let line = line.ok_or("printed nothing on standard output")?;
    let number = line.parse().ok().filter(|number| Metric::RANGE.contains(number));
    number.ok_or_else(|| format!("ended with `{}`", text::short_line(line, 80)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_number_is_the_last_line_that_has_anything() {
        for output in ["7\n1.5e2\n", "warming up\r\n 150 \r\n\r\n", "10%\r150", "\u{feff}+150"] {
            assert_eq!(last_number(output), Ok(150.0), "{output:?}");
        }
        for output in ["", "150\ndone", "150 ms", "1,5", "0", "-3", "inf", "NaN", "1e300"] {
            assert!(last_number(output).is_err(), "{output:?}");
        }
    }

    #[test]
    fn a_unit_names_the_metric_and_a_missing_command_gives_no_result() {
        let metrics = |output| {
            let all = read(output, Better::Lower).metrics.into_iter();
            Vec::from_iter(all.map(|it| format!("{} {} {}", it.name, it.value, it.unit)))
        };
        assert_eq!(metrics("1.5 MB/s\n"), ["program.MB_per_s 1.5 MB/s"]);
        assert_eq!(metrics("7\n"), ["program.result 7 "]);
        for output in ["7\n done\n", "took 7 ms\n", "a.sh: 2: jq: not found\n7\n"] {
            assert_eq!(metrics(output), [""; 0], "{output}");
        }
    }

    #[test]
    fn a_case_from_outside_cannot_name_a_program() {
        let (file, digest) = ("a b.c".to_owned(), "0123".into());
        let program = Program { file, arguments: vec!["$x".into()], better: Better::Lower, digest };
        let mut case = Case { suite: suite_name(Better::Lower), ..Case::default() };
        program.put_into(&mut case);
        assert_eq!(Program::of(&case), Some(program));
        let suite = suite_named(&case.suite).unwrap();
        let lines = suite.script(&case.params, &Ground::of_cpus(1)).unwrap().command_lines();
        assert_eq!(lines, ["a_b '$x'"]);
        assert!(case.check_against(suite).is_err());
    }
}
