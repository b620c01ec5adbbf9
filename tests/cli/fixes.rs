//! A finding's state follows what is measured, whatever a commit says and whatever the lab loses.

use std::fs;

use serde_json::json;

use crate::support::smtp::{header, prose};
use crate::support::watching::{TREE, column};
use crate::support::{Lab, Repository, assert_has, assert_near, assert_says, list};

#[test]
fn a_fix_without_a_tag_closes_its_finding_and_is_no_improvement_of_its_own() {
    let (server, lab) = Lab::with_server("", "", "");
    lab.repository.slow_down("slow", "pipe", 120);
    lab.serve();
    lab.repository.harmless("a", 2);
    lab.repository.slow_down("slow", "pipe", 0);
    let fix = lab.repository.reword("pipe: give the time back");
    lab.push_harmless("b");

    assert_eq!(column(&json!(lab.findings()), "state"), ["fixed", "duplicate"]);
    let [report, reply] = &server.received()[..] else { panic!("{:#?}", server.received()) };
    assert_eq!(header(reply, "In-Reply-To"), header(report, "Message-ID"));
    let text = prose(reply);
    let (_, rest) = text.split_once(&format!("{} takes back ", &fix[..12])).expect(reply);
    assert_near(&rest.split('%').next().unwrap().parse().unwrap(), 100.0, 3.0);
    assert_has(&text, "from before the culprit");
}

#[test]
fn a_fix_among_broken_commits_is_tied_although_they_merge_a_branch_without_the_culprit() {
    let lab = Lab::watching("");
    let repository = &lab.repository;
    repository.git(&["checkout", "-b", "side"]);
    repository.harmless("side", 1);
    repository.git(&["checkout", "master"]);
    repository.slow_down("slow", "pipe", 120);
    lab.serve();
    repository.slow_down("unrelated", "pipe", -120);
    lab.serve();
    repository.git(&["checkout", "-b", "mending"]);
    repository.commit_file("oops", "broken", "x");
    repository.slow_down("slow", "pipe", 0);
    repository.git(&["checkout", "side"]);
    repository.git(&["merge", "--no-edit", "mending"]);
    repository.delete("broken");
    repository.git(&["checkout", "master"]);
    repository.git(&["merge", "--ff-only", "side"]);
    lab.serve();
    assert_eq!(column(&json!(lab.findings()), "state"), ["fixed", "open", "duplicate"]);
}

#[test]
fn a_gain_that_owes_nothing_to_the_culprit_is_no_fix() {
    let lab = Lab::watching("");
    let slow = lab.push_loss("slow");
    let gain = lab.repository.slow_down("unrelated", "pipe", -100);
    lab.serve();
    let findings = json!(lab.findings());
    assert_eq!(column(&findings, "commit"), [&slow, &gain]);
    assert_eq!(column(&findings, "state"), ["open"; 2]);
    assert_eq!(findings[0]["fixes"], json!([]));
}

#[test]
fn a_fix_that_seems_to_leave_a_little_has_the_tip_measured() {
    let lab = Lab::watching("");
    let slow = lab.repository.slow_down("slow", "pipe", 200);
    lab.serve();
    lab.repository.slow_down("slow", "pipe", 30);
    lab.repository.reword(&format!("pipe: mend most\n\nFixes: {slow}"));
    lab.serve();
    let finding = lab.finding();
    assert_eq!(finding["state"], "open");
    assert_eq!(column(&finding["history"], "event").pop(), Some("at-tip"));
    assert!(lab.sql("SELECT COUNT(*) FROM requests").parse::<u32>().unwrap() < 15);
}

#[test]
fn a_fix_from_50_to_75_of_100_has_recovered_half() {
    let lab = Lab::watching("");
    lab.write("noise", "0\n");
    let slow = lab.repository.slow_down("slow", "pipe", 1000);
    lab.serve();
    lab.repository.slow_down("slow", "pipe", 333);
    lab.repository.reword(&format!("pipe: give some back\n\nFixes: {}", &slow[..12]));
    lab.serve();
    let finding = lab.finding();
    assert_eq!(finding["state"], "open");
    assert_near(&finding["recovered_pct"], 50.0, 0.0);
}

