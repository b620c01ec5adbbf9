//! Makes a commit of a checkout's uncommitted changes in the mirror. The checkout is only read.

use std::fs::{self, File};
use std::path::Path;

use git2::Repository;
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::text::{self, prose};
use slowhound_os::process::capture_fed;
use slowhound_stats::CommitId;
use tracing::warn;

use super::apply::scratch;
use super::mirror::{Mirror, oid, own_commit};
use super::{DEADLINE, ask, command, run};

const DOING: &str = "cannot read the uncommitted changes";

impl Mirror {
    /// What `git commit -a` would make on `head`, which is the checkout's and which the mirror has.
    pub async fn commit_changes(&self, checkout: &Path, head: &CommitId) -> Result<CommitId> {
        let top = ask(checkout, &["rev-parse", "--show-toplevel"]).await?;
        if !top.status.success() {
            return Err(Error::input(format!("{} has no work tree", checkout.display())));
        }
        let top = Path::new(top.stdout.trim_end_matches('\n'));
        let mut status = command(top);
        status.args(["status", "--porcelain", "-z", "--no-renames", "--ignore-submodules"]);
        let status = run(status.arg("--untracked-files=normal"), DOING).await?;
        let entries = status.split_terminator('\0').filter_map(|it| it.split_at_checked(3));
        let (untracked, changed): (Vec<_>, Vec<_>) = entries.partition(|it| it.0 == "?? ");
        if let Some((_, path)) = changed.iter().find(|it| it.0.contains('U') || it.0 == "AA ") {
            return Err(Error::input(format!("{} has a conflict", text::one_line(path))));
        } else if let Some((_, path)) = changed.iter().find(|it| it.1.contains('\u{fffd}')) {
            return Err(Error::input(format!("the name {} is not UTF-8", text::one_line(path))));
        }
        if !untracked.is_empty() {
            let names = prose::some_of(&Vec::from_iter(untracked.iter().map(|it| it.1)), 3, "file");
            warn!("untracked files are left out, until `git add -N` names them: {names}");
        }

        let scratch = scratch()?;
        let (index, list) = (scratch.path().join("index"), scratch.path().join("paths"));
        let git = |arguments: &[&str]| {
            let mut git = command(top);
            git.env("GIT_INDEX_FILE", &index).arg("--git-dir").arg(&self.path);
            git.arg("--work-tree=.").args(arguments);
            git
        };
        run(&mut git(&["read-tree", head]), DOING).await?;
        fs::write(&list, String::from_iter(changed.iter().flat_map(|it| [it.1, "\0"])))
            .or_lab(DOING)?;
        let mut update = git(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"]);
        let updated =
            capture_fed(&mut update, Some(File::open(&list).or_lab(DOING)?), DEADLINE).await?;
        if !updated.status.success() {
            return Err(Error::input(format!("{DOING}: {}", text::tail(&updated.stderr, 3))));
        }
        let (tree, parent) =
            (oid(run(&mut git(&["write-tree"]), DOING).await?.trim())?, oid(head)?);
        let commit = move |repository: &Repository| {
            let (tree, parent) = (repository.find_tree(tree)?, repository.find_commit(parent)?);
            let is_new = tree.id() != parent.tree_id();
            is_new
                .then(|| own_commit(repository, "Uncommitted changes", &tree, &[&parent]))
                .transpose()
        };
        let clean = || Error::input("the checkout has no uncommitted change to a tracked file");
        let commit = CommitId::from(self.read(commit).await?.ok_or_else(clean)?.to_string());
        self.pin(&commit).await.map(|()| commit)
    }
}
