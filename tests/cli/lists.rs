//! A list's archive on a bad day loses no series.

use crate::support::archive::Archive;
use crate::support::proxy::Proxy;
use crate::support::smtp::{Server, header, prose};
use crate::support::watching::{DAY, HOUR, START};
use crate::support::{Lab, assert_has};

struct Listener {
    lab: Lab,
    server: Server,
    _archive: Archive,
    proxy: Proxy,
}

impl Listener {
    /// It has read the list once. A day later, a series is posted through a relay.
    fn new() -> Self {
        let (server, archive) = (Server::stopped().start(), Archive::start());
        let proxy = Proxy::before(archive.port);
        let list =
            format!("{{name: l, url: 'http://127.0.0.1:{}/list', mail_authors: true}}", proxy.port);
        let settings =
            format!("submissions: {{jobs: [three], machines: [scripted], lists: [{list}]}}");
        let lab = Lab::mailing(&server, "upstream: true", "", &settings);
        archive.post("From: a@example.org\nMessage-ID: <old@example.org>\nSubject: hello\nDate: 1 Dec 2025 00:00:00 +0000\n\nHello.\n");
        lab.serve();

        lab.set_day(1);
        let fork = lab.fork("topic");
        fork.commit("harmless", 0);
        let headers = "Received: by mx.example.org; Tue, 6 Jan 2026 00:00:00 +0000\nReply-To: home@example.net";
        for mail in fork.series("v1.0", "--base=v1.0") {
            archive.post(&format!("{headers}\n{}", mail.split_once('\n').unwrap().1));
        }
        proxy.requests();
        Self { lab, server, _archive: archive, proxy }
    }

    #[track_caller]
    fn assert_answered(&self) {
        let [answer] = &self.server.received()[..] else { panic!("{:?}", self.server.received()) };
        assert_has(&prose(answer), "nothing changed");
        assert_eq!(header(answer, "X-RcptTo"), "home@example.net");
    }
}

#[test]
fn a_page_of_bot_protection_is_an_error_and_the_gap_is_read_in_pages_afterwards() {
    let it = Listener::new();
    for (day, part) in [(2, "new.atom"), (4, "x=m")] {
        let page = "<!doctype html><title>Are you a bot?</title>";
        it.proxy.answer(part, "200 OK\r\nContent-Type: text/html", page);
        it.lab.set_day(day);
        assert_has(&it.lab.error(3, "serve --once"), "what it sent is not");
    }
    it.proxy.pass_all();
    it.proxy.requests();
    it.lab.set_day(10);
    it.lab.serve();
    it.assert_answered();
    assert_eq!(it.proxy.requests().iter().filter(|it| it.contains("?q=rt:")).count(), 10);
}

#[test]
fn an_archive_that_asks_for_a_pause_gets_it() {
    let it = Listener::new();
    it.proxy.answer("/list", "429 Too Many Requests\r\nRetry-After: 7200", "");
    assert_has(&it.lab.error(3, "serve --once"), "429");
    it.proxy.pass_all();
    it.lab.set_time(START + DAY + HOUR);
    it.lab.run("serve --once");
    assert_eq!(it.proxy.requests().len(), 1);
    it.lab.set_time(START + DAY + 2 * HOUR);
    it.lab.serve();
    it.assert_answered();
}

#[test]
fn a_prerequisite_is_found_in_the_archive() {
    let archive = Archive::start();
    let mail_keys = format!("archive: '{}'", archive.url);
    let lab = Lab::mailing(&Server::stopped(), "upstream: true", &mail_keys, "");
    let fork = lab.fork("stacked");
    fork.commit("below", 1);
    fork.series("v1.0", "--base=v1.0").iter().for_each(|mail| archive.post(mail));
    fork.commit("below", 2);
    lab.file("mbox", &fork.series("HEAD^", "--base=v1.0").concat());
    let answer = lab.json("submit --mbox mbox --job three --machine scripted");
    assert_has(&prose(answer["text"].as_str().unwrap()), "1 prerequisite on");
    assert_eq!(lab.tree_of(&answer["head"]), fork.git(&["rev-parse", "HEAD^{tree}"]));
}
