//! Which systems and benchmarks are compared, and against which base.

use std::collections::HashSet;

use slowhound_model::error::{Error, Result};
use slowhound_model::results::{Benchmark, Results, System};
use slowhound_model::text::{self, pattern, prose};

use super::options::Options;

/// Systems times benchmarks.
const MAX_FIGURES: usize = 100_000;

/// The machine and the variant of `Xeon: No Mitigations`.
pub fn parts_of(name: &str) -> Option<(&str, &str)> {
    let (machine, variant) =
        name.split_once(": ").or_else(|| name.split_once(':').filter(|it| !it.1.contains(':')))?;
    let parts = (machine.trim(), variant.trim());
    // A time of day has a colon too.
    let is_time = machine.ends_with(|c: char| c.is_ascii_digit())
        && variant.starts_with(|c: char| c.is_ascii_digit());
    (!parts.0.is_empty() && !parts.1.is_empty() && (name.contains(": ") || !is_time))
        .then_some(parts)
}

fn holds(name: &str, wanted: &str) -> bool {
    pattern::matches(&format!("*{}*", wanted.to_lowercase()), &name.to_lowercase())
}

fn unknown<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    let advice = text::shorten(&text::suggest(name, known), 600);
    Error::input(format!("there is no {kind} `{}`; {advice}", text::one_line(name)))
}

/// By the whole name, or else by the start of just one, in any case.
fn pick<'a>(wanted: &str, names: &[&'a str]) -> Option<&'a str> {
    let lower = wanted.trim().to_lowercase();
    let tests: [&dyn Fn(&str) -> bool; 3] =
        [&|name| name == wanted, &|name| name.to_lowercase() == lower, &|name| {
            !lower.is_empty() && name.to_lowercase().starts_with(&lower)
        }];
    tests.into_iter().find_map(|test| {
        let found: HashSet<&str> = names.iter().copied().filter(|name| test(name)).collect();
        found.iter().next().copied().filter(|_| found.len() == 1)
    })
}

fn system_named<'a>(wanted: &str, systems: &'a [System]) -> Option<&'a str> {
    let names: Vec<&str> = systems.iter().map(|it| &*it.name).collect();
    let is_built_from = |system: &&System| {
        text::is_hash(wanted) && system.commit.as_ref().is_some_and(|it| it.starts_with(wanted))
    };
    pick(wanted, &names).or_else(|| systems.iter().find(is_built_from).map(|it| &*it.name))
}

pub fn narrow(results: &mut Results, options: &Options) -> Result<()> {
    let Results { systems, benchmarks, .. } = results;
    for (wanted, cost) in &options.costs {
        let name = system_named(wanted, systems).map(str::to_owned);
        let is_meant = |system: &System| match &name {
            Some(name) => system.name == *name,
            None => parts_of(&system.name).is_some_and(|it| [it.0, it.1].contains(&&**wanted)),
        };
        if !systems.iter().any(is_meant) {
            return Err(unknown("system", wanted, systems.iter().map(|it| &*it.name)));
        }
        systems.iter_mut().filter(|it| is_meant(it)).for_each(|it| it.cost = Some(*cost));
    }
    let mut kept: HashSet<String> = HashSet::new();
    for wanted in &options.systems {
        let is_whole = systems.iter().any(|it| it.name == *wanted);
        let names = systems.iter().map(|it| &*it.name);
        let own =
            names.clone().filter(|it| if is_whole { it == wanted } else { holds(it, wanted) });
        let own: Vec<String> = own.map(str::to_owned).collect();
        if own.is_empty() {
            return Err(unknown("system", wanted, names));
        }
        kept.extend(own);
    }
    kept.extend(options.base.as_ref().and_then(|it| system_named(it, systems)).map(str::to_owned));
    systems.retain(|system| options.systems.is_empty() || kept.contains(&system.name));

    let has = |it: &Benchmark, wanted: &String| holds(&it.name, wanted) || holds(&it.suite, wanted);
    if let Some(idle) = options.only.iter().find(|own| !benchmarks.iter().any(|it| has(it, own))) {
        return Err(unknown("benchmark like", idle, benchmarks.iter().map(|it| &*it.name)));
    }
    benchmarks.retain(|it| {
        (options.only.is_empty() || options.only.iter().any(|wanted| has(it, wanted)))
            && !options.except.iter().any(|unwanted| has(it, unwanted))
    });
    match systems.len().saturating_mul(benchmarks.len()) {
        0 => Err(Error::input("no result is left to compare")),
        figures if figures > MAX_FIGURES => Err(Error::input(format!(
            "{} systems by {} benchmarks are more than the limit of {MAX_FIGURES} results",
            systems.len(),
            benchmarks.len()
        ))
        .hint("choose some with --system or --only")),
        _ => Ok(()),
    }
}

