//! What was and was not measured, what the cases' parameters mean, and the machines.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use slowhound_model::id::FindingId;
use slowhound_model::job::Case;
use slowhound_model::request::{BuildFacts, Gap, MachineFacts};
use slowhound_model::setup;
use slowhound_model::suite::Catalog;
use slowhound_model::text::{format, prose};
use slowhound_model::ticket::TicketOutcome;

use super::comparison::Comparison;
use super::facts::{Coverage, Summary};
use crate::document::{Document, Grid, Layout};

/// `ids` are those of the findings that the summary lists.
pub fn write(
    summary: &Summary,
    ids: &BTreeSet<FindingId>,
    comparisons: &[Comparison],
    document: &mut Document,
    json: &mut Value,
) {
    document.heading("Coverage");
    let measured = comparisons.iter().flat_map(|it| &it.rows).map(|row| row.change.case);
    let measured: BTreeSet<&Case> = measured.collect();
    add_suites(summary, &measured, document, json);
    add_gaps(summary, comparisons, &measured, document, json);

    let listed = || summary.entries.iter().filter(|it| ids.contains(&it.stored.id));
    let of_findings = listed().filter(|it| it.result().is_some()).map(|it| &it.stored.finding.case);
    let cases = measured.into_iter().chain(of_findings);
    add_parameters(&summary.coverage.catalog, cases, document, json);

    let is_compared = |name: &str| comparisons.iter().any(|it| it.machine == name);
    let of_findings =
        listed().map(|it| (&it.stored.finding.machine, it.stored.finding.build.as_ref()));
    let measured = summary.measured.iter().filter(|it| is_compared(&it.machine.name));
    let machines = of_findings.chain(measured.map(|it| (&it.machine, it.build.as_ref())));
    add_machines(machines.map(|it| (&*it.0.name, it)).collect(), document, json);
}

fn add_suites(
    summary: &Summary,
    cases: &BTreeSet<&Case>,
    document: &mut Document,
    json: &mut Value,
) {
    let Coverage { catalog, heads, .. } = &summary.coverage;
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    cases.iter().for_each(|case| *counts.entry(&case.suite).or_default() += 1);
    let about = |suite: &str| catalog.find(suite).map_or("", |it| &it.about);
    document.subheading("Covered");
    let suites = counts.iter().map(|(suite, &count)| {
        format!("{suite}, {}: {}", format::count(count, "case"), about(suite))
    });
    let trees = heads
        .iter()
        .map(|(tree, &count)| format!("{} of {tree}", format::count(count as usize, "head")));
    let trees: Vec<String> = trees.collect();
    let screened =
        (!trees.is_empty()).then(|| format!("Screened during the cycle: {}.", trees.join(", ")));
    let (imported, entries) = summary.imported.coverage();
    document.list_or(&Vec::from_iter(suites.chain(imported).chain(screened)), "Nothing.");
    let suite = |(suite, count): (&&str, &usize)| json!({ "suite": suite, "cases": count, "about": about(suite) });
    json["coverage"] = json!({ "suites": counts.iter().map(suite).chain(entries).collect::<Value>(), "heads": heads });
}

/// Why the newest tag has no whole result on a machine.
fn shortfall_on(summary: &Summary, machine: &str, measured: Option<&Comparison>) -> Option<String> {
    let tag = &summary.cycle.tags.last()?.name;
    let ticket = summary.coverage.ticket(tag, machine);
    let is_measured = measured.is_some_and(|it| it.tag.name == *tag);
    let why = match ticket.map(|it| (it.outcome, &it.notes.failure)) {
        Some((None, _)) => "is not finished yet".to_owned(),
        _ if is_measured => return None,
        Some((Some(TicketOutcome::Broken), _)) => "does not build or boot".to_owned(),
        Some((_, Some(error))) if !summary.is_restricted => {
            format!("could not be measured: {}", error.message)
        }
        _ => format!("was not measured against {}", summary.cycle.base.name),
    };
    Some(format!("{tag} {why}"))
}

fn gaps_of(summary: &Summary, on: &Comparison) -> BTreeMap<String, String> {
    let notes = summary.coverage.ticket(&on.tag.name, on.machine).map(|it| &it.notes);
    let planned = notes.iter().flat_map(|it| &it.cases);
    let planned = planned.map(|case| (case.clone(), "it has no result".to_owned()));
    let own = summary
        .measured
        .iter()
        .filter(|it| it.machine.name == on.machine && it.head == on.tag.commit);
    let told =
        own.flat_map(|it| &it.comparison.gaps).chain(notes.iter().flat_map(|it| &it.left_out));
    let mut gaps: BTreeMap<String, String> =
        planned.chain(told.map(|Gap { case, reason }| (case.clone(), reason.clone()))).collect();
    on.rows.iter().for_each(|row| _ = gaps.remove(&row.change.case.name));
    gaps
}