#[test]
fn a_finding_stays_open_while_the_mirror_is_lost_and_its_remote_is_down() {
    let lab = Lab::watching("");
    let side = lab.fork("side");
    lab.watch("upstream: true", &format!("- {{name: side, url: ../side, {TREE}}}\n"));
    side.slow_down("slow", "pipe", 100);
    lab.serve();
    let history = lab.finding()["history"].take();

    let away = lab.scratch.path().join("away");
    fs::remove_dir_all(lab.root.join("state/git")).unwrap();
    fs::rename(&side.path, &away).unwrap();
    lab.repository.harmless("a", 1);
    assert_has(&lab.error(3, "serve --once"), "cannot fetch the tree side");
    assert_eq!(lab.finding()["state"], "open");
    fs::rename(&away, &side.path).unwrap();
    lab.serve();
    assert_eq!(lab.finding()["history"], history);
    assert_eq!(column(&lab.mails(), "state"), ["held"]);
}

/// The finding is not made again after the change, and its fix is still measured.
#[track_caller]
fn assert_finding_outlives(change: impl Fn(&Lab)) {
    let lab = Lab::watching("");
    let slow = lab.push_loss("slow");
    change(&lab);
    assert_eq!(lab.push_harmless("a").0["requests"], json!([]));
    assert_eq!(lab.finding()["state"], "open");
    lab.repository.git(&["revert", "--no-edit", &slow]);
    lab.serve();
    assert_eq!(lab.finding()["state"], "fixed");
}

#[test]
fn a_finding_outlives_the_name_of_its_machine() {
    assert_finding_outlives(|lab| {
        let machines = lab.root.join("machines");
        fs::rename(machines.join("scripted.yaml"), machines.join("renamed.yaml")).unwrap();
        lab.edit_settings("[scripted]", "[renamed]");
    });
}

#[test]
fn a_finding_outlives_its_case() {
    assert_finding_outlives(|lab| {
        lab.write("jobs/three.yaml", "runtime: 300s\nmicro: {test: [futex, mmap]}\n");
    });
}

#[test]
fn small_gains_elsewhere_do_not_close_a_loss_that_is_only_partly_fixed() {
    let lab = Lab::watching("");
    let repository = &lab.repository;
    repository.slow_down("slow", "pipe", 40);
    lab.serve();
    repository.slow_down("slow", "pipe", 26);
    lab.serve();
    // With this many follow-ups, neither the culprit nor its fix can be backed out.
    (0..9).for_each(|round| drop(repository.slow_down("slow", "pipe", 27 - round % 2)));
    for name in ["a", "b", "c", "d", "e", "f"] {
        repository.slow_down(name, "pipe", -4);
    }
    repository.tag("v1.1");
    lab.serve();
    let finding = &lab.findings()[0];
    assert_eq!([&finding["state"], &finding["partial"]], [&json!("open"), &json!(true)]);
}

/// For `on-run`: the commit's first eight runs cost this much.
fn by_chance(commit: &str, cost: i32) -> String {
    format!(
        "if grep -q {commit} \"$SLOWHOUND_IMAGE\" && echo >> {commit} && [ $(wc -l < {commit}) -le 8 ]\n\
         then echo \"micro test=$3 ops=1000 nanoseconds={cost}000 end\"; exit; fi\n"
    )
}

