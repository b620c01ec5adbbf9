//! Testing before the merge: a range, a branch, an mbox, a list, and a remote lab.

use serde_json::{Value, json};

use crate::support::archive::Archive;
use crate::support::smtp::{Server, header, prose};
use crate::support::watching::{DAY, START, column, curl};
use crate::support::{Lab, Ran, Repository, assert_has, assert_near};

const HERE: &str = "--job three --machine scripted";

fn lab() -> Lab {
    Lab::mailing(&Server::stopped(), "upstream: true", "", "")
}

/// Three patches on master, of which the second is slow.
fn slow_series(repository: &Repository) -> String {
    repository.commit("first", 0);
    let slow = repository.slow_down("slow", "pipe", 100);
    repository.commit("last", 0);
    slow
}

#[test]
fn a_local_range_gets_its_slow_patch_named_and_a_table() {
    let lab = Lab::watching("");
    let slow = slow_series(&lab.repository);
    lab.repository.commit_file("docs: explain", "Documentation/pipe.rst", "Slow.\n");
    let answer = lab.answer(1, &format!("submit v1.0.. {HERE} --each --wait --check"));
    let culprit = &answer["culprits"][0];
    assert_eq!(
        json!([answer["outcome"], answer["sandboxed"], culprit["commit"], culprit["patch"]]),
        json!(["regression", false, slow, "2/4"])
    );
    let text = prose(answer["text"].as_str().unwrap());
    let table = "1/4 pipe: first no change .* 2/4 pipe: slow .* -9.* worse .* 3/4 pipe: last no change .* 4/4 docs: explain not covered";
    assert!(regex::Regex::new(table).unwrap().is_match(&text), "{text}");
    assert_has(&text, "patch 4/4: the config does not compile Documentation/pipe.rst");
    assert_eq!(lab.json(&format!("status {}", answer["request"]))["submission"], answer);

    let outcome =
        |range: &str, status| lab.answer(status, &format!("submit {range} {HERE} --wait --check"));
    let clean = outcome("HEAD~2..HEAD^", 0);
    assert_has(&prose(clean["text"].as_str().unwrap()), "nothing changed");
    assert_has(&prose(clean["text"].as_str().unwrap()), "3 metrics in 3 cases");
    assert_near(&clean["resolution_pct"], 1.0, 0.01);
    assert_eq!(outcome("HEAD^..HEAD", 4)["outcome"], "not-covered");

    lab.repository.commit_file("pipe: break", "broken", "it is broken");
    lab.repository.commit("after", 0);
    let broken = outcome("HEAD~3..", 1);
    assert_eq!(broken["outcome"], "broken");
    assert_eq!(broken["failures"][0]["patch"], "2/3");
    lab.repository.delete("broken");
    assert_eq!(outcome("HEAD^..", 4)["failures"][0]["side"], "base");
}

#[test]
fn a_branch_is_held_against_its_fork_point_and_a_newer_push_takes_its_place() {
    let (server, lab) = (Server::stopped(), lab());
    // Neither the loss before the fork nor the one after it is the branch's.
    let fork_point = lab.repository.slow_down("theirs", "mmap", 100);
    let fork = lab.fork("topic");
    lab.repository.slow_down("later", "futex", 100);
    let (_daemon, url) = fork.served();
    let submit = format!("submit {url} master {HERE}");
    assert_has(&lab.error(2, &submit), "submissions.allow_urls");
    let allowed = format!("submissions: {{allow_urls: ['{url}']}}");
    lab.mail_through(&server, "upstream: true", "", &allowed);
    assert_has(&lab.error(2, &format!("submit {url} nothing {HERE}")), "cannot fetch nothing");

    fork.slow_down("mine", "pipe", 100);
    let first = lab.json(&submit);
    assert_eq!(first["base"], fork_point);
    assert_eq!(first["base_guessed"], false);
    assert_eq!(first["queue"][0]["position"], 1);
    assert_eq!(lab.json(&submit)["request"], first["request"]);
    fork.slow_down("mine", "pipe", -100);
    let second = lab.json(&format!("{submit} --wait --check"));
    assert_eq!(column(&second["results"], "verdict"), ["improvement", "unchanged", "unchanged"]);
    assert_eq!(
        lab.json(&format!("status {}", first["request"]))["submission"]["outcome"],
        "superseded"
    );

    let third = lab.json(&submit)["request"].take();
    lab.json(&format!("cancel {third}"));
    assert_eq!(lab.json(&format!("status {third}"))["submission"]["outcome"], "cancelled");
}

