//! Merges the commits that a range starts from, for a kernel that has all but the range.

use git2::Repository;
use slowhound_model::error::Result;
use slowhound_stats::CommitId;

use super::mirror::{Mirror, own_commit};

impl Mirror {
    /// None if they conflict. The same commits always give the same hash.
    pub async fn merge(&self, commits: &[CommitId]) -> Result<Option<CommitId>> {
        let commits = commits.to_vec();
        let make = move |repository: &Repository| {
            let find = |hash: &CommitId| repository.find_commit(hash.parse()?);
            let Some((first, others)) = commits.split_first() else { return Ok(None) };
            let mut merged = find(first)?;
            for hash in others {
                let other = find(hash)?;
                let mut index = repository.merge_commits(&merged, &other, None)?;
                if index.has_conflicts() {
                    return Ok(None);
                }
                let tree = repository.find_tree(index.write_tree_to(repository)?)?;
                let message = format!("Merge {hash}\n");
                let id = own_commit(repository, &message, &tree, &[&merged, &other])?;
                merged = repository.find_commit(id)?;
            }
            Ok(Some(merged.id().to_string().into()))
        };
        let merged = self.read(make).await?;
        if let Some(commit) = &merged {
            self.pin(commit).await?;
        }
        Ok(merged)
    }
}
