//! `bisect`, on real git histories with a scripted build and machine.

use serde_json::json;

use crate::support::{Lab, SCRIPTED, assert_has, assert_near};
use slowhound_store::testing::Cluster;

fn finds_the_commit_on_a_side_branch(lab: &Lab) {
    let slow = lab.repository.with_slow_side_branch();
    let answer = lab.json(&format!("bisect v1.0 master {SCRIPTED}"));
    assert_eq!(answer["outcome"], "culprit");
    assert_eq!(answer["culprits"][0]["commit"], slow);
    assert_near(&answer["culprits"][0]["change_pct"], -5.03, 0.01);
    assert_eq!(answer["builds"], lab.lines_of("builds").len());
    assert_eq!(answer["boots"], lab.lines_of("runs").len());
    assert_eq!(lab.json("findings list")["findings"][0]["commit"], slow);
    assert_has(&lab.run("status 1").stdout, &format!("the search points to {}", &slow[..12]));
}

#[test]
fn finds_the_commit_on_sqlite() {
    finds_the_commit_on_a_side_branch(&Lab::scripted());
}

#[test]
fn finds_the_commit_on_postgres() {
    let (lab, cluster) = (Lab::scripted(), Cluster::new());
    lab.settings(&format!("database: {}\n", cluster.url()));
    finds_the_commit_on_a_side_branch(&lab);
    assert!(!lab.root.join("state/slowhound.db").exists());
}

#[test]
fn a_culprit_behind_broken_commits_gives_a_range() {
    let lab = Lab::scripted();
    let repository = &lab.repository;
    repository.harmless("early", 3);
    let range = [
        repository.commit_file("oops", "broken", ""),
        repository.commit("slow", 53),
        repository.delete("broken"),
    ];
    repository.harmless("late", 3);
    let answer = lab.json(&format!("bisect v1.0 master {SCRIPTED}"));
    assert_eq!(answer["outcome"], "range");
    assert_eq!(answer["culprits"], json!([]));
    assert_eq!(answer["candidates"], json!(range));
    let finding = &lab.json("findings list")["findings"][0];
    assert_eq!((&finding["commit"], &finding["candidates"]), (&json!(null), &json!(range)));
}

#[test]
fn ends_that_agree_are_not_reproduced_and_swapped_ends_are_refused() {
    let lab = Lab::scripted();
    lab.repository.harmless("c", 4);
    let answer = lab.json(&format!("bisect v1.0 master {SCRIPTED}"));
    assert_eq!((&answer["outcome"], &answer["builds"]), (&json!("not-reproduced"), &json!(2)));
    assert_has(
        &lab.error(2, &format!("bisect master v1.0 {SCRIPTED}")),
        "give the older revision first",
    );
}

#[test]
fn a_gain_on_the_good_ends_own_branch_blames_nobody_on_the_other() {
    let lab = Lab::scripted();
    lab.repository.git(&["checkout", "-b", "good"]);
    lab.repository.commit("faster", -100);
    lab.repository.git(&["checkout", "master"]);
    lab.repository.harmless("c", 5);
    let answer = lab.json(&format!("bisect good master {SCRIPTED}"));
    assert_eq!((&answer["outcome"], &answer["culprits"]), (&json!("inconclusive"), &json!([])));
}

#[test]
fn no_verdict_rests_on_a_cached_kernel_from_other_tools() {
    let lab = Lab::scripted();
    lab.script("wrapper", "\"$(dirname \"$0\")/my-build\"");
    lab.write("slowhound.yaml", "build:\n  command: sh wrapper\n");
    lab.repository.harmless("c", 4);
    lab.json(&format!("compare v1.0 HEAD~2 {SCRIPTED}"));
    lab.script("my-build", "echo 1100 > \"$SLOWHOUND_IMAGE\"; ls cost >> \"$SLOWHOUND_IMAGE\"");
    let answer = lab.json(&format!("bisect v1.0 master {SCRIPTED}"));
    assert_eq!(answer["results"][0]["verdict"], "unchanged");
    assert_eq!(answer["outcome"], "not-reproduced");
    assert_eq!(answer["builds"], 2);
}

#[test]
fn a_shallow_clone_does_not_shorten_the_labs_history() {
    let lab = Lab::scripted();
    let slow = lab.repository.with_slow_side_branch();
    lab.repository.clone_as("shallow", "--depth=2");
    for _ in 0..2 {
        lab.json(&format!("compare HEAD~ HEAD {SCRIPTED} --repo ../shallow"));
    }
    assert_eq!(lab.json(&format!("bisect v1.0 master {SCRIPTED}"))["culprits"][0]["commit"], slow);
}

#[test]
fn a_reverted_commit_is_not_blamed_for_a_later_loss_of_the_same_size() {
    let lab = Lab::scripted();
    let repository = &lab.repository;
    let costs = |first: u32, last: u32| format!("{first} a\n0 b\n0 c\n0 d\n0 e\n{last} f\n");
    repository.commit_file("add", "cost/shared", &costs(0, 0));
    let reverted = repository.commit_file("slower", "cost/shared", &costs(53, 0));
    repository.harmless("between", 8);
    repository.git(&["revert", "--no-edit", &reverted]);
    let slow = repository.commit_file("slower again", "cost/shared", &costs(0, 53));
    let answer = lab.json(&format!("bisect v1.0 ':/slower again' {SCRIPTED}"));
    assert_eq!(answer["culprits"][0]["commit"], slow);
    assert_eq!(answer["culprits"][1], json!(null));
    assert_has(&lab.run("status 1").stdout, &format!("{} is not blamed", &reverted[..12]));
    assert_eq!(lab.findings().len(), 1);
}

#[test]
fn a_patch_that_only_moved_is_still_blamed() {
    let lab = Lab::scripted();
    let slow = lab.repository.commit("slow", 53);
    lab.repository.git(&["mv", "cost/slow", "cost/moved"]);
    lab.repository.harmless("c", 2);
    let ran = lab.run(&format!("bisect v1.0 master {SCRIPTED}"));
    assert_has(&ran.stderr, "seems to revert");
    assert_has(&ran.stdout, &format!("Culprit: {}", &slow[..12]));
    assert!(!ran.stdout.contains("unexplained"), "{}", ran.stdout);
}
