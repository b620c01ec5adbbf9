//! What becomes of a finding after it is made.

use serde_json::json;

use crate::support::smtp::Server;
use crate::support::watching::{TREE, column};
use crate::support::{Lab, assert_has, list};

/// `master` is upstream, and the branch `work` of the tree `dev` has a commit that costs 10%.
fn with_finding() -> (Lab, crate::support::Repository, String) {
    let lab = Lab::watching("");
    let dev = lab.fork("dev");
    lab.watch(
        "upstream: true, releases: false",
        &format!("- {{name: dev, url: ../dev, branches: ['*'], releases: false, {TREE}}}\n"),
    );
    dev.git(&["checkout", "-b", "work"]);
    let slow = dev.slow_down("slow", "pipe", 100);
    lab.serve();
    assert_eq!(lab.finding()["commit"], slow);
    (lab, dev, slow)
}

#[track_caller]
fn state_after_serving(lab: &Lab) -> String {
    lab.serve();
    let finding = lab.finding();
    let quarters = finding["recovered_pct"].as_f64().unwrap() as i64 / 25;
    format!("{} {quarters}", finding["state"].as_str().unwrap())
}

fn history(lab: &Lab) -> String {
    column(&lab.finding()["history"], "text").join("\n")
}

#[test]
fn a_culprit_is_followed_through_a_drop_a_rewording_and_its_merge() {
    let (lab, dev, slow) = with_finding();
    dev.git(&["reset", "--hard", "v1.0"]);
    assert_eq!(state_after_serving(&lab), "dropped 0");

    dev.harmless("a", 1);
    dev.git(&["cherry-pick", &slow]);
    let reworded = dev.reword("pipe: another subject");
    assert_eq!(state_after_serving(&lab), "open 0");
    assert_has(&history(&lab), &format!("recognised in {} by its patch id", &reworded[..12]));

    lab.repository.git(&["pull", "--no-edit", "--no-ff", "../dev", "work"]);
    dev.git(&["checkout", "master"]);
    dev.git(&["branch", "-D", "work"]);
    lab.serve();
    assert_eq!(lab.finding()["merged"], true);
    assert_eq!(lab.finding()["merged_in"], json!(null));
    lab.repository.tag("v1.1-rc1");
    lab.repository.harmless("b", 1);
    lab.repository.tag("v1.1-rc2");
    assert_eq!(state_after_serving(&lab), "open 0");
    assert_eq!(lab.finding()["merged_in"], "v1.1-rc1");
    assert_eq!(list(&lab.mails()).len(), 1);
}

#[test]
fn a_fix_is_measured_and_a_partial_one_is_called_partial() {
    let (lab, dev, slow) = with_finding();
    dev.slow_down("vain", "pipe", 0);
    dev.reword(&format!("pipe: in vain\n\nFixes: {} (\"pipe: slow\")", &slow[..12]));
    assert_eq!(state_after_serving(&lab), "open 0");
    assert_has(&history(&lab), "has no effect");

    dev.slow_down("half", "pipe", -62);
    dev.reword("pipe: half\n\nFixes: 123456789abc (\"pipe: slow\")");
    assert_eq!(state_after_serving(&lab), "open 2");
    assert_has(&lab.run("findings list").stdout, "open, partial (");

    let id = lab.mails()[0]["message_id"].as_str().unwrap().replace(['<', '>'], "");
    dev.slow_down("rest", "pipe", -38);
    let rest = dev.reword(&format!("pipe: the rest\n\nCloses: https://lore.kernel.org/r/{id}/"));
    lab.serve();
    assert_eq!(lab.finding()["state"], "fixed");

    dev.git(&["revert", "--no-edit", &rest]);
    assert_eq!(state_after_serving(&lab), "open 2");
}

#[test]
fn a_revert_or_an_amended_culprit_is_measured_before_it_counts_as_fixed() {
    let (lab, dev, slow) = with_finding();
    dev.git(&["revert", "--no-edit", &slow]);
    dev.reword("pipe: take that out again");
    lab.serve();
    assert_eq!(lab.finding()["state"], "fixed");
    assert_has(&history(&lab), "reverts it");
    for state in ["open", "fixed"] {
        dev.git(&["revert", "--no-edit", "HEAD"]);
        lab.serve();
        assert_eq!(lab.finding()["state"], state);
    }

    dev.git(&["reset", "--hard", "v1.0"]);
    dev.slow_down("slow", "pipe", 101);
    assert_eq!(state_after_serving(&lab), "open 0");
    dev.git(&["reset", "--hard", "v1.0"]);
    dev.slow_down("slow", "pipe", 0);
    assert_eq!(state_after_serving(&lab), "fixed 4");
    assert_has(&history(&lab), "by its author and subject");
}

