//! Reverts: makes one, or finds one by its content rather than by its message.

use std::path::PathBuf;

use git2::{Error, MergeFileInput, Oid, Repository, Time, merge_file};

use super::Mirror;
use super::mirror::own_signature;
use crate::error::Result;

/// A file's contents on both sides of a patch. None where it does not exist.
struct Change {
    path: PathBuf,
    before: Option<Oid>,
    after: Option<Oid>,
}

impl Mirror {
    /// A commit on top of `tip` that takes `commit` out, or why there is none. The same two
    /// always give the same hash, so its kernel is cached like any other.
    pub async fn revert_onto(
        &self,
        tip: &str,
        commit: &str,
    ) -> Result<std::result::Result<String, &'static str>> {
        let (tip, commit) = (tip.to_owned(), commit.to_owned());
        let revert = move |repository: &Repository| {
            let tip = repository.find_commit(tip.parse()?)?;
            let commit = repository.find_commit(commit.parse()?)?;
            let mainline = u32::from(commit.parent_count() > 1);
            let mut index = repository.revert_commit(&commit, &tip, mainline, None)?;
            if index.has_conflicts() {
                return Ok(Err("a revert conflicts with later commits"));
            }
            let tree = repository.find_tree(index.write_tree_to(repository)?)?;
            if tree.id() == tip.tree_id() {
                return Ok(Err("a revert would change no file"));
            }
            let us = own_signature(&Time::new(tip.time().seconds(), 0))?;
            let message = format!("Revert {}\n", commit.id());
            Ok(Ok(repository.commit(None, &us, &us, &message, &tree, &[&tip])?.to_string()))
        };
        let reverted = self.read(revert).await?;
        if let Ok(commit) = &reverted {
            self.pin(commit).await?;
        }
        Ok(reverted)
    }

    /// The first of `later` that lacks the patch from `parent` to `commit`, provided that the
    /// last of them lacks it too.
    pub async fn revert_of(
        &self,
        parent: &str,
        commit: &str,
        later: Vec<String>,
    ) -> Result<Option<String>> {
        let paths = self.changed_paths(parent, commit).await?;
        let (parent, commit) = (parent.to_owned(), commit.to_owned());
        self.read(move |repository| {
            let tree_of = |hash: &str| repository.find_commit(hash.parse()?)?.tree();
            let file_in = |tree: &git2::Tree, path: &PathBuf| {
                tree.get_path(path).ok().map(|entry| entry.id())
            };
            let (before, after) = (tree_of(&parent)?, tree_of(&commit)?);
            let change = |path: PathBuf| Change {
                before: file_in(&before, &path),
                after: file_in(&after, &path),
                path,
            };
            let patch: Vec<Change> = paths.into_iter().map(change).collect();
            let lacks_patch = |hash: &&String| {
                let is_undone = |change: &Change| {
                    let now = file_in(&tree_of(hash)?, &change.path);
                    change.is_undone_in(repository, now)
                };
                !patch.is_empty() && patch.iter().all(|change| is_undone(change).unwrap_or(false))
            };
            Ok(later
                .last()
                .filter(lacks_patch)
                .and_then(|_| later.iter().find(lacks_patch))
                .cloned())
        })
        .await
    }
}

impl Change {
    /// It is if reverting it would change nothing.
    fn is_undone_in(
        &self,
        repository: &Repository,
        now: Option<Oid>,
    ) -> std::result::Result<bool, Error> {
        let (Some(after), Some(ours), Some(before)) = (self.after, now, self.before) else {
            return Ok(now == self.before);
        };
        let blobs = [
            repository.find_blob(after)?,
            repository.find_blob(ours)?,
            repository.find_blob(before)?,
        ];
        let [after, ours, before] = blobs.each_ref().map(|blob| {
            let mut input = MergeFileInput::new();
            input.content(blob.content());
            input
        });
        let reverted = merge_file(&after, &ours, &before, None)?;
        Ok(reverted.is_automergeable() && reverted.content() == blobs[1].content())
    }
}
