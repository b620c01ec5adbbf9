//! The kernel's small files in `/proc` and `/sys`.

use std::fs;
use std::path::{Path, PathBuf};

/// Empty if there is no such file.
pub fn text_of(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap_or_default().trim().to_owned()
}

/// The paths that exist, in order. Each part of the pattern may end in `*`.
pub fn matching(pattern: &str) -> Vec<PathBuf> {
    let mut found = vec![PathBuf::from("/")];
    for part in pattern.split('/').filter(|part| !part.is_empty()) {
        let below = |directory: PathBuf| -> Vec<PathBuf> {
            let Some(start) = part.strip_suffix('*') else {
                return vec![directory.join(part)];
            };
            let entries = fs::read_dir(directory).into_iter().flatten().flatten();
            let fitting = entries.filter(|it| it.file_name().to_string_lossy().starts_with(start));
            fitting.map(|entry| entry.path()).collect()
        };
        found = found.into_iter().flat_map(below).collect();
    }
    found.retain(|path| path.exists());
    found.sort();
    found
}

pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Of `always [madvise] never`, the word in brackets. Of other text, its words.
pub fn setting_in(text: &str) -> String {
    let chosen = text.split_once('[').and_then(|(_, rest)| rest.split_once(']'));
    chosen.map_or(text, |parts| parts.0).split_whitespace().collect::<Vec<_>>().join(" ")
}
