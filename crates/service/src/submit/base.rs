//! What a submission is held against: where it says it starts, or else where it forks.

use slowhound_model::error::{Error, Result};
use slowhound_model::message::{Patch, PatchSet};
use slowhound_model::refs::{Head, Named};
use slowhound_model::submission::{Base, SubmittedVia};
use slowhound_model::text::{self, short_hash};
use slowhound_runner::git::ApplyError;
use slowhound_stats::CommitId;

use crate::app::App;
use crate::watch;

const MAX_GUESSES: usize = 20;

/// The trusted commits that a submitter may build on.
pub struct Ground {
    /// Those of upstream trees first.
    heads: Vec<Head>,
    tags: Vec<Named>,
    own: Vec<CommitId>,
    /// A stranger must learn nothing of a private tree, or of other submissions.
    is_strangers: bool,
}

pub fn base(commit: &CommitId, reason: impl Into<String>, is_guessed: bool) -> Base {
    Base { commit: commit.to_owned(), reason: text::one_line(&reason.into()), is_guessed }
}

impl Ground {
    /// A sender of mail sees the upstream and public trees, and the one that a report was about.
    pub async fn of(
        app: &App,
        channel: &SubmittedVia,
        own: Vec<CommitId>,
        reported: Option<&str>,
    ) -> Result<Self> {
        let (is_strangers, fetches) = (channel.is_from_outside(), *channel != SubmittedVia::Reply);
        let mut ground = Self { heads: Vec::new(), tags: Vec::new(), own, is_strangers };
        let mut trees = app.lab.trees_upstream_first();
        trees.retain(|it| !is_strangers || app.lab.is_open(&it.name) || reported == Some(&it.name));
        for tree in trees {
            if fetches && (tree.upstream || app.mirror.branches_of(&tree.name).await?.is_empty()) {
                watch::fetch_if_stale(app, tree).await?;
            }
            ground.heads.extend(watch::heads_in(app, tree).await?);
            ground.tags.extend(app.mirror.tags_of(&tree.name).await?);
        }
        Ok(ground)
    }

    pub fn tips(&self) -> Vec<CommitId> {
        self.heads.iter().map(|head| head.commit.clone()).chain(self.own.clone()).collect()
    }

    /// The commit itself if it is trusted, and else the newest of its ancestors that is.
    pub async fn trusted_near(&self, app: &App, commit: &CommitId) -> Result<Option<CommitId>> {
        if self.tags.iter().any(|tag| tag.commit == commit) {
            return Ok(Some(commit.to_owned()));
        }
        app.mirror.fork_point(commit, &self.tips()).await
    }

    pub fn has(&self, head: &Head) -> bool {
        self.heads.contains(head)
    }

    /// The commit that the patches name as their base, if their sender may see it.
    pub async fn written_base(&self, app: &App, set: &PatchSet) -> Result<Option<Base>> {
        let commit =
            self.find(app, set.notes("base-commit").first().map_or("", String::as_str)).await?;
        Ok(commit.map(|commit| base(&commit, "from its base-commit line", false)))
    }

    async fn find(&self, app: &App, hash: &str) -> Result<Option<CommitId>> {
        let Some(commit) = app.mirror.find(hash).await? else {
            return Ok(None);
        };
        let is_seen =
            !self.is_strangers || self.trusted_near(app, &commit).await?.as_ref() == Some(&commit);
        Ok(is_seen.then_some(commit))
    }

    pub async fn named(&self, app: &App, name: &str) -> Result<Base> {
        let head =
            self.heads.iter().find(|it| name.split_once(':') == Some((&it.tree, &it.branch)));
        let tag = self.tags.iter().find(|tag| tag.name == name);
        let known = head.map(|it| &it.commit).or(tag.map(|it| &it.commit)).cloned();
        let commit = if known.is_some() { known } else { self.find(app, name).await? };
        let commit = commit.ok_or_else(|| {
            Error::input(format!("the lab has no commit `{}`", text::one_line(name)))
                .hint("a base is a release tag, TREE:BRANCH, or a commit that the lab has; start a range at one that is pushed")
        })?;
        Ok(base(&commit, "as it was asked for", false))
    }

