//! From a commit to a kernel image, in a checkout and an output directory that last.

mod code;
mod dependents;
mod kbuild;
mod kconfig;
mod layout;
mod leftovers;
mod log;
pub mod modules;
mod outputs;
mod progress;
mod recipe;
mod sandbox;
mod settings;
mod sources;
mod steps;
mod twin;

use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Instant;
use std::{env, fs};

use serde::{Deserialize, Serialize};
use slowhound_model::digest;
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::request::{Built, Kernel, KernelFailure};
use slowhound_os::process::{self, Lock};

pub use kconfig::missing_options_error;
pub use recipe::Recipe;
pub use sandbox::{Sandbox, Untrusted, build_inside};
pub use settings::{BUILD_KEYS, BuildSettings};
pub use sources::Sources;

use crate::git::{self, Mirror};
use code::Code;
use dependents::Dependents;
use recipe::Method;
use sandbox::Walls;
use steps::Steps;

/// In the directory of a kept kernel.
const IMAGE_FILE: &str = "image";
const LOCK_FILE: &str = "lock";
const CODE_FILE: &str = "code.json";
const DEPENDENTS_FILE: &str = "dependents.json";
const SOURCES_FILE: &str = "sources";

const NO_IMAGE: &str = "the build wrote no file at $SLOWHOUND_IMAGE";

/// Where the builds of one recipe happen, and where their kernels are kept.
#[derive(Clone)]
pub struct Workshop {
    bench: PathBuf,
    kernels: PathBuf,
    ccache: PathBuf,
}

/// One build, in a checkout that is ready for it.
#[derive(Serialize, Deserialize)]
struct Order {
    method: Method,
    commit: String,
    layout: u32,
    is_end: bool,
    /// An earlier commit on the bench, and the paths that differ from it.
    changes: Option<(String, Vec<PathBuf>)>,
}

