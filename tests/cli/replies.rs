//! Replies to a report: who is believed, and what their commands do.

use serde_json::json;

use crate::support::mailing::SIGNED;
use crate::support::smtp::{Server, header, prose};
use crate::support::watching::column;
use crate::support::{Lab, assert_has, list};

/// With its report.
fn with_finding() -> (Server, Lab, String) {
    let (server, lab) = Lab::with_server("mail_authors: true", "owner: lab@example.org", "");
    lab.push_loss("slow");
    let report = server.latest();
    (server, lab, report)
}

#[test]
fn a_patch_in_a_reply_is_tested_once_the_owner_lets_it_onto_hardware() {
    let (server, lab, report) = with_finding();
    let fork = lab.fork("fix");
    fork.slow_down("slow", "pipe", 40);
    let patch = fork.git(&["diff", "HEAD^"]);
    let text = format!("> It is slow.\n\nTry this.\n#slowhound test\n\n{patch}");
    let reply = lab.reply(&report, SIGNED, &text);
    lab.deliver(&format!("List-Id: <perf.example.org>\nPrecedence: bulk\n{reply}"));
    assert_eq!(lab.serve().1, 0);
    assert_eq!(column(&lab.replies(), "state"), ["held"]);
    assert_eq!(lab.finding()["author_responded"], true);
    assert!(
        server.received().iter().any(|mail| prose(mail).contains("on scripted, which is hardware"))
    );

    lab.json("inbox approve 1");
    lab.serve();
    let (answer, count) = (server.latest(), server.received().len());
    assert_eq!(
        header(&answer, "References"),
        format!("{} {}", header(&report, "Message-ID"), header(&reply, "Message-ID"))
    );
    assert_eq!(header(&answer, "X-RcptTo"), "author@example.org, perf@example.org");
    assert_eq!(header(&answer, "Auto-Submitted"), "auto-replied");
    let share: u32 =
        prose(&answer).split_once("helps in part: it recovers ").unwrap().1[..2].parse().unwrap();
    assert!(share.abs_diff(59) <= 3, "{answer}");
    let [culprit, parent] =
        ["HEAD", "HEAD^"].map(|it| lab.repository.git(&["rev-parse", "--short=12", it]));
    assert_has(&prose(&answer), &format!("good bad fixed commit {parent} {culprit} "));
    assert_has(&prose(&answer), &format!("base {culprit}, the culprit"));

    // Neither it nor the answer, which a list sends back, is acted on again.
    lab.deliver(&reply);
    lab.deliver(&answer);
    lab.serve();
    assert_eq!((server.received().len(), list(&lab.replies()).len()), (count, 1));
    assert_eq!(lab.finding()["state"], "open");
}

#[test]
fn a_branch_is_fetched_only_from_an_allowed_address() {
    let (server, lab, report) = with_finding();
    let fork = lab.fork("fix");
    fork.delete("cost/slow");
    let (_daemon, url) = fork.served();
    lab.mail_through(&server, "", "", &format!("submissions: {{allow_urls: ['{url}']}}"));
    let answer_to = |number: usize, text: &str| {
        lab.reply(&report, SIGNED, text);
        lab.serve();
        if lab.replies()[number - 1]["state"] == "held" {
            lab.json(&format!("inbox approve {number}"));
        }
        lab.serve();
        prose(&server.latest())
    };
    let stale = "#slowhound test\n--- a/cost/slow\n+++ b/cost/slow\n@@ -1 +1 @@\n-7 pipe\n+0 pipe";
    let path = fork.path.display();
    for (number, text, expected) in [
        (1, format!("#slowhound test\n{url}\nmaster"), "This fixes it"),
        (2, format!("#slowhound test {path} master"), "is not a plain https, http or git URL"),
        (3, format!("#slowhound test {url}-other master"), "does not fetch from"),
        (4, format!("#slowhound test {url} --upload-pack=true"), "is not the name of a branch"),
        (5, stale.to_owned(), "does not apply to"),
    ] {
        assert_has(&answer_to(number, &text), expected);
    }

    // As `git send-email --in-reply-to` sends a fix of two patches.
    fork.git(&["reset", "--hard", "HEAD^"]);
    fork.commit("prepare", 0);
    fork.delete("cost/slow");
    let series = fork.series("HEAD~2", &format!("--in-reply-to={}", header(&report, "Message-ID")));
    for mail in &series {
        let mail =
            mail.split_once('\n').unwrap().1.replace("*** BLURB HERE ***", "#slowhound test");
        lab.deliver(&format!("{SIGNED}{mail}"));
        lab.serve();
    }
    lab.json("inbox approve 6");
    lab.serve();
    let answer = prose(&server.latest());
    assert_has(&answer, "This fixes it");
    assert_has(&answer, "the base and 2 commits");
}

