//! The lab's own repository. Every tree, and every commit of a user's, shares its objects.

use std::path::{Path, PathBuf};
use std::time::Duration;

use git2::{Commit, Oid, Repository, RepositoryOpenFlags, Revwalk, Signature, Sort, Time, Tree};
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::finding::CommitInfo;
use slowhound_model::text;
use slowhound_os::process::Lock;
use slowhound_stats::CommitId;
use slowhound_stats::bisect::Graph;
use tracing::info;

use super::{DEADLINE, UserRepository, command, rev_list, run, run_within, sha256_error};

/// What libgit2 gives. [`Mirror::read`] turns its error into the lab's.
pub(super) type GitResult<T> = std::result::Result<T, git2::Error>;

/// A fetch brings only the refs that it is asked for. Repacking Linux could outlast its deadline,
/// so `tidy` does that.
pub(super) const FETCH_OPTIONS: [&str; 5] =
    ["--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--no-recurse-submodules"];

/// A kernel release has about 15,000.
const MAX_COMMITS: usize = 200_000;

#[derive(Clone)]
pub struct Mirror {
    pub(super) path: PathBuf,
}

impl Mirror {
    pub async fn open(path: PathBuf) -> Result<Self> {
        let mirror = Self { path };
        if Repository::open_bare(&mirror.path).is_err() {
            let _lock = mirror.lock_for_refs().await?;
            Repository::init_bare(&mirror.path).or_lab_at("create", &mirror.path)?;
        }
        Ok(mirror)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Held while the repository is written to.
    pub(super) async fn lock(&self) -> Result<Lock> {
        Lock::exclusive(&self.path.with_extension("lock")).await
    }

    pub(super) async fn read<T: Send + 'static>(
        &self,
        reader: impl FnOnce(&Repository) -> GitResult<T> + Send + 'static,
    ) -> Result<T> {
        let path = self.path.clone();
        let reading = tokio::task::spawn_blocking(move || reader(&open(&path)?));
        reading.await.or_lab_at("read", &self.path)?.or_lab_at("read", &self.path)
    }

    /// The refspecs all lead below the prefix.
    pub(super) async fn fetch(
        &self,
        url: &Path,
        (prefix, refspecs): (&str, &[String]),
        doing: &str,
        deadline: Duration,
    ) -> Result<()> {
        let is_shallow = self.path.join("shallow").exists();
        // The list of cuts is one for all.
        let _cuts = if is_shallow { Some(self.lock_for_refs().await?) } else { None };
        let _lock = self.lock_below(prefix).await?;
        let mut git = command(&self.path);
        git.args(["-c", "protocol.version=2", "fetch"]).args(FETCH_OPTIONS);
        // One shallow source must not leave the history short for all the others.
        let depth = if is_shallow { "--unshallow" } else { "--update-shallow" };
        git.args([depth, "--"]).arg(url).args(refspecs);
        run_within(&mut git, doing, deadline).await.map(drop)
    }

    /// Copies commits with their history, so that the user may rewrite or delete theirs.
    pub async fn copy_from(&self, source: &UserRepository, commits: &[&CommitId]) -> Result<()> {
        let mut refspecs: Vec<String> =
            commits.iter().map(|c| format!("{c}:{}", pin_of(c))).collect();
        refspecs.dedup();
        let from = source.git_dir().display();
        if source.fact("--show-object-format").await? == "sha256" {
            return Err(sha256_error(&from.to_string()));
        }
        self.fetch_promised(source, commits).await?;
        if self.read(Repository::is_empty).await? {
            info!("copying the history from {from} into the lab; for Linux, this takes minutes");
        }
        let doing = format!("cannot copy commits from {from}");
        self.fetch(source.git_dir(), (PINS, &refspecs), &doing, DEADLINE).await
    }

    /// A commit is not its own ancestor.
    pub async fn is_ancestor(&self, older: &CommitId, newer: &CommitId) -> Result<bool> {
        let (older, newer) = (oid(older)?, oid(newer)?);
        self.read(move |repository| repository.graph_descendant_of(newer, older)).await
    }

    /// None for unrelated histories.
    pub async fn merge_base(&self, one: &CommitId, other: &CommitId) -> Result<Option<CommitId>> {
        self.fork_point(one, std::slice::from_ref(other)).await
    }

    /// The commits that `bad` has and `good` lacks.
    pub async fn graph(&self, good: &CommitId, bad: &CommitId) -> Result<Graph> {
        let (good, bad) = (oid(good)?, oid(bad)?);
        let walk = move |repository: &Repository| {
            let walk = parents_first(repository, &[bad], &[good])?;
            let with_parents = walk.take(MAX_COMMITS + 1).map(|id| {
                let commit = repository.find_commit(id?)?;
                let parents = commit.parent_ids().map(|parent| parent.to_string().into());
                Ok((commit.id().to_string().into(), parents.collect()))
            });
            with_parents.collect()
        };
        let range: Vec<(CommitId, Vec<CommitId>)> = self.read(walk).await?;
        if range.len() > MAX_COMMITS {
            let error = Error::input(format!("over {MAX_COMMITS} commits lie between the ends"));
            return Err(error.hint("compare releases first, to find the one to bisect"));
        }
        Ok(Graph::new(&range))
    }

