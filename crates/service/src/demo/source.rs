//! Finds a Linux source and copies it into the demo's repository. The source is only read.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use slowhound_model::error::{Context, Error, Result};
use slowhound_model::{digest, text};
use slowhound_os::process::capture;
use slowhound_runner::git::{self, UserRepository};
use tokio::process::Command;
use tracing::info;

const PACKAGE_DIRECTORY: &str = "/usr/src";

/// What the user gave, or else the newest of the distribution's source packages.
pub fn find(given: Option<&Path>) -> Result<PathBuf> {
    if let Some(path) = given {
        return path.canonicalize().or_input_at("open", path);
    }
    let version_of = |path: &PathBuf| -> Option<Vec<u32>> {
        let name = path.file_name()?.to_str()?.strip_prefix("linux-source-")?;
        name.split_once(".tar")?.0.split('.').map(|part| part.parse().ok()).collect()
    };
    let packages =
        fs::read_dir(PACKAGE_DIRECTORY).into_iter().flatten().flatten().map(|entry| entry.path());
    packages.filter(|path| version_of(path).is_some()).max_by_key(version_of).ok_or_else(|| {
        Error::lab(format!("there is no linux-source-*.tar.* in {PACKAGE_DIRECTORY}"))
            .hint("apt install linux-source, or give a tree with --linux")
    })
}

/// The id of the source's tree object. A git checkout gives its HEAD.
pub async fn import(source: &Path, repository: &Path) -> Result<String> {
    git2::Repository::init_bare(repository).or_lab_at("create", repository)?;
    if source.join(".git").exists() || source.join("objects").is_dir() {
        return import_head(source, repository).await;
    }
    if source.is_dir() {
        return import_files(source, repository).await;
    }
    let archive = fs::metadata(source).or_input_at("read", source)?;
    let identity = digest::of_value(&(source, archive.len(), archive.modified().ok()));
    let known = format!("refs/sources/{identity}");
    if let Ok(tree) = git_in(repository, &["rev-parse", "--verify", &known], "").await {
        return Ok(tree);
    }
    let unpacked = repository.with_file_name("unpacked");
    unpack(source, &unpacked).await?;
    let tree = import_files(&unpacked, repository).await?;
    git_in(repository, &["update-ref", &known, &tree], "cannot record the source").await?;
    fs::remove_dir_all(&unpacked).or_lab_at("remove", &unpacked)?;
    Ok(tree)
}

async fn git_in(repository: &Path, arguments: &[&str], doing: &str) -> Result<String> {
    Ok(git::run(git::command(repository).args(arguments), doing).await?.trim().to_owned())
}

async fn unpack(archive: &Path, into: &Path) -> Result<()> {
    info!("unpacking {}", archive.display());
    fs::create_dir_all(into).or_lab_at("create", into)?;
    let mut tar = Command::new("tar");
    tar.args(["--no-same-owner", "--strip-components=1", "-xf"]).arg(archive).arg("-C").arg(into);
    let failure = |said: &str| {
        Error::input(format!("cannot unpack {}:\n{}", archive.display(), text::indent(said)))
    };
    capture(&mut tar, Duration::from_secs(3600)).await?.stdout_or(failure).map(drop)
}

async fn import_files(tree: &Path, repository: &Path) -> Result<String> {
    if !tree.join("Kbuild").exists() || !tree.join("kernel/fork.c").exists() {
        return Err(Error::input(format!("{} is not a Linux source tree", tree.display())));
    }
    if tree.join(".config").exists() || tree.join("include/config").exists() {
        let error = Error::input(format!("{} holds the leftovers of a build", tree.display()));
        return Err(error.hint("give a clean tree, a git checkout or a tarball"));
    }
    info!("importing the source into git");
    let git = || {
        let mut git = git::command(tree);
        // One quickly compressed pack, instead of 80,000 files.
        git.args(["-c", "core.bigFileThreshold=1", "-c", "pack.compression=1"]);
        git.arg("--git-dir").arg(repository).args(["--work-tree", "."]);
        git
    };
    // Left by an import that was killed.
    let _ = fs::remove_file(repository.join("index.lock"));
    // With force, since Debian's .gitignore ignores everything.
    git::run(git().args(["add", "--all", "--force"]), "cannot import the source").await?;
    Ok(git::run(git().arg("write-tree"), "cannot import the source").await?.trim().to_owned())
}

async fn import_head(checkout: &Path, repository: &Path) -> Result<String> {
    info!("copying the HEAD of {}", checkout.display());
    let checkout = UserRepository::open(checkout).await?;
    let mut fetch = git::command(repository);
    fetch.args(["fetch", "--quiet", "--no-tags", "--depth=1", "--"]).arg(checkout.git_dir());
    git::run(fetch.arg("+HEAD:refs/sources/checkout"), "cannot copy the source").await?;
    let resolve = ["rev-parse", "refs/sources/checkout^{tree}"];
    git_in(repository, &resolve, "cannot read the source").await
}
