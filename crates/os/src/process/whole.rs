//! Directories that other processes see whole or not at all.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use slowhound_model::error::{Context, Error, Result};
use tokio::process::Command;

use super::{blocking, capture};

const COPYING_DEADLINE: Duration = Duration::from_secs(3600);

/// For a directory that is named after its contents, so another process's will do as well.
pub fn create_whole(directory: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let parent = directory.parent().unwrap_or(directory);
    fs::create_dir_all(parent).or_lab_at("create", parent)?;
    let staging = tempfile::tempdir_in(parent).or_lab_at("write to", parent)?;
    blocking(|| fill(staging.path()))?;
    fs::rename(&staging, directory)
        .or_else(|cause| directory.is_dir().then_some(()).ok_or(cause))
        .or_lab_at("write", directory)
}

/// Even if a build has taken the owner's rights to a directory in it away. Links are not followed.
pub fn remove_whole(directory: &Path) -> Result<()> {
    blocking(|| match fs::remove_dir_all(directory) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
            let mut pending = vec![directory.to_owned()];
            while let Some(next) = pending.pop() {
                let _ = fs::set_permissions(&next, fs::Permissions::from_mode(0o700));
                let entries = fs::read_dir(next).into_iter().flatten().flatten();
                let below = entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir()));
                pending.extend(below.map(|it| it.path()));
            }
            fs::remove_dir_all(directory).or_lab_at("remove", directory)
        }
        removed => removed.or_lab_at("remove", directory),
    })
}

/// With its times, modes and links, in place of what was there.
pub async fn copy_whole(from: &Path, to: &Path) -> Result<()> {
    remove_whole(to)?;
    let mut cp = Command::new("cp");
    cp.args(["--archive", "--reflink=auto", "--"]).arg(from).arg(to);
    let failure = |said: &str| Error::lab(format!("cannot copy {}: {said}", from.display()));
    capture(&mut cp, COPYING_DEADLINE).await?.stdout_or(failure).map(drop)
}

/// Once this returns, a power cut leaves the copy whole.
pub fn copy_durably(from: &Path, to: &Path) -> io::Result<()> {
    fs::copy(from, to)?;
    fs::File::open(to)?.sync_all()
}

/// As `du` counts it. Links are not followed.
pub fn size_of(path: &Path) -> u64 {
    let Ok(metadata) = fs::symlink_metadata(path) else {
        return 0;
    };
    let entries = metadata.is_dir().then(|| fs::read_dir(path)).into_iter().flatten().flatten();
    512 * metadata.blocks() + entries.flatten().map(|entry| size_of(&entry.path())).sum::<u64>()
}
