//! A series that is sent by mail becomes the tree that its author had.

use std::fs;

use serde_json::json;

use crate::support::smtp::{Server, prose};
use crate::support::{Lab, assert_has};

const SUBMIT: &str = "submit --mbox mbox --job three --machine scripted";

fn lab() -> Lab {
    Lab::mailing(&Server::stopped(), "upstream: true", "", "")
}

#[test]
fn what_git_am_applies_is_applied() {
    type Transport = fn(Vec<u8>) -> Vec<u8>;
    let as_it_is: Transport = |mbox| mbox;
    let with_crlf: Transport = |mbox| String::from_utf8(mbox).unwrap().replace('\n', "\r\n").into();
    let trimmed: Transport =
        |mbox| String::from_utf8(mbox).unwrap().replace("\n \n", "\n\n").into();
    let cases: [(&[u8], &[u8], Transport); 5] = [
        (b"a\nb\n", b"a\nc\n", with_crlf),
        (b"a\r\nb\r\n", b"a\r\nc\r\n", as_it_is),
        (b"Gr\xf6\xdfe\nb\n", b"Gr\xf6\xdfe\nm\xe4\xdfig\n", as_it_is),
        (b"a\nb\nc\n\nd\n", b"A\nb\nc\n\nd\n", trimmed),
        (b"a\n", b"a\nFrom here on\n-- \nno end", as_it_is),
    ];
    let lab = lab();
    let repository = &lab.repository;
    for (before, after, transport) in cases {
        for text in [before, after] {
            fs::write(repository.path.join("file.c"), text).unwrap();
            repository.git(&["add", "file.c"]);
            repository.git(&["commit", "-m", "pipe: edit"]);
        }
        repository.git(&["format-patch", "-1", "--base=HEAD^", "--no-signature", "--output=mbox"]);
        let (mbox, tree) =
            (repository.path.join("mbox"), repository.git(&["rev-parse", "HEAD^{tree}"]));
        fs::write(&mbox, transport(fs::read(&mbox).unwrap())).unwrap();
        repository.git(&["reset", "--hard", "HEAD^"]);
        assert_eq!(lab.tree_of(&lab.json(SUBMIT)["head"]), tree, "{after:?}");
    }
}

#[test]
fn a_series_is_not_covered_until_the_lab_has_its_prerequisites() {
    let lab = lab();
    let fork = lab.fork("topic");
    let below = fork.commit_file("pipe: prepare", "prepared", "yes\n");
    fork.commit("on top", 0);
    lab.file("mbox", &fork.series("HEAD^", "--base=v1.0").concat());
    let answer = lab.answer(4, &format!("{SUBMIT} --wait --check"));
    assert_eq!(answer["outcome"], "not-covered");
    assert_eq!(answer["request"], json!(null));
    assert!(lab.lines_of("builds").is_empty());
    assert_has(
        &prose(answer["text"].as_str().unwrap()),
        "1 of the 1 that it names as prerequisites",
    );

    // A maintainer applies it on top of other work, under another hash.
    lab.repository.commit("unrelated", 0);
    lab.repository.git(&["fetch", "../topic"]);
    lab.repository.git(&["cherry-pick", &below]);
    let answer = lab.json(&format!("{SUBMIT} --wait --check"));
    assert_eq!(lab.tree_of(&answer["head"]), fork.git(&["rev-parse", "HEAD^{tree}"]));
}
