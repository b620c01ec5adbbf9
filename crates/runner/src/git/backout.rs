//! Takes a patch out of a tip, together with the later commits that have changed its lines.

use std::path::{Path, PathBuf};

use git2::{Commit, MergeFileInput, ObjectType, Oid, Repository, Tree, merge_file};
use slowhound_model::error::{Code, Result};
use slowhound_model::finding::Backout;
use slowhound_stats::CommitId;

use super::mirror::{GitResult, Mirror, own_commit};

/// With more, what is measured is no longer the patch.
const MAX_FOLLOW_UPS: usize = 8;

/// Each is looked up in every later commit.
const MAX_PATHS: usize = 64;

impl Mirror {
    /// Of all that `head` adds to `base`. The same three always give the same hash.
    pub async fn back_out(
        &self,
        tip: &CommitId,
        base: &CommitId,
        head: &CommitId,
    ) -> Result<Backout> {
        let plain = self.take_out([tip, base, head], Vec::new()).await?;
        if !matches!(plain, Backout::Conflicts { .. }) {
            return Ok(plain);
        }
        let later = match self.graph(head, tip).await {
            Ok(graph) => graph.hashes(&Vec::from_iter(graph.candidates())),
            Err(error) if error.code == Code::BadInput => return Ok(plain),
            Err(error) => return Err(error),
        };
        let (paths, start) = (self.changed_paths(base, head).await?, base.to_owned());
        match self.read(move |it| follow_ups(it, &start, &paths, later)).await? {
            found if (1..=MAX_FOLLOW_UPS).contains(&found.len()) => {
                self.take_out([tip, base, head], found).await
            }
            follow_ups => Ok(Backout::Conflicts { follow_ups }),
        }
    }

    async fn take_out(
        &self,
        commits: [&CommitId; 3],
        follow_ups: Vec<CommitId>,
    ) -> Result<Backout> {
        let [tip, base, head] = commits.map(CommitId::clone);
        let make = move |repository: &Repository| {
            let find = |hash: &CommitId| repository.find_commit(hash.parse()?);
            let (tip, mut patches) = (find(&tip)?, vec![(find(&base)?, find(&head)?)]);
            for hash in &follow_ups {
                patches.push((find(hash)?.parent(0)?, find(hash)?));
            }
            let mut tree = tip.tree()?;
            for (before, after) in patches.iter().rev() {
                let mut index =
                    repository.merge_trees(&after.tree()?, &tree, &before.tree()?, None)?;
                if index.has_conflicts() {
                    return Ok(Backout::Conflicts { follow_ups });
                }
                tree = repository.find_tree(index.write_tree_to(repository)?)?;
            }
            if tree.id() == tip.tree_id() {
                return Ok(Backout::ChangesNothing);
            }
            // A plain revert gets the hash that the gate's has, and so its kernel.
            let message = format!("Revert {head}\n");
            let commit = own_commit(repository, &message, &tree, &[&tip])?.to_string();
            Ok(Backout::Made { commit: commit.into(), follow_ups })
        };
        let backout = self.read(make).await?;
        if let Backout::Made { commit, .. } = &backout {
            self.pin(commit).await?;
        }
        Ok(backout)
    }
}

/// Replays the later commits on the files as they were without the patch. Those that do not apply
/// there are its follow-ups. `later` has parents first.
pub(super) fn follow_ups(
    repository: &Repository,
    base: &CommitId,
    paths: &[PathBuf],
    later: Vec<CommitId>,
) -> GitResult<Vec<CommitId>> {
    if paths.len() > MAX_PATHS {
        return Ok(Vec::new());
    }
    let files_of = |commit: &Commit| {
        commit.tree().map(|tree: Tree| Vec::from_iter(paths.iter().map(|it| file_in(&tree, it))))
    };
    let (mut files, mut found) = (files_of(&repository.find_commit(base.parse()?)?)?, Vec::new());
    for hash in later {
        let commit = repository.find_commit(hash.parse()?)?;
        if commit.parent_count() != 1 || found.len() > MAX_FOLLOW_UPS {
            continue;
        }
        let changes = files_of(&commit.parent(0)?)?.into_iter().zip(files_of(&commit)?);
        let replayed = files.iter().zip(changes).map(|(&ours, it)| replay(repository, ours, it));
        match replayed.collect() {
            Some(next) => files = next,
            None => found.push(hash),
        }
    }
    Ok(found)
}

/// None if it conflicts. Within, None is a file that does not exist.
fn replay(
    repository: &Repository,
    ours: Option<Oid>,
    (before, after): (Option<Oid>, Option<Oid>),
) -> Option<Option<Oid>> {
    if before == after || ours == before {
        return Some(if before == after { ours } else { after });
    }
    let merged = merge_blobs(repository, [before?, ours?, after?]).ok()??;
    Some(Some(repository.odb().and_then(|it| it.write(ObjectType::Blob, &merged)).ok()?))
}

pub(super) fn file_in(tree: &Tree, path: &Path) -> Option<Oid> {
    tree.get_path(path).ok().map(|entry| entry.id())
}

/// Of the ancestor, ours and theirs. None if they conflict.
pub(super) fn merge_blobs(repository: &Repository, ids: [Oid; 3]) -> GitResult<Option<Vec<u8>>> {
    let [ancestor, ours, theirs] = ids.map(|id| repository.find_blob(id));
    let blobs = [ancestor?, ours?, theirs?];
    let [ancestor, ours, theirs] = blobs.each_ref().map(|blob| {
        let mut input = MergeFileInput::new();
        input.content(blob.content());
        input
    });
    let merged = merge_file(&ancestor, &ours, &theirs, None)?;
    Ok(merged.is_automergeable().then(|| merged.content().to_vec()))
}
