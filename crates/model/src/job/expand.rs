//! From a job file to its cases, in LKP's order.

use std::collections::{BTreeMap, BTreeSet};

use super::include::{self, Finder};
use super::keys::{self, HEADERS, PASSED_OVER, alias_of};
use super::layers::Layer;
use super::matrix::{self, Choices, MAX_BYTES, MAX_CASES};
use super::overrides::Override;
use super::{Case, Job};
use crate::error::{Error, Result};
use crate::setup::{self, Key};
use crate::suite::{Catalog, Suite};
use crate::text;
use crate::yaml::{Entry, Node, Source};

/// The first document is a job, and so is each later one laid over the first.
pub fn expand(
    source: Source,
    finder: Finder,
    catalog: &Catalog,
    overrides: &[Override],
) -> Result<Job> {
    let documents = include::documents(source, finder)?;
    let mut first = Layer::default();
    documents[0].entries.iter().try_for_each(|entry| first.apply(entry))?;
    let layer_of = |index: usize| {
        let mut layer = first.clone();
        let own = if index > 0 { &documents[index].entries[..] } else { &[] };
        for entry in own {
            // A later document's value replaces the first's under either name.
            let is_only_in_first =
                |alias: &&str| first.get(alias).is_some() && own.iter().all(|it| it.name != *alias);
            let name = alias_of(&entry.name)
                .filter(|_| first.get(&entry.name).is_none())
                .filter(is_only_in_first);
            layer
                .apply(&Entry { name: name.unwrap_or(&entry.name).to_owned(), ..entry.clone() })?;
        }
        layer.without_roles()
    };
    let setup_keys = setup::keys();
    let mut expansion =
        Expansion { catalog, setup_keys, suites: Vec::new(), cases: Cases::default() };
    let mut size = 0;
    for (index, document) in documents.iter().enumerate() {
        let layer = layer_of(index)?;
        size += layer.entries().map(|entry| entry.value.size()).sum::<usize>();
        if size > MAX_VALUES {
            let problem = format!("the job's documents hold over {MAX_VALUES} values");
            return Err(document.start.error(problem));
        }
        expansion.suites.extend(keyed_suites(catalog, &layer).into_iter().map(|it| it.0));
    }
    let has_keyed_suite = !expansion.suites.is_empty();

    let (mut notes, mut first_problem, mut placed) =
        (BTreeSet::new(), None, vec![false; overrides.len()]);
    for (index, document) in documents.iter().enumerate() {
        let mut layer = layer_of(index)?;
        if !has_keyed_suite {
            expansion.suites = Vec::from_iter(suite_of_header(catalog, &layer).map(|it| it.0));
        }
        notes.extend(expansion.drop_books(&mut layer));
        for (change, is_placed) in overrides.iter().zip(&mut placed) {
            *is_placed |= change.apply(&mut layer, |name| expansion.knows(name))?;
        }
        let suites = match has_keyed_suite {
            true => keyed_suites(catalog, &layer),
            false => Vec::from_iter(suite_of_header(catalog, &layer)),
        };
        if let Some(error) = expansion.missing_suite(&layer) {
            return Err(error);
        } else if let Some(entry) = layer.entries().find(|entry| !expansion.knows(&entry.name)) {
            return Err(expansion.unknown(&entry.key, &entry.name));
        }
        for entry in layer.entries().filter(|entry| PASSED_OVER.contains(&&*entry.name)) {
            notes.insert(format!("`{}` is passed over: it changes no result", entry.name));
        }
        // The first of several often only holds what the others share.
        let may_be_incomplete = documents.len() > 1 && (index == 0 || document.entries.is_empty());
        match expansion.add(&layer, &suites, &document.start)? {
            Some(problem) if may_be_incomplete => drop(first_problem.get_or_insert(problem)),
            Some(problem) => return Err(problem),
            None => {}
        }
    }
    if let Some((change, _)) = overrides.iter().zip(placed).find(|it| !it.1) {
        return Err(expansion.unknown(change.key(), change.key().text()?));
    }
    match first_problem {
        Some(problem) if expansion.cases.in_order.is_empty() => Err(problem),
        _ => Ok(Job { cases: expansion.cases.in_order, notes: notes.into_iter().collect() }),
    }
}

