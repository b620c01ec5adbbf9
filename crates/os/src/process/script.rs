//! A shell command from one of the lab's own files.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde::{Deserialize, Serialize};
use slowhound_model::error::{Error, Result};
use slowhound_model::text::{self, pattern};
use slowhound_model::yaml::Node;
use slowhound_model::{digest, readers};
use slowhound_stats::Digest;
use tokio::process::Command;

const INTERPRETERS: [&str; 6] = ["sh", "bash", "dash", "perl", "python", "python3"];

/// All that a script inherits unasked. The rest of the environment may hold the lab's secrets.
const INHERITED: [&str; 11] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TMPDIR",
    "TZ",
    "LANG",
    "LC_*",
    "LD_LIBRARY_PATH",
    "CCACHE_DIR",
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LabScript {
    /// As the lab's owner wrote it.
    pub written: String,
    /// Covers the lab's file that the command runs, so that editing it starts a new series.
    pub digest: Digest,
    /// That file, if it runs one.
    pub file: Option<PathBuf>,
    line: String,
    /// Patterns for the further variables that it inherits.
    passed: Vec<String>,
}

impl LabScript {
    /// `./my-build`, alone or after an interpreter, means the lab's file wherever the command runs.
    pub fn read(node: &Node, lab: &Path) -> Result<Self> {
        let written = node.string()?;
        let mut words = written.split_whitespace();
        let first = words.next().ok_or_else(|| node.error("the command is empty"))?;
        let is_interpreted = INTERPRETERS.contains(&first.rsplit('/').next().unwrap_or(first));
        let name = if is_interpreted { words.next().unwrap_or_default() } else { first };
        let file = lab.join(name.trim_start_matches("./"));
        let (mut line, mut contents) = (written.clone(), Vec::new());
        let is_labs = file.is_file() && (is_interpreted || name.contains('/'));
        if is_labs {
            let is_executable =
                fs::metadata(&file).is_ok_and(|file| file.permissions().mode() & 0o111 != 0);
            if !is_interpreted && !is_executable {
                return Err(node.error(format!("{name} is not executable; run chmod +x on it")));
            }
            contents = fs::read(&file).unwrap_or_default();
            let (before, rest) = written.split_at(if is_interpreted { first.len() } else { 0 });
            line = before.to_owned()
                + &rest.replacen(name, &text::shell_line([file.to_string_lossy()]), 1);
        }
        let digest = digest::of_value(&(&written, digest::of_bytes(&contents)));
        Ok(Self { written, digest, file: is_labs.then_some(file), line, passed: Vec::new() })
    }

    pub fn passing(self, passed: &[String]) -> Self {
        Self { passed: passed.to_vec(), ..self }
    }

    /// For one that runs in the lab's directory, where `./` can mean no other file.
    pub fn require_file(&self, lab: &Path) -> Result<()> {
        let name = self.written.split_whitespace().next().unwrap_or_default();
        let is_plain = name.chars().all(|c| c.is_alphanumeric() || "./_-".contains(c));
        match name.starts_with("./") && is_plain && !lab.join(name).exists() {
            true => Err(Error::lab(format!("the lab has no {name}"))),
            false => Ok(()),
        }
    }

    pub fn command(&self, directory: &Path) -> Command {
        let mut command = Command::new("/bin/sh");
        command.arg("-c").arg(&self.line).current_dir(directory).env_clear();
        let patterns = || INHERITED.into_iter().chain(self.passed.iter().map(String::as_str));
        let is_inherited = |name: &str| patterns().any(|it| pattern::matches(it, name));
        command.envs(env::vars_os().filter(|it| it.0.to_str().is_some_and(is_inherited)));
        command
    }
}

readers! {
    pub ScriptLine: LabScript = LabScript::read;
    /// `*` stands for anything.
    pub VariableName: String = |node, _| node.parse(|text| {
        let is_name = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_*".contains(c));
        is_name.then(|| text.to_owned()).ok_or("the name of a variable, such as SSH_AUTH_SOCK")
    });
}
