//! `--set KEY=VALUE`, which beats the job's own value wherever that stands.

use super::keys::alias_of;
use super::layers::Layer;
use crate::error::{Error, Result};
use crate::text;
use crate::yaml::{self, Entry, Node, Source, Value};

/// The option that stands for a key's own value, where the key has others.
const OWN_OPTIONS: [(&str, &str); 4] =
    [("fs", "fs"), ("fs2", "fs"), ("md", "raid_level"), ("transparent_hugepage", "thp_enabled")];

/// Such a key's options have the names of the other key's, which are the ones meant.
fn is_named_like_another(key: &str) -> bool {
    let is_key = |name: &str| OWN_OPTIONS.iter().any(|it| it.0 == name);
    OWN_OPTIONS.iter().any(|&(name, own)| name == key && own != key && is_key(own))
}

#[derive(Clone, Debug)]
pub struct Override {
    /// As it was given.
    pub text: String,
    entry: Entry,
}

impl Override {
    /// A value in brackets, braces or quotes is YAML, so that a list is an axis. An empty one takes
    /// the key away.
    pub fn parse(text: &str) -> Result<Self> {
        let malformed =
            || Error::input(format!("expected KEY=VALUE, found `{}`", text::one_line(text)));
        let (key, value) =
            text.split_once('=').filter(|_| !text.contains(['\n', '\r'])).ok_or_else(malformed)?;
        let value = match value.trim() {
            yaml if yaml.is_empty() || yaml.starts_with(['[', '{', '"', '\'']) => yaml.to_owned(),
            plain => serde_json::Value::from(plain).to_string(),
        };
        let source =
            Source { name: "command line".to_owned(), text: format!("{}: {value}", key.trim()) };
        match yaml::single_document(source)?.entries()? {
            [entry] => Ok(Self { text: text.to_owned(), entry: entry.clone() }),
            _ => Err(malformed()),
        }
    }

    pub(super) fn key(&self) -> &Node {
        &self.entry.key
    }

    /// `is_known` says whether a key may be added to the top of this document.
    pub(super) fn apply(&self, layer: &mut Layer, is_known: impl Fn(&str) -> bool) -> Result<bool> {
        let Entry { name, value, .. } = &self.entry;
        let mut is_placed = false;
        for entry in layer.entries().cloned().collect::<Vec<Entry>>() {
            if self.names(&entry.name) {
                is_placed = true;
                match self.beside_options(&entry.value) {
                    _ if value.is_null() => layer.remove(&entry.name),
                    Some(value) => layer.set(Entry { value, ..entry }),
                    None => layer.set(Entry { name: entry.name, ..self.entry.clone() }),
                }
            } else if !is_named_like_another(&entry.name) {
                layer.set(Entry { value: self.replaced_in(&entry.value, &mut is_placed), ..entry });
            }
        }
        let outer = name.split('.').next().unwrap_or(name).trim_end_matches(['+', '-']);
        if !is_placed && is_known(outer) {
            if !value.is_null() || outer != name {
                layer.apply(&self.entry)?;
            }
            is_placed = true;
        }
        Ok(is_placed)
    }

    /// `fs=xfs` leaves the options under `fs` alone. None if there are none to leave.
    fn beside_options(&self, old: &Node) -> Option<Node> {
        let Entry { name, value, .. } = &self.entry;
        let own = OWN_OPTIONS.iter().find(|it| it.0 == name && value.entries().is_err())?.1;
        let changed = |alternative: &Node| {
            let mut options = Layer::of(alternative).unwrap_or_default();
            options.set(Entry { name: own.to_owned(), ..self.entry.clone() });
            options.into_node(alternative)
        };
        let has_options = old.items().iter().any(|it| matches!(it.value, Value::Map(_)));
        has_options.then(|| old.with(Value::List(old.items().iter().map(changed).collect())))
    }

    fn names(&self, key: &str) -> bool {
        key == self.entry.name || alias_of(key) == Some(&self.entry.name)
    }

    fn replaced_in(&self, node: &Node, is_placed: &mut bool) -> Node {
        node.with(match &node.value {
            Value::List(items) => {
                Value::List(items.iter().map(|it| self.replaced_in(it, is_placed)).collect())
            }
            Value::Map(entries) => {
                let mut entries = entries.clone();
                for entry in entries.iter_mut().filter(|entry| self.names(&entry.name)) {
                    (entry.value, *is_placed) = (self.entry.value.clone(), true);
                }
                Value::Map(entries)
            }
            other => other.clone(),
        })
    }
}
