//! Short mails about something other than a new finding.

use slowhound_model::error::Error;
use slowhound_model::finding::{Finding, Level, Lifecycle, News, Patch, State};
use slowhound_model::id::{FindingId, ReplyId};
use slowhound_model::notice::Notice;
use slowhound_model::text::prose::{field, joined, paragraph, some_of};
use slowhound_model::text::{self, format, short_hash};
use slowhound_stats::{CommitId, Judgement};

#[derive(Clone)]
pub struct Letter {
    pub subject: String,
    pub body: String,
}

impl Letter {
    pub fn new(subject: &str, sections: &[String]) -> Self {
        Self { subject: text::one_line(subject), body: joined(sections) }
    }

    pub fn of_notice(notice: &Notice) -> Self {
        match notice {
            Notice::Quarantine { machine, reason } => Self::of_quarantine(
                machine,
                &format!("The reference kernel failed two checks in a row on {machine}:"),
                reason,
                "The machine gets no other work, and no commit is blamed on its results. It is \
                 checked every hour, and returns to work when it passes. If it was changed on \
                 purpose, this makes its present state the usual one:",
            ),
            Notice::LostMachine { machine, reason } => Self::of_quarantine(
                machine,
                &format!("The machine {machine} did not come back from a boot:"),
                reason,
                "Its work moves to the others of its pool, or waits if there are none. If it has a \
                 reference kernel, it is checked every hour and returns to work when it passes. \
                 Once it is mended, this puts it back at once:",
            ),
            Notice::Trouble { machine, ticket, since, error } => {
                let since = format::time(*since);
                let sections = [
                    paragraph(&format!(
                        "The work for {ticket} has been failing since {since} UTC:"
                    )),
                    text::indent(error),
                    paragraph(
                        "It is tried again every hour, and on SIGHUP. `slowhound status` shows what else waits.",
                    ),
                ];
                Self::new(&format!("[slowhound] work for {machine} keeps failing"), &sections)
            }
            Notice::FailingCase { head, machine, case, reason } => {
                let opening =
                    format!("A case that has run on other kernels gave no result for {head}:");
                let sections = [
                    paragraph(&opening)
                        + &field("case", case)
                        + &field("machine", machine)
                        + &field("reason", reason),
                    paragraph(
                        "No commit was shown to be behind that. Until it runs again, the case covers nothing on this branch.",
                    ),
                ];
                Self::new(&format!("[slowhound] {case} fails for {head}"), &sections)
            }
            Notice::Backport { id, finding, branch, commit, fix } => {
                Self::of_backport(*id, finding, branch, commit, fix.as_ref())
            }
        }
    }

    fn of_quarantine(machine: &str, opening: &str, fault: &str, outlook: &str) -> Self {
        let release = format!("  slowhound machines release {machine}");
        let sections = [paragraph(opening), field("fault", fault), paragraph(outlook), release];
        Self::new(&format!("[slowhound] {machine} is quarantined"), &sections)
    }

    /// With the subject of an answer.
    pub fn in_reply_to(subject: &str, body: String) -> Self {
        let subject = text::shorten(subject, 300);
        let is_reply = subject.get(..3).is_some_and(|start| start.eq_ignore_ascii_case("re:"));
        Self::new(&if is_reply { subject } else { format!("Re: {subject}") }, &[body])
    }

    pub fn of_remark(subject: &str, remark: &str) -> Self {
        Self::in_reply_to(subject, paragraph(remark))
    }

    /// What is indented in the message is a program's own output.
    pub fn of_refusal(subject: &str, error: &Error) -> Self {
        let (problem, hints) = error.parts();
        let lines = problem.lines().map(|line| match line.starts_with(' ') {
            true => format!("{line}\n"),
            false => paragraph(&format!("slowhound could not do that: {line}")),
        });
        // Its reader does not have the lab.
        let hints = hints.into_iter().filter(|hint| !hint.contains("`slowhound "));
        let hints = hints.map(|hint| format!("\n{}", paragraph(&format!("Hint: {hint}."))));
        Self::in_reply_to(subject, String::from_iter(lines.chain(hints)).replace("\n\n\n", "\n\n"))
    }

