//! The reference kernel, and quarantine.

use serde_json::json;

use crate::support::watching::{DAY, HOUR, START, column};
use crate::support::{Lab, assert_has, assert_near};

fn with_reference() -> Lab {
    let lab = Lab::watching("");
    lab.watch("", "mail: {owner: owner@example.org}\n");
    assert_eq!(lab.machine("scripted")["state"], "unchecked");
    lab.push_harmless("a");
    let machine = lab.machine("scripted");
    assert_eq!([&machine["state"], &machine["reference"]], ["healthy", "v1.0"]);
    lab
}

#[test]
fn a_sick_machine_is_quarantined_blames_nobody_and_returns_when_it_is_well() {
    let faults = [
        ("slowness", "0.2", "has moved by -1"),
        ("noise", "0.6", "micro."),
        ("down", "", "nothing could be measured"),
    ];
    for (file, text, reason) in faults {
        let lab = with_reference();
        assert_near(&lab.machine("scripted")["noise_pct"], 0.1, 0.15);
        lab.write(file, text);
        lab.set_time(START + DAY);
        let slow = lab.repository.slow_down("slow", "pipe", 100);
        let message = lab.error(3, "serve --once");
        assert_has(&message, "scripted is quarantined");
        assert_has(&message, reason);
        assert_has(
            &lab.error(3, "bisect v1.0 master --job three --machine scripted"),
            "quarantined",
        );
        lab.error(3, "serve --once");
        assert!(lab.findings().is_empty());
        let mails = lab.mails();
        assert_eq!(column(&mails, "state"), ["queued"]);
        assert_eq!(mails[0]["to"], json!(["owner@example.org"]));
        assert_eq!(lab.json("status")["machines"][0]["available_hours"], 0.0);

        lab.remove(file);
        lab.serve();
        assert_eq!(lab.machine("scripted")["state"], "healthy");
        assert_eq!(lab.finding()["commit"], slow);
    }
}

#[test]
fn a_base_that_has_moved_brings_the_check_forward_and_the_owner_may_accept_the_new_level() {
    let lab = with_reference();
    lab.write("slowness", "0.1");
    lab.repository.harmless("b", 1);
    assert_has(&lab.error(3, "serve --once"), "has moved by -");
    assert_eq!(lab.json("machines release scripted")["machines"][0]["state"], "unchecked");
    assert_eq!(lab.serve().0["requests"], json!([]));
    lab.repository.harmless("c", 1);
    lab.set_time(START + 2 * DAY);
    assert_eq!(lab.serve().0["requests"], json!([]));
    assert_eq!(lab.machine("scripted")["state"], "healthy");

    lab.json("machines quarantine scripted --reason 'new fans'");
    lab.repository.harmless("d", 1);
    lab.set_time(START + 4 * DAY);
    assert_eq!((lab.serve().2, lab.machine("scripted")["reason"].take()), (0, json!("new fans")));
}

#[test]
fn a_broken_toolchain_is_shown_told_and_outlived() {
    let lab = with_reference();
    lab.write("on-build", "echo 'gcc: error: cannot execute cc1'; exit 2\n");
    let slow = lab.repository.slow_down("slow", "pipe", 100);
    for hour in 0..7 {
        lab.set_time(START + hour * HOUR);
        assert_has(&lab.error(3, "serve --once"), "probably the lab's");
    }
    assert_has(&lab.run("status").stdout, "cannot execute cc1");
    let subjects = column(&lab.mails(), "subject").join("\n");
    assert_eq!(subjects, "[slowhound] work for scripted keeps failing");
    lab.remove("on-build");
    lab.serve();
    assert_eq!(lab.finding()["commit"], slow);
}

#[test]
fn the_owner_hears_once_of_a_case_that_fails_with_no_commit_behind_it() {
    let lab = with_reference();
    lab.write("on-run", "[ $3 != futex ] || exit 1\n");
    for name in ["one", "two"] {
        lab.repository.slow_down(name, "futex", 0);
        lab.serve();
    }
    let subjects = column(&lab.mails(), "subject").join("\n");
    assert!(subjects.starts_with("[slowhound] micro-300s-futex fails"), "{subjects}");
    assert!(!subjects.contains('\n'), "{subjects}");
}
