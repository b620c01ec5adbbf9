//! From a job file to its cases, in LKP's order.

use std::collections::{BTreeMap, BTreeSet};

use super::Case;
use crate::error::{Error, Result};
use crate::suite::{Param, Params, SUITES, Suite};
use crate::yaml::{self, Entry, Node, Source, Value};

const MAX_CASES: usize = 10_000;

/// Keys that describe a job and change nothing in how it runs.
const HEADER_KEYS: [&str; 3] = ["suite", "testcase", "category"];

/// LKP keys that set up or filter the machine. Running without them would measure something else.
const UNSUPPORTED_KEYS: [&str; 17] = [
    "disk",
    "md",
    "fs",
    "fs2",
    "mount_option",
    "swap",
    "transparent_hugepage",
    "cpufreq_governor",
    "boot_params",
    "kernel_cmdline",
    "cgroup2",
    "cluster",
    "need_memory",
    "need_cpu",
    "need_kconfig",
    "set_nic_irq_affinity",
    "disable_latency_stats",
];

/// The first document is a job, and so is each later one laid over the first.
pub fn expand(source: Source) -> Result<Vec<Case>> {
    let documents = yaml::documents(source)?;
    let several = documents.len() > 1;
    let mut cases = Cases::default();
    let mut first_problem = None;
    for (index, document) in documents.iter().enumerate() {
        let entries = last_wins(documents[0].entries()?.iter().chain(document.entries()?));
        match expand_document(document, &entries, &mut cases) {
            Ok(()) => {}
            // The first of several often only holds what the others share.
            Err(Problem::Incomplete(error)) if several && (index == 0 || document.is_null()) => {
                first_problem.get_or_insert(error);
            }
            Err(Problem::Incomplete(error) | Problem::Wrong(error)) => return Err(error),
        }
    }
    match first_problem {
        Some(error) if cases.in_order.is_empty() => Err(error),
        _ => Ok(cases.in_order),
    }
}

enum Problem {
    Incomplete(Error),
    Wrong(Error),
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::Wrong(error)
    }
}

#[derive(Default)]
struct Cases {
    in_order: Vec<Case>,
    seen: BTreeSet<(String, Params)>,
    uses_of_name: BTreeMap<String, usize>,
    /// Duplicates count too, so that no job can keep us busy.
    offered: usize,
}

impl Cases {
    fn add(&mut self, mut case: Case) {
        if !self.seen.insert((case.suite.clone(), case.params.clone())) {
            return;
        }
        // A name leaves out the keys, so two cases can come to the same one.
        let uses = self.uses_of_name.entry(case.name.clone()).or_default();
        *uses += 1;
        if *uses > 1 {
            case.name += &format!("~{uses}");
        }
        self.in_order.push(case);
    }
}

/// A repeated key keeps its first place and takes its last value.
fn last_wins<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Vec<&'a Entry> {
    let (mut kept, mut places) = (Vec::new(), BTreeMap::new());
    for entry in entries {
        let place = *places.entry(&entry.name).or_insert(kept.len());
        match kept.get_mut(place) {
            Some(earlier) => *earlier = entry,
            None => kept.push(entry),
        }
    }
    kept
}

fn param_of(suite: &Suite, name: &str) -> Option<&'static Param> {
    suite.params.iter().find(|param| param.0 == name)
}

