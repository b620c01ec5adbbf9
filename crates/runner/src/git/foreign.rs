//! Branches from outside the watched trees, and where they fork from those.

use std::time::Duration;

use git2::{ErrorCode, Oid, Reference, Repository};
use slowhound_model::digest::of_value;
use slowhound_model::error::{Error, Result};
use slowhound_model::submission::Submitted;
use slowhound_model::text;
use slowhound_stats::CommitId;

use super::mirror::{FETCH_OPTIONS, Mirror, oid, oids, parents_first, subject_of};
use super::{command, run_within};

/// A fetch holds up those of the watched trees.
const FETCH_DEADLINE: Duration = Duration::from_secs(20 * 60);

/// The server gets none of the owner's credentials, and cannot send us elsewhere.
const WARY: [&str; 8] = [
    "protocol.allow=never",
    "protocol.https.allow=always",
    "protocol.http.allow=always",
    "protocol.git.allow=always",
    "http.followRedirects=false",
    "http.extraHeader=",
    "credential.helper=",
    "core.askPass=false",
];

impl Mirror {
    /// `url` has passed the lab's list. `name` is a branch, a tag or `HEAD`.
    pub async fn fetch_foreign(&self, url: &str, name: &str) -> Result<CommitId> {
        self.fetch_with(url, name, None).await
    }

    /// `header` logs in to that server. It goes by the environment, where other users cannot read it.
    pub async fn fetch_with(
        &self,
        url: &str,
        name: &str,
        header: Option<&str>,
    ) -> Result<CommitId> {
        if name.starts_with(['-', '+']) || !Reference::is_valid_name(&format!("refs/heads/{name}"))
        {
            let shown = text::short_line(name, 100);
            return Err(Error::input(format!("`{shown}` is not the name of a branch")));
        }
        let prefix = format!("refs/arrivals/{}/", of_value(&url));
        let (arrival, _lock) = (format!("{prefix}head"), self.lock_below(&prefix).await?);
        let mut git = command(&self.path);
        git.env_remove("GIT_ASKPASS").args(WARY.into_iter().flat_map(|setting| ["-c", setting]));
        if let Some(header) = header {
            git.env("SLOWHOUND_LOGIN", header).arg("--config-env=http.extraHeader=SLOWHOUND_LOGIN");
        }
        // Without `--update-shallow`, the server cannot cut the mirror's history short.
        git.arg("fetch").args(FETCH_OPTIONS).args(["--", url, &format!("+{name}:{arrival}")]);
        // The commit that the ref had, which is then deleted.
        let take = async || {
            let arrival = arrival.clone();
            let taking = move |repository: &Repository| {
                let Ok(mut reference) = repository.find_reference(&arrival) else {
                    return Ok(None);
                };
                let commit = reference.peel_to_commit().ok().map(|it| it.id().to_string());
                reference.delete().map(|()| commit)
            };
            self.read(taking).await
        };
        take().await?;
        let doing = format!("cannot fetch {name} from {url}");
        run_within(&mut git, &doing, FETCH_DEADLINE)
            .await
            .map_err(|it| Error::input(it.message))?;
        let Some(commit) = take().await?.map(CommitId::from) else {
            return Err(Error::input(format!(
                "{doing}: it is not a commit with its whole history"
            )));
        };
        self.pin(&commit).await.map(|()| commit)
    }

    /// The whole hash of a commit that the mirror has.
    pub async fn find(&self, hash: &str) -> Result<Option<CommitId>> {
        let hash = hash.to_owned();
        self.read(move |repository| {
            let found = text::is_hash(&hash).then(|| repository.find_commit_by_prefix(&hash).ok());
            Ok(found.flatten().map(|commit| commit.id().to_string().into()))
        })
        .await
    }

    /// The newest commit of `head`'s that any of the `others` has.
    pub async fn fork_point(
        &self,
        head: &CommitId,
        others: &[CommitId],
    ) -> Result<Option<CommitId>> {
        let ids = oids([head].into_iter().chain(others))?;
        self.read(move |repository| match repository.merge_base_many(&ids) {
            Err(error) if ids.len() < 2 || error.code() == ErrorCode::NotFound => Ok(None),
            found => Ok(Some(found?.to_string().into())),
        })
        .await
    }

    /// Oldest first, and without merges. None if there are more than `max`.
    pub async fn commits_between(
        &self,
        base: &CommitId,
        head: &CommitId,
        max: usize,
    ) -> Result<Option<Vec<Submitted>>> {
        let (base, head) = (oid(base)?, oid(head)?);
        self.read(move |repository| {
            let mut commits = Vec::new();
            for id in parents_first(repository, &[head], &[base])? {
                let commit = repository.find_commit(id?)?;
                if let [parent] = commit.parent_ids().collect::<Vec<Oid>>()[..] {
                    let [hash, parent] = [commit.id(), parent].map(|id| id.to_string().into());
                    commits.push(Submitted {
                        hash,
                        parent,
                        title: subject_of(&commit),
                        mail: None,
                    });
                }
                if commits.len() > max {
                    return Ok(None);
                }
            }
            Ok(Some(commits))
        })
        .await
    }
}