#[test]
fn a_partial_fix_whose_first_pairs_overstate_it_closes_nothing() {
    let lab = Lab::watching("");
    let repository = &lab.repository;
    repository.harmless("a", 1);
    let (parent, slow) = (repository.head(), repository.slow_down("slow", "pipe", 100));
    lab.serve();
    repository.slow_down("slow", "pipe", 60);
    let fix = repository.reword(&format!("pipe: less\n\nFixes: {} (\"pipe: slow\")", &slow[..12]));
    repository.harmless("b", 1);
    // By chance the fix first looks whole, and the tip as fast as the culprit's parent.
    lab.write("on-run", &(by_chance(&fix, 1000) + &by_chance(&parent, 1060)));
    lab.serve();
    assert_eq!(lab.open_losses(), [slow]);
}

#[test]
fn a_rework_that_only_seemed_to_mend_a_loss_gets_no_credit_for_its_fix() {
    let (server, lab) = Lab::with_server("mail_summary: never", "", "");
    let repository = &lab.repository;
    lab.push_harmless("a");
    let slow = repository.slow_down("slow", "pipe", 100);
    repository.harmless("b", 12);
    let rework = repository.slow_down("slow", "pipe", 101);
    repository.harmless("c", 1);
    lab.write("on-run", &by_chance(&rework, 1000));
    lab.serve();
    assert_eq!((lab.open_losses(), lab.owed()), (vec![slow], json!([])));
    let [report] = &server.received()[..] else { panic!("{:#?}", server.received()) };
    assert_has(&prose(report), "The check that failed held this report back.");
    assert_eq!(lab.findings()[0]["fixes"], json!([{"commit": rework, "recovered_pct": 0.0}]));

    let fix = repository.slow_down("slow", "pipe", 0);
    lab.serve();
    let reply = prose(&server.latest());
    assert!(reply.contains(&fix[..12]) && !reply.contains(&rework[..12]), "{reply}");
}

/// One more change to the culprit's line, and it can no longer be backed out. Returns its parent too.
fn lab_with_a_much_reworked_loss() -> (Lab, [String; 2]) {
    let lab = Lab::watching("");
    lab.repository.harmless("a", 1);
    let commits = [lab.repository.head(), lab.repository.slow_down("slow", "pipe", 100)];
    lab.serve();
    for number in 0..8 {
        lab.repository.commit_file("pipe: tidy", "cost/slow", &format!("100 pipe {number}\n"));
    }
    lab.serve();
    (lab, commits)
}

#[test]
fn a_gain_among_broken_commits_is_no_fix_because_one_of_them_reworks_the_culprit() {
    let (lab, [_, slow]) = lab_with_a_much_reworked_loss();
    lab.repository.commit_file("oops", "broken", "x");
    lab.repository.slow_down("slow", "pipe", 100);
    lab.repository.slow_down("unrelated", "pipe", -100);
    lab.repository.delete("broken");
    lab.serve();
    assert_eq!(column(&json!(lab.findings()), "kind"), ["regression", "improvement"]);
    assert_eq!((lab.open_losses(), &lab.findings()[0]["fixes"]), (vec![slow], &json!([])));
}

#[test]
fn a_fix_that_does_not_build_is_found_although_a_new_loss_hides_it() {
    let (lab, _) = lab_with_a_much_reworked_loss();
    lab.repository.commit_file("oops", "broken", "x");
    let fix = lab.repository.slow_down("slow", "pipe", 0);
    lab.repository.slow_down("another", "pipe", 100);
    lab.repository.delete("broken");
    lab.repository.tag("v1.1");
    lab.serve();
    let finding = &lab.findings()[0];
    assert_eq!(finding["state"], "fixed");
    assert_eq!(column(&finding["fixes"], "commit"), [&*fix]);
    assert_eq!(column(&lab.owed(), "case"), ["micro-300s-pipe"], "{:#?}", lab.findings());
}

