//! Reverts and cherry-picks: makes one, or finds what has become of a patch by its content.

use std::collections::HashMap;
use std::path::PathBuf;

use git2::{Commit, Index, Oid, Repository};
use slowhound_model::error::Result;
use slowhound_stats::CommitId;

use super::backout::{file_in, follow_ups, merge_blobs};
use super::kin::mentions_of;
use super::mirror::{GitResult, Mirror, oid, own_commit};

/// Each costs two builds and an experiment.
const MAX_CLAIMS: usize = 2;

/// A commit of the lab's own, or why there is none.
pub type Made = std::result::Result<CommitId, &'static str>;

/// What later commits have done to a patch.
pub struct Aftermath {
    /// The first that lacks it, provided that the last lacks it too.
    pub undone_by: Option<CommitId>,
    /// If its revert conflicts: those that say that they fix it, and its follow-ups.
    pub reworked_by: Vec<CommitId>,
}

/// A file's contents on both sides of a patch. None where it does not exist.
struct Change {
    path: PathBuf,
    before: Option<Oid>,
    after: Option<Oid>,
}

#[derive(Clone, Copy, PartialEq)]
enum Revert {
    Applies,
    Conflicts,
    ChangesNothing,
}

impl Mirror {
    /// A commit on top of `tip` that takes `commit` out.
    pub async fn revert_onto(&self, tip: &CommitId, commit: &CommitId) -> Result<Made> {
        let reasons = ["a revert conflicts with later commits", "a revert would change no file"];
        let revert = |it: &Repository, commit: &Commit, tip: &Commit| {
            it.revert_commit(commit, tip, u32::from(commit.parent_count() > 1), None)
        };
        self.make_onto(tip, commit, ("Revert", reasons), revert).await
    }

    /// A commit on top of `tip` that has all that `head` adds to `base`.
    pub async fn pick_onto(
        &self,
        tip: &CommitId,
        base: &CommitId,
        head: &CommitId,
    ) -> Result<Made> {
        let reasons = ["a cherry-pick conflicts", "a cherry-pick would change no file"];
        let base = oid(base)?;
        let pick = move |it: &Repository, head: &Commit, tip: &Commit| {
            it.merge_trees(&it.find_commit(base)?.tree()?, &tip.tree()?, &head.tree()?, None)
        };
        self.make_onto(tip, head, ("Cherry-pick", reasons), pick).await
    }

    /// The same two always give the same hash, so its kernel is cached like any other.
    async fn make_onto(
        &self,
        tip: &CommitId,
        commit: &CommitId,
        (verb, [if_conflict, if_empty]): (&'static str, [&'static str; 2]),
        merge: impl Fn(&Repository, &Commit, &Commit) -> GitResult<Index> + Send + 'static,
    ) -> Result<Made> {
        let (tip, commit) = (tip.to_owned(), commit.to_owned());
        let make = move |repository: &Repository| {
            let tip = repository.find_commit(tip.parse()?)?;
            let commit = repository.find_commit(commit.parse()?)?;
            let mut index = merge(repository, &commit, &tip)?;
            if index.has_conflicts() {
                return Ok(Err(if_conflict));
            }
            let tree = repository.find_tree(index.write_tree_to(repository)?)?;
            if tree.id() == tip.tree_id() {
                return Ok(Err(if_empty));
            }
            let message = format!("{verb} {}\n", commit.id());
            Ok(Ok(own_commit(repository, &message, &tree, &[&tip])?.to_string().into()))
        };
        let made = self.read(make).await?;
        if let Ok(commit) = &made {
            self.pin(commit).await?;
        }
        Ok(made)
    }

    /// Of the patch from `parent` to `commit`. `later` has parents first.
    pub async fn aftermath(
        &self,
        parent: &CommitId,
        commit: &CommitId,
        later: Vec<CommitId>,
    ) -> Result<Aftermath> {
        let paths = self.changed_paths(parent, commit).await?;
        let (parent, commit) = (parent.to_owned(), commit.to_owned());
        self.read(move |repository| {
            let find = |hash: &CommitId| repository.find_commit(hash.parse()?);

            let (before, after) = (find(&parent)?.tree()?, find(&commit)?.tree()?);
            let change = |path: PathBuf| Change {
                before: file_in(&before, &path),
                after: file_in(&after, &path),
                path,
            };
            let patch: Vec<Change> = paths.iter().cloned().map(change).collect();
            // Most commits have the files of the one before.
            let mut merged = HashMap::new();
            let mut revert_on = |hash: &CommitId| {
                let Ok(tree) = find(hash).and_then(|it| it.tree()) else { return Revert::Applies };
                let mut whole =
                    if patch.is_empty() { Revert::Applies } else { Revert::ChangesNothing };
                for (place, change) in patch.iter().enumerate() {
                    let now = file_in(&tree, &change.path);
                    let merge = || change.revert_on(repository, now).unwrap_or(Revert::Conflicts);
                    match *merged.entry((place, now)).or_insert_with(merge) {
                        Revert::Conflicts => return Revert::Conflicts,
                        Revert::Applies => whole = Revert::Applies,
                        Revert::ChangesNothing => {}
                    }
                }
                whole
            };
            let at_tip = later.last().map(&mut revert_on).filter(|it| *it != Revert::Applies);
            let first =
                at_tip.and_then(|at_tip| later.iter().find(|it| revert_on(it) == at_tip)).cloned();
            if at_tip != Some(Revert::Conflicts) {
                return Ok(Aftermath { undone_by: first, reworked_by: Vec::new() });
            }
            let claims_it = |hash: &&CommitId| {
                let mentions = find(hash).map(|it| mentions_of(&it)).unwrap_or_default();
                let mut named = mentions.fixes.iter().map(|it| &it.0).chain(&mentions.reverts);
                Some(*hash) != first.as_ref() && named.any(|it| commit.starts_with(it))
            };
            let claims = later.iter().filter(claims_it).take(MAX_CLAIMS).cloned();
            let mut reworked_by: Vec<CommitId> = claims.chain(first.clone()).collect();
            for commit in follow_ups(repository, &parent, &paths, later)? {
                reworked_by.extend((!reworked_by.contains(&commit)).then_some(commit));
            }
            Ok(Aftermath { undone_by: None, reworked_by })
        })
        .await
    }
}

impl Change {
    fn revert_on(&self, repository: &Repository, now: Option<Oid>) -> GitResult<Revert> {
        let (Some(after), Some(ours), Some(before)) = (self.after, now, self.before) else {
            return Ok(match now {
                _ if now == self.before => Revert::ChangesNothing,
                _ if now == self.after => Revert::Applies,
                _ => Revert::Conflicts,
            });
        };
        Ok(match merge_blobs(repository, [after, ours, before])? {
            None => Revert::Conflicts,
            Some(it) if it == repository.find_blob(ours)?.content() => Revert::ChangesNothing,
            Some(_) => Revert::Applies,
        })
    }
}
