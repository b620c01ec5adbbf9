//! The choices that each key offers, and their product.

use std::collections::BTreeMap;

use super::Case;
use super::keys::{UNSUPPORTED, alias_of};
use super::layers::Layer;
use crate::error::{Error, Result};
use crate::setup::Key;
use crate::suite::{Kind, Suite};
use crate::text;
use crate::yaml::{Entry, Node, Value};

/// LKP's largest job has a few hundred.
pub const MAX_CASES: usize = 10_000;

/// Of all the cases' keys and values. Each case has a copy of a long one.
pub const MAX_BYTES: usize = 16 << 20;

/// One value of one key.
#[derive(Clone, Debug)]
pub struct Pick {
    name: String,
    text: String,
    is_setup: bool,
    /// Under its program, where it beats a value at the top.
    is_nested: bool,
    /// Whether it is part of the case's name.
    is_named: bool,
    obstacle: Option<String>,
}

/// Alternatives, each of some picks.
pub type Choices = Vec<Vec<Pick>>;

/// Earlier keys change slowest.
pub fn cross(earlier: Choices, later: &Choices, at: &Node) -> Result<Choices> {
    if earlier.len().saturating_mul(later.len()) > MAX_CASES {
        return Err(too_many(at));
    }
    if bytes_in(&earlier) * later.len() + bytes_in(later) * earlier.len() > MAX_BYTES {
        return Err(too_large(at));
    }
    if let [only] = &later[..] {
        return Ok(earlier.into_iter().map(|first| [first, only.clone()].concat()).collect());
    }
    Ok(earlier
        .iter()
        .flat_map(|first| later.iter().map(move |second| [&first[..], second].concat()))
        .collect())
}

pub fn bytes_in(choices: &Choices) -> usize {
    let of =
        |it: &Pick| it.name.len() + it.text.len() + it.obstacle.as_ref().map_or(0, String::len);
    choices.iter().flatten().map(of).sum()
}

pub fn too_large(at: &Node) -> Error {
    at.error(format!("the job's cases hold over {} MiB of text", MAX_BYTES >> 20))
}

pub fn too_many(at: &Node) -> Error {
    at.error(format!("the job expands to over {MAX_CASES} cases"))
}

/// Named as LKP names it: the values in the order of their keys, each cut to 31 characters.
pub fn case_of(suite: &str, picks: &[Pick]) -> Case {
    let mut kept: BTreeMap<(&str, bool), &Pick> = BTreeMap::new();
    for pick in picks {
        let known = kept.entry((&pick.name, pick.is_setup)).or_insert(pick);
        *known = if pick.is_nested { pick } else { known };
    }
    let mut case = Case { suite: suite.to_owned(), ..Case::default() };
    let tame = |c: char| if c.is_ascii_alphanumeric() || "-+=:.%".contains(c) { c } else { '_' };
    let mut parts: Vec<String> = Vec::new();
    for Pick { name, text, is_setup, is_named, obstacle, .. } in kept.into_values() {
        let values = if *is_setup { &mut case.setup } else { &mut case.params };
        values.0.insert(name.clone(), text.clone());
        let is_shown = *is_named && !matches!(&**text, "" | "false");
        parts.extend(is_shown.then(|| text.chars().take(31).map(tame).collect()));
        case.obstacles.extend(obstacle.clone().filter(|it| !case.obstacles.contains(it)));
    }
    let values = if parts.is_empty() { "defaults".to_owned() } else { parts.join("-") };
    case.name = format!("{suite}-{values}");
    case
}

impl Pick {
    fn of_setup(name: &str) -> Self {
        let (name, text) = (name.to_owned(), String::new());
        Self { name, text, is_setup: true, is_nested: false, is_named: true, obstacle: None }
    }

    fn nested(self) -> Self {
        Self { is_nested: true, ..self }
    }
}

/// A list is an axis. Without a kind, the value is not looked at, since its case cannot run.
fn axis(model: &Pick, kind: Option<&Kind>, entry: &Entry) -> Result<Choices> {
    let choice = |node: &Node| {
        if node.is_null() || node.text()?.is_empty() {
            return Ok(Vec::new());
        }
        if let Some(kind) = kind {
            if is_shell(node) {
                return Err(node.error(format!("this {SHELL}")));
            }
            kind.check(&model.name, node)?;
        }
        Ok(vec![Pick { text: text::one_line(node.text()?), ..model.clone() }])
    };
    alternatives(entry)?.iter().map(choice).collect()
}

fn alternatives(entry: &Entry) -> Result<&[Node]> {
    match &entry.value.value {
        Value::List(items) if items.is_empty() => Err(entry
            .key
            .error(format!("`{}` is an empty list, which leaves no cases", entry.name))),
        Value::List(items) if items.len() > MAX_CASES => Err(too_many(&entry.key)),
        Value::List(items) => Ok(items),
        _ => Ok(std::slice::from_ref(&entry.value)),
    }
}

