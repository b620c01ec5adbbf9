//! Several sources as one.

use std::collections::{BTreeMap, HashSet};

use super::{Benchmark, Builder, Entry, Measurement, Results, System};

/// Each part comes with the name of its source. Systems of one name are one system, unless their
/// facts or their results disagree: pooling those would hide the very difference that is sought.
pub fn merged(mut parts: Vec<(String, Results)>) -> Results {
    if let [(_, only)] = &mut parts[..] {
        return std::mem::take(only);
    }
    let mut all = Builder::default();
    all.results.lacks_order = parts.first().is_some_and(|it| it.1.lacks_order);
    for (source, part) in parts {
        let mut names: BTreeMap<String, String> = BTreeMap::new();
        let disputed = disputed_in(&all, &part);
        for System { name, commit, cost, facts, checkout } in part.systems {
            let known = all.has_system(&name).then(|| all.system(&name));
            let differs = |known: &mut System| {
                disputed.contains(&name)
                    || facts
                        .iter()
                        .any(|(key, own)| known.facts.get(key).is_some_and(|it| it != own))
            };
            let mut own = name.clone();
            if known.is_some_and(differs) {
                own = format!("{name} ({})", source.replace(':', " "));
                while all.has_system(&own) {
                    own.push('\'');
                }
                all.results.notes.push(format!(
                    "{source} has another system named {name}. It is shown as {own}."
                ));
            }
            let system = all.system(&own);
            system.facts.extend(facts);
            system.checkout = system.checkout.take().or(checkout);
            (system.commit, system.cost) = (system.commit.take().or(commit), system.cost.or(cost));
            names.insert(name, own);
        }
        for mut benchmark in part.benchmarks {
            let entries = std::mem::take(&mut benchmark.entries);
            let known = &mut all.comparable(benchmark).entries;
            for (system, entry) in entries {
                let system = names.get(&system).cloned().unwrap_or(system);
                if known.get(&system).is_none_or(|old| !holds(old, &entry)) {
                    known.insert(system, entry);
                }
            }
        }
        all.results.notes.extend(part.notes);
    }
    all.results
}

/// The systems for which the part has other results than those known.
fn disputed_in(all: &Builder, part: &Results) -> HashSet<String> {
    let mut disputed = HashSet::new();
    for Benchmark { name, unit, entries, .. } in &part.benchmarks {
        let Some(known) = all.find(name, unit) else { continue };
        let differs = |(system, new): &(&String, &Entry)| {
            known.entries.get(*system).is_some_and(|old| !holds(old, new) && !holds(new, old))
        };
        disputed.extend(entries.iter().filter(differs).map(|it| it.0.clone()));
    }
    disputed
}

/// Whether the one is the other, or the other after more runs or another try.
fn holds(one: &Entry, other: &Entry) -> bool {
    match (&one.outcome, &other.outcome) {
        (Measurement::Runs { runs: longer }, Measurement::Runs { runs })
            if longer.starts_with(runs) =>
        {
            true
        }
        (_, Measurement::Failed { .. }) => true,
        (one, other) => one.sorted() == other.sorted(),
    }
}
