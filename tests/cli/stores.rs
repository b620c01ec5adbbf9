//! Every released version's lab opens whole, and its work goes on. `tests/stores/` has one for each,
//! with the answers that it gave then. They are never recorded again.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::{Map, Value, json};

use crate::support::watching::column;
use crate::support::{Lab, assert_near, list, stdout_of};

const STORES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stores");

const QUESTIONS: [&str; 15] = [
    "findings list",
    "findings show 1",
    "findings show 2",
    "findings show 3",
    "findings bundle 1",
    "outbox",
    "outbox show 1",
    "inbox",
    "tokens list",
    "status 3",
    "status 4",
    "boots 4",
    "history master",
    "summary v1.1",
    "export --request 4 --import 1 --format csv",
];

fn tar(directory: &Path, arguments: &[&str]) {
    stdout_of(Command::new("tar").current_dir(directory).args(arguments));
}

fn answer_to(lab: &Lab, question: &str) -> Value {
    let answer = lab.json(question).to_string();
    serde_json::from_str(&answer.replace(lab.scratch.path().to_str().unwrap(), "")).unwrap()
}

fn unpacked(archive: &Path) -> Lab {
    let lab = Lab::bare();
    fs::remove_dir_all(&lab.repository.path).unwrap();
    tar(lab.scratch.path(), &["--no-same-owner", "-xzf", archive.to_str().unwrap()]);
    lab
}

/// A fixed regression, an open one, a breakage, a release, a reply, a token, an import, and a
/// submission that waits.
fn record(archive: &Path) {
    let lab = Lab::watching("");
    let mail = "mail: {from: bot@example.org, inbox: Maildir, allow: [author@example.org]}\n";
    lab.watch("upstream: true", mail);
    lab.write("Maildir/new/.keep", "");
    let repository = &lab.repository;
    repository.harmless("a", 2);
    let slow = repository.slow_down("slow", "pipe", 50);
    lab.serve();
    repository.git(&["revert", "--no-edit", &slow]);
    repository.slow_down("lasting", "futex", 80);
    lab.serve();
    repository.commit_file("pipe: break", "broken", "it is broken");
    lab.serve();
    repository.delete("broken");
    repository.tag("v1.1");
    let report = lab.run("outbox show 1").stdout;
    lab.reply(&report, "", "#slowhound mute");
    lab.serve();
    lab.token("submitter");
    let runs = "system,benchmark,unit,better,value\nv1.0,b,s,lower,1\nv1.0,b,s,lower,1.1\n";
    lab.json(&format!("import {}", lab.file("../runs.csv", runs).display()));
    repository.git(&["checkout", "-b", "topic"]);
    repository.slow_down("submitted", "mmap", 60);
    lab.json("submit master..topic --job three --machine scripted");

    lab.json("backup ../lab");
    lab.remove("../lab/state/backup.json");
    let options = "--exclude=state/programs --exclude=hooks --owner=0 --group=0 --numeric-owner";
    let packed = ["-czf", archive.to_str().unwrap(), "lab", "repo", "clock"];
    tar(lab.scratch.path(), &Vec::from_iter(options.split(' ').chain(packed)));
    let copy = unpacked(archive);
    let answers = Map::from_iter(QUESTIONS.map(|it| (it.to_owned(), answer_to(&copy, it))));
    fs::write(archive.with_extension("json"), format!("{}\n", json!(answers))).unwrap();
}

