//! A finding as a plain-text mail.

use super::prose::{field, joined, paragraph};
use super::{Finding, Kind, Shown};
use crate::plan::{
    Breakage, CONFIRMING_PAIRS, CaseFacts, Check, CheckResult, CommandFacts, Culprit,
};
use crate::plan::{Loss, MetricResult};
use crate::text::table::Table;
use crate::text::{self, format, short_hash};

const MOST_OTHER_METRICS: usize = 10;

/// In the shape that maintainers filter on: `[tree:branch] [subsystem] hash: metric N% kind`.
pub fn subject(finding: &Finding) -> String {
    let mut subject = String::new();
    if let Some(origin) = &finding.origin {
        subject += &format!("[{}:{}] ", origin.tree, origin.branch);
    }
    match finding.commit() {
        Some(commit) => {
            let prefix = commit.subject.split_once(": ").map(|parts| parts.0);
            subject.extend(prefix.filter(|p| p.len() <= 30).map(|p| format!("[{p}] ")));
            subject += short_hash(&commit.hash);
        }
        None if finding.is_without_culprit() => subject += "no single culprit",
        None => subject += &format!("one of {} commits", finding.shown.suspect().candidates.len()),
    }
    let kind = finding.kind().word();
    let what = match finding.shown.result() {
        Some(MetricResult { metric, judgement, .. }) => {
            format!("{metric} {:.1}% {kind}", judgement.change_pct.abs())
        }
        None => format!("{kind} failure"),
    };
    let label = if finding.is_layout_dependent() { " (layout-dependent)" } else { "" };
    text::one_line(&format!("{subject}: {what}{label}"))
}

/// `reporter` is the lab's address, for the `Reported-by:` line.
pub fn body(finding: &Finding, reporter: &str) -> String {
    let evidence = match &finding.shown {
        Shown::Culprit(culprit) => joined(&[
            measurement(finding, &culprit.result),
            checks(culprit),
            finding.explanation.text(finding.kind() == Kind::Improvement),
            other_metrics(culprit),
        ]),
        Shown::Loss(loss) => {
            joined(&[measurement(finding, &loss.result), failed_search(finding, loss)])
        }
        Shown::Breakage(breakage) => failure(finding, breakage),
    };
    joined(&[
        opening(finding),
        evidence,
        setting(finding),
        reproduction(finding),
        tags(finding, reporter),
    ])
}

fn failure(finding: &Finding, Breakage { failure, .. }: &Breakage) -> String {
    let it = if finding.commit().is_some() { "it" } else { "them" };
    let check = match finding.kind() {
        Kind::Build => {
            format!("The commit before {it} was built anew, between two builds that failed.")
        }
        _ => {
            format!(
                "In {CONFIRMING_PAIRS} fresh pairs the kernel failed every time, and never without {it}."
            )
        }
    };
    format!("{}\n\n{}", text::indent(&failure.excerpt).trim_end(), paragraph(&check))
}

fn failed_search(finding: &Finding, loss: &Loss) -> String {
    let text = paragraph(&format!(
        "Nobody is blamed: {}. Known culprits leave {} of the change unexplained.",
        loss.reason,
        format::change(loss.left_pct)
    ));
    text + &paragraph("Still possible:") + &candidates(finding)
}

fn candidates(finding: &Finding) -> String {
    let line = |commit: &super::CommitInfo| {
        format!("  {} {}\n", short_hash(&commit.hash), text::shorten(&commit.subject, 60))
    };
    let more = finding.shown.suspect().candidates.len().saturating_sub(finding.commits.len());
    let more = (more > 0).then(|| format!("  and {more} more\n"));
    finding.commits.iter().map(line).chain(more).collect()
}

fn opening(finding: &Finding) -> String {
    let change = match finding.shown.result() {
        Some(MetricResult { metric, judgement, .. }) => format!(
            "slowhound found that {metric} got {:.1}% {}",
            judgement.change_pct.abs(),
            if finding.kind() == Kind::Regression { "worse" } else { "better" }
        ),
        None if finding.kind() == Kind::Build => "slowhound found that the build fails".to_owned(),
        None => "slowhound found that the kernel crashes or hangs".to_owned(),
    };
    let suspect = finding.shown.suspect();
    let mut text = match finding.commit() {
        Some(commit) => {
            paragraph(&format!("{change} with:"))
                + &field("commit", &commit.hash)
                + &field("subject", &commit.subject)
                + &field("author", &format!("{} <{}>", commit.author_name, commit.author_email))
        }
        None if finding.is_without_culprit() => {
            paragraph(&format!("{change}, but no commit that is behind it."))
                + &field("from", suspect.bases.first().map_or("", |base| base))
                + &field("to", &suspect.head)
        }
        None => {
            let text = paragraph(&format!(
                "{change} with one of these {} commits. It could not be narrowed further, because \
                 some of them do not build or run.",
                suspect.candidates.len()
            ));
            text + &candidates(finding) + "\n"
        }
    };
    if let Some(origin) = &finding.origin {
        let place = format!("{}:{}, based on {}", origin.tree, origin.branch, origin.base_release);
        text += &field("branch", &place);
    }
    text
}

