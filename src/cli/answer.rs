//! An answer for the terminal, and as JSON.

use serde_json::{Value, json};
use slowhound_model::error::Result;
use slowhound_model::id::RequestId;
use slowhound_model::request::{
    Answer, Comparison, FailureKind, Kernel, MachineFacts, MetricResult, Profiling, Request,
};
use slowhound_model::text::table::Table;
use slowhound_model::text::{self, format};
use slowhound_report::letter::explanation_text;
use slowhound_service::app::App;
use slowhound_stats::{MIN_BOOTS, Verdict};

fn machine_json(machine: &MachineFacts) -> Value {
    let MachineFacts { name, description, accelerator, counted, .. } = machine;
    json!({ "name": name, "description": description, "accelerator": accelerator, "counted": counted })
}

fn side_of(request: &Request, kernel: &Kernel) -> Option<&'static str> {
    request.ends().map(|ends| if *kernel == ends.base { "base" } else { "head" })
}

/// The keys that every answer has.
pub fn common_json(id: RequestId, request: &Request, answer: &Answer) -> Value {
    let failures = answer.comparison.failures.iter().map(|failure| {
        json!({
            "side": side_of(request, &failure.kernel),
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
        "paired": request.ends().is_some() && request.variant.as_ref().is_none_or(|it| it.machine == request.machine),
        "results": answer.comparison.results,
        "not_covered": answer.comparison.gaps,
        "failures": failures.collect::<Vec<_>>(),
        "builds": answer.builds,
        "boots": answer.boots, "kernel_confirmed": !answer.has_unconfirmed_kernel,
    })
}

/// The text that explains each case that changed, if the request was to be profiled, and the
/// answer's JSON with the same. Then the functions that moved in those cases.
pub async fn explained(
    app: &App,
    id: RequestId,
    request: &Request,
    answer: &Answer,
) -> Result<(String, Value, Vec<String>)> {
    let (mut text, mut entries, mut moved) = (String::new(), Vec::new(), Vec::new());
    if let Some(ends) = request.ends().filter(|_| request.profiling != Profiling::Off) {
        let results = answer.comparison.results.iter();
        let exact = answer.cost_changes(request.limits.min_effect_pct);
        let exact_of = |case: &str| exact.iter().find(|it| it.case == case);
        let is_wanted =
            |it: &&MetricResult| it.judgement.verdict.is_change() || exact_of(&it.case).is_some();
        let mut changed = Vec::from_iter(results.filter(is_wanted));
        changed.dedup_by_key(|result| &result.case);
        let cases: Vec<&str> = changed.iter().map(|result| &*result.case).collect();
        let explanations = app.store.explain(id, [&ends.base, &ends.head], &cases, &[]).await?;
        for (MetricResult { case, judgement, .. }, mut it) in changed.into_iter().zip(explanations)
        {
            it.profile = exact_of(case).map(|it| it.profile.clone()).or(it.profile);
            let functions = it.profile.iter().flat_map(|it| it.gained.iter().chain(&it.lost));
            moved.extend(functions.map(|it| it.function.clone()));
            let folded = exact_of(case).and_then(|it| it.folded.as_ref());
            let folded = folded.map(|name| app.artifacts().logs_directory(id).join(name));
            let mut own = explanation_text(&it, judgement.verdict == Verdict::Improvement);
            own.extend(folded.iter().map(|path| format!("\nFolded stacks: {}\n", path.display())));
            text.extend((!own.is_empty()).then(|| format!("\n{case}:\n{}", text::indent(&own))));
            let folded = folded.map(|path| path.display().to_string());
            entries.push(json!({ "case": case, "profile": it.profile, "counters": it.counters, "folded": folded }));
        }
    }
    let mut json = common_json(id, request, answer);
    json["explanations"] = entries.into();
    Ok((text, json, moved))
}

/// Adds one request's JSON to the others', with these keys in each entry of its lists.
pub fn gather(all: &mut Value, mut own: Value, labels: &[(&str, &str)]) {
    for list in ["results", "not_covered", "failures", "explanations"] {
        let mut entries = all[list].as_array().cloned().unwrap_or_default();
        for entry in own[list].as_array_mut().into_iter().flatten() {
            labels.iter().for_each(|(key, value)| entry[key] = json!(value));
            entries.push(entry.take());
        }
        own[list] = entries.into();
    }
    for count in ["builds", "boots"] {
        own[count] = json!(own[count].as_u64().unwrap_or(0) + all[count].as_u64().unwrap_or(0));
    }
    for flag in ["paired", "kernel_confirmed"] {
        own[flag] = json!(own[flag] == true && all[flag] != false);
    }
    *all = own;
}

/// Where it was measured, and what came of it.
pub fn whole_text(request: &Request, answer: &Answer) -> String {
    machine_lines(request, answer) + &comparison_text(request, answer)
}

pub fn machine_lines(request: &Request, answer: &Answer) -> String {
    if let Some(command) = &request.command {
        return format!("command  {}\n", text::one_line(&command.run));
    }
    let names: Vec<&str> = request.machines().map(|machine| &*machine.name).collect();
    let kernel =
        answer.has_unconfirmed_kernel.then(|| format!("kernel   {}\n", text::prose::UNCONFIRMED));
    format!("machine  {}: {}\n", names.join(", "), request.machine.description)
        + &kernel.unwrap_or_default()
}

pub fn comparison_text(request: &Request, answer: &Answer) -> String {
    let results = &answer.comparison.results;
    let mut text = String::new();
    if !results.is_empty() {
        text += &format!("\n{}", results_table(results));
    }
    text.extend(results.iter().filter_map(dissent).map(|line| format!("\n{line}\n")));
    let limits = request.limits;
    let spent_budget = |result: &MetricResult| {
        result.judgement.verdict == Verdict::Inconclusive
            && result.judgement.boots >= 2 * limits.max_pairs()
    };
    if results.iter().any(spent_budget) && answer.culprits.is_empty() {
        text += &format!(
            "\nWhere it says inconclusive, the boots showed neither a change nor that none is beyond {}%.\n\
             Raise --max-boots (now {}; any verdict takes {MIN_BOOTS}) or --min-effect to decide more.\n",
            limits.min_effect_pct, limits.max_boots
        );
    }
    let has_change = results.iter().any(|result| result.judgement.verdict.is_change());
    if has_change && request.machine.counts_sharing() {
        text += &format!("\n{}\n", text::prose::paragraph(text::prose::COUNTED_SHARING).trim_end());
    } else if has_change && request.machine.counted {
        text += "\nThe clock counts instructions: \
                 these are changes in path length, not in speed on hardware.\n";
    }
    text + &shortfalls_text(request, &answer.comparison)
}

pub fn dissent(MetricResult { metric, judgement, .. }: &MetricResult) -> Option<String> {
    let paired = format::change(judgement.dissenting_change_pct()?);
    Some(format!(
        "Within a pair, {metric} typically changes by {paired}; its medians are unsteady."
    ))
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
pub fn shortfalls_text(request: &Request, comparison: &Comparison) -> String {
    let mut text = String::new();
    if !comparison.gaps.is_empty() {
        text += "\nNot covered:\n";
        text.extend(comparison.gaps.iter().map(|gap| format!("  {}: {}\n", gap.case, gap.reason)));
    }
    for failure in &comparison.failures {
        let what = if failure.kind == FailureKind::Build { "does not build" } else { "failed" };
        let side = side_of(request, &failure.kernel)
            .map_or_else(String::new, |side| format!(" (the {side})"));
        text += &format!("\nKernel {}{side} {what}: {}\n", failure.kernel, failure.summary);
        text += &format!("{}\nThe whole log is {}\n", text::indent(&failure.excerpt), failure.log);
    }
    text
}
