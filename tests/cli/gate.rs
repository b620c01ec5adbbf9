//! The checks before blame, and like machines, with a scripted build and machine.

use serde_json::{Value, json};

use crate::support::smtp::header;
use crate::support::{Lab, SCRIPTED, assert_has, assert_says, files, list, wait_for};

fn checks_of(culprit: &Value) -> String {
    let checks = list(&culprit["checks"]).iter();
    let words = checks.map(|check| format!("{} {}", check["kind"], check["result"]));
    words.collect::<Vec<_>>().join(", ").replace('"', "")
}

/// In layout 0 alone, a file named `misplaced` costs 80.
fn lab_with_layouts(more: &str) -> Lab {
    let lab = Lab::scripted();
    let build = r#"[ "$SLOWHOUND_LAYOUT" = 0 ] && [ -e misplaced ] && echo 80 > cost/layout
        "$(dirname "$0")/my-build"; rm -f cost/layout; echo "$SLOWHOUND_LAYOUT" >> "$SLOWHOUND_IMAGE""#;
    lab.script("relink", build);
    let settings = format!("build: {{command: ./relink, sandbox: false, layouts: true}}\n{more}");
    lab.write("slowhound.yaml", &settings);
    lab
}

#[test]
fn every_check_is_stored_with_the_finding() {
    let lab = lab_with_layouts("");
    let slow = lab.repository.with_slow_side_branch();
    let culprit = lab.json(&format!("bisect v1.0 master {SCRIPTED}"))["culprits"][0].take();
    assert_eq!((&culprit["commit"], &culprit["layout_dependent"]), (&json!(slow), &json!(false)));
    assert_eq!(
        checks_of(&culprit),
        "code passed, pairs passed, layouts passed, states skipped, revert passed"
    );
    assert_eq!(culprit["checks"][1]["pairs"]["change_pct"], culprit["change_pct"]);
    assert_eq!(lab.json("findings show 1")["findings"][0]["checks"], culprit["checks"]);
    let log = lab.run("status 1").stdout;
    assert_has(&log, "to have the culprit");
    assert_has(&log, "revert   passed   reverted on");
}

#[test]
fn an_effect_of_layout_is_labelled_and_its_author_is_not_told() {
    let lab = lab_with_layouts(
        "trees: [{name: t, url: ../repo, branches: [master], jobs: [quick], machines: [scripted], \
         mail_to: [lab@example.org], mail_authors: true}]\n",
    );
    lab.repository.harmless("early", 2);
    let moved = lab.repository.commit_file("move some code", "misplaced", "");
    lab.repository.harmless("late", 2);
    lab.json("serve --once");
    let finding = lab.json("findings list")["findings"][0].take();
    assert_eq!((&finding["commit"], &finding["layout_dependent"]), (&json!(moved), &json!(true)));
    assert_eq!(checks_of(&finding), "code passed, pairs passed, layouts failed, revert skipped");
    let mail = lab.json("outbox list")["mails"][0].take();
    assert_eq!(mail["to"], json!(["lab@example.org"]));
    assert_says(&mail["subject"], "(layout-dependent)");
}

#[test]
fn a_commit_whose_revert_recovers_nothing_is_not_blamed() {
    let lab = Lab::scripted();
    // Once there is a cache, what `first` costs no longer matters.
    lab.script("wrapper", "[ -e cache ] && rm -f cost/first; \"$(dirname \"$0\")/my-build\"");
    lab.write("slowhound.yaml", "build:\n  command: sh wrapper\n");
    let first = lab.repository.commit("first", 53);
    lab.repository.harmless("between", 9);
    lab.repository.commit_file("add a cache", "cache", "");
    let second = lab.repository.commit("second", 20);
    let answer = lab.json(&format!("bisect v1.0 master {SCRIPTED}"));
    assert_eq!(answer["culprits"][0]["commit"], second);
    assert_eq!(answer["culprits"][1], json!(null));
    assert_has(
        &lab.run("status 1").stdout,
        &format!("{} is not blamed: reverted on", &first[..12]),
    );
}

#[test]
fn a_revert_that_conflicts_is_skipped_and_the_rework_is_measured_instead() {
    let lab = Lab::scripted();
    let slow = lab.repository.commit_file("slower", "cost/base", "1053\n");
    let rework = lab.repository.commit_file("explain", "cost/base", "1053 for now\n");
    let culprit = lab.json(&format!("bisect v1.0 master {SCRIPTED}"))["culprits"][0].take();
    assert_eq!(culprit["commit"], slow);
    assert_eq!(
        checks_of(&culprit),
        "code passed, pairs passed, layouts skipped, states skipped, revert skipped, tip passed"
    );
    assert_says(&culprit["checks"][4]["detail"], "conflicts");
    let across = format!("across {}, which reworks it", &rework[..12]);
    assert_says(&culprit["checks"][5]["detail"], &across);
}

