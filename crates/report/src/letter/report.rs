//! A finding as a plain-text mail. What decides whether it is read comes first.

use slowhound_model::costs::is_of_sharing;
use slowhound_model::finding::{Finding, Kind, Lifecycle, Shown, State};
use slowhound_model::request::{CheckKind, CheckResult, MetricResult, Origin};
use slowhound_model::text::prose::{UNCONFIRMED, field, joined, paragraph};
use slowhound_model::text::{self, format, short_hash};

use super::advice::{replies, reproduction, tags};
use super::context::{ReportContext, hash_of};
use super::evidence::{
    architectures, candidates, checks, failed_search, failure, measurement, other_cases,
};
use super::explanation::{counters_text, profile_text};
use super::reproducer::reproducer_of;

pub const MAX_LINES: usize = 100;

/// Of each list, until the mail would be too long.
const MAX_ROWS: usize = 6;
const MAX_FUNCTIONS: usize = 3;

/// It gets the number of rows that each of its lists may have, and is empty where it does not apply.
type Section = fn(&Finding, &ReportContext, usize) -> String;

const SECTIONS: &[Section] = &[
    |finding, context, rows| opening(finding, context, 2 * rows),
    |finding, context, _| measurement(finding, context),
    |_, context, _| architectures(&context.architectures),
    |finding, _, rows| evidence(finding, rows),
    |finding, _, rows| profile(finding, rows),
    |finding, context, _| caveats(finding, context),
    |finding, _, rows| counters_text(&finding.explanation, rows),
    |finding, context, _| setting(finding, context),
    |finding, _, rows| other_cases(finding, rows),
    |finding, _, rows| commands(finding, rows),
    |finding, context, _| reproduction(finding, context),
    |finding, context, _| tags(finding, context),
    |finding, context, _| replies(finding, context),
];

/// In the shape that maintainers filter on: `[tree:branch] [subsystem] hash: metric N% kind`.
pub fn subject(finding: &Finding, context: &ReportContext) -> String {
    let mut subject = String::new();
    if let Some(origin) = &finding.origin {
        subject += &format!("[{}:{}] ", origin.tree, origin.branch);
    }
    match finding.commit() {
        Some(commit) => {
            subject +=
                &format!("[{}] {}", subsystem_of(finding), short_hash(hash_of(commit, context)));
        }
        None if finding.is_without_culprit() => subject += "no single culprit",
        None => subject += &format!("one of {} commits", finding.shown.suspect().candidates.len()),
    }
    let kind = finding.kind().word();
    let what = match finding.shown.result() {
        Some(it) if is_of_sharing(&it.metric) => format!("{} {kind} {}", it.metric, values_of(it)),
        Some(MetricResult { metric, judgement, .. }) => {
            format!("{metric} {:.1}% {kind}", judgement.change_pct.abs())
        }
        None => format!("{kind} failure"),
    };
    let label = label_of(finding.is_layout_dependent(), finding.is_state_dependent());
    text::one_line(&format!("{subject}: {what}{label}"))
}

/// For a count near zero, of which a percentage says little.
fn values_of(MetricResult { judgement, .. }: &MetricResult) -> String {
    format!("from {:.2} to {:.2}", judgement.base, judgement.head)
}

pub fn label_of(is_layout_dependent: bool, is_state_dependent: bool) -> &'static str {
    match (is_layout_dependent, is_state_dependent) {
        (true, _) => " (layout-dependent)",
        (_, true) => " (state-dependent)",
        _ => "",
    }
}

/// The prefix of the commit's subject, or else the top directory that it changes.
pub(super) fn subsystem_of(finding: &Finding) -> String {
    let subject = finding.commits.first().map_or("", |commit| &commit.subject);
    let prefix = subject.trim_start_matches("Revert \"").split_once(": ").map(|parts| parts.0);
    let prefix = prefix.filter(|it| it.len() <= 30 && !it.contains(['[', ']']));
    let directory =
        finding.fingerprint.paths.first().and_then(|path| path.split(['/', '[', ']']).next());
    text::shorten(prefix.or(directory).unwrap_or("kernel"), 30)
}