/// So ends the error for a file that is only meant to be included.
pub const NO_SUITE: &str = "this job names no suite";

/// Counts the first document once for each that is laid over it.
const MAX_VALUES: usize = 1_000_000;

struct Expansion<'a> {
    catalog: &'a Catalog,
    setup_keys: Vec<Key>,
    /// Of all the documents.
    suites: Vec<&'a Suite>,
    cases: Cases,
}

#[derive(Default)]
struct Cases {
    in_order: Vec<Case>,
    seen: BTreeSet<Case>,
    uses_of_name: BTreeMap<String, usize>,
    /// Duplicates count too, so that no job can keep us busy.
    offered: usize,
    offered_bytes: usize,
}

impl Cases {
    fn add(&mut self, mut case: Case) {
        if !self.seen.insert(Case { obstacles: Vec::new(), ..case.clone() }) {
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

impl Expansion<'_> {
    fn names(&self) -> impl Iterator<Item = &str> {
        let suites = self.catalog.all().iter();
        let in_scope = |suite: &&Suite| {
            self.suites.is_empty() || self.suites.iter().any(|it| it.name == suite.name)
        };
        let params = suites.clone().filter(in_scope).flat_map(|it| &it.params).map(|it| &*it.name);
        let of_setup = self.setup_keys.iter().flat_map(|key| key.option_names().chain([key.name]));
        let fixed: Vec<&str> = of_setup.chain(HEADERS).chain(setup::NEEDS).collect();
        let of_suites = suites.flat_map(|suite| &suite.keys).map(String::as_str);
        params.chain(of_suites).chain(fixed)
    }

    fn knows(&self, name: &str) -> bool {
        self.names().any(|known| known == name || Some(known) == alias_of(name))
            || PASSED_OVER.contains(&name)
            || keys::is_unsupported(name)
            || setup::option_at_top(&self.setup_keys, name).is_some()
    }

    /// Of a job that LKP has split. The lab has its own machines and kernels. Returns a note.
    fn drop_books(&self, layer: &mut Layer) -> Option<String> {
        let is_param = |name: &str| self.suites.iter().any(|suite| suite.param(name).is_some());
        let books =
            layer.entries().filter(|it| keys::is_of_a_split_job(&it.name) && !is_param(&it.name));
        let books = Vec::from_iter(books.filter(|_| layer.get(keys::ORIGIN).is_some()).cloned());
        for entry in &books {
            layer.remove(&entry.name);
        }
        let names =
            Vec::from_iter(books.iter().map(|it| text::short_line(&it.name, 40))).join(", ");
        (!books.is_empty())
            .then(|| format!("LKP's own machine, kernel and queue are passed over: {names}"))
    }

    /// The keys beside a suite that the lab lacks are that suite's, and no mistakes.
    fn missing_suite(&self, layer: &Layer) -> Option<Error> {
        let strangers = Vec::from_iter(layer.entries().filter(|entry| !self.knows(&entry.name)));
        let headers = HEADERS[..2].iter().rev().filter_map(|name| Some(&layer.get(name)?.value));
        let headers = Vec::from_iter(headers.filter_map(|node| Some((node.text().ok()?, node))));
        let is_named = |name: &str| {
            self.catalog.broken().contains_key(name) || headers.iter().any(|it| it.0 == name)
        };
        let is_bare = |entry: &Entry| entry.value.text().is_err() || entry.value.is_null();
        let by_key = |is_it: &dyn Fn(&Entry) -> bool| {
            strangers.iter().find(|it| is_it(it)).map(|it| (&*it.name, &it.key))
        };
        let (name, node) = by_key(&|it| is_named(&it.name)).or_else(|| {
            headers.first().copied().or_else(|| by_key(&is_bare)).filter(|_| self.suites.is_empty())
        })?;
        self.catalog
            .find(name)
            .is_err()
            .then(|| self.catalog.lack_of(name, |problem| node.error(problem)))
    }

    fn unknown(&self, at: &Node, name: &str) -> Error {
        at.unknown("key", name, self.names())
    }

    /// The result says why the document is no whole job, if it is none.
    fn add(
        &mut self,
        layer: &Layer,
        suites: &[(&Suite, &Node)],
        start: &Node,
    ) -> Result<Option<Error>> {
        if suites.is_empty() {
            let hint = "add a suite's name as a key; `slowhound suites list` has them";
            return Ok(Some(start.error(NO_SUITE).hint(hint)));
        }
        let is_unused = |name| suites.iter().all(|it| it.0.param(name).is_none());
        if let (Some(_), Some(later)) = (layer.get("nr_task"), layer.get("nr_threads"))
            && (is_unused("nr_task") || is_unused("nr_threads"))
        {
            return Err(later.key.error("`nr_task` and `nr_threads` mean the same here; keep one"));
        }
        let mut needs = BTreeMap::new();
        for entry in layer.entries().filter(|entry| setup::NEEDS.contains(&&*entry.name)) {
            needs.insert(entry.name.clone(), setup::read_need(entry)?);
        }
        for (suite, named_at) in suites {
            let mut product = vec![Vec::new()];
            for entry in layer.entries() {
                if let Some(choices) = self.choices(suite, layer, entry) {
                    product = matrix::cross(product, &choices?, &entry.key)?;
                }
            }
            self.cases.offered += product.len();
            if self.cases.offered > MAX_CASES {
                return Err(matrix::too_many(named_at));
            }
            let needed: usize = needs.values().flatten().map(|need| 1 + need.len()).sum();
            self.cases.offered_bytes += matrix::bytes_in(&product) + needed * product.len();
            if self.cases.offered_bytes > MAX_BYTES {
                return Err(matrix::too_large(named_at));
            }
            for picks in product {
                let mut case =
                    Case { needs: needs.clone(), ..matrix::case_of(&suite.name, &picks) };
                suite.settle(&mut case);
                match case.mistake(suite) {
                    Some(problem) if case.obstacles.is_empty() => {
                        return Ok(Some(named_at.error(problem)));
                    }
                    _ => self.cases.add(case),
                }
            }
        }
        Ok(None)
    }

    /// None if the key means nothing to this suite.
    fn choices(&self, suite: &Suite, layer: &Layer, entry: &Entry) -> Option<Result<Choices>> {
        let name = &*entry.name;
        if let Some(place) = suite.keys.iter().position(|key| key == name) {
            let is_misplaced = place > 0 && suite.has_bare_keys && layer.get("testcase").is_some();
            let read = if is_misplaced { matrix::of_misplaced } else { matrix::of_suite };
            return Some(read(suite, entry));
        }
        if let Some(key) = self.setup_keys.iter().find(|key| key.name == name) {
            return Some(matrix::of_setup(key, entry));
        }
        let is_outranked = suite.param(name).is_none()
            && alias_of(name).is_some_and(|own| layer.get(own).is_some());
        matrix::of_param(suite, entry, false)
            .filter(|_| !is_outranked)
            .or_else(|| keys::is_unsupported(name).then(|| matrix::of_unsupported(entry)))
            .or_else(|| {
                Some(matrix::of_option(&setup::option_at_top(&self.setup_keys, name)?, entry))
            })
    }
}

fn keyed_suites<'a, 'b>(catalog: &'a Catalog, layer: &'b Layer) -> Vec<(&'a Suite, &'b Node)> {
    let mut suites: Vec<(&Suite, &Node)> = Vec::new();
    for entry in layer.entries() {
        if let Some(suite) = catalog.selected_by(&entry.name)
            && suites.iter().all(|known| known.0.name != suite.name)
        {
            suites.push((suite, &entry.key));
        }
    }
    suites
}

fn suite_of_header<'a, 'b>(
    catalog: &'a Catalog,
    layer: &'b Layer,
) -> Option<(&'a Suite, &'b Node)> {
    let mut headers = HEADERS.iter().filter_map(|name| layer.get(name));
    headers.find_map(|header| Some((catalog.find(header.value.text().ok()?).ok()?, &header.value)))
}
