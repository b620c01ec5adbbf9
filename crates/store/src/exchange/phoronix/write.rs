//! From results to `composite.xml`.

use serde_json::{Map, Value, json};
use slowhound_model::results::{Benchmark, Entry, Measurement, NoResult, Results, System};
use slowhound_model::text::{self, format, markup_escaped};
use slowhound_stats::Better;

use super::{HARDWARE, IDENTITY, MITIGATION, RUN_COUNT, SOFTWARE, STANDARD_ERROR};
use crate::exchange::kcidb::word_of;

/// Phoronix leaves a result without a profile out of its means, so others get this one.
pub(super) const PROFILE: &str = "local/slowhound-";

pub fn write(results: &Results, now: i64) -> String {
    let (time, client) =
        (format::time(now) + ":00", concat!("slowhound ", env!("CARGO_PKG_VERSION")));
    let about = [
        ("Title", "Results from slowhound"),
        ("LastModified", &time),
        ("TestClient", client),
        ("Description", "Exported by slowhound."),
    ];
    let mut body = parent("Generated", &about.map(|(name, text)| leaf(name, text)).concat());
    body.extend(results.systems.iter().map(|system| system_of(system, &time)));
    body.extend(results.benchmarks.iter().map(|benchmark| result_of(benchmark, &results.systems)));
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{}", parent("PhoronixTestSuite", &body))
}

fn leaf(name: &str, text: &str) -> String {
    format!("<{name}>{}</{name}>\n", markup_escaped(&text::one_line(text)))
}

fn parent(name: &str, children: &str) -> String {
    format!("<{name}>\n{}</{name}>\n", textwrap::indent(children, "  "))
}

fn system_of(System { name, cost, facts, .. }: &System, time: &str) -> String {
    let listed = |names: &[&str]| -> String {
        let own = names.iter().filter_map(|name| Some(format!("{name}: {}", facts.get(*name)?)));
        own.collect::<Vec<String>>().join(", ")
    };
    let (mut details, mut security) = (Map::new(), Vec::new());
    for (name, value) in
        facts.iter().filter(|it| !HARDWARE.iter().chain(&SOFTWARE).any(|name| name == it.0))
    {
        match name.strip_prefix(MITIGATION) {
            Some(flaw) => security.push(format!("{flaw}: {value}")),
            None => drop(details.insert(name.clone(), json!(value))),
        }
    }
    details.extend(
        (!security.is_empty()).then(|| ("security".to_owned(), json!(security.join(" + ")))),
    );
    let fields = [
        leaf("Identifier", name),
        leaf("Hardware", &listed(&HARDWARE)),
        leaf("Software", &listed(&SOFTWARE)),
        leaf("User", ""),
        leaf("TimeStamp", time),
        leaf("Notes", ""),
        leaf("JSON", &Value::Object(details).to_string()),
        cost.map(|cost| leaf("CostValueForComparison", &cost.to_string())).unwrap_or_default(),
    ];
    parent("System", &fields.concat())
}

fn result_of(benchmark: &Benchmark, systems: &[System]) -> String {
    let Benchmark { name, unit, better, suite, derived, phoronix, entries, .. } = benchmark;
    let profile = format!("{PROFILE}{}-1.0.0", word_of(suite).to_lowercase());
    let (title, description) = name.split_once(" - ").unwrap_or((name, ""));
    let ours = [if *derived { "" } else { &profile }, title, "", "", description];
    let field = |(element, ours): (&str, &str)| {
        leaf(element, phoronix.get(element).map_or(ours, String::as_str))
    };
    let mut fields: String = IDENTITY.into_iter().zip(ours).map(field).collect();
    let is_check = entries.values().any(|entry| matches!(entry.outcome, Measurement::Check { .. }))
        && entries.values().all(|entry| entry.outcome.estimate(false).is_none());
    let proportion =
        better.map_or("", |better| if better == Better::Higher { "HIB" } else { "LIB" });
    fields += &leaf("Scale", unit);
    fields += &leaf("Proportion", proportion);
    fields += &leaf("DisplayFormat", if is_check { "PASS_FAIL" } else { "BAR_GRAPH" });
    let entries =
        systems.iter().filter_map(|it| Some(entry_of(&it.name, entries.get(&it.name)?, is_check)));
    parent("Result", &(fields + &parent("Data", &entries.collect::<String>())))
}

fn entry_of(system: &str, Entry { outcome, reported, .. }: &Entry, is_check: bool) -> String {
    let number = reported.or(outcome.estimate(false).map(|it| it.mean)).map(|it| it.to_string());
    let (value, details) = match outcome {
        Measurement::Check { word } if is_check => (Some(word.clone()), None),
        Measurement::Check { word: reason }
        | Measurement::Failed { reason: NoResult::Failed(reason) | NoResult::Skipped(reason) } => {
            (None, Some(json!({ "error": reason })))
        }
        Measurement::Mean { se, n, .. } => {
            (number, Some(json!({ STANDARD_ERROR: se, RUN_COUNT: n })))
        }
        Measurement::Runs { .. } => (number, None),
    };
    let runs: Vec<String> = outcome.runs().iter().map(f64::to_string).collect();
    let fields = [
        leaf("Identifier", system),
        leaf("Value", &value.unwrap_or_default()),
        leaf("RawString", &runs.join(":")),
        details.map(|details| leaf("JSON", &details.to_string())).unwrap_or_default(),
    ];
    parent("Entry", &fields.concat())
}
