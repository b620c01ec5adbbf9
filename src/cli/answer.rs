//! An answer for the terminal, and as JSON.

use serde_json::{Value, json};

use crate::error::Result;
use crate::plan::{Answer, Comparison, FailureKind, MachineFacts, MetricResult, Outcome, Request};
use crate::stats::Verdict;
use crate::text::table::Table;
use crate::text::{self, format, short_hash};
use crate::work::{Site, of_check};

const MOST_CANDIDATES_SHOWN: usize = 20;

pub fn machine_json(machine: &MachineFacts) -> Value {
    let MachineFacts { name, description, accelerator, counted, .. } = machine;
    json!({ "name": name, "description": description, "accelerator": accelerator, "counted": counted })
}

/// The keys that every answer has.
pub fn common_json(id: i64, request: &Request, answer: &Answer) -> Value {
    let failures = answer.comparison.failures.iter().map(|failure| {
        let side =
            request.ends().map(|ends| if failure.kernel == ends.base { "base" } else { "head" });
        json!({
            "side": side,
            "commit": failure.kernel.commit(),
            "kind": failure.kind,
            "summary": failure.summary,
            "excerpt": failure.excerpt,
            "log": failure.log,
        })
    });
    json!({
        "request": id,
        "machine": machine_json(&request.machine),
        "machines": request.machines().map(|machine| &machine.name).collect::<Vec<_>>(),
        "paired": request.ends().is_some(),
        "results": answer.comparison.results,
        "not_covered": answer.comparison.gaps,
        "failures": failures.collect::<Vec<_>>(),
        "builds": answer.builds,
        "boots": answer.boots,
    })
}

pub fn machine_lines(request: &Request) -> String {
    if let Some(command) = &request.command {
        return format!("command  {}\n", text::one_line(&command.run));
    }
    let names: Vec<&str> = request.machines().map(|machine| &*machine.name).collect();
    format!("machine  {}: {}\n", names.join(", "), request.machine.description)
}

pub fn comparison_text(request: &Request, comparison: &Comparison) -> String {
    let results = &comparison.results;
    let mut text = String::new();
    if !results.is_empty() {
        text += &format!("\n{}", results_table(results));
    }
    let limits = request.limits;
    let spent_budget = |result: &MetricResult| {
        result.judgement.verdict == Verdict::Inconclusive
            && result.judgement.boots >= 2 * limits.max_pairs()
    };
    if results.iter().any(spent_budget) {
        text += &format!(
            "\nInconclusive: the boots showed neither a change, nor that none is beyond {}%.\n\
             Raise --max-boots (now {}; any verdict takes 16) or --min-effect to decide more.\n",
            limits.min_effect_pct, limits.max_boots
        );
    }
    if request.machine.counted && results.iter().any(|result| result.judgement.verdict.is_change())
    {
        text += "\nThe clock counts instructions: \
                 these are changes in path length, not in speed on hardware.\n";
    }
    text + &shortfalls_text(comparison)
}

fn results_table(results: &[MetricResult]) -> Table {
    // The case's name is long, and needed only to tell two rows of one metric apart.
    let repeats = |result: &MetricResult| {
        results.iter().filter(|other| other.metric == result.metric).count() > 1
    };
    let skipped = usize::from(!results.iter().any(repeats));
    let headings =
        ["case", "metric", ">base", ">head", "unit", ">change", ">interval", ">boots", "verdict"];
    let mut table = Table::new(&headings[skipped..]);
    for MetricResult { case, metric, unit, judgement, .. } in results {
        let cells: [&str; 9] = [
            case,
            metric,
            &format::value(judgement.base),
            &format::value(judgement.head),
            unit,
            &format::change(judgement.change_pct),
            &format::interval(judgement.interval_pct),
            &judgement.boots.to_string(),
            judgement.verdict.word(),
        ];
        table.row(&cells[skipped..]);
    }
    table
}

/// The cases that gave nothing, and the kernels that failed.
pub fn shortfalls_text(comparison: &Comparison) -> String {
    let mut text = String::new();
    if !comparison.gaps.is_empty() {
        text += "\nNot covered:\n";
        text.extend(comparison.gaps.iter().map(|gap| format!("  {}: {}\n", gap.case, gap.reason)));
    }
    for failure in &comparison.failures {
        let what = if failure.kind == FailureKind::Build { "does not build" } else { "failed" };
        text += &format!("\nKernel {} {what}: {}\n", failure.kernel, failure.summary);
        text += &format!("{}\nThe whole log is {}\n", text::indent(&failure.excerpt), failure.log);
    }
    text
}

