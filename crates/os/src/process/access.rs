//! Keeps the host's other users out of the lab's files.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use slowhound_model::error::{Context, Result};

const SETGID: u32 = 0o2000;

/// A setgid directory is how an owner shares with a group, so there the group keeps its rights.
pub fn close_to_others(path: &Path) -> Result<()> {
    let Ok(metadata) = fs::metadata(path) else { return Ok(()) };
    let directory = if metadata.is_dir() { path } else { path.parent().unwrap_or(path) };
    let is_shared = fs::metadata(directory).is_ok_and(|it| it.mode() & SETGID != 0);
    let closed = metadata.mode() & if is_shared { !0o007 } else { !0o077 };
    if closed == metadata.mode() {
        return Ok(());
    }
    fs::set_permissions(path, Permissions::from_mode(closed))
        .or_lab_at("keep other users out of", path)
}
