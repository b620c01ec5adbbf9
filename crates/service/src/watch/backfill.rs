//! Tickets for the releases that came before the lab.

use slowhound_model::error::{Error, Result};
use slowhound_model::refs::{Named, Version};
use slowhound_model::text;
use slowhound_model::ticket::Class;

use super::poll::{fetch, file_release, is_own_release, lies_on_any};
use crate::app::App;
use crate::lab::Tree;

pub struct Backfill<'a> {
    /// Tags, both included. None for the newest.
    pub first: &'a str,
    pub last: Option<&'a str>,
    pub with_candidates: bool,
    pub bisects: bool,
}

/// Files the newest first, since those matter most. Returns the tags.
pub async fn file_backfill(app: &App, tree: &Tree, asked: &Backfill<'_>) -> Result<Vec<String>> {
    let trees = app.lab.trees_upstream_first();
    for tree in trees.into_iter().filter(|it| it.upstream || it.name == tree.name) {
        fetch(app, tree).await?;
    }
    let _host = app.lab.share_host().await?;
    let tags = app.mirror.tags_of(&tree.name).await?;
    let version = |name: &str| {
        Version::of(name).filter(|_| tags.iter().any(|tag| tag.name == name)).ok_or_else(|| {
            let advice = text::suggest(name, tags.iter().map(|tag| &tag.name));
            let name = text::one_line(name);
            Error::input(format!("{} has no release `{name}`; {advice}", tree.name))
        })
    };
    let (first, last) = (version(asked.first)?, asked.last.map(version).transpose()?);
    if last.is_some_and(|last| last < first) {
        return Err(Error::input("the first release is newer than the last"));
    }
    let heads = app.mirror.branches_of(&tree.name).await?;
    let mut wanted: Vec<(Version, &Named)> = Vec::new();
    for tag in tags.iter().filter(|tag| is_own_release(&app.lab, tree, tag)) {
        let Some(own) = Version::of(&tag.name) else { continue };
        let is_named = own == first || Some(own) == last;
        let is_between = own > first && last.is_none_or(|last| own < last);
        let is_of_kind = asked.with_candidates || !own.is_candidate();
        if is_named || (is_between && is_of_kind && lies_on_any(app, tag, &heads).await?) {
            wanted.push((own, tag));
        }
    }
    wanted.sort_by_key(|it| std::cmp::Reverse(it.0));
    for (_, tag) in &wanted {
        file_release(app, tree, tag, Class::Background, asked.bisects).await?;
    }
    Ok(wanted.into_iter().map(|it| it.1.name.clone()).collect())
}