pub fn body(finding: &Finding, context: &ReportContext) -> String {
    let mut bodies = (0..=MAX_ROWS).rev().map(|rows| body_with(finding, context, rows));
    let body = bodies.find(|body| body.lines().count() <= MAX_LINES);
    // Last and whole, so that it can be cut out, and takes no line from the evidence.
    let program = reproducer_of(finding)
        .map(|it| format!("\nThe same in C, which needs no slowhound:\n\n{it}"));
    body.unwrap_or_else(|| body_with(finding, context, 0)) + &program.unwrap_or_default()
}

fn body_with(finding: &Finding, context: &ReportContext, rows: usize) -> String {
    joined(&Vec::from_iter(SECTIONS.iter().map(|section| section(finding, context, rows))))
}

fn evidence(finding: &Finding, rows: usize) -> String {
    match &finding.shown {
        Shown::Culprit(culprit) => checks(culprit, 2 + rows),
        Shown::Loss(loss) => failed_search(finding, loss, 2 * rows),
        Shown::Breakage(breakage) => failure(finding, breakage, 2 + 3 * rows),
    }
}

fn profile(finding: &Finding, rows: usize) -> String {
    let is_faster = finding.kind() == Kind::Improvement;
    profile_text(&finding.explanation, is_faster, rows.clamp(1, MAX_FUNCTIONS))
}

fn opening(finding: &Finding, context: &ReportContext, max_candidates: usize) -> String {
    let change = match finding.shown.result() {
        Some(it) if is_of_sharing(&it.metric) => {
            let (metric, values) = (&it.metric, values_of(it));
            format!("slowhound found a change in what CPUs must share: {metric} went {values}")
        }
        Some(MetricResult { metric, judgement, .. }) => {
            let direction = if finding.kind() == Kind::Regression { "worse" } else { "better" };
            let nature = if finding.machine.counted { "a change in path length:" } else { "that" };
            format!(
                "slowhound found {nature} {metric} got {:.1}% {direction}",
                judgement.change_pct.abs()
            )
        }
        None if finding.kind() == Kind::Build => "slowhound found that the build fails".to_owned(),
        None if finding.kind() == Kind::Test => {
            format!("slowhound found that {} fails", finding.case.name)
        }
        None => "slowhound found that the kernel crashes or hangs".to_owned(),
    };
    let suspect = finding.shown.suspect();
    let mut text = match finding.commit() {
        Some(commit) => {
            let hash = hash_of(commit, context);
            let rebased = (hash != commit.hash).then(|| {
                field("tested as", &format!("{}, before a rebase", short_hash(&commit.hash)))
            });
            paragraph(&format!("{change} with:"))
                + &field("commit", hash)
                + &rebased.unwrap_or_default()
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
            text + &candidates(finding, max_candidates) + "\n"
        }
    };
    if let Some(Origin { tree, branch, base_release }) = &finding.origin {
        text += &field("branch", &format!("{tree}:{branch}, based on {base_release}"));
        text.extend(context.tree_url.iter().map(|url| format!("  tree      {url}\n")));
    }
    text
}

fn caveats(finding: &Finding, context: &ReportContext) -> String {
    if finding.shown.result().is_none() {
        return String::new();
    }
    let is_excused = finding.culprit().is_some_and(|it| it.is_excused());
    let check = context.lifecycle.tip_checks.last().filter(|it| is_excused && !it.is_gone);
    let overruling = check.map(|it| {
        format!(
            "The check that failed held this report back. More pairs have since shown that {} \
             still has the loss.",
            short_hash(&it.commit)
        )
    });
    let layout = finding.is_layout_dependent().then_some(
        "This change depends on code layout: it did not show when both kernels were linked at \
         other addresses. The commit may only have moved other code, so its author is not told.",
    );
    let state = finding.is_state_dependent().then_some(
        "This change depends on the state that the benchmark starts in: it did not hold with other \
         numbers of mappings and descriptors. The commit may only have moved the benchmark across \
         a step in the kernel's costs, so its author is not told.",
    );
    let clock = finding.machine.caveat();
    [overruling.as_deref(), layout, state, clock].into_iter().flatten().map(paragraph).collect()
}