#[test]
fn an_mbox_says_when_its_base_was_guessed_and_when_it_does_not_apply() {
    let lab = lab();
    let (fork, base) = (lab.fork("topic"), lab.repository.head());
    slow_series(&fork);
    lab.repository.commit("newer", 0);
    let submit = format!("submit --mbox mbox {HERE}");
    let base_of = |mails: &[String]| {
        lab.file("mbox", &mails.concat());
        let answer = lab.json(&submit);
        let says_so = answer["text"].as_str().unwrap().contains("GUESSED");
        assert_eq!(says_so, answer["base_guessed"] == true);
        json!([answer["base"], answer["base_guessed"]])
    };
    let (based, loose) = (fork.series("v1.0", "--base=v1.0"), fork.series("v1.0", "-v2"));
    assert_eq!(base_of(&based), json!([base, false]));
    assert_eq!(base_of(&loose), json!([lab.repository.head(), true]));

    lab.file("mbox", &(based[..2].concat() + &based[3..].concat()));
    assert_has(&lab.error(2, &submit), "it lacks 2/3");
    lab.file("mbox", &based.concat());
    lab.repository.commit("slow", 1);
    assert_has(
        &lab.error(2, &format!("{submit} --base HEAD")),
        "patch 2/3 (\"pipe: slow\") does not apply to",
    );
    assert_has(
        &lab.error(2, "submit --mbox cost/base --machine scripted"),
        "there is no patch in it",
    );
}

#[test]
fn a_list_is_followed_until_a_series_is_whole_and_the_report_goes_under_its_patch() {
    let (server, archive) = (Server::stopped().start(), Archive::start());
    let list = format!(
        "{{name: l, url: '{}', mail_to: [perf@example.org], mail_authors: true}}",
        archive.url
    );
    let settings = format!("submissions: {{jobs: [three], machines: [scripted], lists: [{list}]}}");
    let lab = Lab::mailing(&server, "upstream: true", "", &settings);
    let fork = lab.fork("topic");
    slow_series(&fork);
    let first = fork.series("v1.0", "--base=v1.0");
    [3, 1, 0].into_iter().for_each(|place| archive.post(&first[place]));
    assert!(!lab.serve().0["tickets"].to_string().contains("submission"));
    assert_eq!(server.received().len(), 0);

    archive.post(&first[2].replace("[PATCH 2/3]", "[PATCH v1,2/3]"));
    lab.serve();
    let [report, answer] = &server.received()[..] else { panic!("{:#?}", server.received()) };
    let id_of = |mail: &str| header(&mail.replace("Message-Id", "Message-ID"), "Message-ID");
    assert_eq!(header(report, "In-Reply-To"), id_of(&first[2]));
    assert_eq!(header(answer, "In-Reply-To"), id_of(&first[0]));
    assert_eq!(header(report, "Subject"), "Re: [PATCH v1,2/3] pipe: slow");
    assert_eq!(header(report, "X-RcptTo"), "author@example.org, perf@example.org");
    assert_has(&prose(answer), "Patch 2/3 (\"pipe: slow\") changes micro.pipe.ops_per_sec");

    // Two more versions come at once, the newer first.
    fork.slow_down("slow", "pipe", 0);
    let second = fork.series("v1.0", "--base=v1.0 -v2");
    fork.commit("more", 0);
    let third = fork.series("v1.0", "--base=v1.0 -v3");
    third.iter().chain(&second).for_each(|mail| archive.post(mail));
    lab.serve();
    let [.., _, _, clean] = &server.received()[..] else { panic!("no answer") };
    assert_eq!((header(clean, "In-Reply-To"), server.received().len()), (id_of(&third[0]), 3));
    assert_has(&prose(clean), "nothing changed");
    assert_eq!(lab.finding()["state"], "dropped");

    for mail in fork.series("HEAD~2", "-v4") {
        archive.post(&mail.replace("-100 pipe", "-7 pipe"));
    }
    archive.post(&fork.series("HEAD~2", "-v5")[0]);
    lab.serve();
    assert_has(&prose(&server.latest()), "patch 1/2 (\"pipe: slow\") does not apply");
    lab.set_time(START + DAY);
    lab.serve();
    assert_has(&prose(&server.latest()), "it lacks 1/2, 2/2");
    lab.serve();
    assert_eq!(server.received().len(), 5);

    let patches = |what: &str| {
        lab.json(&format!("submit '{what}' {HERE}"))["patches"].as_array().unwrap().len()
    };
    assert_eq!(patches(&id_of(&first[1])), 3);
    let link = format!("{}/{}/T/#u", archive.url, id_of(&third[0]).trim_matches(['<', '>']));
    assert_eq!(patches(&link), 5);
    assert_has(&lab.error(2, "submit nothing@example.org"), "has no mail <nothing@example.org>");
}

