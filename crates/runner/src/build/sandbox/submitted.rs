//! Builds of submitted code.
//!
//! A hostile Makefile can leave links and pipes anywhere in its tree. So once that tree is copied,
//! the host never reads or writes it: slowhound runs itself inside, hands changed files in through
//! one directory, and takes plain files out of another.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Serialize};
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::request::Kernel;
use slowhound_model::text;
use slowhound_os::process::{self, Lock, remove_whole};
use slowhound_stats::CommitId;
use tokio::process::Command;
use tracing::{info, warn};

use super::bubblewrap::{Jail, Sandbox};
use crate::build::kconfig::missing_options_error;
use crate::build::modules;
use crate::build::recipe::{Method, Recipe};
use crate::build::steps::Steps;
use crate::build::workspace::{
    Attempt, BuildError, BuildSpec, CODE_FILE, LINES_FILE, SOURCES_FILE, TYPES_FILE, Workspace,
};
use crate::git::{Exported, Mirror};

/// As the sandbox sees them.
pub(super) const INPUT: &str = "/slowhound/in";
pub(super) const OUTPUT: &str = "/slowhound/out";
const PROGRAM: &str = "slowhound";
pub(super) const JOB_FILE: &str = "job.json";

const CACHED_FILES: [&str; 6] =
    ["config", "System.map", CODE_FILE, LINES_FILE, SOURCES_FILE, TYPES_FILE];
const MAX_OUTPUT_BYTES: u64 = 2 << 30;

/// The exit status of a build that has not failed, and has not ended either. Nobody is blamed for
/// that, and it is not tried again, since a hostile one never ends.
pub(super) const UNFINISHED: u8 = 125;

/// For the build inside to report its own timeout.
const GRACE: Duration = Duration::from_secs(120);

pub struct Untrusted {
    /// The build directory that is copied, and whose place the copy takes, so that make finds it up to date.
    pub trusted: Workspace,
    /// The trusted commit that is built there first. None: it starts from nothing.
    pub seed: Option<CommitId>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SandboxedBuild {
    pub build_dir: PathBuf,
    pub files: Vec<Exported>,
    pub spec: BuildSpec,
    pub timeout: Duration,
}

impl Untrusted {
    pub(in crate::build) async fn build(
        &self,
        own: &Workspace,
        (recipe, mirror, sandbox): (&Recipe, &Mirror, &Sandbox),
        spec: BuildSpec,
        cache_dir: &Path,
        image: &Path,
    ) -> Attempt<Vec<String>> {
        Sandbox::require().await?;
        let [tree, build_dir, input, output, record] =
            ["sandbox", "inner", "in", "out", "commits"].map(|it| own.build_dir.join(it));
        if !record.exists() {
            remove_whole(&tree)?;
            let start = self.sow(&tree, recipe, mirror, sandbox).await?;
            fs::write(&record, format!("{}\n", start.unwrap_or_default()))
                .or_lab_at("write", &record)?;
        }
        for directory in [&build_dir, &input, &output] {
            remove_whole(directory)?;
            fs::create_dir(directory).or_lab_at("create", directory)?;
        }

        // After an interruption, each file may be as in any of these. An empty line is no commit.
        let earlier = fs::read_to_string(&record).or_lab_at("read", &record)?;
        let (commit, is_end) = (spec.commit.clone(), spec.is_end);
        let starts = Vec::from_iter(earlier.lines().map(str::to_owned));
        let only = starts.first().filter(|first| starts.iter().all(|it| it == *first)).cloned();
        let files = mirror.export(starts, &commit, input.clone()).await?;
        // JSON cannot hold every path. Without the list, the kernel is only configured anew.
        let paths = files.iter().map(|file| file.path.to_str().map(PathBuf::from));
        let changes = only.zip(paths.collect()).map(|(it, paths)| (it.into(), paths));
        let (spec, timeout) = (BuildSpec { changes, is_end: false, ..spec }, recipe.timeout);
        let job =
            SandboxedBuild { build_dir: self.trusted.build_dir.clone(), files, spec, timeout };
        let json = serde_json::to_vec(&job).or_lab("cannot describe a build")?;
        fs::write(input.join(JOB_FILE), json).or_lab_at("write to", &input)?;
        fs::write(&record, format!("{earlier}{commit}\n")).or_lab_at("write", &record)?;

        // A copy, since an upgrade may have removed the file that this process was started from.
        fs::copy("/proc/self/exe", input.join(PROGRAM)).or_lab_at("write to", &input)?;
        let mut command = Command::new(Path::new(INPUT).join(PROGRAM));
        // The compiler's command line must stay as it was for the copied objects, but no cache is shared.
        command.arg("sandboxed-build").env("CCACHE_DISABLE", "1");
        command.envs(std::env::var_os("LD_LIBRARY_PATH").map(|it| ("LD_LIBRARY_PATH", it)));
        // Its build directory has its log, and is the place of the trusted one.
        let jail = Jail::new(sandbox, recipe, &own.build_dir)
            .reading(&input, INPUT.as_ref())
            .filling(&output, OUTPUT.as_ref())
            .filling(&build_dir, &self.trusted.build_dir)
            .filling(&tree, &self.trusted.source());
        let (log, started) = (own.log(), Instant::now());
        let steps = Steps { log, timeout: timeout + GRACE, started, jail: Some(jail) };
        match steps.run(&mut command).await {
            Err(BuildError::Excess(what)) => {
                Err(Error::input(format!("its build took {what}")).into())
            }
            Err(BuildError::Failed(status)) if status.code() == Some(UNFINISHED.into()) => {
                warn!("in a sandbox: {}", text::tail(&process::read_log(&own.log(), 4096), 2));
                let limit = text::format::duration(recipe.timeout);
                Err(Error::input(format!("its build could not be finished, or not within {limit}"))
                    .into())
            }
            other => other,
        }?;
        fs::write(&record, format!("{commit}\n")).or_lab_at("write", &record)?;
        take_out(&output, cache_dir, image)?;

        let Method::Kbuild(how) = &recipe.method else {
            return Ok(Vec::new());
        };
        let missing =
            how.config.missing_from(&process::read_log(&cache_dir.join("config"), 4 << 20));
        if is_end && !missing.is_empty() {
            return Err(missing_options_error(&commit, &missing).into());
        }
        Ok(missing)
    }

