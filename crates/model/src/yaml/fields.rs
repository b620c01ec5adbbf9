//! A map with a fixed set of keys.

use super::node::{Entry, Node};
use crate::error::Result;
use crate::text::units;

pub struct Fields<'a> {
    node: &'a Node,
}

impl<'a> Fields<'a> {
    /// Refuses a key that is not `known`, or that stands twice.
    pub fn of(node: &'a Node, known: &[&str]) -> Result<Self> {
        let entries = node.entries()?;
        for (index, Entry { name, key, .. }) in entries.iter().enumerate() {
            if !known.contains(&name.as_str()) {
                return Err(key.unknown("key", name, known));
            }
            if let Some(first) = entries[..index].iter().find(|entry| entry.name == *name) {
                let line = first.key.line;
                return Err(key.error(format!("`{name}` is already set on line {line}")));
            }
        }
        Ok(Self { node })
    }

    /// A key without a value counts as absent.
    pub fn get(&self, name: &str) -> Option<&'a Node> {
        self.node.get(name)
    }

    pub fn required(&self, name: &str) -> Result<&'a Node> {
        self.get(name).ok_or_else(|| self.node.error(format!("`{name}` is missing")))
    }

    pub fn optional<T>(
        &self,
        name: &str,
        read: impl FnOnce(&'a Node) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(name).map(read).transpose()
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        self.optional(name, |node| node.parse(units::boolean))
    }

    pub fn list<T>(
        &self,
        name: &str,
        read: impl FnMut(&'a Node) -> Result<T>,
    ) -> Result<Option<Vec<T>>> {
        self.optional(name, |list| list.items().iter().map(read).collect())
    }
}