    /// One of the range's commits whose parents a shallow clone has left out.
    pub fn cut_in(&self, range: &Graph) -> Option<CommitId> {
        let cuts = std::fs::read_to_string(self.path.join("shallow")).ok()?;
        let is_inside =
            |hash: &&str| range.find(hash).is_some_and(|it| range.candidates().contains(&it));
        cuts.lines().find(is_inside).map(CommitId::from)
    }

    pub async fn describe(&self, hash: &CommitId) -> Result<CommitInfo> {
        let id = oid(hash)?;
        self.read(move |repository| {
            let commit = repository.find_commit(id)?;
            let author = commit.author();
            Ok(CommitInfo {
                hash: id.to_string().into(),
                subject: subject_of(&commit),
                author_name: line_of(author.name_bytes()),
                author_email: line_of(author.email_bytes()),
            })
        })
        .await
    }

    /// Each with the time of its committing. One that is gone has an empty subject.
    pub async fn subjects(&self, hashes: Vec<CommitId>) -> Result<Vec<(String, i64)>> {
        self.read(move |repository| {
            let of = |hash: &CommitId| {
                let commit = repository.find_commit(hash.parse().ok()?).ok()?;
                Some((subject_of(&commit), commit.time().seconds()))
            };
            Ok(hashes.iter().map(|hash| of(hash).unwrap_or_default()).collect())
        })
        .await
    }

    /// The commit and its first parents, newest first. The git program has the commit graph for it.
    pub async fn line_to(&self, tip: &CommitId, max: usize) -> Result<Vec<CommitId>> {
        let (most, tip) = (format!("--max-count={max}"), oid(tip)?.to_string());
        let line = rev_list(&self.path, &["--first-parent", &most, &tip], "the history").await?;
        Ok(line.lines().map(CommitId::from).collect())
    }

    /// What each commit of `good..bad` changes. Merges are left out.
    pub async fn paths_by_commit(
        &self,
        good: &CommitId,
        bad: &CommitId,
    ) -> Result<Vec<(CommitId, Vec<PathBuf>)>> {
        let mut git = command(&self.path);
        git.args(["-c", "core.quotePath=false", "-c", "log.showSignature=false"]);
        git.args(["log", "--no-merges", "--no-renames", "--no-notes", "--name-only"]);
        git.args(["--format=%x00%H", &format!("{good}..{bad}"), "--"]);
        let log = run(&mut git, "cannot list the commits").await?;
        let entry = |text: &str| {
            let mut lines = text.lines().filter(|line| !line.is_empty());
            Some((lines.next()?.into(), lines.map(PathBuf::from).collect()))
        };
        Ok(log.split('\0').filter_map(entry).collect())
    }
}

/// Only libgit2's slower way to open a repository learns where a shallow history is cut off.
fn open(path: &Path) -> GitResult<Repository> {
    let flags = RepositoryOpenFlags::NO_SEARCH | RepositoryOpenFlags::BARE;
    match path.join("shallow").exists() {
        true => Repository::open_ext(path, flags, [""; 0]),
        false => Repository::open_bare(path),
    }
}

/// The commits that `tips` have and `hidden` lack.
pub(super) fn parents_first<'a>(
    repository: &'a Repository,
    tips: &[Oid],
    hidden: &[Oid],
) -> GitResult<Revwalk<'a>> {
    let mut walk = repository.revwalk()?;
    walk.set_sorting(Sort::TOPOLOGICAL | Sort::REVERSE)?;
    tips.iter().try_for_each(|&tip| walk.push(tip))?;
    hidden.iter().try_for_each(|&tip| walk.hide(tip))?;
    Ok(walk)
}

pub(super) fn line_of(bytes: &[u8]) -> String {
    text::short_line(&String::from_utf8_lossy(bytes), 200)
}

pub(super) fn subject_of(commit: &Commit) -> String {
    line_of(commit.summary_bytes().unwrap_or_default())
}

/// On the commits that the lab makes. The time is given, so that their hashes repeat.
pub(super) fn own_signature(time: &Time) -> GitResult<Signature<'static>> {
    Signature::new("slowhound", "slowhound@localhost", time)
}

/// Dated like its newest parent, so that the same arguments always give the same hash.
pub(super) fn own_commit(
    repository: &Repository,
    message: &str,
    tree: &Tree,
    parents: &[&Commit],
) -> GitResult<Oid> {
    let time = parents.iter().map(|it| it.time().seconds()).max().unwrap_or_default();
    let us = own_signature(&Time::new(time, 0))?;
    repository.commit(None, &us, &us, message, tree, parents)
}

pub(super) fn oid(hash: &str) -> Result<Oid> {
    hash.parse().or_lab(format_args!("`{hash}` is not a commit's hash"))
}

pub(super) fn oids<'a>(hashes: impl IntoIterator<Item = &'a CommitId>) -> Result<Vec<Oid>> {
    hashes.into_iter().map(|hash| oid(hash)).collect()
}

pub(super) const PINS: &str = "refs/pins/";

pub(super) fn pin_of(commit: &str) -> String {
    format!("{PINS}{commit}")
}
