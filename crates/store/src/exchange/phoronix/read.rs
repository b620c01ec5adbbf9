//! From `composite.xml` to results.

use std::collections::BTreeMap;

use serde_json::Value;
use slowhound_model::results::{
    Benchmark, Builder, Entry, Measurement, NoResult, Results, check_number, suite_in,
};
use slowhound_model::text;
use slowhound_stats::{Better, Estimate};

use super::write::PROFILE;
use super::{IDENTITY, MITIGATION, RUN_COUNT, STANDARD_ERROR};
use crate::exchange::input::{Flaw, quoted};
use crate::exchange::xml::{self, Element};

/// What Phoronix writes for a sensor or a test that gave nothing.
const NO_READING: f64 = -1.0;

pub fn read(text: &str) -> Result<Results, Flaw> {
    let root = xml::root_of(text)?;
    if root.name != "PhoronixTestSuite" {
        let root = quoted(&root.name);
        return Err(format!("this XML is no Phoronix result file: its root is {root}"));
    }
    let mut all = Builder::default();
    for element in root.all("System") {
        let system = all.system(&element.field("Identifier"));
        system.facts.extend(facts_of(element));
        let cost = Some(element.field("CostValueForComparison")).filter(|it| !it.is_empty());
        system.cost = cost.map(|it| number(&it, element)).transpose()?.filter(|&it| it != 0.0);
    }
    let mut loops = BTreeMap::<(String, String, String), Vec<Vec<Entry>>>::new();
    for result in root.all("Result") {
        let (benchmark, display) = (benchmark_of(result), result.field("DisplayFormat"));
        if !["", "BAR_GRAPH", "LINE_GRAPH", "PASS_FAIL", "MULTI_PASS_FAIL"].contains(&&*display) {
            let (name, display) = (benchmark.name, quoted(&display));
            all.results.notes.push(format!("{name} is left out: {display} is not a measurement."));
            continue;
        }
        let mut entries = BTreeMap::<String, Vec<Entry>>::new();
        for entry in result.all("Data").flat_map(|data| data.all("Entry")) {
            let system = all.system(&entry.field("Identifier")).name.clone();
            entries.entry(system).or_default().push(entry_of(entry, &display)?);
        }
        let name = all.comparable(benchmark.clone()).name.clone();
        for (system, own) in entries {
            let known = loops.entry((name.clone(), benchmark.unit.clone(), system)).or_default();
            // A file that was merged with itself has each result twice.
            known.extend((!known.contains(&own)).then_some(own));
        }
    }
    for ((name, unit, system), entries) in loops {
        let (entry, note) = pooled(entries.concat());
        all.results.notes.extend(note.map(|it| format!("{system} has {name} {it}.")));
        all.benchmark(Benchmark { name, unit, ..Benchmark::default() })
            .entries
            .insert(system, entry);
    }
    Ok(all.results)
}

/// A looped or repeated test leaves several entries for one system. With what to note of that.
fn pooled(mut entries: Vec<Entry>) -> (Entry, Option<String>) {
    let times = entries.len();
    let failures = entries.extract_if(.., |it| matches!(it.outcome, Measurement::Failed { .. }));
    let mut failures = Vec::from_iter(failures);
    let failed = (!failures.is_empty()).then(|| format!(", and {} of them failed", failures.len()));
    let note = |what: &str| {
        Some(format!("{times} times{}: {what}", failed.as_deref().unwrap_or_default()))
    };
    let means =
        Vec::from_iter(entries.iter().filter_map(|it| Some(it.outcome.estimate(false)?.mean)));
    let has_failed = |it: &Entry| matches!(&it.outcome, Measurement::Check { word } if word.to_uppercase().contains("FAIL"));
    match entries.len() {
        0 => (failures.remove(0), None),
        1 => (entries.remove(0), note("the one result is used").filter(|_| times > 1)),
        _ if means.is_empty() => (
            entries.remove(entries.iter().position(has_failed).unwrap_or(0)),
            note("the worst counts"),
        ),
        _ if entries.iter().all(|it| !it.outcome.runs().is_empty()) => {
            let runs = entries.iter().flat_map(|it| it.outcome.runs()).copied().collect();
            (Measurement::Runs { runs }.into(), note("all runs count"))
        }
        _ => (Measurement::Runs { runs: means }.into(), note("each mean counts as a run")),
    }
}

fn number(text: &str, within: &Element) -> Result<f64, Flaw> {
    let parsed = text.trim().parse().map_err(|_| format!("{} is not a number", quoted(text)));
    let checked = parsed.and_then(|number| check_number(number).map(|()| number));
    checked.map_err(|why| format!("the {} at line {}: {why}", within.name, within.line))
}

