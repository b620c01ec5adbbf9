//! No loss goes missing in a messy history, and none is put down to the wrong commit.

use serde_json::json;

use crate::support::smtp::{header, prose};
use crate::support::watching::column;
use crate::support::{Lab, assert_has, list};

#[test]
fn a_loss_is_found_behind_one_of_its_size_that_a_rework_has_mended() {
    let (server, lab) = Lab::with_server("mail_summary: never", "", "");
    let repository = &lab.repository;
    lab.heed_mends();
    repository.harmless("a", 2);
    lab.serve();
    repository.harmless("b", 3);
    let mended = repository.slow_down("mended", "pipe", 100);
    repository.harmless("c", 12);
    repository.mend("mended");
    repository.harmless("d", 1);
    let lasting = repository.slow_down("lasting", "pipe", 100);
    lab.push_harmless("e");
    assert_eq!(lab.open_losses(), [&*lasting]);

    // History and the release each lead back to the mended commit.
    lab.push_harmless("f");
    repository.tag("v1.1");
    lab.push_harmless("g");
    assert_eq!(lab.open_losses(), [&*lasting]);
    assert_eq!(lab.owed(), json!([]));
    let [report] = &server.received()[..] else { panic!("{:#?}", server.received()) };
    assert_has(&header(report, "Subject"), &lasting[..12]);
    assert!(!report.contains(&mended[..12]), "{report}");
}

#[test]
fn a_fix_is_not_said_to_bring_back_a_tip_that_another_commit_has_slowed() {
    let (server, lab) = Lab::with_server("", "", "");
    let repository = &lab.repository;
    let mended = lab.push_loss("mended");
    // It rewrites the culprit's line, so that the revert conflicts.
    repository.slow_down("mended", "pipe", 0);
    repository.reword(&format!("pipe: rework it\n\nFixes: {}", &mended[..12]));
    repository.harmless("a", 2);
    let lasting = repository.slow_down("lasting", "pipe", 100);
    lab.push_harmless("b");

    assert_eq!(lab.open_losses(), [&*lasting]);
    assert_eq!((&lab.findings()[0]["state"], lab.owed()), (&json!("fixed"), json!([])));
    let (replies, reports): (Vec<String>, Vec<String>) =
        server.received().into_iter().partition(|it| header(it, "Subject").starts_with("Re: "));
    assert_eq!((reports.len(), replies.len()), (2, 1), "{reports:#?} {replies:#?}");
    assert_has(&header(&reports[1], "Subject"), &lasting[..12]);
    assert_has(&prose(&replies[0]), "What the tip still loses is owed to other commits.");
}

#[test]
fn two_stray_crashes_at_the_start_of_a_bisection_lose_no_loss() {
    let lab = Lab::watching("");
    lab.repository.harmless("a", 3);
    let slow = lab.repository.slow_down("slow", "pipe", 100);
    lab.repository.harmless("b", 4);
    // Only the pairs run at full length.
    let crash = format!(
        "if [ $6 = 300000 ] && grep -q {} \"$SLOWHOUND_IMAGE\" && [ $(wc -l < crashes) -lt 2 ]; then\n\
         echo >> crashes; echo 'Kernel panic - not syncing: stray'; exit 1\nfi\n",
        lab.repository.head()
    );
    lab.write("crashes", "");
    lab.write("on-run", &crash);
    lab.serve();
    assert_eq!(lab.lines_of("crashes").len(), 2);
    assert_eq!((&lab.finding()["commit"], lab.owed()), (&json!(slow), json!([])));
    assert_eq!(list(&lab.mails()).len(), 1);
}

#[test]
fn a_release_whose_gains_hide_its_losses_has_each_loss_named() {
    let lab = Lab::watching("");
    lab.push_harmless("first");
    // In all, pipe gains and futex stays level.
    let steps =
        [("pipe", 30), ("futex", 30), ("pipe", -60), ("futex", -30), ("pipe", 25), ("pipe", -40)];
    let mut losses = Vec::new();
    for (place, (case, cost)) in steps.into_iter().enumerate() {
        lab.repository.harmless(&format!("before{place}-"), 11);
        let commit = lab.repository.slow_down(&format!("step{place}"), case, cost);
        losses.extend((cost > 0).then_some(commit));
    }
    lab.repository.tag("v1.1");
    lab.serve();
    losses.sort();
    assert_eq!(lab.open_losses(), losses, "{}", lab.run("findings list").stdout);
    let mails = lab.mails().to_string();
    losses.iter().for_each(|commit| assert_has(&mails, &commit[..12]));
    assert_eq!(lab.owed(), json!([]));
}