/// Keys may be added, and sentences reworded unless they were stored.
#[track_caller]
fn assert_kept(then: &Value, now: &Value, place: &str) {
    match (then, now) {
        (Value::Object(then), Value::Object(now)) => then.iter().for_each(|(key, value)| {
            let place = format!("{place}: {key}");
            assert_kept(value, now.get(key).unwrap_or_else(|| panic!("{place} is gone")), &place);
        }),
        // Suites are added.
        (Value::Array(then), Value::Array(now)) if place.ends_with("unused_suites") => {
            assert!(then.iter().all(|it| now.contains(it)), "{place}: {now:?}")
        }
        // The recorded summaries gave a finding that their release had fixed as a cause.
        _ if place == "summary v1.1: comparison: findings" && *then == json!([1]) => {
            assert_eq!(*now, json!([]))
        }
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            then.iter().zip(now).for_each(|(then, now)| assert_kept(then, now, place))
        }
        // A mail is dated when it leaves, and a held report gets today's additions and list of commands.
        (Value::String(then), Value::String(now)) if place.starts_with("outbox") => {
            let is_kept =
                |line: &&str| !line.starts_with("Date: ") && !line.starts_with("Reported-by: ");
            let kept = then.lines().take_while(|it| !it.contains("The other commands are"));
            let mut today = now.lines();
            for line in kept.filter(is_kept) {
                assert!(today.any(|it| it == line), "{place}: `{line}` is gone from {now}");
            }
        }
        (Value::String(then), Value::String(_)) if then.contains(' ') => {}
        // 0.1.0 gave a share of the log ratio, which for a whole fix is nearly the plain one.
        (_, Value::Number(_)) if place.ends_with("fixes: recovered_pct") => {
            assert_near(now, then.as_f64().unwrap(), 0.01)
        }
        _ => assert_eq!(then, now, "{place}"),
    }
}

#[test]
fn the_lab_of_every_release_gives_the_same_answers_and_goes_on() {
    let own = Path::new(STORES).join(concat!(env!("CARGO_PKG_VERSION"), ".tgz"));
    if !own.exists() {
        let may_record = env::var_os("UPDATE_GOLDEN").is_some();
        assert!(may_record, "record this version's lab with UPDATE_GOLDEN=1");
        fs::create_dir_all(STORES).unwrap();
        record(&own);
    }
    let files = fs::read_dir(STORES).unwrap().map(|entry| entry.unwrap().path());
    let archives: Vec<PathBuf> = files.filter(|file| file.extension().unwrap() == "tgz").collect();
    for archive in archives {
        let lab = unpacked(&archive);
        let answers: Map<String, Value> =
            serde_json::from_slice(&fs::read(archive.with_extension("json")).unwrap()).unwrap();
        for (question, then) in &answers {
            assert_kept(then, &answer_to(&lab, question), question);
        }

        // The submission that waited is answered, and no finding is lost or made twice.
        let submitted = lab.repository.head();
        let (answer, ..) = lab.serve();
        let requests = list(&answer["requests"]);
        assert!(requests.iter().any(|it| it["culprits"][0]["commit"] == submitted), "{answer}");
        assert_eq!(column(&json!(lab.findings()), "state"), ["fixed", "open", "fixed", "open"]);
        // The base's samples and the open regression are known, so a push takes one boot.
        lab.repository.git(&["checkout", "-B", "master", "v1.1^"]);
        lab.repository.git(&["rm", "broken"]);
        lab.repository.commit("mended", 0);
        // Its build command now runs in the sandbox, and cannot write its own log.
        let built = || lab.sql("SELECT count(*) FROM kernels").parse::<usize>().unwrap();
        let (before, (answer, _, runs)) = (built(), lab.serve());
        assert_eq!((&answer["requests"], built() - before), (&json!([]), 1));
        assert_eq!(runs, 3);
    }
}

#[test]
fn a_report_of_format_1_that_called_regzbot_is_known_to_have_done_so() {
    let lab = unpacked(&Path::new(STORES).join("0.1.0.tgz"));
    lab.sql(
        "UPDATE mails SET body = json_set(body, '$.message', \
         json_extract(body, '$.message') || '#regzbot introduced: 1234') WHERE id = 1",
    );
    lab.json("outbox");
    let tracked = "SELECT id FROM mails WHERE json_extract(body, '$.purpose.has_regzbot')";
    assert_eq!(lab.sql(tracked), "1");
}
