//! A map's keys with their meanings. The reader and the reference share it, so they cannot differ.

use super::Node;
use super::fields::Fields;
use crate::error::Result;

/// Its texts are Markdown, with links as from a page of `docs/`.
pub struct Block {
    pub title: &'static str,
    pub about: &'static str,
    pub keys: &'static [Key],
}

pub struct Key {
    pub name: &'static str,
    pub default: &'static str,
    pub meaning: &'static str,
}

pub const fn key(name: &'static str, default: &'static str, meaning: &'static str) -> Key {
    Key { name, default, meaning }
}

impl Block {
    pub fn names_in(blocks: &[&Self]) -> Vec<&'static str> {
        blocks.iter().flat_map(|block| block.keys).map(|key| key.name).collect()
    }

    pub fn fields_of<'a>(&self, node: &'a Node) -> Result<Fields<'a>> {
        Fields::of(node, &Self::names_in(&[self]))
    }
}
