//! The outbox sends what is still true, once, and says what it cannot send.

use std::fs;

use serde_json::{Value, json};

use crate::support::smtp::{Server, header, prose};
use crate::support::watching::{DAY, START, TREE, column};
use crate::support::{Lab, assert_has, list};

fn with_loss(server: &Server, tree_keys: &str, mail_keys: &str) -> Lab {
    let lab = Lab::mailing(server, tree_keys, mail_keys, "");
    lab.repository.slow_down("slow", "pipe", 100);
    lab
}

#[test]
fn a_mail_is_held_after_two_unknown_outcomes() {
    let server = Server::stopped().start();
    let lab = with_loss(&server, "", "helo: lab.example.org");
    fs::write(server.file("silent"), "").unwrap();
    for day in 0..4 {
        lab.set_time(START + day * DAY);
        lab.run("serve --once");
    }
    let mail = &lab.mails()[0];
    assert_eq!(mail["state"], "held");
    assert_eq!(mail["hold"], "unknown-outcome");
    assert_eq!(server.received().len(), 2);

    fs::remove_file(server.file("silent")).unwrap();
    assert_eq!(lab.json("outbox approve 1")["mails"][0]["state"], "sent");
    assert_eq!(header(&server.latest(), "X-Helo"), "lab.example.org");
}

#[test]
fn reopening_withdraws_an_unsent_retraction() {
    let server = Server::stopped().start();
    let lab = with_loss(&server, "", "");
    lab.serve();
    lab.json("findings invalid 1 --reason 'a slip'");
    assert_eq!(column(&lab.mails(), "state"), ["sent", "queued"]);
    lab.json("findings reopen 1");
    assert_eq!(column(&lab.mails(), "hold"), ["null", "overtaken"]);
    lab.serve();
    assert_eq!(server.received().len(), 1);
}

#[test]
fn a_follow_up_that_was_overtaken_leaves_once_it_is_true_again() {
    let (server, lab) = (Server::stopped().start(), Lab::watching(""));
    let trees = format!("upstream: true}}\n- {{name: next, url: ../next, {TREE}");
    lab.watch(&trees, &format!("mail: {{{}}}", server.setting()));
    lab.fork("next").slow_down("slow", "pipe", 100);
    lab.serve();
    lab.json("outbox approve 1");
    lab.repository.git(&["pull", "../next", "master"]);
    lab.serve();
    let notice_after = |line: &str| {
        lab.json(line);
        let mails = lab.mails();
        let is_reply = |it: &&Value| it["subject"].as_str().unwrap().starts_with("Re: ");
        let notice = list(&mails).iter().find(is_reply).unwrap();
        json!([notice["state"], notice["hold"]])
    };
    assert_eq!(notice_after("findings accept 1 --reason safer"), json!(["dropped", "overtaken"]));
    assert_eq!(notice_after("findings reopen 1"), json!(["held", null]));
}

#[test]
fn a_report_that_cannot_leave_shows_at_home_and_comes_back_with_its_finding() {
    let server = Server::stopped();
    let lab = with_loss(&server, "", "");
    lab.error(3, "serve --once");
    let (daemon, owner) = lab.visited_by_owner();
    assert_has(&owner.page(""), "1 mail</a> cannot leave: ");
    drop(daemon);

    let server = server.start();
    lab.json("findings invalid 1 --reason 'a slip'");
    lab.serve();
    assert_eq!(column(&lab.mails(), "hold"), ["withdrawn"]);
    lab.json("findings reopen 1");
    lab.serve();
    let [report] = &server.received()[..] else { panic!("{:?}", server.received()) };
    assert_has(report, "\nFixes: ");
}

#[test]
fn regzbot_hears_of_findings_that_are_accepted_duplicates_or_dropped() {
    let server = Server::stopped().start();
    let archive = "archive: 'https://lore.example.org/perf/'";
    let lab = with_loss(&server, "visibility: public, regzbot: true", archive);
    lab.serve();
    let (first, kept) = (header(&server.latest(), "Message-ID"), lab.repository.head());
    let word_after = |line: &str| {
        lab.json(line);
        lab.serve();
        prose(&server.latest())
    };
    lab.repository.slow_down("other", "futex", 100);
    lab.serve();
    let original = format!("https://lore.example.org/perf/{}/", first.trim_matches(['<', '>']));
    assert_has(&word_after("findings duplicate 2 1"), &format!("#regzbot dup-of: {original}"));
    assert_has(
        &word_after("findings accept 1 --reason safer"),
        "#regzbot resolve: accepted: safer",
    );
    assert_has(&word_after("findings reopen 1"), &format!("#regzbot introduced: {}", &kept[..12]));

    lab.repository.git(&["reset", "--hard", "v1.0"]);
    lab.repository.commit("instead", 0);
    lab.serve();
    lab.set_time(START + 30 * DAY);
    assert_has(&word_after("status"), "#regzbot resolve: the culprit was dropped");
}
