//! Short mails about something other than a new finding.

use super::Finding;
use super::prose::{field, joined, paragraph};
use crate::text::{self, format, short_hash};

pub struct Letter {
    pub subject: String,
    pub body: String,
}

impl Letter {
    fn new(subject: &str, sections: &[String]) -> Self {
        Self { subject: text::one_line(subject), body: joined(sections) }
    }

    pub fn of_quarantine(machine: &str, reason: &str) -> Self {
        let sections = [
            paragraph(&format!("The reference kernel failed two checks in a row on {machine}:")),
            field("fault", reason),
            paragraph(
                "The machine gets no other work, and no commit is blamed on its results. It is \
                 checked every hour, and returns to work when it passes. If it was changed on \
                 purpose, this makes its present state the usual one:",
            ),
            format!("  slowhound machines release {machine}"),
        ];
        Self::new(&format!("[slowhound] {machine} is quarantined"), &sections)
    }

    pub fn of_trouble(machine: &str, ticket: &str, since: i64, error: &str) -> Self {
        let sections = [
            paragraph(&format!(
                "The work for {ticket} has been failing since {} UTC:",
                format::time(since)
            )),
            text::indent(error),
            paragraph(
                "It is tried again every hour, and on SIGHUP. `slowhound status` shows what else waits.",
            ),
        ];
        Self::new(&format!("[slowhound] work for {machine} keeps failing"), &sections)
    }

    pub fn of_failing_case(head: &str, machine: &str, case: &str, reason: &str) -> Self {
        let sections = [
            paragraph(&format!("A case that has run on other kernels gave no result for {head}:"))
                + &field("case", case)
                + &field("machine", machine)
                + &field("reason", reason),
            paragraph(
                "That is not bisected. Until it runs again, the case covers nothing on this branch.",
            ),
        ];
        Self::new(&format!("[slowhound] {case} fails for {head}"), &sections)
    }

    /// `fix` is a hash and a subject.
    pub fn of_backport(
        id: i64,
        finding: &Finding,
        place: &str,
        backport: &str,
        fix: Option<(&str, &str)>,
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
