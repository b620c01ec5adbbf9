//! From a commit to a kernel image, in a checkout and an output directory that last.

mod code;
mod dependents;
mod dwarf;
mod kbuild;
mod kconfig;
mod layout;
mod leftovers;
mod lines;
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
mod types;
mod workspace;

use std::fs;
use std::path::Path;
use std::time::Instant;

use slowhound_model::digest;
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::request::{Built, Kernel, KernelFailure};
use slowhound_os::process::{self, Lock};
use slowhound_stats::{CommitId, Digest};

pub use kconfig::missing_options_error;
pub use lines::Lines;
pub use recipe::Recipe;
pub use sandbox::{Sandbox, Untrusted, build_inside};
pub use settings::{Build, BuildSettings};
pub use sources::Sources;
pub use workspace::Workspace;

use crate::git::{self, Mirror};
use kbuild::Job;
use modules::Modules;
use recipe::Method;
use sandbox::Jail;
use steps::Steps;
use workspace::{Attempt, BuildError, BuildSpec, LOCK_FILE, SOURCES_FILE};

const NO_IMAGE: &str = "the build wrote no file at $SLOWHOUND_IMAGE";

impl Workspace {
    /// Those of the commit if they were kept, and else those of the latest build on this build directory.
    pub fn sources(&self, commit: &CommitId) -> Sources {
        match fs::read_to_string(self.cache_dir(commit, 0).join(SOURCES_FILE)) {
            Ok(text) => Sources::from_text(&text),
            Err(_) => Sources::read(&kbuild::output_of(self)),
        }
    }

    /// The inner error is the kernel's failure. The caller must be the build directory's only user.
    pub async fn build(
        &self,
        recipe: &Recipe,
        mirror: &Mirror,
        kernel: &Kernel,
        is_end: bool,
        (sandbox, untrusted): (&Sandbox, Option<&Untrusted>),
    ) -> Result<std::result::Result<Built, KernelFailure>> {
        let (commit, layout) = (kernel.commit().unwrap_or_default(), kernel.layout());
        let cache_dir = self.cache_dir(commit, layout);
        let _gc = Lock::exclusive(&Self::lock_of(&self.build_dir)).await?;
        for directory in [&self.build_dir, &cache_dir] {
            fs::create_dir_all(directory).or_lab_at("create", directory)?;
        }
        let _other_builders = Lock::exclusive(&cache_dir.join(LOCK_FILE)).await?;
        let started = Instant::now();
        let image = self.build_dir.join("image");
        for stale in [&image, &self.log(), &self.announcement()] {
            let _ = fs::remove_file(stale);
        }

        let method = recipe.method.clone();
        let mut spec = BuildSpec { method, commit: commit.into(), layout, is_end, changes: None };
        let attempt = match untrusted {
            Some(it) => it.build(self, (recipe, mirror, sandbox), spec, &cache_dir, &image).await,
            None => {
                leftovers::sweep(&kbuild::output_of(self))?;
                self.announce(self.check_out(mirror, commit).await?)?;
                // The commit may have files of its own there.
                leftovers::sweep(&kbuild::output_of(self))?;
                if let Some(earlier) = kbuild::configured_for(self) {
                    spec.changes =
                        mirror.changed_paths(&earlier, commit).await.ok().map(|it| (earlier, it));
                }
                let jail = self.jail_for(recipe, sandbox).await?;
                let steps = Steps { log: self.log(), timeout: recipe.timeout, started, jail };
                self.carry_out(&spec, &steps, &cache_dir, &image).await
            }
        };

        let log = cache_dir.join("build.log");
        let _ = fs::copy(self.log(), &log);
        let missing_options = match attempt {
            Ok(missing_options) => missing_options,
            Err(BuildError::Error(error)) => return Err(error),
            Err(BuildError::Excess(what)) => {
                return Err(Error::lab(format!("the build took {what}")));
            }
            Err(BuildError::Failed(status)) => return log::failure_in(&log, status).map(Err),
        };
        let digest = process::blocking(|| digest_of(&image, &cache_dir))?;
        // Written anew, since the build may have left a link to a file that the next one changes.
        let fresh = cache_dir.join("image.new");
        process::copy_durably(&image, &fresh).or_lab_at("write", &fresh)?;
        fs::rename(&fresh, self.image_of(commit, layout)).or_lab_at("rename", &fresh)?;
        Ok(Ok(Built { image: digest, seconds: started.elapsed().as_secs_f64(), missing_options }))
    }

    /// None where the host can make no sandbox, or the lab's own command does without.
    async fn jail_for(&self, recipe: &Recipe, sandbox: &Sandbox) -> Result<Option<Jail>> {
        let is_exempt = matches!(recipe.method, Method::Command(..))
            && !recipe.sandbox.unwrap_or(sandbox.has_trees);
        if is_exempt || Sandbox::obstacle().await.is_some() {
            return Ok(None);
        }
        let (source, ccache) = (self.source(), &self.ccache);
        let output = match recipe.method {
            Method::Kbuild(_) => kbuild::output_of(self),
            Method::Command(..) => self.command_output(),
        };

        for directory in [&output, ccache] {
            fs::create_dir_all(directory).or_lab_at("create", directory)?;
        }
        // Nothing can take the place of a mount. The host's git follows `.git`.
        let (jail, link) = (Jail::new(sandbox, recipe, &self.build_dir), source.join(".git"));
        let jail = jail.filling(&source, &source).reading(&link, &link).filling(ccache, ccache);
        Ok(Some(match output.starts_with(&source) {
            true => jail.writing(&output, &output),
            false => jail.filling(&output, &output),
        }))
    }

    /// Writes `image`, and returns the options that are missing from the config.
    async fn carry_out(
        &self,
        spec: &BuildSpec,
        steps: &Steps,
        cache_dir: &Path,
        image: &Path,
    ) -> Attempt<Vec<String>> {
        match &spec.method {
            Method::Kbuild(how) => {
                Job { how, workspace: self, steps, spec }.run(cache_dir, image).await
            }
            Method::Command(script, arch) => {
                let is_confined = steps.jail.is_some();
                let written =
                    if is_confined { &self.command_output().join("image") } else { image };
                let _ = fs::remove_file(written).or_else(|_| fs::remove_dir_all(written));
                let mut command = script.command(&self.source());
                git::forget_repository(&mut command);
                command.env("SLOWHOUND_IMAGE", written).env("SLOWHOUND_COMMIT", &spec.commit);
                command
                    .env("SLOWHOUND_LAYOUT", spec.layout.to_string())
                    .env("SLOWHOUND_ARCH", arch.name);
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
pub fn digest_of(image: &Path, cache_dir: &Path) -> Result<Digest> {
    let mut bytes = fs::read(image).or_lab(NO_IMAGE)?;
    let own = Modules::under(&cache_dir.join(modules::DIRECTORY));
    bytes.extend(own.needed_by(own.names())?.into_iter().flat_map(|module| module.bytes));
    Ok(digest::of_bytes(&bytes))
}
