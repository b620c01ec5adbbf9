//! The order of the kernels in LKP's results, whose directories have none.

use std::collections::{BTreeSet, HashMap};
use std::mem::{replace, take};

use super::{Release, Results, System};
use crate::text::{is_hash, short_hash};

impl System {
    /// None unless it came from LKP. The lab's own systems, also in an export, describe their machine.
    fn lkps_kernel(&self) -> Option<&String> {
        let is_own = self.facts.get("machine").is_some_and(|it| it.contains(": "));
        self.commit.as_ref().filter(|it| !is_own && self.facts.get("kernel") == Some(it))
    }
}

impl Results {
    /// Empty unless all of it came from LKP.
    pub fn lkps_kernels(&self) -> BTreeSet<String> {
        let all = self.systems.iter().map(|it| it.lkps_kernel().cloned());
        all.collect::<Option<_>>().unwrap_or_default()
    }

    /// Puts the oldest first: as in `ancestry`, which has all the kernels if git knows that, or else by
    /// their versions. A commit goes by its tag, which `tags` has by the commit.
    pub fn order(&mut self, ancestry: Option<&[String]>, tags: &HashMap<String, String>) {
        let kernels = self.lkps_kernels();
        let tag_of = |kernel: &String| tags.get(kernel).filter(|it| !kernels.contains(*it));
        let release_of = |kernel: &String| Release::of(tag_of(kernel).unwrap_or(kernel));
        // Two builds of one version, or what `git describe` prints, may be in either order.
        let ranks = kernels
            .iter()
            .map(|it| release_of(it).filter(|_| !it.contains("-g")).map(Release::rank));
        let has_versions =
            ranks.collect::<Option<BTreeSet<_>>>().is_some_and(|it| it.len() == kernels.len());
        self.lacks_order &= kernels.is_empty();
        match ancestry {
            _ if kernels.is_empty() => return,
            Some(all) => self
                .systems
                .sort_by_key(|own| all.iter().position(|it| own.commit.as_ref() == Some(it))),
            None if has_versions => {
                self.systems.sort_by_cached_key(|it| release_of(it.commit.as_ref()?))
            }
            None => self.lacks_order = kernels.len() > 1,
        }
        let mut names = HashMap::new();
        for System { name, commit, .. } in &mut self.systems {
            let commit = commit.as_ref().filter(|it| is_hash(it));
            if let Some((commit, tag)) = commit.zip(commit.and_then(tag_of)) {
                let tagged = name.replacen(short_hash(commit), tag, 1);
                names.insert(replace(name, tagged.clone()), tagged);
            }
        }
        for benchmark in &mut self.benchmarks {
            let entries = take(&mut benchmark.entries).into_iter();
            benchmark.entries =
                entries.map(|(name, it)| (names.get(&name).cloned().unwrap_or(name), it)).collect();
        }
    }
}
