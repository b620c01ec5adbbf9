//! A tree that is watched on two architectures.

use std::fs;

use serde_json::{Value, json};

use crate::support::linux::{commit_in_pipe, on_demo_branch, tree_of_this_run, watched};
use crate::support::watching::{HOUR, START};
use crate::support::{Lab, assert_has, files, list};

/// A stand-in build leaves out the costs whose names end in another architecture's.
fn watching_both() -> Lab {
    let lab = Lab::watching("upstream: true, releases: false");
    lab.add_machine("arm", "arch: arm64\nnr_cpu: 8\nmemory: 16G");
    lab.edit_settings("machines: [scripted]", "machines: [scripted, arm]");
    let kept = r#"for file; do shift; case $file in *-on-$SLOWHOUND_ARCH) ;; *-on-*) continue ;; esac; set -- "$@" "$file"; done"#;
    lab.write("on-build", &format!("cat() {{ {kept}; command cat \"$@\"; }}\n"));
    lab.serve();
    lab
}

/// The only one whose subject has this.
fn report_on(lab: &Lab, part: &str) -> String {
    let mails = lab.mails();
    let is_report = |it: &&Value| it["subject"].as_str().unwrap().contains(part);
    let [mail] = Vec::from_iter(list(&mails).iter().filter(is_report))[..] else {
        panic!("{mails}")
    };
    fs::read_to_string(lab.root.join(format!("state/outbox/{}.eml", mail["id"]))).unwrap()
}

fn report(lab: &Lab) -> String {
    report_on(lab, "regression")
}

fn size_on(mail: &str, arch: &str) -> f64 {
    let line = mail.lines().find_map(|it| it.strip_prefix(&format!("  {arch:<10}")));
    line.unwrap_or_else(|| panic!("{mail}"))
        .split('%')
        .next()
        .unwrap()
        .parse::<f64>()
        .unwrap()
        .round()
}

#[test]
fn a_commit_that_slows_both_is_one_finding_and_one_mail_with_both_sizes() {
    let lab = watching_both();
    lab.file("cost/lock-on-arm64", "250 pipe\n");
    lab.repository.git(&["add", "cost"]);
    let culprit = lab.repository.slow_down("lock-on-x86_64", "pipe", 100);
    lab.push_harmless("later");
    assert_eq!((&lab.finding()["commit"], lab.owed()), (&json!(culprit), json!([])));
    let mail = report(&lab);
    assert_has(&mail, "It shows on ");
    assert_eq!(["x86_64", "arm64"].map(|it| size_on(&mail, it)), [-9.0, -20.0]);
}

#[test]
fn a_commit_that_slows_one_says_so() {
    let lab = watching_both();
    lab.push_loss("barrier-on-arm64");
    let mail = report(&lab);
    assert_has(&mail, "It shows only on arm64; this case is unchanged on x86_64:");
    assert_eq!(["x86_64", "arm64"].map(|it| size_on(&mail, it)), [0.0, -9.0]);
}

#[test]
fn an_emulator_does_not_clear_its_architecture_of_what_hardware_has_found() {
    let lab = watching_both();
    lab.add_machine("arm", "arch: arm64\nclock: emulated");
    lab.push_loss("lock-on-x86_64");
    let mail = Vec::from_iter(report(&lab).split_whitespace()).join(" ");
    assert_has(&mail, "By architecture:");
    assert_has(&mail, "(unchanged) on arm, an emulator that may not see it");
}

#[test]
fn a_worse_version_of_a_patch_is_measured_anew_on_the_other() {
    let lab = watching_both();
    lab.push_loss("lock-on-x86_64");
    lab.file("cost/lock-on-x86_64", "250 pipe\n");
    lab.file("cost/lock-on-arm64", "100 pipe\n");
    lab.repository.git(&["add", "cost"]);
    lab.repository.git(&["commit", "--amend", "--no-edit"]);
    lab.serve();
    let mails = files(&lab.root, "state/outbox/*.eml").into_iter().flat_map(fs::read_to_string);
    let mut sizes = Vec::from_iter(
        mails.filter(|it| it.contains("It shows ")).map(|it| size_on(&it, "arm64") as i32),
    );
    sizes.sort();
    assert_eq!((sizes, lab.findings().len()), (vec![-9, 0], 1));
}

#[test]
fn a_machine_that_is_away_holds_a_report_up_for_six_hours_and_no_longer() {
    let lab = watching_both();
    lab.json("machines quarantine arm --reason repairs");
    lab.repository.slow_down("lock", "pipe", 100);
    lab.run("serve --once");
    assert_eq!((lab.findings().len(), lab.mails().to_string().contains("regression")), (1, false));
    lab.set_time(START + 7 * HOUR);
    lab.run("serve --once");
    assert_has(&report(&lab), "not measured on arm: it had no result in 6 hours");
}

#[test]
#[ignore = "builds Linux"]
fn real_kernels_give_one_mail_for_a_plant_in_both_and_one_for_a_plant_in_arm64s() {
    let lab = on_demo_branch("arm64-1", "--arch arm64");
    let (tree, mark) = tree_of_this_run(&lab, "pipe, pread", &["qemu-counted", "qemu-arm64"]);
    let delay = format!("{{ volatile int i; for (i = 0; i < 60; i++); }} /* {mark} */");
    let in_both = commit_in_pipe(&lab, &delay);
    // The first is in `ksys_pread64`.
    let anchor = "\tif (pos < 0)\n";
    let planted = format!("\tif (IS_ENABLED(CONFIG_ARM64)) {delay}\n{anchor}");
    let subject = format!("fs: wait on arm64, {mark}");
    let in_one = lab.repository.edit(&subject, "fs/read_write.c", anchor, &planted);
    watched(&lab, "serve --once");

    let findings = lab.findings().into_iter().filter(|it| it["tree"] == tree);
    assert_eq!(findings.count(), 2);
    let [both, one] = [in_both, in_one].map(|commit| report_on(&lab, &commit[..10]));
    assert_has(&both, "It shows on ");
    assert!(size_on(&both, "x86_64") < -2.0 && size_on(&both, "arm64") < -2.0, "{both}");
    assert_has(&one, "It shows only on arm64; this case is unchanged on x86_64:");
    assert!(size_on(&one, "x86_64") == 0.0 && size_on(&one, "arm64") < -2.0, "{one}");
}