#[test]
fn a_fix_in_other_lines_is_seen_in_a_replay_although_a_new_loss_hides_it() {
    for is_mended in [true, false] {
        let (lab, [_, slow]) = lab_with_a_much_reworked_loss();
        let repository = &lab.repository;
        lab.heed_mends();
        // The last rework comes in one merge with the fix.
        repository.git(&["checkout", "-b", "side"]);
        repository.slow_down("slow", "pipe", 101);
        let another = is_mended.then(|| {
            repository.mend("slow");
            repository.slow_down("another", "pipe", 100)
        });
        repository.git(&["checkout", "master"]);
        repository.git(&["merge", "--no-ff", "--no-edit", "side"]);
        repository.tag("v1.1");
        lab.serve();
        assert_eq!(lab.findings()[0]["state"], if is_mended { "fixed" } else { "open" });
        assert_eq!((lab.open_losses(), lab.owed()), (vec![another.unwrap_or(slow)], json!([])));
        assert_eq!(list(&lab.findings()[0]["fixes"]).len(), usize::from(is_mended));
    }
}

/// In one commit, after which the file `slow` costs nothing.
fn copy_slow_code(repository: &Repository, cost: i32) {
    repository.mend("slow");
    repository.slow_down("copy", "pipe", cost);
    repository.git(&["reset", "--soft", "HEAD~2"]);
    repository.git(&["commit", "-m", "pipe: move it"]);
}

#[test]
fn a_copy_of_the_slow_code_is_no_fix_although_the_culprit_then_costs_nothing() {
    // The first leaves the culprit as it was, so that it can be reverted.
    for last_rework in [100, 101] {
        let (lab, [_, slow]) = lab_with_a_much_reworked_loss();
        let repository = &lab.repository;
        lab.heed_mends();
        repository.slow_down("slow", "pipe", last_rework);
        copy_slow_code(repository, 100);
        repository.tag("v1.1");
        lab.serve();
        assert_eq!((lab.open_losses(), lab.owed()), (vec![slow], json!([])));
        assert_eq!(lab.finding()["fixes"], json!([]));
    }
}

#[test]
fn a_copy_that_is_a_little_faster_is_only_a_partial_fix() {
    let lab = Lab::watching("");
    let repository = &lab.repository;
    lab.heed_mends();
    let slow = lab.push_loss("slow");
    copy_slow_code(repository, 65);
    repository.tag("v1.1");
    lab.serve();
    assert_eq!((lab.open_losses(), lab.owed()), (vec![slow], json!([])));
    assert_near(&lab.findings()[0]["recovered_pct"], 35.0, 5.0);
}

#[test]
fn a_hidden_fix_is_told_from_a_copy_across_more_commits_than_a_replay_takes() {
    for is_copy in [true, false] {
        let lab = Lab::watching("");
        let repository = &lab.repository;
        lab.heed_mends();
        let slow = lab.push_loss("slow");
        repository.empty_commits(1600);
        let (fixes, live) = if is_copy {
            copy_slow_code(repository, 100);
            (vec![], slow)
        } else {
            (vec![repository.mend("slow")], repository.slow_down("another", "pipe", 100))
        };
        repository.empty_commits(1600);
        repository.tag("v1.1");
        lab.serve();
        assert_eq!((lab.open_losses(), lab.owed()), (vec![live], json!([])));
        assert_eq!(column(&lab.findings()[0]["fixes"], "commit"), fixes);
    }
}

/// Too far from the culprit for a replay, and among commits that do not build.
fn release_an_untraceable_copy(lab: &Lab, cost: i32) {
    let repository = &lab.repository;
    repository.empty_commits(3000);
    repository.commit_file("oops", "broken", "x");
    copy_slow_code(repository, cost);
    repository.delete("broken");
    repository.tag("v1.1");
    lab.serve();
}

#[test]
fn a_loss_stays_open_if_a_revert_and_the_level_disagree_and_no_commit_settles_that() {
    let lab = Lab::watching("");
    lab.heed_mends();
    let slow = lab.push_loss("slow");
    release_an_untraceable_copy(&lab, 100);
    assert_eq!(lab.open_losses(), [slow]);
    assert!(lab.finding()["history"].to_string().contains("a revert shows no loss"));
}

