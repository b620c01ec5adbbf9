//! A made-up repository, which also knows what each commit does.

use std::collections::{BTreeMap, BTreeSet};

use slowhound_model::finding::{Backout, Fingerprint, Glance, Mentions};
use slowhound_model::refs::{Head, Named, Version};
use slowhound_model::request::FailureKind;
use slowhound_stats::CommitId;
use slowhound_stats::bisect::Graph;

/// Patches and commits are named by their places.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Deed {
    Nothing,
    /// A log ratio; below zero for a loss.
    Step {
        case: usize,
        step: f64,
    },
    /// Takes back this share of a step, or ends a breakage.
    Mend {
        of: usize,
        share: f64,
        way: Way,
    },
    /// Changes another patch's lines, and no speed. One that `is_tangled` cannot be reverted.
    Rework {
        of: usize,
        is_tangled: bool,
    },
    Break {
        kind: FailureKind,
        case: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Revert,
    /// Each with whether it has a `Fixes:` line.
    SameLines(bool),
    Elsewhere(bool),
}

#[derive(Clone)]
pub struct Commit {
    pub parents: Vec<usize>,
    pub patch: usize,
    /// The patches in it that do something.
    pub content: BTreeSet<usize>,
    /// A bit for itself and for each ancestor.
    ancestors: Vec<u64>,
}

#[derive(Default)]
pub struct History {
    pub deeds: Vec<Deed>,
    pub commits: Vec<Commit>,
    /// By tree and branch.
    pub branches: BTreeMap<(&'static str, &'static str), usize>,
    pub tags: Vec<Named>,
    /// The losses that came in one push with gains which left less than half of them, each with
    /// whether that push was a merge window.
    pub hidden: BTreeMap<usize, bool>,
    /// The lab's own reverts and cherry-picks.
    made: BTreeMap<(usize, BTreeSet<usize>), usize>,
    /// Its own merges, by their parents.
    merges: BTreeMap<Vec<usize>, usize>,
}

pub const MASTER: (&str, &str) = ("main", "master");
pub const TOPIC: (&str, &str) = ("dev", "topic");

pub fn hash(commit: usize) -> CommitId {
    format!("{commit:012x}").into()
}

pub fn place(hash: &CommitId) -> usize {
    usize::from_str_radix(hash, 16).unwrap()
}

impl Deed {
    /// The patch whose lines it changes.
    pub fn rewrites(self) -> Option<usize> {
        match self {
            Self::Rework { of, .. }
            | Self::Mend { of, way: Way::Revert | Way::SameLines(_), .. } => Some(of),
            _ => None,
        }
    }

    pub fn mends(self) -> Option<usize> {
        if let Self::Mend { of, .. } = self { Some(of) } else { None }
    }
}

impl History {
    pub fn add_patch(&mut self, deed: Deed) -> usize {
        self.deeds.push(deed);
        self.deeds.len() - 1
    }

    pub fn add_commit(&mut self, parents: Vec<usize>, patch: usize) -> usize {
        let own = self.commits.len();
        let (mut ancestors, mut content) = (vec![0; own / 64 + 1], BTreeSet::new());
        ancestors[own / 64] |= 1 << (own % 64);
        for parent in parents.iter().map(|&it| &self.commits[it]) {
            ancestors.iter_mut().zip(&parent.ancestors).for_each(|(own, more)| *own |= more);
            content.extend(&parent.content);
        }
        content.extend((self.deeds[patch] != Deed::Nothing).then_some(patch));
        self.commits.push(Commit { parents, patch, content, ancestors });
        own
    }

    pub fn add_idle_commit(&mut self, parents: Vec<usize>) -> usize {
        let patch = self.add_patch(Deed::Nothing);
        self.add_commit(parents, patch)
    }

    pub fn patch_of(&self, hash: &CommitId) -> usize {
        self.commits[place(hash)].patch
    }

    pub fn has_patch(&self, commit: usize, patch: usize) -> bool {
        self.commits[commit].content.contains(&patch)
    }

    pub fn deed_of(&self, commit: usize) -> Deed {
        self.deeds[self.commits[commit].patch]
    }

    pub fn has(&self, tip: usize, commit: usize) -> bool {
        self.commits[tip]
            .ancestors
            .get(commit / 64)
            .is_some_and(|word| word >> (commit % 64) & 1 == 1)
    }

    /// The share of a step or a breakage that the commit has.
    pub fn share_in(&self, commit: usize, patch: usize) -> f64 {
        let content = &self.commits[commit].content;
        let mended = content.range(patch..).filter_map(|&it| match self.deeds[it] {
            Deed::Mend { of, share, .. } if of == patch => Some(share),
            _ => None,
        });
        if content.contains(&patch) { 1.0 - mended.sum::<f64>() } else { 0.0 }
    }

