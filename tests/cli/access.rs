//! Who gets at what is private: through a proxy, with a cookie, and as another user of the host.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;

use crate::support::mailing::SIGNED;
use crate::support::proxy::nginx;
use crate::support::watching::{DAY, START};
use crate::support::web::Visitor;
use crate::support::{Lab, assert_has, assert_says, free_port, stdout_of};

fn with_private_finding() -> Lab {
    let lab = Lab::watching("");
    lab.push_loss("embargoed");
    lab
}

fn sees_it(visitor: &Visitor) -> bool {
    visitor.get("findings/1").1.contains("embargoed")
}

#[test]
fn neither_loopback_nor_nginx_stands_in_for_a_sign_in() {
    let lab = with_private_finding();
    let ((_daemon, local), token) = (lab.visited(), lab.token("owner"));
    // The second is nginx's default from 1.29.7.
    let proxies = ["", "proxy_http_version 1.1;"].map(|it| nginx(&lab, &local.url, it));
    for url in proxies.iter().map(|it| &it.1).chain([&local.url]) {
        let stranger = Visitor::at(url);
        let owner = stranger
            .with(&format!("Origin: {url}"))
            .with("Sec-Fetch-Site: same-origin")
            .signed_in(&token);
        for path in ["", "findings", "findings.atom", "api/v1/findings", "outbox", "outbox/1"] {
            assert!(!stranger.get(path).1.contains("embargoed"), "{url}/{path}");
        }
        let private = ["outbox", "api/v1/outbox/1", "api/v1/inbox"];
        assert_eq!(private.map(|it| stranger.get(it).0), [401; 3]);
        assert_has(&owner.page("outbox/1"), "embargoed");
    }
}

#[test]
fn a_cookie_holds_no_token_and_ends_with_its_session() {
    let lab = with_private_finding();
    let ((_daemon, stranger), token) = (lab.visited(), lab.token("owner"));
    assert!(
        !stranger.ask("login", &["--include", "-d", &format!("token={token}")]).1.contains(&token)
    );
    assert!(!sees_it(&stranger.with(&format!("Cookie: slowhound={token}"))));

    let [leaving, staying] = [(); 2].map(|()| stranger.signed_in(&token));
    assert_eq!(leaving.post("logout", &format!("key={}", leaving.form_key())).0, 303);
    assert_eq!([&leaving, &staying].map(sees_it), [false, true]);
    lab.json("tokens sign-out");
    assert_eq!([&staying, &stranger.bearing(&token)].map(sees_it), [false, true]);

    let aging = stranger.signed_in(&token);
    lab.set_time(START + 30 * DAY);
    assert!(!sees_it(&aging));
}

/// A server on another port of the host gets the browser's cookie too.
#[test]
fn a_cookie_is_of_no_use_to_another_client() {
    let lab = with_private_finding();
    let ((_daemon, stranger), token) = (lab.visited(), lab.token("owner"));
    let owner = stranger.signed_in(&token);
    let status_with = |options: &[&str]| owner.ask("outbox/1", options).0;
    assert_eq!(status_with(&["--interface", "127.0.0.2"]), 401);
    assert_eq!(status_with(&[]), 200);
    let user = format!("user {} at 127.0.0.1", fs::metadata(&lab.root).unwrap().uid());
    assert_has(&lab.sql("SELECT body FROM marks"), &user);
}

#[test]
fn a_link_signs_the_owner_in_once_and_within_a_day() {
    let lab = with_private_finding();
    let (_daemon, stranger) = lab.visited();
    let status_of = |line: &str| stranger.get(&line[line.find("login?").unwrap()..]).0;
    let logged = lab.await_log("to sign in", 1);
    assert_has(&stranger.following(&logged).page("outbox/1"), "embargoed");
    assert_eq!(status_of(&logged), 401);

    let [early, late] =
        [(); 2].map(|()| lab.json("tokens link")["link"].as_str().unwrap().to_owned());
    assert!(sees_it(&stranger.following(&early)));
    lab.set_time(START + DAY);
    assert_eq!(status_of(&late), 401);
}

#[test]
fn the_state_of_an_existing_lab_is_closed_to_other_users() {
    let lab = with_private_finding();
    let state = lab.root.join("state");
    let mode = || fs::metadata(&state).unwrap().permissions().mode() & 0o7777;
    assert_eq!(mode(), 0o700);
    for (open, closed) in [(0o755, 0o700), (0o2775, 0o2770)] {
        fs::set_permissions(&state, Permissions::from_mode(open)).unwrap();
        lab.json("status");
        assert_eq!(mode(), closed);
    }
}

#[test]
fn the_words_of_a_reply_reach_no_public_page() {
    let (server, lab) =
        Lab::with_server("upstream: true, visibility: public, regzbot: true", "", "");
    lab.repository.slow_down("slow", "pipe", 100);
    lab.repository.tag("v1.1");
    lab.serve();
    let report = server.find(|it| it.contains("\nFixes: "));
    for text in [
        "It is hush.",
        "#slowhound fix mm: the hush fix",
        "#slowhound accept it closes the hush hole",
    ] {
        lab.reply(&report, SIGNED, text);
        lab.serve();
    }
    let (_daemon, owner) = lab.visited_by_owner();
    let stranger = Visitor::at(&owner.url);
    assert_has(&owner.page("findings/1"), "the hush hole");
    assert_eq!(stranger.api("findings/1")["state"], "accepted");

    let mut pages = stranger.crawl();
    let routes = [
        "findings",
        "findings/1",
        "findings/1/evidence",
        "findings/1/report",
        "releases/v1.1",
        "status",
    ];
    pages.extend(routes.map(|it| (it.to_owned(), stranger.page(&format!("api/v1/{it}")))));
    let follow_up = server.received().into_iter().find(|it| it.contains("#regzbot resolve"));
    pages.insert("follow-up".into(), follow_up.unwrap());
    pages.insert("summary".into(), lab.run("summary v1.1 --public").stdout);
    for (path, page) in pages {
        assert!(!page.contains("hush"), "{path}: {page}");
    }
}

#[test]
fn the_reproduce_command_of_a_private_report_gets_the_bundle() {
    let lab = with_private_finding();
    let (url, token) = (format!("127.0.0.1:{}", free_port()), lab.token("submitter"));
    lab.watch("", &format!("public_url: http://{url}\n"));
    let _daemon = lab.daemon(&format!("--listen {url}"));
    lab.await_log("listening on", 1);
    let report = Visitor::at(&format!("http://{url}")).bearing(&token).page("findings/1/report");
    let command = &report[report.find("curl ").expect(&report)
        ..report.find("slowhound reproduce bundle.json").unwrap()];

    let mut shell = Command::new("sh");
    shell.args(["-c", command]).env("SLOWHOUND_TOKEN", token).env("no_proxy", "*");
    stdout_of(shell.current_dir(&lab.repository.path));
    assert_says(&lab.json("reproduce bundle.json --dry-run")["plan"], "micro pipe");
}
