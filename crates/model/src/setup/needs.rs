//! The `need_*` filters: what a case asks of the machine and of the kernel.

use std::collections::BTreeMap;

use super::preparation::{Access, Hardware};
use crate::error::Result;
use crate::text::{format, units};
use crate::yaml::{Entry, Value};

pub const NEEDS: [&str; 5] =
    ["need_memory", "need_cpu", "need_node", "need_kconfig", "need_kernel_version"];

type Needs = BTreeMap<String, Vec<String>>;

/// A config option comes out as `NAME` or `NAME=VALUE`.
pub fn read_need(Entry { name, value, .. }: &Entry) -> Result<Vec<String>> {
    let mut needs = Vec::new();
    for item in value.items() {
        match (&**name, &item.value) {
            ("need_kconfig", Value::Map(options)) => {
                for Entry { name, value, .. } in options {
                    let name = name.trim_start_matches("CONFIG_");
                    needs.push(if value.is_null() {
                        name.to_owned()
                    } else {
                        format!("{name}={}", value.text()?)
                    });
                }
            }
            ("need_kconfig", _) => {
                needs.push(item.text()?.trim_start_matches("CONFIG_").to_owned())
            }
            ("need_memory", _) => {
                let expected = "a size such as 64G, or a percentage of 1G for each CPU";
                needs.push(item.string_if(|text| memory_of(text, 1).is_some(), expected)?);
            }
            ("need_kernel_version", _) => {
                let expected = "a version such as >= v6.1";
                needs.push(item.string_if(|text| bound_of(text).is_some(), expected)?);
            }
            _ => {
                let expected = "a number, or a negative one for at most";
                needs.push(item.string_if(|text| text.parse::<i32>().is_ok(), expected)?);
            }
        }
    }
    Ok(needs)
}

fn memory_of(need: &str, nr_cpu: u64) -> Option<u64> {
    match need.strip_suffix('%') {
        Some(share) => {
            Some((share.trim().parse::<f64>().ok()? / 100.0 * (nr_cpu << 30) as f64) as u64)
        }
        None => units::size(need).ok().filter(|&bytes| bytes >= 1 << 20),
    }
}

fn all<'a>(needs: &'a Needs, name: &str) -> impl Iterator<Item = &'a String> {
    needs.get(name).into_iter().flatten()
}

fn least(needs: &Needs, name: &str) -> u64 {
    all(needs, name).filter_map(|need| need.parse().ok()).max().unwrap_or(1)
}

pub fn cpus_needed(needs: &Needs) -> u64 {
    least(needs, "need_cpu")
}

pub fn nodes_needed(needs: &Needs) -> u64 {
    least(needs, "need_node")
}

pub fn unmet(needs: &Needs, hardware: &Hardware) -> Vec<String> {
    let mut unmet = Vec::new();
    for needed in all(needs, "need_memory").filter_map(|need| memory_of(need, hardware.nr_cpu)) {
        let has = hardware
            .memory
            .map_or_else(|| "states none".to_owned(), |it| format!("has {}", format::size(it)));
        if hardware.memory.is_none_or(|memory| memory < needed) {
            unmet.push(format!("`need_memory` is {}, and the machine {has}", format::size(needed)));
        }
    }
    for (name, has) in [("need_cpu", hardware.nr_cpu), ("need_node", hardware.nr_node)] {
        for needed in all(needs, name).filter_map(|need| need.parse::<i64>().ok()) {
            let limit = needed.unsigned_abs();
            let (bound, is_met) =
                if needed < 0 { ("at most", has <= limit) } else { ("at least", has >= limit) };
            if !is_met {
                unmet.push(format!("`{name}` is {bound} {limit}, and the machine has {has}"));
            }
        }
    }
    let unknowable = [("need_kconfig", Access::Host), ("need_kernel_version", Access::Scripts)];
    for (name, _) in
        unknowable.iter().filter(|it| it.1 == hardware.access && all(needs, it.0).next().is_some())
    {
        unmet.push(format!("`{name}` cannot be checked on this kind of machine"));
    }
    unmet
}

pub fn unmet_by_config(needs: &Needs, config: Option<&str>) -> Option<String> {
    all(needs, "need_kconfig").find_map(|need| {
        let Some(config) = config else {
            return Some(
                "it has a `need_kconfig`, and the kernel's config is not known".to_owned(),
            );
        };
        let (name, wanted) = need.split_once('=').unwrap_or((need, "m"));
        let has = config
            .lines()
            .find_map(|line| line.strip_prefix("CONFIG_")?.strip_prefix(name)?.strip_prefix('='));
        let has = has.unwrap_or("n").trim_matches('"');
        let as_flag = units::boolean(wanted).ok().filter(|_| wanted.parse::<u64>().is_err());
        let wanted = as_flag.map_or(wanted, |is_on| if is_on { "y" } else { "n" });
        let is_met = has == wanted || (has, wanted) == ("y", "m");
        (!is_met)
            .then(|| format!("`need_kconfig` has {need}, and the kernel has CONFIG_{name}={has}"))
    })
}

pub fn unmet_by_release(needs: &Needs, release: Option<&str>) -> Option<String> {
    all(needs, "need_kernel_version").find_map(|need| {
        let (operator, wanted) = bound_of(need)?;
        let order = release.and_then(version_of).map(|has| has.cmp(&wanted));
        let is_met = order
            .is_some_and(|order| operator.contains(['<', '=', '>'][(order as i8 + 1) as usize]));
        let release = release.unwrap_or("not known");
        (!is_met).then(|| format!("`need_kernel_version` is {need}, and the kernel is {release}"))
    })
}

fn bound_of(need: &str) -> Option<(&str, (u32, u32))> {
    let version = need.trim_start_matches(['<', '=', '>']);
    let operator = Some(&need[..need.len() - version.len()]).filter(|it| !it.is_empty());
    Some((operator.unwrap_or(">="), version_of(version)?))
}

/// Only the major and the minor number count.
fn version_of(text: &str) -> Option<(u32, u32)> {
    let mut numbers = text.trim().trim_start_matches('v').split(|c: char| !c.is_ascii_digit());
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}
