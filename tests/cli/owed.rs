//! A difference that no finding explains: where it shows, and what settles it.

use serde_json::json;

use crate::support::watching::{DAY, HOUR, START, column};
use crate::support::{Lab, assert_has, assert_near};

fn panic_when_searched(lab: &Lab) {
    let is_searched = "[ $3$6 = pipe300000 ] && grep -q '100 pipe' \"$SLOWHOUND_IMAGE\"";
    let hook = format!("if {is_searched}; then echo 'Kernel panic - not syncing'; exit 1; fi\n");
    lab.write("on-run", &hook);
}

/// A commit costs 10%, which screening sees. But it panics in the longer runs of a search.
fn with_remainder() -> (Lab, String) {
    let lab = Lab::watching("upstream: true, visibility: public, releases: false");
    panic_when_searched(&lab);
    let slow = lab.repository.slow_down("slow", "pipe", 100);
    lab.repository.harmless("a", 1);
    lab.repository.tag("v1.1-rc1");
    lab.serve();
    assert_eq!(lab.findings().len(), 0);
    assert_eq!(column(&lab.owed(), "case"), ["micro-300s-pipe"]);
    (lab, slow)
}

#[test]
fn it_shows_in_the_status_on_the_home_page_and_in_the_summary() {
    let (lab, _) = with_remainder();
    let owed = lab.owed();
    assert_near(&owed[0]["change_pct"], -9.1, 0.5);
    assert_eq!(
        json!([owed[0]["branch"], owed[0]["base"], owed[0]["head"], owed[0]["may_be_loss"]]),
        json!(["master", "v1.0", lab.repository.head(), true])
    );
    assert_eq!(lab.json("status")["owed"], owed);
    assert_eq!(lab.json("summary v1.1")["owed"], owed);
    let summary = lab.run("summary v1.1").stdout;
    assert_has(&summary, "the case crashed on the head: Kernel panic");

    let (_daemon, visitor) = lab.visited();
    for text in [lab.run("owed").stdout, lab.run("status").stdout, summary, visitor.page("")] {
        assert_has(&text, "main:master since v1.0");
    }
    lab.json("owed accept 1 --reason known");
    assert!(!visitor.page("").contains("since v1.0"));
    assert_eq!(lab.json("summary v1.1")["owed"], json!([]));
}

#[test]
fn it_is_searched_again_ever_more_rarely_until_a_culprit_explains_it() {
    let (lab, slow) = with_remainder();
    let next_search = || (lab.owed()[0]["retry_at"].as_i64().unwrap() - START) / HOUR;
    assert_eq!((next_search(), lab.serve().2), (6, 0));
    lab.set_time(START + 6 * HOUR);
    lab.serve();
    assert_eq!(next_search(), 6 + 12);

    lab.remove("on-run");
    lab.set_time(START + 17 * HOUR);
    assert_eq!(lab.serve().0["requests"], json!([]));
    lab.set_time(START + 18 * HOUR);
    lab.serve();
    assert_eq!((lab.open_losses(), lab.owed()), (vec![slow], json!([])));
}

#[test]
fn a_machine_of_another_architecture_does_not_inherit_it() {
    let (lab, _) = with_remainder();
    let owed = lab.owed();
    lab.add_machine("arm", "arch: arm64");
    lab.edit_settings("machines: [scripted]", "machines: [arm]");
    ["on-run", "machines/scripted.yaml"].into_iter().for_each(|it| lab.remove(it));
    lab.set_time(START + 6 * HOUR);
    lab.serve();
    assert_eq!(lab.owed(), owed);
}

