//! Git. The git program fetches and checks out, which libgit2 does slowly on a tree the size of
//! Linux; libgit2 reads.

mod apply;
mod backout;
mod changes;
mod export;
mod fetch;
mod foreign;
mod hunks;
mod kin;
mod merge;
mod mirror;
mod partial;
mod patch_ids;
mod people;
mod release;
mod revert;
mod submodules;
mod transfer;
mod uncommitted;
mod upkeep;
mod worktree;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use slowhound_model::error::{Context, Error, Result};
use slowhound_model::refs::Version;
use slowhound_model::text;
use slowhound_os::process::{Captured, capture};
use slowhound_stats::CommitId;
use tokio::process::Command;

pub use apply::ApplyError;
pub use changes::Change;
pub use export::Exported;
pub use fetch::Listing;
pub use mirror::Mirror;
pub use revert::Aftermath;
pub use transfer::Tips;

/// Enough for a first fetch of Linux over a slow line.
const DEADLINE: Duration = Duration::from_secs(4 * 3600);

pub const CUT_HISTORY: &str =
    "the clone is shallow, and `git fetch --unshallow --tags` gets the rest of its history";

/// Variables by which a hook or an alias that calls us would point git at its own repository.
const REPOSITORY_VARIABLES: [&str; 8] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_COMMON_DIR",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_SHALLOW_FILE",
];

/// The user's credentials and proxies apply; their hooks, daemons and line endings do not.
pub fn command(directory: &Path) -> Command {
    let mut git = Command::new("git");
    forget_repository(&mut git);
    git.env("GIT_TERMINAL_PROMPT", "0").env("GIT_OPTIONAL_LOCKS", "0").env("LC_ALL", "C");
    // libgit2 reads neither reftable nor SHA-256, whatever the user's git would make.
    git.env("GIT_DEFAULT_REF_FORMAT", "files").env("GIT_DEFAULT_HASH", "sha1");
    // Outside the terminal's process group, a prompt from ssh would wait for ever.
    if std::env::var_os("SSH_ASKPASS").is_none() {
        git.env("SSH_ASKPASS", "false");
    }
    git.env("SSH_ASKPASS_REQUIRE", "force");
    for setting in [
        "core.hooksPath=/dev/null",
        "core.fsmonitor=false",
        "core.autocrlf=false",
        // libgit2 rejects a commit graph that has the newer kind of generation numbers.
        "commitGraph.generationVersion=1",
        "gc.autoDetach=false",
        "maintenance.autoDetach=false",
        "safe.bareRepository=all",
    ] {
        git.args(["-c", setting]);
    }
    git.arg("-C").arg(directory);
    git
}

pub fn forget_repository(command: &mut Command) {
    for name in REPOSITORY_VARIABLES {
        command.env_remove(name);
    }
}

/// Git's standard output, or an error that gives its complaint after `doing`.
pub async fn run(git: &mut Command, doing: &str) -> Result<String> {
    run_within(git, doing, DEADLINE).await
}

async fn run_within(git: &mut Command, doing: &str, deadline: Duration) -> Result<String> {
    let captured = capture(git, deadline).await.or_lab(doing)?;
    if captured.status.success() {
        return Ok(captured.stdout);
    }
    let complaint = text::indent(&text::tail(&captured.stderr, 6));
    Err(Error::lab(format!("{doing}; git says:\n{complaint}")))
}

/// For a question to which git may answer by failing.
async fn ask(directory: &Path, arguments: &[&str]) -> Result<Captured> {
    capture(command(directory).args(arguments), DEADLINE).await
}

/// `what` names the list in an error.
async fn rev_list(directory: &Path, arguments: &[&str], what: &str) -> Result<String> {
    let doing = format!("cannot list {what}");
    run(command(directory).arg("rev-list").args(arguments).arg("--"), &doing).await
}

/// The files at a path as its user would write it, by their names from the top. Without a revision,
/// they are the checkout's tracked ones.
pub async fn files_at(directory: &Path, revision: Option<&str>, path: &str) -> Result<Vec<String>> {
    let listing: &[&str] = match revision {
        Some(revision) => &["ls-tree", "-rz", "--name-only", "--full-name", "--", revision, path],
        None => &["ls-files", "-z", "--full-name", "--", path],
    };
    let whose = revision.unwrap_or("the checkout");
    match ask(directory, &[&["--literal-pathspecs"], listing].concat()).await?.stdout.as_str() {
        "" => Err(Error::input(format!("{whose} has no file at {path}"))),
        listed => Ok(listed.split_terminator('\0').map(str::to_owned).collect()),
    }
}

/// To tracked files. A bare repository has none.
pub async fn has_uncommitted_changes(checkout: &Path) -> bool {
    let mut git = command(checkout);
    git.args(["status", "--porcelain", "--untracked-files=no", "--ignore-submodules"]);
    run(&mut git, "").await.is_ok_and(|changes| !changes.is_empty())
}

fn sha256_error(repository: &str) -> Error {
    Error::input(format!(
        "{repository} names its objects by SHA-256, and slowhound reads only SHA-1"
    ))
    .hint("`git fast-export --all | git -C NEW fast-import` copies it into a SHA-1 repository")
}

/// A repository of the user's. It is only ever read.
pub struct UserRepository {
    git_dir: PathBuf,
}