#[test]
fn a_small_loss_that_may_only_have_moved_is_owed_and_nobody_is_told_that_it_is_fixed() {
    let (server, lab) = Lab::with_server("", "", "");
    lab.heed_mends();
    lab.repository.slow_down("slow", "pipe", 17);
    lab.repository.tag("v1.1-rc1");
    lab.serve();
    release_an_untraceable_copy(&lab, 17);
    assert_says(&lab.findings()[0]["reason"], "no known fix explains that");
    assert_eq!(column(&lab.owed(), "case"), ["micro-300s-pipe"]);
    let replies = Vec::from_iter(server.received().iter().map(|it| prose(it)));
    assert!(replies.iter().any(|it| it.contains("may only have moved")), "{replies:#?}");
    assert!(replies.iter().all(|it| !it.contains("is fixed") && !it.contains("#regzbot resolve")));
}

#[test]
fn a_partial_fix_among_broken_commits_gets_no_credit_for_their_other_gains() {
    for has_tag in [true, false] {
        let (lab, [_, slow]) = lab_with_a_much_reworked_loss();
        let repository = &lab.repository;
        repository.commit_file("oops", "broken", "x");
        repository.slow_down("slow", "pipe", 60);
        let tag = format!("\n\nFixes: {} (\"pipe: slow\")", &slow[..12]);
        let fix = repository.reword(&format!("pipe: less{}", if has_tag { &tag } else { "" }));
        repository.slow_down("unrelated", "pipe", -60);
        repository.delete("broken");
        repository.tag("v1.1");
        lab.serve();
        let finding = &lab.findings()[0];
        assert_eq!(column(&finding["fixes"], "commit"), [&*fix]);
        assert_near(&finding["recovered_pct"], 40.0, 5.0);
        assert_eq!((lab.open_losses(), lab.owed()), (vec![slow], json!([])));
    }
}

#[test]
fn a_fix_among_broken_commits_is_backed_out_of_the_tip_if_its_level_cannot_tell() {
    let (lab, [parent, _]) = lab_with_a_much_reworked_loss();
    lab.repository.commit_file("oops", "broken", "x");
    lab.repository.slow_down("slow", "pipe", 0);
    lab.repository.delete("broken");
    lab.repository.harmless("b", 1);
    let crash = "echo 'Kernel panic - not syncing: too old'; exit 1";
    lab.write("on-run", &format!("if grep -q {parent} \"$SLOWHOUND_IMAGE\"; then {crash}; fi\n"));
    lab.serve();
    assert_eq!(column(&json!(lab.findings()), "state"), ["fixed", "duplicate"]);
}

#[test]
fn a_rebase_does_not_reopen_a_loss_whose_fix_was_measured_too_small() {
    let lab = Lab::watching("");
    let repository = &lab.repository;
    repository.harmless("a", 1);
    let slow = lab.push_loss("slow");
    repository.slow_down("slow", "pipe", 0);
    let fix =
        repository.reword(&format!("pipe: mend it\n\nFixes: {} (\"pipe: slow\")", &slow[..12]));
    repository.harmless("b", 1);
    lab.write("on-run", &by_chance(&fix, 1020));
    lab.serve();
    let finding = lab.finding();
    assert_eq!(finding["state"], "fixed");
    assert_near(&finding["fixes"][0]["recovered_pct"], 78.0, 3.0);

    repository.git(&["checkout", "-b", "fresh", "v1.0"]);
    repository.harmless("c", 1);
    repository.git(&["rebase", "fresh", "master"]);
    repository.git(&["branch", "-D", "fresh"]);
    lab.serve();
    let finding = lab.finding();
    assert_eq!((&finding["state"], &finding["partial"]), (&json!("fixed"), &json!(false)));
    assert!(!finding["history"].to_string().contains("reopened"), "{finding:#}");
}
