//! What differs between two commits' files.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use git2::{Commit, Diff, DiffOptions, FileMode, Oid, Repository, Tree};
use slowhound_model::error::Result;
use slowhound_stats::CommitId;

use super::mirror::{GitResult, Mirror, oid};

pub struct Change {
    pub path: PathBuf,
    /// Whether it is a plain file on both sides, and only its text differs.
    pub is_edit: bool,
}

/// An entry's object and mode in the older tree and in the newer one.
type Sides = [Option<(Oid, i32)>; 2];

/// libgit2 visits every file of both trees, which takes a fifth of a second on Linux. This passes
/// over the directories that are the same.
fn changes_between(repository: &Repository, trees: [Oid; 2]) -> GitResult<Vec<Change>> {
    let (mut changes, mut pending) = (Vec::new(), vec![(PathBuf::new(), trees.map(Some))]);
    while let Some((directory, trees)) = pending.pop() {
        let mut entries = BTreeMap::<Vec<u8>, Sides>::new();
        for (side, id) in trees.into_iter().enumerate() {
            let Some(id) = id else { continue };
            for entry in &repository.find_tree(id)? {
                let sides = entries.entry(entry.name_bytes().to_vec()).or_default();
                sides[side] = Some((entry.id(), entry.filemode()));
            }
        }
        for (name, sides) in entries.into_iter().filter(|(_, [old, new])| old != new) {
            let path = directory.join(OsStr::from_bytes(&name));
            let has = |mode: FileMode| move |entry: &(Oid, i32)| entry.1 == i32::from(mode);
            let trees = sides.map(|side| Some(side.filter(has(FileMode::Tree))?.0));
            if trees != [None; 2] {
                pending.push((path.clone(), trees));
            }
            if !sides.iter().flatten().all(has(FileMode::Tree)) {
                let is_edit = sides.iter().all(|it| it.as_ref().is_some_and(has(FileMode::Blob)));
                changes.push(Change { path, is_edit });
            }
        }
    }
    changes.sort_by(|one, other| one.path.as_os_str().cmp(other.path.as_os_str()));
    Ok(changes)
}

/// Without lines of context.
pub(super) fn diff_between<'a>(
    repository: &'a Repository,
    from: Option<&Tree>,
    to: Option<&Tree>,
) -> GitResult<Diff<'a>> {
    let mut options = DiffOptions::new();
    options.context_lines(0).disable_pathspec_match(true);
    if let (Some(from), Some(to)) = (from, to) {
        for change in changes_between(repository, [from.id(), to.id()])? {
            options.pathspec(change.path);
        }
    }
    repository.diff_tree_to_tree(from, to, Some(&mut options))
}

/// That of its first parent. None for a root.
pub(super) fn tree_before<'a>(commit: &Commit<'a>) -> GitResult<Option<Tree<'a>>> {
    commit.parents().next().map(|it| it.tree()).transpose()
}

pub(super) fn paths_in(diff: &Diff) -> impl Iterator<Item = String> {
    diff.deltas().filter_map(|it| Some(it.new_file().path()?.to_str()?.to_owned()))
}

impl Mirror {
    pub async fn changes(&self, from: &CommitId, to: &CommitId) -> Result<Vec<Change>> {
        let (from, to) = (oid(from)?, oid(to)?);
        self.read(move |repository| {
            let tree_of = |commit: Oid| repository.find_commit(commit).map(|it| it.tree_id());
            changes_between(repository, [tree_of(from)?, tree_of(to)?])
        })
        .await
    }

    pub async fn changed_paths(&self, from: &CommitId, to: &CommitId) -> Result<Vec<PathBuf>> {
        Ok(self.changes(from, to).await?.into_iter().map(|change| change.path).collect())
    }
}

#[cfg(test)]
mod tests {
    use git2::Delta;
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// Its names sort on both sides of a directory's slash, and one looks like a pattern.
    fn random_tree(repository: &Repository, rng: &mut StdRng, depth: usize) -> Oid {
        let mut tree = repository.treebuilder(None).unwrap();
        for name in ["a", "a-b", "a.c", "a0", "*"] {
            let blob = repository.blob(&[b'0' + rng.random_range(0..2), b'\n']).unwrap();
            let (id, mode) = match rng.random_range(0..8) {
                0..=2 => (blob, FileMode::Blob),
                3 => (blob, FileMode::BlobExecutable),
                4 => (blob, FileMode::Link),
                5 | 6 if depth > 0 => (random_tree(repository, rng, depth - 1), FileMode::Tree),
                _ => continue,
            };
            tree.insert(name, id, mode.into()).unwrap();
        }
        tree.write().unwrap()
    }

    #[test]
    fn passing_over_directories_changes_no_diff() {
        let directory = tempfile::tempdir().unwrap();
        let repository = Repository::init_bare(directory.path()).unwrap();
        let mut rng = StdRng::seed_from_u64(1);
        for _ in 0..300 {
            let ids = [(); 2].map(|()| random_tree(&repository, &mut rng, 2));
            let [from, to] = ids.map(|id| repository.find_tree(id).ok());
            let (from, to) = (from.as_ref(), to.as_ref());
            let whole =
                repository.diff_tree_to_tree(from, to, Some(DiffOptions::new().context_lines(0)));
            let (whole, pruned) = (whole.unwrap(), diff_between(&repository, from, to).unwrap());
            assert_eq!(pruned.patchid(None).unwrap(), whole.patchid(None).unwrap());

            let change = |delta: git2::DiffDelta| {
                let modes = [delta.old_file().mode(), delta.new_file().mode()];
                let is_edit = delta.status() == Delta::Modified && modes == [FileMode::Blob; 2];
                (delta.new_file().path().unwrap().to_owned(), is_edit)
            };
            let mut expected = Vec::from_iter(whole.deltas().map(change));
            expected.dedup();
            let changes = changes_between(&repository, ids).unwrap();
            let changes = Vec::from_iter(changes.into_iter().map(|it| (it.path, it.is_edit)));
            assert_eq!(changes, expected);
        }
    }
}
