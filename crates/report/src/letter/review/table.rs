//! The patches of an answer as text for a cover letter, as Markdown, and as JUnit XML. The last two are
//! made from the answer's JSON, so that a remote lab's answer can have them too.

use serde::Deserialize;
use serde_json::Value;
use slowhound_model::request::MetricResult;
use slowhound_model::submission::{PatchResult, PatchVerdict, SubmissionOutcome};
use slowhound_model::text::prose::{paragraph, wrapped};
use slowhound_model::text::{self, format, markup_escaped, short_hash};
use slowhound_stats::Verdict;

use super::in_words;
use crate::document::{Cell, Document, Format, Grid, Layout};

/// Of a patch with more results, only those that are not `unchanged` get their figures.
const MAX_IN_FULL: usize = 3;
const MAX_RESULTS: usize = 8;

/// A forge takes 64 KiB in a comment.
const MAX_ROWS: usize = 100;

fn word_for(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Regression => "worse",
        Verdict::Improvement => "better",
        other => other.word(),
    }
}

/// Losses first.
fn notable(results: &[PatchResult]) -> Vec<&PatchResult> {
    let is_notable = |it: &&PatchResult| {
        results.len() <= MAX_IN_FULL || it.result.judgement.verdict != Verdict::Unchanged
    };
    let mut shown = Vec::from_iter(results.iter().filter(is_notable));
    shown.sort_by_key(|it| {
        (
            it.result.judgement.verdict != Verdict::Regression,
            !it.result.judgement.verdict.is_change(),
        )
    });
    shown.truncate(MAX_RESULTS);
    shown
}

fn name_of(own: &PatchResult, all: &[PatchResult]) -> String {
    let MetricResult { case, metric, .. } = &own.result;
    match all.iter().all(|it| it.machine == own.machine) {
        true => format!("{metric} in {case}"),
        false => format!("{metric} in {case} on {}", own.machine),
    }
}

fn figures(MetricResult { unit, judgement, .. }: &MetricResult) -> String {
    let (before, after) = (format::value(judgement.base), format::value(judgement.head));
    let (change, interval) =
        (format::change(judgement.change_pct), format::interval(judgement.interval_pct));
    let values = format!("{before} -> {after} {unit}");
    format!("{}, {change} ({interval}), {}", values.trim_end(), word_for(judgement.verdict))
}

pub fn text(verdicts: &[PatchVerdict]) -> String {
    let mut text =
        paragraph("Each patch against the one before it (before -> after, change, interval):");
    for PatchVerdict { patch, subject, outcome, summary, results, .. } in verdicts {
        text += &format!("  {patch} {}\n", text::shorten(subject, 72 - patch.len()));
        let (shown, margin) = (notable(results), " ".repeat(3 + patch.len()));
        let is_plain = *outcome == SubmissionOutcome::Improvement
            || *outcome == SubmissionOutcome::Regression && !summary.contains(';');
        text.extend((!is_plain).then(|| wrapped(summary, &margin, &margin)));
        for it in &shown {
            text += &wrapped(&name_of(it, results), &margin, &margin);
            text += &format!("{margin}  {}\n", figures(&it.result));
        }
        let changes = results.iter().filter(|it| it.result.judgement.verdict.is_change()).count();
        text.extend(
            (changes > shown.len())
                .then(|| format!("{margin}and {} more\n", changes - shown.len())),
        );
    }
    text
}

fn string_in<'a>(answer: &'a Value, key: &str) -> &'a str {
    answer[key].as_str().unwrap_or_default()
}

fn outcome_in(answer: &Value) -> Option<SubmissionOutcome> {
    SubmissionOutcome::deserialize(&answer["outcome"]).ok()
}

fn results_in(answer: &Value) -> Vec<PatchResult> {
    Vec::deserialize(&answer["results"]).unwrap_or_default()
}

fn grid_of<'a>(groups: impl IntoIterator<Item = (&'a str, &'a [PatchResult])>) -> Grid {
    let headings =
        ["patch", "metric", ">before", ">after", "unit", ">change", ">interval", "verdict"];
    let mut grid = Grid::new(Layout::Columns, &headings);
    for (patch, results) in groups {
        for it in notable(results) {
            let MetricResult { unit, judgement, .. } = &it.result;
            let judged = |text: &str| Cell::judged(text, Some(judgement.verdict));
            grid.row([
                patch.into(),
                name_of(it, results).into(),
                format::value(judgement.base).into(),
                format::value(judgement.head).into(),
                unit.into(),
                judged(&format::change(judgement.change_pct)),
                format::interval(judgement.interval_pct).into(),
                judged(word_for(judgement.verdict)),
            ]);
        }
    }
    grid.rows.truncate(MAX_ROWS);
    grid
}

