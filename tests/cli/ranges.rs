//! Commits that do not build are one finding, with their own size and their own fix.

use serde_json::json;

use crate::support::mailing::SIGNED;
use crate::support::smtp::prose;
use crate::support::watching::column;
use crate::support::{Lab, assert_has, assert_near, assert_says};

#[test]
fn a_range_that_merges_a_slow_branch_is_charged_with_its_own_loss_alone() {
    let (server, lab) = Lab::with_server("mail_authors: true", "", "");
    let repository = &lab.repository;
    repository.git(&["checkout", "-b", "side"]);
    let side = repository.slow_down("side", "pipe", 40);
    repository.git(&["checkout", "master"]);
    let main = repository.slow_down("main", "pipe", 30);
    lab.serve();
    repository.commit_file("oops", "broken", "x");
    repository.slow_down("hidden", "pipe", 200);
    repository.git(&["merge", "--no-edit", "side"]);
    repository.delete("broken");
    lab.push_harmless("a");

    let findings = lab.findings();
    let range = findings.iter().find(|it| it["commit"].is_null()).unwrap();
    // From 1,070 to 1,270. Against either side alone it is 18% or more.
    assert_near(&range["change_pct"], -15.75, 0.4);
    assert_has(&range["checks"].to_string(), "against a merge of");
    let named = Vec::from_iter(findings.iter().filter_map(|it| it["commit"].as_str()));
    assert_eq!((named, findings.len(), lab.owed()), (vec![&*main, &*side], 3, json!([])));

    let bundle = lab.run(&format!("findings bundle {}", range["id"])).stdout;
    lab.file("../bundle.json", &bundle);
    let answer = lab.json("reproduce ../bundle.json --machine scripted --yes");
    assert_near(&answer["results"][0]["change_pct"], -15.75, 0.4);
    assert_says(&answer["plan"], "and a merge of");

    // Against either side alone, this fix would leave a loss.
    let fork = lab.fork("fix");
    fork.slow_down("hidden", "pipe", 0);
    let patch = fork.git(&["diff", "HEAD^"]);
    lab.reply(&server.latest(), SIGNED, &format!("#slowhound test\n\n{patch}"));
    lab.serve();
    lab.json("inbox approve 1");
    lab.serve();
    let (retest, merge) = (prose(&server.latest()), &answer["parent"].as_str().unwrap()[..12]);
    assert_has(&retest, "This fixes it");
    assert_has(&retest, &format!("good bad fixed commit {merge} "));
    assert!(!main.starts_with(merge) && !side.starts_with(merge));

    // The side's fix is none of the range's.
    repository.slow_down("side", "pipe", 0);
    lab.serve();
    let own = || lab.findings().into_iter().find(|it| it["id"] == range["id"]).unwrap();
    assert_eq!([&own()["state"], &own()["fixes"]], [&json!("open"), &json!([])]);
    repository.slow_down("hidden", "pipe", 0);
    lab.serve();
    assert_eq!((&own()["state"], lab.owed()), (&json!("fixed"), json!([])));
}

#[test]
fn a_range_is_found_whose_two_sides_are_slow_only_together() {
    let lab = Lab::watching("");
    let repository = &lab.repository;
    let hook = "rm -f cost/both; [ ! -e one ] || [ ! -e other ] || echo '100 pipe' > cost/both\n";
    lab.write("on-build", hook);
    repository.git(&["checkout", "-b", "side"]);
    repository.commit_file("one", "one", "");
    repository.git(&["checkout", "master"]);
    repository.commit_file("other", "other", "");
    lab.serve();
    repository.commit_file("oops", "broken", "x");
    repository.git(&["merge", "--no-edit", "side"]);
    let merge = repository.head();
    repository.delete("broken");
    lab.serve();
    assert_has(&lab.finding()["candidates"].to_string(), &merge);
    assert_eq!((&lab.finding()["state"], lab.owed()), (&json!("open"), json!([])));
}

#[test]
fn a_range_that_gains_only_with_the_culprit_is_its_fix_although_that_cannot_be_backed_out() {
    let lab = Lab::watching("");
    let repository = &lab.repository;
    lab.heed_mends();
    lab.push_loss("slow");
    // More follow-ups than are backed out.
    (0..9).for_each(|round| drop(repository.slow_down("slow", "pipe", 101 - round % 2)));
    lab.serve();
    repository.commit_file("oops", "broken", "x");
    repository.mend("slow");
    repository.delete("broken");
    lab.serve();
    assert_eq!(column(&json!(lab.findings()), "state"), ["fixed", "duplicate"]);
}

#[test]
fn a_range_that_is_fixed_in_one_case_keeps_its_loss_in_another() {
    let lab = Lab::watching("upstream: true");
    let repository = &lab.repository;
    repository.commit_file("oops", "broken", "x");
    repository.slow_down("one", "pipe", 200);
    repository.slow_down("other", "futex", 100);
    repository.delete("broken");
    lab.serve();
    assert_eq!(lab.finding()["case"], "micro-300s-pipe");
    // From here on the base has the range, so no head shows its losses.
    repository.tag("v1.1");
    lab.serve();
    repository.slow_down("one", "pipe", 0);
    lab.push_harmless("a");

    let mut losses = lab.findings();
    losses.retain(|it| it["kind"] == "regression");
    let losses = json!(losses);
    assert_eq!(column(&losses, "case"), ["micro-300s-pipe", "micro-300s-futex"]);
    assert_eq!((column(&losses, "state"), lab.owed()), (vec!["fixed", "open"], json!([])));
}

#[test]
fn a_known_commit_that_a_rebase_puts_into_a_range_counts_once() {
    let lab = Lab::watching("");
    let repository = &lab.repository;
    let known = lab.push_loss("known");
    repository.git(&["reset", "--hard", "HEAD^"]);
    repository.commit_file("oops", "broken", "x");
    repository.git(&["cherry-pick", &known]);
    repository.slow_down("new", "pipe", 300);
    repository.delete("broken");
    lab.serve();
    assert_eq!(column(&json!(lab.findings()), "commit"), [&*known, "null"]);
    assert_eq!(lab.owed(), json!([]));
}

#[test]
fn a_revert_within_a_range_is_not_its_fix() {
    let lab = Lab::watching("");
    let repository = &lab.repository;
    repository.commit_file("oops", "broken", "x");
    repository.slow_down("first", "pipe", 100);
    repository.git(&["revert", "--no-edit", "HEAD"]);
    repository.slow_down("second", "pipe", 100);
    repository.delete("broken");
    lab.push_harmless("a");
    assert_eq!([&lab.finding()["state"], &lab.finding()["fixes"]], [&json!("open"), &json!([])]);
}

#[test]
fn the_commits_between_two_long_breakages_are_still_tried() {
    let lab = Lab::watching("");
    let repository = &lab.repository;
    let break_for = |error: &str, commits: usize| {
        repository.commit_file("oops", "broken", error);
        repository.harmless(error, commits);
        repository.delete("broken");
    };
    break_for("one", 150);
    let slow = repository.slow_down("slow", "pipe", 100);
    break_for("other", 40);
    lab.serve();
    assert_eq!(lab.finding()["commit"], slow);
}
