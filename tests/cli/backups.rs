//! A backup is whole and harmless until `restore` makes it the lab.

use std::fs;

use serde_json::json;

use crate::support::smtp::{Server, header};
use crate::support::watching::column;
use crate::support::{Lab, Repository, assert_has, files};

/// Beside the original, so that its tree's address holds.
fn copy_of(lab: &Lab) -> Lab {
    lab.run_with_env("GIT_DEFAULT_REF_FORMAT", "reftable", "backup ../copy --json")
        .json_with_status(0);
    let repository = Repository { path: lab.repository.path.clone() };
    let copy = Lab { root: lab.root.with_file_name("copy"), repository, ..Lab::bare() };
    fs::copy(lab.scratch.path().join("clock"), copy.scratch.path().join("clock")).unwrap();
    copy
}

#[test]
fn a_copy_reads_by_itself_and_never_touches_the_originals_database_or_objects() {
    let lab = Lab::watching("");
    let (database, objects) =
        (lab.scratch.path().join("elsewhere.db"), lab.scratch.path().join("objects"));
    let stores =
        format!("database: sqlite:{}\nobjects: {}\n", database.display(), objects.display());
    lab.watch("", &stores);
    lab.push_loss("slow");
    let count_objects = || files(&objects, "**/*").len();
    let (copy, findings, before) = (copy_of(&lab), lab.findings(), count_objects());
    assert_eq!(copy.findings(), findings);
    assert_eq!(copy.json("history main:master"), lab.json("history main:master"));

    for line in [
        "serve --once",
        "serve",
        "worker",
        "gc --limit 1B",
        "outbox approve 1",
        "tokens add late",
        "run v1.0",
        "findings invalid 1",
    ] {
        assert_has(&copy.error(2, line), "can only be read");
    }
    assert_has(&lab.error(2, "restore"), "is not a backup");
    let (daemon, _) = lab.listening();
    assert_has(&copy.error(2, "restore"), "is still being served");
    drop(daemon);
    copy.json("restore");
    copy.json("findings invalid 1 --reason mine");
    copy.json("gc --limit 1B");
    assert_eq!((lab.findings(), count_objects()), (findings, before));
}

#[test]
fn a_restored_lab_repeats_a_report_as_the_same_mail_and_brings_no_token_back() {
    let server = Server::stopped();
    let lab = Lab::mailing(&server, "", "", "");
    lab.repository.slow_down("first", "pipe", 100);
    lab.error(3, "serve --once");
    let (token, copy, server) = (lab.token("owner"), copy_of(&lab), server.start());
    lab.json("tokens revoke owner");
    lab.repository.slow_down("second", "futex", 100);
    lab.serve();

    let restored = copy.json("restore");
    assert_eq!(restored["held_mails"], json!([1]));
    assert_eq!(restored["revoked_tokens"], json!(["owner"]));
    copy.serve();
    let ids: Vec<String> =
        server.received().iter().map(|mail| header(mail, "Message-ID")).collect();
    assert!(ids.len() == 3 && ids[0] != ids[1] && ids[1] == ids[2], "{ids:?}");
    assert_eq!(column(&copy.mails(), "hold"), ["restored", "null"]);
    let (_daemon, stranger) = copy.visited();
    assert_eq!(stranger.bearing(&token).get("api/v1/findings").0, 401);
}