fn expand_document(
    document: &Node,
    entries: &[&Entry],
    cases: &mut Cases,
) -> std::result::Result<(), Problem> {
    let suites = suites_of(entries);
    for entry in entries {
        check_key(entry, &suites)?;
    }
    if suites.is_empty() {
        let names: Vec<&str> = SUITES.iter().map(|suite| suite.name).collect();
        let problem = format!("this job names no suite; add one of: {}", names.join(", "));
        return Err(Problem::Incomplete(document.error(problem)));
    }
    for (suite, named_at) in suites {
        let mut combinations = vec![Params::default()];
        for entry in entries {
            let choices = if suite.keys.contains(&&*entry.name) {
                choices_of_program(suite, entry)?
            } else if let Some(param) = param_of(suite, &entry.name) {
                choices_of_axis(param, entry)?
            } else {
                continue;
            };
            combinations = cross(&combinations, &choices, entry)?;
        }
        cases.offered += combinations.len();
        if cases.offered > MAX_CASES {
            return Err(too_many(named_at).into());
        }
        for params in combinations {
            (suite.invocations)(&params, 1)
                .map_err(|problem| Problem::Incomplete(named_at.error(problem)))?;
            cases.add(Case::new(suite.name, params));
        }
    }
    Ok(())
}

/// The suites whose keys are present, or failing that, the one that the header names.
fn suites_of<'a>(entries: &[&'a Entry]) -> Vec<(&'static Suite, &'a Node)> {
    let mut suites: Vec<(&Suite, &Node)> = Vec::new();
    for entry in entries {
        let suite = SUITES.iter().find(|suite| suite.keys.contains(&&*entry.name));
        if let Some(suite) = suite.filter(|suite| suites.iter().all(|s| s.0.name != suite.name)) {
            suites.push((suite, &entry.key));
        }
    }
    if suites.is_empty() {
        suites.extend(entries.iter().find_map(|entry| {
            let name = entry.value.text().ok().filter(|_| HEADER_KEYS.contains(&&*entry.name))?;
            let suite = SUITES.iter().find(|suite| suite.name == name)?;
            Some((*suite, &entry.value))
        }));
    }
    suites
}

fn check_key(entry: &Entry, suites: &[(&Suite, &Node)]) -> Result<()> {
    let Entry { name, key, .. } = entry;
    let mut valid = HEADER_KEYS.to_vec();
    valid.extend(SUITES.iter().flat_map(|suite| suite.keys));
    let in_scope =
        |suite: &&&Suite| suites.is_empty() || suites.iter().any(|s| s.0.name == suite.name);
    let params = SUITES.iter().filter(in_scope).flat_map(|suite| suite.params);
    valid.extend(params.map(|param| param.0));
    if valid.contains(&name.as_str()) {
        Ok(())
    } else if UNSUPPORTED_KEYS.contains(&name.as_str()) {
        Err(key.error(format!(
            "slowhound cannot honour LKP's key `{name}`, and will not run the job without it"
        )))
    } else {
        Err(key.unknown("key", name, valid))
    }
}

/// A program's value is a map of parameters, or a list of such maps as alternatives.
fn choices_of_program(suite: &Suite, program: &Entry) -> Result<Vec<Params>> {
    let mut choices = Vec::new();
    for alternative in program.value.items() {
        let mut combinations = vec![Params::default()];
        for entry in last_wins(alternative.entries()?) {
            let param = param_of(suite, &entry.name).ok_or_else(|| {
                let what = format!("{} parameter", suite.name);
                entry.key.unknown(&what, &entry.name, suite.params.iter().map(|param| param.0))
            })?;
            combinations = cross(&combinations, &choices_of_axis(param, entry)?, entry)?;
        }
        choices.append(&mut combinations);
        if choices.len() > MAX_CASES {
            return Err(too_many(&program.key));
        }
    }
    if choices.is_empty() {
        choices.push(Params::default());
    }
    Ok(choices)
}

fn choices_of_axis(&Param(name, kind): &Param, entry: &Entry) -> Result<Vec<Params>> {
    let choice = |node: &Node| {
        if node.is_null() {
            return Ok(Params::default());
        }
        kind.check(name, node)?;
        Ok(Params([(name.to_owned(), node.string()?)].into()))
    };
    match &entry.value.value {
        Value::List(items) if items.is_empty() => {
            Err(entry.key.error(format!("`{name}` is an empty list, which leaves no cases")))
        }
        Value::List(items) => items.iter().map(choice).collect(),
        _ => Ok(vec![choice(&entry.value)?]),
    }
}

