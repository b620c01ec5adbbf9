//! A value that remembers where it stood.

use std::fmt::Display;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::text;
use crate::text::units::Parsed;

/// A file's name, as errors should give it, and its text.
#[derive(Clone, Debug, Default)]
pub struct Source {
    pub name: String,
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub value: Value,
    pub(super) source: Arc<Source>,
    /// Counted from 1.
    pub(super) line: usize,
    /// Counted from 0.
    pub(super) column: usize,
    /// The key that it stands in for, if that is missing.
    pub(super) key: Option<Arc<str>>,
}

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Scalar(Arc<str>),
    List(Vec<Node>),
    /// In file order, duplicates included.
    Map(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub name: String,
    pub key: Node,
    pub value: Node,
}

impl Source {
    /// Bad input, shown at a place that is not YAML yet. The line counts from 1.
    pub fn error_at(self, line: usize, column: usize, problem: impl Display) -> Error {
        Node { value: Value::Null, source: Arc::new(self), line, column, key: None }.error(problem)
    }
}

impl Entry {
    pub fn with(&self, value: Node) -> Self {
        Self { name: self.name.clone(), key: self.key.clone(), value }
    }
}

impl Node {
    /// Another value that stands at this one's place.
    pub fn with(&self, value: Value) -> Self {
        Self { value, source: Arc::clone(&self.source), key: None, ..*self }
    }

    pub(super) fn missing_as(self, key: &str) -> Self {
        Self { key: self.is_null().then(|| key.into()), ..self }
    }

    /// The value of a key of this map, or the map itself, as the place of an error about that key.
    pub fn at(&self, key: &str) -> &Self {
        self.get(key).unwrap_or(self)
    }

    /// A key without a value counts as absent.
    pub fn get(&self, key: &str) -> Option<&Self> {
        let entry = self.entries().ok()?.iter().find(|it| it.name == key)?;
        Some(&entry.value).filter(|value| !value.is_null())
    }

    /// This map with only these keys.
    pub fn only(&self, keys: &[&str]) -> Result<Self> {
        let own = self.entries()?.iter().filter(|it| keys.contains(&&*it.name));
        Ok(self.with(Value::Map(own.cloned().collect())))
    }

    pub fn file(&self) -> &str {
        &self.source.name
    }

    /// As `file:line`, without the file's directory.
    pub fn place(&self) -> String {
        format!("{}:{}", self.file().rsplit('/').next().unwrap_or_default(), self.line)
    }

    /// Bad input, shown at this node's line.
    pub fn error(&self, problem: impl Display) -> Error {
        let Self { line, column, .. } = *self;
        let shown = self.source.text.lines().nth(line.saturating_sub(1));
        let shown = text::printable(shown.unwrap_or_default()).replace('\t', " ");
        let mut shown = text::without_password(&shown);
        if let Some(at) = shown.find("password:") {
            shown.replace_range(at.., "password: ***");
        }
        let margin = " ".repeat(line.to_string().len());
        Error::input(format!(
            "{}:{line}:{}: {problem}\n  {line} | {}\n  {margin} | {}^",
            self.source.name,
            column + 1,
            text::shorten(&shown, 160),
            " ".repeat(column.min(160)),
        ))
    }

    pub fn text(&self) -> Result<&str> {
        match &self.value {
            Value::Scalar(text) => Ok(text.trim()),
            Value::Null => Err(self.error(match &self.key {
                Some(key) => format!("`{key}` is missing"),
                None => "a value is missing here".to_owned(),
            })),
            Value::List(_) => Err(self.error("expected one value, found a list")),
            Value::Map(_) => Err(self.error("expected one value, found keys")),
        }
    }

    pub fn string(&self) -> Result<String> {
        self.text().map(str::to_owned)
    }

    pub fn string_if(
        &self,
        is_valid: impl Fn(&str) -> bool,
        expected: &'static str,
    ) -> Result<String> {
        self.parse(|text| is_valid(text).then(|| text.to_owned()).ok_or(expected))
    }

    pub fn parse<T>(&self, read: impl FnOnce(&str) -> Parsed<T>) -> Result<T> {
        let text = self.text()?;
        read(text).map_err(|expected| {
            let found = text::short_line(text, 60);
            self.error(format!("expected {expected}, found `{found}`"))
        })
    }

    /// One of the named alternatives; `what` says what they are.
    pub fn choice<T: Copy>(&self, what: &str, choices: &[(&str, T)]) -> Result<T> {
        let text = self.text()?;
        let chosen = choices.iter().find(|(name, _)| *name == text);
        chosen
            .map(|&(_, value)| value)
            .ok_or_else(|| self.unknown(what, text, choices.iter().map(|choice| choice.0)))
    }

    pub fn unknown<S: AsRef<str>>(
        &self,
        what: &str,
        name: &str,
        valid: impl IntoIterator<Item = S>,
    ) -> Error {
        let advice = text::suggest(name, valid);
        let name = text::short_line(name, 60);
        self.error(format!("unknown {what} `{name}`; {advice}"))
    }

    /// A list's items. A lone value counts as a list of one.
    pub fn items(&self) -> &[Self] {
        match &self.value {
            Value::Null => &[],
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn entries(&self) -> Result<&[Entry]> {
        match &self.value {
            Value::Null => Ok(&[]),
            Value::Map(entries) => Ok(entries),
            _ => Err(self.error("expected `key: value` lines")),
        }
    }

    /// The number of values in it.
    pub fn size(&self) -> usize {
        1 + match &self.value {
            Value::List(items) => items.iter().map(Self::size).sum(),
            Value::Map(entries) => entries.iter().map(|entry| entry.value.size()).sum(),
            _ => 0,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }
}