    /// As a logarithm.
    pub fn level(&self, commit: usize, wanted: usize) -> f64 {
        let content = &self.commits[commit].content;
        let step_of = |patch: usize| match self.deeds[patch] {
            Deed::Step { case, step } if case == wanted && content.contains(&patch) => step,
            _ => 0.0,
        };
        let own = |&patch: &usize| match self.deeds[patch] {
            Deed::Mend { of, share, .. } => -share * step_of(of),
            _ => step_of(patch),
        };
        content.iter().map(own).sum()
    }

    /// The patch that makes it fail so.
    pub fn breakage_in(
        &self,
        commit: usize,
        wanted: FailureKind,
        in_case: Option<usize>,
    ) -> Option<usize> {
        self.commits[commit].content.iter().copied().find(|&patch| {
            matches!(self.deeds[patch], Deed::Break { kind, case } if kind == wanted && in_case.is_none_or(|it| it == case))
                && self.share_in(commit, patch) > 0.0
        })
    }

    pub fn runs(&self, commit: usize, case: usize) -> bool {
        let failures = [
            (FailureKind::Build, None),
            (FailureKind::Boot, Some(case)),
            (FailureKind::Test, Some(case)),
        ];
        failures.iter().all(|&(kind, case)| self.breakage_in(commit, kind, case).is_none())
    }

    /// What the tip has of the patch, and of the commits next to it that do not run the case.
    pub fn step_around(&self, tip: usize, patch: usize, case: usize) -> f64 {
        let mut stretch = BTreeSet::new();
        stretch.extend(self.between(0, tip).find(|&it| self.commits[it].patch == patch));
        let links = self.between(0, tip).flat_map(|child| {
            let parents = self.commits[child].parents.iter();
            parents.filter(|&&it| !self.runs(it, case)).map(move |&parent| [child, parent])
        });
        let links = Vec::from_iter(links);
        while let Some(link) =
            links.iter().find(|[one, other]| stretch.contains(one) != stretch.contains(other))
        {
            stretch.extend(link);
        }
        let patches = BTreeSet::from_iter(stretch.iter().map(|&it| self.commits[it].patch));
        let step_of = |patch: usize| match self.deeds[patch] {
            Deed::Step { case: own, step } if own == case => step,
            _ => 0.0,
        };
        let live = |&patch: &usize| match self.deeds[patch] {
            Deed::Mend { of, share, .. } if !patches.contains(&of) => -share * step_of(of),
            _ => step_of(patch) * self.share_in(tip, patch),
        };
        patches.iter().map(live).sum()
    }

    /// The gains among the commits that are at most this far from the patch.
    pub fn gains_near(&self, tip: usize, patch: usize, case: usize, distance: usize) -> f64 {
        let commits = Vec::from_iter(self.between(0, tip));
        let own = commits.iter().position(|&it| self.commits[it].patch == patch).unwrap();
        let near = commits.iter().take(own + distance + 1).skip(own.saturating_sub(distance));
        let step = |&commit: &usize| match self.commits[commit].parents[..] {
            [parent] if self.deed_of(commit).mends() != Some(patch) => {
                self.level(commit, case) - self.level(parent, case)
            }
            _ => 0.0,
        };
        near.map(step).filter(|it| *it > 0.0).sum()
    }

    pub fn between(&self, good: usize, bad: usize) -> impl Iterator<Item = usize> {
        (0..=bad).filter(move |&it| self.has(bad, it) && !self.has(good, it))
    }

    pub fn graph(&self, good: usize, bad: usize) -> Graph {
        let with_parents =
            |it: usize| (hash(it), self.commits[it].parents.iter().copied().map(hash).collect());
        Graph::new(&self.between(good, bad).map(with_parents).collect::<Vec<_>>())
    }

    pub fn fork(&self, one: usize, other: usize) -> usize {
        (0..=one.min(other)).rfind(|&it| self.has(one, it) && self.has(other, it)).unwrap()
    }

    pub fn base_of(&self, head: usize, releases: &[Named]) -> Option<Named> {
        let below = releases
            .iter()
            .filter(|it| place(&it.commit) != head && self.has(head, place(&it.commit)));
        below.max_by_key(|it| Version::of(&it.name)).cloned()
    }

    pub fn holders(&self, commit: usize) -> Vec<Head> {
        let own = self.branches.iter().filter(|it| self.has(*it.1, commit));
        own.map(|(&(tree, branch), &tip)| Head {
            tree: tree.into(),
            branch: branch.into(),
            commit: hash(tip),
        })
        .collect()
    }