#[test]
fn a_culprit_that_the_last_of_its_follow_ups_has_mended_is_not_mailed() {
    let lab = Lab::watching("");
    let repository = &lab.repository;
    lab.push_harmless("a");
    let mended = repository.slow_down("mended", "pipe", 100);
    repository.harmless("b", 12);
    for cost in [101, 100, 0] {
        repository.slow_down("mended", "pipe", cost);
    }
    let lasting = repository.slow_down("lasting", "pipe", 100);
    lab.push_harmless("c");
    assert_eq!((lab.open_losses(), lab.owed()), (vec![lasting.clone()], json!([])));
    let mails = lab.mails().to_string();
    assert!(mails.contains(&lasting[..12]) && !mails.contains(&mended[..12]), "{mails}");
}

#[test]
fn a_culprit_that_cannot_be_reverted_is_mailed_once_its_back_out_shows_the_loss() {
    let lab = Lab::watching("");
    let slow = lab.repository.slow_down("slow", "pipe", 100);
    lab.repository.harmless("a", 3);
    lab.repository.slow_down("slow", "pipe", 101);
    lab.repository.harmless("b", 3);
    lab.serve();
    assert_eq!(lab.open_losses(), [&*slow]);
    assert_has(&lab.finding()["history"].to_string(), "still has the loss");
    assert_has(&lab.mails().to_string(), &slow[..12]);
}

#[test]
fn a_loss_in_the_very_lines_of_a_mended_one_is_not_put_down_to_that() {
    let lab = Lab::watching("");
    let repository = &lab.repository;
    let first = repository.slow_down("lines", "pipe", 100);
    repository.harmless("a", 12);
    for cost in [101, 0] {
        repository.slow_down("lines", "pipe", cost);
    }
    let second = repository.slow_down("lines", "pipe", 102);
    repository.harmless("b", 1);
    let answer = lab.run("bisect v1.0 master --job three --machine scripted --json").stdout;
    let answer: serde_json::Value = serde_json::from_str(&answer).unwrap();
    assert!(!column(&answer["culprits"], "commit").contains(&&*first), "{answer}");

    lab.serve();
    assert!(lab.open_losses().contains(&second) && !lab.open_losses().contains(&first));
    assert!(!lab.mails().to_string().contains(&first[..12]));
}

#[test]
fn a_release_after_one_that_does_not_build_is_compared_with_the_one_before_that() {
    let lab = Lab::watching("");
    let repository = &lab.repository;
    repository.commit_file("oops", "broken", "x");
    repository.tag("v1.1");
    repository.delete("broken");
    lab.serve();
    // Only a release's probes can show it.
    repository.harmless("a", 4);
    let slow = repository.slow_down("slow", "pipe", 100);
    repository.harmless("b", 12);
    repository.slow_down("gain", "pipe", -100);
    repository.tag("v1.2");
    lab.serve();
    assert_eq!(lab.open_losses(), [slow]);
}

#[test]
fn a_release_whose_last_three_bases_do_not_build_is_held_against_an_older_one() {
    let lab = Lab::watching("");
    let repository = &lab.repository;
    lab.push_harmless("a");
    repository.commit_file("oops", "broken", "x");
    for tag in ["v1.1", "v1.2", "v1.3"] {
        repository.harmless(tag, 1);
        repository.tag(tag);
    }
    lab.run("serve --once");
    for entry in list(&lab.owed()) {
        lab.json(&format!("owed accept {} --reason known", entry["id"]));
    }
    repository.delete("broken");
    repository.harmless("b", 1);
    let slow = repository.slow_down("slow", "pipe", 100);
    repository.tag("v1.4");
    lab.run("serve --once");
    assert_eq!((lab.open_losses(), lab.owed()), (vec![slow], json!([])));
}