    pub fn of_exposed_token(name: &str, message_id: &str) -> Self {
        let text = format!(
            "The mail {message_id} has shown your token {name} to other recipients than the lab, so it is revoked. The lab's owner can make a new one. To keep it from others, give it in a Bcc, as the lab's address with +TOKEN before the @."
        );
        Self::new("[slowhound] your token is revoked", &[paragraph(&text)])
    }

    pub fn of_held_reply(id: ReplyId, sender: &str, reason: &str) -> Self {
        let sections = [
            paragraph(&format!("A command from {sender} waits for you: {reason}.")),
            format!("  slowhound inbox show {id}\n  slowhound inbox approve {id}"),
            paragraph("`slowhound inbox` lists the others that come within this hour."),
        ];
        Self::new("[slowhound] a command waits for approval", &sections)
    }

    pub fn of_tested_head(head: &str, base: &str, machine: &str, cases: &[String]) -> Self {
        let sections = [
            paragraph(&format!(
                "slowhound screened {head} against {base} on {machine}, and found nothing new."
            )),
            paragraph(&format!("It ran {}.", some_of(cases, 20, "case"))),
            paragraph(
                "One boot shows a step of about four times the noise. Smaller ones show when the next release is measured.",
            ),
        ];
        Self::new(&format!("[slowhound] {head}: nothing new"), &sections)
    }

    /// The merge, the fix, the retraction or its end, whichever its lifecycle has come to. `tracker` is
    /// there if regzbot follows the thread, and holds the report that a duplicate repeats.
    pub fn of_follow_up(
        subject: &str,
        finding: &Finding,
        lifecycle: &Lifecycle,
        news: News,
        tracker: Option<Option<&str>>,
    ) -> Self {
        let what = match finding.commit() {
            Some(commit) => {
                let hash = lifecycle.culprits().pop().unwrap_or_else(|| commit.hash.clone());
                format!("{} (\"{}\")", short_hash(&hash), commit.subject)
            }
            None => "the commits in that report".to_owned(),
        };
        let reason = lifecycle.reason.as_deref().unwrap_or_default();
        let helps = |patch: &&Patch| {
            let is_in_tip =
                lifecycle.tip_checks.last().is_none_or(|it| it.patches.contains(&patch.id));
            patch.is_fix
                && !patch.is_range
                && patch.share.is_none_or(|share| share < 0.0)
                && is_in_tip
        };
        let fixes = lifecycle.patches.iter().filter(helps).filter_map(|patch| patch.commits.last());
        let fixes: Vec<&str> = fixes.map(short_hash).collect();
        let (prose, regzbot) = match lifecycle.state {
            State::Invalid => (
                format!(
                    "Please disregard that report: it was wrong to blame {what}. It is marked as invalid: {reason}. Sorry for the noise."
                ),
                Some(format!("invalid: {reason}")),
            ),
            State::Fixed if lifecycle.may_have_moved() => (
                format!(
                    "The tip no longer runs faster without {what}. But no known fix explains that, so the slow code may only have moved. The lab closes this finding, and goes on searching for whatever the tip has lost."
                ),
                None,
            ),
            State::Fixed if fixes.is_empty() => {
                (format!("This is fixed: {reason}. Thank you."), Some(format!("resolve: {reason}")))
            }
            State::Fixed => (
                format!("This is fixed by {}: {reason}. Thank you.", some_of(&fixes, 5, "commit")),
                fixes.last().map(|fix| format!("fix: {fix}")),
            ),
            State::Accepted => (
                format!("The cost of {what} is accepted: {reason}."),
                Some(format!("resolve: accepted: {reason}")),
            ),
            State::Duplicate => (
                "This is the same as another finding, and is followed there.".to_owned(),
                Some(
                    tracker
                        .flatten()
                        .map_or("resolve: duplicate".to_owned(), |it| format!("dup-of: {it}")),
                ),
            ),
            State::Dropped => (
                format!("No branch that the lab watches has {what} any more."),
                Some("resolve: the culprit was dropped".to_owned()),
            ),
            _ if matches!(news, News::Reinstated(_) | News::Reopened(_)) => {
                let culprit = finding.commit().and(lifecycle.culprits().pop());
                (
                    format!("That report on {what} stands after all: {reason}."),
                    culprit.map(|it| format!("introduced: {}", short_hash(&it))),
                )
            }
            _ => {
                let tag = lifecycle.merged_in.as_ref();
                let place = tag.map_or("upstream".to_owned(), |tag| format!("upstream, in {tag}"));
                let left = match lifecycle.recovered_pct {
                    0 => "No fix has been measured yet.".to_owned(),
                    percent => format!("Fixes take back only {percent}% of the change."),
                };
                (format!("{what} is now merged {place}. {left}"), None)
            }
        };
        let regzbot = regzbot.filter(|_| tracker.is_some()).map(|it| format!("#regzbot {it}\n"));
        let numbers = (lifecycle.state == State::Fixed).then(|| numbers_of_fix(finding, lifecycle));
        let sections = [Some(paragraph(&prose)), numbers, regzbot].map(Option::unwrap_or_default);
        Self::in_reply_to(subject, joined(&sections))
    }