#[test]
fn a_from_line_proves_nothing_and_robots_get_no_answer() {
    let (server, lab, report) = with_finding();
    lab.reply_with(&report, "Auto-Submitted: auto-replied", "#slowhound invalid");
    lab.reply(&report, &format!("Return-Path: <>\n{SIGNED}"), "#slowhound invalid");
    lab.reply_with(&report, "From: bot+x@example.org", "#slowhound invalid");
    lab.deliver("\u{0}\u{1} no mail at all");
    lab.serve();
    assert_eq!(lab.replies(), json!([]));
    assert_eq!(lab.finding()["author_responded"], false);
    assert_eq!(server.received().len(), 1);

    let token = lab.mail_token("friend@example.net");
    let through = format!("Delivered-To: bot+{token}@example.org\n");
    let forged = lab.reply(&report, "", "#slowhound accept it closes a hole");
    lab.reply_with(&report, "From: other@example.org", "#slowhound invalid");
    lab.reply(&report, &through, "#slowhound invalid");
    lab.serve();
    assert_eq!(column(&lab.replies(), "state"), ["held"; 3]);
    assert_eq!(lab.finding()["state"], "open");
    assert_eq!(header(&server.received()[1], "X-RcptTo"), "lab@example.org");
    assert_eq!(server.received().len(), 2);

    // The direct copy has the signature that the list's had lost.
    lab.deliver(&format!("{SIGNED}{forged}"));
    lab.serve();
    assert_eq!(lab.finding()["reason"], "it closes a hole");
    assert_has(&lab.run("findings show 1").stdout, "accepted by author@example.org");

    let friend = format!("{through}From: friend@example.net\n");
    lab.reply(&report, &friend, "#slowhound invalid wrong\nmachine");
    lab.serve();
    assert_eq!(lab.finding()["state"], "invalid");
    assert_has(&prose(&server.latest()), "marked as invalid: wrong machine.");
    lab.json("findings reopen 1 --reason 'it was the right one'");
    lab.serve();
    assert_has(&prose(&server.latest()), "stands after all");
    assert!(!lab.sql(".dump").contains(&token));
}

#[test]
fn a_fix_can_be_named_before_it_is_pushed_and_a_thread_can_be_muted() {
    let (server, lab, report) = with_finding();
    let say = |text: &str| {
        lab.reply(&report, SIGNED, text);
        lab.serve();
        prose(&server.latest())
    };
    assert_has(&say("#slowhound dup 1"), "would be a duplicate itself");
    assert_has(
        &say("#slowhound fix pipe: be quick again\nThanks"),
        "No commit after the culprit on a watched branch matches \"pipe: be quick again\"",
    );
    assert_has(&say("#slowhound mute"), "Nobody gets more mail about finding 1");
    assert_has(&say("#slowhound mute me"), "author@example.org gets no more mail");
    let count = server.received().len();
    lab.repository.delete("cost/slow");
    lab.repository.reword("pipe: be quick again");
    lab.serve();
    assert_eq!((&lab.finding()["state"], server.received().len()), (&json!("fixed"), count));

    lab.repository.slow_down("other", "futex", 100);
    lab.serve();
    assert_eq!(header(&server.latest(), "X-RcptTo"), "perf@example.org");
    let second = server.latest();
    lab.reply(&second, SIGNED, "#slowhound dup 1");
    // A robot that does not say so runs into the limit.
    (0..8).for_each(|_| drop(lab.reply(&report, SIGNED, "#slowhound frobnicate")));
    lab.serve();
    assert_eq!(lab.findings()[1]["state"], "duplicate");
    assert_eq!(column(&lab.mails(), "hold").iter().filter(|it| **it == "busy-thread").count(), 2);
}

#[test]
fn a_fix_that_is_named_as_the_kernel_names_commits_is_measured() {
    let (server, lab, report) = with_finding();
    lab.repository.mend("slow");
    lab.heed_mends();
    let fix = &lab.repository.head()[..12];
    let command = format!("#slowhound fix commit {fix} (\"pipe: reworded since\")");
    lab.reply_with(&report, "Reply-To: other@example.net", &command);
    lab.serve();
    lab.serve();
    let answer = server.find(|it| prose(it).contains("it is measured as the fix"));
    assert_has(&prose(&answer), &format!("{fix} (\"pipe: rework it\") is on a watched branch"));
    assert_eq!(lab.finding()["state"], "fixed");
    // No signature need cover `Reply-To`, and the finding is private.
    assert_eq!(header(&answer, "X-RcptTo"), "author@example.org, perf@example.org");
}

#[test]
fn the_answer_about_a_public_finding_goes_to_reply_to() {
    let (server, lab) = Lab::with_server("visibility: public", "", "");
    lab.push_loss("slow");
    lab.reply_with(&server.latest(), "Reply-To: home@example.net", "#slowhound mute");
    lab.serve();
    assert_eq!(header(&server.latest(), "X-RcptTo"), "home@example.net, perf@example.org");
}

#[test]
fn a_wildcard_admits_nobody_who_writes_through_a_relay() {
    let (_server, lab, report) = with_finding();
    lab.edit_settings("[author@example.org]", "['*@example.org']");
    lab.reply_with(&report, "From: devnull+anybody.example.net@example.org", "#slowhound invalid");
    lab.serve();
    lab.reply_with(&report, "From: colleague@example.org", "#slowhound accept it is safer");
    lab.serve();
    assert_eq!(column(&lab.replies(), "state"), ["held", "done"]);
    assert_eq!(lab.finding()["state"], "accepted");
}

/// Else each reply would cost more than the last.
#[test]
fn a_plain_reply_is_taken_without_reading_its_findings_history() {
    let (_server, lab, report) = with_finding();
    lab.sql("INSERT INTO events (finding_id, body, created_at) VALUES (1, 'unreadable', 0)");
    lab.reply(&report, SIGNED, "Thanks.");
    let log = lab.run("serve --once").stderr;
    assert_eq!(lab.sql("SELECT state FROM replies"), "done", "{log}");
}