#[test]
fn a_remote_lab_takes_a_token_and_answers_a_ci_step() {
    let (_server, lab) = Lab::with_server("upstream: true", "", "");
    let token = lab.run("tokens add ci --address dev@example.org").stdout.trim().to_owned();
    let (_daemon, url) = lab.listening();
    let fork = lab.fork("topic");
    slow_series(&fork);
    let submit = |token: &str, options: &str| -> Ran {
        let mut command = lab.command(&format!("submit v1.0.. --remote {url} {options} --json"));
        command.current_dir(&fork.path).env("SLOWHOUND_TOKEN", token).output().unwrap().into()
    };
    let message = |ran: Ran| ran.json_with_status(2)["error"]["message"].to_string();
    assert_has(&message(submit("wrong", HERE)), "the token is missing, wrong or revoked");
    assert_has(
        &message(submit(&token, "--job ./slowhound.yaml --machine scripted")),
        "is not the name of a job",
    );

    let answer = submit(&token, &format!("{HERE} --wait --check")).json_with_status(1);
    assert_eq!(json!([answer["sandboxed"], answer["culprits"][0]["patch"]]), json!([true, "2/3"]));
    lab.await_log("was sent to dev@example.org", 2);
    let (requests, bearer) =
        (format!("{url}/api/v1/requests"), format!("Authorization: Bearer {token}"));
    let local = r#"{"url": "file:///", "branch": "b", "machines": ["scripted"]}"#;
    let (status, body) = curl(&["-H", &bearer, "-d", local, &requests]);
    assert_eq!(status, 400);
    assert_eq!(serde_json::from_str::<Value>(&body).unwrap()["error"]["code"], "bad-input");
    let own = format!("{requests}/{}", answer["request"]);
    assert_eq!([curl(&[&own]).0, curl(&["-H", &bearer, &own]).0], [404, 200]);
    lab.json("tokens revoke ci");
    assert_eq!(curl(&["-H", &bearer, &own]).0, 401);
    assert_has(
        &lab.error(2, "submit v1.0.. --remote http://lab.example.org --token-file cost/base"),
        "only sent over https",
    );
}

#[test]
fn a_stray_crash_breaks_no_submission_and_a_failing_case_does() {
    let lab = Lab::watching("");
    let head = lab.repository.commit("fine", 0);
    let crash = "touch crashed; echo 'Kernel panic - not syncing: stray'; exit 1";
    let on = |word: &str| format!("grep -q {word} \"$SLOWHOUND_IMAGE\"");
    let (on_head, on_spoilt) = (on(&head), on("spoilt"));
    let hook = format!(
        "if {on_head} && [ ! -e crashed ]; then {crash}; fi\n\
         if [ $3 = futex ] && {on_spoilt}; then echo 'Segmentation fault'; exit 1; fi\n"
    );
    lab.write("on-run", &hook);
    let submit = |status| lab.answer(status, &format!("submit v1.0.. {HERE} --wait --check"));
    assert_eq!(submit(0)["outcome"], "unchanged");
    assert!(lab.root.join("crashed").exists());

    lab.repository.commit_file("futex: oops", "cost/oops", "0 spoilt\n");
    let answer = submit(1);
    assert_eq!(answer["outcome"], "broken");
    assert_has(&prose(answer["text"].as_str().unwrap()), "Patch 2/2 (\"futex: oops\")");
}

#[test]
fn each_patch_that_breaks_a_case_is_named() {
    let lab = Lab::watching("");
    lab.write("on-run", "if grep -q \"no-$3\" \"$SLOWHOUND_IMAGE\"; then exit 1; fi\n");
    lab.repository.commit_file("futex: oops", "cost/one", "0 no-futex\n");
    lab.repository.commit("fine", 0);
    lab.repository.commit_file("mmap: oops", "cost/other", "0 no-mmap\n");
    let answer = lab.answer(1, &format!("submit v1.0.. {HERE} --wait --check"));
    assert_eq!(column(&answer["failures"], "patch"), ["1/3", "3/3"]);
    let text = prose(answer["text"].as_str().unwrap());
    assert_has(&text, "Patch 1/3 (\"futex: oops\")");
    assert_has(&text, "Patch 3/3 (\"mmap: oops\")");
}
