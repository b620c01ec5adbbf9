//! Makes commits of patches, with no checkout. The same patches always give the same hashes.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use git2::{Repository, Signature, Time};
use slowhound_model::error::{Context, Result};
use slowhound_model::message::{Patch, Person};
use slowhound_model::text;
use slowhound_os::process;
use slowhound_stats::CommitId;
use tempfile::TempDir;

use super::mirror::{Mirror, oid, own_signature};
use super::{DEADLINE, command, run};

/// The first patch that does not apply, by its place, and git's complaint.
pub struct ApplyError {
    pub place: usize,
    pub complaint: String,
}

/// A mail's end may have lost the empty lines that close a hunk. git passes over any others.
pub(super) const PADDING: &[u8] = b"\n\n\n\n";

/// A patch may be private.
pub(super) fn scratch() -> Result<TempDir> {
    let made = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir();
    made.or_lab("cannot make a temporary directory")
}

impl Mirror {
    pub async fn apply(
        &self,
        base: &CommitId,
        patches: &[Patch],
    ) -> Result<std::result::Result<Vec<CommitId>, ApplyError>> {
        let scratch = scratch()?;
        let (file, doing) = (scratch.path().join("patch"), "cannot apply a patch");
        let git = |arguments: &[&str]| {
            let mut git = command(&self.path);
            git.env("GIT_INDEX_FILE", scratch.path().join("index")).args(arguments);
            git
        };
        run(&mut git(&["read-tree", base]), doing).await?;
        let mut commits: Vec<CommitId> = Vec::new();
        for (place, patch) in patches.iter().enumerate() {
            let mut complaint = None;
            for diff in patch.readings() {
                fs::write(&file, [diff, PADDING].concat()).or_lab(doing)?;
                let mut apply = git(&["apply", "--cached", "--whitespace=nowarn", "--"]);
                let applied = process::capture(apply.arg(&file), DEADLINE).await?;
                complaint = (!applied.status.success()).then_some(applied.stderr);
                if complaint.is_none() {
                    break;
                }
            }
            if let Some(complaint) = complaint {
                let complaint =
                    text::tail(&complaint, 4).replace(&*file.to_string_lossy(), "the patch");
                return Ok(Err(ApplyError { place, complaint }));
            }
            let tree = oid(run(&mut git(&["write-tree"]), doing).await?.trim())?;
            let (parent, patch) = (oid(commits.last().unwrap_or(base))?, patch.clone());
            let commit = move |repository: &Repository| {
                let time = Time::new(patch.date, 0);
                let us = own_signature(&time)?;
                let Person { name, address } = &patch.author;
                let name = if name.is_empty() { address } else { name };
                let author = Signature::new(name, address, &time).unwrap_or_else(|_| us.clone());
                let message = format!("{}\n\n{}\n", patch.title, patch.description.trim());
                let (tree, parent) = (repository.find_tree(tree)?, repository.find_commit(parent)?);
                repository.commit(None, &author, &us, &message, &tree, &[&parent])
            };
            commits.push(self.read(commit).await?.to_string().into());
        }
        if let Some(head) = commits.last() {
            self.pin(head).await?;
        }
        Ok(Ok(commits))
    }
}