    pub async fn fork_of(&self, app: &App, url: &str, head: &CommitId) -> Result<Base> {
        let mirror = &app.mirror;
        // The branch may be a watched one itself.
        let holders = mirror.heads_with(&[head.to_owned()]).await?;
        let others = self.heads.iter().filter(|it| !holders.contains(it));
        let others: Vec<CommitId> = others.map(|it| it.commit.clone()).collect();
        if let Some(fork) = mirror.fork_point(head, &others).await? {
            return Ok(base(&fork, "where it forks from the watched branches", false));
        }
        let default = mirror.fetch_foreign(url, "HEAD").await.ok();
        match mirror.fork_point(head, default.as_slice()).await?.filter(|fork| fork != head) {
            Some(fork) => {
                Ok(base(&fork, "where it forks from its repository's default branch", true))
            }
            None => Err(Error::input("the branch forks from none that the lab watches")
                .hint("name its base with --base")),
        }
    }

    /// The likeliest first.
    pub async fn candidates_for(&self, app: &App, set: &PatchSet) -> Result<Vec<Base>> {
        if let Some(written) = self.written_base(app, set).await? {
            return Ok(vec![written]);
        }
        let why = match set.notes("base-commit").first() {
            Some(hash) => format!("the lab lacks its base-commit, {}", short_hash(hash)),
            None => "it has no base-commit line".to_owned(),
        };
        let guess =
            |commit: &CommitId, what: &str| base(commit, format!("{what}, since {why}"), true);
        let (words, mut heads) = (set.words(), self.heads.clone());
        heads.sort_by_key(|head| {
            ![&head.tree, &head.branch].iter().any(|name| words.contains(&name.to_lowercase()))
        });
        let mut guesses: Vec<Base> =
            self.own.iter().map(|commit| guess(commit, "the checkout's HEAD")).collect();
        for Head { tree, branch, commit } in heads.iter().take(MAX_GUESSES) {
            guesses.push(guess(commit, &format!("the tip of {tree}:{branch}")));
        }
        if let Some(head) = self.heads.first() {
            let release = app.mirror.base_of(&head.commit, &self.tags).await?;
            guesses.extend(release.map(|it| guess(&it.commit, &it.name)));
        }
        if guesses.is_empty() {
            return Err(Error::input(format!(
                "there is nothing to apply it to: {why}, and the lab watches no tree"
            ))
            .hint("run this in a checkout that has its base"));
        }
        Ok(guesses)
    }
}

/// `named` is what the head is meant to be merged into, and may have gone on since.
pub async fn fork_from(app: &App, named: &Base, head: &CommitId) -> Result<Base> {
    let fork = app.mirror.merge_base(&named.commit, head).await?;
    let fork = fork.ok_or_else(|| Error::input("it has no commit in common with its base"))?;
    Ok(base(&fork, "where it forks from the base that was asked for", false))
}

/// The first of the candidates that the patches apply to, and the head that they make of it.
pub async fn apply(
    app: &App,
    patches: &[Patch],
    candidates: Vec<Base>,
) -> Result<(Base, CommitId)> {
    let (count, mut furthest) = (candidates.len(), None::<(Base, ApplyError)>);
    for base in candidates {
        match app.mirror.apply(&base.commit, patches).await? {
            Ok(mut commits) => {
                let head = commits.pop().ok_or_else(|| Error::input("there is no patch in it"))?;
                return Ok((base, head));
            }
            Err(misfit) if furthest.as_ref().is_none_or(|it| it.1.place < misfit.place) => {
                furthest = Some((base, misfit))
            }
            Err(_) => {}
        }
    }
    let (base, ApplyError { place, complaint }) =
        furthest.ok_or_else(|| Error::input("there is nothing to apply it to"))?;
    let others = match count - 1 {
        0 => String::new(),
        others => format!(", nor to {}", text::format::count(others, "other base")),
    };
    let error = Error::input(format!(
        "patch {}/{} (\"{}\") does not apply to {} ({}){others}:\n{}",
        place + 1,
        patches.len(),
        patches[place].title,
        short_hash(&base.commit),
        base.reason,
        text::indent(&complaint)
    ));
    Err(error.hint(match base.is_guessed {
        true => "`git format-patch --base` names the base",
        false => "rebase it, or check that no mail program has wrapped its lines",
    }))
}
