//! Pull requests: on stand-ins for the documented APIs of GitHub and GitLab, and on a real Gitea.

use std::fs;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::api::{Answer, Api, Request, Service};
use crate::support::gitea::Gitea;
use crate::support::watching::{HOUR, START, column};
use crate::support::{Lab, assert_has, assert_says, list, wait_for};

const TOKEN: &str = "a-token-that-no-log-shows";
const SECRET: &str = "the-secret-of-the-webhook";

#[derive(Default)]
struct Forge {
    is_gitlab: bool,
    is_public: bool,
    git: PathBuf,
    pulls: Vec<Value>,
    statuses: Vec<Value>,
    comments: Vec<Value>,
    /// A part of a path, and the status that its requests get.
    outage: Option<(&'static str, String)>,
    requests: usize,
}

impl Service for Forge {
    fn answer(&mut self, request @ Request { method, path, json, .. }: &Request) -> Answer {
        self.requests += 1;
        let login = format!("Basic {}", BASE64_STANDARD.encode(format!("oauth2:{TOKEN}")));
        if ![login, format!("Bearer {TOKEN}")].contains(&request.authorization) {
            return Answer::of("401 Unauthorized", "");
        } else if let Some((_, status)) = self.outage.as_ref().filter(|it| path.contains(it.0)) {
            return Answer::of(status, "");
        } else if let Some(file) = path.strip_prefix("/owner/linux.git/") {
            let found =
                fs::read(self.git.join(file)).map(|body| Answer { status: "200 OK".into(), body });
            return found.unwrap_or(Answer::of("404 Not Found", ""));
        }
        let top = if self.is_gitlab {
            "/api/v4/projects/owner%2Flinux"
        } else {
            "/api/v3/repos/owner/linux"
        };
        let parts = Vec::from_iter(path.strip_prefix(top).unwrap().split('/').skip(1));
        match (self.is_gitlab, &**method, &parts[..]) {
            (_, "GET", []) => Answer::of(
                "200 OK",
                json!({ "visibility": if self.is_public { "public" } else { "private" } }),
            ),
            (false, "GET", ["pulls"]) | (true, "GET", ["merge_requests"]) => {
                Answer::page_of(&self.pulls, request)
            }
            (false, "GET", ["pulls", "7"]) | (true, "GET", ["merge_requests", "7"]) => {
                Answer::of("200 OK", &self.pulls[0])
            }
            (false, "GET", ["issues", "7", "comments"])
            | (true, "GET", ["merge_requests", "7", "notes"]) => {
                Answer::page_of(&self.comments, request)
            }
            (false, "POST", ["issues", "7", "comments"])
            | (true, "POST", ["merge_requests", "7", "notes"]) => {
                let id = self.comments.len();
                Answer::of(
                    "201 Created",
                    self.comments.push_mut(json!({ "id": id, "body": json["body"] })),
                )
            }
            (false, "PATCH", ["issues", "comments", id])
            | (true, "PUT", ["merge_requests", "7", "notes", id]) => {
                self.comments[id.parse::<usize>().unwrap()]["body"] = json["body"].clone();
                Answer::of("200 OK", "{}")
            }
            (_, "POST", ["statuses", commit]) => {
                let own =
                    if self.is_gitlab { ["failed", "canceled"] } else { ["failure", "error"] };
                let is_known =
                    ["pending", "success"].iter().chain(&own).any(|it| json["state"] == *it);
                if !is_known || json["description"].as_str().unwrap().chars().count() > 140 {
                    return Answer::of("422 Unprocessable Entity", "{}");
                }
                self.statuses.push_mut(json.clone())["commit"] = json!(commit);
                Answer::of("201 Created", "{}")
            }
            _ => Answer::of("404 Not Found", "{}"),
        }
    }
}

fn follow(lab: &Lab, kind: &str, url: &str, token: &str, keys: &str) {
    lab.add_machine("scripted", "nr_cpu: 8\nuntrusted: true");
    lab.write("token", &format!("{token}\n"));
    lab.write("secret", &format!("{SECRET}\n"));
    let forge = format!(
        "name: code, kind: {kind}, url: '{url}', repository: owner/linux, token_file: token, webhook_secret_file: secret"
    );
    lab.watch("", &format!("public_url: https://lab.example.org\nsubmissions: {{jobs: [three], machines: [scripted], forges: [{{{forge}, {keys}}}]}}"));
}

fn lab_with(kind: &str) -> (Lab, Api<Forge>) {
    let lab = Lab::watching("");
    let (git, comments) =
        (lab.repository.path.join(".git"), vec![json!({ "id": 0, "body": "Looks good." }); 2]);
    let forge =
        Api::start(Forge { is_gitlab: kind == "gitlab", git, comments, ..Forge::default() });
    follow(&lab, kind, &forge.url, TOKEN, "");
    lab.repository.git(&["checkout", "-b", "topic"]);
    (lab, forge)
}

/// Makes the checkout's head that of the pull request 7.
fn push(lab: &Lab, forge: &Api<Forge>) {
    let (head, mut forge, time) = (lab.repository.head(), forge.state(), "2026-01-05T00:00:00Z");
    let name = if forge.is_gitlab { "refs/merge-requests/7/head" } else { "refs/pull/7/head" };
    lab.repository.git(&["update-ref", name, &head]);
    lab.repository.git(&["update-server-info"]);
    forge.pulls = vec![match forge.is_gitlab {
        true => {
            json!({ "iid": 7, "title": "For @all", "state": "opened", "sha": head, "target_branch": "master", "source_branch": "topic", "updated_at": time })
        }
        false => {
            json!({ "number": 7, "title": "For @all", "state": "open", "head": { "sha": head }, "base": { "ref": "master" }, "updated_at": time })
        }
    }];
}

fn slow_series(lab: &Lab) -> String {
    lab.repository.commit("first", 0);
    let slow = lab.repository.slow_down("slow", "pipe", 100);
    lab.repository.commit("last", 0);
    slow
}

fn states(forge: &Api<Forge>) -> Vec<String> {
    forge.state().statuses.iter().map(|it| it["state"].as_str().unwrap().to_owned()).collect()
}

fn names_the_slow_commit_in_one_comment(kind: &str, failure: &str) {
    let (lab, forge) = lab_with(kind);
    let slow = slow_series(&lab);
    push(&lab, &forge);
    let ran = lab.run("serve --once");
    assert_eq!(states(&forge), ["pending", failure], "{}", ran.stderr);
    assert!(!ran.stderr.contains(TOKEN));
    let status = forge.state().statuses[1].clone();
    let comment = forge.state().comments[2].clone();
    assert_eq!([&status["commit"], &status["context"]], [&lab.repository.head(), "slowhound"]);
    assert_says(
        &status["description"],
        &format!("commit 2/3 ({}): worse: micro.pipe.ops_per_sec -9.", &slow[..12]),
    );
    assert_says(&status["target_url"], "https://lab.example.org/submissions/1?key=");
    assert_says(&comment["body"], &slow[..12]);
    assert!(!comment.to_string().contains("@all"));

    lab.repository.slow_down("slow", "pipe", -50);
    push(&lab, &forge);
    lab.serve();
    lab.serve();
    assert_eq!(states(&forge)[2..], ["pending", "success"]);
    let comments = json!(forge.state().comments);
    assert_eq!(column(&comments, "body")[..2], ["Looks good."; 2]);
    assert_eq!(list(&comments).len(), 3);
    assert_says(&comments[2]["body"], &lab.repository.head()[..12]);
}

#[test]
fn github_gets_a_status_and_one_comment() {
    names_the_slow_commit_in_one_comment("github", "failure");
}

#[test]
fn gitlab_gets_a_status_and_one_comment() {
    names_the_slow_commit_in_one_comment("gitlab", "failed");
}

#[test]
fn an_outage_loses_nothing_and_a_rate_limit_is_waited_out() {
    let (lab, forge) = lab_with("github");
    slow_series(&lab);
    push(&lab, &forge);
    for part in ["/pulls", ".git/", "/statuses"] {
        forge.state().outage = Some((part, "502 Bad Gateway".into()));
        assert_has(&lab.run("serve --once").stderr, "502");
    }
    let limit =
        format!("403 Forbidden\r\nX-RateLimit-Remaining: 0\r\nX-RateLimit-Reset: {}", START + HOUR);
    forge.state().outage = Some(("/", limit));
    lab.run("serve --once");
    forge.state().outage = None;
    forge.state().requests = 0;
    assert_has(&lab.run("serve --once").stderr, "has asked for a pause until 2026-01-05 01:00");
    assert_eq!(forge.state().requests, 0);

    lab.set_time(START + HOUR);
    assert_eq!(lab.serve().2, 0, "it was measured meanwhile");
    assert_eq!(states(&forge), ["failure"]);
}

#[test]
fn a_missing_token_stops_only_its_forge_and_a_refused_comment_repeats_no_status() {
    let (lab, forge) = lab_with("github");
    slow_series(&lab);
    push(&lab, &forge);
    lab.edit_settings("token_file: token", "token_file: gone");
    assert_has(&lab.run("doctor").stdout, "gone");
    lab.json("status");
    lab.edit_settings("token_file: gone", "token_file: token");
    forge.state().outage = Some(("/comments", "403 Forbidden".into()));
    for _ in 0..3 {
        assert_has(&lab.run("serve --once").stderr, "403");
    }
    assert_eq!(states(&forge), ["pending", "failure"]);
}

#[test]
fn a_pull_request_that_is_closed_does_not_stay_pending() {
    let (lab, forge) = lab_with("github");
    slow_series(&lab);
    push(&lab, &forge);
    lab.json("machines reserve scripted --for somebody");
    lab.run("serve --once");
    assert_eq!(states(&forge), ["pending"]);
    forge.state().pulls[0]["state"] = "closed".into();
    lab.run("serve --once");
    lab.run("serve --once");
    assert_eq!(states(&forge), ["pending", "error"]);
    assert_says(&forge.state().comments[2]["body"], "cancelled");
}

#[test]
fn a_private_trees_result_goes_to_no_public_repository() {
    let (lab, forge) = lab_with("github");
    lab.serve();
    slow_series(&lab);
    push(&lab, &forge);
    forge.state().is_public = true;
    assert_has(
        &lab.run("serve --once").stderr,
        "owner/linux is public, so nothing is posted there",
    );
    follow(&lab, "github", &forge.url, TOKEN, "visibility: public");
    assert_has(&lab.run("serve --once").stderr, "only the private tree main has its base");
    assert_eq!(states(&forge), [""; 0]);
    assert_eq!(forge.state().comments.len(), 2);

    lab.edit_settings("name: main,", "name: main, visibility: public,");
    lab.serve();
    assert_eq!(states(&forge), ["pending", "failure"]);
}

#[test]
fn a_webhook_needs_the_secret_and_the_link_opens_one_answer() {
    let (lab, forge) = lab_with("gitlab");
    let (_daemon, stranger) = lab.visited();
    wait_for("the first poll", || (forge.state().requests > 0).then_some(()));
    slow_series(&lab);
    push(&lab, &forge);
    let (hook, event) = (
        "api/v1/forges/code/webhook",
        r#"{"object_kind":"merge_request","object_attributes":{"iid":7}}"#,
    );
    assert_eq!(stranger.with("X-Gitlab-Token: a-guess").post(hook, event).0, 401);
    assert_eq!(stranger.with(&format!("X-Gitlab-Token: {SECRET}")).post(hook, event).0, 202);
    let status = wait_for("the answer", || {
        forge.state().statuses.iter().find(|it| it["state"] == "failed").cloned()
    });
    let link = status["target_url"].as_str().unwrap().replace("https://lab.example.org/", "");
    assert_has(&stranger.page(&link), "pipe: slow");
    for path in ["submissions/1", "submissions/1?key=0"] {
        assert!(!stranger.get(path).1.contains("pipe: slow"));
    }
}

#[test]
#[ignore = "a trial: it needs Gitea"]
fn a_real_gitea_has_the_slow_commit_named_by_webhook_and_after_an_outage() {
    let (lab, mut gitea, repository) = (Lab::watching(""), Gitea::start(), "repos/owner/linux");
    std::fs::remove_file(lab.scratch.path().join("clock")).unwrap();
    follow(&lab, "gitea", &gitea.url, &gitea.token, "");
    let (daemon, url) = lab.listening();
    let config = json!({ "url": format!("{url}/api/v1/forges/code/webhook"), "content_type": "json", "secret": SECRET });
    gitea.call(
        "POST",
        &format!("{repository}/hooks"),
        json!({ "type": "gitea", "active": true, "events": ["pull_request"], "config": config }),
    );
    lab.repository.git(&["checkout", "-b", "topic"]);
    let slow = slow_series(&lab);
    lab.repository.git(&["push", &gitea.remote(), "master", "topic"]);
    let branches = || gitea.call("GET", &format!("{repository}/branches"), json!({}));
    wait_for("the branches", || (branches().as_array()?.len() == 2).then_some(()));
    gitea.call(
        "POST",
        &format!("{repository}/pulls"),
        json!({ "title": "A series", "head": "topic", "base": "master" }),
    );
    let status = |gitea: &Gitea| {
        gitea.call(
            "GET",
            &format!("{repository}/commits/{}/status", lab.repository.head()),
            json!({}),
        )
    };
    let comments =
        |gitea: &Gitea| gitea.call("GET", &format!("{repository}/issues/1/comments"), json!({}));
    wait_for("the comment", || {
        comments(&gitea)[0]["body"].as_str()?.contains("worse").then_some(())
    });
    assert_eq!(status(&gitea)["state"], "failure");
    assert_says(&status(&gitea)["statuses"][0]["description"], &slow[..12]);

    drop(daemon);
    lab.repository.slow_down("slow", "pipe", -50);
    lab.repository.git(&["push", &gitea.remote(), "topic"]);
    let pull = || gitea.call("GET", &format!("{repository}/pulls/1"), json!({}));
    wait_for("the push", || (pull()["head"]["sha"] == lab.repository.head()).then_some(()));
    gitea.stop();
    assert_has(&lab.run("serve --once").stderr, "code: GET");
    gitea.resume();
    lab.serve();
    assert_eq!(status(&gitea)["state"], "success");
    assert_eq!(list(&comments(&gitea)).len(), 1);
    assert_says(&comments(&gitea)[0]["body"], &lab.repository.head()[..12]);
}
