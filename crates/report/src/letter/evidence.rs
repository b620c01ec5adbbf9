//! The parts of a report that say what was measured and checked.

use std::collections::BTreeSet;

use slowhound_model::finding::{ArchResult, CommitInfo, Finding, Kind, Size};
use slowhound_model::request::{
    Breakage, CONFIRMING_PAIRS, Check, CheckResult, Culprit, Loss, MetricResult,
};
use slowhound_model::text::prose::{field, first_lines, paragraph, some_of, table};
use slowhound_model::text::table::Table;
use slowhound_model::text::{self, format, short_hash};
use slowhound_stats::{Judgement, Verdict};

use super::context::ReportContext;

pub fn change_with_interval(judgement: &Judgement) -> String {
    let (change, interval) =
        (format::change(judgement.change_pct), format::interval(judgement.interval_pct));
    format!("{change} ({:.0}% interval: {interval})", 100.0 * judgement.confidence)
}

fn noise(percent: f64) -> String {
    if percent < 0.01 { "under 0.01%".to_owned() } else { format!("{percent:.2}%") }
}

pub fn measurement(finding: &Finding, context: &ReportContext) -> String {
    let Some(result) = finding.shown.result() else { return String::new() };
    let MetricResult { unit, better, judgement, .. } = result;
    let (base, head) = (format::value(judgement.base), format::value(judgement.head));
    let (width, mut change) = (base.len().max(head.len()), change_with_interval(judgement));
    if let Some(paired) = judgement.dissenting_change_pct() {
        change += &format!("; typically {} within a pair", format::change(paired));
    }
    let mut spread = format!("{} from boot to boot", noise(judgement.noise_pct));
    spread.extend(
        context.usual_noise_pct.map(|usual| format!("; usually {} on this machine", noise(usual))),
    );
    let pairs = match finding.culprit().and_then(|it| it.pick.as_ref()) {
        Some(pick) => format!("of {} with and without the patch", short_hash(&pick.fork)),
        None => "that were booted after the bisection".to_owned(),
    };
    let boots = format!("{}, in pairs {pairs}", judgement.boots);
    paragraph(&text::shorten(&finding.case_facts.about, 290))
        + &field("case", &text::shorten(&finding.case.name, 120))
        + &format!("  before    {base:>width$} {unit} (median; {} is better)\n", better.word())
        + &format!("  after     {head:>width$} {unit}\n")
        + &field("change", &change)
        + &field("boots", &boots)
        + &field("noise", &spread)
}

/// Nothing for one alone.
pub fn architectures(results: &[ArchResult]) -> String {
    let [ArchResult { arch, size: Ok(own), .. }, others @ ..] = results else {
        return String::new();
    };
    let is_elsewhere = |it: &Size| (&it.case, &it.metric) != (&own.case, &own.metric);
    let sees_less = |it: &Size| it.is_emulated && !own.is_emulated;
    let all_are =
        |holds: &dyn Fn(&Size) -> bool| others.iter().all(|it| it.size.as_ref().is_ok_and(holds));
    let is_spared =
        |it: &Size| it.verdict == Verdict::Unchanged && !is_elsewhere(it) && !sees_less(it);
    let names = Vec::from_iter(others.iter().map(|it| it.arch.name)).join(" and ");
    let lead = match others {
        [] => return String::new(),
        _ if all_are(&|it| it.verdict == own.verdict) => {
            format!("It shows on {arch} and on {names}:\n")
        }
        _ if all_are(&is_spared) => {
            format!("It shows only on {arch}; this case is unchanged on {names}:\n")
        }
        _ => "By architecture:\n".to_owned(),
    };
    let line = |it: &ArchResult| {
        let size = it.size.as_ref().ok();
        let mut text = it.to_string();
        text.extend(
            size.filter(|it| is_elsewhere(it))
                .map(|it| format!(", in {} of {}", it.metric, it.case)),
        );
        text.extend(size.filter(|it| sees_less(it)).map(|_| ", an emulator that may not see it"));
        field(it.arch.name, &text::shorten(&text, 200))
    };
    lead + &String::from_iter(results.iter().map(line))
}

