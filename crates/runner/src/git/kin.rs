//! Reads what is needed to know a patch again: fingerprints, messages, and who has a commit.

use std::collections::BTreeSet;

use git2::{Commit, Repository, Tree};
use slowhound_model::error::Result;
use slowhound_model::finding::{Fingerprint, Glance, Mentions};
use slowhound_model::refs::Head;
use slowhound_stats::CommitId;

use super::changes::{diff_between, paths_in, tree_before};
use super::mirror::{Mirror, line_of, oid, oids, parents_first, subject_of};
use super::{command, run};

const MAX_PATHS: usize = 20;

impl Mirror {
    /// The paths that a commit changes beyond the `known` ones of its fingerprint.
    pub async fn further_paths(&self, hash: &CommitId, known: usize) -> Result<Vec<String>> {
        if known < MAX_PATHS || self.existing(vec![hash.clone()]).await?.is_empty() {
            return Ok(Vec::new());
        }
        let id = oid(hash)?;
        self.read(move |repository| {
            let commit = repository.find_commit(id)?;
            let diff =
                diff_between(repository, tree_before(&commit)?.as_ref(), Some(&commit.tree()?))?;
            Ok(paths_in(&diff).skip(known).collect())
        })
        .await
    }

    pub async fn fingerprint(&self, hash: &CommitId) -> Result<(Fingerprint, Mentions)> {
        let id = oid(hash)?;
        self.read(move |repository| {
            let commit = repository.find_commit(id)?;
            let (before, after) = (tree_before(&commit)?, commit.tree()?);
            let forward = diff_between(repository, before.as_ref(), Some(&after))?;
            let paths: Vec<String> = paths_in(&forward).take(MAX_PATHS).collect();
            let (patch, revert) = match paths.is_empty() {
                true => (id.to_string(), String::new()),
                false => {
                    let backward = diff_between(repository, Some(&after), before.as_ref())?;
                    (forward.patchid(None)?.to_string(), backward.patchid(None)?.to_string())
                }
            };
            let written_at = commit.author().when().seconds().min(commit.time().seconds());
            let (author, subject) = (line_of(commit.author().email_bytes()), subject_of(&commit));
            let fingerprint = Fingerprint { author, subject, patch, revert, paths, written_at };
            Ok((fingerprint, mentions_of(&commit)))
        })
        .await
    }

    /// The commits that `tips` have and `seen` lack, parents first, as far as `is_wanted` keeps
    /// them. A commit that the mirror no longer has is passed over.
    pub async fn glance(
        &self,
        (tips, seen): (Vec<CommitId>, Vec<CommitId>),
        committed_since: i64,
        paths: BTreeSet<String>,
        is_wanted: impl Fn(&Glance) -> bool + Send + 'static,
    ) -> Result<Vec<Glance>> {
        let (tips, seen) = (oids(&self.existing(tips).await?)?, oids(&self.existing(seen).await?)?);
        self.read(move |repository| {
            let mut kept = Vec::new();
            for id in parents_first(repository, &tips, &seen)? {
                let commit = repository.find_commit(id?)?;
                if commit.time().seconds() < committed_since {
                    continue;
                }
                let mut changes = Vec::new();
                if let (1, Some(parent)) = (commit.parent_count(), commit.parents().next()) {
                    let trees = [parent.tree()?, commit.tree()?];
                    changes
                        .extend(paths.iter().filter(|it| differs(repository, &trees, it)).cloned());
                }
                let (subject, mentions) = (subject_of(&commit), mentions_of(&commit));
                let glance =
                    Glance { hash: commit.id().to_string().into(), subject, mentions, changes };
                kept.extend(Some(glance).filter(&is_wanted));
            }
            Ok(kept)
        })
        .await
    }

    pub async fn existing(&self, mut hashes: Vec<CommitId>) -> Result<Vec<CommitId>> {
        self.read(move |repository| {
            let is_there =
                |hash: &CommitId| hash.parse().and_then(|id| repository.find_commit(id)).is_ok();
            hashes.retain(|hash| hash.len() >= 40 && is_there(hash));
            Ok(hashes)
        })
        .await
    }

    /// The first of the commits that `tip` is or descends from.
    pub async fn first_in(&self, commits: &[CommitId], tip: &CommitId) -> Result<Option<CommitId>> {
        for commit in self.existing(commits.to_vec()).await? {
            if commit == tip || self.is_ancestor(&commit, tip).await? {
                return Ok(Some(commit));
            }
        }
        Ok(None)
    }

    /// The fetched branches that have any of the commits.
    pub async fn heads_with(&self, commits: &[CommitId]) -> Result<Vec<Head>> {
        let commits = self.existing(commits.to_vec()).await?;
        if commits.is_empty() {
            return Ok(Vec::new());
        }
        let mut git = command(&self.path);
        git.args(["for-each-ref", "--format=%(objectname) %(refname:lstrip=2)"]);
        git.args(commits.iter().map(|commit| format!("--contains={commit}")));
        let listing = run(git.arg("refs/trees/*/heads/**"), "cannot list the branches").await?;
        let head = |line: &str| {
            let (commit, name) = line.split_once(' ')?;
            let (tree, branch) = name.split_once("/heads/")?;
            Some(Head { tree: tree.into(), branch: branch.into(), commit: commit.into() })
        };
        Ok(listing.lines().filter_map(head).collect())
    }

    /// The commit and its first parents, newest first, each with the time of its committing.
    pub async fn first_parents(
        &self,
        commit: &CommitId,
        max: usize,
    ) -> Result<Vec<(CommitId, i64)>> {
        let id = oid(commit)?;
        self.read(move |repository| {
            let line =
                std::iter::successors(Some(repository.find_commit(id)?), |it| it.parent(0).ok());
            Ok(line.take(max).map(|it| (it.id().to_string().into(), it.time().seconds())).collect())
        })
        .await
    }
}

pub(super) fn mentions_of(commit: &Commit) -> Mentions {
    Mentions::of(&String::from_utf8_lossy(commit.message_bytes()))
}

/// Most commits are settled by the top directory, without reading another.
fn differs(repository: &Repository, trees: &[Tree; 2], path: &str) -> bool {
    let (name, rest) = path.split_once('/').unwrap_or((path, ""));
    match trees.each_ref().map(|tree| tree.get_name(name).map(|entry| entry.id())) {
        [before, after] if before == after => false,
        [Some(before), Some(after)] if !rest.is_empty() => {
            match (repository.find_tree(before), repository.find_tree(after)) {
                (Ok(before), Ok(after)) => differs(repository, &[before, after], rest),
                _ => true,
            }
        }
        _ => true,
    }
}