const SHELL: &str = "is for a shell, and nothing in a job is ever evaluated";

fn is_shell(node: &Node) -> bool {
    node.text().is_ok_and(|text| text.contains(['$', '`']))
}

/// A program's value is one of its own, or a map of options, or a list of either as alternatives.
fn program(
    entry: &Entry,
    own: impl Fn(&Entry) -> Result<Choices>,
    option: impl Fn(&Entry) -> Result<Choices>,
) -> Result<Choices> {
    let mut choices = Vec::new();
    for alternative in alternatives(entry)? {
        if matches!(alternative.value, Value::Map(_)) {
            let mut product = vec![Vec::new()];
            for inner in Layer::of(alternative)?.entries() {
                product = cross(product, &option(inner)?, &inner.key)?;
            }
            choices.append(&mut product);
        } else {
            choices.extend(own(&entry.with(alternative.clone()))?);
        }
        if choices.len() > MAX_CASES {
            return Err(too_many(&entry.key));
        }
    }
    Ok(choices)
}

/// None if the suite has no such parameter.
pub fn of_param(suite: &Suite, entry: &Entry, is_nested: bool) -> Option<Result<Choices>> {
    let param = suite.param(&entry.name).or_else(|| suite.param(alias_of(&entry.name)?))?;
    if matches!(param.kind, Kind::Unsupported) {
        return Some(axis(&unsupported(entry, &param.name), None, entry));
    }
    let model = Pick { is_setup: false, is_nested, ..Pick::of_setup(&param.name) };
    Some(axis(&model, Some(&param.kind), entry))
}

pub fn of_suite(suite: &Suite, entry: &Entry) -> Result<Choices> {
    let option = |inner: &Entry| {
        of_param(suite, inner, true).unwrap_or_else(|| {
            let what = format!("{} parameter", suite.name);
            Err(inner.key.unknown(&what, &inner.name, suite.params.iter().map(|param| &param.name)))
        })
    };
    program(entry, |own| own.value.entries().map(|_| vec![Vec::new()]), option)
}

/// LKP gives a suite's later keys no options, so their lists are no axes, and their values
/// reach no program.
pub fn of_misplaced(suite: &Suite, entry: &Entry) -> Result<Choices> {
    let names: Vec<&str> = entry.value.entries()?.iter().map(|inner| &*inner.name).collect();
    let obstacle = format!(
        "{}: `{}` takes no options in an LKP job, but has {}; they belong under `{}`",
        entry.key.place(),
        entry.name,
        names.join(", "),
        suite.keys[0]
    );
    let pick = Pick { obstacle: Some(obstacle), ..Pick::of_setup(&entry.name) };
    Ok(vec![Vec::from_iter((!names.is_empty()).then_some(pick))])
}

pub fn of_setup(key: &Key, entry: &Entry) -> Result<Choices> {
    let own = |own: &Entry| {
        let is_named = key.is_named || entry.value.items().len() > 1;
        axis(&Pick { is_named, ..Pick::of_setup(key.name) }, Some(&key.kind), own)
    };
    let option = |inner: &Entry| {
        let (name, kind) = key.option(&inner.name).ok_or_else(|| {
            inner.key.unknown(&format!("{} option", key.name), &inner.name, key.option_names())
        })?;
        match kind {
            // LKP asks the test machine for its CPUs this way. The job's other cases may still run.
            Some(_) if name.starts_with("cpuset.") && is_shell(&inner.value) => {
                let obstacle = Some(format!("{}: `{name}` {SHELL}", inner.key.place()));
                axis(&Pick { obstacle, ..Pick::of_setup(&name) }, None, inner)
            }
            Some(kind) => axis(&Pick::of_setup(&name).nested(), Some(&kind), inner),
            None => axis(&unsupported(inner, &name), None, inner),
        }
    };
    let mut choices = program(entry, own, option)?;
    if key.stands_alone {
        choices.iter_mut().for_each(|picks| picks.push(Pick::of_setup(key.name)));
    }
    Ok(choices)
}

/// An option of a set-up that stands at the top.
pub fn of_option(kind: &Kind, entry: &Entry) -> Result<Choices> {
    axis(&Pick::of_setup(&entry.name), Some(kind), entry)
}

pub fn of_unsupported(entry: &Entry) -> Result<Choices> {
    let model =
        Pick { is_named: UNSUPPORTED.contains(&&*entry.name), ..unsupported(entry, &entry.name) };
    let option =
        |inner: &Entry| axis(&Pick { name: inner.name.clone(), ..model.clone() }, None, inner);
    let mut choices = program(entry, |own| axis(&model, None, own), option)?;
    choices.iter_mut().for_each(|picks| picks.push(model.clone()));
    Ok(choices)
}

fn unsupported(entry: &Entry, name: &str) -> Pick {
    let obstacle = format!("{}: slowhound cannot honour `{}`", entry.key.place(), entry.name);
    Pick { obstacle: Some(obstacle), ..Pick::of_setup(name) }
}
