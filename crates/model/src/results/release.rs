//! Which kernel release an imported system ran.

use super::System;
use crate::refs::Version;

/// A release as `uname -r`, a tag or a person writes it. The order is the kernel's, and then that of a
/// distribution's own numbers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release {
    pub version: Version,
    numbers: Vec<u64>,
    pub name: String,
}

impl Release {
    pub fn of(word: &str) -> Option<Self> {
        let bare = word.trim_start_matches(['v', 'V']);
        let (start, rest) = bare
            .split_at(bare.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(bare.len()));
        let is_digit = |c: char| c.is_ascii_digit();
        let after_rc = rest.split("rc").skip(1).find(|it| it.starts_with(is_digit));
        let candidate =
            after_rc.and_then(|it| it.split(|c| !is_digit(c)).next()).map(|it| format!("-rc{it}"));
        let version = Version::of(&format!(
            "v{}{}",
            start.trim_end_matches('.'),
            candidate.unwrap_or_default()
        ))?;
        let numbers = rest.split(|c| !is_digit(c)).filter_map(|it| it.parse().ok()).collect();
        Some(Self { version, numbers, name: word.to_owned() })
    }

    /// All that its order rests on.
    pub(super) fn rank(self) -> (Version, Vec<u64>) {
        (self.version, self.numbers)
    }

    /// A bare version, such as `v6.12`, stands for every build of it.
    pub fn includes(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|it| it.name.trim_start_matches(['v', 'V']));
        own == others || Version::of(&format!("v{own}")) == Some(other.version)
    }
}

impl System {
    /// By what its source says of the kernel, and only for want of that by its name.
    pub fn release(&self) -> Option<Release> {
        let told = ["kernel", "Kernel"]
            .into_iter()
            .filter_map(|name| self.facts.get(name))
            .chain(&self.commit);
        let name = self.name.rsplit(": ").next().unwrap_or_default();
        let words =
            told.filter_map(|it| it.split(' ').next()).chain(name.split([' ', '(', ')', ',']));
        words.map(|it| it.trim_start_matches("linux-")).find_map(Release::of)
    }

    /// Equal for systems that are the same machine, as far as their sources tell.
    pub fn hardware(&self) -> &str {
        self.facts.get("Processor").map_or(self.machine(), String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releases_are_in_the_kernels_order_and_then_in_the_distributions() {
        let names = [
            "6.1.0-9-amd64",
            "6.1.0-47-amd64",
            "v6.9",
            "6.10.0-0.rc3.fc41",
            "6.10",
            "6.10.2+deb13",
        ];
        assert!(names.map(|it| Release::of(it).unwrap()).is_sorted_by(|a, b| a < b));
        let includes =
            |one, other| Release::of(one).unwrap().includes(&Release::of(other).unwrap());
        assert!(includes("v6.1", "6.1.0-9-amd64") && includes("6.10-rc3", "6.10.0-0.rc3.fc41"));
        assert!(!includes("6.1.0-9-amd64", "6.1.0-47-amd64") && !includes("v6.10", "6.10.0-rc3"));
        assert_eq!(["ext4", "8", "0123abcd"].map(Release::of), [None, None, None]);
    }
}
