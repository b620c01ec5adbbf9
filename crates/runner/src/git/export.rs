//! A commit's files for a checkout that git must not touch.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use git2::{Error, FileMode, Oid, Repository};
use serde::{Deserialize, Serialize};
use slowhound_model::error::Result;
use slowhound_stats::CommitId;

use super::mirror::{Mirror, oid};

#[derive(Serialize, Deserialize)]
pub struct Exported {
    /// Unlike a `PathBuf`, it can be passed as JSON whatever its bytes.
    pub path: OsString,
    /// Git's. None if the commit has no such file.
    pub mode: Option<u32>,
}

impl Mirror {
    /// The files that differ from any of the `earlier` commits, where an empty name has no files.
    /// Each is written under the number of its place, so that no name of the commit's is used.
    pub async fn export(
        &self,
        earlier: Vec<String>,
        commit: &CommitId,
        directory: PathBuf,
    ) -> Result<Vec<Exported>> {
        let id = oid(commit)?;
        self.read(move |repository: &Repository| {
            let tree = repository.find_commit(id)?.tree()?;
            let mut changed = BTreeMap::<OsString, Option<(Oid, u32)>>::new();
            for hash in &earlier {
                let old = (!hash.is_empty()).then(|| repository.find_commit(hash.parse()?)?.tree());
                let diff =
                    repository.diff_tree_to_tree(old.transpose()?.as_ref(), Some(&tree), None)?;
                for file in diff.deltas().map(|delta| delta.new_file()) {
                    let is_blob = file.exists() && file.mode() != FileMode::Commit;
                    let path = OsString::from_vec(file.path_bytes().unwrap_or_default().into());
                    // A change of type comes as a removal and an addition.
                    let entry = changed.entry(path).or_default();
                    *entry = entry.or(is_blob.then(|| (file.id(), file.mode().into())));
                }
            }
            let unwritten = |cause| {
                Error::from_str(&format!("cannot write to {}: {cause}", directory.display()))
            };
            let write = |(place, (path, blob)): (usize, (OsString, Option<(Oid, u32)>))| {
                if let Some((id, _)) = blob {
                    let file = directory.join(place.to_string());
                    fs::write(file, repository.find_blob(id)?.content()).map_err(unwritten)?;
                }
                Ok(Exported { path, mode: blob.map(|it| it.1) })
            };
            changed.into_iter().enumerate().map(write).collect()
        })
        .await
    }
}
