//! The tasks of a `--run` request. Only the process that was given the commands carries them out.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use slowhound_model::error::{Context, Error, Result};
use slowhound_model::id::{RequestId, TaskId};
use slowhound_model::request::{
    Built, COMMAND_CASE, CommandFacts, Kernel, KernelFailure, Question, Request, Run, Task,
    TaskEnd, Work,
};
use slowhound_model::suite::{Metric, NUMBER_RULE, Reading, last_number};
use slowhound_model::text::{self, format, short_hash};
use slowhound_os::process::{Captured, Lock, capture};
use slowhound_runner::git;
use slowhound_stats::{CommitId, Digest};
use slowhound_store::{BootRecord, KernelRecord, RunRecord, TaskResult};
use tokio::process::Command;
use tracing::info;

use super::boot::void_if_one_failed;
use crate::artifacts::Artifacts;

const METRIC: &str = "result";

/// As for `git bisect run`.
const UNTESTABLE: i32 = 125;
/// The shell cannot execute the command, or cannot find it.
const NOT_A_COMMAND: [i32; 2] = [126, 127];

const DEADLINE: Duration = Duration::from_secs(4 * 3600);

pub struct CommandRunner<'a> {
    pub artifacts: Artifacts<'a>,
    pub id: RequestId,
    pub request: &'a Request,
    /// As this process was given them, not as they are stored.
    pub command: &'a CommandFacts,
}

impl CommandRunner<'_> {
    /// An error leaves the task open, so that the same command carries on from it.
    pub async fn perform(&self, task: &Task) -> Result<TaskResult> {
        let _one_at_a_time = Lock::exclusive(&self.artifacts.lab.lock_path("command")).await?;
        match &task.work {
            Work::Survey => Ok(self.artifacts.survey(self.request).await?.into()),
            Work::Inspect { suspect, pick } => {
                Ok(self.artifacts.inspect(self.request, suspect, pick.as_ref()).await?.into())
            }
            Work::Pick { lead } => Ok(self.artifacts.pick(self.request, lead).await?.into()),
            Work::Profile { .. } | Work::Attribute { .. } => {
                Ok(TaskEnd::Profiled { profiles: Vec::new() }.into())
            }
            Work::Build { commit, .. } => self.build(task.id, commit).await,
            Work::Boot { kernels, .. } => {
                let mut boots = Vec::new();
                for (kernel, place) in kernels.iter().zip(1..) {
                    let directory = format!("boots/{}/{}-{place}", self.id, task.id);
                    boots.push(self.run(kernel, directory).await?);
                }
                void_if_one_failed(&mut boots);
                Ok(TaskResult { boots, ..TaskEnd::Booted.into() })
            }
        }
    }

    async fn build(&self, task: TaskId, commit: &CommitId) -> Result<TaskResult> {
        let (started, mut end) = (Instant::now(), TaskEnd::Cached);
        if let Some(line) = &self.command.build {
            let captured = self.execute(line, commit).await?;
            let log = self.keep(&format!("boots/{}/{task}", self.id), &captured)?;
            match captured.status.code() {
                Some(0) => end = TaskEnd::Built,
                Some(1..=UNTESTABLE) => {
                    let failure = failure("--build", &captured, &log);
                    info!("{} does not build: {}", short_hash(commit), failure.summary);
                    return Ok(TaskEnd::DidNotBuild { failure }.into());
                }
                _ => return Err(error_of("--build", commit, &captured)),
            }
            info!("built {} in {}", short_hash(commit), format::duration(started.elapsed()));
        }
        let seconds = started.elapsed().as_secs_f64();
        let built = Built { image: Digest::default(), seconds, missing_options: Vec::new() };
        let (recipe, kernel) = (Artifacts::command_recipe(self.id), Kernel::of(commit, 0));
        Ok(TaskResult { kernel: Some(KernelRecord { recipe, kernel, built }), ..end.into() })
    }

    async fn run(&self, kernel: &Kernel, directory: String) -> Result<BootRecord> {
        let (commit, started) = (kernel.commit().unwrap_or_default(), Instant::now());
        let captured = self.execute(&self.command.run, commit).await?;
        let seconds = started.elapsed().as_secs_f64();
        let log = self.keep(&directory, &captured)?;
        let outcome = match captured.status.code() {
            Some(0) => number_in(&captured.stdout, commit),
            _ => Err(error_of("--run", commit, &captured)),
        };
        let (reading, failure) = match outcome {
            Ok(value) => {
                (Reading::of(vec![Metric::new(METRIC, value, "", self.command.better)]), None)
            }
            // The user's command need not know a revert that we have made.
            Err(_) if captured.status.code() == Some(UNTESTABLE) || self.is_our_own(commit) => {
                let failure = failure("--run", &captured, &log);
                (Reading::failed(&failure.summary), Some(failure))
            }
            Err(error) => return Err(error),
        };
        let record = |case| {
            let run = Run { case: COMMAND_CASE.to_owned(), reading: reading.clone() };
            let bare = RunRecord::bare(run, self.request.series_of(case, &self.request.machine));
            RunRecord { raw_output: text::tail(&captured.stdout, 100), ..bare }
        };
        let runs = self.request.cases.iter().map(record).collect();
        Ok(BootRecord { seconds, failure, runs, ..BootRecord::empty(kernel, directory) })
    }

    fn is_our_own(&self, commit: &CommitId) -> bool {
        matches!(&self.request.question, Question::Bisect { graph, ends, .. }
            if graph.find(commit).is_none() && ends.base.commit() != Some(commit))
    }

    /// With `--build`, each commit has a checkout that keeps what was built. Else they share one.
    async fn execute(&self, line: &str, commit: &CommitId) -> Result<Captured> {
        let mut shell = Command::new("/bin/sh");
        shell.arg("-c").arg(line).env("SLOWHOUND_COMMIT", commit);
        if self.command.checkout {
            let is_own = self.command.build.is_some();
            let checkout =
                self.artifacts.checkouts(self.id).join(if is_own { commit } else { "shared" });
            // Once only where something is built, since that may have changed tracked files.
            if !is_own || !checkout.exists() || self.command.build.as_deref() == Some(line) {
                self.artifacts.mirror.check_out_with_submodules(&checkout, commit).await?;
            }
            git::forget_repository(shell.current_dir(checkout));
        }
        capture(&mut shell, DEADLINE).await
    }

    fn keep(&self, directory: &str, captured: &Captured) -> Result<PathBuf> {
        let directory = self.artifacts.lab.state().join(directory);
        fs::create_dir_all(&directory).or_lab_at("create", &directory)?;
        let log = directory.join("output.log");
        fs::write(&log, output_of(captured)).or_lab_at("write", &log)?;
        Ok(log)
    }
}

