//! One look at one tree: fetch it, and ask about every head that has not been answered.

use tracing::info;

use super::release;
use crate::error::{Error, Result};
use crate::git::Named;
use crate::lab::Tree;
use crate::plan::{Ends, Kernel, Origin, Question, Scope};
use crate::store::RequestState;
use crate::text;
use crate::work::{Asking, Site};

/// Stores the requests, and returns what went wrong: one bad branch does not stop the others.
/// With `again`, heads that were answered before are measured anew.
pub async fn poll(site: &Site, tree: &Tree, again: bool) -> Vec<Error> {
    info!("fetching {}", tree.name);
    let heads =
        match site.mirror.fetch_tree(&tree.name, &tree.url, |branch| tree.watches(branch)).await {
            Ok(heads) => heads,
            Err(error) => return vec![error],
        };
    let is_absent =
        |name: &&String| !name.contains('*') && heads.iter().all(|head| head.name != **name);
    let absent =
        |name: &String| Error::input(format!("the tree {} has no branch `{name}`", tree.name));
    let mut errors: Vec<Error> = tree.branches.iter().filter(is_absent).map(absent).collect();
    for head in &heads {
        errors.extend(ask_about(site, tree, head, again).await.err());
    }
    errors
}

async fn ask_about(site: &Site, tree: &Tree, head: &Named, again: bool) -> Result<()> {
    let base = base_of(site, tree, head).await?;
    let graph = site.mirror.graph(&base.commit, &head.commit).await?;
    if graph.candidates().is_empty() {
        info!("{}:{} has nothing that {} lacks", tree.name, head.name, base.name);
        return Ok(());
    }
    let ends = Ends {
        base: Kernel::Commit(base.commit.clone()),
        head: Kernel::Commit(head.commit.clone()),
    };
    let question = Question::Bisect { ends, graph, scope: Scope::Every };
    let origin = Origin {
        tree: tree.name.clone(),
        branch: text::one_line(&head.name),
        base_release: base.name.clone(),
    };
    for machine in &tree.machines {
        let limits = site.lab.settings.limits;
        let draft = site
            .draft(Asking { jobs: &tree.jobs, cases: &[], metric: None, machine, limits })
            .await?;
        let request = site.complete(&draft, question.clone(), Some(origin.clone())).await?;
        let earlier = site.store.like_request(&request).await?;
        if !again && earlier.is_some_and(|row| row.state == RequestState::Finished) {
            continue;
        }
        for commit in [&base.commit, &head.commit] {
            site.mirror.pin(commit).await?;
        }
        let title = format!("{}:{} against {} on {machine}", tree.name, origin.branch, base.name);
        site.store.open_request(&request, &title).await?;
    }
    Ok(())
}

async fn base_of(site: &Site, tree: &Tree, head: &Named) -> Result<Named> {
    let mut tags = site.mirror.tags_of(&tree.name).await?;
    for upstream in
        site.lab.settings.trees.iter().filter(|other| other.upstream && other.name != tree.name)
    {
        tags.extend(site.mirror.tags_of(&upstream.name).await?);
    }
    let place = format!("{}:{}", tree.name, head.name);
    match &tree.base {
        Some(name) => tags.iter().find(|tag| tag.name == *name).cloned().ok_or_else(|| {
            let advice = text::suggest(name, tags.iter().map(|tag| &tag.name));
            Error::input(format!("the base of {place}, `{name}`, is not a tag; {advice}"))
        }),
        None => release::base_of(&site.mirror, &head.commit, &tags).await?.cloned().ok_or_else(|| {
            Error::input(format!("{place} descends from no release tag such as v6.12 or v6.13-rc1"))
                .hint("add a tree with `upstream: true` that has the tags, or name a tag as the tree's `base`")
        }),
    }
}
