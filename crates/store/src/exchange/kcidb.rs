//! KernelCI's KCIDB, schema 5.3: a checkout and a build for each system, and a test for each result.
//!
//! KCIDB merges objects of one id arbitrarily, so an id is a digest of all that its object says.

use std::collections::HashMap;

use chrono::DateTime;
use serde_json::{Value, json};
use slowhound_model::arch::{self, Arch};
use slowhound_model::results::{
    Benchmark, Checkout, Entry, Measurement, NoResult, Results, System,
};
use slowhound_model::{digest, text};
use slowhound_stats::Verdict;
use url::Url;

/// `origin` is the name that KernelCI has given the lab.
pub fn write(results: &Results, origin: &str) -> Value {
    let with_id = |mut object: Value| {
        drop_nulls(&mut object);
        object["id"] = json!(format!("{origin}:{}", digest::of_value(&object)));
        object["origin"] = json!(origin);
        object
    };
    let (mut checkouts, mut builds, mut build_ids) = (Vec::new(), Vec::new(), HashMap::new());
    for system in &results.systems {
        let checkout = with_id(dated(checkout_of(system), system));
        let build = with_id(dated(build_of(system, &checkout["id"]), system));
        build_ids.insert(&system.name, build["id"].clone());
        for (list, object) in [(&mut checkouts, checkout), (&mut builds, build)] {
            if !list.contains(&object) {
                list.push(object);
            }
        }
    }
    let test = |(benchmark, system, entry): (_, &System, _)| {
        with_id(dated(test_of(benchmark, system, entry, &build_ids[&system.name]), system))
    };
    let tests: Vec<Value> = results.entries().map(test).collect();
    json!({ "version": { "major": 5, "minor": 3 }, "checkouts": checkouts, "builds": builds, "tests": tests })
}

/// One part of a test's path.
pub(super) fn word_of(text: &str) -> String {
    let parts = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_');
    let word =
        parts.filter(|part| !part.is_empty() && *part != "-").collect::<Vec<&str>>().join("_");
    if word.is_empty() { "_".to_owned() } else { word }
}

fn drop_nulls(value: &mut Value) {
    if let Value::Object(object) = value {
        object.retain(|_, value| !value.is_null());
        object.values_mut().for_each(drop_nulls);
    }
}

fn fact<'a>(system: &'a System, name: &str) -> Option<&'a String> {
    system.facts.iter().find(|fact| fact.0.eq_ignore_ascii_case(name)).map(|fact| fact.1)
}

/// KernelCI's dashboard finds objects by their time.
fn dated(mut object: Value, system: &System) -> Value {
    let time = system.checkout.as_ref().and_then(|it| DateTime::from_timestamp(it.started_at, 0));
    object["start_time"] = json!(time.map(|it| it.to_rfc3339()));
    object
}

fn checkout_of(system: &System) -> Value {
    let hash = system.commit.as_ref().filter(|it| it.len() == 40 && text::is_hash(it));
    let mut checkout = match hash {
        Some(hash) => json!({ "git_commit_hash": hash.to_lowercase(), "patchset_hash": "" }),
        None => {
            json!({ "comment": fact(system, "kernel").unwrap_or(&system.name), "git_commit_name": system.commit })
        }
    };
    if let Some(Checkout { origin: Some(origin), url, .. }) = &system.checkout {
        checkout["tree_name"] = json!(origin.tree);
        checkout["git_repository_branch"] = json!(origin.branch);
        checkout["git_repository_url"] = json!(url.as_deref().and_then(over_https));
    }
    checkout
}

/// KCIDB takes no other scheme. A server of git's own protocol mostly has the same path there. The
/// lab's login stays out.
fn over_https(url: &str) -> Option<String> {
    let url = Url::parse(url).ok().filter(|it| matches!(it.scheme(), "https" | "git"))?;
    let port = url.port().filter(|_| url.scheme() == "https").map(|it| format!(":{it}"));
    Some(format!("https://{}{}{}", url.host_str()?, port.unwrap_or_default(), url.path()))
}

fn build_of(system: &System, checkout: &Value) -> Value {
    // A file does not say what it was run on, unless its kernel's name does.
    let is_ours = fact(system, "machine").is_some() && fact(system, "rootfs").is_none();
    let is_named = |arch: &&Arch| {
        let keys = if is_ours { &["machine"][..] } else { &["kernel", "config"] };
        let mut facts = keys.iter().filter_map(|it| fact(system, it));
        facts.any(|it| {
            if is_ours {
                it.contains(&format!(", {arch}, "))
            } else {
                it.contains(arch.name) || it.contains(arch.uname)
            }
        })
    };
    let arch = arch::ALL.into_iter().find(is_named).or(is_ours.then(Default::default));
    json!({
        "checkout_id": checkout,
        "architecture": arch,
        "compiler": fact(system, "compiler"),
        "config_name": fact(system, "config"),
        "status": "PASS",
    })
}

fn test_of(benchmark: &Benchmark, system: &System, entry: &Entry, build: &Value) -> Value {
    let Benchmark { name, unit, better, suite, .. } = benchmark;
    let (estimate, paired) = (entry.outcome.estimate(false), entry.paired.as_deref());
    let verdict = paired.map(|paired| paired.1.verdict);
    let (status, remark) = match &entry.outcome {
        Measurement::Failed { reason: NoResult::Skipped(reason) } => ("SKIP", Some(reason)),
        Measurement::Failed { reason: NoResult::Failed(reason) } => ("ERROR", Some(reason)),
        Measurement::Check { word }
            if word.to_uppercase().split(',').all(|it| it.trim().starts_with("PASS")) =>
        {
            ("PASS", None)
        }
        Measurement::Check { word } => ("FAIL", Some(word)),
        _ if verdict == Some(Verdict::Regression) => ("FAIL", None),
        _ if matches!(verdict, Some(Verdict::Unchanged | Verdict::Improvement)) => ("PASS", None),
        _ => ("DONE", None),
    };
    let unit = Some(&**unit).filter(|it| !it.is_empty());
    let parts = [&**suite].into_iter().chain(name.split(" - ")).chain(unit);
    json!({
        "build_id": build,
        "path": parts.map(word_of).collect::<Vec<String>>().join("."),
        "comment": name,
        "status": status,
        "number": estimate.map(|it| json!({ "value": it.mean, "unit": unit })),
        "environment": { "comment": fact(system, "machine").unwrap_or(&system.name), "misc": system.facts },
        "misc": {
            "system": system.name,
            "better": better,
            "se": estimate.and_then(|it| it.se),
            "n": estimate.and_then(|it| it.n),
            "reason": remark,
            "base": paired.map(|paired| &paired.0),
            "change_pct": paired.map(|paired| paired.1.change_pct),
            "verdict": verdict,
        },
    })
}