#[test]
fn like_machines_and_several_builders_share_a_bisection() {
    let lab = Lab::scripted();
    lab.settings("builders: 2\n");
    let machine = "kind: command\nnr_cpu: 8\nmemory: 16G\nrun: ./lab-run && echo >> second\n";
    lab.write("machines/second.yaml", machine);
    let slow = lab.repository.with_slow_side_branch();
    let answer = lab.json(&format!("bisect v1.0 master {SCRIPTED} --machine second"));
    assert_eq!(answer["culprits"][0]["commit"], slow);
    assert_eq!(answer["machines"], json!(["scripted", "second"]));
    assert!((1..lab.lines_of("runs").len()).contains(&lab.lines_of("second").len()));
    assert_eq!(files(&lab.root, "state/build/*/").len(), 2, "benches");

    lab.write("machines/second.yaml", &machine.replace("16G", "8G"));
    let message = lab.error(2, &format!("bisect v1.0 master {SCRIPTED} --machine second"));
    assert_has(&message, "only like machines can share a request");
}

#[test]
fn commits_that_touch_nothing_compiled_count_for_less_but_can_be_found() {
    let lab = Lab::scripted();
    lab.script(
        "wrapper",
        "cp Documentation/slow cost/ ; \"$(dirname \"$0\")/my-build\"; rm -f cost/slow",
    );
    lab.write("slowhound.yaml", "build:\n  command: sh wrapper\n");
    lab.repository.harmless("early", 3);
    let slow = lab.repository.commit_file("docs", "Documentation/slow", "53\n");
    lab.repository.commit_file("more docs", "Documentation/other", "");
    lab.repository.harmless("late", 3);
    assert_eq!(lab.json(&format!("bisect v1.0 master {SCRIPTED}"))["culprits"][0]["commit"], slow);
    assert_has(&lab.run("status 1").stdout, "2 commits count for less");
}

#[test]
fn a_merge_is_not_blamed_when_each_side_has_its_own_culprit() {
    let lab = Lab::scripted();
    let repository = &lab.repository;
    repository.git(&["checkout", "-b", "side"]);
    let mut planted = vec![repository.commit("side1", 60), repository.commit("side2", 60)];
    repository.git(&["checkout", "master"]);
    planted.extend([repository.commit("main1", 60), repository.commit("main2", 60)]);
    repository.git(&["merge", "--no-edit", "side"]);
    let answer = lab.json(&format!("bisect v1.0 master {SCRIPTED}"));
    let culprits = list(&answer["culprits"]).iter();
    let mut named: Vec<&str> = culprits.map(|it| it["commit"].as_str().unwrap()).collect();
    named.sort_unstable();
    planted.sort_unstable();
    assert_eq!((json!(named), &answer["unexplained"]), (json!(planted), &json!([])));
}

#[test]
fn a_merge_is_blamed_when_its_sides_are_slow_only_together() {
    let lab = Lab::scripted();
    let both = "[ -e cost/left ] && [ -e cost/right ] && echo 53 > cost/both";
    lab.script("wrapper", &format!("{both}; \"$(dirname \"$0\")/my-build\"; rm -f cost/both"));
    lab.write("slowhound.yaml", "build: {command: sh wrapper, layouts: true}\n");
    let repository = &lab.repository;
    repository.git(&["checkout", "-b", "side"]);
    repository.commit("left", 0);
    repository.git(&["checkout", "master"]);
    repository.commit("right", 0);
    repository.git(&["merge", "--no-edit", "side"]);
    let merge = repository.git(&["rev-parse", "HEAD"]);
    repository.harmless("late", 1);
    let culprit = lab.json(&format!("bisect v1.0 master {SCRIPTED}"))["culprits"][0].take();
    assert_eq!(culprit["commit"], merge);
    // This build ignores the layout, which must not pass for a check.
    assert_eq!(
        checks_of(&culprit),
        "code passed, code passed, pairs passed, branch passed, pairs passed, layouts skipped, states skipped, revert passed"
    );
}

#[test]
fn a_confirmed_culprit_is_kept_when_its_request_is_abandoned() {
    let lab = Lab::scripted();
    let repository = &lab.repository;
    repository.harmless("early", 2);
    let planted = [repository.commit("first", 53), repository.commit("second", 53)];
    // The machine changes between the first culprit and the second.
    let change =
        "[ \"$(wc -l < runs)\" -eq 52 ] && echo 'memory: 1G' >> machines/scripted.yaml; true";
    lab.script("changing", &format!("./lab-run; {change}"));
    lab.write("machines/scripted.yaml", "kind: command\nrun: ./changing\n");
    let ran = lab.run(&format!("bisect v1.0 master {SCRIPTED}"));
    assert_eq!((ran.status, ran.stderr.matches("confirmed:").count()), (3, 1), "{}", ran.stderr);
    let finding = lab.json("findings list")["findings"][0].take();
    assert!(planted.iter().any(|commit| finding["commit"] == **commit));
}

#[test]
fn a_culprit_is_mailed_while_the_search_for_the_next_goes_on() {
    let (server, lab) = Lab::with_server("", "", "");
    let first = lab.repository.slow_down("first", "pipe", 90);
    lab.repository.harmless("between", 6);
    lab.repository.slow_down("second", "futex", 50);
    lab.repository.harmless("late", 6);
    let has_mail = "[ \"$(sqlite3 state/slowhound.db 'SELECT COUNT(*) FROM mails')\" = 1 ]";
    lab.hold("on-run", has_mail);
    let serving = lab.start("serve --once");
    lab.await_hold();
    let report = wait_for("the first report", || server.received().pop());
    assert_has(&header(&report, "Subject"), &first[..12]);
    lab.remove("hold");
    assert_eq!((serving.finish().status, server.received().len()), (0, 2));
}