    /// `fix` is a hash and a subject.
    fn of_backport(
        id: FindingId,
        finding: &Finding,
        place: &str,
        backport: &CommitId,
        fix: Option<&(CommitId, String)>,
    ) -> Self {
        let effect = match finding.shown.result() {
            Some(result) => {
                let change = format::change(result.judgement.change_pct);
                format!("changes {} in {} by {change}", result.metric, result.case)
            }
            None => format!("breaks the {}", finding.kind().word()),
        };
        let (subject, original) = (&finding.fingerprint.subject, &finding.shown.suspect().head);
        let advice = match fix {
            Some((hash, subject)) => {
                paragraph("The branch lacks its fix:")
                    + &field("commit", hash)
                    + &field("subject", subject)
            }
            None => paragraph("No fix is known yet."),
        };
        let sections = [
            paragraph(&format!("{place} has a backport of the culprit of finding {id}:"))
                + &field("commit", backport)
                + &field("subject", subject),
            paragraph(&format!(
                "As {}, it {effect} on {}. The backport itself was not bisected.",
                short_hash(original),
                finding.machine.name
            )),
            advice,
        ];
        let lack = if fix.is_some() { "without its fix" } else { "while it has no fix" };
        let kind = if finding.shown.result().is_some() { "regression" } else { "breakage" };
        Self::new(
            &format!("[{place}] {}: a {kind} was backported {lack}", short_hash(backport)),
            &sections,
        )
    }
}

/// What the culprit cost, what each fix takes back, and where the tip stands.
fn numbers_of_fix(finding: &Finding, lifecycle: &Lifecycle) -> String {
    let (Some(result), Some(check)) = (finding.shown.result(), lifecycle.tip_checks.last()) else {
        return String::new();
    };
    let values = |from: f64, to: f64| {
        format!("{} to {} {}", format::value(from), format::value(to), result.unit)
    };
    let Judgement { base, head, change_pct, .. } = result.judgement;
    let mut text = field("metric", &format!("{} in {}", result.metric, result.case));
    text +=
        &field("culprit", &format!("{}, from {}", format::change(change_pct), values(base, head)));
    for patch in lifecycle.patches.iter().filter(|it| it.is_fix && check.patches.contains(&it.id)) {
        if let Some((commit, share)) =
            patch.commits.last().zip(patch.share.filter(|share| *share < 0.0))
        {
            let (what, percent) =
                (if patch.is_range { "a range up to " } else { "" }, finding.recovered_pct(share));
            text +=
                &field("fix", &format!("{what}{} takes back {percent:.0}%", short_hash(commit)));
        }
    }
    let tip = short_hash(&check.commit);
    let Some(Level { before, now, change_pct: since }) = check.level else {
        let what = if lifecycle.may_have_moved() { "pay for the culprit" } else { "have the loss" };
        return text + &field("tip", &format!("{tip} was measured not to {what}"));
    };
    let (change, values) = (format::change(since), values(before, now));
    text += &field("tip", &format!("{tip} is {change} from before the culprit: {values}"));
    match since / change_pct > 0.5 && !lifecycle.may_have_moved() {
        true => joined(&[text, paragraph("What the tip still loses is owed to other commits.")]),
        false => text,
    }
}