pub fn checks(culprit: &Culprit, max: usize) -> String {
    let item = |check: &Check| {
        let result = match check.result {
            CheckResult::Failed => "FAILED",
            other => other.word(),
        };
        field(check.kind.word(), &format!("{result}: {}", text::shorten(&check.detail, 175)))
    };
    // A merge has checks for each parent. The last ones are of other kinds.
    let (first, last) = culprit.checks.split_at(culprit.checks.len().saturating_sub(2));
    "Checks:\n".to_owned() + &first.iter().take(max).chain(last).map(item).collect::<String>()
}

pub fn failure(finding: &Finding, Breakage { failure, .. }: &Breakage, max_lines: usize) -> String {
    let it = if finding.commit().is_some() { "it" } else { "them" };
    let fails = match (finding.kind(), &failure.case) {
        (Kind::Test, Some(case)) => format!("{case} failed"),
        (_, Some(case)) => format!("the kernel failed in {case}"),
        _ => "the kernel failed".to_owned(),
    };
    let check = match finding.kind() {
        Kind::Build => format!("The build failed twice, and in between it succeeded without {it}."),
        _ => {
            format!("In {CONFIRMING_PAIRS} fresh pairs {fails} every time, and never without {it}.")
        }
    };
    format!("{}\n{}", first_lines(&failure.excerpt, max_lines), paragraph(&check))
}

pub fn failed_search(finding: &Finding, loss: &Loss, max: usize) -> String {
    let text = paragraph(&format!(
        "Nobody is blamed: {}. Known culprits leave {} of the change unexplained.",
        loss.reason,
        format::change(loss.left_pct)
    ));
    text + &paragraph("Still possible:") + &candidates(finding, max)
}

/// The last line of a list that was cut.
pub fn and_more(all: usize, shown: usize) -> String {
    if all > shown { format!("  and {} more\n", all - shown) } else { String::new() }
}

pub fn candidates(finding: &Finding, max: usize) -> String {
    let line = |commit: &CommitInfo| {
        format!("  {} {}\n", short_hash(&commit.hash), text::shorten(&commit.subject, 60))
    };
    let shown = &finding.commits[..finding.commits.len().min(max.max(2))];
    let all = finding.shown.suspect().candidates.len();
    shown.iter().map(line).collect::<String>() + &and_more(all, shown.len())
}

/// The largest first. A row that would be too wide goes without its case.
pub fn changes(mut moved: Vec<&MetricResult>, max: usize) -> String {
    moved.sort_by(|a, b| b.judgement.change_pct.abs().total_cmp(&a.judgement.change_pct.abs()));
    let mut rows = Table::new(&[">change", "", "metric", "case"]);
    let widest = moved.iter().take(max).map(|it| it.metric.len()).max().unwrap_or(0);
    for MetricResult { case, metric, judgement, .. } in moved.iter().take(max) {
        let sense = if judgement.verdict == Verdict::Regression { "worse" } else { "better" };
        let case = text::shorten(case, 53_usize.saturating_sub(widest).max(12));
        rows.row(&[&format::change(judgement.change_pct), sense, metric, &case]);
    }
    table(&rows) + &and_more(moved.len(), max)
}

pub fn other_cases(finding: &Finding, rows: usize) -> String {
    let Some(culprit) = finding.culprit() else {
        return String::new();
    };
    let moved: Vec<&MetricResult> =
        culprit.others.iter().filter(|it| it.judgement.verdict.is_change()).collect();
    let mut still: BTreeSet<&String> =
        culprit.others.iter().map(|it| &it.case).chain(&finding.unmoved).collect();
    still.retain(|case| {
        culprit.results().all(|it| it.case != **case || it.judgement.verdict == Verdict::Unchanged)
    });
    let mut text = match (moved.len(), rows) {
        (0, _) => String::new(),
        (count, 0) => paragraph(&format!("{} moved too.", format::count(count, "other metric"))),
        _ => paragraph("Also moved in the same boots:") + &changes(moved, rows) + "\n",
    };
    if !still.is_empty() {
        let cases = some_of(&Vec::from_iter(still), rows, "case");
        text += &paragraph(&format!("No change showed in {cases}."));
    }
    text
}
