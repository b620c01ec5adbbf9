//! A suite's parameters: what each may hold, and reading those of a case.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::text::units::{self, Parsed};
use crate::yaml::Node;

pub struct Param(pub &'static str, pub Kind);

#[derive(Clone, Copy)]
pub enum Kind {
    Count,
    /// A count, or a percentage of the CPUs.
    Tasks,
    Time,
    Size,
    /// As in LKP, any word but a "no" means yes: `time_based: tb`.
    Flag,
    OneOf(&'static [&'static str]),
    /// A name inside a program's or an option's name.
    Name,
    /// Passed on to the program, which judges it.
    Word,
}

impl Kind {
    pub fn check(self, name: &str, node: &Node) -> Result<()> {
        match self {
            Self::Count => node.parse(units::count).map(drop),
            Self::Tasks => node.parse(|text| units::tasks(text, 1)).map(drop),
            Self::Time => node.parse(units::duration).map(drop),
            Self::Size => node.parse(units::size).map(drop),
            Self::OneOf(choices) => match node.text()? {
                text if choices.contains(&text) => Ok(()),
                text => Err(node.unknown(name, text, choices)),
            },
            Self::Name => node.parse(|text| {
                starts_plain_with(text, "_-").ok_or("a name of letters, digits, `_` and `-`")
            }),
            Self::Flag | Self::Word => node.parse(|text| {
                starts_plain_with(text, "_-.,:=%+").ok_or("a word of letters, digits and _-.,:=%+")
            }),
        }
    }
}

/// Such text can be neither an option nor a path.
fn starts_plain_with(text: &str, marks: &str) -> Option<()> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || marks.contains(c);
    (text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(is_allowed))
        .then_some(())
}

/// Values as the job file spelt them. Each has passed its [`Kind::check`].
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Params(pub BTreeMap<String, String>);

impl Params {
    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    fn parsed<T>(&self, name: &str, read: impl FnOnce(&str) -> Parsed<T>) -> Option<T> {
        read(self.text(name)?).ok()
    }

    pub fn count(&self, name: &str) -> Option<u64> {
        self.parsed(name, units::count)
    }

    pub fn tasks(&self, name: &str, nr_cpu: u64) -> Option<u64> {
        self.parsed(name, |text| units::tasks(text, nr_cpu))
    }

    pub fn time(&self, name: &str) -> Option<Duration> {
        self.parsed(name, units::duration)
    }

    pub fn size(&self, name: &str) -> Option<u64> {
        self.parsed(name, units::size)
    }

    pub fn flag(&self, name: &str) -> Option<bool> {
        let text = self.text(name)?;
        Some(units::boolean(text).unwrap_or(!text.starts_with(['0', 'n'])))
    }
}
