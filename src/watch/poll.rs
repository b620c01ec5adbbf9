//! One look at one tree: fetch it, and ask about every head that has not been answered.

use tracing::info;

use super::release;
use crate::error::{Code, Error, Result};
use crate::git::Named;
use crate::lab::Tree;
use crate::plan::{Decision, Ends, Kernel, Origin, Question, Request, Scope};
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
    let Some(base) = base_of(site, tree, head).await? else {
        info!("{}:{} is at its first release, with nothing before it", tree.name, head.name);
        return Ok(());
    };
    let graph = site.mirror.graph(&base.commit, &head.commit).await?;
    if graph.candidates().is_empty() {
        info!("{}:{} has nothing that {} lacks", tree.name, head.name, base.name);
        return Ok(());
    }
    let ends = Ends {
        base: Kernel::Commit(base.commit.clone()),
        head: Kernel::Commit(head.commit.clone()),
    };
    let question = Question::Bisect { ends, graph, scope: Scope::Every, alert: None };
    let origin = Origin {
        tree: tree.name.clone(),
        branch: text::one_line(&head.name),
        base_release: base.name.clone(),
    };
    for machine in &tree.machines {
        let (limits, machines) = (site.lab.settings.limits, std::slice::from_ref(machine));
        let draft = site
            .draft(Asking {
                jobs: &tree.jobs,
                cases: &[],
                overrides: &[],
                metric: None,
                profiling: None,
                machines,
                limits,
            })
            .await?;
        let request = site.complete(&draft, question.clone(), Some(origin.clone())).await?;
        if !again && is_settled(site, &request).await? {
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

/// Whether asking again could only end as it did before.
async fn is_settled(site: &Site, request: &Request) -> Result<bool> {
    let Some(earlier) = site.store.like_request(request).await? else {
        return Ok(false);
    };
    Ok(match site.store.decisions(earlier.id).await?.last() {
        Some(Decision::Finish) => true,
        Some(Decision::Abandon { error }) => error.code == Code::BadInput,
        _ => false,
    })
}

/// None if the head is itself a release, and there is none before it.
async fn base_of(site: &Site, tree: &Tree, head: &Named) -> Result<Option<Named>> {
    let mut tags = site.mirror.tags_of(&tree.name).await?;
    for upstream in
        site.lab.settings.trees.iter().filter(|other| other.upstream && other.name != tree.name)
    {
        tags.extend(site.mirror.tags_of(&upstream.name).await?);
    }
    let place = format!("{}:{}", tree.name, head.name);
    if let Some(name) = &tree.base {
        let named = tags.iter().find(|tag| tag.name == *name).cloned();
        return named.map(Some).ok_or_else(|| {
            let advice = text::suggest(name, tags.iter().map(|tag| &tag.name));
            Error::input(format!("the base of {place}, `{name}`, is not a tag; {advice}"))
        });
    }
    let base = release::base_of(&site.mirror, &head.commit, &tags).await?.cloned();
    if base.is_none() && !tags.iter().any(|tag| tag.commit == head.commit) {
        let error = Error::input(format!("{place} descends from no release tag such as v6.12"));
        return Err(error.hint("add an `upstream` tree that has the tags, or name a tag as `base`"));
    }
    Ok(base)
}
