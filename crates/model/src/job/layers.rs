//! Lays one document's keys over another's, as LKP does.

use std::collections::HashMap;

use crate::error::Result;
use crate::yaml::{Entry, Node, Value};

/// These gather their values instead of taking the last.
const GATHERING: [&str; 4] = ["need_kconfig", "need_kernel_version", "mail_to", "mail_cc"];

/// A cluster's roles. On one machine, both are played.
const ROLES: [&str; 2] = ["if role server", "if role client"];

/// Keys in order. One that is set again keeps its place.
#[derive(Clone, Default)]
pub struct Layer {
    entries: Vec<Option<Entry>>,
    places: HashMap<String, usize>,
}

impl Layer {
    /// Of a map below the top, where a dot is part of a name.
    pub fn of(node: &Node) -> Result<Self> {
        let mut layer = Self::default();
        node.entries()?.iter().for_each(|entry| layer.set(entry.clone()));
        Ok(layer)
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().flatten()
    }

    pub fn get(&self, name: &str) -> Option<&Entry> {
        self.entries[*self.places.get(name)?].as_ref()
    }

    pub fn set(&mut self, entry: Entry) {
        match self.places.get(&entry.name) {
            Some(&place) => self.entries[place] = Some(entry),
            None => {
                self.places.insert(entry.name.clone(), self.entries.len());
                self.entries.push(Some(entry));
            }
        }
    }

    pub fn remove(&mut self, name: &str) {
        if let Some(place) = self.places.remove(name) {
            self.entries[place] = None;
        }
    }

    /// `a.b` reaches into `a`, `a+` adds to it, and `a-` takes from it.
    pub fn apply(&mut self, entry: &Entry) -> Result<()> {
        let Some((outer, inner)) = entry.name.split_once('.') else { return self.change(entry) };
        let inner = Entry { name: inner.to_owned(), ..entry.clone() };
        let old =
            self.get(outer).map_or_else(|| entry.key.with(Value::Null), |it| it.value.clone());
        let value = match &old.value {
            Value::List(items) => old.with(Value::List(
                items.iter().map(|it| changed(it, &inner)).collect::<Result<_>>()?,
            )),
            _ => changed(&old, &inner)?,
        };
        self.set(Entry { name: outer.to_owned(), key: entry.key.clone(), value });
        Ok(())
    }

    fn change(&mut self, entry: &Entry) -> Result<()> {
        let name = entry.name.trim_end_matches(['+', '-']);
        let old = self.get(name).map(|old| &old.value).filter(|old| !old.is_null());
        let is_added = entry.name.ends_with('+') || GATHERING.contains(&name);
        let value = match old {
            _ if entry.name.ends_with('-') && entry.value.is_null() => None,
            Some(old) if entry.name.ends_with('-') => Some(without(old, &entry.value)?),
            None if entry.name.ends_with('-') => return Ok(()),
            Some(old) if is_added => Some(joined(old, &entry.value)?),
            _ => Some(entry.value.clone()),
        };
        match value {
            Some(value) => self.set(Entry { name: name.to_owned(), key: entry.key.clone(), value }),
            None => self.remove(name),
        }
        Ok(())
    }

    /// With the keys of each role in its place.
    pub fn without_roles(&self) -> Result<Self> {
        let mut flat = Self::default();
        for entry in self.entries() {
            match ROLES.contains(&&*entry.name) {
                true => entry.value.entries()?.iter().for_each(|inner| flat.set(inner.clone())),
                false => flat.set(entry.clone()),
            }
        }
        Ok(flat)
    }

    pub fn into_node(self, at: &Node) -> Node {
        at.with(Value::Map(self.entries.into_iter().flatten().collect()))
    }
}

fn changed(map: &Node, inner: &Entry) -> Result<Node> {
    if matches!(map.value, Value::Scalar(_)) {
        let problem = format!("this reaches into the value at {}, which has no keys", map.place());
        return Err(inner.key.error(problem));
    }
    let mut layer = Layer::of(map)?;
    layer.change(inner)?;
    Ok(layer.into_node(map))
}

fn joined(old: &Node, more: &Node) -> Result<Node> {
    if let (Value::Map(_), Value::Map(entries)) = (&old.value, &more.value) {
        let mut layer = Layer::of(old)?;
        entries.iter().for_each(|entry| layer.set(entry.clone()));
        return Ok(layer.into_node(old));
    }
    // What stands twice gives the same cases twice, and those are dropped.
    Ok(old.with(Value::List([old.items(), more.items()].concat())))
}

fn without(old: &Node, members: &Node) -> Result<Node> {
    let names = members.items().iter().map(Node::text).collect::<Result<Vec<&str>>>()?;
    Ok(old.with(match &old.value {
        Value::Map(entries) => {
            Value::Map(entries.iter().filter(|it| !names.contains(&&*it.name)).cloned().collect())
        }
        _ => {
            let is_kept = |item: &&Node| !item.text().is_ok_and(|text| names.contains(&text));
            Value::List(old.items().iter().filter(is_kept).cloned().collect())
        }
    }))
}
