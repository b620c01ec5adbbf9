//! A suite's parameters: what each may hold, and reading those of a case.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::EnumString;

use crate::error::Result;
use crate::text::units::{self, Parsed};
use crate::yaml::{Entry, Fields, Node, Value};

pub struct Param {
    pub name: String,
    pub kind: Kind,
    /// Only a suite's file states these three.
    pub default: Option<String>,
    pub is_required: bool,
    pub about: Option<String>,
}

#[derive(Clone, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Count,
    /// A count, or a percentage of the CPUs.
    Tasks,
    Time,
    Size,
    /// As in LKP, any word but a "no" means yes: `time_based: tb`.
    Flag,
    #[strum(disabled)]
    OneOf(Vec<String>),
    /// A name inside a program's or an option's name.
    Name,
    /// Passed on to the program, which judges it.
    Word,
    /// Words with spaces between them.
    Words,
    /// LKP has it, and the suite cannot honour it.
    Unsupported,
    #[strum(disabled)]
    Other(fn(&str) -> Parsed<()>),
}

impl Param {
    pub fn new(name: &str, kind: Kind) -> Self {
        Self { name: name.to_owned(), kind, default: None, is_required: false, about: None }
    }

    pub fn list<const N: usize>(params: [(&str, Kind); N]) -> Vec<Self> {
        params.map(|(name, kind)| Self::new(name, kind)).into()
    }

    /// `NAME: KIND`, or `NAME: {kind, default, required, about}`. A list as the kind gives the choices.
    pub(super) fn read(Entry { name, key, value }: &Entry) -> Result<Self> {
        key.string_if(|text| starts_plain_with(text, "_"), "a name of letters, digits and `_`")?;
        if !matches!(value.value, Value::Map(_)) {
            return Ok(Self::new(name, Kind::read(value)?));
        }
        let fields = Fields::of(value, &["kind", "default", "required", "about"])?;
        let kind = Kind::read(fields.required("kind")?)?;
        let default =
            fields.optional("default", |node| kind.check(name, node).and(node.string()))?;
        let is_required = fields.flag("required")?.unwrap_or(false);
        let about = fields.optional("about", Node::string)?;
        Ok(Self { name: name.clone(), kind, default, is_required, about })
    }
}

impl Kind {
    pub const NAMES: [&str; 9] =
        ["count", "tasks", "time", "size", "flag", "name", "word", "words", "unsupported"];

    pub fn one_of(choices: &[&str]) -> Self {
        Self::OneOf(choices.iter().map(|&choice| choice.to_owned()).collect())
    }

    fn read(node: &Node) -> Result<Self> {
        if let Value::List(choices) = &node.value {
            return choices.iter().map(Node::string).collect::<Result<_>>().map(Self::OneOf);
        }
        let text = node.text()?;
        text.parse().map_err(|_| node.unknown("kind", text, Self::NAMES))
    }

    pub fn check(&self, name: &str, node: &Node) -> Result<()> {
        let plain =
            |marks, expected| node.string_if(|it| starts_plain_with(it, marks), expected).map(drop);
        match self {
            Self::Count => node.parse(units::count).map(drop),
            Self::Tasks => node.parse(|text| units::tasks(text, 1)).map(drop),
            Self::Time => node.parse(units::duration).map(drop),
            Self::Size => node.parse(units::size).map(drop),
            Self::OneOf(choices) => match node.text()? {
                text if choices.iter().any(|choice| choice == text) => Ok(()),
                text => Err(node.unknown(name, text, choices)),
            },
            Self::Name => plain("_-", "a name of letters, digits, `_` and `-`"),
            Self::Flag | Self::Word => plain("_-.,:=%+", "a word of letters, digits and _-.,:=%+"),
            Self::Words => plain("_-.,:=%+/()[] ", "words of letters, digits and _-.,:=%+/()[]"),
            Self::Unsupported => Ok(()),
            Self::Other(check) => node.parse(check),
        }
    }
}

/// Such text can be neither an option nor a path.
pub(super) fn starts_plain_with(text: &str, marks: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || marks.contains(c);
    text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(is_allowed)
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
        self.text(name).map(units::flag)
    }
}
