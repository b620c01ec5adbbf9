//! Saved output directories. A search goes back and forth across changes to headers, and each
//! crossing would compile most of the kernel again. So a build starts from the nearest directory.
//!
//! Each is saved with the times that the sources had then. With those put back, make sees what it
//! would have seen had it gone from that commit straight to this one.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use slowhound_model::error::{Context, Result};
use slowhound_model::text::short_hash;
use slowhound_os::process::{blocking, copy_whole, remove_whole, size_of};
use slowhound_stats::CommitId;
use tracing::info;

use super::dependents::Dependents;
use super::kbuild;
use super::workspace::Workspace;
use crate::entries_in;
use crate::git::Mirror;

/// A directory is saved, or put back, to spare the compiling of this share of the objects.
const WORTHWHILE: f64 = 0.1;

/// For one build directory. Those that have gone unused longest make room.
const MAX_SAVED: u64 = 8;
const MAX_BYTES: u64 = 4 << 30;

/// In a saved directory.
const TIMES_FILE: &str = "slowhound-source-times";

/// By path in the checkout.
type Times = HashMap<String, SystemTime>;

impl Workspace {
    /// Moves the checkout to `commit`, with the output directory that is nearest to that.
    /// Returns the share of the objects that are then stale.
    pub(super) async fn check_out(&self, mirror: &Mirror, commit: &CommitId) -> Result<f64> {
        let Some(latest) = kbuild::configured_for(self) else {
            return mirror.check_out(&self.source(), commit).await.map(|()| 1.0);
        };
        let dependents = blocking(|| Dependents::read(&kbuild::output_of(self)));
        // A commit that is gone is no place to start from.
        let distance = async |from: &CommitId, to: &CommitId| {
            mirror.changed_paths(from, to).await.map_or(1.0, |paths| dependents.share_of(&paths))
        };
        let staying = distance(&latest, commit).await;
        if staying < WORTHWHILE {
            return mirror.check_out(&self.source(), commit).await.map(|()| staying);
        }
        let (mut nearest, mut stale, mut is_saved) = (None, staying, false);
        for other in by_last_use(&self.saved()) {
            is_saved |= distance(&other, &latest).await < WORTHWHILE;
            let own = distance(&other, commit).await;
            if own <= stale.min(staying - WORTHWHILE) {
                (nearest, stale) = (Some(other), own);
            }
        }
        let room = (MAX_BYTES / blocking(|| size_of(&kbuild::output_of(self))).max(1))
            .min(MAX_SAVED) as usize;
        if !is_saved && room > 0 && kbuild::is_complete(self) {
            self.save_output(&latest).await?;
        }
        mirror.check_out(&self.source(), commit).await?;
        if let Some(start) = nearest {
            info!("building {} from the objects of {}", short_hash(commit), short_hash(&start));
            self.restore_output(&start, &mirror.changed_paths(&start, commit).await?).await?;
            mirror.accept_times(&self.source()).await?;
        }
        let all = by_last_use(&self.saved());
        for commit in &all[..all.len().saturating_sub(room)] {
            // Moved first, since half a directory must not pass for a whole one.
            replace(&self.staging(), &self.saved().join(commit))?;
        }
        remove_whole(&self.staging()).map(|()| stale)
    }

    fn saved(&self) -> PathBuf {
        self.build_dir.join("outputs")
    }

    fn staging(&self) -> PathBuf {
        self.build_dir.join("output.new")
    }

    async fn save_output(&self, commit: &CommitId) -> Result<()> {
        let (staging, saved) = (self.staging(), self.saved().join(commit));
        copy_whole(&kbuild::output_of(self), &staging).await?;
        let times = serde_json::to_vec(&self.source_times().await?).unwrap_or_default();
        fs::write(staging.join(TIMES_FILE), times).or_lab_at("write to", &staging)?;
        fs::create_dir_all(self.saved()).or_lab_at("create", &self.saved())?;
        replace(&saved, &staging)?;
        set_time(&saved, SystemTime::now())
    }

    async fn restore_output(&self, commit: &CommitId, changed: &[PathBuf]) -> Result<()> {
        let (active, staging, saved) =
            (kbuild::output_of(self), self.staging(), self.saved().join(commit));
        // First, since the sources are about to look older than its objects.
        replace(&staging, &active)?;
        copy_whole(&saved, &staging).await?;
        let then = fs::read(staging.join(TIMES_FILE)).unwrap_or_default();
        let then: Times = serde_json::from_slice(&then).unwrap_or_default();
        let changed: HashSet<&Path> = changed.iter().map(PathBuf::as_path).collect();
        for (path, time) in self.source_times().await? {
            let wanted = then.get(&path).filter(|_| !changed.contains(Path::new(&path)));
            if wanted != Some(&time) {
                let wanted = wanted.copied().unwrap_or_else(SystemTime::now);
                set_time(&self.source().join(path), wanted)?;
            }
        }
        // make goes by the time of a link's target.
        let checkout = self.source().canonicalize().or_lab_at("find", &self.source())?;
        let leads_inside =
            |link: &Path| link.canonicalize().is_ok_and(|it| it.starts_with(&checkout));
        for link in changed.iter().map(|it| self.source().join(it)) {
            if link.is_symlink() && link.is_file() && leads_inside(&link) {
                set_time(&link, SystemTime::now())?;
            }
        }
        replace(&active, &staging)?;
        set_time(&saved, SystemTime::now())
    }

    async fn source_times(&self) -> Result<Times> {
        let (source, output) = (self.source(), kbuild::output_of(self));
        let listing = tokio::task::spawn_blocking(move || {
            let (mut times, mut pending) = (Times::new(), vec![PathBuf::new()]);
            while let Some(directory) = pending.pop() {
                for entry in fs::read_dir(source.join(&directory))? {
                    let (entry, is_at_top) = (entry?, directory.as_os_str().is_empty());
                    let (path, metadata) = (directory.join(entry.file_name()), entry.metadata()?);
                    match path.to_str() {
                        _ if is_at_top && entry.path() == output => {}
                        _ if metadata.is_dir() => pending.push(path),
                        Some(name) if metadata.is_file() => {
                            _ = times.insert(name.to_owned(), metadata.modified()?)
                        }
                        _ => {}
                    }
                }
            }
            std::io::Result::Ok(times)
        });
        listing.await.or_lab_at("read", &self.source())?.or_lab_at("read", &self.source())
    }
}

/// Their commits, the latest last.
fn by_last_use(saved: &Path) -> Vec<CommitId> {
    let dated = entries_in(saved).filter_map(|entry| {
        let commit = entry.file_name().into_string().ok()?.into();
        Some((entry.metadata().ok()?.modified().ok()?, commit))
    });
    let mut dated: Vec<(SystemTime, CommitId)> = dated.collect();
    dated.sort();
    dated.into_iter().map(|it| it.1).collect()
}

fn set_time(path: &Path, time: SystemTime) -> Result<()> {
    File::open(path).and_then(|it| it.set_modified(time)).or_lab_at("touch", path)
}

fn replace(old: &Path, new: &Path) -> Result<()> {
    remove_whole(old)?;
    fs::rename(new, old).or_lab_at("rename", new)
}