    /// The first commit after this one that changes its lines, as far as the tip has one.
    pub fn rewriter(&self, commit: usize, tip: usize) -> Option<usize> {
        self.between(commit, tip)
            .find(|&it| self.deed_of(it).rewrites() == Some(self.commits[commit].patch))
    }

    fn patches_of(&self, base: usize, head: usize) -> Vec<usize> {
        self.commits[head].content.difference(&self.commits[base].content).copied().collect()
    }

    /// A commit of the lab's own. None if a patch in it lacks the lines that it changes.
    fn make(&mut self, tip: usize, content: BTreeSet<usize>) -> Option<usize> {
        let lacks_its_lines =
            |&patch: &usize| self.deeds[patch].rewrites().is_some_and(|of| !content.contains(&of));
        if content.iter().any(lacks_its_lines) {
            return None;
        }
        let key = (tip, content);
        if !self.made.contains_key(&key) {
            let made = self.add_idle_commit(vec![tip]);
            self.commits[made].content.clone_from(&key.1);
            self.made.insert(key.clone(), made);
        }
        Some(self.made[&key])
    }

    pub fn pick(&mut self, tip: usize, base: usize, head: usize) -> Option<usize> {
        let patches = self.patches_of(base, head);
        self.make(tip, self.commits[tip].content.iter().copied().chain(patches).collect())
    }

    pub fn merge(&mut self, parents: Vec<usize>) -> usize {
        if !self.merges.contains_key(&parents) {
            let made = self.add_idle_commit(parents.clone());
            self.merges.insert(parents.clone(), made);
        }
        self.merges[&parents]
    }

    pub fn revert(&mut self, tip: usize, commit: usize) -> Option<usize> {
        self.without(tip, &self.patches_of(self.commits[commit].parents[0], commit))
    }

    fn without(&mut self, tip: usize, patches: &[usize]) -> Option<usize> {
        let content = self.commits[tip].content.iter().copied();
        self.make(tip, content.filter(|it| !patches.contains(it)).collect())
    }

    pub fn back_out(&mut self, tip: usize, base: usize, head: usize) -> Backout {
        let mut patches = self.patches_of(base, head);
        let rewrites =
            |&it: &usize| self.deed_of(it).rewrites().is_some_and(|of| patches.contains(&of));
        let follow_ups: Vec<usize> = self.between(head, tip).filter(rewrites).collect();
        let deeds = Vec::from_iter(follow_ups.iter().map(|&it| self.deed_of(it)));
        if let ([_], [Deed::Mend { way: Way::Revert, .. }]) = (&patches[..], &deeds[..]) {
            return Backout::ChangesNothing;
        }
        let is_tangled = deeds.iter().any(|it| matches!(it, Deed::Rework { is_tangled: true, .. }));
        patches.extend(follow_ups.iter().map(|&it| self.commits[it].patch));
        let follow_ups = follow_ups.into_iter().map(hash).collect();
        match (!is_tangled).then(|| self.without(tip, &patches)).flatten() {
            Some(commit) => Backout::Made { commit: hash(commit), follow_ups },
            None => Backout::Conflicts { follow_ups },
        }
    }

    pub fn fingerprint(&self, commit: usize) -> (Fingerprint, Mentions) {
        let (own, deed) = (self.commits[commit].patch, self.deed_of(commit));
        let (mut file, mut mentions, mut patch) =
            (own, Mentions::default(), format!("patch {own}"));
        while let Some(of) = self.deeds[file].rewrites() {
            file = of;
        }
        if let Deed::Mend { of, way, .. } = deed {
            // Its author names the hash that the culprit had when the mend was written.
            let named = hash(self.commits.iter().position(|it| it.patch == of).unwrap());
            match way {
                Way::Revert => {
                    (mentions.reverts, patch) = (vec![named.to_string()], format!("revert {of}"))
                }
                Way::SameLines(true) | Way::Elsewhere(true) => {
                    mentions.fixes = vec![(named.to_string(), Some(format!("subject {of}")))]
                }
                _ => {}
            }
        }
        let (subject, revert, paths) =
            (format!("subject {own}"), format!("revert {own}"), vec![format!("file {file}")]);
        (
            Fingerprint { author: "author".into(), subject, patch, revert, paths, written_at: 0 },
            mentions,
        )
    }

    pub fn glance(&self, commit: usize) -> Glance {
        let (Fingerprint { subject, paths, .. }, mentions) = self.fingerprint(commit);
        Glance { hash: hash(commit), subject, mentions, changes: paths }
    }
}
