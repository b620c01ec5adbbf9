//! Where the builds of one recipe happen, and what one of them is to do.

use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::{env, fs};

use serde::{Deserialize, Serialize};
use slowhound_model::costs::Types;
use slowhound_model::error::{Context, Error, Result};
use slowhound_os::process::{self, Lock};
use slowhound_stats::{CommitId, Digest};

use super::code::Code;
use super::dependents::Dependents;
use super::lines::Lines;
use super::recipe::Method;

/// In the directory of a kept kernel.
pub(super) const IMAGE_FILE: &str = "image";

pub(super) const LOCK_FILE: &str = "lock";

pub(super) const CODE_FILE: &str = "code.json";

pub(super) const DEPENDENTS_FILE: &str = "dependents.json";

pub(super) const LINES_FILE: &str = "lines";

pub(super) const TYPES_FILE: &str = "types.json";

pub(super) const SOURCES_FILE: &str = "sources";

/// Where the builds of one recipe happen, and where their kernels are kept.
#[derive(Clone)]
pub struct Workspace {
    pub build_dir: PathBuf,
    pub kernels: PathBuf,
    pub ccache: PathBuf,
}

/// One build, in a checkout that is ready for it.
#[derive(Serialize, Deserialize)]
pub(super) struct BuildSpec {
    pub method: Method,
    pub commit: CommitId,
    pub layout: u32,
    pub is_end: bool,
    /// An earlier commit on the build directory, and the paths that differ from it.
    pub changes: Option<(CommitId, Vec<PathBuf>)>,
}

/// Why a build gave no kernel.
pub(super) enum BuildError {
    /// A step failed, and the log tells whose fault that is.
    Failed(ExitStatus),
    /// What it took too much of, as the end of a sentence.
    Excess(String),
    Error(Error),
}

impl From<Error> for BuildError {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

pub(super) type Attempt<T> = std::result::Result<T, BuildError>;

impl Workspace {
    /// Each builder has a build directory of its own, and all share the kernels. A build can read the objects of
    /// earlier ones, so code that anybody may have `is_public`, and has another build directory and ccache.
    pub fn new(state: &Path, recipe_digest: &Digest, builder: usize, is_public: bool) -> Self {
        let suffix = if is_public { "-public" } else { "" };
        let ccache = env::var_os("CCACHE_DIR").and_then(|it| std::path::absolute(it).ok());
        Self {
            build_dir: state.join("build").join(numbered(recipe_digest, builder as u32) + suffix),
            kernels: state.join("kernels").join(recipe_digest),
            ccache: ccache.unwrap_or(state.join("ccache")).join(format!("slowhound{suffix}")),
        }
    }

    /// Held while a build directory is built in, or deleted.
    pub fn lock_of(build_dir: &Path) -> PathBuf {
        build_dir.with_added_extension("lock")
    }

    pub fn cache_dir(&self, commit: &CommitId, layout: u32) -> PathBuf {
        self.kernels.join(numbered(commit, layout))
    }

    pub fn image_of(&self, commit: &CommitId, layout: u32) -> PathBuf {
        self.cache_dir(commit, layout).join(IMAGE_FILE)
    }

    /// None if the build left no ELF file to read it from.
    pub fn code_of(&self, commit: &CommitId) -> Option<Code> {
        serde_json::from_slice(&fs::read(self.cache_dir(commit, 0).join(CODE_FILE)).ok()?).ok()
    }

    /// Empty if the build left none.
    pub fn lines_of(&self, commit: &CommitId) -> Lines {
        Lines::of(&fs::read(self.cache_dir(commit, 0).join(LINES_FILE)).unwrap_or_default())
    }

    /// Empty unless it was built for a machine that counts what its CPUs share.
    pub fn types_of(&self, commit: &CommitId) -> Types {
        let json = fs::read(self.cache_dir(commit, 0).join(TYPES_FILE)).unwrap_or_default();
        serde_json::from_slice(&json).unwrap_or_default()
    }

    /// Empty if they were not kept.
    pub fn dependents(&self, commit: &CommitId) -> Dependents {
        let json = fs::read(self.cache_dir(commit, 0).join(DEPENDENTS_FILE)).unwrap_or_default();
        serde_json::from_slice(&json).unwrap_or_default()
    }

    /// Its kernels stay.
    pub async fn clear(&self) -> Result<()> {
        let (build_dir, _builder) =
            (self.build_dir.clone(), Lock::exclusive(&Self::lock_of(&self.build_dir)).await?);
        let clearing = tokio::task::spawn_blocking(move || process::remove_whole(&build_dir));
        clearing.await.or_lab("cannot clear a build directory")?
    }

    pub fn source(&self) -> PathBuf {
        self.build_dir.join("linux")
    }

    /// Where the lab's own command leaves its image, if it runs in a sandbox.
    pub fn command_output(&self) -> PathBuf {
        self.build_dir.join("output")
    }

    pub fn log(&self) -> PathBuf {
        self.build_dir.join("build.log")
    }
}

fn numbered(name: &str, number: u32) -> String {
    if number == 0 { name.to_owned() } else { format!("{name}-{number}") }
}
