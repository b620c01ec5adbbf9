//! Which lines of a file differ between two commits.

use std::path::Path;

use git2::{DiffOptions, Patch, Repository};
use slowhound_model::costs::Hunk;
use slowhound_model::error::Result;
use slowhound_stats::CommitId;

use super::backout::file_in;
use super::mirror::Mirror;

impl Mirror {
    /// For each of these: from the first commit to the second, in that file. One that a commit lacks
    /// is empty there.
    pub async fn hunks(&self, wanted: Vec<([CommitId; 2], String)>) -> Result<Vec<Vec<Hunk>>> {
        self.read(move |repository| {
            wanted.iter().map(|(commits, file)| hunks_in(repository, commits, file)).collect()
        })
        .await
    }
}

fn hunks_in(
    repository: &Repository,
    commits: &[CommitId; 2],
    file: &str,
) -> Result<Vec<Hunk>, git2::Error> {
    let [old, new] = commits.each_ref().map(|commit| {
        let tree = repository.find_commit(commit.parse()?)?.tree()?;
        let blob = file_in(&tree, Path::new(file)).and_then(|it| repository.find_blob(it).ok());
        Ok::<_, git2::Error>(blob.map_or_else(Vec::new, |it| it.content().to_vec()))
    });
    let (old, new, mut options) = (old?, new?, DiffOptions::new());
    let patch = Patch::from_buffers(&old, None, &new, None, Some(options.context_lines(0)))?;
    let hunk = |number: usize| {
        patch.hunk(number).map(|(it, _)| Hunk {
            old_start: it.old_start(),
            old_lines: it.old_lines(),
            new_start: it.new_start(),
            new_lines: it.new_lines(),
        })
    };
    (0..patch.num_hunks()).map(hunk).collect()
}
