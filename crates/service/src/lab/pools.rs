//! `pools:`, the machines that may do each other's work.

use std::collections::{BTreeMap, BTreeSet};

use slowhound_model::error::Result;
use slowhound_model::yaml::Node;

use super::search_path::is_name;

#[derive(Default)]
pub struct Pools(BTreeMap<String, Vec<String>>);

impl Pools {
    pub(super) fn read(node: &Node, machines: &BTreeSet<String>) -> Result<Self> {
        let (mut pools, mut pooled) = (BTreeMap::new(), BTreeSet::new());
        for entry in node.entries()? {
            let name = &entry.name;
            if !is_name(name) || machines.contains(name) || pools.contains_key(name) {
                let problem =
                    "expected a name of letters, digits and ._- that no machine or other pool has";
                return Err(entry.key.error(problem));
            }
            let member = |node: &Node| match node.string()? {
                name if !machines.contains(&name) => Err(node.unknown("machine", &name, machines)),
                name if !pooled.insert(name.clone()) => {
                    Err(node.error(format!("{name} is in a pool already")))
                }
                name => Ok(name),
            };
            let members: Vec<String> =
                entry.value.items().iter().map(member).collect::<Result<_>>()?;
            if members.is_empty() {
                return Err(entry.key.error(format!("the pool {name} has no machine")));
            }
            pools.insert(name.clone(), members);
        }
        Ok(Self(pools))
    }

    pub fn named(&self, pool: &str) -> Option<&[String]> {
        self.0.get(pool).map(Vec::as_slice)
    }

    /// With each pool's machines in its place.
    pub fn spelt_out<'a>(&'a self, names: &'a [String]) -> Vec<&'a String> {
        names
            .iter()
            .flat_map(|name| self.named(name).unwrap_or(std::slice::from_ref(name)))
            .collect()
    }

    pub fn name_for(&self, machine: &str) -> Option<&String> {
        self.0.iter().find(|(_, members)| members.iter().any(|it| it == machine)).map(|it| it.0)
    }

    /// The others in its pool, starting after it, so that each machine turns to different ones first.
    pub fn mates_of<'a>(&'a self, machine: &str) -> impl Iterator<Item = &'a String> + use<'a> {
        let around = |members: &'a Vec<String>| {
            let place = members.iter().position(|it| it == machine)?;
            Some(members[place + 1..].iter().chain(&members[..place]))
        };
        self.0.values().find_map(around).into_iter().flatten()
    }

    pub fn are_alike(&self, one: &str, other: &str) -> bool {
        one == other || self.mates_of(one).any(|mate| mate == other)
    }
}