fn measurement(finding: &Finding, result: &MetricResult) -> String {
    let MetricResult { unit, better, judgement, .. } = result;
    let direction = better.word();
    let (base, head) = (format::value(judgement.base), format::value(judgement.head));
    let width = base.len().max(head.len());
    let change = format!(
        "{} ({:.0}% interval: {})",
        format::change(judgement.change_pct),
        100.0 * judgement.confidence,
        format::interval(judgement.interval_pct)
    );
    let change = match judgement.dissenting_change_pct() {
        Some(paired) => format!("{change}; typically {} within a pair", format::change(paired)),
        None => change,
    };
    let noise = match judgement.noise_pct {
        ..0.01 => "under 0.01%".to_owned(),
        percent => format!("{percent:.2}%"),
    };
    let boots = format!("{}, in pairs; they vary by {noise}", judgement.boots);
    let mut text = paragraph(&finding.case_facts.about)
        + &format!("  before    {base:>width$} {unit} (median; {direction} is better)\n")
        + &format!("  after     {head:>width$} {unit}\n")
        + &field("change", &change)
        + &field("boots", &boots);
    if let Some(culprit) = finding.culprit() {
        let change = format::change(culprit.ends_change_pct);
        text +=
            &field("at head", &format!("{change} from all commits together, known findings apart"));
    }
    if finding.is_layout_dependent() {
        text += "\n";
        text += &paragraph(
            "This change depends on code layout: it did not show when both kernels were linked at \
             other addresses. The commit may only have moved other code, so its author is not told.",
        );
    }
    if finding.machine.counted {
        text += "\n";
        text += &paragraph(
            "This is a change in path length: the machine is an emulator whose clock counts \
             instructions. It cannot see caches, lock contention or I/O, so the size on hardware \
             will differ.",
        );
    }
    text
}

fn checks(culprit: &Culprit) -> String {
    let item = |check: &Check| {
        let result = match check.result {
            CheckResult::Failed => "FAILED",
            other => other.word(),
        };
        field(check.kind.word(), &format!("{result}: {}", check.detail))
    };
    let items: String = culprit.checks.iter().map(item).collect();
    paragraph("A bisection led here, and none of its boots is in the figures. Checks:") + &items
}

fn other_metrics(culprit: &Culprit) -> String {
    let others = culprit.others.iter();
    let mut moved: Vec<&MetricResult> =
        others.filter(|other| other.judgement.verdict.is_change()).collect();
    if moved.is_empty() {
        return String::new();
    }
    moved.sort_by(|a, b| b.judgement.change_pct.abs().total_cmp(&a.judgement.change_pct.abs()));
    let mut table = Table::new(&[">change", "metric", "case"]);
    for other in moved.iter().take(MOST_OTHER_METRICS) {
        table.row(&[&format::change(other.judgement.change_pct), &other.metric, &other.case]);
    }
    let mut text =
        format!("Also moved in the same boots:\n\n{}", textwrap::indent(&table.to_string(), "  "));
    if moved.len() > MOST_OTHER_METRICS {
        text += &format!("  and {} more\n", moved.len() - MOST_OTHER_METRICS);
    }
    text
}

fn setting(finding: &Finding) -> String {
    let machine = &finding.machine;
    let mut text = "Measured on:\n\n".to_owned();
    text += &field("machine", &format!("{}: {}", machine.name, machine.description));
    if !finding.alike.is_empty() {
        text += &field(
            "also",
            &format!("{}; figures are scaled to a common level", finding.alike.join(", ")),
        );
    }
    if let Some(build) = &finding.build {
        text += &field("config", &build.config);
        text.extend(build.compiler.iter().map(|compiler| field("compiler", compiler)));
    }
    if let Some(command) = &finding.command {
        text += &format!("  command   {}\n", text::one_line(&command.run));
    }
    if finding.shown.result().is_none() {
        return text;
    }
    let setup = finding.case.setup.0.iter().map(|(key, value)| format!("{key}={value}"));
    let setup: Vec<String> = setup.map(|it| it.trim_end_matches('=').to_owned()).collect();
    text.extend((!setup.is_empty()).then(|| field("set-up", &setup.join(" "))));
    text.extend(finding.case_facts.commands.iter().map(|line| format!("  command   {line}\n")));
    text
}

fn reproduction(finding: &Finding) -> String {
    let suspect = finding.shown.suspect();
    let base = suspect.bases.first().map_or("", |base| short_hash(base));
    let mut words = what_to_run(
        finding.command.as_ref(),
        &finding.machine.name,
        &finding.case_facts,
        &finding.case.name,
    );
    // Any of the job's cases may have led to a crash.
    words.truncate(if finding.kind() == Kind::Boot { 4 } else { usize::MAX });
    let (first, rest) = words.split_at(2);
    format!(
        "To measure it again, in a checkout that has the commit:\n\n  \
         slowhound compare {base} {} {} \\\n    {}\n",
        short_hash(&suspect.head),
        text::shell_line(first),
        text::shell_line(rest)
    )
}

/// The options that measure one case again.
pub fn what_to_run(
    command: Option<&CommandFacts>,
    machine: &str,
    facts: &CaseFacts,
    case: &str,
) -> Vec<String> {
    let mut words = vec!["--machine", machine, "--job", &facts.job, "--case", case];
    words.extend(facts.overrides.iter().flat_map(|change| ["--set", change]));
    if let Some(CommandFacts { run, build, better, checkout, .. }) = command {
        words = vec!["--better", better.word(), "--run", run];
        words.extend(build.iter().flat_map(|build| ["--build", build]));
        words.extend((!checkout).then_some("--no-checkout"));
    }
    words.into_iter().map(str::to_owned).collect()
}

fn tags(finding: &Finding, reporter: &str) -> String {
    let commit = finding.commit().filter(|_| !finding.is_layout_dependent());
    let Some(commit) = commit.filter(|_| finding.kind() != Kind::Improvement) else {
        return String::new();
    };
    format!(
        "If you fix this in a separate commit, please add:\n\n  \
         Reported-by: {reporter}\n  Fixes: {} (\"{}\")\n",
        short_hash(&commit.hash),
        commit.subject
    )
}