    /// Returns the commit that the tree then has.
    async fn sow(
        &self,
        tree: &Path,
        recipe: &Recipe,
        mirror: &Mirror,
        sandbox: &Sandbox,
    ) -> Result<Option<CommitId>> {
        let (Some(seed), Method::Kbuild(_)) = (&self.seed, &recipe.method) else {
            return fs::create_dir(tree).or_lab_at("create", tree).map(|()| None);
        };
        let kernel = Kernel::of(seed, 0);
        // If it does not build, the sandbox will say so of its own base.
        let _ =
            Box::pin(self.trusted.build(recipe, mirror, &kernel, false, (sandbox, None))).await?;
        info!("copying the build of {} into a sandbox", text::short_hash(seed));
        let _gc = Lock::exclusive(&Workspace::lock_of(&self.trusted.build_dir)).await?;
        process::copy_whole(&self.trusted.source(), tree).await?;
        fs::remove_file(tree.join(".git")).or_lab_at("write to", tree)?;
        Ok(Some(seed.clone()))
    }
}

/// Only plain files that lie directly in the directory, whose names we know.
fn take_out(output: &Path, cache_dir: &Path, image: &Path) -> Result<()> {
    let (modules, mut room) = (cache_dir.join(modules::DIRECTORY), MAX_OUTPUT_BYTES);
    remove_whole(&modules)?;
    for entry in fs::read_dir(output).or_lab_at("read", output)?.flatten() {
        let target = match entry.file_name().to_str().unwrap_or_default() {
            "image" => image.to_owned(),
            name if CACHED_FILES.contains(&name) => cache_dir.join(name),
            name if name.ends_with(".ko") => {
                fs::create_dir_all(&modules).or_lab_at("create", &modules)?;
                modules.join(name)
            }
            _ => continue,
        };
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let opened = rustix::fs::open(entry.path(), flags, Mode::empty()).ok().map(File::from);
        let Some(source) = opened.filter(|it| it.metadata().is_ok_and(|it| it.is_file())) else {
            let problem = "the build left something other than a plain file as its output";
            return Err(Error::input(problem));
        };
        let mut file = File::create(&target).or_lab_at("write", &target)?;
        room -= io::copy(&mut source.take(room), &mut file).or_lab_at("write", &target)?;
        if room == 0 {
            let max = text::format::size(MAX_OUTPUT_BYTES);
            return Err(Error::input(format!("the build's output is over {max}")));
        }
    }
    Ok(())
}
