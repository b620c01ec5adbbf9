//! The end of a report: what its reader can do.

use slowhound_model::finding::{CommitInfo, Finding, Kind};
use slowhound_model::request::{CaseFacts, CommandFacts};
use slowhound_model::suite::Program;
use slowhound_model::text::prose::paragraph;
use slowhound_model::text::{self, short_hash};

use super::context::{BundlePlace, ReportContext, hash_of};

pub fn reproduction(finding: &Finding, context: &ReportContext) -> String {
    let opening = "To see it yourself, in a checkout that has the commit";
    match (&context.bundle, &context.page) {
        (BundlePlace::InThisMail, _) => {
            paragraph(&format!("{opening}, save this mail with its headers and run:"))
                + "  slowhound reproduce report.eml\n"
        }
        (BundlePlace::OnPage, Some(page)) => {
            format!(
                "{opening}:\n\n  curl -o bundle.json {page}/bundle\n  slowhound reproduce bundle.json\n"
            )
        }
        (BundlePlace::OnPrivatePage, Some(page)) => {
            paragraph(&format!("{opening}, with your token for the lab in $SLOWHOUND_TOKEN:"))
                + "  curl -f -H \"Authorization: Bearer $SLOWHOUND_TOKEN\" -o bundle.json \\\n"
                + &format!("    {page}/bundle\n  slowhound reproduce bundle.json\n")
        }
        (BundlePlace::InLab(id), _) => {
            paragraph(&format!(
                "{opening}, with the file that `slowhound findings bundle {id}` writes in the lab:"
            )) + "  slowhound reproduce bundle.json\n"
        }
        _ => {
            let suspect = finding.shown.suspect();
            let base = suspect.bases.first().map_or("", |base| short_hash(base));
            let Finding { command, machine, case_facts, case, .. } = finding;
            let words = what_to_run(command.as_ref(), &machine.name, case_facts, &case.name);
            let (first, rest) = words.split_at(2);
            let (head, first, rest) =
                (short_hash(&suspect.head), text::shell_line(first), text::shell_line(rest));
            format!("{opening}:\n\n  slowhound compare {base} {head} {first} \\\n    {rest}\n")
        }
    }
}

/// The options that measure one case again.
pub fn what_to_run(
    command: Option<&CommandFacts>,
    machine: &str,
    facts: &CaseFacts,
    case: &str,
) -> Vec<String> {
    let program = facts.program.as_ref().map(Program::options);
    let mut words = vec!["--machine", machine];
    match &program {
        Some(options) => words.extend(options.iter().map(String::as_str)),
        None => words.extend(["--job", &facts.job, "--case", case]),
    }
    words.extend(facts.overrides.iter().flat_map(|change| ["--set", change]));
    if let Some(CommandFacts { run, build, better, checkout, .. }) = command {
        words = vec!["--better", better.word(), "--run", run];
        words.extend(build.iter().flat_map(|build| ["--build", build]));
        words.extend((!checkout).then_some("--no-checkout"));
    }
    words.into_iter().map(str::to_owned).collect()
}

/// A patch that is not merged gets a new version, and no fix.
pub fn tags(finding: &Finding, context: &ReportContext) -> String {
    let Some(commit) = fixable_commit(finding) else {
        return context.page.as_ref().map(|page| format!("More: {page}\n")).unwrap_or_default();
    };
    let hash = short_hash(hash_of(commit, context));
    let mut text = paragraph("If you fix this in a separate commit, please add:");
    // checkpatch.pl wants a `Closes:` line right after `Reported-by:`.
    let report = context.archived.as_ref().or(context.page.as_ref());
    text.extend(report.map(|url| format!("Reported-by: {}\nCloses: {url}\n", context.reporter)));
    text += &format!("Fixes: {hash} (\"{}\")\n", commit.subject);
    if let (Some(_), Some(page)) = (&context.archived, &context.page) {
        text += &format!("\nMore: {page}\n");
    }
    text.extend(context.has_regzbot.then(|| format!("\n#regzbot introduced: {hash}\n")));
    text
}

/// No line of it starts with a command, or a reply that quotes it badly would give one.
pub fn replies(finding: &Finding, context: &ReportContext) -> String {
    match finding.kind() {
        _ if !context.takes_replies => String::new(),
        Kind::Improvement => paragraph(
            "A reply may have one command on a line of its own: \"#slowhound invalid REASON\" or \"#slowhound mute\".",
        ),
        _ => paragraph(
            "To have a fix tested, reply with the patch and the line \"#slowhound test\", or with \
             \"#slowhound test URL BRANCH\". The other commands are: rerun KEY=VALUE, fix COMMIT, \
             accept REASON, invalid REASON, dup ID, mute, and mute me.",
        ),
    }
}

/// The commit that a fix would name in its `Fixes:` line.
fn fixable_commit(finding: &Finding) -> Option<&CommitInfo> {
    let is_fixable = !finding.is_incidental()
        && finding.kind() != Kind::Improvement
        && finding.submission.is_none();
    finding.commit().filter(|_| is_fixable)
}

pub fn tells_regzbot(finding: &Finding, context: &ReportContext) -> bool {
    context.has_regzbot && fixable_commit(finding).is_some()
}
