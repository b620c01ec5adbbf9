//! A lab for the benchmarks, and their table.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use chrono::DateTime;
use serde_json::Value;

pub(super) const REPEATS: usize = 5;

pub(super) struct Lab {
    pub root: PathBuf,
    pub repository: PathBuf,
}

pub(super) fn git(directory: &Path, arguments: &[&str]) -> String {
    let mut git = Command::new("git");
    git.current_dir(directory).args(["-c", "user.name=A", "-c", "user.email=a@example.org"]);
    let output = git.args(arguments).stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

impl Lab {
    pub fn within(directory: &Path) -> Self {
        Self { root: directory.join("lab"), repository: directory.join("linux.git") }
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        git(&self.repository, arguments)
    }

    pub fn write(&self, files: &[(&str, &str)]) -> std::io::Result<()> {
        for (name, text) in files {
            fs::create_dir_all(self.root.join(name).parent().unwrap())?;
            fs::write(self.root.join(name), text)?;
        }
        Ok(())
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_slowhound"));
        command.args(arguments).args(["--json", "--log-format=json", "--lab"]).arg(&self.root);
        command
    }

    /// It logs to `log`.
    pub fn daemon(&self, options: &[&str]) -> std::io::Result<Child> {
        let log = fs::File::create(self.root.join("log"))?;
        self.command(&["serve"]).args(options).stderr(log).stdout(Stdio::null()).spawn()
    }

    /// Its answer, its log, and its time.
    pub fn serve_once(&self) -> (Value, Vec<Value>, f64) {
        let started = Instant::now();
        let output = self.command(&["serve", "--once"]).output().unwrap();
        let (seconds, log) =
            (started.elapsed().as_secs_f64(), String::from_utf8(output.stderr).unwrap());
        assert!(output.status.success(), "{log}");
        let log = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        (serde_json::from_slice(&output.stdout).unwrap(), log, seconds)
    }

    pub fn push(&self, branch: &str, onto: &str) {
        let message = rand::random::<u64>().to_string();
        let tree = format!("{onto}^{{tree}}");
        let commit = self.git(&["commit-tree", "-p", onto, "-m", &message, &tree]);
        self.git(&["branch", "--force", branch, &commit]);
    }

    pub fn empty_poll(&self) -> f64 {
        let (answer, _, seconds) = self.serve_once();
        assert_eq!(answer["tickets"].as_array().unwrap().len(), 0);
        seconds
    }

    /// From the ticket to its first request, between which the base and the range are found.
    pub fn base_and_range(&self, branch: &str, onto: &str, base: &str) -> f64 {
        self.push(branch, onto);
        let (answer, log, _) = self.serve_once();
        assert_eq!(answer["tickets"][0]["base"], base);
        let time_of = |part: &str| {
            let line =
                log.iter().find(|line| line["message"].as_str().unwrap().contains(part)).unwrap();
            DateTime::parse_from_rfc3339(line["timestamp"].as_str().unwrap()).unwrap()
        };
        (time_of(": screen ") - time_of(" waits for ")).as_seconds_f64()
    }
}

pub(super) fn row(what: &str, measure: impl Fn() -> f64) {
    let mut seconds: Vec<f64> = (0..REPEATS).map(|_| measure()).collect();
    seconds.sort_by(f64::total_cmp);
    println!("| {what} | {:.2} s | {:.2} s |", seconds[REPEATS / 2], seconds[REPEATS - 1]);
}
