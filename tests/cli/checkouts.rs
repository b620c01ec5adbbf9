//! Checkouts as people have them: partial, shallow, with submodules, or with other hashes.

use serde_json::json;

use crate::support::{Lab, Repository, SCRIPTED, assert_has};

const SUM: &str = "--run \"cat cost/* | awk '{ sum += \\$1 } END { print sum }'\" --better lower";

fn clone_of(lab: &Lab, option: &str) -> Repository {
    lab.repository.git(&["config", "uploadpack.allowFilter", "true"]);
    lab.repository.clone_as("clone", option)
}

#[test]
fn a_partial_clone_with_commits_of_its_own_is_bisected_and_stays_as_it_was() {
    for filter in ["--filter=blob:none", "--filter=tree:0"] {
        let lab = Lab::bare();
        lab.repository.commit("base", 1001);
        let slow = lab.repository.commit("base", 1100);
        let clone = clone_of(&lab, filter);
        clone.harmless("mine", 2);
        clone.git(&["remote", "set-url", "origin", "../repo"]);
        let objects = clone.git(&["count-objects", "-v"]);
        let answer = lab.json(&format!("bisect v1.0 HEAD --repo ../clone {SUM}"));
        assert_eq!(answer["culprits"][0]["commit"], slow);
        assert_eq!(clone.git(&["count-objects", "-v"]), objects);
    }
}

#[test]
fn a_partial_clone_is_watched_and_named_if_its_remote_is_gone() {
    let lab = Lab::scripted();
    let slow = lab.repository.commit("base", 1100);
    let clone = clone_of(&lab, "--filter=blob:none");
    let url = clone.git(&["remote", "get-url", "origin"]);
    clone.git(&["remote", "set-url", "origin", "/nowhere"]);
    let message = lab.error(3, &format!("compare v1.0 HEAD --repo ../clone {SCRIPTED}"));
    assert_has(&message, "is a partial clone, and its remote origin");

    clone.git(&["remote", "set-url", "origin", &url]);
    lab.settings("trees: [{name: t, url: ../clone, jobs: [quick], machines: [scripted]}]\n");
    lab.json("serve --once");
    assert_eq!(lab.finding()["commit"], slow);
}

#[test]
fn a_command_finds_each_submodule_at_the_commit_that_is_pinned() {
    let lab = Lab::bare();
    let library = Repository::new(&lab.scratch.path().join("library"));
    let add = ["-c", "protocol.file.allow=always", "submodule", "add"];
    lab.repository.git(&[&add[..], &[library.path.to_str().unwrap(), "lib"]].concat());
    lab.repository.git(&["commit", "-m", "add lib"]);
    Repository { path: lab.repository.path.join("lib") }.commit("base", 1200);
    lab.repository.git(&["commit", "-am", "bump lib"]);
    let answer = lab.json("compare HEAD~ HEAD --run 'cat lib/cost/base' --better lower");
    let result = &answer["results"][0];
    assert_eq!(json!([result["base"], result["head"]]), json!([1000.0, 1200.0]));

    lab.repository.git(&["rm", "lib"]);
    lab.repository.git(&["commit", "-m", "drop lib"]);
    let answer = lab.json("compare HEAD~ HEAD --run 'cat lib/cost/base || echo 50' --better lower");
    let result = &answer["results"][0];
    assert_eq!(json!([result["base"], result["head"]]), json!([1200.0, 50.0]));
}

#[test]
fn cut_history_is_named() {
    let lab = Lab::bare();
    lab.repository.harmless("a", 5);
    let clone = clone_of(&lab, "--depth=2");
    let bisect = format!("bisect v1.0 HEAD --repo ../clone {SUM}");
    assert_has(&lab.run(&bisect).stderr, "the clone is shallow");
    clone.git(&["fetch", "--depth=1", "origin", "tag", "v1.0"]);
    assert_has(&lab.error(2, &bisect), "the history between v1.0 and HEAD is cut off at");
    clone.git(&["fetch", "--unshallow"]);
    assert_eq!(lab.json(&bisect)["outcome"], "not-reproduced");
}

#[test]
fn sha256_and_a_mistyped_tag_are_named() {
    let lab = Lab::scripted();
    lab.repository.git(&["tag", "v6.10-rc1"]);
    assert_has(&lab.run(&format!("compare v6.10rc1~2 HEAD {SUM}")).stderr, "mean `v6.10-rc1`?");

    lab.repository.git(&["init", "--object-format=sha256", "../long"]);
    Repository { path: lab.scratch.path().join("long") }.harmless("a", 2);
    assert_has(&lab.error(2, &format!("compare HEAD~ HEAD --repo ../long {SUM}")), "SHA-256");
    lab.settings("trees: [{name: t, url: ../long, jobs: [quick], machines: [scripted]}]\n");
    assert_has(&lab.run("serve --once").stderr, "the tree t names its objects by SHA-256");
}