fn add_gaps(
    summary: &Summary,
    comparisons: &[Comparison],
    cases: &BTreeSet<&Case>,
    document: &mut Document,
    json: &mut Value,
) {
    let (mut items, mut gaps) = (Vec::new(), Vec::new());
    let machines = summary.coverage.machines.iter().map(String::as_str);
    for machine in
        machines.chain(comparisons.iter().map(|it| it.machine)).collect::<BTreeSet<&str>>()
    {
        let measured = comparisons.iter().find(|it| it.machine == machine);
        if let Some(reason) = shortfall_on(summary, machine, measured) {
            items.push(format!("On {machine}, {reason}."));
            gaps.push(json!({ "machine": machine, "case": null, "reason": reason }));
        }
        let mut by_reason: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for (case, reason) in measured.map(|it| gaps_of(summary, it)).unwrap_or_default() {
            gaps.push(json!({ "machine": machine, "case": case, "reason": reason }));
            by_reason.entry(reason).or_default().push(case);
        }
        let item = |(reason, cases): (&String, &Vec<String>)| {
            format!("On {machine}, {}: {reason}.", prose::some_of(cases, 3, "case"))
        };
        items.extend(by_reason.iter().map(item));
    }
    for reason in &summary.imported.gaps {
        items.push(reason.clone());
        gaps.push(json!({ "machine": null, "case": null, "reason": reason }));
    }
    let is_imported =
        |name: &&str| summary.imported.suites.keys().any(|it| it.eq_ignore_ascii_case(name));
    let suites = summary
        .coverage
        .catalog
        .all()
        .iter()
        .map(|suite| &*suite.name)
        .filter(|it| !is_imported(it));
    let unused: Vec<&str> =
        suites.filter(|&name| cases.iter().all(|case| case.suite != name)).collect();
    items.extend(
        (!unused.is_empty())
            .then(|| format!("Suites that no comparison of releases ran: {}.", unused.join(", "))),
    );
    document.subheading("Not covered");
    document.list_or(&items, "Every suite and every planned case has a result.");
    json["coverage"]["gaps"] = json!(gaps);
    json["coverage"]["unused_suites"] = json!(unused);
}

fn add_parameters<'a>(
    catalog: &Catalog,
    cases: impl Iterator<Item = &'a Case>,
    document: &mut Document,
    json: &mut Value,
) {
    // By the suite, which the machine's set-up has none of, and the name.
    let mut used: BTreeMap<(Option<&str>, &str), BTreeSet<&str>> = BTreeMap::new();
    for case in cases {
        let own = case.params.0.iter().map(|param| (Some(&*case.suite), param));
        for (suite, (name, value)) in own.chain(case.setup.0.iter().map(|param| (None, param))) {
            used.entry((suite, name))
                .or_default()
                .extend(Some(&**value).filter(|it| !it.is_empty()));
        }
    }
    let (mut items, mut rows) = (Vec::new(), Vec::new());
    for ((suite, name), values) in used {
        let meaning = match suite {
            Some(suite) => {
                catalog.find(suite).ok().and_then(|it| it.meaning_of(name)).map(str::to_owned)
            }
            None => setup::meaning_of(name),
        };
        let values: Vec<&str> = values.into_iter().collect();
        let shown = if values.is_empty() {
            String::new()
        } else {
            format!(" ({})", prose::some_of(&values, 6, "value"))
        };
        let told =
            meaning.as_deref().unwrap_or("Its suite's file does not say").trim_end_matches('.');
        items.push(format!("{} {name}{shown}: {told}.", suite.unwrap_or("set-up")));
        rows.push(json!({ "suite": suite, "name": name, "values": values, "meaning": meaning }));
    }
    if !items.is_empty() {
        document.subheading("Parameters");
    }
    document.list(items);
    json["parameters"] = json!(rows);
}

fn add_machines(
    machines: BTreeMap<&str, (&MachineFacts, Option<&BuildFacts>)>,
    document: &mut Document,
    json: &mut Value,
) {
    let mut grid =
        Grid::new(Layout::Records(1), &["machine", "what", "config", "compiler", "clock"]);
    let mut rows = Vec::new();
    for (name, (facts, build)) in &machines {
        let (config, compiler) =
            (build.map(|it| &*it.config), build.and_then(|it| it.compiler.as_deref()));
        let clock = facts.caveat().unwrap_or_default();
        let [config_text, compiler_text] = [config, compiler].map(Option::unwrap_or_default);
        grid.row([name, &*facts.description, config_text, compiler_text, clock]);
        rows.push(json!({
            "name": name,
            "description": facts.description,
            "cpus": facts.nr_cpu,
            "counted": facts.counted,
            "config": config,
            "compiler": compiler,
        }));
    }
    if !machines.is_empty() {
        document.subheading("Machines");
    }
    document.table(grid);
    json["machines"] = json!(rows);
}