fn output_of(captured: &Captured) -> String {
    [&*captured.stdout, &*captured.stderr].concat()
}

fn ending_of(option: &str, captured: &Captured) -> String {
    match captured.status.code() {
        Some(code) => format!("the {option} command exited with {code}"),
        None => format!("the {option} command was ended by {}", captured.status),
    }
}

fn failure(option: &str, captured: &Captured, log: &Path) -> KernelFailure {
    let (summary, excerpt) = (ending_of(option, captured), text::tail(&output_of(captured), 10));
    KernelFailure { summary, excerpt, log: log.display().to_string(), case: None }
}

fn error_of(option: &str, commit: &CommitId, captured: &Captured) -> Error {
    let output = text::indent(&text::tail(&output_of(captured), 10));
    let message = format!("{} at {}\n{output}", ending_of(option, captured), short_hash(commit));
    let message = message.trim_end();
    match captured.status.code() {
        Some(code) if NOT_A_COMMAND.contains(&code) => Error::input(message).hint(
            "it runs in slowhound's own checkout, so give a script of yours by its full path",
        ),
        _ => Error::lab(message).hint(format_args!(
            "exit with {UNTESTABLE} for a commit that cannot be tested; \
             the same command carries on from here"
        )),
    }
}

fn number_in(stdout: &str, commit: &CommitId) -> Result<f64> {
    last_number(stdout).map_err(|problem| {
        let error = Error::input(format!("at {}, the --run command {problem}", short_hash(commit)));
        error.hint(NUMBER_RULE)
    })
}