impl UserRepository {
    pub async fn open(directory: &Path) -> Result<Self> {
        let found = ask(directory, &["rev-parse", "--absolute-git-dir"]).await?;
        if !found.status.success() {
            let complaint = text::one_line(&text::tail(&found.stderr, 4));
            let message =
                format!("git cannot read {} as a repository ({complaint})", directory.display());
            return Err(Error::input(message));
        }
        Ok(Self { git_dir: found.stdout.trim_end_matches('\n').into() })
    }

    pub fn git_dir(&self) -> &Path {
        &self.git_dir
    }

    /// The full hash of the commit that `revision` names, if it names one.
    pub async fn resolve(&self, revision: &str) -> Result<Option<CommitId>> {
        // In two steps, since a suffix would become part of a revision such as `:/text`.
        match self.object_named(revision).await? {
            Some(object) => self.object_named(&format!("{object}^{{commit}}")).await,
            None => Ok(None),
        }
    }

    /// What may help somebody whose revision names nothing.
    pub async fn advice_on(&self, revision: &str) -> Result<Option<String>> {
        let mut git = command(&self.git_dir);
        git.args(["for-each-ref", "--format=%(refname:lstrip=2)"]);
        let names = run(&mut git, "cannot list the refs").await?;
        let name = revision.split(['~', '^']).next().unwrap_or(revision);
        let nearest = text::nearest(name, names.lines()).filter(|it| *it != name);
        let mut advice = Vec::from_iter(nearest.map(|it| format!("did you mean `{it}`?")));
        let is_shallow = self.fact("--is-shallow-repository").await? == "true";
        advice.extend(is_shallow.then(|| CUT_HISTORY.to_owned()));
        Ok((!advice.is_empty()).then(|| advice.join(" Or else ")))
    }

    async fn fact(&self, option: &str) -> Result<String> {
        let mut git = command(&self.git_dir);
        git.args(["--work-tree=.", "rev-parse", option]);
        Ok(run(&mut git, "cannot read the repository").await?.trim().to_owned())
    }

    /// The commit and its first parents, oldest first.
    pub async fn first_parents(&self, commit: &CommitId) -> Result<Vec<CommitId>> {
        let arguments = ["--first-parent", "--reverse", commit];
        let line = rev_list(&self.git_dir, &arguments, "the history").await?;
        Ok(line.lines().map(CommitId::from).collect())
    }

    /// As an mbox that names its base.
    pub async fn format_patches(&self, base: &CommitId, head: &CommitId) -> Result<Vec<u8>> {
        let (range, doing) = (format!("{base}..{head}"), "cannot write the patches");
        let merges =
            run(command(&self.git_dir).args(["rev-list", "--merges", &range, "--"]), doing).await?;
        if !merges.is_empty() {
            let error = Error::input("the range has a merge, which cannot be sent as a patch");
            return Err(error.hint("push the branch, and submit its URL"));
        }
        let mut git = command(&self.git_dir);
        git.args(["-c", "format.mboxrd=true", "format-patch", "--stdout", "--numbered"]);
        git.args(["--no-cover-letter", "--no-thread", "--no-from", "--no-attach"]);
        git.args(["--src-prefix=a/", "--dst-prefix=b/", "--subject-prefix=PATCH"]);
        Ok(run(git.arg(format!("--base={base}")).arg(range), doing).await?.into_bytes())
    }

    pub async fn merge_base(&self, one: &CommitId, other: &CommitId) -> Result<Option<CommitId>> {
        let found = ask(&self.git_dir, &["merge-base", one, other]).await?;
        Ok(found.status.success().then(|| found.stdout.trim().into()))
    }

    /// The commits, each after its ancestors. None unless the first is an ancestor of all.
    pub async fn in_order(&self, commits: &[CommitId]) -> Result<Option<Vec<CommitId>>> {
        let mut arguments = Vec::from_iter(
            ["merge-base", "--octopus"].into_iter().chain(commits.iter().map(|it| &**it)),
        );
        let found = ask(&self.git_dir, &arguments).await?;
        let Some(first) = commits.iter().find(|it| **it == found.stdout.trim()) else {
            return Ok(None);
        };
        let not_first = format!("^{first}");
        arguments.splice(..2, ["--topo-order", "--reverse", &not_first]);
        let later = rev_list(&self.git_dir, &arguments, "the history").await?;
        let later = later.lines().map(CommitId::from).filter(|it| commits.contains(it));
        Ok(Some([first.clone()].into_iter().chain(later).collect()))
    }

    /// Those of releases, by their commits.
    pub async fn release_tags(&self) -> Result<HashMap<String, String>> {
        let mut git = command(&self.git_dir);
        git.args([
            "for-each-ref",
            "--format=%(refname:lstrip=2) %(objectname) %(*objectname)",
            "refs/tags/v*",
        ]);
        let listed = run(&mut git, "cannot list the tags").await?;
        let named = |line: &str| {
            let mut words = line.split_whitespace();
            let name = words.next().filter(|it| Version::of(it).is_some())?;
            Some((words.next_back()?.to_owned(), name.to_owned()))
        };
        Ok(listed.lines().filter_map(named).collect())
    }

    async fn object_named(&self, name: &str) -> Result<Option<CommitId>> {
        let arguments = ["rev-parse", "--verify", "--quiet", "--end-of-options", name];
        let found = ask(&self.git_dir, &arguments).await?;
        let hash = found.stdout.trim();
        let is_hash = found.status.success() && hash.chars().all(|c| c.is_ascii_hexdigit());
        Ok(is_hash.then(|| hash.into()))
    }
}
