//! What a repository says of who should hear of a commit.

use std::path::Path;

use git2::DiffFormat;
use slowhound_model::error::Result;
use slowhound_model::message::{Person, person_in};
use slowhound_stats::CommitId;

use super::changes::{diff_between, paths_in, tree_before};
use super::mirror::{Mirror, oid};
use super::{command, run};

/// A change of the whole tree concerns nobody in particular.
const MAX_PATHS: usize = 200;
const MAX_CHANGED_BYTES: usize = 256 << 10;

pub struct Change {
    pub message: String,
    pub paths: Vec<String>,
    /// The lines that it adds and removes.
    pub lines: String,
}

impl Mirror {
    /// Empty if the commit has no such file.
    pub async fn text_at(&self, commit: &CommitId, path: &str) -> Result<String> {
        let (id, path) = (oid(commit)?, path.to_owned());
        self.read(move |repository| {
            let entry = repository.find_commit(id)?.tree()?.get_path(Path::new(&path));
            let blob = entry.and_then(|entry| repository.find_blob(entry.id()));
            Ok(blob.map_or(String::new(), |it| String::from_utf8_lossy(it.content()).into_owned()))
        })
        .await
    }

    /// Against its first parent.
    pub async fn change_of(&self, commit: &CommitId) -> Result<Change> {
        let id = oid(commit)?;
        self.read(move |repository| {
            let commit = repository.find_commit(id)?;
            let (before, after) = (tree_before(&commit)?, commit.tree()?);
            let diff = diff_between(repository, before.as_ref(), Some(&after))?;
            let message = String::from_utf8_lossy(commit.message_bytes()).into_owned();
            let (mut paths, mut lines) = (Vec::new(), String::new());
            if diff.deltas().len() <= MAX_PATHS {
                paths.extend(paths_in(&diff));
                diff.print(DiffFormat::Patch, |_, _, line| {
                    if matches!(line.origin(), '+' | '-') && lines.len() < MAX_CHANGED_BYTES {
                        lines += &String::from_utf8_lossy(line.content());
                    }
                    true
                })?;
            }
            Ok(Change { message, paths, lines })
        })
        .await
    }

    /// In the same order, as the `.mailmap` of that commit has them.
    pub async fn mailmapped(&self, commit: &CommitId, people: Vec<Person>) -> Result<Vec<Person>> {
        if people.is_empty() {
            return Ok(people);
        }
        let mut git = command(&self.path);
        git.args(["-c", &format!("mailmap.blob={commit}:.mailmap"), "-c", "mailmap.file="]);
        let contact = |it: &Person| format!("{} <{}>", it.name.replace(['<', '>'], ""), it.address);
        git.args(["check-mailmap", "--"]).args(people.iter().map(contact));
        let mapped = run(&mut git, "cannot read .mailmap").await?;
        Ok(mapped.lines().zip(people).map(|(line, own)| person_in(line).unwrap_or(own)).collect())
    }
}
