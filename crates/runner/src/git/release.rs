//! A head's base among the release tags, and which tag has which commit.

use std::collections::{HashMap, HashSet};

use git2::{Oid, Repository};
use slowhound_model::error::Result;
use slowhound_model::refs::{Named, Version};
use slowhound_stats::CommitId;

use super::mirror::{Mirror, oid};
use super::rev_list;

impl Mirror {
    /// The newest release among the head's ancestors. It is never the head itself.
    ///
    /// Stable has thousands of newer tags, so none is asked about. The walk finds some release,
    /// and a newer one can then only lie between that and the head.
    pub async fn base_of(&self, head: &CommitId, tags: &[Named]) -> Result<Option<Named>> {
        let (head, mut releases) = (oid(head)?, HashMap::<Oid, (Version, Named)>::new());
        for tag in tags {
            if let Some(version) = Version::of(&tag.name) {
                let own = releases.entry(oid(&tag.commit)?).or_insert((version, tag.clone()));
                *own = if version > own.0 { (version, tag.clone()) } else { own.clone() };
            }
        }
        releases.remove(&head);
        let search = move |repository: &Repository| {
            let mut walk = repository.revwalk()?;
            walk.push(head)?;
            let is_release = |id: &std::result::Result<Oid, _>| {
                id.as_ref().map_or(true, |id| releases.contains_key(id))
            };
            let first = if releases.is_empty() { None } else { walk.find(is_release) };
            let Some(mut newest) = first.transpose()? else {
                return Ok(None);
            };
            walk.reset()?;
            walk.push(head)?;
            walk.hide(newest)?;
            for id in walk.filter(is_release) {
                let id = id?;
                newest = if releases[&id].0 > releases[&newest].0 { id } else { newest };
            }
            Ok(Some(releases[&newest].1.clone()))
        };
        self.read(search).await
    }

    /// For each commit that `tip` has and `base` lacks: the place of the first of the `steps` that
    /// has it, or their number if none does.
    pub async fn first_steps(
        &self,
        (base, tip): (&CommitId, &CommitId),
        steps: &[&CommitId],
    ) -> Result<HashMap<CommitId, usize>> {
        let listing =
            rev_list(&self.path, &["--parents", tip, &format!("^{base}")], "the commits").await?;
        let mut parents: HashMap<&str, &str> =
            listing.lines().map(|line| line.split_once(' ').unwrap_or((line, ""))).collect();
        let mut places = HashMap::new();
        for (place, &step) in steps.iter().chain([&tip]).enumerate() {
            let mut waiting = vec![&**step];
            while let Some(commit) = waiting.pop() {
                if let Some(own) = parents.remove(commit) {
                    places.insert(commit.into(), place);
                    waiting.extend(own.split(' '));
                }
            }
        }
        Ok(places)
    }

    /// The commits that only the first has, and those that only the second has.
    pub async fn parted(
        &self,
        one: &CommitId,
        other: &CommitId,
    ) -> Result<(HashSet<CommitId>, HashSet<CommitId>)> {
        if one == other {
            return Ok(Default::default());
        }
        let range = format!("{}...{}", oid(one)?, oid(other)?);
        let listing = rev_list(&self.path, &["--left-right", &range], "the commits").await?;
        let side = |mark: char| {
            listing.lines().filter_map(|it| Some(it.strip_prefix(mark)?.into())).collect()
        };
        Ok((side('<'), side('>')))
    }

    /// Those of the commits that `tip` is or descends from. One walk serves thousands.
    pub async fn all_in(
        &self,
        commits: Vec<CommitId>,
        tip: &CommitId,
    ) -> Result<HashSet<CommitId>> {
        let (mut held, not_tip) = (HashSet::new(), format!("^{tip}"));
        for some in self.existing(commits).await?.chunks(10_000) {
            let arguments = Vec::from_iter(some.iter().map(|it| &**it).chain([&*not_tip]));
            let lacked = rev_list(&self.path, &arguments, "the commits").await?;
            let lacked: HashSet<&str> = lacked.lines().collect();
            held.extend(some.iter().filter(|commit| !lacked.contains(&***commit)).cloned());
        }
        Ok(held)
    }
}
