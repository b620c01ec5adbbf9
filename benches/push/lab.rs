//! slowhound's side: a lab that has tested the good end, and gets a push.

use std::fs;
use std::io::Result;
use std::path::{Path, PathBuf};
use std::process::Command;

use chrono::DateTime;
use serde_json::Value;

use crate::history::History;
use crate::stage::{Stage, git, output_of};
use crate::stopwatch::{Cost, Timed};

const SETTINGS: &str = "trees:\n\
    - {name: linux, url: ../linux.git, branches: [pushed], jobs: [smoke], mail_to: [a@example.org]}\n";

pub const EMPTY_JOB: &str = "runtime: 1ms\nmicro: {test: null_syscall}\n";

impl Stage {
    pub fn slowhound(&self, line: &str) -> Command {
        let mut command = self.stopwatch.command(env!("CARGO_BIN_EXE_slowhound"));
        command.args(line.split(' ')).args(["--json", "--log-format=json", "--lab"]).arg(&self.lab);
        command
    }

    /// A file of the release's kernel.
    pub fn kept_file(&self, name: &str) -> Result<PathBuf> {
        let commit = git(&self.repository, &["rev-parse", &self.release]);
        let recipes = fs::read_dir(self.lab.join("state/kernels"))?;
        let mut files = recipes.flatten().map(|recipe| recipe.path().join(&commit).join(name));
        Ok(files.find(|file| file.exists()).unwrap())
    }

    /// It keeps only its checkout, its objects and its compiler's cache.
    pub fn start_lab_at(&self, commit: &str) -> Result<()> {
        for entry in fs::read_dir(self.lab.join("state"))?.flatten() {
            match (entry.file_name().to_str(), entry.file_type()?.is_dir()) {
                (Some("git" | "build" | "ccache"), _) => {}
                (_, true) => fs::remove_dir_all(entry.path())?,
                (_, false) => fs::remove_file(entry.path())?,
            }
        }
        fs::write(self.lab.join("slowhound.yaml"), SETTINGS)?;
        fs::write(self.lab.join("jobs/empty.yaml"), EMPTY_JOB)?;
        self.push(commit).map(drop)
    }

    pub fn push(&self, commit: &str) -> Result<Timed> {
        git(&self.repository, &["branch", "--force", "pushed", commit]);
        let timed = self.stopwatch.time(&mut self.slowhound("serve --once"))?;
        fs::write(self.directory.join("serve.log"), &timed.stderr).map(|()| timed)
    }

    /// The costs up to the culprit's name, from there to the mail, of both, and of what follows; and
    /// whether the one mail names the plant.
    pub fn report(&self, history: &History) -> Result<([Cost; 4], bool)> {
        self.start_lab_at(&history.good)?;
        let timed = self.push(&history.bad)?;
        let time_of = |words: &str| {
            timed.stderr.lines().rfind(|line| line.contains(words)).map_or(timed.end, |line| {
                let line: Value = serde_json::from_str(line).unwrap();
                let time =
                    DateTime::parse_from_rfc3339(line["timestamp"].as_str().unwrap()).unwrap();
                time.timestamp_micros() as f64 / 1e6
            })
        };
        let named = time_of(&format!("the search points to {}", &history.planted[..12]));
        let mailed = time_of("is held in the outbox");
        let outbox: Value = serde_json::from_str(&output_of(&mut self.slowhound("outbox")))?;
        let is_right = matches!(&outbox["mails"].as_array().unwrap()[..],
            [mail] if mail["subject"].as_str().unwrap().contains(&history.planted[..12]));
        let spans =
            [(timed.start, named), (named, mailed), (timed.start, mailed), (mailed, timed.end)];
        Ok((spans.map(|(start, end)| timed.between(start, end)), is_right))
    }

    /// All of `slowhound run`, with its start and its end.
    pub fn empty_boots(&self, image: &Path, boots: usize) -> Result<Cost> {
        let mut run = self.slowhound(&format!("run --job empty --boots {boots}"));
        Ok(self.stopwatch.time(run.arg(image))?.whole())
    }
}