/// The ends' comparison, and what the search found.
pub async fn bisection(site: &Site, id: i64, answer: &Answer) -> Result<(String, Value)> {
    let request = site.store.request(id).await?;
    let ends = match request.alert() {
        Some(_) => shortfalls_text(&answer.comparison),
        None => comparison_text(&request, &answer.comparison),
    };
    let mut text = machine_lines(&request) + &ends + "\n";
    let (mut culprits, mut ranges) = (Vec::new(), Vec::new());
    for culprit in &answer.culprits {
        let MetricResult { case, metric, judgement, .. } = &culprit.result;
        let mut entry = json!(culprit.result);
        entry["checks"] = json!(culprit.checks);
        entry["layout_dependent"] = json!(culprit.is_layout_dependent());
        let moved = || culprit.others.iter().filter(|other| other.judgement.verdict.is_change());
        entry["also_moved"] = json!(moved().collect::<Vec<_>>());
        if let Some(hash) = culprit.suspect.commit() {
            let subject = site.mirror.describe(hash).await?.subject;
            text += &format!("Culprit: {} (\"{subject}\")\n", short_hash(hash));
            (entry["commit"], entry["subject"]) = (json!(hash), json!(subject));
            culprits.push(entry);
        } else {
            text += "Range: untestable commits hide which of these it is.\n";
            text += &commit_list(site, &culprit.suspect.candidates).await?;
            entry["candidates"] = json!(culprit.suspect.candidates);
            ranges.push(entry);
        }
        text += &format!(
            "  {} of {metric} in {case}\n  {} ({}), from {} fresh boots\n",
            judgement.verdict.word(),
            format::change(judgement.change_pct),
            format::interval(judgement.interval_pct),
            judgement.boots
        );
        for MetricResult { case, metric, judgement, .. } in moved() {
            text +=
                &format!("  also {} of {metric} in {case}\n", format::change(judgement.change_pct));
        }
        text.extend(culprit.checks.iter().map(|check| format!("    {}\n", of_check(check))));
        if culprit.is_layout_dependent() {
            text += "  It depends on code layout: the commit may only have moved other code.\n";
        }
    }
    match (answer.outcome(), &answer.obstacle) {
        (Outcome::NotReproduced, _) => {
            text += "Not reproduced: no difference between the two ends was found.\n"
        }
        (Outcome::Inconclusive, None) if answer.comparison.results.is_empty() => {
            text += "Inconclusive: the ends could not be compared.\n"
        }
        (Outcome::Inconclusive, None) => {
            text += "Inconclusive: no change between the ends was shown.\n"
        }
        (Outcome::Inconclusive, Some(obstacle)) => {
            text += &format!("Inconclusive: {obstacle}. Nobody is blamed.\n");
            if !answer.candidates.is_empty() {
                text +=
                    &format!("Still possible:\n{}", commit_list(site, &answer.candidates).await?);
            }
        }
        (_, Some(obstacle)) => text += &format!("Some of the change is unexplained: {obstacle}.\n"),
        (_, None) => {}
    }
    text += &format!(
        "It took {} and {}; `slowhound status {id}` has the log.\n",
        format::count(answer.builds, "build"),
        format::count(answer.boots, "boot")
    );

    let mut json = common_json(id, &request, answer);
    json["outcome"] = json!(answer.outcome());
    json["culprits"] = json!(culprits);
    json["ranges"] = json!(ranges);
    json["candidates"] = json!(answer.candidates);
    Ok((text, json))
}

async fn commit_list(site: &Site, hashes: &[String]) -> Result<String> {
    let mut text = String::new();
    for hash in hashes.iter().take(MOST_CANDIDATES_SHOWN) {
        text +=
            &format!("    {} {}\n", short_hash(hash), site.mirror.describe(hash).await?.subject);
    }
    if hashes.len() > MOST_CANDIDATES_SHOWN {
        text += &format!(
            "    and {} more; --json lists them all\n",
            hashes.len() - MOST_CANDIDATES_SHOWN
        );
    }
    Ok(text)
}
