//! Finds a release, its base and its candidates among the watched trees' tags.

use std::collections::HashMap;

use slowhound_model::error::{Error, Result};
use slowhound_model::refs::{Named, Version};
use slowhound_model::text::{self, prose};
use slowhound_report::summary::{Cycle, Tag};
use slowhound_stats::CommitId;

use super::Queries;
use crate::lab::Tree;

const MAX_EARLIER_RELEASES: usize = 8;

/// The `v` may be left out.
fn version_in(name: &str) -> Result<(String, Version)> {
    let tag = format!("v{}", name.trim().trim_start_matches(['v', 'V']));
    let version = Version::of(&tag).ok_or_else(|| {
        Error::input(format!("`{}` is not the name of a release", text::one_line(name)))
            .hint("write it like v6.13, v6.13-rc3 or v6.12.5")
    })?;
    Ok((tag, version))
}

fn no_such_tag(name: &str, tags: &[(Version, Named)]) -> Error {
    let newest: Vec<&str> = tags.iter().rev().map(|it| &*it.1.name).collect();
    Error::input(format!("no watched tree has the tag {name}")).hint(match newest[..] {
        [] => "no release tag has been fetched; `slowhound serve --once` fetches them".to_owned(),
        _ => format!("the newest are {}", prose::some_of(&newest, 4, "tag")),
    })
}

impl Queries<'_> {
    /// Its `arrivals` have the commits after the base. With it comes the time up to which it has
    /// every fix of mainline's.
    pub(crate) async fn cycle_of(&self, release: &str, base: Option<&str>) -> Result<(Cycle, i64)> {
        let (name, version) = version_in(release)?;
        let (tree, tags) = self.tree_with(version).await?;
        let tagged = tags.iter().find(|it| it.0 == version).map(|it| &it.1);
        let release = tagged.map_or(name, |tag| tag.name.clone());
        let before: Vec<&(Version, Named)> =
            tags.iter().filter(|it| it.0.leads_to(version)).collect();
        let last_release = before.iter().copied().rfind(|it| !it.0.is_candidate());
        let is_next = !version.is_candidate()
            && last_release.is_some_and(|last| version.may_succeed(last.0))
            && tags.iter().all(|it| it.0 < version)
            && before.last().is_some_and(|it| !it.0.is_candidate() || it.0.release() == version);
        let tip = match (tagged, before.last()) {
            (Some(tag), _) => tag.commit.clone(),
            (None, Some(newest)) if is_next => self.head_after(tree, &newest.1).await?,
            _ => return Err(no_such_tag(&release, &tags)),
        };
        let (since, base) = match base.map(version_in).transpose()? {
            None => last_release.ok_or_else(|| {
                Error::input(format!("{} has no release before {release}", tree.name))
            })?,
            Some((name, own)) if !own.leads_to(version) => {
                return Err(Error::input(format!("{name} does not come on the way to {release}")));
            }
            Some((name, own)) => {
                tags.iter().find(|it| it.0 == own).ok_or_else(|| no_such_tag(&name, &tags))?
            }
        };

        // A stable series branches off at its own release, and has none of mainline's later ones.
        let own = before.iter().filter(|it| it.0 > *since).map(|it| &it.1).chain(tagged);
        let own = self.dated(own).await?;
        let earlier = before.iter().rev().filter(|it| it.0 < *since && !it.0.is_candidate());
        let mut earlier = self.dated(earlier.take(MAX_EARLIER_RELEASES).map(|it| &it.1)).await?;
        earlier.reverse();
        let commits: Vec<&CommitId> = own.iter().map(|tag| &tag.commit).collect();
        let places = self.mirror.first_steps((&base.commit, &tip), &commits).await?;
        let arrivals: HashMap<CommitId, usize> =
            places.into_iter().map(|it| (it.0, it.1 + 1)).collect();
        let cycle = Cycle {
            release,
            tree: tree.name.clone(),
            tip,
            is_tagged: tagged.is_some(),
            is_stable: version.is_point_release(),
            earlier,
            base: self.dated([base].into_iter()).await?.remove(0),
            tags: own,
            arrivals,
        };
        if !cycle.is_stable {
            let time = cycle.base.time;
            return Ok((cycle, time));
        }
        // A stable series may lack any fix from after it left mainline.
        let start = tags.iter().rfind(|it| it.0 <= *since && !it.0.is_point_release());
        let start = self.dated(start.map(|it| &it.1).into_iter()).await?.pop();
        Ok((cycle, start.map_or(i64::MIN, |tag| tag.time)))
    }

    /// In the kernel's order.
    async fn versions_in(&self, tree: &Tree) -> Result<Vec<(Version, Named)>> {
        let tags = self.mirror.tags_of(&tree.name).await?.into_iter();
        let mut tags: Vec<_> =
            tags.filter_map(|tag| Some((Version::of(&tag.name)?, tag))).collect();
        tags.sort_by_key(|it| it.0);
        Ok(tags)
    }

    /// Mainline, unless only another tree has the tag. With its releases.
    async fn tree_with(&self, version: Version) -> Result<(&Tree, Vec<(Version, Named)>)> {
        let mainline = self.lab.mainline().ok_or_else(|| {
            Error::input("the lab watches no tree, so it knows no release")
                .hint("list one under `trees:` in slowhound.yaml")
        })?;
        let has_it = |tags: &[(Version, Named)]| tags.iter().any(|it| it.0 == version);
        let own = self.versions_in(mainline).await?;
        if !has_it(&own) && (version.is_point_release() || !mainline.upstream) {
            for tree in self.lab.settings.trees.iter().filter(|it| it.name != mainline.name) {
                let tags = self.versions_in(tree).await?;
                if has_it(&tags) {
                    return Ok((tree, tags));
                }
            }
        }
        Ok((mainline, own))
    }

    /// Of the tree's first branch that has the tag. A tag may be pushed before its branch.
    async fn head_after(&self, tree: &Tree, tag: &Named) -> Result<CommitId> {
        let mut heads = self.mirror.heads_with(std::slice::from_ref(&tag.commit)).await?;
        heads.retain(|head| head.tree == tree.name);
        let place =
            |branch: &str| tree.branches.iter().position(|it| text::pattern::matches(it, branch));
        let first = heads
            .into_iter()
            .min_by_key(|it| (place(&it.branch), !matches!(&*it.branch, "master" | "main")));
        Ok(first.map_or_else(|| tag.commit.clone(), |head| head.commit))
    }

    async fn dated(&self, tags: impl Iterator<Item = &Named>) -> Result<Vec<Tag>> {
        let mut dated = Vec::new();
        for Named { name, commit } in tags.collect::<Vec<_>>() {
            let time = self.mirror.first_parents(commit, 1).await?.first().map_or(0, |it| it.1);
            let is_candidate = Version::of(name).is_some_and(Version::is_candidate);
            dated.push(Tag { name: name.clone(), commit: commit.clone(), time, is_candidate });
        }
        Ok(dated)
    }
}
