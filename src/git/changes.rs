//! What differs between two commits' files.

use std::path::PathBuf;

use git2::{Delta, DiffDelta, FileMode};

use super::Mirror;
use super::mirror::oid;
use crate::error::Result;

pub struct Change {
    pub path: PathBuf,
    /// Whether it is a plain file on both sides, and only its text differs.
    pub is_edit: bool,
}

impl Mirror {
    pub async fn changes(&self, from: &str, to: &str) -> Result<Vec<Change>> {
        let (from, to) = (oid(from)?, oid(to)?);
        let change = |delta: DiffDelta| {
            let modes = [delta.old_file().mode(), delta.new_file().mode()];
            let is_edit = delta.status() == Delta::Modified && modes == [FileMode::Blob; 2];
            Some(Change { path: delta.new_file().path()?.to_owned(), is_edit })
        };
        self.read(move |repository| {
            let (from, to) =
                (repository.find_commit(from)?.tree()?, repository.find_commit(to)?.tree()?);
            let diff = repository.diff_tree_to_tree(Some(&from), Some(&to), None)?;
            Ok(diff.deltas().filter_map(change).collect())
        })
        .await
    }

    pub async fn changed_paths(&self, from: &str, to: &str) -> Result<Vec<PathBuf>> {
        Ok(self.changes(from, to).await?.into_iter().map(|change| change.path).collect())
    }
}
