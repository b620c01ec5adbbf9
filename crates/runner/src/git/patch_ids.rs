//! Finds patches by the ids that `git format-patch --base` gives its prerequisites.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;

use slowhound_model::error::{Context, Result};
use slowhound_model::message::{Patch, Person};
use slowhound_os::process::capture_fed;
use slowhound_stats::CommitId;
use tokio::process::Command;

use super::apply::{PADDING, scratch};
use super::mirror::Mirror;
use super::{DEADLINE, command, run};

/// More than a release of Linux has.
const MAX_SEARCHED: usize = 20_000;
const AT_ONCE: usize = 500;
const DOING: &str = "cannot read patch ids";

impl Mirror {
    /// By patch id, the commits that have these, among the newest that `tips` have and `base` lacks.
    pub async fn commits_with_ids(
        &self,
        ids: &[String],
        tips: &[CommitId],
        base: Option<&CommitId>,
    ) -> Result<BTreeMap<String, CommitId>> {
        let (scratch, mut found) = (scratch()?, BTreeMap::new());
        let (file, mut git) = (scratch.path().join("patches"), command(&self.path));
        let revisions = tips.iter().map(CommitId::to_string).chain(base.map(|it| format!("^{it}")));
        fs::write(&file, revisions.map(|it| it + "\n").collect::<String>()).or_lab(DOING)?;
        git.args(["rev-list", "--no-merges", "--stdin"]).arg(format!("--max-count={MAX_SEARCHED}"));
        let listing = fed(&mut git, &file).await?;
        for commits in listing.lines().collect::<Vec<_>>().chunks(AT_ONCE) {
            run(self.show(&file).args(["--format=commit %H", "--full-index"]).args(commits), DOING)
                .await?;
            found.extend(self.ids_in(&file).await?.into_iter().filter(|it| ids.contains(&it.0)));
            if found.len() == ids.len() {
                break;
            }
        }
        Ok(found.into_iter().map(|(id, commit)| (id, commit.into())).collect())
    }

    /// By patch id.
    pub async fn identified(&self, patches: Vec<Patch>) -> Result<BTreeMap<String, Patch>> {
        let scratch = scratch()?;
        let (file, mut text) = (scratch.path().join("patches"), Vec::new());
        for (place, patch) in patches.iter().enumerate() {
            let diff = patch.readings().next().unwrap_or_default();
            text.extend([format!("commit {place:040}\n").as_bytes(), diff, PADDING].concat());
        }
        fs::write(&file, text).or_lab(DOING)?;
        let with_patch = |(id, place): (String, String)| {
            Some((id, patches.get(place.parse::<usize>().ok()?)?.clone()))
        };
        Ok(self.ids_in(&file).await?.into_iter().filter_map(with_patch).collect())
    }

    pub async fn patch_of(&self, commit: &CommitId) -> Result<Patch> {
        let scratch = scratch()?;
        let (file, print) = (scratch.path().join("patch"), self.fingerprint(commit).await?.0);
        run(self.show(&file).args(["--format=", "--binary", commit]), DOING).await?;
        Ok(Patch {
            author: Person { name: String::new(), address: print.author },
            date: print.written_at,
            title: print.subject,
            raw_diff: Some(fs::read(&file).or_lab(DOING)?),
            ..Patch::default()
        })
    }

    /// Writes diffs as git does when it makes an id, whatever the user's config says.
    fn show(&self, file: &Path) -> Command {
        let mut git = command(&self.path);
        git.args(["show", "--no-color", "--no-renames", "--no-ext-diff", "--no-textconv"]);
        git.args(["--no-show-signature", "-U3", "--diff-algorithm=myers"]);
        git.args(["--src-prefix=a/", "--dst-prefix=b/", "--output"]).arg(file);
        git
    }

    /// Each with the name of its commit.
    async fn ids_in(&self, file: &Path) -> Result<Vec<(String, String)>> {
        let listing = fed(command(&self.path).args(["patch-id", "--stable"]), file).await?;
        let pairs = listing.lines().filter_map(|line| line.split_once(' '));
        Ok(pairs.map(|(id, commit)| (id.into(), commit.into())).collect())
    }
}

/// What git prints, with the file as its input.
async fn fed(git: &mut Command, file: &Path) -> Result<String> {
    Ok(capture_fed(git, Some(File::open(file).or_lab(DOING)?), DEADLINE).await?.stdout)
}