#[test]
fn a_backport_without_its_fix_is_reported_until_it_has_it() {
    let (lab, dev, slow) = with_finding();
    lab.repository.git(&["pull", "../dev", "work"]);
    lab.repository.slow_down("fix", "pipe", -100);
    let fix = lab.repository.reword(&format!("pipe: mend it\n\nFixes: {}", &slow[..12]));
    lab.serve();
    assert_eq!(lab.finding()["state"], "fixed");

    // Nothing but the upstream line tells what these are.
    let backport = |branch: &str, name: &str, cost, origin: &str| {
        dev.git(&["checkout", branch]);
        dev.slow_down(name, "pipe", cost);
        dev.reword(&format!("stable: {name}\n\n[ Upstream commit {origin} ]"))
    };
    for branch in ["lacking.y", "whole.y"] {
        dev.git(&["branch", branch, "v1.0"]);
        backport(branch, &format!("for-{branch}"), 100, &slow);
    }
    backport("whole.y", "mended", -100, &fix);
    for _ in 0..2 {
        assert_eq!(lab.serve().0["requests"], json!([]));
    }
    let subjects = column(&lab.mails(), "subject").join("\n");
    assert_eq!(subjects.lines().count(), 2, "{subjects}");
    assert_has(&subjects, "[dev:lacking.y]");
    assert_has(&lab.run("outbox show 2").stdout, &fix);
}

#[test]
fn the_owner_has_the_last_word_and_every_change_is_in_the_history() {
    let (lab, dev, slow) = with_finding();
    assert_has(&lab.error(2, "findings accept 1"), "--reason");
    assert_has(&lab.error(2, "findings accept 1 --reason ' '"), "empty");
    assert_has(&lab.error(2, "findings duplicate 1 1"), "itself");
    assert_has(&lab.error(2, "findings invalid 2"), "no finding 2");
    lab.json("findings accept 1 --reason 'the price of a fix'");
    dev.harmless("a", 1);
    assert_eq!(lab.serve().2, 3);
    dev.git(&["reset", "--hard", "v1.0"]);
    assert_eq!(state_after_serving(&lab), "accepted 0");

    dev.git(&["reset", "--hard", &slow]);
    lab.json("findings reopen 1");
    let silent = dev.slow_down("silent", "pipe", -100);
    assert_has(&lab.error(2, &format!("findings fix 1 {silent}")), "not a commit");
    lab.serve();
    lab.json(&format!("findings fix 1 {}", &silent[..12]));
    lab.serve();
    let finding = lab.json("findings list --state fixed")["findings"][0].take();
    let events = column(&finding["history"], "event").join(" ");
    assert_eq!(events, "found moved moved fix-seen measured recovered at-tip moved");
    assert_has(
        &lab.run("findings show 1").stdout,
        "accepted by the lab's owner: the price of a fix",
    );
    assert_eq!(column(&json!(lab.findings()), "state"), ["fixed", "duplicate"]);
    dev.harmless("b", 1);
    assert_eq!(lab.serve().0["requests"], json!([]));
}

#[test]
fn a_commit_that_breaks_the_build_or_the_boot_is_a_finding_until_a_head_works() {
    for (file, kind) in [("broken", "build"), ("panics", "boot")] {
        let lab = Lab::watching("");
        let (repository, mut culprits) = (&lab.repository, Vec::new());
        for round in 1..=2 {
            repository.harmless(&format!("a{round}"), 3);
            let subject = format!("oops {round}");
            culprits.push(repository.commit_file(&subject, file, &round.to_string()));
            repository.harmless(&format!("b{round}"), 2);
            lab.serve();
            let (answer, ..) = lab.push_harmless(&format!("c{round}"));
            assert_eq!(answer["requests"], json!([]));
            assert_eq!(column(&answer["tickets"], "outcome"), ["broken"]);
            let finding = lab.findings().pop().unwrap();
            assert_eq!([&finding["kind"], &finding["state"]], [kind, "open"]);
            repository.delete(file);
            lab.serve();
        }
        let findings = json!(lab.findings());
        assert_eq!(column(&findings, "commit"), culprits);
        assert_eq!(column(&findings, "state"), ["fixed"; 2]);
        assert_has(&lab.run("outbox show 1").stdout, &format!("{kind} failure"));
    }
}

#[test]
fn a_breakage_that_reaches_upstream_without_its_fix_opens_again() {
    let lab = Lab::watching("");
    let dev = lab.fork("dev");
    lab.watch("upstream: true", &format!("- {{name: dev, url: ../dev, {TREE}}}\n"));
    let broken = dev.commit_file("oops", "broken", "x");
    assert_eq!(state_after_serving(&lab), "open 0");
    dev.delete("broken");
    assert_eq!(state_after_serving(&lab), "fixed 0");
    lab.repository.git(&["pull", "../dev", &broken]);
    lab.serve();
    dev.harmless("a", 1);
    assert_eq!(state_after_serving(&lab), "open 0");
    assert_eq!(list(&lab.mails()).len(), 2);
}

