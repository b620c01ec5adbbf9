//! The layouts of a kernel's structures, from its debug information.
//!
//! A submitted build may have left any numbers and any cycles here.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// What is no larger is one thing to a reader, as a spinlock or an `atomic_t` is.
const WORD_BYTES: u64 = 8;

const MAX_DEPTH: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Types {
    /// By C's name, such as `struct file` or `atomic_t`. The type of a member `b` of `struct a` that
    /// has no name of its own is `struct a.b`.
    pub structures: BTreeMap<String, Structure>,
    pub typedefs: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Structure {
    pub size: u32,
    /// Those of an anonymous member stand in its place.
    pub members: Vec<Member>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub offset: u32,
    pub size: u32,
    pub kind: MemberKind,
}

/// Each with the name of its structure.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum MemberKind {
    Scalar,
    Bits,
    Embedded(String),
    Pointer(String),
    Array(Box<Self>),
}

/// A member, or a member of one, as in `mmap_lock.count`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Field {
    pub path: String,
    pub offset: u64,
    pub size: u64,
}

impl Member {
    fn embedded(&self) -> Option<&str> {
        match &self.kind {
            MemberKind::Embedded(name) => Some(name),
            _ => None,
        }
    }
}

impl Types {
    /// The structure's own name, for that or for a typedef's.
    pub fn find(&self, name: &str) -> Option<&str> {
        let name = self.typedefs.get(name).map_or(name, String::as_str);
        Some(self.structures.get_key_value(name)?.0)
    }

    pub fn size_of(&self, structure: &str) -> u64 {
        self.structures.get(structure).map_or(0, |it| it.size.into())
    }

    fn members_of(&self, structure: &str) -> &[Member] {
        self.structures.get(structure).map_or(&[], |it| &it.members)
    }

    pub fn member(&self, structure: &str, name: &str) -> Option<&Member> {
        self.members_of(structure).iter().find(|it| it.name == name)
    }

    /// The offset of the first `inner` that `outer` is or has in it.
    pub fn embedding(&self, outer: &str, inner: &str) -> Option<u64> {
        let (mut pending, mut seen) = (vec![(outer, 0)], BTreeSet::new());
        while let Some((name, offset)) = pending.pop() {
            if name == inner {
                return Some(offset);
            } else if seen.insert(name) {
                let members = self.members_of(name).iter().rev();
                pending.extend(
                    members.filter_map(|it| Some((it.embedded()?, offset + u64::from(it.offset)))),
                );
            }
        }
        None
    }

    /// Of a union's members, it is one that `is_preferred`.
    pub fn field_at(
        &self,
        structure: &str,
        offset: u64,
        is_preferred: impl Fn(&str) -> bool,
    ) -> Option<Field> {
        let (mut names, mut start, mut size, mut within) = (Vec::new(), 0, 0, Some(structure));
        while let Some(structure) = within.take().filter(|_| names.len() < MAX_DEPTH) {
            let covers = |it: &&Member| {
                (offset - start).checked_sub(it.offset.into()).is_some_and(|n| n < it.size.into())
            };
            let covering = self.members_of(structure).iter().filter(covers);
            let Some(member) = covering.min_by_key(|it| !is_preferred(&it.name)) else { break };
            names.push(&*member.name);
            (start, size) = (start + u64::from(member.offset), member.size.into());
            within = member.embedded().filter(|_| size > WORD_BYTES);
        }
        (!names.is_empty()).then(|| Field { path: names.join("."), offset: start, size })
    }

    pub fn offset_of(&self, structure: &str, path: &str) -> Option<u64> {
        let step = |(within, offset): (Option<&str>, u64), name| {
            let member = self.member(within?, name)?;
            Some((member.embedded(), offset + u64::from(member.offset)))
        };
        Some(path.split('.').try_fold((Some(structure), 0), step)?.1)
    }
}
