//! Saved output directories. A search goes back and forth across changes to headers, and each
//! crossing would compile most of the kernel again. So a build starts from the nearest directory.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tokio::process::Command;
use tracing::info;

use super::{Dependents, Workshop, kbuild};
use crate::error::{Context, Error, Result};
use crate::git::Mirror;
use crate::process::{capture, remove_whole, size_of};
use crate::text::{self, short_hash};

/// A directory is saved, or put back, to spare the compiling of this share of the objects.
const WORTHWHILE: f64 = 0.1;

/// For one bench. Those that have gone unused longest make room.
const MOST_SAVED: u64 = 8;
const MOST_BYTES: u64 = 4 << 30;

const COPYING_DEADLINE: Duration = Duration::from_secs(3600);

impl Workshop {
    /// The checkout must be at `commit` already.
    pub(super) async fn choose_output(&self, mirror: &Mirror, commit: &str) -> Result<()> {
        let (active, saved) = (kbuild::output_of(self), self.bench.join("outputs"));
        let Some(latest) = kbuild::configured_for(self) else {
            return Ok(());
        };
        let dependents = Dependents::read(&active);
        // A commit that is gone is no place to start from.
        let distance = async |from: &str, to: &str| {
            mirror.changed_paths(from, to).await.map_or(1.0, |paths| dependents.share_of(&paths))
        };
        let from_active = distance(&latest, commit).await;
        if from_active < WORTHWHILE {
            return Ok(());
        }
        let (mut nearest, mut is_saved) = (None, false);
        let mut least = from_active - WORTHWHILE;
        for other in by_last_use(&saved) {
            is_saved |= distance(&other, &latest).await < WORTHWHILE;
            let own = distance(&other, commit).await;
            if own <= least {
                (nearest, least) = (Some(other), own);
            }
        }
        let room = (MOST_BYTES / size_of(&active).max(1)).min(MOST_SAVED) as usize;
        let staging = self.bench.join("output.new");
        if !is_saved && room > 0 && kbuild::is_complete(self) {
            copy(&active, &staging).await?;
            fs::create_dir_all(&saved).or_lab_at("create", &saved)?;
            replace(&saved.join(&latest), &staging)?;
        }
        if let Some(start) = nearest {
            info!("building {} from the objects of {}", short_hash(commit), short_hash(&start));
            copy(&saved.join(&start), &staging).await?;
            let changed = mirror.changed_paths(&start, commit).await?;
            self.date(&staging, &changed).await?;
            // Last, so that no crash leaves old objects that look new.
            replace(&active, &staging)?;
            touch(&saved.join(start));
        }
        let all = by_last_use(&saved);
        let surplus = &all[..all.len().saturating_sub(room)];
        for commit in surplus {
            // Moved first, since half a directory must not pass for a whole one.
            replace(&staging, &saved.join(commit))?;
        }
        remove_whole(&staging)
    }

    /// Leaves `output` newer than every source but the `changed` ones, which is all that make asks.
    async fn date(&self, output: &Path, changed: &[PathBuf]) -> Result<()> {
        let clock = self.bench.join("clock");
        let now = || {
            fs::write(&clock, "tick").or_lab_at("write", &clock)?;
            fs::metadata(&clock).and_then(|it| it.modified()).or_lab_at("read", &clock)
        };
        let of_output = now()?;
        let mut find = Command::new("find");
        find.arg(output).args(["-exec", "touch", "--no-dereference", "--reference"]);
        run(find.arg(&clock).args(["{}", "+"])).await?;
        // A file system may keep only whole seconds.
        while now()? <= of_output {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        let of_sources = now()?;
        for path in changed.iter().map(|path| self.source().join(path)).filter(|it| it.exists()) {
            File::open(&path)
                .and_then(|it| it.set_modified(of_sources))
                .or_lab_at("touch", &path)?;
        }
        Ok(())
    }
}

/// Their commits, the latest last.
fn by_last_use(saved: &Path) -> Vec<String> {
    let entries = fs::read_dir(saved).into_iter().flatten().flatten();
    let dated = entries.filter_map(|entry| {
        Some((entry.metadata().ok()?.modified().ok()?, entry.file_name().into_string().ok()?))
    });
    let mut dated: Vec<(SystemTime, String)> = dated.collect();
    dated.sort();
    dated.into_iter().map(|it| it.1).collect()
}

fn touch(directory: &Path) {
    let _ = File::open(directory).and_then(|it| it.set_modified(SystemTime::now()));
}

async fn copy(from: &Path, to: &Path) -> Result<()> {
    remove_whole(to)?;
    let mut cp = Command::new("cp");
    run(cp.args(["--archive", "--reflink=auto", "--"]).arg(from).arg(to)).await?;
    touch(to);
    Ok(())
}

fn replace(old: &Path, new: &Path) -> Result<()> {
    remove_whole(old)?;
    fs::rename(new, old).or_lab_at("rename", new)
}

async fn run(command: &mut Command) -> Result<()> {
    let ended = capture(command, COPYING_DEADLINE).await?;
    let problem = || format!("cannot copy a build directory: {}", text::tail(&ended.stderr, 2));
    ended.status.success().then_some(()).ok_or_else(|| Error::lab(problem()))
}