#[test]
fn once_accepted_it_is_the_baseline_and_hides_no_new_loss() {
    let (lab, _) = with_remainder();
    assert_has(&lab.error(2, "owed accept 1 --reason ' '"), "empty");
    assert_has(&lab.error(2, "owed accept 2 --reason known"), "no remainder 2");
    assert_eq!(lab.json("owed accept 1 --reason known")["owed"], json!([]));
    assert_has(&lab.error(2, "owed accept 1 --reason known"), "no remainder 1");

    lab.remove("on-run");
    lab.set_time(START + 2 * DAY);
    lab.repository.git(&["tag", "-d", "v1.1-rc1"]);
    lab.repository.harmless("b", 1);
    assert_eq!((&lab.serve().0["requests"], lab.owed()), (&json!([]), json!([])));
    let new = lab.repository.slow_down("new", "pipe", 60);
    lab.serve();
    assert_eq!((lab.open_losses(), lab.owed()), (vec![new], json!([])));
}

#[test]
fn only_an_owner_accepts_it_over_http() {
    let (lab, _) = with_remainder();
    let ((_daemon, visitor), owner) = (lab.visited(), lab.token("owner"));
    let (route, body) = ("api/v1/owed/1/accept", r#"{"reason": "known"}"#);
    assert_eq!(visitor.post(route, body).0, 401);
    assert_eq!(visitor.bearing(&lab.token("submitter")).post(route, body).0, 403);
    assert_eq!(visitor.bearing(&owner).post(route, r#"{"reason": ""}"#).0, 400);
    let remote = |line: &str| {
        let line = format!("{line} --json --remote {}", visitor.url);
        lab.run_with_env("SLOWHOUND_TOKEN", &owner, &line).json_with_status(0)
    };
    assert_eq!(column(&remote("owed")["owed"], "case"), ["micro-300s-pipe"]);

    assert_eq!(remote("owed accept 1 --reason known")["owed"], json!([]));
    assert_eq!(lab.owed(), json!([]));
    assert_eq!(visitor.bearing(&owner).post(route, body).0, 404);
}

#[test]
fn it_outlives_its_case() {
    let (lab, _) = with_remainder();
    lab.write("jobs/three.yaml", "runtime: 300s\nmicro: {test: [futex, mmap]}\n");
    lab.set_time(START + DAY);
    lab.serve();
    assert_eq!(column(&lab.owed(), "reason"), ["the tree's jobs no longer have its case"]);
}

#[test]
fn it_is_accepted_and_reopened_with_the_finding_that_it_has_become() {
    let lab = Lab::watching("");
    (0..12).for_each(|step| drop(lab.repository.slow_down(&format!("creep{step}"), "mmap", 4)));
    lab.serve();
    assert_eq!(lab.finding()["without_culprit"], true);
    lab.json("findings accept 1 --reason known");
    lab.serve();
    assert_eq!(lab.owed(), json!([]));
    lab.json("findings reopen 1");
    lab.serve();
    assert_eq!(column(&lab.owed(), "case"), ["micro-300s-mmap"]);
    assert_eq!(lab.finding()["state"], "open");
}

#[test]
fn a_head_that_owes_a_loss_is_not_called_clean_after_its_other_cases() {
    let lab = Lab::watching("");
    lab.watch("mail_tested: true", "screening: {time: 10s}\n");
    panic_when_searched(&lab);
    lab.repository.slow_down("slow", "pipe", 100);
    assert!(lab.serve().0["tickets"].as_array().unwrap().len() > 1);
    assert_eq!(column(&lab.owed(), "case"), ["micro-300s-pipe"]);
    assert!(!lab.mails().to_string().contains("nothing new"));
}

#[test]
#[ignore = "spends the whole budget of several searches"]
fn only_a_large_loss_without_a_culprit_is_probed_further() {
    for (cost, is_probed) in [(1, false), (2, true)] {
        let lab = Lab::watching("");
        for step in 0..16 {
            lab.repository.slow_down(&format!("creep{step}"), "mmap", cost);
            lab.repository.harmless(&format!("after{step}-"), 1);
        }
        let log = lab.run("serve --once").stderr;
        assert_eq!(log.contains(": probe "), is_probed, "{log}");
        assert_eq!(column(&lab.owed(), "case"), ["micro-300s-mmap"]);
    }
}
