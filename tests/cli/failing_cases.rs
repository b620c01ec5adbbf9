//! A case that panics or fails is set aside, and the others are still watched.

use serde_json::json;

use crate::support::watching::column;
use crate::support::{Lab, assert_has, list};

const PANIC: &str = "echo 'Kernel panic - not syncing: planted'; exit 1";
const FAILURE: &str = "echo 'Segmentation fault'; exit 1";

/// `futex`, which runs between the others, does this from the returned commit on.
fn spoil_futex(lab: &Lab, how: &str) -> String {
    let is_spoilt = "[ $3 = futex ] && grep -q spoilt \"$SLOWHOUND_IMAGE\"";
    lab.write("on-run", &format!("if {is_spoilt}; then {how}; fi\n"));
    lab.repository.harmless("before", 3);
    let commit = lab.repository.commit_file("futex: oops", "cost/oops", "0 spoilt\n");
    lab.repository.harmless("after", 2);
    commit
}

#[test]
fn one_that_fails_only_on_the_head_is_bisected_once_and_blinds_no_other() {
    for (how, kind) in [(PANIC, "boot"), (FAILURE, "test")] {
        let lab = Lab::watching("");
        lab.push_harmless("a");
        let oops = spoil_futex(&lab, how);
        lab.serve();
        assert_eq!([&lab.finding()["kind"], &lab.finding()["commit"]], [kind, &oops]);
        assert_has(&lab.run("outbox show 1").stdout, "micro-300s-futex");

        let slow = lab.repository.slow_down("slow", "mmap", 100);
        lab.push_harmless("b");
        assert_eq!(column(&json!(lab.findings()), "commit"), [&oops, &slow]);
        assert_eq!(list(&lab.mails()).len(), 2);

        lab.repository.delete("cost/oops");
        lab.serve();
        assert_eq!(column(&json!(lab.findings()), "state"), ["fixed", "open"]);
    }
}

#[test]
fn a_release_is_measured_in_the_other_cases_and_owes_the_one_that_panics() {
    let lab = Lab::watching("");
    lab.push_harmless("a");
    let oops = spoil_futex(&lab, PANIC);
    let slow = lab.repository.slow_down("slow", "mmap", 100);
    lab.repository.tag("v1.1");
    lab.serve();
    assert_eq!((lab.open_losses(), lab.findings().len()), (vec![slow], 2));
    assert!(column(&json!(lab.findings()), "commit").contains(&&*oops));
    let owed = lab.owed();
    assert_eq!(column(&owed, "case"), ["micro-300s-futex"]);
    assert_eq!(owed[0]["change_pct"], json!(null));
}

#[test]
fn one_that_panics_only_on_the_base_blames_nobody_and_blinds_no_other() {
    let lab = Lab::watching("releases: false");
    spoil_futex(&lab, PANIC);
    lab.repository.tag("v1.1");
    lab.repository.delete("cost/oops");
    let slow = lab.repository.slow_down("slow", "mmap", 100);
    assert_eq!(column(&lab.serve().0["tickets"], "base"), ["v1.1"]);
    assert_eq!(lab.finding()["commit"], slow);
}

#[test]
fn a_release_whose_base_fails_a_case_is_held_against_the_last_tag_that_ran_it() {
    let lab = Lab::watching("");
    lab.push_harmless("a");
    spoil_futex(&lab, FAILURE);
    lab.repository.tag("v1.1");
    lab.serve();
    let owed = lab.owed()[0]["id"].to_string();
    lab.json(&format!("owed accept {owed} --reason known"));

    lab.repository.delete("cost/oops");
    let slow = lab.repository.slow_down("slow", "futex", 100);
    lab.repository.harmless("b", 2);
    lab.repository.tag("v1.2");
    lab.serve();
    assert_eq!((lab.open_losses(), lab.owed()), (vec![slow], json!([])));
}

#[test]
fn a_commit_that_breaks_two_cases_is_fixed_only_when_both_work() {
    for order in [["pipe", "futex"], ["futex", "pipe"]] {
        let lab = Lab::watching("");
        let is_spoilt = "grep -q spoilt-$3 \"$SLOWHOUND_IMAGE\"";
        lab.write("on-run", &format!("if {is_spoilt}; then {FAILURE}; fi\n"));
        let spoil = |cases: &[&str]| {
            let lines: String = cases.iter().map(|it| format!("0 spoilt-{it}\n")).collect();
            lab.repository.commit_file("oops", "cost/oops", &lines);
            lab.serve();
            lab.finding()["state"].clone()
        };
        assert_eq!([spoil(&order), spoil(&order[1..]), spoil(&[])], ["open", "open", "fixed"]);
    }
}

#[test]
fn a_stray_crash_on_top_of_a_breakage_does_not_blur_it_into_a_range() {
    let lab = Lab::watching("");
    lab.push_harmless("a");
    let stray = "echo 'Kernel panic - not syncing: stray'; exit 1";
    let oops = spoil_futex(&lab, &format!("[ -e once ] || {{ touch once; {stray}; }}; {PANIC}"));
    lab.serve();
    assert_eq!(lab.finding()["commit"], oops);
}

#[test]
fn a_breakage_that_was_mended_is_not_blamed_for_a_later_one_like_it() {
    let lab = Lab::watching("");
    let repository = &lab.repository;
    spoil_futex(&lab, FAILURE);
    repository.harmless("a", 12);
    repository.commit_file("futex: mend it", "cost/oops", "0 sound\n");
    let later = repository.commit_file("futex: again", "cost/again", "0 spoilt\n");
    repository.harmless("b", 1);
    lab.serve();
    assert_eq!(lab.finding()["commit"], later);
}
