//! Branches and tags, and the kernel's order of releases.

use slowhound_stats::CommitId;

/// A branch or a tag, without the namespace that the mirror keeps it in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Named {
    pub name: String,
    pub commit: CommitId,
}

/// A watched branch as it was last fetched.
#[derive(Clone, Debug, PartialEq)]
pub struct Head {
    pub tree: String,
    pub branch: String,
    pub commit: CommitId,
}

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
