//! Directories that other processes see whole or not at all.

use std::fs;
use std::path::Path;

use crate::error::{Context, Result};

/// For a directory that is named after its contents, so another process's will do as well.
pub fn create_whole(directory: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let parent = directory.parent().unwrap_or(directory);
    fs::create_dir_all(parent).or_lab_at("create", parent)?;
    let staging = tempfile::tempdir_in(parent).or_lab_at("write to", parent)?;
    fill(staging.path())?;
    fs::rename(&staging, directory)
        .or_else(|cause| directory.is_dir().then_some(()).ok_or(cause))
        .or_lab_at("write", directory)
}
