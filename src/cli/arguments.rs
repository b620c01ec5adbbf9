//! Turns what was typed into values and commits.

use std::path::Path;

use slowhound_model::arch::Arch;
use slowhound_model::error::{Error, Result};
use slowhound_model::text;
use slowhound_model::text::units::Parsed;
use slowhound_runner::git::{self, UserRepository};
use slowhound_stats::CommitId;
use tracing::warn;

pub fn expecting<T>(
    read: fn(&str) -> Parsed<T>,
) -> impl Fn(&str) -> std::result::Result<T, String> + Clone {
    move |text| read(text).map_err(|what| format!("expected {what}"))
}

/// `what_it_is_not` words the error.
pub async fn resolve(repo: &Path, name: &str, what_it_is_not: &str) -> Result<CommitId> {
    let problem = format!("`{}` is {what_it_is_not}", text::one_line(name));
    let repository = UserRepository::open(repo).await.map_err(|error| {
        Error::new(error.code, format!("{problem}: {error}"))
            .hint("name the repository with --repo")
    })?;
    if name == "HEAD" && git::has_uncommitted_changes(repo).await {
        warn!(
            "HEAD is taken without your uncommitted changes; `compare --uncommitted` measures them"
        );
    }
    if let Some(commit) = repository.resolve(name).await? {
        return Ok(commit);
    }
    let missing = Error::input(format!("{problem} in {}", repository.git_dir().display()));
    Err(repository.advice_on(name).await?.into_iter().fold(missing, Error::hint))
}

pub fn arch(text: &str) -> std::result::Result<&'static Arch, String> {
    text.parse().map_err(|known| format!("expected {known}"))
}
