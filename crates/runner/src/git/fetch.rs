//! Keeps the mirror's copy of a tree's refs like the remote's, and fetches only what has moved.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use git2::Repository;
use slowhound_model::error::Result;
use slowhound_model::refs::Named;
use slowhound_stats::CommitId;

use super::mirror::Mirror;
use super::{DEADLINE, UserRepository, command, run_within, sha256_error};

const LISTING_DEADLINE: Duration = Duration::from_secs(300);

/// After the first.
const UPDATE_DEADLINE: Duration = Duration::from_secs(30 * 60);

/// For one command line.
const MAX_REFSPECS: usize = 2000;

/// Hashes, by names such as `heads/master` and `tags/v6.12`.
pub type Listing = BTreeMap<String, CommitId>;

fn doing(tree: &str) -> String {
    format!("cannot fetch the tree {tree}")
}

impl Mirror {
    /// The remote's branches and tags. This only waits for the remote, and costs the host nothing.
    pub async fn list_tree(&self, tree: &str, url: &str) -> Result<Listing> {
        let mut git = command(&self.path);
        git.args(["ls-remote", "--heads", "--tags", "--refs", "--", url]);
        let listing = run_within(&mut git, &doing(tree), LISTING_DEADLINE).await?;
        let refs = listing.lines().filter_map(|line| line.split_once("\trefs/"));
        if refs.clone().any(|(hash, _)| hash.len() == 64) {
            return Err(sha256_error(&format!("the tree {tree}")));
        }
        // A name that is not UTF-8 could not be asked for.
        let refs = refs.filter(|(_, name)| !name.contains('\u{fffd}'));
        Ok(refs.map(|(hash, name)| (name.to_owned(), hash.into())).collect())
    }

    pub async fn fetch_tree(&self, tree: &str, url: &str, theirs: &Listing) -> Result<()> {
        let prefix = format!("refs/trees/{tree}/");
        let ours = self.refs_under(prefix.clone(), false).await?;
        // First, since a branch `a` that is gone would stand in the way of a new `a/b`.
        let gone = ours.iter().filter(|own| !theirs.contains_key(&*own.name));
        self.delete_refs(gone.map(|own| format!("{prefix}{}", own.name)).collect()).await?;
        let ours: BTreeMap<&str, &CommitId> =
            ours.iter().map(|own| (&*own.name, &own.commit)).collect();
        let moved = theirs.iter().filter(|(name, hash)| ours.get(name.as_str()) != Some(hash));
        let local = Path::new(url.strip_prefix("file://").unwrap_or(url));
        if local.is_dir()
            && let Ok(source) = UserRepository::open(local).await
        {
            let tips: Vec<&CommitId> = moved.clone().map(|(_, hash)| hash).collect();
            for tips in tips.chunks(MAX_REFSPECS) {
                self.fetch_promised(&source, tips).await?;
            }
        }
        let refspecs: Vec<String> =
            moved.map(|(name, _)| format!("+refs/{name}:{prefix}{name}")).collect();
        let deadline = if ours.is_empty() { DEADLINE } else { UPDATE_DEADLINE };
        for refspecs in refspecs.chunks(MAX_REFSPECS) {
            self.fetch(Path::new(url), (&prefix, refspecs), &doing(tree), deadline).await?;
        }
        Ok(())
    }

    pub fn has_tree(&self, tree: &str) -> bool {
        let references = |it: Repository| {
            Ok(it.references_glob(&format!("refs/trees/{tree}/*"))?.next().is_some())
        };
        Repository::open_bare(&self.path).and_then(references).unwrap_or(false)
    }

    pub async fn branches_of(&self, tree: &str) -> Result<Vec<Named>> {
        self.refs_under(format!("refs/trees/{tree}/heads/"), true).await
    }

    pub async fn tags_of(&self, tree: &str) -> Result<Vec<Named>> {
        self.refs_under(format!("refs/trees/{tree}/tags/"), true).await
    }

    /// Unless they are `peeled`, a tag has its own hash and not that of its commit.
    pub(super) async fn refs_under(&self, prefix: String, peeled: bool) -> Result<Vec<Named>> {
        self.read(move |repository| {
            let references = repository.references_glob(&format!("{prefix}*"))?;
            let named = references.flatten().filter_map(|reference| {
                let name = reference.name().ok()?.strip_prefix(&prefix)?.to_owned();
                // Linux has a tag on a tree, which is no commit.
                let id = match peeled {
                    true => reference.peel_to_commit().ok()?.id(),
                    false => reference.target()?,
                };
                Some(Named { name, commit: id.to_string().into() })
            });
            // Git lists the refs that it has not packed yet first.
            let mut named: Vec<Named> = named.collect();
            named.sort_by(|one, other| one.name.cmp(&other.name));
            Ok(named)
        })
        .await
    }

    pub(super) async fn delete_refs(&self, names: Vec<String>) -> Result<()> {
        if names.is_empty() {
            return Ok(());
        }
        let _lock = self.lock_for_refs().await?;
        let delete = move |repository: &Repository| {
            names.iter().try_for_each(|name| repository.find_reference(name)?.delete())
        };
        self.read(delete).await
    }
}