/// JSON that is broken costs only some details.
fn details_of(element: &Element) -> Value {
    serde_json::from_str(&element.field("JSON")).unwrap_or_default()
}

fn facts_of(system: &Element) -> BTreeMap<String, String> {
    let mut facts: Vec<(String, String)> = Vec::new();
    for (list, details) in [("Hardware", None), ("Software", Some(details_of(system)))] {
        // Nothing is escaped, so a part without a name goes on with the one before it.
        for part in system.field(list).split(", ").filter(|part| !part.is_empty()) {
            match (part.split_once(": "), facts.last_mut()) {
                (Some((name, value)), _) => facts.push((name.to_owned(), value.to_owned())),
                (None, Some(last)) => last.1.extend([", ", part]),
                (None, None) => facts.push((list.to_owned(), part.to_owned())),
            }
        }
        for (name, value) in details.as_ref().and_then(Value::as_object).into_iter().flatten() {
            let value =
                text::one_line(&value.as_str().map_or_else(|| value.to_string(), str::to_owned));
            if name != "security" || !value.contains(": ") {
                facts.push((text::one_line(name), value));
                continue;
            }
            for part in value.split(" + ") {
                match (part.split_once(": ").filter(|it| !it.0.contains(' ')), facts.last_mut()) {
                    (Some((flaw, state)), _) => {
                        facts.push((format!("{MITIGATION}{flaw}"), state.to_owned()))
                    }
                    (None, last) => last.into_iter().for_each(|last| last.1.extend([" + ", part])),
                }
            }
        }
    }
    facts.into_iter().collect()
}

fn benchmark_of(result: &Element) -> Benchmark {
    let fields = IDENTITY.map(|name| result.field(name));
    let [profile, title, version, arguments, description] = &fields;
    let joined = |parts: [&str; 2], by: &str| {
        parts.into_iter().filter(|it| !it.is_empty()).collect::<Vec<&str>>().join(by)
    };
    let name = joined([&joined([title, version], " "), description], " - ");
    // The last number of a profile's version counts changes that leave its results comparable.
    let comparable = profile.rsplit_once('.').map_or(&**profile, |it| it.0);
    let is_ours = profile.starts_with(PROFILE);
    let is_series = result.field("DisplayFormat") == "LINE_GRAPH";
    Benchmark {
        unit: result.field("Scale"),
        better: match &*result.field("Proportion") {
            "HIB" => Some(Better::Higher),
            "LIB" => Some(Better::Lower),
            _ => None,
        },
        suite: if title.is_empty() || is_ours { suite_in(&name) } else { title.clone() },
        name,
        measurement: None,
        procedure: (!is_ours).then(|| format!("{comparable} {arguments}")),
        derived: profile.is_empty() || is_series,
        phoronix: IDENTITY.map(str::to_owned).into_iter().zip(fields).collect(),
        entries: BTreeMap::new(),
    }
}

fn entry_of(entry: &Element, display: &str) -> Result<Entry, Flaw> {
    let (value, raw, details) = (entry.field("Value"), entry.field("RawString"), details_of(entry));
    let numbers = |list: &str, by: char| -> Result<Vec<f64>, Flaw> {
        list.split(by).filter(|it| !it.trim().is_empty()).map(|it| number(it, entry)).collect()
    };
    if value.is_empty() && (raw.is_empty() || display != "BAR_GRAPH") {
        let reason = text::one_line(details["error"].as_str().unwrap_or_default());
        return Ok(Measurement::Failed { reason: reason.into() }.into());
    } else if display.ends_with("PASS_FAIL") {
        return Ok(Measurement::Check { word: value }.into());
    } else if display == "LINE_GRAPH" {
        // Readings over one run are no runs of their own, so they give no error.
        let mut readings = numbers(&value, ',')?;
        readings.retain(|&it| it != NO_READING);
        let outcome = match &readings[..] {
            [] => Measurement::Failed { reason: NoResult::Failed(String::new()) },
            readings => Measurement::Mean { mean: Estimate::of(readings).mean, se: None, n: None },
        };
        return Ok(outcome.into());
    }
    let reported = (!value.is_empty()).then(|| number(&value, entry)).transpose()?;
    Ok(match (numbers(&raw, ':')?, reported) {
        (runs, Some(NO_READING)) if runs.is_empty() => {
            Measurement::Failed { reason: NoResult::Failed(String::new()) }.into()
        }
        (runs, Some(mean)) if runs.is_empty() => {
            let (se, n) = (details[STANDARD_ERROR].as_f64(), details[RUN_COUNT].as_u64());
            Measurement::Mean { mean, se, n }.into()
        }
        (runs, reported) => Entry { reported, ..Measurement::Runs { runs }.into() },
    })
}
