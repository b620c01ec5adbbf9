//! The directories that garbage collection looks at, and which of them must stay.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use slowhound_model::request::Kernel;
use slowhound_stats::CommitId;

/// What must stay.
#[derive(Default)]
pub struct Needs {
    pub is_idle: bool,
    pub requests: BTreeSet<String>,
    /// Commits, and the digests of images.
    pub kernels: BTreeSet<CommitId>,
}

impl Needs {
    pub fn add(&mut self, kernel: &Kernel) {
        let image = kernel.digest().map(|it| it.to_string().into());
        self.kernels.extend(image.or(kernel.commit().cloned()));
    }
}

pub fn kernels_in(state: &Path) -> Vec<PathBuf> {
    directories_in(&state.join("kernels")).iter().flat_map(|it| directories_in(it)).collect()
}

pub fn directories_in(parent: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    let is_staging = |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".");
    let own =
        entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir()) && !is_staging(it));
    own.map(|entry| entry.path()).collect()
}

pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Without the number of its layout.
pub fn commit_of(kernel: &Path) -> CommitId {
    name_of(kernel).split('-').next().unwrap_or_default().into()
}