/// Each with its machine, if there are several, and with its base first.
pub fn groups_of(
    results: &Results,
    options: &Options,
    notes: &mut Vec<String>,
) -> Result<Vec<(Option<String>, Vec<System>)>> {
    let parts: Option<Vec<(&str, &str)>> =
        results.systems.iter().map(|it| parts_of(&it.name)).collect();
    let has_variants = |parts: &Vec<(&str, &str)>| {
        parts.iter().map(|it| it.0).collect::<HashSet<&str>>().len() < parts.len()
    };
    let parts = parts.filter(|parts| has_variants(parts) && !options.is_across_machines);
    let variant_of = |name: &'_ str| -> String {
        parts.as_ref().and(parts_of(name)).map_or(name, |it| it.1).to_owned()
    };
    let entries = results.benchmarks.iter().flat_map(|it| &it.entries);
    let measured: HashSet<&str> =
        entries.filter(|it| it.1.outcome.estimate(false).is_some()).map(|it| &**it.0).collect();
    let is_measured = |system: &System| measured.contains(&*system.name);
    let kernels: HashSet<&Option<String>> = results.systems.iter().map(|it| &it.commit).collect();
    let base = match &options.base {
        None if results.lacks_order && kernels.len() > 1 => {
            let names = Vec::from_iter(results.systems.iter().map(|it| &it.name));
            let error = Error::input(format!(
                "it is not known which is the oldest of {}",
                prose::some_of(&names, 6, "system")
            ));
            return Err(error.hint(
                "name the base with --base, or a checkout that has the commits with --repo",
            ));
        }
        None => results.systems.iter().find(|it| is_measured(it)).map(|it| variant_of(&it.name)),
        Some(wanted) => {
            let variants: Vec<&str> = parts.iter().flatten().map(|it| it.1).collect();
            let named = || system_named(wanted, &results.systems).map(variant_of);
            let found = pick(wanted, &variants).map(str::to_owned).or_else(named);
            let names = results.systems.iter().map(|it| &*it.name);
            Some(found.ok_or_else(|| unknown("single system", wanted, names))?)
        }
    };

    let mut groups: Vec<(Option<String>, Vec<System>)> = Vec::new();
    for (place, system) in results.systems.iter().enumerate() {
        let machine = parts.as_ref().map(|parts| parts[place].0.to_owned());
        match groups.iter_mut().rfind(|group| group.0 == machine) {
            Some(group) => group.1.push(system.clone()),
            None => groups.push((machine, vec![system.clone()])),
        }
    }
    for (machine, systems) in &mut groups {
        let named = systems.iter().position(|it| Some(variant_of(&it.name)) == base);
        let named = named.filter(|&it| options.base.is_some() || is_measured(&systems[it]));
        let place = named.or_else(|| systems.iter().position(is_measured)).unwrap_or(0);
        systems[..=place].rotate_right(1);
        if let (Some(machine), Some(base), None, 2..) = (&machine, &base, named, systems.len()) {
            notes.push(format!("{machine} has no {base}, so its base is {}.", systems[0].name));
        }
        if let [only] = &systems[..] {
            notes.push(format!("{} has no other system to be compared with.", only.name));
        }
        let idle = systems.iter().filter(|it| !is_measured(it));
        notes.extend(idle.map(|it| format!("{} has no measured result.", it.name)));
    }
    Ok(groups)
}
