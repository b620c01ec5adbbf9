//! Checks on the patches of a stand-in for Patchwork.

use serde_json::{Value, json};

use crate::support::api::{Answer, Api, Request, Service};
use crate::support::smtp::header;
use crate::support::{Lab, assert_has, assert_says};

#[derive(Default)]
struct Patchwork {
    /// Each one's mails, the cover letter first. The id of a series is its place, and that of a
    /// patch is ten times that plus its number.
    series: Vec<Vec<String>>,
    checks: Vec<(usize, Value)>,
    is_down: bool,
    is_failing_for: Option<usize>,
}

impl Service for Patchwork {
    fn answer(&mut self, request @ Request { method, path, json, .. }: &Request) -> Answer {
        let parts = Vec::from_iter(path.strip_suffix('/').unwrap().split('/').skip(1));
        let id = parts.iter().find_map(|it| it.parse::<usize>().ok()).unwrap_or(0);
        match (&**method, &parts[..]) {
            _ if self.is_down => Answer::of("503 Service Unavailable", ""),
            ("GET", ["api", "1.2", "events"]) => {
                assert_has(
                    &request.query,
                    "project=netdev&category=series-completed&since=2026-01-04T23:30:00",
                );
                let event = |id| json!({ "date": "2026-01-05T00:00:00.123456", "payload": { "series": { "id": id } } });
                Answer::page_of(&Vec::from_iter((0..self.series.len()).rev().map(event)), request)
            }
            ("GET", ["api", "1.2", "series", _]) => {
                let entry = |(number, mail): (usize, &String)| json!({ "id": 10 * id + number, "msgid": header(mail, "Message-ID") });
                let all = Vec::from_iter(self.series[id].iter().enumerate().map(entry));
                Answer::of("200 OK", json!({ "cover_letter": all[0], "patches": all[1..] }))
            }
            ("GET", ["cover", _, "mbox"]) => Answer::of("200 OK", &self.series[id / 10][0]),
            ("GET", ["series", _, "mbox"]) => Answer::of("200 OK", self.series[id][1..].concat()),
            ("POST", _) if self.is_failing_for == Some(id) => Answer::of("500 Server Error", ""),
            ("POST", ["api", "1.2", "patches", _, "checks"])
                if request.authorization == "Token maintainer" =>
            {
                self.checks.push((id, json.clone()));
                Answer::of("201 Created", "{}")
            }
            ("POST", _) => Answer::of("403 Forbidden", "{}"),
            _ => Answer::of("404 Not Found", "{}"),
        }
    }
}

fn lab_with(keys: &str) -> (Lab, Api<Patchwork>) {
    let (lab, server) = (Lab::watching(""), Api::start(Patchwork::default()));
    lab.add_machine("scripted", "nr_cpu: 8\nuntrusted: true");
    // The sandbox would refuse the stand-in's log, and that would pass for the lab's fault.
    lab.write(
        "my-build",
        &lab.lines_of("my-build").join("\n").replace("\"$lab/builds\"", "/dev/null"),
    );
    lab.write("token", "maintainer\n");
    let project =
        format!("name: net, url: '{}', project: netdev, token_file: token, {keys}", server.url);
    lab.watch("upstream: true", &format!("public_url: https://lab.example.org\nsubmissions: {{jobs: [three], machines: [scripted], patchwork: [{{{project}}}]}}"));
    lab.serve();
    (lab, server)
}

fn post(lab: &Lab, server: &Api<Patchwork>, commit: impl Fn()) {
    lab.repository.git(&["checkout", "--detach", "master"]);
    commit();
    let mut mails = lab.repository.series("master..", "--base=master");
    mails[0] = mails[0].replace("a series", &lab.repository.head());
    server.state().series.push(mails);
}

fn checks_on(server: &Api<Patchwork>, patch: usize) -> Vec<Value> {
    server.state().checks.iter().filter(|it| it.0 == patch).map(|it| it.1.clone()).collect()
}

fn states_of(server: &Api<Patchwork>, patch: usize) -> Value {
    checks_on(server, patch).iter().map(|it| it["state"].clone()).collect()
}

#[test]
fn each_patch_of_a_completed_series_gets_its_own_check() {
    let (lab, server) = lab_with("context: perf, paths: [cost/]");
    post(&lab, &server, || {
        lab.repository.commit("first", 0);
        lab.repository.slow_down("slow", "pipe", 100);
        lab.repository.commit("last", 0);
    });
    post(&lab, &server, || {
        lab.repository.commit("fine", 0);
        lab.repository.commit_file("pipe: break", "broken", "it is broken\n");
    });
    post(&lab, &server, || drop(lab.repository.commit_file("usb: elsewhere", "usb.c", "\n")));
    lab.serve();
    lab.serve();
    for (patch, state) in [(1, "success"), (2, "fail"), (3, "success"), (12, "fail")] {
        assert_eq!(states_of(&server, patch), json!(["pending", state]), "{patch}");
    }
    let check = &checks_on(&server, 2)[1];
    assert_eq!(check["context"], "perf");
    assert_says(&check["description"], "worse: micro.pipe.ops_per_sec -9.");
    assert_says(&check["target_url"], "https://lab.example.org/submissions/1?key=");
    assert_ne!(checks_on(&server, 11)[1]["state"], "fail");
    assert_eq!(states_of(&server, 21), json!([]));
    assert_eq!(lab.mails(), json!([]));
}

#[test]
fn a_patch_that_the_server_fails_on_holds_up_no_other_series() {
    let (lab, server) = lab_with("");
    for name in ["one", "other"] {
        post(&lab, &server, || drop(lab.repository.commit(name, 0)));
    }
    server.state().is_failing_for = Some(1);
    assert_has(&lab.run("serve --once").stderr, "500");
    assert_eq!(states_of(&server, 11), json!(["pending", "success"]));
}

#[test]
fn checks_wait_for_the_server_and_for_a_maintainers_token() {
    let (lab, server) = lab_with("");
    post(&lab, &server, || drop(lab.repository.slow_down("slow", "pipe", 100)));
    server.state().is_down = true;
    assert_has(&lab.run("serve --once").stderr, "503");
    server.state().is_down = false;
    lab.write("token", "somebody\n");
    assert_has(
        &lab.run("serve --once").stderr,
        "only the token of a maintainer of netdev may post them",
    );
    lab.write("token", "maintainer\n");
    assert_eq!(lab.serve().2, 0, "it was measured meanwhile");
    assert_eq!(states_of(&server, 1), json!(["fail"]));

    lab.edit_settings("project: netdev", "context: 'perf/bot', project: netdev");
    assert_has(&lab.error(2, "serve --once"), "letters, digits, `-` and `_`");
}
