//! From a commit to a kernel image, in a checkout and an output directory that last.

mod code;
mod kbuild;
mod kconfig;
mod layout;
mod log;
pub mod modules;
mod recipe;
mod settings;
mod sources;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use tokio::process::Command;

pub use kconfig::missing_options_error;
pub use recipe::Recipe;
pub use settings::BuildSettings;

use crate::digest;
use crate::error::{Context, Error, Result};
use crate::git::{self, Mirror};
use crate::plan::{Built, Kernel, KernelFailure};
use crate::process::{self, Group, Lock, Script};
use crate::text::format;
use code::Code;
use recipe::Method;
use sources::Sources;

/// Beside a kept image.
const CODE_FILE: &str = "code.json";

/// Where the builds of one recipe happen, and where their kernels are kept.
pub struct Workshop {
    bench: PathBuf,
    kernels: PathBuf,
    ccache: PathBuf,
}

/// Why a build gave no kernel.
enum Setback {
    /// A step failed, and the log tells whose fault that is.
    Failed(ExitStatus),
    Error(Error),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

type Attempt<T> = std::result::Result<T, Setback>;

impl Workshop {
    /// Each builder has a bench of its own, and all share the kernels.
    pub fn new(state: &Path, recipe_digest: &str, builder: usize) -> Self {
        Self {
            bench: state.join("build").join(numbered(recipe_digest, builder as u32)),
            kernels: state.join("kernels").join(recipe_digest),
            ccache: state.join("ccache"),
        }
    }

    /// Held while a bench is built in, or deleted.
    pub fn lock_of(bench: &Path) -> PathBuf {
        bench.with_added_extension("lock")
    }

    fn kept(&self, commit: &str, layout: u32) -> PathBuf {
        self.kernels.join(numbered(commit, layout))
    }

    pub fn image_of(&self, commit: &str, layout: u32) -> PathBuf {
        self.kept(commit, layout).join("image")
    }

    /// None if the build left no ELF file to read it from.
    pub fn code_of(&self, commit: &str) -> Option<Code> {
        serde_json::from_slice(&fs::read(self.kept(commit, 0).join(CODE_FILE)).ok()?).ok()
    }

    /// As of the latest build on this bench.
    pub fn sources(&self) -> Sources {
        Sources::read(&kbuild::output_of(self))
    }

    fn source(&self) -> PathBuf {
        self.bench.join("linux")
    }

    fn log(&self) -> PathBuf {
        self.bench.join("build.log")
    }

    /// The inner error is the kernel's failure. The caller must be the bench's only user.
    pub async fn build(
        &self,
        recipe: &Recipe,
        mirror: &Mirror,
        kernel: &Kernel,
        is_end: bool,
    ) -> Result<std::result::Result<Built, KernelFailure>> {
        let (commit, layout) = (kernel.commit().unwrap_or_default(), kernel.layout());
        let kept = self.kept(commit, layout);
        let _gc = Lock::exclusive(&Self::lock_of(&self.bench)).await?;
        for directory in [&self.bench, &kept] {
            fs::create_dir_all(directory).or_lab_at("create", directory)?;
        }
        let _other_builders = Lock::exclusive(&kept.join("lock")).await?;
        let started = Instant::now();
        let image = self.bench.join("image");
        for stale in [&image, &self.log()] {
            let _ = fs::remove_file(stale);
        }
        mirror.check_out(&self.source(), commit).await?;
        let steps = Steps { log: self.log(), timeout: recipe.timeout, started };
        let attempt = match &recipe.method {
            Method::Kbuild(how) => {
                let job = kbuild::Job {
                    how,
                    workshop: self,
                    steps: &steps,
                    mirror,
                    commit,
                    layout,
                    is_end,
                };
                job.run(&kept, &image).await
            }
            Method::Command(script) => {
                self.run_script(script, &steps, (commit, layout), &image).await
            }
        };

        let log = kept.join("build.log");
        let _ = fs::copy(self.log(), &log);
        let missing_options = match attempt {
            Ok(missing_options) => missing_options,
            Err(Setback::Error(error)) => return Err(error),
            Err(Setback::Failed(status)) => return log::failure_in(&log, status).map(Err),
        };
        let mut bytes = fs::read(&image).or_lab("the build wrote no file at $SLOWHOUND_IMAGE")?;
        let own = modules::Modules::under(&kept.join(modules::DIRECTORY));
        bytes.extend(own.needed_by(own.names())?.into_iter().flat_map(|module| module.bytes));
        // Written anew, since the build may have left a link to a file that the next one changes.
        let fresh = kept.join("image.new");
        fs::copy(&image, &fresh).or_lab_at("write", &fresh)?;
        fs::rename(&fresh, self.image_of(commit, layout)).or_lab_at("rename", &fresh)?;
        Ok(Ok(Built {
            image: digest::of_bytes(&bytes),
            seconds: started.elapsed().as_secs_f64(),
            missing_options,
        }))
    }

    async fn run_script(
        &self,
        script: &Script,
        steps: &Steps,
        (commit, layout): (&str, u32),
        image: &Path,
    ) -> Attempt<Vec<String>> {
        let mut command = script.command(&self.source());
        git::forget_repository(&mut command);
        command.env("SLOWHOUND_IMAGE", image).env("SLOWHOUND_COMMIT", commit);
        command.env("SLOWHOUND_LAYOUT", layout.to_string());
        steps.run(&mut command).await?;
        Ok(Vec::new())
    }

    /// For a first build that is under way. Later ones are too short to need it.
    pub fn first_build_progress(&self) -> Option<(f64, Duration)> {
        kbuild::first_build_progress(self)
    }
}

fn numbered(name: &str, number: u32) -> String {
    if number == 0 { name.to_owned() } else { format!("{name}-{number}") }
}

/// The commands of one build, which share a log and a deadline.
struct Steps {
    log: PathBuf,
    timeout: Duration,
    started: Instant,
}

impl Steps {
    async fn run(&self, command: &mut Command) -> Attempt<()> {
        process::log_to(command, &self.log)?;
        let left = self.timeout.saturating_sub(self.started.elapsed());
        match Group::new()?.run(command, left).await? {
            Some(status) if status.success() => Ok(()),
            Some(status) => Err(Setback::Failed(status)),
            None => {
                let limit = format::duration(self.timeout);
                let error = Error::lab(format!("the build did not end within {limit}"));
                Err(error.hint("raise `build.timeout` if it needs longer").into())
            }
        }
    }
}