#[test]
fn a_culprit_that_is_found_in_stable_stays_open_until_stable_has_the_fix() {
    let lab = Lab::watching("");
    let stable = lab.fork("stable");
    lab.watch("upstream: true", &format!("- {{name: stable, url: ../stable, {TREE}}}\n"));
    let origin = lab.repository.slow_down("slow", "pipe", 100);
    lab.repository.slow_down("fix", "pipe", -100);
    let fix = lab.repository.reword(&format!("pipe: mend it\n\nFixes: {}", &origin[..12]));
    stable.slow_down("slow", "pipe", 100);
    let backport = stable.reword(&format!("pipe: slow\n\ncommit {origin} upstream."));
    assert_eq!(state_after_serving(&lab), "open 0");
    assert_has(&lab.run("outbox show 2").stdout, &fix);

    stable.git(&["revert", "--no-edit", &backport]);
    stable.reword(&format!(
        "Revert it\n\nThis reverts commit {backport} which is\ncommit {origin} upstream."
    ));
    lab.serve();
    assert_eq!(lab.finding()["state"], "fixed");
}

#[test]
fn a_fix_or_a_new_version_that_makes_it_worse_is_reported() {
    let (lab, dev, slow) = with_finding();
    for (cost, more, mail) in [(300, "", "outbox show 2"), (300, "200 mmap\n", "outbox show 3")] {
        dev.git(&["reset", "--hard", "v1.0"]);
        dev.commit_file("pipe: slow", "cost/slow", &format!("{cost} pipe\n{more}"));
        assert_eq!(state_after_serving(&lab), "open 0");
        let has_mmap = lab.json(mail)["message"].as_str().unwrap().contains("micro.mmap");
        assert_eq!(has_mmap, !more.is_empty());
    }

    dev.git(&["reset", "--hard", &slow]);
    dev.slow_down("race", "pipe", 300);
    let costly = dev.reword(&format!("pipe: plug a race\n\nFixes: {}", &slow[..12]));
    lab.serve();
    assert_eq!(column(&json!(lab.findings()), "commit"), [&slow, &costly]);
    dev.harmless("a", 1);
    assert_eq!(lab.serve().0["requests"], json!([]));
}

#[test]
fn a_fix_of_a_fix_and_a_revert_of_the_merge_count() {
    let (lab, dev, slow) = with_finding();
    let mut fixed = slow.clone();
    for name in ["first", "second"] {
        dev.slow_down(name, "pipe", -50);
        fixed = dev.reword(&format!("pipe: {name} half\n\nFixes: {}", &fixed[..12]));
    }
    lab.serve();
    assert_eq!(lab.finding()["state"], "fixed");

    dev.git(&["reset", "--hard", &slow]);
    dev.harmless("a", 1);
    lab.repository.git(&["pull", "--no-edit", "--no-ff", "../dev", "work"]);
    assert_eq!(state_after_serving(&lab), "open 0");
    lab.repository.git(&["revert", "--no-edit", "-m1", "HEAD"]);
    lab.serve();
    assert_eq!(lab.finding()["state"], "fixed");
}

/// As the first release stored it: without a word on the states that it was measured over.
fn make_outdated(lab: &Lab) {
    lab.sql(r#"UPDATE evidence SET body = replace(body, ',"states":"within-boot"', '')"#);
    lab.sql("DELETE FROM marks WHERE name LIKE 'scanned%'");
}

#[test]
fn a_finding_of_the_first_micro_is_measured_again_before_its_mail_leaves() {
    for is_real in [true, false] {
        let server = Server::stopped().start();
        let lab = Lab::watching("");
        lab.add_machine("scripted", "nr_cpu: 8");
        lab.watch("", "mail: {from: bot@example.org}\n");
        lab.repository.slow_down("slow", "mmap", 77);
        lab.serve();
        make_outdated(&lab);
        lab.json("outbox approve 1");
        if !is_real {
            lab.write("on-run", "echo \"micro test=$3 ops=1000 nanoseconds=1000000 end\"; exit\n");
        }
        lab.mail_through(&server, "", "", "");
        let (answer, _, runs) = lab.serve();
        assert_eq!(runs, 16, "{answer}");
        let told = (lab.finding()["state"].take(), server.received().len());
        assert_eq!(told, if is_real { (json!("open"), 1) } else { (json!("invalid"), 0) });
        assert_eq!(lab.serve().2, 0);
    }
}
