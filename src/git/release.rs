//! Release tags in the kernel's order, and a head's base among them.

use std::collections::{HashMap, HashSet};

use git2::{Oid, Repository};

use super::mirror::oid;
use super::{Mirror, Named, command, run};
use crate::error::Result;

/// Orders `v6.9` < `v6.10-rc1` < `v6.10` < `v6.10.1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    numbers: [u32; 4],
    /// The greatest number for a release itself.
    candidate: u32,
}

impl Version {
    /// None for any other tag.
    pub fn of(tag: &str) -> Option<Self> {
        let number = |text: &str| text.parse().ok().filter(|_| !text.starts_with('+'));
        let (written, candidate) = match tag.strip_prefix('v')?.split_once("-rc") {
            Some((written, candidate)) => (written, number(candidate)?),
            None => (&tag[1..], u32::MAX),
        };
        let written: Vec<u32> = written.split('.').map(number).collect::<Option<_>>()?;
        let mut numbers = [0; 4];
        numbers.get_mut(..written.len()).filter(|own| own.len() >= 2)?.copy_from_slice(&written);
        Some(Self { numbers, candidate })
    }

    /// One of stable's.
    pub fn is_point_release(self) -> bool {
        self.numbers[2..] != [0, 0]
    }

    /// Whether it is a later one in mainline, or in the same stable series.
    pub fn follows(self, other: Self) -> bool {
        let series = |it: Self| it.is_point_release().then_some((it.numbers[0], it.numbers[1]));
        self > other && series(self) == series(other)
    }

    pub fn is_candidate(self) -> bool {
        self.candidate != u32::MAX
    }

    /// The one that a candidate leads to.
    pub fn release(self) -> Self {
        Self { candidate: u32::MAX, ..self }
    }

    /// Whether it comes on the way to the other: in mainline, or in the other's stable series.
    pub fn leads_to(self, other: Self) -> bool {
        self < other && (!self.is_point_release() || other.follows(self))
    }

    /// Whether mainline may call the release after `last` so.
    pub fn may_succeed(self, last: Self) -> bool {
        let [major, minor, ..] = last.numbers;
        let next = [[major, minor.saturating_add(1), 0, 0], [major.saturating_add(1), 0, 0, 0]];
        next.contains(&self.numbers)
    }
}

impl Mirror {
    /// The newest release among the head's ancestors. It is never the head itself.
    ///
    /// Stable has thousands of newer tags, so none is asked about. The walk finds some release,
    /// and a newer one can then only lie between that and the head.
    pub async fn base_of(&self, head: &str, tags: &[Named]) -> Result<Option<Named>> {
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
        (base, tip): (&str, &str),
        steps: &[&str],
    ) -> Result<HashMap<String, usize>> {
        let mut git = command(&self.path);
        git.args(["rev-list", "--parents", tip, &format!("^{base}"), "--"]);
        let listing = run(&mut git, "cannot list the commits").await?;
        let mut parents: HashMap<&str, &str> =
            listing.lines().map(|line| line.split_once(' ').unwrap_or((line, ""))).collect();
        let mut places = HashMap::new();
        for (place, &step) in steps.iter().chain([&tip]).enumerate() {
            let mut waiting = vec![step];
            while let Some(commit) = waiting.pop() {
                if let Some(own) = parents.remove(commit) {
                    places.insert(commit.to_owned(), place);
                    waiting.extend(own.split(' '));
                }
            }
        }
        Ok(places)
    }

    /// Those of the commits that `tip` is or descends from. One walk serves thousands.
    pub async fn all_in(&self, commits: Vec<String>, tip: &str) -> Result<HashSet<String>> {
        let mut held = HashSet::new();
        for some in self.existing(commits).await?.chunks(10_000) {
            let mut git = command(&self.path);
            git.arg("rev-list").args(some).args([&format!("^{tip}"), "--"]);
            let lacked = run(&mut git, "cannot list the commits").await?;
            let lacked: HashSet<&str> = lacked.lines().collect();
            held.extend(some.iter().filter(|commit| !lacked.contains(&***commit)).cloned());
        }
        Ok(held)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releases_are_in_the_kernels_order_and_other_tags_are_none() {
        let ordered = ["v2.6.39.4", "v6.9", "v6.10-rc2", "v6.10-rc10", "v6.10", "v6.10.1"];
        assert!(ordered.map(|tag| Version::of(tag).unwrap()).is_sorted_by(|a, b| a < b));
        let others = ["next-20260101", "v6", "v6.1-rt3", "6.1", "v1.2.3.4.5", "v6.+1"];
        assert_eq!(others.map(Version::of), [None; 6]);
    }
}