/// Earlier keys change slowest.
fn cross(earlier: &[Params], later: &[Params], at: &Entry) -> Result<Vec<Params>> {
    if earlier.len().saturating_mul(later.len()) > MAX_CASES {
        return Err(too_many(&at.key));
    }
    let mut product = Vec::new();
    for (first, second) in earlier.iter().flat_map(|a| later.iter().map(move |b| (a, b))) {
        if let Some(name) = second.0.keys().find(|name| first.0.contains_key(*name)) {
            let problem = format!("`{name}` is set both at the top and under its suite");
            return Err(at.key.error(problem));
        }
        product.push(Params(first.0.clone().into_iter().chain(second.0.clone()).collect()));
    }
    Ok(product)
}

fn too_many(at: &Node) -> Error {
    at.error(format!("the job expands to over {MAX_CASES} cases"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(text: &str) -> Result<Vec<String>> {
        let (name, text) = ("job.yaml".into(), text.into());
        Ok(expand(Source { name, text })?.into_iter().map(|case| case.name).collect())
    }

    fn problem(text: &str) -> String {
        names(text).unwrap_err().message.lines().next().unwrap().to_owned()
    }

    #[test]
    fn the_first_list_changes_slowest_and_names_follow_key_order() {
        let job = "nr_threads: [100%, 1]\niterations: 8\nhackbench:\n  ipc: [pipe, socket]\n";
        let expected = ["pipe-8-100%", "socket-8-100%", "pipe-8-1", "socket-8-1"];
        assert_eq!(names(job).unwrap(), expected.map(|name| format!("hackbench-{name}")));
    }

    #[test]
    fn later_documents_are_laid_over_the_first_and_do_not_accumulate() {
        let job = "suite: micro\nnr_task: 1\n---\nnr_task: 2\nmicro: {test: brk}\n\
                   ---\nmicro: {test: [fork, fork]}\n";
        assert_eq!(names(job).unwrap(), ["micro-2-brk", "micro-1-fork"]);
    }

    #[test]
    fn a_list_of_maps_gives_alternatives_and_clashing_names_are_told_apart() {
        let job = "hackbench:\n- {fds: 5}\n- {loops: 5}\n";
        assert_eq!(names(job).unwrap(), ["hackbench-5", "hackbench-5~2"]);
    }

    #[test]
    fn mistakes_are_shown_at_their_line_with_the_nearest_name() {
        let cases = [
            ("hackbnch:\n", "job.yaml:1:1: unknown key `hackbnch`; did you mean `hackbench`?"),
            (
                "hackbench:\n  lops: 5\n",
                "job.yaml:2:3: unknown hackbench parameter `lops`; did you mean `loops`?",
            ),
            ("micro:\n  test: [pip]\n", "job.yaml:2:10: unknown test `pip`; did you mean `pipe`?"),
            ("fio:\n", "job.yaml:1:1: fio needs a `test_size`"),
            ("suite: fio\n---\nrw: read\n", "job.yaml:1:8: fio needs a `test_size`"),
        ];
        for (job, expected) in cases {
            assert_eq!(problem(job), expected);
        }
    }

    #[test]
    fn what_cannot_be_honoured_is_refused() {
        assert!(problem("fs: xfs\nhackbench:\n").contains("cannot honour LKP's key `fs`"));
        assert!(problem("stress-ng: {test: $(reboot)}").contains("expected a name"));
        assert!(problem("will-it-scale: {test: ../../bin/sh}").contains("expected a name"));
        assert!(problem("").contains("names no suite"));
    }

    #[test]
    fn a_huge_matrix_is_refused() {
        let axis = format!("{:?}", (1..200).collect::<Vec<_>>());
        let job = format!("hackbench:\n  fds: {axis}\n  loops: {axis}\n  iterations: {axis}\n");
        assert!(problem(&job).contains("over 10000 cases"));
    }
}