/// `answer` is the JSON of a submission.
pub fn markdown(answer: &Value) -> String {
    let mut document = Document::new(&format!(
        "slowhound: {}",
        outcome_in(answer).map_or("not finished yet", in_words)
    ));
    let [base, head] = ["base", "head"].map(|key| short_hash(string_in(answer, key)));
    let guess = if answer["base_guessed"] == true { ", which was guessed" } else { "" };
    document.paragraph(format!(
        "\"{}\" at {head}, against its base {base}{guess}.",
        string_in(answer, "title")
    ));
    answer["reason"]
        .as_str()
        .into_iter()
        .for_each(|why| document.paragraph(format!("Nothing was built: {why}.")));

    let (mut verdicts, whole) = (PatchVerdict::all_in(answer), results_in(answer));
    if verdicts.len() > MAX_ROWS {
        verdicts.sort_by_key(|it| it.outcome);
        document.paragraph(format!(
            "Of the {} commits, {MAX_ROWS} are listed, the worst first.",
            verdicts.len()
        ));
        verdicts.truncate(MAX_ROWS);
    }
    let mut patches = Grid::new(Layout::Columns, &["patch", "commit", "subject", "result"]);
    for it in &verdicts {
        let is_bad =
            matches!(it.outcome, SubmissionOutcome::Regression | SubmissionOutcome::Broken);
        let summary =
            Cell::judged(text::shorten(&it.summary, 160), is_bad.then_some(Verdict::Regression));
        patches.row([
            (&it.patch).into(),
            short_hash(&it.commit).into(),
            text::shorten(&it.subject, 80).into(),
            summary,
        ]);
    }
    document.table(patches);
    let groups = verdicts.iter().map(|it| (&*it.patch, &it.results[..]));
    document.table(grid_of(groups.chain((verdicts.len() > 1).then_some(("all", &whole[..])))));
    let gaps =
        answer["not_covered"].as_array().into_iter().flatten().filter(|it| it["case"].is_string());
    let gap = |it| {
        format!(
            "Not covered: {}: {}",
            string_in(it, "case"),
            text::shorten(string_in(it, "reason"), 200)
        )
    };
    document.list(gaps.take(MAX_RESULTS).map(gap));
    let caveats = answer["caveats"].as_array().into_iter().flatten();
    caveats.filter_map(Value::as_str).for_each(|it| document.paragraph(it));
    document.written_as(Format::Markdown)
}

/// A test case for each patch, and one for the series. `answer` is the JSON of a submission.
pub fn junit(answer: &Value) -> String {
    use SubmissionOutcome::{Broken, Failed, Improvement, Regression, Unchanged};
    let lines = |results: &[PatchResult]| {
        String::from_iter(
            results.iter().map(|it| format!("{}: {}\n", name_of(it, results), figures(&it.result))),
        )
    };
    let of_patch = |it: PatchVerdict| {
        (format!("{} {}", it.patch, it.subject), Some(it.outcome), it.summary, lines(&it.results))
    };
    let mut cases = Vec::from_iter(PatchVerdict::all_in(answer).into_iter().map(of_patch));
    let (outcome, whole) = (outcome_in(answer), lines(&results_in(answer)));
    cases.push((
        "the whole series".to_owned(),
        outcome,
        outcome.map_or("not finished yet", in_words).to_owned(),
        whole,
    ));

    let element_for = |outcome| match outcome {
        Some(Unchanged | Improvement) => None,
        Some(Regression | Broken) => Some("failure"),
        Some(Failed) => Some("error"),
        _ => Some("skipped"),
    };
    let count = |element| cases.iter().filter(|it| element_for(it.1) == Some(element)).count();
    let mut xml = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"{}\" skipped=\"{}\">\n",
        markup_escaped(string_in(answer, "title")),
        cases.len(),
        count("failure"),
        count("error"),
        count("skipped")
    );
    for (name, outcome, summary, figures) in &cases {
        let [name, summary, figures] = [name, summary, figures].map(|it| markup_escaped(it));
        xml += &format!("    <testcase classname=\"slowhound\" name=\"{name}\">\n");
        xml.extend(
            element_for(*outcome).map(|it| format!("      <{it} message=\"{summary}\"/>\n")),
        );
        xml += &format!("      <system-out>{figures}</system-out>\n    </testcase>\n");
    }
    xml + "  </testsuite>\n</testsuites>\n"
}