fn setting(finding: &Finding, context: &ReportContext) -> String {
    let machine = &finding.machine;
    let mut text = "Measured on:\n".to_owned();
    text += &field("machine", &format!("{}: {}", machine.name, machine.description));
    text.extend(finding.has_unconfirmed_kernel.then(|| field("kernel", UNCONFIRMED)));
    if !finding.alike.is_empty() {
        let alike = finding.alike.join(", ");
        text += &field("also", &format!("{alike}; figures are scaled to a common level"));
    }
    if let Some(build) = &finding.build {
        text += &field("config", &build.config_name());
        text.extend(build.compiler.iter().map(|compiler| field("compiler", compiler)));
    }
    text.extend(at_the_tip(finding, context).map(|tip| field("tip", &tip)));
    let Lifecycle { merged_in, is_merged, .. } = &context.lifecycle;
    let merged = merged_in.as_deref().or(is_merged.then_some("upstream, in no release yet"));
    text.extend(merged.map(|merged| field("merged", merged)));
    text
}

/// Only what was measured is said to regress.
fn at_the_tip(finding: &Finding, context: &ReportContext) -> Option<String> {
    let (tip, tested) = (context.tip.as_ref()?, finding.head.as_deref()?);
    let place = format!("{} at {}", tip.branch, short_hash(&tip.head));
    let still = match finding.kind() {
        Kind::Regression => "still regresses",
        Kind::Improvement => "still gains",
        Kind::Build | Kind::Boot | Kind::Test => "still fails",
    };
    let size = finding.culprit().map(|it| {
        let is_undone = it.has_check(CheckKind::Revert, CheckResult::Passed);
        let revert = if is_undone { ", and a revert undoes the change" } else { "" };
        format!(": {} from its base{revert}", format::change(it.ends_change_pct))
    });
    let lifecycle = &context.lifecycle;
    let latest = lifecycle.tip_checks.last().map_or(finding.tested_tip(), |it| &it.commit);
    Some(match lifecycle.state {
        State::Fixed if lifecycle.may_have_moved() => {
            "it costs nothing now, but no known fix explains that".to_owned()
        }
        State::Fixed => format!("it is fixed: {}", lifecycle.reason.as_deref().unwrap_or_default()),
        _ if lifecycle.is_partly_fixed() => {
            format!("fixes take back {}% of it", lifecycle.recovered_pct)
        }
        _ if tip.head == latest && latest != tested => format!("{place} {still}"),
        _ if tip.head == tested => format!("{place} {still}{}", size.unwrap_or_default()),
        _ => format!(
            "{place} still has the commit; {} was the last to be measured",
            short_hash(latest)
        ),
    })
}

fn commands(finding: &Finding, rows: usize) -> String {
    if let Some(command) = &finding.command {
        return format!("The benchmark is:\n\n  {}\n", text::one_line(&command.run));
    }
    let (all, max) = (&finding.case_facts.commands, 1 + rows);
    if finding.shown.result().is_none() || all.is_empty() {
        return String::new();
    }
    let setup = finding.case.setup.0.iter().map(|(key, value)| format!("{key}={value}"));
    let setup: Vec<String> = setup.map(|it| it.trim_end_matches('=').to_owned()).collect();
    let mut text = match &setup[..] {
        [] => paragraph("The benchmark is:"),
        _ => paragraph(&format!("The benchmark, with {}, is:", setup.join(" "))),
    };
    text.extend(all.iter().take(max).map(|line| format!("  {}\n", text::one_line(line))));
    text.extend(
        (all.len() > max)
            .then(|| format!("  and {} more\n", format::count(all.len() - max, "line"))),
    );
    text
}