/// Why a build gave no kernel.
enum Setback {
    /// A step failed, and the log tells whose fault that is.
    Failed(ExitStatus),
    /// What it took too much of, as the end of a sentence.
    Excess(String),
    Error(Error),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

type Attempt<T> = std::result::Result<T, Setback>;

impl Workshop {
    /// Each builder has a bench of its own, and all share the kernels. A build can read the objects of
    /// earlier ones, so code that anybody may have `is_public`, and has another bench and ccache.
    pub fn new(state: &Path, recipe_digest: &str, builder: usize, is_public: bool) -> Self {
        let suffix = if is_public { "-public" } else { "" };
        let ccache = env::var_os("CCACHE_DIR").and_then(|it| std::path::absolute(it).ok());
        Self {
            bench: state.join("build").join(numbered(recipe_digest, builder as u32) + suffix),
            kernels: state.join("kernels").join(recipe_digest),
            ccache: ccache.unwrap_or(state.join("ccache")).join(format!("slowhound{suffix}")),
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
        self.kept(commit, layout).join(IMAGE_FILE)
    }

    /// None if the build left no ELF file to read it from.
    pub fn code_of(&self, commit: &str) -> Option<Code> {
        serde_json::from_slice(&fs::read(self.kept(commit, 0).join(CODE_FILE)).ok()?).ok()
    }

    /// Those of the commit if they were kept, and else those of the latest build on this bench.
    pub fn sources(&self, commit: &str) -> Sources {
        match fs::read_to_string(self.kept(commit, 0).join(SOURCES_FILE)) {
            Ok(text) => Sources::from_text(&text),
            Err(_) => Sources::read(&kbuild::output_of(self)),
        }
    }

    /// Empty if they were not kept.
    pub fn dependents(&self, commit: &str) -> Dependents {
        let json = fs::read(self.kept(commit, 0).join(DEPENDENTS_FILE)).unwrap_or_default();
        serde_json::from_slice(&json).unwrap_or_default()
    }

    /// Its kernels stay.
    pub async fn clear_bench(&self) -> Result<()> {
        let (bench, _builder) =
            (self.bench.clone(), Lock::exclusive(&Self::lock_of(&self.bench)).await?);
        let clearing = tokio::task::spawn_blocking(move || process::remove_whole(&bench));
        clearing.await.or_lab("cannot clear a bench")?
    }

    fn source(&self) -> PathBuf {
        self.bench.join("linux")
    }

    /// Where the lab's own command leaves its image, if it runs in a sandbox.
    fn command_output(&self) -> PathBuf {
        self.bench.join("output")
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
        (sandbox, untrusted): (&Sandbox, Option<&Untrusted>),
    ) -> Result<std::result::Result<Built, KernelFailure>> {
        let (commit, layout) = (kernel.commit().unwrap_or_default(), kernel.layout());
        let kept = self.kept(commit, layout);
        let _gc = Lock::exclusive(&Self::lock_of(&self.bench)).await?;
        for directory in [&self.bench, &kept] {
            fs::create_dir_all(directory).or_lab_at("create", directory)?;
        }
        let _other_builders = Lock::exclusive(&kept.join(LOCK_FILE)).await?;
        let started = Instant::now();
        let image = self.bench.join("image");
        for stale in [&image, &self.log(), &self.announcement()] {
            let _ = fs::remove_file(stale);
        }

        let method = recipe.method.clone();
        let mut order = Order { method, commit: commit.into(), layout, is_end, changes: None };
        let attempt = match untrusted {
            Some(it) => it.build(self, (recipe, mirror, sandbox), order, &kept, &image).await,
            None => {
                leftovers::sweep(&kbuild::output_of(self))?;
                self.announce(self.check_out(mirror, commit).await?)?;
                // The commit may have files of its own there.
                leftovers::sweep(&kbuild::output_of(self))?;
                if let Some(earlier) = kbuild::configured_for(self) {
                    order.changes =
                        mirror.changed_paths(&earlier, commit).await.ok().map(|it| (earlier, it));
                }
                let walls = self.walls_for(recipe, sandbox).await?;
                let steps = Steps { log: self.log(), timeout: recipe.timeout, started, walls };
                self.carry_out(&order, &steps, &kept, &image).await
            }
        };

        let log = kept.join("build.log");
        let _ = fs::copy(self.log(), &log);
        let missing_options = match attempt {
            Ok(missing_options) => missing_options,
            Err(Setback::Error(error)) => return Err(error),
            Err(Setback::Excess(what)) => return Err(Error::lab(format!("the build took {what}"))),
            Err(Setback::Failed(status)) => return log::failure_in(&log, status).map(Err),
        };
        let digest = process::blocking(|| digest_of(&image, &kept))?;
        // Written anew, since the build may have left a link to a file that the next one changes.
        let fresh = kept.join("image.new");
        process::copy_durably(&image, &fresh).or_lab_at("write", &fresh)?;
        fs::rename(&fresh, self.image_of(commit, layout)).or_lab_at("rename", &fresh)?;
        Ok(Ok(Built { image: digest, seconds: started.elapsed().as_secs_f64(), missing_options }))
    }

    /// None where the host can make no sandbox, or the lab's own command does without.
    async fn walls_for(&self, recipe: &Recipe, sandbox: &Sandbox) -> Result<Option<Walls>> {
        let is_exempt = matches!(recipe.method, Method::Command(_))
            && !recipe.sandbox.unwrap_or(sandbox.has_trees);
        if is_exempt || Sandbox::obstacle().await.is_some() {
            return Ok(None);
        }
        let (source, ccache) = (self.source(), &self.ccache);
        let output = match recipe.method {
            Method::Kbuild(_) => kbuild::output_of(self),
            Method::Command(_) => self.command_output(),
        };

        for directory in [&output, ccache] {
            fs::create_dir_all(directory).or_lab_at("create", directory)?;
        }
        // Nothing can take the place of a mount. The host's git follows `.git`.
        let (walls, link) = (Walls::new(sandbox, recipe, &self.bench), source.join(".git"));
        let walls = walls.filling(&source, &source).reading(&link, &link).filling(ccache, ccache);
        Ok(Some(match output.starts_with(&source) {
            true => walls.writing(&output, &output),
            false => walls.filling(&output, &output),
        }))
    }

    /// Writes `image`, and returns the options that are missing from the config.
    async fn carry_out(
        &self,
        order: &Order,
        steps: &Steps,
        kept: &Path,
        image: &Path,
    ) -> Attempt<Vec<String>> {
        let Order { ref commit, layout, is_end, .. } = *order;
        match &order.method {
            Method::Kbuild(how) => {
                let changes = order.changes.as_ref();
                let job =
                    kbuild::Job { how, workshop: self, steps, changes, commit, layout, is_end };
                job.run(kept, image).await
            }
            Method::Command(script) => {
                let is_confined = steps.walls.is_some();
                let written =
                    if is_confined { &self.command_output().join("image") } else { image };
                let _ = fs::remove_file(written).or_else(|_| fs::remove_dir_all(written));
                let mut command = script.command(&self.source());
                git::forget_repository(&mut command);
                command.env("SLOWHOUND_IMAGE", written).env("SLOWHOUND_COMMIT", commit);
                command.env("SLOWHOUND_LAYOUT", layout.to_string());
                if is_confined {
                    command.env("CCACHE_DIR", &self.ccache);
                }
                steps.run(&mut command).await?;
                if is_confined {
                    self.take_image(written, image)?;
                }
                Ok(Vec::new())
            }
        }
    }

    /// The command may leave a link, which must not lead the host to a file that the sandbox hides.
    fn take_image(&self, written: &Path, image: &Path) -> Result<()> {
        let file = written.canonicalize().or_lab(NO_IMAGE)?;
        let places = [self.source(), self.command_output()].map(|it| it.canonicalize());
        if !file.is_file() || !places.iter().flatten().any(|it| file.starts_with(it)) {
            return Err(Error::lab("$SLOWHOUND_IMAGE is no plain file that the build has made"));
        }
        fs::hard_link(&file, image).or_lab_at("write", image)
    }
}

/// Of an image, and of the modules that are kept for it.
pub fn digest_of(image: &Path, kept: &Path) -> Result<String> {
    let mut bytes = fs::read(image).or_lab(NO_IMAGE)?;
    let own = modules::Modules::under(&kept.join(modules::DIRECTORY));
    bytes.extend(own.needed_by(own.names())?.into_iter().flat_map(|module| module.bytes));
    Ok(digest::of_bytes(&bytes))
}

fn numbered(name: &str, number: u32) -> String {
    if number == 0 { name.to_owned() } else { format!("{name}-{number}") }
}
